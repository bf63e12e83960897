"""Argument checks that name the argument, the place and the fault."""

import numbers
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._linalg import upper_factor

# Relative to the diagonal. Wide enough for float32 input and for a matrix that was inverted.
SYMMETRY_TOLERANCE = 1e-6


def first_index(flags: ArrayLike) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(flags), np.shape(flags)))


def batch_item(index: tuple[int, ...]) -> str:
    """A phrase to append to a subject, which is empty outside a batch."""
    return f" (batch item {index[0] if len(index) == 1 else index})" if index else ""


def plain(values: Any) -> Any:
    """A Python number outside a batch, and the array within one."""
    return values if (array := np.asarray(values)).ndim else array.item()


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.setflags(write=False)
    return view


def count(value: Any, name: str, minimum: int) -> int:
    """An integer, which may be written as a float such as 1e6."""
    if type(value) is int and value >= minimum:
        return value
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if (whole := operator.index(value)) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return whole


def flag(value: Any, name: str) -> None:
    if not isinstance(value, bool | np.bool_ | int):
        raise TypeError(f"{name} must be True or False, not {value!r}")


def _axis_labels(value: Any) -> list[list[str] | None]:
    """Those of each axis of a frame, a Series or an xarray DataArray; none for anything else."""
    if hasattr(value, "iloc"):
        axes = value.axes
    elif hasattr(value, "indexes"):
        axes = [value.indexes.get(dimension) for dimension in value.dims]
    elif hasattr(value, "columns"):
        axes = [None, getattr(value, "column_names", value.columns)]  # Arrow's `columns` are the values
    else:
        return []
    return [None if axis is None else [str(label) for label in axis] for axis in axes]


def _are_names(labels: list[str] | None) -> bool:
    """Not 0, 1, 2, ..., which pandas gives to what has no labels."""
    return labels is not None and labels != [str(place) for place in range(len(labels))]


def labels_of(value: Any, name: str = "a matrix") -> list[str] | None:
    """The labels of a vector, or of the columns of matrices, which NumPy would use by position.

    The rows of a square matrix must agree with its columns, and the items of a list with each other.
    """
    if type(value) is np.ndarray:
        return None
    if isinstance(value, list | tuple):
        if not value or isinstance(value[0], numbers.Number):
            return None
        items = {f"{name}[{i}]": labels for i, item in enumerate(value) if (labels := labels_of(item, name))}
        return shared_labels(items) if items else None
    rows, columns = [None, None, *_axis_labels(value)][-2:]
    if not _are_names(rows) or np.shape(value)[-2] != np.shape(value)[-1]:
        return columns
    if not _are_names(columns) and set(rows or ()) != set(columns or ()):
        return rows
    refuse_other_order(rows, columns, f"the index of {name}", "its columns")
    return columns


def shared_labels(arguments: Mapping[str, list[str] | None]) -> list[str] | None:
    """The labels on which some arguments, given by name, agree."""
    owner = max(arguments, key=lambda name: (_are_names(arguments[name]), arguments[name] is not None))
    for name, labels in arguments.items():
        refuse_other_order(labels, arguments[owner], name, f"the labels of {owner}")
    return arguments[owner]


def refuse_other_order(
    labels: list[str] | None, names: list[str] | None, name: str, owner: str = "the data's columns"
) -> None:
    """Two sets of labels with none in common say nothing about order, and go by position."""
    if labels and names and labels != names and set(labels) & set(names):
        raise ValueError(f"{name} is labelled {labels} but {owner} are {names}; put it in their order")


def shape_of(size: Any) -> tuple[int, ...]:
    if size is None:
        return ()
    if isinstance(size, int) or not np.iterable(size):
        return (count(size, "size", 0),)
    return tuple(count(extent, "size", 0) for extent in size)


def real_array(value: Any, name: str) -> np.ndarray:
    """A float64 array, which may share memory with the argument."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    is_boxed_real = array.dtype == object and all(isinstance(cell, numbers.Real) for cell in array.flat)
    if array.dtype.kind not in "biuf" and not is_boxed_real:
        raise TypeError(f"{name} must hold real numbers, not {array.dtype if array.ndim else repr(value)}")
    if type(value) is not np.ndarray and np.ma.is_masked(value):
        raise ValueError(f"{name} has a masked entry at {list(first_index(value.mask))}")
    return array.astype(np.float64, copy=False)


def above(value: Any, name: str, bound: float, bound_text: str = "", *, or_equal: bool = False) -> np.ndarray:
    """A copy of finite numbers that exceed a bound."""
    array = real_array(value, name).copy()
    is_valid = np.isfinite(array) & (array >= bound if or_equal else array > bound)
    if not is_valid.all():
        index = first_index(~is_valid)
        subject = f"{name}{list(index)}" if index else name
        relation = "at least" if or_equal else "greater than"
        limit = f" and {relation} {bound_text}{bound:g}" if bound > -np.inf else ""
        raise ValueError(f"{subject} must be finite{limit}, not {array[index]:g}")
    return array


def number_above(value: Any, name: str, bound: float, bound_text: str = "") -> float:
    array = above(value, name, bound, bound_text)
    if array.ndim:
        raise ValueError(f"{name} must be one number, not an array of shape {array.shape}")
    return float(array)


def square_matrices(value: Any, name: str, names: list[str] | None = None) -> np.ndarray:
    """Labelled matrices must have their rows, their columns and the parameters' `names` in one order."""
    array = real_array(value, name)
    if array.ndim < 2 or array.shape[-1] != array.shape[-2] or array.shape[-1] == 0:
        raise ValueError(f"{name} must have shape (d, d) or (..., d, d) with d at least 1, not {array.shape}")
    refuse_other_order(labels_of(value, name), names, name, "the parameters' labels")
    return array


def refuse_entries(flags: np.ndarray, matrices: np.ndarray, name: str, fault: str) -> None:
    if flags.any():
        *item, i, j = index = first_index(flags)
        mirror = f" and entry [{j}, {i}] is {matrices[*item, j, i]:g}" if fault == "symmetric" else ""
        raise ValueError(
            f"{name}{batch_item(tuple(item))} must be {fault}, "
            f"but entry [{i}, {j}] is {matrices[index]:g}{mirror}"
        )


def refuse_asymmetry(matrices: np.ndarray, name: str) -> None:
    sizes = np.sqrt(SYMMETRY_TOLERANCE * np.abs(matrices.diagonal(0, -2, -1)))
    flags = np.abs(matrices - matrices.mT) > sizes[..., :, None] * sizes[..., None, :]
    refuse_entries(flags, matrices, name, "symmetric")


def symmetric_matrices(value: Any, name: str) -> np.ndarray:
    """A copy that is finite and symmetric to the bit."""
    array = square_matrices(value, name)
    refuse_entries(~np.isfinite(array), array, name, "finite")
    if (array == array.mT).all():
        return array.copy()
    refuse_asymmetry(array, name)
    return np.ascontiguousarray(0.5 * array + 0.5 * array.mT)


def _factor(matrices: np.ndarray) -> np.ndarray | None:
    if (factor := upper_factor(matrices)) is None:
        return None
    # A singular matrix often factors, by luck, with a pivot of rounding error.
    rounding = matrices.shape[-1] * np.finfo(float).eps * matrices.diagonal(0, -2, -1)
    return factor if (factor.diagonal(0, -2, -1) ** 2 > rounding).all() else None


def upper_cholesky(matrices: np.ndarray, name: str) -> np.ndarray:
    """R with R'R = matrix."""
    factor = _factor(matrices)
    if factor is None:
        item = next(i for i in np.ndindex(matrices.shape[:-2]) if _factor(matrices[i]) is None)
        lowest, *_, highest = np.linalg.eigvalsh(matrices[item])[[0, -1]]
        raise ValueError(
            f"{name}{batch_item(item)} must be positive definite, but its eigenvalues run from "
            f"{lowest:.3g} to {highest:.3g}"
        )
    return factor


def per_column(values: np.ndarray, name: str, d: int) -> np.ndarray:
    if values.shape not in ((), (d,)):
        raise ValueError(
            f"{name} must be one number or one for each of the {d} columns, not of shape {values.shape}"
        )
    return np.broadcast_to(values, d)
