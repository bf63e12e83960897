"""Rows with missing cells, kept in memory that follows the number of patterns.

Rows that lack the same cells matter only through the products of [y, z], where z is the *terms* of the mean:
1, and any groups and covariates. A QR factorisation replaces them with a few *pseudo-rows* that have the same
products, and in which the 1 has become any number.
"""

from typing import NamedTuple

import numpy as np
import scipy

from .._linalg import standardise, upper_root
from .scatter import Scatter

CELLS_IN_PILE = 2**18


class Patterns(NamedTuple):
    """Pseudo-rows, in one run for each pattern. A pattern of more than d + terms rows has one for each column
    that it sees and each term; any other keeps its own rows."""

    rows: np.ndarray  # (pseudo-row, d + terms), with 0 in each gap
    stops: np.ndarray  # where each pattern ends in them
    sizes: np.ndarray  # how many rows of data it has
    seen: np.ndarray  # (pattern, d)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.stops, prepend=0)

    def take(self, chosen: np.ndarray) -> "Patterns":
        """The patterns with these indices, in their order."""
        lengths = self.lengths[chosen]
        stops = np.cumsum(lengths)
        places = np.arange(lengths.sum()) + np.repeat(self.stops[chosen] - stops, lengths)
        return Patterns(self.rows[places], stops, self.sizes[chosen], self.seen[chosen])


def runs_of(is_missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order of the rows that groups them by pattern, and where each pattern starts in it."""
    # As words of 16 bits, the most that NumPy sorts by radix.
    padded = np.zeros((len(is_missing), -(-is_missing.shape[1] // 16) * 16), bool)
    padded[:, : is_missing.shape[1]] = is_missing
    keys = np.packbits(padded).view(np.uint16).reshape(len(padded), -1).T
    keys = keys.take(order := np.lexsort(keys), 1)
    return order, np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(0)))


class Pile:
    """Pseudo-rows with NaN in their gaps, which are condensed whenever they have doubled in number.

    They are measured from each column's first value, so that a large common level costs no digits.
    """

    def __init__(self, d: int, is_mean_known: bool) -> None:
        self.level = np.full(d, 0.0 if is_mean_known else np.nan)
        self._rows: list[np.ndarray] = []
        self._sizes: list[np.ndarray] = []  # of the data behind each pseudo-row; only a pattern's sum matters
        self._room = CELLS_IN_PILE

    def add(self, block: np.ndarray, weights: np.ndarray | None = None) -> None:
        for column in np.flatnonzero(np.isnan(self.level)) if len(block) else []:
            self.level[column] = block[np.isnan(block[:, column]).argmin(), column]
        rows = np.ones((len(block), len(self.level) + 1))
        with np.errstate(over="ignore"):
            np.subtract(block, self.level, out=rows[:, :-1])
        # An overflow would make NaN, and so gaps. Such a column is refused later, by its squares.
        rows.clip(-1e200, 1e200, out=rows)
        if weights is None:
            self._append(rows, np.ones(len(rows), np.int64))
        else:
            self._append(rows * np.sqrt(weights)[:, None], weights)

    def add_scatter(self, scatter: Scatter, seen: np.ndarray) -> None:
        if not (scatter.n and seen.any()):
            return
        mean = np.where(seen, self.level if scatter.mean is None else scatter.mean, np.nan)
        self.level = np.where(np.isnan(self.level), mean, self.level)
        roots, correlation = standardise(scatter.matrix[np.ix_(seen, seen)])
        rows = np.tile(np.append(np.where(seen, 0, np.nan), 0), (len(roots) + 1, 1))
        rows[:-1, :-1][:, seen] = upper_root(correlation) * roots
        rows[-1] = np.sqrt(scatter.n) * np.append(mean - self.level, 1)
        self._append(rows, scatter.n * (np.arange(len(rows)) == 0))

    def _append(self, rows: np.ndarray, sizes: np.ndarray) -> None:
        self._rows.append(rows)
        self._sizes.append(sizes)
        self._room -= rows.size
        if self._room < 0:
            self._condense()

    def _condense(self) -> np.ndarray:
        """Returns where each pattern stops."""
        rows, sizes = np.concatenate(self._rows), np.concatenate(self._sizes)
        order, starts = runs_of(np.isnan(rows))
        rows = rows.take(order, 0)
        sizes, lengths = np.add.reduceat(sizes[order], starts), np.diff(starts, append=len(rows))
        seen = ~np.isnan(rows[starts])
        widths = seen.sum(1)
        is_long = np.maximum(sizes, lengths) > rows.shape[1]
        kept = np.where(widths == 1, 0, np.where(is_long, np.minimum(widths, lengths), lengths))
        for pattern in np.flatnonzero((kept > 0) & (kept < lengths)):
            run, columns = rows[starts[pattern] :][: lengths[pattern]], seen[pattern]
            factors = scipy.linalg.lapack.dgeqrf(run[:, columns], overwrite_a=True)[0]
            run[: kept[pattern], columns] = np.triu(factors[: kept[pattern]])
        starts, sizes, kept = starts[kept > 0], sizes[kept > 0], kept[kept > 0]
        stops = np.cumsum(kept)
        self._rows = [rows[np.arange(kept.sum()) + np.repeat(starts + kept - stops, kept)]]
        self._sizes = [np.zeros(kept.sum(), sizes.dtype)]
        self._sizes[0][stops - 1] = sizes
        self._room = max(CELLS_IN_PILE, self._rows[0].size)
        return stops

    def patterns(self) -> Patterns:
        stops = self._condense() if sum(map(len, self._rows)) else np.zeros(0, np.int64)
        rows = self._rows[0]
        seen = ~np.isnan(rows[stops - 1, :-1])
        rows[np.isnan(rows)] = 0
        return Patterns(rows, stops, self._sizes[0][stops - 1], seen)
