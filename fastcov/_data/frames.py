"""DataFrames and Series of any library that narwhals knows, read by their declared types."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .cells import REAL_KINDS, column_label, side_by_side


class Frame(NamedTuple):
    names: list[str] | None
    length: int
    width: int
    rows: Callable[[int, int], np.ndarray]  # from a start to a stop


def is_instance(value: Any, module: str, *kinds: str) -> bool:
    """Without importing the module, which a caller who holds its objects has done."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, kind) for kind in kinds))


def frame_of(data: Any, first_row: int) -> Frame | None:
    """None if the data are no kind of frame. A lazy one is collected."""
    if is_instance(data, "pandas", "DataFrame", "Series"):
        return _of_pandas(data, first_row)
    import narwhals.stable.v2 as nw

    if is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        return _of_narwhals(
            sys.modules["pyarrow"].table({"0": data}), None, first_row, [extension_of(data.type)]
        )
    if is_instance(data, "pyarrow", "RecordBatch", "RecordBatchReader"):
        data = sys.modules["pyarrow"].table(data)
    elif is_instance(data, "pyarrow.dataset", "Dataset"):
        data = data.to_table()
    if is_instance(data, "pyarrow", "Table"):
        index = index_columns(data.schema)
        kept = [at for at, name in enumerate(data.column_names) if name not in index]
        unique = data.select(kept).rename_columns(list(map(str, kept)))
        names, extensions = data.select(kept).column_names, [extension_of(x.type, x) for x in unique.schema]
        return _of_narwhals(unique, names, first_row, extensions)
    frame = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(frame, nw.Series):
        return _of_narwhals(frame.to_frame(), [frame.name] if frame.name else None, first_row)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    return _of_narwhals(frame, frame.columns, first_row) if isinstance(frame, nw.DataFrame) else None


def index_columns(schema: Any) -> list[Any]:
    """The columns of an Arrow table that were the index of a pandas frame."""
    return (schema.pandas_metadata or {}).get("index_columns", [])


def extension_of(arrow_type: Any, field: Any = None) -> str:
    """The name of an Arrow extension, such as a period, whose cells are not the numbers that store them."""
    unregistered = (getattr(field, "metadata", None) or {}).get(b"ARROW:extension:name", b"").decode()
    return getattr(arrow_type, "extension_name", unregistered)


def pandas_names(data: Any) -> list[str] | None:
    if data.ndim == 1:
        return None if data.name is None else [str(data.name)]
    return [str(name) for name in data.columns.tolist()]


def _of_pandas(data: Any, first_row: int) -> Frame:
    names, frame = pandas_names(data), data.to_frame() if data.ndim == 1 else data
    types, (length, width) = set(frame.dtypes.tolist()), frame.shape
    if not all(isinstance(each, np.dtype) and each.kind in REAL_KINDS for each in types):
        extensions = [extension_of(getattr(each, "pyarrow_dtype", None)) for each in frame.dtypes]
        return _of_narwhals(
            frame.set_axis(list(map(str, range(width))), axis=1), names, first_row, extensions
        )

    def rows(start: int, stop: int) -> np.ndarray:
        """Plain numbers need no look at each column, which takes longer than the scatter of a wide frame."""
        part = frame if stop - start >= length else frame.iloc[start:stop]
        return part.to_numpy(None if len(types) == 1 else np.float64)

    return Frame(names, length, width, rows)


def _of_narwhals(data: Any, names: list[str] | None, first_row: int, extensions: Sequence[str] = ()) -> Frame:
    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, eager_only=True)
    types = list(frame.schema.values())
    for at, (declared, extension) in enumerate(zip(types, extensions or [""] * len(types), strict=True)):
        if declared.is_temporal() or declared.is_nested() or extension:
            raise ValueError(
                f"column {column_label(names, at)} of the data is of type {extension or declared}, but "
                "every cell must be a finite real number; drop the column or convert it"
            )
    is_plain = not frame.implementation.is_pandas_like() and all(each == nw.Float64 for each in types)

    def cells(column: Any, declared: Any) -> np.ndarray:
        if declared in (nw.Boolean, nw.Decimal, nw.Int128, nw.UInt128):
            column = column.cast(nw.Float64)
        elif declared == nw.Categorical and column.implementation.is_pyarrow():
            encoded = column.to_native()  # its own conversion fills each null with the last value
            return encoded.cast(encoded.type.value_type).to_numpy()
        return column.to_numpy()

    def rows(start: int, stop: int) -> np.ndarray:
        part = frame if stop - start >= len(frame) else frame[start:stop]
        if is_plain:
            return part.to_numpy()
        return side_by_side(map(cells, part.iter_columns(), types), names, first_row + start)

    return Frame(names, len(frame), len(types), rows)
