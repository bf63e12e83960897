"""Grids: bare two-dimensional views of memory, whose elements are floats or vectors.

Unlike an array, a grid has no reference count, which threads would fight over, and no test for negative
indices. `grid[i, j]` and the flat `grid[k]` read and write it; `rows`, `columns` and `size` describe it.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
)

from .compilation import as_written, cpu_features, subroutine
from .simd import LANES, Real, Vector, shuffle, vector_of, width_of

# The floats in a strip. Four strips of running sums must fit in the vector registers.
STRIP = 32 if "avx512f" in cpu_features() else 8
_CACHE_LINE = 64

Grid: TypeAlias = Any
Arena: TypeAlias = list[np.ndarray]  # owns the memory of grids; `release` it after their last use


class _Grid(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"grid({dtype})")


@register_model(_Grid)
class _GridModel(models.StructModel):
    def __init__(self, manager: Any, grid: _Grid) -> None:
        extents = [(name, types.intp) for name in ("rows", "columns", "size")]
        super().__init__(manager, grid, [("data", types.CPointer(grid.dtype)), *extents])


for _extent in "rows", "columns", "size":
    make_attribute_wrapper(_Grid, _extent, _extent)


def grid_type(width: int) -> Any:
    """Of a grid whose elements have so many lanes."""
    return _Grid(vector_of(types.float64, width))


def _open(context: Any, builder: Any, kind: Any, value: Any = None) -> Any:
    return cgutils.create_struct_proxy(kind)(context, builder, value=value)


def _make(context: Any, builder: Any, kind: Any, data: Any, rows: Any, columns: Any) -> Any:
    grid = _open(context, builder, kind)
    grid.data = builder.bitcast(data, grid.data.type)
    grid.rows, grid.columns, grid.size = rows, columns, builder.mul(rows, columns)
    return grid._getvalue()


def _address(context: Any, builder: Any, kind: Any, value: Any, index: list[Any]) -> Any:
    grid = _open(context, builder, kind, value)
    offset = index[0] if len(index) == 1 else builder.add(builder.mul(index[0], grid.columns), index[1])
    return builder.gep(grid.data, [offset], inbounds=True)


def _subscript(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index = signature.args[1], values[1]
    parts = zip(cgutils.unpack_tuple(builder, index), kind, strict=True) if hasattr(kind, "types") else None
    offsets = [context.cast(builder, v, k, types.intp) for v, k in parts or [(index, kind)]]
    return _address(context, builder, signature.args[0], values[0], offsets)


type_callable(operator.getitem)(lambda _: lambda grid, index: grid.dtype if isinstance(grid, _Grid) else None)
type_callable(operator.setitem)(
    lambda _: lambda grid, index, x: types.none if isinstance(grid, _Grid) else None
)


@lower_builtin(operator.getitem, _Grid, types.Any)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_subscript(context, builder, signature, values), align=8)


@lower_builtin(operator.setitem, _Grid, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> None:
    value = context.cast(builder, values[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, _subscript(context, builder, signature, values), align=8)


@intrinsic
def grid_of(typing: Any, array: Any) -> Any:
    """A C-ordered array with all its axes but the first joined. The caller keeps the array alive."""
    kind = _Grid(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        rows, *others = cgutils.unpack_tuple(builder, source.shape)
        columns = cgutils.intp_t(1)
        for extent in others:
            columns = builder.mul(columns, extent)
        return _make(context, builder, kind, source.data, rows, columns)

    return (kind(array), generate) if array.layout == "C" else None


@intrinsic
def part(typing: Any, grid: Any, start: Any, rows: Any, columns: Any) -> Any:
    """The elements of a grid from the flat index `start` on, in a new shape."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _make(
            context, builder, grid, _address(context, builder, grid, values[0], values[1:2]), *values[2:]
        )

    return grid(grid, types.intp, types.intp, types.intp), generate


@intrinsic
def seen_as(typing: Any, grid: Any, model: Any) -> Any:
    """The same rows of floats, regrouped into elements with as many lanes as `model`."""
    kind = grid_type(width_of(model))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = _open(context, builder, grid, values[0])
        floats = builder.mul(source.columns, cgutils.intp_t(width_of(grid.dtype)))
        columns = builder.udiv(floats, cgutils.intp_t(width_of(model)))
        return _make(context, builder, kind, source.data, source.rows, columns)

    return kind(grid, model), generate


@intrinsic
def lanes_in(typing: Any, value: Any) -> Any:
    """The number of lanes in a value, or in each element of a grid."""
    width = cgutils.intp_t(width_of(getattr(value, "dtype", value)))
    return types.intp(value), lambda context, builder, signature, values: width


@subroutine
def new_arena() -> Arena:
    return [np.zeros(0)]


@intrinsic
def release(typing: Any, arena: Any) -> Any:
    """Numba frees a value after its last use, so this use keeps the arena's grids alive until here."""
    return types.void(arena), lambda context, builder, signature, values: None


@subroutine
def _zero_floats(arena: Arena, count: int) -> Grid:
    as_written()
    if not count:
        return grid_of(arena[0])
    buffer = np.zeros(count + _CACHE_LINE // 8)
    arena.append(buffer)
    return part(grid_of(buffer), -np.intp(buffer.ctypes.data) % _CACHE_LINE // 8, 1, count)


@subroutine
def zeros(arena: Arena, rows: int, columns: int, model: Real) -> Grid:
    """A grid of zeros that starts on a cache line, with as many lanes in each element as `model`."""
    return part(seen_as(_zero_floats(arena, rows * columns * lanes_in(model)), model), 0, rows, columns)


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, rows: Any, columns: Any) -> Any:
    """An unwritten grid of vectors, of a size known at compile time, until the calling function returns."""
    kind = grid_type(LANES)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = rows.literal_value * columns.literal_value
        data = cgutils.alloca_once(builder, context.get_value_type(kind.dtype), count)
        return _make(context, builder, kind, data, *values)

    return kind(rows, columns), generate


@intrinsic
def copy(typing: Any, source: Any, start: Any, count: Any, out: Any, place: Any) -> Any:
    """out[place:place + count] = source[start:start + count], by flat indices."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        origin = _address(context, builder, source, values[0], values[1:2])
        target = _address(context, builder, out, values[3], values[4:])
        cgutils.raw_memcpy(builder, target, origin, values[2], 8 * width_of(source.dtype))

    return types.void(source, types.intp, types.intp, out, types.intp), generate


@intrinsic
def prefetch(typing: Any, grid: Any, index: Any) -> Any:
    """Start fetching the cache line of a flat index, which may lie beyond the grid, to write to it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.gep(_open(context, builder, grid, values[0]).data, [values[1]])
        arguments = [builder.bitcast(address, cgutils.voidptr_t), *map(cgutils.int32_t, (1, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments)

    return types.void(grid, types.intp), generate


def shared_table(name: str, values: list[float]) -> Callable[..., Any]:
    """A step that gives the values as a grid of one row. A kernel holds one copy for all its uses."""
    kind = _Grid(types.float64)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table = builder.module.globals.get(symbol := f"fastcov.{name}")
        if table is None:
            content = cgutils.make_bytearray(np.array(values).tobytes())
            table = cgutils.global_constant(builder, symbol, content, "linkonce_odr")
            table.align = _CACHE_LINE
        return _make(context, builder, kind, table, cgutils.intp_t(1), cgutils.intp_t(len(values)))

    return intrinsic(lambda typing: (kind(), generate))


@intrinsic
def look_up_neighbours(typing: Any, table: Any, indices: Any, place: Any, mask: Any) -> Any:
    """table[k] and table[k + 1], where k is the masked bits of each lane of indices[place].

    The lanes are read from memory one by one, since many processors take longer to gather.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _address(context, builder, indices, values[1], values[2:3])
        lanes, pairs = builder.bitcast(lanes, cgutils.intp_t.as_pointer()), []
        for lane in range(LANES):
            k = builder.and_(builder.load(cgutils.gep(builder, lanes, lane)), values[3])
            pairs.append(builder.load(_floats_at(context, builder, table, values[0], [k], 2), align=8))
        even, odd = _join(builder, pairs[::2]), _join(builder, pairs[1::2])
        return context.make_tuple(builder, signature.return_type, _swap_blocks(builder, even, odd, 1))

    return types.UniTuple(indices.dtype, 2)(table, indices, types.intp, types.uint64), generate


def _join(builder: Any, vectors: list[Any]) -> Any:
    while len(vectors) > 1:
        picks = range(2 * vectors[0].type.count)
        vectors = [shuffle(builder, a, b, picks) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]


def _swap_blocks(builder: Any, a: Any, b: Any, size: int) -> list[Any]:
    """Trade the odd blocks of lanes in `a` for the even ones in `b`: one instruction for each result."""
    even = [lane - size + LANES if lane & size else lane for lane in range(LANES)]
    return [shuffle(builder, a, b, even), shuffle(builder, a, b, [pick + size for pick in even])]


def _floats_at(context: Any, builder: Any, kind: Any, grid: Any, index: list[Any], count: int) -> Any:
    pointer = _address(context, builder, kind, grid, index)
    return builder.bitcast(pointer, ir.VectorType(ir.DoubleType(), count).as_pointer())


@intrinsic
def load_strip(typing: Any, grid: Any, row: Any, column: Any) -> Any:
    """STRIP consecutive floats of a row, from a column on, as one vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_floats_at(context, builder, grid, values[0], values[1:], STRIP), align=8)

    return Vector(types.float64, STRIP)(grid, types.intp, types.intp), generate


@intrinsic
def store_strip(typing: Any, grid: Any, row: Any, column: Any, strip: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _floats_at(context, builder, grid, values[0], values[1:3], STRIP), align=8)

    return types.void(grid, types.intp, types.intp, strip), generate


def _transpose_fours(builder: Any, vectors: list[Any]) -> list[Any]:
    """Four vectors are two 4 x 4 matrices side by side. Transpose each."""
    (a, b), (c, d) = (_swap_blocks(builder, vectors[k], vectors[k + 1], 1) for k in (0, 2))
    (a, c), (b, d) = _swap_blocks(builder, a, c, 2), _swap_blocks(builder, b, d, 2)
    return [a, b, c, d]


@intrinsic
def store_across_rows(typing: Any, out: Any, row: Any, column: Any, vectors: Any) -> Any:
    """out[row + lane, column + k] = vectors[k][lane], for a tuple of four or more vectors."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        entries = cgutils.unpack_tuple(builder, values[3])
        for start in range(0, len(entries), 4):
            k = min(start, len(entries) - 4)  # the last step overlaps the one before
            fours = _transpose_fours(builder, entries[k : k + 4])
            for lane in range(LANES):
                index = [
                    builder.add(value, value.type(step))
                    for value, step in zip(values[1:3], (lane, k), strict=True)
                ]
                four = shuffle(
                    builder, fours[lane % 4], fours[lane % 4], range(lane // 4 * 4, lane // 4 * 4 + 4)
                )
                builder.store(four, _floats_at(context, builder, out, values[0], index, 4), align=8)

    return types.void(out, types.intp, types.intp, vectors), generate


@intrinsic
def load_across_rows(typing: Any, source: Any, row: Any, column: Any) -> Any:
    """The reverse of `store_across_rows`, for four vectors."""
    result = types.UniTuple(Vector(types.float64, LANES), 4)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = (builder.add(values[1], cgutils.intp_t(lane)) for lane in range(LANES))
        pointers = (_floats_at(context, builder, source, values[0], [row, values[2]], 4) for row in rows)
        fours = [builder.load(pointer, align=8) for pointer in pointers]
        vectors = [_join(builder, fours[first::4]) for first in range(4)]
        return context.make_tuple(builder, result, _transpose_fours(builder, vectors))

    return result(source, types.intp, types.intp), generate
