"""From arrays of anything to arrays of real numbers, with errors that name the cell."""

import decimal
import numbers
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._checks import batch_item, first_index
from .._linalg import diagonal, standardise

Names: TypeAlias = Sequence[str] | None

REAL_KINDS = "biuf"
_LARGEST_EXACT_INTEGER = 2.0**53
_FEWEST_STEPS_IN_RANGE = 2**16  # of float64, for rounding to leave a variance good to five digits


class MissingCellError(ValueError):
    """The data have a missing cell, which the methods that can use incomplete rows catch."""


class _KeptName(str):
    """Of a column that was taken from a wider table."""

    label: str  # as it was there, which is where the user will look


def kept_names(names: Names, columns: np.ndarray) -> list[str]:
    kept = [_KeptName(names[column] if names else f"x{column}") for column in columns]
    for name, column in zip(kept, columns, strict=True):
        name.label = column_label(names, int(column))
    return list(kept)


def column_label(names: Names, column: int) -> str:
    if names is None:
        return str(column)
    name = names[column]
    return name.label if isinstance(name, _KeptName) else f"{column} ({name!r})"


def column_list(names: Names, columns: Sequence[int] | np.ndarray, most: int = 8) -> str:
    """The labels of so many, and a count of the others."""
    labels = ", ".join(column_label(names, int(column)) for column in columns[:most])
    return f"{labels} and {len(columns) - most} more" if len(columns) > most else labels


def real_cells(cells: np.ndarray, names: Names, first_row: int = 0, first_column: int = 0) -> np.ndarray:
    """Rows of shape (..., n, d), not copied if they are numbers already. A missing cell is NaN."""
    if np.ma.is_masked(cells):
        plain = np.asarray(cells)
        cells = np.where(
            np.ma.getmask(cells), np.nan, plain if plain.dtype.kind in REAL_KINDS else _boxed(plain)
        )
    cells = np.asarray(cells)
    if cells.dtype.kind in REAL_KINDS:
        return cells
    if cells.dtype.kind == "c":
        refuse_cells(cells.imag != 0, cells, names, first_row, first_column)
    cells = _boxed(cells)
    if not all(map(_is_real, set(map(type, cells.flat)))):
        cells = np.where(np.vectorize(_is_missing, otypes=[bool])(cells), np.nan, cells)
        refuse_cells(np.vectorize(_wrongness, otypes=[int])(cells), cells, names, first_row, first_column)
    return cells.astype(np.float64)


def side_by_side(columns: Iterable[np.ndarray], names: Names, first_row: int) -> np.ndarray:
    """Columns that may each be of another type, as one array."""
    real = [real_cells(column[:, None], names, first_row, at)[:, 0] for at, column in enumerate(columns)]
    are_alike = len({column.dtype for column in real}) == 1  # then integers keep all their digits
    return np.array(real, None if are_alike else np.float64).T


def _boxed(cells: np.ndarray) -> np.ndarray:
    """NumPy would box the finest dates and durations as integers."""
    return (cells.astype(str) if cells.dtype.kind in "mM" else cells).astype(object, copy=False)


def _is_real(kind: type) -> bool:
    return issubclass(kind, numbers.Real | np.bool_ | decimal.Decimal) and kind is not np.timedelta64


def _is_missing(cell: Any) -> bool:
    return cell is None or cell is np.ma.masked or type(cell).__name__ == "NAType"


def _wrongness(cell: Any) -> int:
    """One stray word turns a whole column into text, so it outranks text that spells a number."""
    if _is_real(type(cell)):
        return 0
    try:
        float(str(cell))
    except ValueError:
        return 2
    return 1


def refuse_cells(
    faults: np.ndarray, cells: np.ndarray, names: Names, first_row: int, first_column: int = 0
) -> None:
    """Raise for the first cell with the greatest fault, if any has one."""
    if not faults.any():
        return
    *item, row, column = index = first_index(faults)
    place = f"at row {first_row + row}, column {column_label(names, first_column + column)}"
    subject = f"data{batch_item(tuple(item))}"
    value = cells[index]
    if isinstance(value, float | np.floating) and np.isnan(value):
        raise MissingCellError(
            f"{subject} has a missing value (NaN) {place}, and this method needs complete rows; "
            f"use fit(data) or mle(data){' on that item alone' if item else ''}"
        )
    value = value.item() if isinstance(value, np.inexact) else value
    raise ValueError(f"{subject} has {value!r} {place}, but every cell must be a finite real number")


def refuse_covariance(square: np.ndarray) -> None:
    """Of one or more square tables. A wide matrix may be singular, or indefinite once it is rounded."""
    d, square = square.shape[-1], square.astype(float)
    if d < 2 or not square.size or not (diagonal(square) > 0).all():
        return
    with np.errstate(all="ignore"):
        correlations = standardise(square)[1]
        if not (np.abs(correlations - correlations.mT) < 1e-6).all():
            return
    is_bounded = d > 4 and (np.abs(correlations - np.eye(d)) < 1).all()
    if is_bounded or np.linalg.eigvalsh(correlations).min() > 1e-12:
        raise ValueError(
            "the data are square and symmetric, so they look like a covariance or correlation matrix and not "
            "like rows. If it is that of n rows, pass Scatter((n - 1) * matrix, n - 1). If they really are "
            "rows, pass Scatter.from_data(rows)"
        )


def unrounded(parts: Iterable[np.ndarray], names: Names) -> Iterator[np.ndarray]:
    """Pass on parts that were turned into floats, then refuse a column whose spread that rounded away."""
    low: Any = np.float64(np.nan)
    high, rows = low, 0
    for part in (parts := iter(parts)):
        yield part
        if part.dtype.kind == "f" and part.size:
            cells, rows = part.reshape(-1, part.shape[-1]), rows + part.shape[-2]
            if sum(map(abs, cells[0].tolist())) < _LARGEST_EXACT_INTEGER:
                break  # no column stays beyond it
            low, high = np.fmin(low, np.fmin.reduce(cells)), np.fmax(high, np.fmax.reduce(cells))
    else:
        with np.errstate(all="ignore"):
            is_narrow = high - low < _FEWEST_STEPS_IN_RANGE * np.spacing(np.abs(low))
        if rows > 1 and (is_lost := is_narrow & (np.abs(low) >= _LARGEST_EXACT_INTEGER)).any():
            raise ValueError(
                f"column {column_label(names, int(is_lost.argmax()))} stays so near {low[is_lost][0]:.6g} "
                "that float64 rounds its spread away; subtract a constant from it first"
            )
    yield from parts
