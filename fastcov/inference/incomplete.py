"""Rows with missing cells, grouped by pattern, and the EM algorithm for them."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import _checks as checks
from .._cells import column_label, column_names, numeric_cells, refuse_cell
from .._linalg import inverse, outer
from .._moments import Moments
from ..scatter import Data, Scatter

_FLOATS_IN_CHUNK = 2**20
_ILL_CONDITIONED = 1e6


class Estimate(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray


class Incomplete:
    """A table with gaps. All but `cells` is measured from `origin` in `units`, with 0 in each gap.

    A row with no value says nothing about the model, so it counts in `n_rows` and `n_missing` only.
    """

    def __init__(self, data: Data, assume_centered: bool) -> None:
        self.names, self.is_mean_known = column_names(data), bool(assume_centered)
        cells = numeric_cells(data, self.names, 0).astype(np.float64, copy=False)
        if (is_infinite := np.isinf(cells)).any():
            refuse_cell(index := checks.first_index(is_infinite), cells[index], self.names, 0)
        is_missing = np.isnan(cells)
        self.n_rows, self.n_missing, self.dim = len(cells), int(is_missing.sum()), cells.shape[1]
        self.cells, is_missing = cells[~is_missing.all(1)], is_missing[~is_missing.all(1)]
        self.counts = (~is_missing).sum(0)
        if (is_empty := self.counts == 0).any():
            raise ValueError(f"column {self.label(is_empty.argmax())} of the data has no values; drop it")
        columns = [Scatter.from_data(c[~np.isnan(c)], assume_centered=assume_centered) for c in self.cells.T]
        self.origin = np.array([0.0 if column.mean is None else column.mean[0] for column in columns])
        self.sds = np.sqrt([column.matrix[0, 0] for column in columns] / self.counts)
        self.units = np.where(self.sds > 0, self.sds, 1.0)
        values = np.where(is_missing, 0.0, (self.cells - self.origin) / self.units)
        self.products, self.sums = values.T @ values, values.sum(0)

        values, is_missing = values[is_missing.any(1)], is_missing[is_missing.any(1)]
        # Sorted by the number of gaps and then by pattern, so that each is one run of rows.
        order = np.lexsort([*np.packbits(is_missing, axis=1).T, is_missing.sum(1)])
        self.rows, is_missing = values[order], is_missing[order]
        is_last = np.append((is_missing[1:] != is_missing[:-1]).any(1), True)[: len(order)]
        self.stops, self.patterns = np.flatnonzero(is_last) + 1, is_missing[is_last]

    def label(self, column: int) -> str:
        return column_label(self.names, int(column))

    def complete_on(self, columns: np.ndarray | slice) -> Scatter:
        """The scatter of some columns, over the rows that have them all."""
        cells = self.cells[:, columns]
        names = self.names and np.array(self.names, object)[columns].tolist()
        return Scatter.from_data(
            cells[~np.isnan(cells).any(1)], assume_centered=self.is_mean_known, names=names
        )

    def closest_pair(self) -> np.ndarray:
        """The two columns most correlated in the rows that have both, if those outnumber the columns."""
        is_seen, values = 1.0 * ~np.isnan(self.cells), np.nan_to_num((self.cells - self.origin) / self.units)
        counts, sums, squares = is_seen.T @ is_seen, values.T @ is_seen, values.T**2 @ is_seen
        means = np.zeros_like(sums) if self.is_mean_known else sums / counts.clip(1)
        spreads = (squares - means * sums).clip(1e-150)
        closeness = np.abs(self.products - means * sums.T) / np.sqrt(spreads * spreads.T)
        return np.unique(
            checks.first_index(np.triu(closeness * (counts > self.dim + 1) * (closeness < 2), 1))
        )

    def pattern_table(self) -> np.ndarray:
        """For each pattern: its end in `rows`, how many columns it lacks, and which."""
        return np.column_stack(
            [self.stops, self.patterns.sum(1), np.argsort(~self.patterns, 1, kind="stable")]
        )

    def _runs(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Chunks of rows with equally many gaps: the rows, their patterns' columns, each row's pattern."""
        table = self.pattern_table()
        of_row = np.repeat(np.arange(len(table)), np.diff(self.stops, prepend=0))
        for count in np.unique(table[:, 1]):
            first, last = np.searchsorted(table[of_row, 1], [count, count + 1])
            step = max(1, _FLOATS_IN_CHUNK // (count * count + self.dim))
            for start in range(first, last, step):
                chosen = of_row[start : min(start + step, last)]
                columns = table[chosen[0] : chosen[-1] + 1, 2 : 2 + count]
                yield self.rows[start : start + chosen.size], columns, chosen - chosen[0]

    def em_steps(self, ridge: float) -> Iterator[Estimate]:
        """The iterates of EM, without end. `ridge` is worth so many rows of the identity."""
        n, d, runs = len(self.cells), self.dim, list(self._runs())
        # Not the identity, which symmetric data can make a saddle point that EM never leaves.
        mean, covariance = np.zeros(d), np.eye(d) + 0.01
        while True:
            precision, products, sums = inverse(covariance), self.products.copy(), self.sums.copy()
            for rows, columns, pattern in runs:
                block = columns[:, :, None], columns[:, None, :]
                spreads = np.linalg.inv(precision[block])
                filled, gaps = np.zeros_like(rows), (np.arange(len(rows))[:, None], columns[pattern])
                # With nearly collinear columns, a second pass removes the rounding error of the first.
                for _ in range(2 if precision.max() > _ILL_CONDITIONED else 1):
                    pulls = ((mean - rows - filled) @ precision)[gaps]
                    filled[gaps] += np.einsum("rab,rb->ra", spreads[pattern], pulls)
                cross = filled.T @ (rows + filled / 2)
                products += cross + cross.T
                np.add.at(products, block, spreads * np.bincount(pattern)[:, None, None])
                sums += filled.sum(0)
            mean = np.zeros(d) if self.is_mean_known else sums / n
            covariance = ((products + products.T) / 2 - n * outer(mean) + ridge * np.eye(d)) / (n + ridge)
            yield Estimate(mean, covariance)

    def typical_scatter(self, steps: int) -> Scatter:
        """Of the completed rows, from a few steps of EM with a ridge. A constant column stays constant."""
        mean, covariance = next(itertools.islice(self.em_steps(1), steps - 1, None))
        n = np.array(float(len(self.cells)))
        moments = Moments(n, self.origin, mean * self.sds, n * covariance * outer(self.sds))
        return Scatter._of(moments, self.is_mean_known, self.names)
