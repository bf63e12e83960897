"""Convergence diagnostics, as defined by Vehtari et al. (2021, 2024) and as ArviZ computes them.

They are written out here because every run checks itself, and ArviZ takes longer than the runs do.
Chains are arrays of shape (..., chain, draw).
"""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from .._kernels.chains.autocovariance import products_kernel
from .._kernels.chains.ranks import BULK, FOLDED, rank_kernel
from .._runtime.memory import kernel_input
from .._runtime.threads import run_blocks, thread_count
from .draws import chunks

_FIRST_LAGS = 12
_MOST_DIRECT_LAGS = 512  # beyond this an FFT is cheaper
_LONGEST_TAIL = 2**19
_FLOATS_IN_CHUNK = 2**16
_FLOATS_IN_RANKED_CHUNK = 2**17


def _split(chains: np.ndarray) -> np.ndarray:
    """Each chain as two halves, without the middle draw of an odd length."""
    half = chains.shape[-1] // 2
    out = np.empty((*chains.shape[:-2], 2 * chains.shape[-2], half))  # in C order, whatever `chains` is in
    return np.concatenate([chains[..., :half], chains[..., chains.shape[-1] - half :]], -2, out=out)


class _Halves(NamedTuple):
    """Half chains, where they lie among the `draws`. The other arrays are (series, half chain)."""

    draws: np.ndarray
    length: int
    starts: np.ndarray
    centres: np.ndarray
    scales: np.ndarray

    def lagged_products(self, series: Any, lags: int) -> np.ndarray:
        """Of at least so many lags, if the halves are that long, with one row for each of those series."""
        draws, n, lags = self.draws, self.length, min(lags, self.length)
        starts, centres, scales = self.starts[series], self.centres[series], self.scales[series]
        if lags > _MOST_DIRECT_LAGS:
            centred = (sliding_window_view(draws, n)[starts] - centres[..., None]) / scales[..., None]
            size = scipy.fft.next_fast_len(2 * n, real=True)
            return np.fft.irfft((np.abs(np.fft.rfft(centred, size)) ** 2).sum(1), size)[:, :n]
        sums = np.zeros((starts.size, lags))
        arguments = draws, starts.ravel(), n, centres.ravel(), scales.ravel(), sums
        run_blocks(products_kernel, range(starts.size), arguments, thread_count(None), n * (1 + lags / 10))
        return sums.reshape(*starts.shape, lags).sum(1)


class SplitChains:
    """The variances within and between half chains."""

    def __init__(self, halves: _Halves, means: np.ndarray, products: np.ndarray) -> None:
        """The `means` are (..., half chain), and the first lagged `products` are of the scaled halves."""
        *self._shape, self._chains = means.shape
        self._halves, self._length, self._scales = halves, halves.length, halves.scales[:, 0]
        self._autocovariances = products.reshape(len(self._scales), -1) / (self._chains * self._length)
        self._within = self._autocovariances[:, 0] * self._length / (self._length - 1)
        between = (means.reshape(halves.scales.shape) / halves.scales).var(-1, ddof=1)
        self._pooled = self._autocovariances[:, 0] + between

    @classmethod
    def of(cls, chains: np.ndarray) -> "SplitChains":
        """Chains in C order are not copied, nor if the two axes before the draws are swapped."""
        is_strided = chains.ndim > 2 and not chains.flags.c_contiguous
        is_swapped = is_strided and chains.swapaxes(-3, -2).flags.c_contiguous
        draws = kernel_input(chains.swapaxes(-3, -2) if is_swapped else chains)
        n, rows = chains.shape[-1], np.arange(draws.size // chains.shape[-1]).reshape(draws.shape[:-1])
        rows, half = rows.swapaxes(-2, -1) if is_swapped else rows, n // 2
        starts = np.concatenate([n * rows, n * rows + n - half], -1).reshape(-1, 2 * chains.shape[-2])
        means = np.concatenate([chains[..., :half].mean(-1), chains[..., n - half :].mean(-1)], -1)
        draws, centres = draws.ravel(), np.ascontiguousarray(means, float).reshape(starts.shape)
        # Scaled by their first deviations, extreme values have squares that stay in range.
        scales = np.abs([draws[starts] - centres, draws[starts + 1] - centres]).max((0, 2)).clip(1e-300)
        scales[np.abs(np.log10(scales)) <= 100] = 1
        halves = _Halves(draws, half, starts, centres, scales[:, None].repeat(starts.shape[1], 1))
        return cls(halves, means, halves.lagged_products(slice(None), _FIRST_LAGS))

    @classmethod
    def of_centred(cls, centred: np.ndarray, means: np.ndarray, products: np.ndarray) -> "SplitChains":
        """From halves (..., half chain, draw) less their `means`."""
        *_, count, length = centred.shape
        starts = np.arange(0, centred.size, length).reshape(-1, count)
        halves = _Halves(centred.ravel(), length, starts, np.zeros(starts.shape), np.ones(starts.shape))
        return cls(halves, means, products)

    @property
    def mcse(self) -> np.ndarray:
        """Of the mean."""
        return (np.sqrt(self._pooled) * self._scales).reshape(self._shape) / np.sqrt(self.ess)

    @property
    def rhat(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.sqrt(self._pooled / self._within).reshape(self._shape)

    @functools.cached_property
    def ess(self) -> np.ndarray:
        """The effective sample size of the mean. Most series need few lags, so more are added as needed."""
        times, pending = np.empty(len(self._scales)), np.arange(len(self._scales))
        autocovariances = self._autocovariances
        while True:
            with np.errstate(all="ignore"):
                correlations = (
                    1 - (self._within[pending, None] - autocovariances) / self._pooled[pending, None]
                )
            times[pending], is_settled = _autocorrelation_time(correlations, self._length)
            if not (pending := pending[~is_settled]).size:
                break
            products = self._halves.lagged_products(pending, 3 * correlations.shape[1])
            autocovariances = products / (self._chains * self._length)
        total = self._chains * self._length
        return total / np.maximum(times, 1 / math.log10(total)).reshape(self._shape)


def _autocorrelation_time(correlations: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Geyer's initial monotone sequence, and whether it ended within the lags given."""
    correlations[:, 0] = 1
    most_pairs = max(1, (length - 1) // 2)
    count = min(most_pairs, correlations.shape[1] // 2)
    pairs = correlations[:, 0 : 2 * count : 2] + correlations[:, 1 : 2 * count : 2]
    is_last = ~(pairs > 0)
    is_last[:, -1] |= count == most_pairs
    series, last = np.arange(len(pairs)), is_last.argmax(-1)
    body = np.where(np.arange(count) < last[:, None], np.minimum.accumulate(pairs, axis=-1), 0).sum(-1)
    end = correlations[series, 2 * last]
    return 2 * body - 1 + np.where(pairs[series, last] >= 0, end, end.clip(0)), is_last.any(-1)


class Convergence(NamedTuple):
    """Of each series. R-hat is infinite for one that never moved or is not finite."""

    bulk_ess: np.ndarray
    tail_ess: np.ndarray
    rhat: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["Convergence"]) -> "Convergence":
        return cls(*(np.concatenate(figures, -1) for figures in zip(*parts, strict=True)))

    def worst(self) -> "Convergence":
        """Along the last axis."""
        return Convergence(self.bulk_ess.min(-1), self.tail_ess.min(-1), self.rhat.max(-1))


def convergence(chains: np.ndarray) -> Convergence:
    """The rank-normalised ESS, that of the 5% tails, and the larger of the bulk and folded split R-hats."""
    series = chains.reshape(-1, *chains.shape[-2:])
    pieces = chunks(len(series), series[0].size, _FLOATS_IN_RANKED_CHUNK)
    parts = (_convergence(_split(series[piece])) for piece in pieces)
    return Convergence(*(figures.reshape(chains.shape[:-2]) for figures in Convergence.joined(parts)))


def _convergence(halves: np.ndarray) -> Convergence:
    draws = halves.reshape(len(halves), -1)
    orders, centred = np.empty((2, *draws.shape), np.int64), np.empty((4, *halves.shape))
    _fill_order(draws, orders[0])
    means = np.empty(centred.shape[:-1])
    products = np.zeros((4, len(draws), min(_FIRST_LAGS, halves.shape[-1])))
    arguments = draws, orders, _normal_scores(draws.shape[1]), centred, means, products
    run_blocks(rank_kernel, range(len(draws)), arguments, thread_count(None), 15 * draws.shape[1])
    folded, others = (
        SplitChains.of_centred(centred[k], means[k], products[k]) for k in (FOLDED, slice(FOLDED))
    )
    rhat, (bulk, *tails) = np.maximum(others.rhat[BULK], folded.rhat), others.ess
    is_sound = np.isfinite(rhat) & np.isfinite(np.take_along_axis(draws, orders[0][:, [0, -1]], 1)).all(1)
    return Convergence(np.where(is_sound, bulk, 1), np.minimum(*tails), np.where(is_sound, rhat, np.inf))


def _fill_order(draws: np.ndarray, out: np.ndarray) -> None:
    """Twice as fast as argsort. The last bits of each draw's distance from the first hold its index."""
    last_bits = 2 ** (draws.shape[1] - 1).bit_length() - 1
    with np.errstate(all="ignore"):
        bits = (draws - draws[:, :1]).view(np.int64)
    np.right_shift(bits, 63, out=out)
    out &= 2**63 - 1
    out ^= bits  # as integers, these are in the order of the floats
    out &= ~last_bits
    out |= np.arange(draws.shape[1])
    out.sort()
    out &= last_bits


@functools.lru_cache(1)
def _normal_scores(count: int) -> np.ndarray:
    """Of the ranks 1, 1.5, ..., count."""
    return scipy.special.ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def pareto_tail_size(draws: int) -> int:
    """How many of the largest weights `pareto_k` needs, with the one at the cut-off."""
    return min(draws // 5, int(3 * math.sqrt(draws)), _LONGEST_TAIL) + 1


def pareto_k(largest_log_weights: np.ndarray) -> float:
    """The shape of a generalised Pareto fit to the weights' tail (Zhang and Stephens 2009).

    It is -inf if the weights are equal to rounding, and inf if they are too few or too unequal to fit.
    """
    weights = np.exp(np.sort(largest_log_weights) - largest_log_weights.max())
    excess = weights[1:] - weights[0]
    n = excess.size
    if n >= 5 and excess[-1] < 1e-9:
        return -math.inf
    if n < 5 or (quartile := excess[int(n / 4 + 0.5) - 1]) < 1e-290:
        return math.inf
    points = 30 + int(math.sqrt(n))
    grid = (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile) + 1 / excess[-1]
    if n > 1000:  # the likelihood is then so sharp that a coarse pass rules out most of the grid
        coarse = _pareto_profile(grid[::8], excess)
        first, last = 8 * np.flatnonzero(~(coarse < coarse.max() - 50))[[0, -1]]
        grid = grid[max(0, first - 8) : last + 9]
    profile = _pareto_profile(grid, excess)
    best = np.average(grid, weights=np.exp(profile - profile.max()))
    return float(np.log1p(-best * excess).sum() + 10 * 0.5) / (n + 10)  # with a weak prior at 1/2


def _pareto_profile(grid: np.ndarray, excess: np.ndarray) -> np.ndarray:
    pieces = chunks(grid.size, excess.size, _FLOATS_IN_CHUNK)
    shapes = np.concatenate([np.log1p(-grid[piece, None] * excess).mean(1) for piece in pieces])
    return excess.size * (np.log(-grid / shapes) - shapes - 1)
