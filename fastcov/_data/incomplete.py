"""Tables with missing cells, summarised in one pass and in memory that follows the number of patterns.

Rows that lack the same cells matter only through the products of [y, z], where z is the *terms* of the mean:
1, and any groups and covariates. A QR factorisation replaces them with a few *pseudo-rows* that have the same
products, and in which the 1 has become any number.
"""

import collections
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import scipy

from .. import _checks as checks
from .._linalg import standardise, upper_root
from . import column_label, table_of
from .design import Block, Design
from .moments import CELLS_IN_SMALL_TABLE, Moments
from .regression import ROUNDING, Fitted, independent_basis, least_squares
from .scatter import Scatter, as_scatter, moments_in, scatter_of
from .sketch import Sketch, sketch_of

_CELLS_IN_PILE = 2**18
_ROWS_WORTH_A_SCATTER = 1024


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


class Incomplete:
    """A table with gaps, whose `patterns` are residuals in `units`. At the average design the
    mean is near `origin`.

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
        self.n_missing, self.terms = (
            round(n * self.dim - self.counts.sum()),
            patterns.rows.shape[1] - self.dim,
        )
        if (is_empty := self.counts == 0).any():
            raise ValueError(f"column {self.label(is_empty.argmax())} of the data has no values; drop it")
        (values, terms), seen = np.hsplit(patterns.rows, [self.dim]), self._seen_by_row()
        if is_mean_known:
            terms[:] = 0
        with np.errstate(all="ignore"):
            self.coefficients = terms.T @ values / self.counts
            for column in range(self.dim if self.terms > 1 else 0):
                self.coefficients[:, column] = least_squares(
                    terms[seen[:, column]], values[seen[:, column], column]
                )[0]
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
    pile, sketch, n, first_row = _Pile(d + c + groups, bool(assume_centered)), None, 0.0, 0
    for block in design.blocks():
        sketch = sketch_of(block.with_groups(), block.weights, budget, sketch) if budget else None
        places, weights = _as_copies(block, d, d + c + groups + 1, first_row)
        n += len(block.cells) if block.weights is None else block.weights.sum()
        first_row += len(block.cells)
        for some in np.array_split(
            np.arange(len(places)), 1 + len(places) * len(pile.level) // _CELLS_IN_PILE
        ):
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
        fitted = Fitted(slopes[:c], np.hstack([centres, np.tile(means[:c], (groups, 1))]))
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
            pile, (order, starts) = pile or _Pile(d, assume_centered), _runs(is_missing)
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


def _runs(is_missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order of the rows that groups them by pattern, and where each pattern starts in it."""
    # As words of 16 bits, the most that NumPy sorts by radix.
    padded = np.zeros((len(is_missing), -(-is_missing.shape[1] // 16) * 16), bool)
    padded[:, : is_missing.shape[1]] = is_missing
    keys = np.packbits(padded).view(np.uint16).reshape(len(padded), -1).T
    keys = keys.take(order := np.lexsort(keys), 1)
    return order, np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(0)))


class _Pile:
    """Pseudo-rows with NaN in their gaps, which are condensed whenever they have doubled in number.

    They are measured from each column's first value, so that a large common level costs no digits.
    """

    def __init__(self, d: int, is_mean_known: bool) -> None:
        self.level = np.full(d, 0.0 if is_mean_known else np.nan)
        self._rows: list[np.ndarray] = []
        self._sizes: list[np.ndarray] = []  # of the data behind each pseudo-row; only a pattern's sum matters
        self._room = _CELLS_IN_PILE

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
        order, starts = _runs(np.isnan(rows))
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
        self._room = max(_CELLS_IN_PILE, self._rows[0].size)
        return stops

    def patterns(self) -> Patterns:
        stops = self._condense() if sum(map(len, self._rows)) else np.zeros(0, np.int64)
        rows = self._rows[0]
        seen = ~np.isnan(rows[stops - 1, :-1])
        rows[np.isnan(rows)] = 0
        return Patterns(rows, stops, self._sizes[0][stops - 1], seen)
