"""A bounded sample of a table's rows, which shows what its scatter cannot: tails, outliers and order.

A short table is kept whole. Of a long one, the most extreme rows are kept as they are, and each other row
that is kept stands for a stretch of the table, so sums over the sketch estimate sums over the table.
"""

from typing import NamedTuple

import numpy as np

from .._kernels.linalg.moments import rows_in_block

# Budgets, in cells: for intervals, and for no more than the remarks in a summary.
FULL, GLANCE = 2**18, 2**14

LEAST_CAPACITY = 512  # rows, however small the budget
_ROWS_TO_SEARCH_ALL = 2**19  # a sample of this size would have every block searched
_STANDS_OUT = 3.0  # times a usual block's spread, as in one that holds a rare event
_PLACES = np.arange(FULL // 16)
_ONES = np.ones(FULL // 16)
_JITTER = np.random.default_rng(0).random(FULL // 16)  # so that no period in the rows can match a stride


class Sketch(NamedTuple):
    """The arrays lead with the axes of the batch, if they vary over it."""

    rows: np.ndarray  # (m, d), in their order, with NaN in each gap
    counts: np.ndarray  # (m,): the weight of the rows that each stands for
    places: np.ndarray  # (m,): their row numbers
    head: np.ndarray  # the table's first rows that have a weight, with none left out; and maybe rows of NaN
    length: int  # of the table
    capacity: int  # the most rows that are kept
    counted: int  # the table's rows that have a weight
    measured: "Sketch | None" = None  # if the rows are residuals, what they were before

    def item(self, index: int) -> "Sketch":
        """Of one data set, without its rows that are empty or have no weight."""
        rows, counts, places, head = (
            array[index % len(array)] if array.ndim > ndim else array
            for array, ndim in zip(self[:4], (2, 1, 1, 2), strict=True)
        )
        if not (is_kept := (counts > 0) & ~_is_empty(rows)).all():
            rows, counts, places = rows[is_kept], counts[is_kept], places[is_kept]
        return self._replace(rows=rows, counts=counts, places=places, head=head[~_is_empty(head)])

    @property
    def is_whole(self) -> bool:
        """Whether it is the table itself, and no sample of it."""
        return self.length <= self.capacity

    def thinned(self, size: int) -> "Sketch":
        """One data set in so many rows, of which a third are its most extreme. Others may come twice."""
        # Column by column, since NumPy is slow along a short last axis.
        counts, rows = self.counts.copy(), Standardised.of(np.asfortranarray(self.rows), self.counts)
        squares = np.square(rows.values) + rows.seen
        # In a sparse column each counts more.
        squares /= (counts @ rows.seen).clip(1e-300) / counts.sum().clip(1e-300)
        sizes = np.einsum("ij,ij->i", squares, squares) * counts.clip(None, 1)
        extreme = sizes.argpartition(-(size // 3))[-(size // 3) :]
        counts[extreme] = 0
        picks, each = _stratified(counts, size - len(extreme))
        order = (picks := np.append(extreme, picks)).argsort(kind="stable")
        counts, picks = np.append(self.counts[extreme], each)[order], picks[order]
        return self._replace(rows=self.rows.take(picks, 0), counts=counts, places=self.places[picks])


class Standardised(NamedTuple):
    """A sketch's rows with mean 0 and variance 1, and 0 in each gap and in a constant column."""

    values: np.ndarray
    seen: np.ndarray
    counts: np.ndarray
    units: np.ndarray

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        counts: np.ndarray,
        centre: np.ndarray | float | None = None,
        units: np.ndarray | None = None,
    ) -> "Standardised":
        """By default about their own mean, and in their own standard deviations."""
        seen = ~np.isnan(rows) if counts.all() else np.isfinite(rows) & (counts > 0)[:, None]
        totals = (counts @ seen).clip(np.finfo(float).tiny)
        level = rows[seen.argmax(0), range(rows.shape[1])] if centre is None else centre
        values = np.subtract(rows, level, out=np.zeros_like(rows, float), where=seen)
        if centre is None:
            np.subtract(values, counts @ values / totals, out=values, where=seen)
        if units is None:
            units = np.sqrt(counts @ np.square(values) / totals)
        values /= np.where(units > 0, units, np.inf)
        return cls(values, seen, counts, units)


def sketch_of(
    cells: np.ndarray,
    weights: np.ndarray | None,
    budget: int,
    before: Sketch | None = None,
    spreads: list[np.ndarray] | None = None,
) -> Sketch:
    """Of some rows (..., n, d), and of those `before` them. `spreads` may come from `moments_of`."""
    n, d = cells.shape[-2:]
    capacity = max(budget // min(max(d, 16), 128), LEAST_CAPACITY)
    first: slice | np.ndarray = slice(capacity // 4)
    if n <= capacity:
        first = slice(n)
        head = rows = cells.astype(np.float64, order="C")
        counts, places = _ONES[:n] if weights is None else weights.copy(), _PLACES[:n]
    else:
        if weights is not None and cells.ndim == 2:
            first = np.flatnonzero(weights)[first]
        head = cells[..., first, :].astype(np.float64)
        size = max(16, capacity // 2 * n // (n + (before.length if before else 0)))
        if cells.ndim == 2:
            rows, counts, places = _sampled(cells, weights, size, spreads)
        else:
            shares = [None] * len(cells) if weights is None else weights
            items = [_sampled(*item, size, None) for item in zip(cells, shares, strict=True)]
            rows, counts, places = map(np.stack, zip(*items, strict=True))
    if weights is not None:
        head = np.where(weights[..., first, None] > 0, head, np.nan)
    counted = n if weights is None else int(np.count_nonzero(weights, -1).max(initial=0))
    sketch = Sketch(rows, counts, places, head, n, capacity, counted)
    return _bounded(sketch) if before is None else joined(before, sketch)


def joined(a: Sketch, b: Sketch) -> Sketch:
    """Of one table's rows followed by the other's."""
    capacity, length, head = min(a.capacity, b.capacity), a.length + b.length, a.head
    if not a.counted:
        head = b.head
    elif head.shape[-2] == a.length < capacity:
        head = np.concatenate([head, b.head[..., : capacity - a.length, :]], -2)
    rows = np.concatenate([a.rows, b.rows], -2)

    def side_by_side(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        out = np.zeros(rows.shape[:-1], first.dtype)
        out[..., : first.shape[-1]], out[..., first.shape[-1] :] = first, second
        return out

    counts, places = side_by_side(a.counts, b.counts), side_by_side(a.places, b.places + a.length)
    return _bounded(Sketch(rows, counts, places, head, length, capacity, a.counted + b.counted))


def _bounded(sketch: Sketch) -> Sketch:
    if sketch.rows.shape[-2] <= 2 * sketch.capacity:
        return sketch
    if sketch.rows.ndim == 2:
        return sketch.thinned(sketch.capacity // 2)
    items = [_bounded(Sketch(*arrays, *sketch[4:]))[:4] for arrays in zip(*sketch[:4], strict=True)]
    rows, counts, places, head = map(np.stack, zip(*items, strict=True))
    return Sketch(rows, counts, places, head, *sketch[4:])


def _sampled(
    cells: np.ndarray, weights: np.ndarray | None, size: int, spreads: list[np.ndarray] | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All of the blocks of rows that spread most, since outliers lie there, and a sample of the others."""
    n, length = len(cells), rows_in_block(cells.shape[1])
    with np.errstate(all="ignore"):  # a row of weight 0 may hold anything
        if spreads:
            spread = np.concatenate(spreads)
        else:
            starts = np.arange(0, n, length)
            spread = np.subtract(
                np.fmax.reduceat(cells, starts), np.fmin.reduceat(cells, starts), dtype=float
            )
            spread[~np.isfinite(spread)] = 0
        excess = (spread / (spread.sum(0) + np.finfo(float).tiny)).max(1)
    least = max(1 + size // 2048, len(excess) * size // _ROWS_TO_SEARCH_ALL)
    stands_out = (spread > _STANDS_OUT * np.median(spread[:: 1 + len(spread) // 64], 0)).any(1)
    searched = (excess + stands_out).argsort()[-max(least, min(stands_out.sum(), 8 * size // length)) :]
    is_searched = np.zeros(len(excess), bool)
    is_searched[searched] = True
    whole = (searched[:, None] * length + np.arange(length)).ravel()
    if weights is None:
        picks = ((_PLACES[:size] + _JITTER[:size]) * (n / size)).astype(np.intp)
        own, each = (whole < n) * 1.0, np.where(is_searched[picks // length], 0.0, n / size)
    else:
        picks, each = _stratified(np.where(is_searched.repeat(length)[:n], 0.0, weights), size)
        own = (whole < n) * weights.take(whole, mode="clip")
    order = (places := np.append(whole.clip(None, n - 1), picks)).argsort(kind="stable")
    places = places[order]
    rows = cells.take(places, 0) if cells.flags.c_contiguous else cells[places]  # `take` would copy it all
    return rows.astype(np.float64, copy=False), np.append(own, each)[order], places


def _stratified(counts: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """One index from each of so many stretches of equal weight, and that weight."""
    totals = counts.cumsum()
    picks = totals.searchsorted((_PLACES[:size] + _JITTER[:size]) * (totals[-1] / size))
    return picks, np.full(size, totals[-1] / size)


def _is_empty(rows: np.ndarray) -> np.ndarray:
    is_gap = np.isnan(rows)
    return is_gap.all(1) if is_gap.any() else np.zeros(len(rows), bool)
