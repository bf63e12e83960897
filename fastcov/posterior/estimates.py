"""Means, spreads, quantiles and expectations, each written once against a stream of draws."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .. import _checks as checks
from .._linalg import outer
from .._samplers.draws import Block, Draws, chunks
from .quantities import Quantity

_FLOATS_IN_PASS = 2**25
_BINS = 4096

# From the values (*batch, entry, draw), which it may overwrite, and the draws' weights, to (..., entry).
Statistic = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


def _values(quantity: Quantity, matrices: np.ndarray, units: np.ndarray, indices: Any) -> np.ndarray:
    return np.moveaxis(quantity.of_covariance(matrices / outer(units))[..., *indices], 0, -1)


def for_each_entry(statistic: Statistic, draws: Draws, quantity: Quantity, units: np.ndarray) -> np.ndarray:
    """Of the distinct entries, in `units`, where no square overflows. Memory is bounded by more passes."""
    *batch, d = units.shape
    indices = np.array(quantity.distinct(d))

    def passes() -> Iterator[np.ndarray]:
        for entries in chunks(max(1, indices.shape[1]), draws.count * units.size // d, _FLOATS_IN_PASS):
            values, start = np.empty((*batch, indices[:, entries].shape[1], draws.count)), 0
            for matrices, _ in draws.blocks():
                values[..., start : (start := start + len(matrices))] = _values(
                    quantity, matrices, units, indices[:, entries]
                )
            yield statistic(values, draws.weights)

    return np.concatenate(list(passes()), -1)


def mean(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return values.mean(-1) if weights is None else np.einsum("...m,m", values, weights)


def std(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    values -= mean(values, weights)[..., None]
    return np.sqrt(mean(np.square(values, out=values), weights))


def quantiles(probabilities: np.ndarray, values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if values.size == 0:
        return np.empty((probabilities.size, *values.shape[:-1]))
    if weights is not None:
        return np.stack([_weighted_quantiles(series, weights, probabilities) for series in values], -1)
    values.sort(-1)  # several times faster than the selection in np.quantile, which gives the same values
    place = probabilities * (values.shape[-1] - 1)
    below, above = values[..., np.floor(place).astype(int)], values[..., np.ceil(place).astype(int)]
    return np.moveaxis(below + place % 1 * (above - below), -1, 0)


def _weighted_quantiles(values: np.ndarray, weights: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The least values with so much of the weight at or below them."""
    order = values.argsort()
    totals = weights[order].cumsum()
    return values[order[totals.searchsorted(probabilities * totals[-1])]]


def refined_quantiles(
    probabilities: np.ndarray, sample: Draws, blocks: Iterable[Block], quantity: Quantity, units: np.ndarray
) -> np.ndarray:
    """A sample of a long stream brackets each quantile, and a histogram of the whole stream places it."""
    margin = 8 * np.sqrt(probabilities * (1 - probabilities) / sample.effective_count)
    brackets = np.concatenate([probabilities - margin, probabilities + margin]).clip(0, 1)
    starts, stops = np.split(
        for_each_entry(functools.partial(quantiles, brackets), sample, quantity, units), 2
    )
    widths = ((stops - starts) / _BINS).clip(np.finfo(float).tiny)
    # Bin 0 is everything below the bracket, and the last is everything above.
    histograms = np.zeros((*starts.shape, _BINS + 2))
    for matrices, weights in blocks:
        values = _values(quantity, matrices, units, quantity.distinct(len(units)))
        for index in np.ndindex(starts.shape):
            bins = ((values[index[1]] - starts[index]) / widths[index] + 1).clip(0, _BINS + 1)
            histograms[index] += np.bincount(bins.astype(np.intp), weights, _BINS + 2)
    cumulative = histograms.cumsum(-1) / histograms.sum(-1, keepdims=True)
    places = [
        np.interp(probabilities[i], cumulative[i, j, :-1], range(_BINS + 1))
        for i, j in np.ndindex(starts.shape)
    ]
    return starts + widths * np.reshape(places, starts.shape)


def average(func: Callable[[np.ndarray], Any], vectorized: bool, blocks: Iterable[Block]) -> Any:
    """The weighted mean of a function over blocks of draws."""
    if not callable(func):
        raise TypeError(f"func must be a function of a covariance matrix, not {func!r}")
    total, total_weight = 0.0, 0.0
    for draws, weights in blocks:
        stack = np.array(draws, order="C").reshape(-1, *draws.shape[-2:])  # a copy, in case func changes it
        values = checks.real_array(
            func(stack) if vectorized else [func(draw) for draw in stack], "func's result"
        )
        if values.shape[:1] != stack.shape[:1]:
            raise ValueError(
                f"a vectorized func must return {len(stack)} values for a stack {stack.shape}, "
                f"not {values.shape}"
            )
        if np.isnan(values).any():
            raise ValueError(
                f"func returned NaN for the matrix {stack[checks.first_index(np.isnan(values))[0]].tolist()}"
            )
        weights = np.ones(len(draws)) if weights is None else weights
        total = total + np.einsum("m,m...", weights, values.reshape(draws.shape[:-2] + values.shape[1:]))
        total_weight += weights.sum()
    return checks.plain(total / total_weight)
