"""Rows together with what is known of each beforehand: its covariates, its group and its weight."""

import datetime
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from .. import _checks as checks
from .frames import is_instance
from .sketch import LEAST_CAPACITY, Sketch, sketch_of
from .table import Table, refuse_matrix, table_of

MOST_TERMS = 256  # of a mean that the chains must draw
_MOST_FACTORS = 9  # names in a list, which is otherwise taken for labels
NOT_CENTERED = "assume_centered takes the mean to be zero, so it cannot depend on groups or covariates"


class Block(NamedTuple):
    cells: np.ndarray  # (m, d + covariates), with NaN in each missing measurement
    groups: np.ndarray  # places in `Design.labels`
    weights: np.ndarray | None

    def sketched(self, dim: int, budget: int, before: Sketch | None) -> Sketch | None:
        """Of the cells, a rough size of their residuals that shows which rows are extreme, and the groups."""
        if not budget:
            return None
        is_short = before is None and len(self.cells) < LEAST_CAPACITY
        sizes = np.zeros(len(self.cells)) if is_short else self._sizes(dim)
        return sketch_of(np.column_stack([self.cells, sizes, self.groups]), self.weights, budget, before)

    def _sizes(self, dim: int) -> np.ndarray:
        _, groups = distinct(self.groups)
        seen = np.isfinite(self.cells) & (True if self.weights is None else self.weights[:, None] > 0)
        sums, values = indicators(groups, None), np.where(seen, self.cells, 0)
        with np.errstate(all="ignore"):
            values -= (sums @ values / (sums @ seen.astype(float)).clip(1)).take(groups, 0)
            values *= seen
            values /= np.sqrt(np.einsum("ij,ij->j", values, values)).clip(1e-300)
        values, known = np.hsplit(np.nan_to_num(values, False), [dim])
        if known.size:
            values = (values - known @ np.linalg.lstsq(known.T @ known, known.T @ values)[0]) * seen[:, :dim]
            values /= np.sqrt(np.einsum("ij,ij->j", values, values)).clip(1e-300)
        return np.einsum("ij,ij->i", values, values) * len(values)

    def regressors(self, dim: int, groups: int) -> np.ndarray:
        """The covariates, and an indicator of each group."""
        return np.hstack([self.cells[:, dim:], self.groups[:, None] == np.arange(groups)])


class Design(NamedTuple):
    """A table that can be read any number of times."""

    names: list[str] | None
    dim: int
    covariates: list[str]
    labels: dict[Any, int]  # of the groups, complete once the blocks have been read; empty if there are none
    blocks: Callable[[], Iterator[Block]]

    @property
    def group_count(self) -> int:
        return max(1, len(self.labels))

    def refuse_many_terms(self, purpose: str) -> None:
        if (count := self.group_count + len(self.covariates)) > MOST_TERMS:
            raise ValueError(
                f"{purpose}, groups and covariates may number {MOST_TERMS} in all, not {count:,}; complete "
                "rows have no such limit under the other likelihoods"
            )


def design_of(data: Any, assume_centered: bool, weights: Any, groups: Any, covariates: Any) -> Design:
    """`groups` and `covariates` may name columns of the data, which are then no measurements."""
    checks.flag(assume_centered, "assume_centered")
    if assume_centered and (groups is not None or covariates is not None):
        raise ValueError(NOT_CENTERED)
    data, groups, covariates = _split(data, groups, covariates)
    table, labels = table_of(data), dict[Any, int]()
    if len(table.shape) > 2:
        raise ValueError("groups, covariates and Student's weights take one data set at a time, not a batch")
    if np.isnan(table.shape[0]):
        table = table._replace(shape=(sum(map(len, table.parts())), table.shape[1]))
    n, d = table.shape
    if groups is None and covariates is None:
        refuse_matrix(table)
    weights = None if weights is None else checked_weights(weights, data, table.shape)
    counts = np.ones(n, bool) if weights is None else weights > 0
    codes, known, covariate_names = np.zeros(n, np.intp), np.zeros((n, 0)), list[str]()
    if groups is not None:
        _refuse_other_index(groups, data, "groups")
        labels, codes = _coded(groups, counts)
    if covariates is not None:
        _refuse_other_index(covariates, data, "covariates")
        covariate_names, known = _covariates(covariates, counts)

    def blocks() -> Iterator[Block]:
        start = 0
        for cells in (table if weights is None else _without_ignored(table, counts)).blocks():
            rows, start = slice(start, start + len(cells)), start + len(cells)
            cells = np.hstack([cells, known[rows]]) if covariate_names else cells
            yield Block(cells, codes[rows], None if weights is None else weights[rows])

    return Design(table.names, d, covariate_names, labels, blocks)


def indicators(groups: np.ndarray, weights: np.ndarray | None) -> Any:
    """A sparse matrix (group, row), whose product with the rows sums each group's."""
    n, shape = len(groups), (groups.max(initial=-1) + 1, len(groups))
    return scipy.sparse.csc_array(
        (np.ones(n) if weights is None else weights, groups, np.arange(n + 1)), shape
    )


def distinct(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of numbers, and each one's place among them. Small integers need no sorting."""
    if labels.dtype.kind != "i" or not labels.size or labels.min() < 0 or labels.max() > 4 * labels.size:
        return np.unique(labels, return_inverse=True)
    is_present = np.bincount(labels) > 0
    return np.flatnonzero(is_present), labels if is_present.all() else (is_present.cumsum() - 1)[labels]


def checked_weights(weights: Any, data: Any, shape: tuple[Any, ...]) -> np.ndarray:
    _refuse_other_index(weights, data, "weights", -1)
    weights = checks.above(weights, "weights", 0, or_equal=True)
    if weights.shape not in (shape[-2:-1], shape[:-1]):
        hint = "; use fit, or a Dask array whose chunk sizes are known" if np.isnan(shape[-2]) else ""
        raise ValueError(f"weights must have one value for each row, {shape[:-1]}, not {weights.shape}{hint}")
    return np.broadcast_to(weights, shape[:-1])


def _refuse_other_index(given: Any, data: Any, name: str, axis: int = 0) -> None:
    if is_instance(given, "pandas", "Series", "DataFrame"):
        labels = given.axes[axis]
        for item in data if isinstance(data, list | tuple) else [data]:
            index = item.index if is_instance(item, "pandas", "Series", "DataFrame") else labels
            if not labels.equals(index) and len(labels.intersection(index)):
                raise ValueError(
                    f"{name} has another index than the data; pass {name}.loc[data.index] to go by label, "
                    f"or {name}.to_numpy() to go by position"
                )


def _split(data: Any, groups: Any, covariates: Any) -> tuple[Any, Any, Any]:
    listed = [covariates] if isinstance(covariates, str) else covariates
    has_names = isinstance(listed, list | tuple) and all(isinstance(each, str) for each in listed)
    factors = [groups] if isinstance(groups, str) else []
    if isinstance(groups, list) and 0 < len(groups) < _MOST_FACTORS and hasattr(data, "columns"):
        factors = groups if all(isinstance(x, str) and x in list(data.columns) for x in groups) else []
    named = factors + (list(listed) if has_names else [])
    covariates = None if has_names else covariates
    if not named:
        return data, groups, covariates
    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise TypeError(f"{named[0]!r} names a column, so the data must be a DataFrame; or pass its values")
    for name in set(named) - set(names := frame.collect_schema().names()):
        raise ValueError(f"no column of the data is named {name!r}; the names are {names}")
    known = frame.select(*dict.fromkeys(named))
    known = known.collect() if isinstance(known, nw.LazyFrame) else known
    return (
        frame.drop(*set(named)).to_native(),
        _crossed([known[name].to_list() for name in factors]) if factors else groups,
        known.select(*listed).to_native() if has_names and listed else covariates,
    )


def _crossed(factors: list[list[Any]]) -> list[Any]:
    return factors[0] if len(factors) == 1 else list(zip(*factors, strict=True))


def _canonical(label: Any) -> Any:
    """So that a day is one label, whichever library spells it. None if it is missing, or a part of it is."""
    if isinstance(label, tuple):
        parts = tuple(map(_canonical, label))
        return None if None in parts else parts
    if type(label) is datetime.date:
        return datetime.datetime.combine(label, datetime.time())
    return None if type(label).__name__ == "NAType" or label != label else label


def _coded(groups: Any, counts: np.ndarray) -> tuple[dict[Any, int], np.ndarray]:
    """The labels of the rows that count, and each row's place among them."""
    if np.ma.is_masked(groups) or is_instance(groups, "pyarrow", "Array", "ChunkedArray"):
        groups = groups.tolist() if np.ma.is_masked(groups) else groups.to_pylist()  # with None for a gap
    values = np.fromiter(groups, object) if isinstance(groups, list | tuple) else np.asarray(groups)
    if values.dtype.kind in "mM":  # finer ones would turn into integers
        values = values.astype(f"{values.dtype.kind}8[us]")
    if values.shape != counts.shape:
        raise ValueError(f"groups must have one label for each row, {counts.shape}, not {values.shape}")
    codes, labels = np.zeros(len(values), np.intp), dict[Any, int]()
    if values.dtype.kind in "biuf":
        numbers, codes[counts] = distinct(values[counts])
        labels = dict(zip(numbers.tolist(), range(len(numbers)), strict=True))
    else:
        codes[counts] = [labels.setdefault(label, len(labels)) for label in values[counts].tolist()]
    canonical = list(map(_canonical, labels))
    for place, label in enumerate(canonical):
        if label is None:
            raise ValueError(
                f"groups has no label at row {(counts & (codes == place)).argmax()}; drop such rows, or give "
                "them a label of their own"
            )
    labels = {label: place for place, label in enumerate(dict.fromkeys(canonical))}
    return labels, np.array([labels[label] for label in canonical] or [0])[codes]


def _covariates(covariates: Any, counts: np.ndarray) -> tuple[list[str], np.ndarray]:
    try:
        table = table_of(covariates)
        values = np.concatenate(list(table.parts()), dtype=float)
    except (ValueError, TypeError) as error:
        raise type(error)(f"in covariates, which must be numbers: {error}. Categories go in groups") from None
    if values.shape[:-1] != counts.shape:
        raise ValueError(f"covariates must have {len(counts)} rows, as the data do, not shape {values.shape}")
    names, values[~counts] = table.names or [f"z{column}" for column in range(values.shape[1])], 0
    if (is_bad := ~np.isfinite(values)).any():
        row, column = checks.first_index(is_bad)
        raise ValueError(
            f"covariate {names[column]!r} is {values[row, column]} at row {row}; only measurements may be "
            "missing, so drop such rows"
        )
    return names, values


def _without_ignored(table: Table, counts: np.ndarray) -> Table:
    """A row of weight 0 may hold anything."""

    def parts() -> Iterator[np.ndarray]:
        start = 0
        for part in table.parts():
            is_kept, start = counts[start : start + len(part), None], start + len(part)
            yield part if is_kept.all() else np.where(is_kept, part, np.nan)

    return table._replace(parts=parts)
