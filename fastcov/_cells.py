"""From the caller's table to an array of real numbers, with errors that name the cell."""

import decimal
import numbers
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from ._checks import batch_item, first_index

_REAL_TYPES = (numbers.Real, np.bool_, decimal.Decimal)


class MissingCellError(ValueError):
    """The data have a missing cell, which the methods that can use incomplete rows catch."""


def column_label(names: Sequence[str] | None, column: int) -> str:
    return str(column) if names is None else f"{column} ({names[column]!r})"


def column_names(data: Any) -> list[str] | None:
    data = data[0] if isinstance(data, list | tuple) and data else data
    return [str(name) for name in data.columns] if hasattr(data, "columns") else None


def numeric_cells(data: Any, names: Sequence[str] | None, first_row: int) -> np.ndarray:
    """An array of shape (n, d) or (k, n, d), not copied if it is numeric already. A missing cell is NaN."""
    if (
        isinstance(data, list | tuple)
        and len({tuple(column_names(item) or ()) for item in data if hasattr(item, "columns")}) > 1
    ):
        raise ValueError("the DataFrames of a batch must have the same columns, in the same order")
    try:
        has_masks = isinstance(data, list | tuple) and any(map(np.ma.isMaskedArray, data))
        data = np.ma.array(data) if has_masks else data
        cells = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"data must be a table whose rows are equally long: {error}") from None
    if cells.ndim == 0:
        raise TypeError(f"data must be an array, a DataFrame or a Scatter, not {type(data).__name__}")
    if cells.ndim > 3 or (cells.ndim > 1 and cells.shape[-1] == 0):
        raise ValueError(f"data must have shape (n, d) or (k, n, d) with d at least 1, not {cells.shape}")
    shape = cells.shape if cells.ndim > 1 else (-1, 1)

    def refuse(flags: np.ndarray, values: np.ndarray) -> NoReturn:
        index = first_index(flags.reshape(shape))
        refuse_cell(index, values.reshape(shape)[index], names, first_row)

    if np.ma.isMaskedArray(data) and np.ma.is_masked(data):
        data = cells = np.where(
            data.mask, np.nan, cells if cells.dtype.kind in "biuf" else cells.astype(object)
        )
    if cells.dtype.kind == "c" and cells.size:
        refuse(cells.imag != 0, cells)
    if cells.dtype.kind not in "biuf":
        # Asking again for objects shows which cell of a list made NumPy turn them all into text.
        boxed = cells.astype(str).astype(object) if cells.dtype.kind in "mM" else np.asarray(data, object)
        if not all(issubclass(kind, _REAL_TYPES) for kind in set(map(type, boxed.flat))):
            boxed = np.where(np.vectorize(_is_missing, otypes=[bool])(boxed), np.nan, boxed)
            if (wrongness := np.vectorize(_wrongness, otypes=[int])(boxed)).any():
                refuse(wrongness, boxed)
        cells = boxed.astype(np.float64)
    return cells.reshape(shape)


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType"


def _wrongness(cell: Any) -> int:
    """One stray word turns a whole column into text, so it outranks text that spells a number."""
    if isinstance(cell, _REAL_TYPES):
        return 0
    try:
        float(cell)
    except (TypeError, ValueError):
        return 2
    return 1


def refuse_cell(index: tuple[int, ...], value: Any, names: Sequence[str] | None, first_row: int) -> NoReturn:
    *item, row, column = index
    place = f"at row {first_row + row}, column {column_label(names, column)}"
    subject = f"data{batch_item(tuple(item))}"
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and np.isnan(value):
        raise MissingCellError(
            f"{subject} has a missing value (NaN) {place}, and this method needs complete rows; "
            f"use fit(data) or mle(data){' on that item alone' if item else ''}"
        )
    raise ValueError(f"{subject} has {value!r} {place}, but every cell must be a finite real number")
