"""An order of the columns in which most gaps need no imputation.

Where gaps are monotone, so that a row that has a column has all earlier ones too, the likelihood is a product
of regressions, each on the rows that have its column (Anderson 1957). Any table becomes monotone once the
gaps before each row's last value are filled in (Li 1988), and those are far less of the information.
"""

from typing import NamedTuple

import numpy as np

from .._data.incomplete import Incomplete
from .._data.pile import Patterns

# A level costs a factorisation in every step, so a new one must lose this share of the rows.
_DROP_WORTH_A_LEVEL = 0.4
_MOST_EXACT_LEVELS = 32


class Levels(NamedTuple):
    """Level g is the columns `order[ends[g - 1]:ends[g]]`, with the rows that have any of them or of later
    ones. Those rows are completed up to the level's end. Everything but `order` is in the new order."""

    order: np.ndarray
    ends: np.ndarray
    counts: np.ndarray  # of each level's rows
    products: np.ndarray  # (level, d + terms, d + terms) of [y, z] over those rows, with 0 in each gap
    patterns: Patterns  # sorted by falling level, and then by the number of cells to fill
    of_patterns: np.ndarray  # the last level of each
    to_fill: np.ndarray  # (pattern, d)

    @property
    def starts(self) -> np.ndarray:
        return np.append(0, self.ends[:-1])

    def of_columns(self, values: np.ndarray) -> np.ndarray:
        """From one value for each level to one for each column."""
        return np.repeat(values, self.ends - self.starts)

    def slowness(self, overlaps: np.ndarray) -> np.ndarray:
        """For each pair of columns, the completed rows over the observed ones: about the steps that EM or
        data augmentation takes to forget where it was."""
        counts = self.of_columns(self.counts)
        return np.minimum.outer(counts, counts) / overlaps[np.ix_(self.order, self.order)]


def monotone_order(data: Incomplete, *, levels_are_cheap: bool) -> Levels:
    """If levels are cheap, a monotone table gets all that it needs to have nothing to fill."""
    d, patterns = data.dim, data.patterns
    order = np.argsort(-data.counts, kind="stable")
    seen, reaches = patterns.seen[:, order], data.counts[order]
    is_exact = (seen[:, 1:] <= seen[:, :-1]).all() and len(seen) <= _MOST_EXACT_LEVELS and levels_are_cheap
    if not is_exact:
        order, reaches = _rarest_last(patterns)
    starts = [0]
    for column in range(1, d):
        if reaches[column] < reaches[starts[-1]] * (1 if is_exact else 1 - _DROP_WORTH_A_LEVEL):
            starts.append(column)
    order[: (*starts, d)[1]].sort()
    ends, seen = np.array([*starts[1:], d]), patterns.seen[:, order]
    levels = ends.searchsorted(d - seen[:, ::-1].argmax(1))
    to_fill = ~seen & (np.arange(d) < ends[levels, None])
    ranks = np.lexsort([to_fill.sum(1), -levels])
    patterns, levels = patterns.take(ranks), levels[ranks]
    patterns = patterns._replace(
        rows=patterns.rows.take(np.append(order, d + np.arange(data.terms)), 1), seen=seen[ranks]
    )
    stops = np.append(0, patterns.stops)[np.bincount(levels, minlength=len(ends))[::-1].cumsum()]
    products = np.cumsum([rows.T @ rows for rows in np.split(patterns.rows, stops[:-1])], 0)[::-1]
    return Levels(order, ends, reaches[starts], products, patterns, levels, to_fill[ranks])


def _rarest_last(patterns: Patterns) -> tuple[np.ndarray, np.ndarray]:
    """An order of the columns, and how many rows reach each. It is built from the end, with the column
    that brings in the fewest new rows, until they are too many for a level of their own."""
    (_, d), total = patterns.seen.shape, patterns.sizes.sum()
    seen, sizes = patterns.seen, patterns.sizes
    order, reaches, gains = np.arange(d), np.full(d, total), (sizes @ seen).astype(float)
    for last in range(d - 1, 0, -1):
        place = last - gains[order[last::-1]].argmin()
        if (reach := total - sizes.sum() + gains[order[place]]) >= total * (1 - _DROP_WORTH_A_LEVEL):
            break
        order[[place, last]], reaches[last] = order[[last, place]], reach
        is_new = seen[:, order[last]]
        gains -= sizes[is_new] @ seen[is_new]
        seen, sizes = seen[~is_new], sizes[~is_new]
    return order, reaches
