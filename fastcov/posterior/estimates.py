"""Means, spreads, quantiles and expectations, each written once against a stream of draws."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .._integration.expectation import Estimate, Request, are_accurate, stream_mean, stream_values
from .._linalg import outer
from .._samplers.diagnostics import SplitChains
from .._samplers.draws import Block, Draws, chunks
from .quantities import Quantity

_FLOATS_IN_PASS = 2**25
_BINS = 4096
_DRAWS_IN_TAIL, MOST_FRESH_DRAWS = 10, 10**6

# From the values (*batch, entry, draw), which it may overwrite, and the draws' weights, to (..., entry).
Statistic = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


def _values(quantity: Quantity, matrices: np.ndarray, units: np.ndarray, indices: Any) -> np.ndarray:
    return np.moveaxis(quantity.of_covariance(matrices / outer(units))[..., *indices], 0, -1)


def for_each_entry(statistic: Statistic, draws: Draws, quantity: Quantity, units: np.ndarray) -> np.ndarray:
    """Of the distinct entries, in `units`, where no square overflows."""
    d = units.shape[-1]
    parts = passes(quantity, d, draws.count * units.size // d)
    return np.concatenate(
        [statistic(entry_values(draws, quantity, units, part), draws.weights) for part in parts], -1
    )


def passes(quantity: Quantity, d: int, floats_each: int) -> Iterator[np.ndarray]:
    """The indices of the distinct entries, in parts that bound the memory."""
    indices = np.array(quantity.distinct(d))
    return (indices[:, part] for part in chunks(max(1, indices.shape[1]), floats_each, _FLOATS_IN_PASS))


def entry_values(draws: Draws, quantity: Quantity, units: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Of shape (*batch, entry, draw)."""
    values, start = np.empty((*units.shape[:-1], indices.shape[1], draws.count)), 0
    for matrices, _ in draws.blocks():
        values[..., start : (start := start + len(matrices))] = _values(quantity, matrices, units, indices)
    return values


def draws_for_tails(probabilities: np.ndarray) -> int:
    """The fewest to make afresh for these quantiles."""
    return min(math.ceil(_DRAWS_IN_TAIL / probabilities[0]), MOST_FRESH_DRAWS)


def require_tails(draws: Draws, probabilities: np.ndarray) -> None:
    if (effective := draws.effective_count) * probabilities[0] < 1:
        raise ValueError(
            f"level {1 - 2 * probabilities[0]:.12g} leaves less than one of the {effective:,.0f} "
            "effective draws in each tail; lower it, or make more draws"
        )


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


def expectation(request: Request, draws: Draws, batch_axes: int) -> Estimate:
    """Draws without weights may be chains, one after the other; their error allows for that."""
    for name, value in ("draws", request.draws), ("points", request.points):
        if value is not None:
            raise ValueError(f"{name} does not apply, since this posterior has {draws.count:,} fixed draws")
    if not request.wants_mcse:
        return Estimate(stream_mean(request, draws.blocks()), np.array(np.nan))
    values = np.concatenate([stream_values(request, block) for block, _ in draws.blocks()])
    values = np.moveaxis(values, 0, -1)
    means, series = mean(values, draws.weights), values.reshape(-1, draws.count)
    with np.errstate(all="ignore"):
        if draws.weights is None and draws.count >= 8:
            parts = (SplitChains.of(series[chunk, None]).mcse for chunk in chunks(len(series), draws.count))
            errors = np.concatenate([[], *parts]).reshape(means.shape)
        else:
            weights = 1 / draws.count if draws.weights is None else draws.weights
            errors = np.hypot.reduce(weights * (values - means[..., None]), -1)
    errors = np.where(np.isfinite(means), np.where(values.min(-1) < values.max(-1), errors, 0.0), np.inf)
    rtol = request.rtol
    is_short = rtol is not None and not are_accurate(means, errors, draws.effective_count, rtol, batch_axes)
    remedy = f"the posterior's {draws.count:,} draws. For more, use importance or gibbs."
    return Estimate(means, errors, remedy if is_short else "")
