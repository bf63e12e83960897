"""The sampling variance that a covariance gains when its rows depend on their neighbours."""

from typing import NamedTuple

import numpy as np
import scipy

_MOST_PRODUCTS = 8  # of pairs of components, whose memory stands for that of all pairs
_LARGEST_VARIANCE = 0.6
_LARGEST_BIAS = 0.25


class Dependence(NamedTuple):
    """In components that range from the slowest combination of the columns to the fastest."""

    basis: np.ndarray  # (d, d), orthogonal: its columns are the components
    variances: np.ndarray  # (d, d): what is added to the relative variance of each entry
    common: float  # and to that of the whole matrix's size, as when calm and stormy spells alternate
    biases: np.ndarray  # (d,): the share of each variance that the estimate of the mean took

    def over(self, span: float) -> "Dependence":
        """For a whole table, if this is for a run that spans such a share of it."""
        return Dependence(self.basis, self.variances * span, self.common * span, self.biases * span)


def dependence_of(
    whitened: np.ndarray, shown: np.ndarray, seen: np.ndarray, is_mean_known: bool
) -> Dependence:
    """From a run of rows (n, d) whose covariance is about the identity, as `Whitener.completed` gives it.

    Bartlett's formula gives what the levels' autocorrelations add. The products' own show the rest.
    """
    n, d = whitened.shape
    lagged = whitened[1:].T @ whitened[:-1] / n
    persistence, basis = np.linalg.eigh(-(lagged + lagged.T) / 2)
    if np.abs(persistence).max() < 0.2 + 2 * np.sqrt(d / n):  # the components would be arbitrary
        basis = np.eye(d)
    components = basis.T @ whitened.T
    shown = np.square(basis.T) @ shown.T + 1e-9
    shares = shown.mean(1, keepdims=True)
    components /= np.sqrt(np.square(components).mean(1, keepdims=True)).clip(1e-150)

    # Scattered gaps hide some of the likeness, and a run of them shortens the series.
    continuity = (1 + (seen[1:] & seen[:-1]).sum()) / (1 + seen[1:].sum())
    correlations = level_correlations(components, continuity)
    lengths = n * (shares / continuity).clip(0.02, 1)
    variances = 2 * correlations @ correlations.T / np.minimum(lengths, lengths.T) * (1 + np.eye(d))
    squares = np.square(components) - shown / shares
    firsts = np.linspace(0, d - 2, min(d - 1, _MOST_PRODUCTS)).astype(int)
    size = squares.mean(0, keepdims=True)
    common = max(0.0, _added_variance(size) - variances.trace() / d**2)
    own = _added_variance(squares) - common - variances.diagonal().mean()
    if d > 1:
        products = components[firsts] * components[firsts + 1]
        shared = _added_variance(products) - variances[firsts, firsts + 1].mean()
        variances += max(0.0, shared) * (1 - np.eye(d))
    variances = variances.clip(0) + max(0.0, own) * np.eye(d)
    biases = (
        np.zeros(d) if is_mean_known else (2 * correlations.sum(1) / lengths[:, 0]).clip(0, _LARGEST_BIAS)
    )
    return Dependence(basis, variances.clip(None, _LARGEST_VARIANCE), min(common, _LARGEST_VARIANCE), biases)


def alternates(series: np.ndarray) -> np.ndarray:
    """Whether each standardised series takes turns by design, as when each female is followed by her mate.

    That adds no sampling variance. A random oscillation would make neighbours alike in size too.
    """
    n, squares = series.shape[1], np.square(series.clip(-2.5, 2.5))
    squares -= squares.mean(1, keepdims=True)
    levels, sizes = (
        (x[:, 1:] * x[:, :-1]).sum(1) / np.square(x).sum(1).clip(1e-300) for x in (series, squares)
    )
    return (levels < -2 / np.sqrt(n)) & (sizes < levels**2 / 2)


def _autocovariances(series: np.ndarray) -> np.ndarray:
    """At lags 0 to n / 3, along the last axis."""
    n = series.shape[-1]
    length = scipy.fft.next_fast_len(n + n // 3 + 1, True)
    spectrum = np.fft.rfft(series - series.mean(-1, keepdims=True), length)
    return np.fft.irfft(spectrum.real**2 + spectrum.imag**2, length)[..., : n // 3 + 1] / n


def level_correlations(components: np.ndarray, continuity: float) -> np.ndarray:
    """From lag 1: as measured while they stand clear of the noise, or an AR(1) if that has more memory."""
    n, covariances = components.shape[1], _autocovariances(components)
    measured = (covariances[:, 1:] / covariances[:, :1].clip(1e-300) / continuity).clip(-1, 1)
    first = measured[:, :1]
    first = (first + (1 + 4 * first) / n).clip(-1 + 2 / n, 1 - 2 / n)  # Marriott and Pope's (1954) bias
    noise = np.sqrt((1 + 2 * (np.square(measured).cumsum(1) - np.square(measured))) / n)
    is_clear = np.abs(measured) > 1.5 * noise
    is_clear[:, :-1] |= is_clear[:, 1:]  # a cycle passes through zero
    measured *= np.logical_and.accumulate(is_clear, 1)
    lags = max(int(measured.any(0).sum()), min(n // 3, int(5 / (1 - np.abs(first).max()))))
    measured, geometric = measured[:, :lags], np.cumprod(np.repeat(first, lags, 1), 1)
    has_more = np.square(measured).sum(1) > np.square(geometric).sum(1)
    return np.where(has_more[:, None], measured, geometric) * ~alternates(components)[:, None]


def _added_variance(series: np.ndarray) -> float:
    """What dependence adds to the variance of a series' mean, on average over some (series, n).

    The sum stops where Geyer's (1992) does, at the first pair of lags whose total is not positive.
    """
    covariances = _autocovariances(series).mean(0)[1:]
    pairs = np.add.reduceat(covariances, np.arange(0, len(covariances), 2))
    kept = pairs[np.logical_and.accumulate(pairs > 0)]
    n = series.shape[1]
    return 2 * kept.sum() / max(n - 4 * len(kept), n / 2)  # centring hides some of it
