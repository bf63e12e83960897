"""Summaries of draws that are too large to keep and too costly to make again for each part of the entries."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .._samplers.draws import chunks
from . import estimates
from .quantities import QUANTITIES, Quantity
from .sampled import SampledPosterior
from .summary import Section

_PAIRS_SHOWN = 200
ABRIDGED = f"Only the {_PAIRS_SHOWN} strongest pairs are listed; mean and interval give them all."
_FLOATS_IN_TAILS = 2**26
_DRAWS_BETWEEN_SORTS = 72
_FLOATS_IN_SORT = 2**15


class StreamedPosterior(SampledPosterior):
    """For one data set, and draws without weights."""

    def _entries(self, quantity: Quantity, indices: tuple[np.ndarray, ...]) -> Iterator[np.ndarray]:
        """Of each draw, in units."""
        places = np.ravel_multi_index(indices, (self.dim,) * len(indices))
        units = quantity.unit(self._units).take(places)
        for matrices, _ in self._sample.blocks():
            for matrix in matrices:
                if quantity.name == "correlation":  # of half the entries, at a quarter of the cost
                    sds = np.sqrt(matrix.diagonal())
                    sds = 1 / np.where(sds > 0, sds, 1)
                    yield (matrix.take(places) * sds.take(indices[0]) * sds.take(indices[1])).clip(-1, 1)
                else:
                    yield quantity.of_covariance(matrix).take(places) / units

    def _moments(self, quantity: Quantity) -> np.ndarray:
        return _running_moments(self._entries(quantity, quantity.distinct(self.dim)))

    def _mean(self, quantity: Quantity) -> np.ndarray:
        if quantity.name == "covariance":
            return self._covariance_mean()
        return self._in_data_units(quantity, self._moments(quantity)[0], 1.0)

    def _std(self, quantity: Quantity) -> np.ndarray:
        return self._in_data_units(quantity, self._moments(quantity)[1], 0.0)

    def _quantiles(self, quantity: Quantity, probabilities: np.ndarray) -> np.ndarray:
        count, indices = self._draws_for(probabilities).count, quantity.distinct(self.dim)
        ends = running_tails(
            lambda part: self._entries(quantity, tuple(each[part] for each in indices)),
            len(indices[0]),
            count,
            probabilities[0],
        )
        return self._in_data_units(quantity, ends, 1.0)

    def _strongest(self, of: str) -> tuple[np.ndarray, ...]:
        rows, columns = np.triu_indices(self.dim, 1)
        sizes = np.abs(QUANTITIES[of].of_covariance(self._covariance_mean())[rows, columns])
        chosen = np.argsort(-sizes, kind="stable")[:_PAIRS_SHOWN]
        return rows[chosen], columns[chosen]

    @functools.cached_property
    def _shown(self) -> dict[str, tuple[tuple[np.ndarray, ...], np.ndarray]]:
        """The entries and their draws, in units, for the quantities that one pass gives together."""
        columns, pairs = np.arange(self.dim), self._strongest("correlation")
        entries = tuple(np.append(each, columns) for each in pairs)
        values = np.transpose(list(self._entries(QUANTITIES["covariance"], entries)))
        covariances, sds = values[: -self.dim], np.sqrt(values[-self.dim :])
        return {
            "sd": ((columns,), sds),
            "covariance": (pairs, covariances),
            "correlation": (pairs, covariances / (sds[pairs[0]] * sds[pairs[1]]).clip(1e-300)),
        }

    def _section(self, quantity: Quantity, probabilities: np.ndarray) -> Section:
        self._draws_for(probabilities)
        if quantity.name in ("precision", "partial_correlation"):
            entries = self._strongest("partial_correlation")
            values = np.transpose(list(self._entries(quantity, entries)))
        else:
            entries, values = self._shown[quantity.name]
        moments = [
            np.where(self._has_moment(quantity, order), moment, np.nan)
            for order, moment in enumerate((values.mean(1), values.std(1)), 1)
        ]
        table = np.column_stack([*moments, *estimates.quantiles(probabilities, values.copy(), None)])
        table *= quantity.unit(self._units)[entries][:, None]
        if quantity.name == "covariance":
            table[:, 0] = self._covariance_mean()[entries]
        return Section(quantity.name, entries, table)

    def _notes(self) -> list[str]:
        return [*super()._notes(), ABRIDGED]


def _running_moments(values: Iterator[np.ndarray]) -> np.ndarray:
    """Each entry's mean and standard deviation."""
    first = next(values)
    sums, squares, count = np.zeros(first.shape), np.zeros(first.shape), 1
    for each in values:
        each -= first
        sums += each
        squares += np.square(each, out=each)
        count += 1
    return np.array([first + sums / count, np.sqrt((squares / count - np.square(sums / count)).clip(0))])


def running_tails(
    values_of: Callable[[slice], Iterable[np.ndarray]], entries: int, count: int, probability: float
) -> np.ndarray:
    """The quantiles at p and 1 - p, as `np.quantile` gives them, keeping only the draws at either end."""
    place = probability * (count - 1)
    kept, ends = math.floor(place) + 2, np.empty((2, entries))
    for part in chunks(entries, 2 * kept + _DRAWS_BETWEEN_SORTS, _FLOATS_IN_TAILS):
        pile, height = np.empty((2 * kept + _DRAWS_BETWEEN_SORTS, part.stop - part.start)), 0
        for index, values in enumerate(values_of(part), 1):
            pile[height], height = values, height + 1
            if height == len(pile) or index == count:
                for some in chunks(pile.shape[1], height, _FLOATS_IN_SORT):
                    ordered = pile[:height, some].T.copy()
                    ordered.sort()
                    pile[:kept, some], pile[kept : 2 * kept, some] = (
                        ordered.T[:kept],
                        ordered.T[: -kept - 1 : -1],
                    )
                height = 2 * kept
        outer, inner = pile[kept - 2 : 2 * kept : kept], pile[kept - 1 : 2 * kept : kept]
        ends[:, part] = outer + place % 1 * (inner - outer)
    return ends
