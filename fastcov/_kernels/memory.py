"""Grids: bare two-dimensional views of memory, whose elements are floats or vectors.

Unlike an array, a grid has no reference count, which threads would fight over, and no test for negative
indices. `grid[i, j]` and the flat `grid[k]` read and write it; `rows`, `columns` and `size` describe it.
"""

import operator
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
    kind = _Grid(vector_of(types.float64, width_of(model)))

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
    buffer = np.zeros(count + _CACHE_LINE // 8)
    arena.append(buffer)
    return part(grid_of(buffer), -np.intp(buffer.ctypes.data) % _CACHE_LINE // 8, 1, count)


@subroutine
def zeros(arena: Arena, rows: int, columns: int, model: Real) -> Grid:
    """A grid of zeros that starts on a cache line, with as many lanes in each element as `model`."""
    return part(seen_as(_zero_floats(arena, rows * columns * lanes_in(model)), model), 0, rows, columns)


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


def _interleave(builder: Any, vectors: list[Any], rounds: int) -> list[Any]:
    """Perfect shuffles. On 2^k vectors, k rounds put lane 0 of each first, and 3 more undo that."""
    low = [lane // 2 + LANES * (lane % 2) for lane in range(LANES)]
    high = [pick + LANES // 2 for pick in low]
    half = len(vectors) // 2
    for _ in range(rounds if half else 0):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [shuffle(builder, a, b, picks) for a, b in pairs for picks in (low, high)]
    return vectors


@intrinsic
def store_across_rows(typing: Any, out: Any, row: Any, column: Any, vectors: Any) -> Any:
    """out[row + lane, column + k] = vectors[k][lane], for eight vectors, or for fewer that fill the rows."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows_per_vector = LANES // len(vectors)
        for k, vector in enumerate(
            _interleave(builder, cgutils.unpack_tuple(builder, values[3]), len(vectors).bit_length() - 1)
        ):
            index = [builder.add(values[1], cgutils.intp_t(k * rows_per_vector)), values[2]]
            builder.store(vector, _floats_at(context, builder, out, values[0], index, LANES), align=8)

    return types.void(out, types.intp, types.intp, vectors), generate


@intrinsic(prefer_literal=True)
def load_across_rows(typing: Any, source: Any, row: Any, column: Any, count: Any) -> Any:
    """The reverse of `store_across_rows`, for a count of vectors that is known at compile time."""
    result = types.UniTuple(Vector(types.float64, LANES), count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = (builder.add(values[1], cgutils.intp_t(k)) for k in range(0, LANES, LANES // len(result)))
        pointers = (_floats_at(context, builder, source, values[0], [row, values[2]], LANES) for row in rows)
        vectors = _interleave(builder, [builder.load(pointer, align=8) for pointer in pointers], 3)
        return context.make_tuple(builder, result, vectors)

    return result(source, types.intp, types.intp, count), generate
