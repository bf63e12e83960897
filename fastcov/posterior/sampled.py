"""Summaries from a sample of covariance matrices, with or without weights."""

import abc
import math
from collections.abc import Iterator

import numpy as np

from .._linalg import outer
from .._runtime.normals import standard_normal
from .base import Observed, Posterior, Tails, WeightedDraws, matrix_root
from .quantities import QUANTITIES, Quantity

FLOATS_IN_CHUNK = 2**18


def chunks(count: int, floats_each: int) -> Iterator[slice]:
    step = max(1, FLOATS_IN_CHUNK // max(1, floats_each))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


class SampledPosterior(Posterior):
    """Works in `units`, one for each column, in which no square of an entry can overflow."""

    def __init__(self, observed: Observed, method: str, tails: Tails, units: np.ndarray) -> None:
        super().__init__(observed, method, tails)
        self._units = units

    @abc.abstractmethod
    def _sample(self) -> WeightedDraws:
        """The draws behind the summaries, in the units of the data, and weights that sum to 1."""

    def _distinct_entries(self, quantity: Quantity, draws: np.ndarray) -> np.ndarray:
        """Of shape (*batch, entries, draws), in `units`."""
        indices, unit = quantity.distinct(self.dim), outer(self._units)
        entries = np.empty((*self.batch_shape, indices[0].size, len(draws)))
        for chunk in chunks(len(draws), unit.size):
            entries[..., chunk] = np.moveaxis(
                quantity.of_covariance(draws[chunk] / unit)[..., *indices], 0, -1
            )
        return entries

    def _in_data_units(self, quantity: Quantity, entries: np.ndarray, fixed: float) -> np.ndarray:
        return quantity.assemble(entries, self.dim, fixed) * quantity.unit(self._units)

    def _mean(self, quantity: Quantity) -> np.ndarray:
        return self._covariance_mean() if quantity.name == "covariance" else self._sample_mean(quantity)

    def _std(self, quantity: Quantity) -> np.ndarray:
        return self._covariance_std() if quantity.name == "covariance" else self._sample_std(quantity)

    def _covariance_mean(self) -> np.ndarray:
        """A sampler may know the covariance's moments better than its draws show."""
        return self._sample_mean(QUANTITIES["covariance"])

    def _covariance_std(self) -> np.ndarray:
        return self._sample_std(QUANTITIES["covariance"])

    def _sample_mean(self, quantity: Quantity) -> np.ndarray:
        draws, weights = self._sample()
        return self._in_data_units(
            quantity, _weighted_mean(self._distinct_entries(quantity, draws), weights), 1.0
        )

    def _sample_std(self, quantity: Quantity) -> np.ndarray:
        draws, weights = self._sample()
        entries = self._distinct_entries(quantity, draws)
        entries -= _weighted_mean(entries, weights)[..., None]
        return self._in_data_units(
            quantity, np.sqrt(_weighted_mean(np.square(entries, out=entries), weights)), 0.0
        )

    def _quantiles(self, quantity: Quantity, probabilities: np.ndarray) -> np.ndarray:
        draws, weights = self._sample()
        effective = len(draws) if weights is None else 1 / (weights**2).sum()
        if effective * probabilities[0] < 1 and not self.problems:
            raise ValueError(
                f"level {1 - 2 * probabilities[0]:.12g} leaves less than one of the {effective:,.0f} "
                "effective draws in each tail; lower it, or make more draws"
            )
        return self._in_data_units(
            quantity, quantiles(self._distinct_entries(quantity, draws), weights, probabilities), 1.0
        )

    def _fill_draws(self, out: np.ndarray, rng: np.random.Generator) -> None:
        draws, weights = self._sample()
        picks = rng.choice(len(draws), len(out), p=weights)
        for chunk in chunks(len(out), out[0].size):
            out[chunk] = draws[picks[chunk]]

    def _fill_deviations(self, out: np.ndarray, spread: np.ndarray, rng: np.random.Generator) -> None:
        draws, weights = self._sample()
        picks = rng.choice(len(draws), len(out), p=weights)
        used, places = np.unique(picks, return_inverse=True)
        roots = matrix_root(draws[used]) * spread[..., None]
        for chunk in chunks(len(out), math.prod(roots.shape[1:])):
            out[chunk] = np.einsum("...ij,...j", roots[places[chunk]], standard_normal(out[chunk].shape, rng))
        self._shift_predictions(out, picks)

    def _shift_predictions(self, out: np.ndarray, picks: np.ndarray) -> None:
        """Add how far the centre of the mean is from `location` at each picked draw."""


def _weighted_mean(entries: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return entries.mean(-1) if weights is None else np.einsum("...m,m", entries, weights)


def _weighted_quantiles(values: np.ndarray, weights: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The least values with so much of the weight at or below them."""
    order = values.argsort()
    totals = weights[order].cumsum()
    return values[order[totals.searchsorted(probabilities * totals[-1])]]


def quantiles(entries: np.ndarray, weights: np.ndarray | None, probabilities: np.ndarray) -> np.ndarray:
    """Along the last axis, which may be reordered in place."""
    if entries.size == 0:
        return np.empty((probabilities.size, *entries.shape[:-1]))
    if weights is not None:
        return np.stack([_weighted_quantiles(values, weights, probabilities) for values in entries], -1)
    entries.sort(-1)  # several times faster than the selection in np.quantile, which gives the same values
    place = probabilities * (entries.shape[-1] - 1)
    below, above = entries[..., np.floor(place).astype(int)], entries[..., np.ceil(place).astype(int)]
    return np.moveaxis(below + place % 1 * (above - below), -1, 0)
