"""Any container of rows, as its names and a stream of numbers."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._checks import labels_of
from .cells import REAL_KINDS, real_cells, refuse_cells, refuse_covariance, side_by_side, unrounded
from .frames import Frame, frame_of, is_instance, pandas_names

_CELLS_IN_BLOCK = 2**20
_CELLS_IN_PART = 2**22
_CELLS_FETCHED_AT_ONCE = 2**23
_FEWEST_ROWS = 256


class Table(NamedTuple):
    """It can be read any number of times."""

    names: list[str] | None
    shape: tuple[Any, ...]  # (n, d) or (k, n, d); n is NaN where Dask does not know it
    parts: Callable[[], Iterator[np.ndarray]]  # one or more runs of rows, of any real type and any size
    tasks: Callable[[], list[tuple[Any, Any]]] | None = None  # Dask's delayed parts, each with its length

    def blocks(self) -> Iterator[np.ndarray]:
        """Of bounded size, in float64, with NaN for a missing cell. They may be views of the data."""
        return unrounded(self._finite_blocks(), self.names)

    def _finite_blocks(self) -> Iterator[np.ndarray]:
        first_row, step = 0, max(_FEWEST_ROWS, _CELLS_IN_BLOCK // self.shape[-1])
        for part in self.parts():
            for start in range(0, part.shape[-2], step):
                block = part[..., start : start + step, :].astype(np.float64, copy=False)
                refuse_cells(np.isinf(block), block, self.names, first_row + start)
                yield block
            first_row += part.shape[-2]


def table_of(data: Any, first_row: int = 0) -> Table:
    """Errors count the rows from `first_row`."""
    if isinstance(data, np.ndarray):
        return _of_records(data, first_row) if data.dtype.names else _of_array(data, None, first_row)
    if isinstance(data, Table):
        return data
    if isinstance(data, list | tuple):
        return _of_list(data)
    if is_instance(data, "xarray", "DataArray"):
        table, labels = table_of(data.data), data.indexes.get(data.dims[-1]) if data.ndim > 1 else None
        return table if labels is None else table._replace(names=list(map(str, labels)))
    if hasattr(data, "to_delayed") and hasattr(data, "ndim"):
        return _of_dask(data)
    if is_instance(data, "scipy.sparse", "sparray", "spmatrix"):
        rows = data.reshape(_table_shape(data.shape)).tocsr()
        n, d = rows.shape
        return _of_frame(Frame(None, n, d, lambda a, b: real_cells(rows[a:b].toarray(), None, a)))
    if (frame := frame_of(data, first_row)) is not None:
        return _of_frame(frame)
    if (array := np.asanyarray(data)).ndim == 0:
        raise TypeError(f"data must be an array, a DataFrame or a Scatter, not {type(data).__name__}")
    return table_of(array)


def refuse_matrix(table: Table) -> None:
    """A covariance matrix that was passed as rows."""
    if table.shape[-2] == table.shape[-1]:
        refuse_covariance(np.concatenate(list(table.parts()), -2))


def _table_shape(shape: tuple[Any, ...]) -> tuple[Any, ...]:
    if not 1 <= len(shape) <= 3 or (len(shape) > 1 and shape[-1] == 0):
        raise ValueError(f"data must have shape (n, d) or (k, n, d) with d at least 1, not {shape}")
    return shape if len(shape) > 1 else (*shape, 1)


def _of_array(array: np.ndarray, names: list[str] | None, first_row: int) -> Table:
    shape = _table_shape(array.shape)
    if array.dtype.kind in REAL_KINDS and (type(array) is np.ndarray or not np.ma.is_masked(array)):
        return Table(names, shape, [np.asarray(array).reshape(shape)].__iter__)
    cells = real_cells(array if array.ndim > 1 else array[:, None], names, first_row)
    if array.dtype.kind != "f":
        (cells,) = unrounded([cells], names)
    return Table(names, shape, [cells].__iter__)


def _of_records(array: np.ndarray, first_row: int) -> Table:
    names = list(array.dtype.names or ())
    if array.ndim != 1 or any(array.dtype[name].shape for name in names):
        raise ValueError("a structured array must have one axis, and one number in each field")

    def rows(start: int, stop: int) -> np.ndarray:
        return side_by_side((array[name][start:stop] for name in names), names, first_row + start)

    return _of_frame(Frame(names, len(array), len(names), rows))


def _of_frame(frame: Frame) -> Table:
    shape = _table_shape((frame.length, frame.width))
    step = max(_FEWEST_ROWS, 8 * frame.width, _CELLS_IN_PART // frame.width)

    def parts() -> Iterator[np.ndarray]:
        starts = range(0, max(1, frame.length), step)
        return unrounded((frame.rows(start, start + step) for start in starts), frame.names)

    return Table(frame.names, shape, parts)


def _of_list(items: list[Any] | tuple[Any, ...]) -> Table:
    """Of numbers, of rows, or of the tables in a batch."""
    kinds, names = set(map(type, items)), None
    if any(hasattr(kind, "columns") or hasattr(kind, "iloc") for kind in kinds):
        labels, items = zip(*map(_labelled, items), strict=True)
        names = next(filter(None, labels), None)
        if any(each and each != names for each in labels):
            raise ValueError(
                "the DataFrames or Series of a list must have the same columns, in the same order"
            )
    has_masks = any(issubclass(kind, np.ma.MaskedArray) for kind in kinds)
    try:
        array = np.ma.array(items) if has_masks else np.array(items)
    except ValueError as error:
        raise ValueError(f"data must be a table whose rows are equally long: {error}") from None
    if array.dtype.kind in "SU":  # objects show which cell made NumPy turn them all into text
        array = np.array(items, object)
    if array.dtype.names:
        return _of_records(array, 0)
    table = _of_array(array, names, 0)
    return Table(names, table.shape, lambda: unrounded(table.parts(), names))


def _labelled(item: Any) -> tuple[list[str] | None, Any]:
    """A frame is a table of a batch, and a Series is a row."""
    if hasattr(type(item), "columns"):
        table = table_of(item)
        return table.names, _joined(list(table.parts()))
    return labels_of(item), item


def _of_dask(data: Any) -> Table:
    import dask

    is_array = hasattr(data, "chunks")
    names = None if is_array else pandas_names(data)
    width = 1 if data.ndim == 1 else data.shape[-1] if is_array else len(data.columns)
    shape = _table_shape((*(data.shape[:-1] or data.shape if is_array else [np.nan]), width))

    def tasks() -> list[tuple[Any, Any]]:
        if not is_array:
            return [(partition, np.nan) for partition in data.to_delayed()]
        axis, grid = max(0, data.ndim - 2), data.to_delayed()
        bands = np.split(grid, grid.shape[axis], axis)
        joined = [dask.delayed(_joined)(band.tolist()) for band in bands]
        return list(zip(joined, data.chunks[axis], strict=True))

    return Table(names, shape, functools.partial(_fetched, tasks), tasks)


def _joined(chunks: Any, axis: int = 0) -> Any:
    """As `np.block`, which would drop the masks."""
    if not isinstance(chunks, list):
        return chunks
    pieces = [_joined(piece, axis + 1) for piece in chunks]
    join = np.ma.concatenate if any(map(np.ma.isMaskedArray, pieces)) else np.concatenate
    return pieces[0] if len(pieces) == 1 else join(pieces, axis)


def _fetched(tasks: Callable[[], list[tuple[Any, Any]]]) -> Iterator[np.ndarray]:
    """As many tasks at once as fit, since each computation repeats the work that they share."""
    import dask

    waiting, count, first_row, largest = [task for task, _ in tasks()], 1, 0, 1
    while waiting:
        for chunk in dask.compute(*waiting[:count]):
            table = table_of(chunk, first_row)
            yield from table.parts()
            first_row, largest = first_row + table.shape[-2], max(largest, int(np.prod(table.shape)))
        waiting, count = waiting[count:], max(1, min(8 * count, _CELLS_FETCHED_AT_ONCE // largest))
