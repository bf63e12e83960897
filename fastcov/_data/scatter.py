"""Scatter: all that the Gaussian likelihood needs to know about the data, and a sketch of their rows."""

import contextlib
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._linalg import diagonal, standardise
from . import MissingCellError, column_label, refuse_cells, table_of
from .design import NOT_CENTERED, Design, checked_weights, design_of
from .moments import Moments, about_zero, merge, moments_of
from .regression import Regression
from .sketch import FULL, GLANCE, Sketch, joined, sketch_of
from .table import refuse_matrix

Data: TypeAlias = Any  # an (n, d) array or DataFrame, a (k, n, d) batch, or a Scatter

_ROWS_IN_SEARCH = 2**16
_CELLS_IN_PIECE = 2**26
_SMALLEST_SQUARE = np.finfo(float).tiny
_quiet_moments_of = np.errstate(all="ignore")(moments_of)  # its result is checked


class Scatter:
    """A scatter matrix and the number of rows behind it. ``a + b`` and ``sum(parts)`` merge them.

    Use `from_data` for rows. The constructor is for a known zero mean, and since it sees no rows, `fit` takes
    them to be Gaussian.

    Parameters
    ----------
    matrix : array_like, shape (d, d) or (k, d, d)
        The sum of ``y y'`` over the rows, not divided by n.
    n : array_like
        The number of rows.
    names : sequence of str, optional
        The names of the columns.

    Raises
    ------
    ValueError
        If `matrix` is not symmetric and positive semidefinite, or the parts of a sum differ in their columns.
    """

    _regression: Regression | None = None  # with groups or covariates, what merging needs
    _terms = 1  # of an unknown mean, that are independent

    def __init__(self, matrix: ArrayLike, n: ArrayLike, *, names: Sequence[str] | None = None) -> None:
        labels = checks.labels_of(matrix, "matrix")
        matrix, rows = checks.symmetric_matrices(matrix, "matrix"), checks.above(n, "n", 0, or_equal=True)
        if matrix.ndim > 3 or rows.shape not in ((), matrix.shape[:-2]):
            raise ValueError(
                f"matrix must have shape (d, d) with one n, or (k, d, d) with one or k, not {matrix.shape} "
                f"with n of shape {rows.shape}"
            )
        rows = np.broadcast_to(rows, matrix.shape[:-2]).copy()
        _check_semidefinite(matrix, rows)
        zero = np.zeros(matrix.shape[:-1])
        self._moments = Moments(rows, zero, zero, matrix)
        self._is_mean_known = True
        self._sketch: Sketch | None = None
        self._names = _checked_names(labels if names is None else names, self.dim)
        checks.refuse_other_order(labels, self._names, "matrix", "names")

    @classmethod
    def from_data(
        cls,
        X: Data,
        *,
        assume_centered: bool = False,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        covariates: Data = None,
        names: Sequence[str] | None = None,
    ) -> Self:
        """The scatter of rows of data, about their mean or, if `assume_centered`, about zero.

        It keeps a few megabytes of the rows themselves, from which `fit` learns their tails and order.

        Parameters
        ----------
        X : array_like, shape (n, d) or (k, n, d)
            An array, DataFrame, memory map, sparse matrix, or Dask array or frame. It is read in chunks.
        weights, groups, covariates
            See `fastcov`. With groups or covariates the scatter is that of the residuals, and the parts of a
            sum share their groups' means and the slopes.
        names : sequence of str, optional
            The names of the columns; a DataFrame's own by default.

        Raises
        ------
        ValueError, TypeError
            If a cell is missing, infinite or not a real number. Give rows with gaps to `fit` itself.
        """
        if groups is None and covariates is None:
            return cls._from_table(X, assume_centered, FULL, weights, names)
        design = design_of(X, assume_centered, weights, groups, covariates)
        names = design.names if names is None else _checked_names(names, design.dim)
        return cls._of_regression(Regression.of(design, FULL), names)

    @classmethod
    def _of_regression(cls, regression: Regression, names: list[str] | None) -> Self:
        moments, terms, sketch = regression.solved()
        self = cls._of(moments, False, names, sketch, terms)
        self._regression = regression
        return self

    @classmethod
    def _from_table(
        cls, X: Data, centered: bool, budget: int, weights: Any = None, names: Any = None
    ) -> Self:
        checks.flag(centered, "assume_centered")
        table, centered = table_of(X), bool(centered)
        if budget == GLANCE and len(table.shape) > 2:  # for many small tables it would double the time
            budget = 0
        names = table.names if names is None else _checked_names(names, table.shape[-1])
        if weights is not None:
            weights = checked_weights(weights, X, table.shape)
        if table.tasks is not None:
            if not np.isnan(table.shape[-2]):
                return cls._from_tasks(table.tasks(), centered, budget, weights, names)
            with contextlib.suppress(ValueError):  # only a pass in order can name the row at fault
                return cls._from_tasks(table.tasks(), centered, budget, None, names)
        return cls._from_rows(table, centered, budget, weights, names, 0)

    @classmethod
    def _from_rows(
        cls, data: Data, centered: bool, budget: int, weights: Any, names: Any, first_row: int
    ) -> Self:
        total, sketch, start = None, None, 0
        for run in table_of(data, first_row).parts():
            for cells in _pieces(run):
                stop = start + cells.shape[-2]
                shares = None if weights is None else weights[..., start:stop]
                spreads: list[np.ndarray] | None = [] if budget else None
                part = cls._from_cells(cells, centered, shares, names, first_row + start, spreads)
                total, start = part if total is None else total + part, stop
                sketch = sketch_of(cells, shares, budget, sketch, spreads) if budget else None
        assert total is not None
        total._sketch = sketch
        return total

    @classmethod
    def _from_cells(
        cls, cells: np.ndarray, centered: bool, weights: Any, names: Any, first_row: int, spreads: Any
    ) -> Self:
        try:
            return cls._of(_quiet_moments_of(cells, weights, not centered, spreads), centered, names)
        except ValueError as error:
            out_of_range = error
        total: Any = 0
        for start in range(0, cells.shape[-2], _ROWS_IN_SEARCH):  # a cell that is not finite is likelier
            rows = cells[..., start : start + _ROWS_IN_SEARCH, :]
            if weights is not None:  # a row of weight 0 may hold anything
                shares = weights[..., start : start + _ROWS_IN_SEARCH]
                rows = np.where(shares[..., None] > 0, rows, 0)
            refuse_cells(~np.isfinite(rows), rows, names, first_row + start)
            if weights is not None:
                total += cls._of(_quiet_moments_of(rows, shares, not centered), centered, names)
        if weights is None:
            raise out_of_range
        return total

    @classmethod
    def _from_tasks(
        cls, tasks: list[tuple[Any, Any]], centered: bool, budget: int, weights: Any, names: Any
    ) -> Self:
        import dask

        parts, start = [], 0
        for task, length in tasks:
            shares = None if weights is None else weights[..., start : start + length]
            parts.append(dask.delayed(cls._from_rows)(task, centered, budget, shares, names, start))
            start += length
        while len(parts) > 1:  # a tree, so that no worker holds every part
            parts = [dask.delayed(sum)(parts[start : start + 16]) for start in range(0, len(parts), 16)]
        return parts[0].compute()

    @classmethod
    def _of(
        cls,
        moments: Moments,
        is_mean_known: bool,
        names: list[str] | None,
        sketch: Sketch | None = None,
        terms: int = 1,
    ) -> Self:
        self = cls.__new__(cls)
        self._sketch, self._terms = sketch, terms
        self._moments, self._is_mean_known, self._names = moments, is_mean_known, names
        squares = diagonal(moments.matrix)
        is_in_range = (squares >= _SMALLEST_SQUARE) & (squares < np.inf)
        if np.count_nonzero(is_in_range) == squares.size:  # quicker than `all`
            return self
        is_constant = ~moments.matrix.any(-1)  # a square can underflow where a product does not
        if not (is_in_range := is_in_range | is_constant).all():
            *item, column = checks.first_index(~is_in_range)
            raise ValueError(
                f"the squares of column {column_label(names, column)} of data"
                f"{checks.batch_item(tuple(item))} are outside the range of float64; change its units"
            )
        return self

    @property
    def matrix(self) -> np.ndarray:
        """The sum of the rows' outer products about the mean, or about zero if that is known; (..., d, d)."""
        return checks.read_only(self._moments.matrix)

    @property
    def n(self) -> Any:
        """The number of rows, or the sum of their weights; an array in a batch."""
        n = self._moments.n
        if n.ndim == 0:
            return int(n) if float(n).is_integer() and float(n) < 2**53 else float(n)
        return n.astype(np.int64) if ((n == np.floor(n)) & (n < 2**53)).all() else n.copy()

    @property
    def mean(self) -> np.ndarray | None:
        """The mean of the rows, of shape (..., d), or None if it is known to be zero."""
        return None if self._is_mean_known else self._moments.origin + self._moments.offset

    @property
    def names(self) -> list[str] | None:
        """The names of the columns, if they have any."""
        return None if self._names is None else list(self._names)

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self._moments.matrix.shape[-1]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """(k,) for a batch of k data sets, and otherwise ()."""
        return self._moments.n.shape

    def __add__(self, other: "Scatter") -> Self:
        if not isinstance(other, Scatter):
            return NotImplemented
        if self.matrix.shape != other.matrix.shape:
            raise ValueError(f"cannot merge scatters of shapes {self.matrix.shape} and {other.matrix.shape}")
        if self._is_mean_known != other._is_mean_known:
            raise ValueError(
                "cannot merge a scatter about zero with one about its own mean; build both with the same "
                "assume_centered"
            )
        if self._names and other._names and self._names != other._names:
            raise ValueError(f"cannot merge scatters whose columns differ: {self._names} and {other._names}")
        if self._regression and other._regression:
            return self._of_regression(
                self._regression.merged(other._regression), self._names or other._names
            )
        if self._regression or other._regression:
            raise ValueError("cannot merge a scatter that has groups or covariates with one that has neither")
        with np.errstate(all="ignore"):
            merged = merge(self._moments, other._moments)
        sketch: Sketch | None
        if self._sketch and other._sketch:
            sketch = joined(self._sketch, other._sketch)
        else:  # the rows are known only if the part without a sketch has none
            bare = other if self._sketch else self
            sketch = None if bare._moments.n.any() else self._sketch or other._sketch
        return self._of(merged, self._is_mean_known, self._names or other._names, sketch)

    def __radd__(self, other: int) -> Self:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # `sum` starts from 0

    def __repr__(self) -> str:
        about = "zero" if self._is_mean_known else "the mean" + f" in {self._terms} terms" * (self._terms > 1)
        return f"<Scatter of shape {self.matrix.shape} about {about}, n={self.n}>"


def scatter_of(
    moments: Moments,
    is_mean_known: bool,
    names: list[str] | None,
    sketch: Sketch | None = None,
    terms: int = 1,
) -> Scatter:
    return Scatter._of(moments, is_mean_known, names, sketch, terms)


def terms_in(scatter: Scatter) -> int:
    return scatter._terms


def moments_in(scatter: Scatter) -> Moments:
    return scatter._moments


def sketch_in(scatter: Scatter) -> Sketch | None:
    return scatter._sketch


def as_scatter(data: Data, assume_centered: bool, budget: int = GLANCE) -> Scatter:
    """`budget` is that of the sketch, or 0 for none."""
    if isinstance(data, Design):
        data = Scatter._of_regression(Regression.of(data, budget), data.names)
    if not isinstance(data, Scatter):
        refuse_matrix(table := table_of(data))
        return Scatter._from_table(table, assume_centered, budget)
    checks.flag(assume_centered, "assume_centered")
    if assume_centered and not data._is_mean_known:
        if data._terms > 1:
            raise ValueError(NOT_CENTERED)
        return Scatter._of(about_zero(data._moments), True, data._names, data._sketch)
    return data


def with_design(
    data: Data,
    assume_centered: bool,
    weights: Any,
    groups: Any,
    covariates: Any,
    budget: int,
    needs_rows: bool,
) -> Data:
    """The data with whatever else is known of each row. A scatter may stand for them."""
    if weights is None and groups is None and covariates is None:
        return data
    if isinstance(data, Scatter):
        raise TypeError("a Scatter has no rows; give weights, groups and covariates to Scatter.from_data")
    has_only_weights = groups is None and covariates is None
    if has_only_weights and not needs_rows and np.isfinite((table := table_of(data)).shape[-2]):
        refuse_matrix(table)
        try:  # on Dask's workers, or for a whole batch
            return Scatter._from_table(data, assume_centered, budget, weights)
        except MissingCellError:
            if len(table.shape) > 2:
                raise
    return design_of(data, assume_centered, weights, groups, covariates)


def _pieces(cells: np.ndarray) -> list[np.ndarray]:
    """The search for outliers takes memory in proportion to a piece."""
    if cells.size <= _CELLS_IN_PIECE or cells.ndim > 2:
        return [cells]
    return np.array_split(cells, -(-cells.size // _CELLS_IN_PIECE))


def _checked_names(names: Sequence[str] | None, d: int) -> list[str] | None:
    if names is not None and (isinstance(names, str) or len(names) != d):
        raise ValueError(f"names must list one name for each of the {d} columns, not {names!r}")
    return None if names is None else [str(name) for name in names]


def _check_semidefinite(matrix: np.ndarray, n: np.ndarray) -> None:
    squares = diagonal(matrix)
    is_bad = (squares < 0).any(-1) | ((squares == 0)[..., None] & (matrix != 0)).any((-2, -1))
    if not is_bad.any():
        is_bad = np.linalg.eigvalsh(standardise(matrix)[1])[..., 0] < -1e-12 * matrix.shape[-1]
    if is_bad.any():
        item = checks.first_index(is_bad)
        raise ValueError(
            f"matrix{checks.batch_item(item)} must be positive semidefinite, but it has the eigenvalue "
            f"{np.linalg.eigvalsh(matrix[item])[0]:.3g}; if that is rounding, compute it in float64"
        )
    if (is_bad := (n == 0) & squares.any(-1)).any():
        raise ValueError(f"n{checks.batch_item(checks.first_index(is_bad))} is 0, so matrix must be zero")
