"""From the caller's table to an array of real numbers, with errors that name the cell."""

import decimal
import numbers
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from ._checks import batch_item, first_index

_REAL_TYPES = (numbers.Real, np.bool_, decimal.Decimal)


def column_label(names: Sequence[str] | None, column: int) -> str:
    return str(column) if names is None else f"{column} ({names[column]!r})"


def column_names(data: Any) -> list[str] | None:
    return [str(name) for name in data.columns] if hasattr(data, "columns") else None


def numeric_cells(data: Any, names: Sequence[str] | None, first_row: int) -> np.ndarray:
    """An array of shape (n, d) or (k, n, d), not copied if it is numeric already. It may hold NaN or inf."""
    try:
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
        refuse(np.ma.getmaskarray(data), np.broadcast_to(np.nan, cells.shape))
    if cells.dtype.kind == "c" and cells.size:
        refuse(cells.imag != 0, cells)
    if cells.dtype.kind not in "biuf":
        # Asking again for objects shows which cell of a list made NumPy turn them all into text.
        boxed = cells.astype(str).astype(object) if cells.dtype.kind in "mM" else np.asarray(data, object)
        if not all(issubclass(kind, _REAL_TYPES) for kind in set(map(type, boxed.flat))):
            refuse(np.vectorize(_wrongness, otypes=[int])(boxed), boxed)
        cells = boxed.astype(np.float64)
    return cells.reshape(shape)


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
    if value is None or type(value).__name__ == "NAType" or (isinstance(value, float) and np.isnan(value)):
        raise ValueError(
            f"{subject} has a missing value (NaN) {place}. Missing cells are not supported: "
            "drop the incomplete rows, or that column"
        )
    raise ValueError(f"{subject} has {value!r} {place}, but every cell must be a finite real number")
