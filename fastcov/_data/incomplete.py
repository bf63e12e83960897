"""Tables with missing cells, summarised in one pass."""

import collections
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import _checks as checks
from . import column_label, table_of
from .design import Block, Design
from .moments import CELLS_IN_SMALL_TABLE, Moments
from .pile import CELLS_IN_PILE, Patterns, Pile, runs_of
from .regression import ROUNDING, Fitted, independent_basis, least_squares
from .scatter import Scatter, as_scatter, moments_in, scatter_of
from .sketch import Sketch, sketch_of

_ROWS_WORTH_A_SCATTER = 1024


class Incomplete:
    """A table with gaps, whose `patterns` are residuals in `units`, from a mean that averages `origin`.

    A row with no value says nothing about the model, so it counts in `n` and `n_missing` only.
    """

    batch_shape = ()

    def __init__(
        self,
        patterns: Patterns,
        level: np.ndarray,
        n: float,
        names: list[str] | None,
        is_mean_known: bool,
        sketch: Sketch | None,
    ) -> None:
        """The patterns come measured from `level`, with orthogonal terms, and are changed in place."""
        self.patterns, self.n, self.names, self.is_mean_known = patterns, n, names, is_mean_known
        self.sketch, self.dim, self.counts = sketch, len(level), patterns.sizes @ patterns.seen
        self.n_missing = round(n * self.dim - self.counts.sum())
        self.terms = patterns.rows.shape[1] - self.dim
        if (is_empty := self.counts == 0).any():
            raise ValueError(f"column {self.label(is_empty.argmax())} of the data has no values; drop it")
        (values, terms), seen = np.hsplit(patterns.rows, [self.dim]), self._seen_by_row()
        if is_mean_known:
            terms[:] = 0
        with np.errstate(all="ignore"):
            self.coefficients = terms.T @ values / self.counts
            for column in range(self.dim if self.terms > 1 else 0):
                own = seen[:, column]
                self.coefficients[:, column] = least_squares(terms[own], values[own, column])[0]
            before = np.abs(values).max(0)
            values -= seen * (terms @ self.coefficients)
            values *= np.abs(values).max(0) > ROUNDING * before
            squares = np.einsum("ij,ij->j", values, values)
        if not (is_in_range := (squares < np.inf) & ((squares > 1e-307) | ~values.any(0))).all():
            raise ValueError(
                f"the squares of column {self.label(is_in_range.argmin())} of data are outside the range of "
                "float64; change its units"
            )
        self.origin, self.sds = level + self.coefficients[0], np.sqrt(squares / self.counts)
        self.units = np.where(self.sds > 0, self.sds, 1.0)
        values /= self.units

    def label(self, column: int) -> str:
        return column_label(self.names, int(column))

    def _seen_by_row(self) -> np.ndarray:
        return np.repeat(self.patterns.seen, self.patterns.lengths, 0)

    @functools.cached_property
    def overlaps(self) -> np.ndarray:
        """How many rows have each pair of columns."""
        seen = self.patterns.seen.astype(float)
        return (seen.T * self.patterns.sizes) @ seen

    def scatter(
        self, n: float, mean: np.ndarray, matrix: np.ndarray, columns: np.ndarray, terms: int
    ) -> Scatter:
        """Of some columns, from moments in `units`."""
        sds, names = self.sds[columns], self.names and [self.names[column] for column in columns]
        moments = Moments(np.array(float(n)), self.origin[columns], mean * sds, matrix * np.outer(sds, sds))
        return scatter_of(moments, self.is_mean_known, names, None, terms)

    def without_empty_rows(self) -> "Scatter | Incomplete":
        """Their scatter, if the other rows are complete."""
        return self.complete_on(np.arange(self.dim)) if self.patterns.seen.all() else self

    def complete_on(self, columns: np.ndarray) -> Scatter:
        """The scatter of some columns, over the rows that have them all."""
        chosen = self.patterns.take(np.flatnonzero(self.patterns.seen[:, columns].all(1)))
        n, values, terms = chosen.sizes.sum(), chosen.rows[:, columns], chosen.rows[:, self.dim :]
        coefficients, rank = least_squares(terms, values)
        values -= terms @ coefficients
        values *= np.linalg.norm(values, axis=0) > ROUNDING * np.sqrt(n) * (np.abs(coefficients).max(0) + 1)
        return self.scatter(n, coefficients[0], values.T @ values, columns, max(1, rank))

    def pair_correlations(self) -> np.ndarray:
        """Each from the rows that have both columns; NaN if one of the two is constant there."""
        seen, values = self._seen_by_row().astype(float), self.patterns.rows[:, : self.dim]
        sums, squares = (values.T * self.patterns.rows[:, self.dim]) @ seen, values.T**2 @ seen
        means = sums / self.overlaps.clip(1)
        spreads = squares - means * sums
        spreads[spreads <= ROUNDING * (squares + ROUNDING * self.overlaps)] = np.nan
        return (values.T @ values - means * sums.T) / np.sqrt(spreads * spreads.T)


def summarise_design(design: Design, assume_centered: bool, budget: int) -> Incomplete:
    """The covariates and the groups' indicators pass through the pile as columns that have no gaps."""
    collections.deque(design.blocks() if design.labels else (), 0)  # to meet every group
    design.refuse_many_terms("with missing cells")
    d, c, groups = design.dim, len(design.covariates), design.group_count
    pile, sketch, n, first_row = Pile(d + c + groups, bool(assume_centered)), None, 0.0, 0
    members = np.zeros(groups)
    for block in design.blocks():
        sketch = block.sketched(d, budget, sketch)
        places, weights = _as_copies(block, d, d + c + groups + 1, first_row)
        n += len(block.cells) if block.weights is None else block.weights.sum()
        first_row += len(block.cells)
        members += np.bincount(block.groups[places], weights, groups)
        pieces = 1 + len(places) * len(pile.level) // CELLS_IN_PILE
        for some in np.array_split(np.arange(len(places)), pieces):
            part = Block(block.cells[places[some]], block.groups[places[some]], None)
            pile.add(np.hstack([part.cells[:, :d], part.regressors(d, groups)]), weights[some])
    (rows, stops, sizes, seen), level = pile.patterns(), np.nan_to_num(pile.level)
    regressors, ones, total = rows[:, d:-1], rows[:, -1:], max(sizes.sum(), 1e-300)
    means = ones[:, 0] @ regressors / total
    centred = (regressors - ones * means) * (not assume_centered)
    basis = independent_basis(centred) * np.sqrt(total)
    patterns = Patterns(np.hstack([rows[:, :d], ones, centred @ basis]), stops, sizes, seen[:, :d])
    data = Incomplete(
        patterns, level[:d], int(n) if n % 1 == 0 else n, design.names, bool(assume_centered), None
    )
    if sketch:
        slopes, means = basis @ data.coefficients[1:], level[d:] + means
        centres = data.origin + slopes[c:] - means[c:] @ slopes[c:]
        fitted = Fitted(slopes[:c], np.hstack([centres, np.tile(means[:c], (groups, 1))]), members)
        data.sketch = fitted.sketch(sketch, data.origin, data.terms)
    return data


def _as_copies(block: Block, d: int, most: int, first_row: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that count, and their weights. Up to `most` copies of a row with gaps are kept apart."""
    gaps = np.isnan(block.cells[:, :d]).sum(1)
    weights = (gaps < d) * (1.0 if block.weights is None else block.weights)
    if (is_bad := (gaps > 0) & (weights % 1 != 0)).any():
        raise ValueError(
            f"row {first_row + is_bad.argmax()} has a missing cell, so its weight must be a whole number of "
            f"rows, not {weights[is_bad][0]:g}"
        )
    copies = np.where((gaps > 0) & (weights <= most), weights, weights > 0).astype(int)
    return np.arange(len(gaps)).repeat(copies), (weights / copies.clip(1)).repeat(copies)


def summarise_blocks(
    blocks: Iterable[np.ndarray],
    names: list[str] | None,
    assume_centered: bool,
    budget: int,
    uses_kernel: bool = True,
) -> Scatter | Incomplete:
    """From one or more float64 arrays (rows, d), with NaN in each missing cell and no infinity.

    `budget` is that of the sketch. Without the kernel, rows are summed in pieces too small to load it for.
    """
    checks.flag(assume_centered, "assume_centered")
    scatters: dict[bytes, Any] = collections.defaultdict(int)  # of the common patterns, with 0 in their gaps
    pile, sketch, n = None, None, 0
    for block in blocks:
        n, d = n + len(block), block.shape[1]
        sketch = sketch_of(block, None, budget, sketch) if budget else None
        parts = [(np.zeros(d, bool), block)]
        if (is_missing := np.isnan(block)).any():
            pile, (order, starts) = pile or Pile(d, assume_centered), runs_of(is_missing)
            lengths, patterns = np.diff(starts, append=len(order)), is_missing[order[starts]]
            is_common = (lengths > _ROWS_WORTH_A_SCATTER + d) | ~patterns.any(1)
            parts = []
            for start, length, gaps in zip(*(x[is_common] for x in (starts, lengths, patterns)), strict=True):
                parts.append((gaps, rows := block.take(order[start : start + length], 0)))
                for column in np.flatnonzero(gaps):
                    rows[:, column] = 0
            pile.add(block.take(order[np.repeat(~is_common, lengths)], 0))
        for gaps, rows in parts:
            step = len(rows) if uses_kernel else max(CELLS_IN_SMALL_TABLE // d, 8 * d)
            for start in range(0, len(rows), step) if len(rows) else [0]:
                piece = table_of(rows[start : start + step])._replace(names=names)
                scatters[gaps.tobytes()] += as_scatter(piece, assume_centered, 0)
    if pile is None:
        (complete,) = scatters.values()
        return scatter_of(moments_in(complete), bool(assume_centered), complete.names, sketch)
    for key, scatter in scatters.items():
        pile.add_scatter(scatter, ~np.frombuffer(key, bool))
    return Incomplete(pile.patterns(), np.nan_to_num(pile.level), n, names, bool(assume_centered), sketch)
