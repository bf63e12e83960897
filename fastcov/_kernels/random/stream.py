"""One random number at a time, from a stream that makes them in vectors, or from a NumPy Generator."""

from typing import Any, TypeAlias

import numpy as np
from numba import from_dtype, types
from numba.core.errors import TypingError
from numba.extending import intrinsic

from ..base.compilation import as_written, by_type, inline, subroutine
from ..base.memory import Grid, grid_of, part, seen_as
from ..base.simd import (
    LANES,
    Real,
    false_lanes,
    from_bits,
    lane_of,
    lowest_set_bit,
    pack_two,
    to_bits,
    zero_lanes,
)
from .bits import next_uniform, save_state, saved_state, start_block
from .variates import accepts, boost, chi_candidate, chi_constants, surely_accepts
from .ziggurat import fill_normal

Source: TypeAlias = Any  # a stream or a numpy.random.Generator

# A stream is one record of floats: the bits' state, two stocks, how many are left in each, and a seal.
_STOCK = 128
_NORMALS = 4 * LANES
_UNIFORMS = _NORMALS + _STOCK
_NORMALS_LEFT = _UNIFORMS + _STOCK
_UNIFORMS_LEFT = _NORMALS_LEFT + 1
_SEAL = _UNIFORMS_LEFT + 1
_SEEDED = 0x5EED_C0F1  # tells a stream from the zeros or junk of a new array
STREAM = np.dtype([("fastcov_stream", np.float64, (_SEAL + LANES,))])  # so that vectors can be read


@intrinsic
def _rarely(typing: Any) -> Any:
    """Tell LLVM that the calling function is seldom run, so that its callers keep values in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.function.attributes.add("cold")

    return types.void(), generate


@inline
def seed_stream(floats: Grid, seed: np.uint64, index: np.uint64) -> None:
    half = np.uint64(32)
    save_state(start_block((seed, seed >> half, index, index >> half), 0), seen_as(floats, zero_lanes(LANES)))
    floats[_NORMALS_LEFT] = floats[_UNIFORMS_LEFT] = 0.0
    floats[_SEAL] = from_bits(np.int64(_SEEDED))


@subroutine
def _restock(floats: Grid, start: int) -> None:
    as_written()
    _rarely()
    vectors = seen_as(floats, zero_lanes(LANES))
    state = saved_state(vectors)
    stock = part(vectors, start // LANES, 1, _STOCK // LANES)
    if start == _NORMALS:
        state = fill_normal(state, stock)
    else:
        for i in range(stock.size):
            state, stock[i] = next_uniform(state)
    save_state(state, vectors)


@inline
def _take(floats: Grid, start: int, counter: int, count: int) -> Grid:
    """So many of a stock, in a row. If fewer are left, those are wasted."""
    left: Any = np.int64(to_bits(floats[counter]))
    if left < count:
        _restock(floats, start)
        left = _STOCK
    floats[counter] = from_bits(left - count)
    return part(floats, start + left - count, 1, LANES)


def _is_generator(kind: Any) -> bool:
    return isinstance(kind, types.NumPyRandomGeneratorType)


@intrinsic
def _record(typing: Any, streams: Any) -> Any:
    """The first record of an array of any shape and layout, which need not have one."""
    kind = streams.dtype

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(streams)(context, builder, values[0]).data

    return kind(streams), generate


@by_type
def open_source(source: Any) -> Any:
    """What `normal`, `uniform` and `chi` take: a stream's floats, which need no reference count."""
    if _is_generator(source):
        return lambda source: source
    if getattr(source, "dtype", None) != from_dtype(STREAM) or not isinstance(source, types.Array):
        raise TypingError(f"state must come from fastcov.jit.stream or be a NumPy Generator, not {source}")
    if not source.mutable:
        raise TypingError(
            "a stream must be passed as an argument: Numba freezes a global, so it could never advance"
        )
    return lambda source: part(grid_of(_record(source).fastcov_stream), 0, 1, _SEAL + 1)


@by_type
def is_source(source: Any) -> Any:
    """A Generator or exactly one seeded stream. Nothing else may be drawn from."""
    if _is_generator(source):
        return lambda source: True
    return lambda source: source.size == 1 and np.int64(to_bits(open_source(source)[_SEAL])) == _SEEDED


@by_type
def normal(source: Any) -> Any:
    if _is_generator(source):
        return lambda source: source.standard_normal()
    return lambda source: _take(source, _NORMALS, _NORMALS_LEFT, 1)[0]


@by_type
def uniform(source: Any) -> Any:
    """In (0, 1]."""
    if _is_generator(source):
        return lambda source: 1.0 - source.random()
    return lambda source: _take(source, _UNIFORMS, _UNIFORMS_LEFT, 1)[0]


@by_type
def normals(source: Any, count: Any, spare: Any) -> Any:
    """So many in a row, until the next draw. They may be in `spare`, which holds floats."""

    def one_by_one(source: Source, count: int, spare: Grid) -> Grid:
        for k in range(count):
            spare[k] = normal(source)
        return spare

    if _is_generator(source):
        return one_by_one
    return lambda source, count, spare: _take(source, _NORMALS, _NORMALS_LEFT, count)


@subroutine
def _settle(source: Source, df: float, x: float, u: float) -> float:
    """The chi variate, when the first normal x and uniform u do not give it at once."""
    as_written()
    _rarely()
    centre, spread, power = chi_constants(df)
    while not accepts(x, u, centre, spread):
        x, u = normal(source), uniform(source)
    value = chi_candidate(x, centre, spread)
    return boost(value, uniform(source), power) if df < 2.0 else value


@inline
def chi(source: Source, df: float) -> float:
    centre, spread, _ = chi_constants(df)
    x, u = normal(source), uniform(source)
    if df >= 2.0 and surely_accepts(x, u, spread):
        return chi_candidate(x, centre, spread)
    return _settle(source, df, x, u)


@by_type
def _two_of_each(source: Any) -> Any:
    """Normals and uniforms, as vectors, and a third normal."""

    def one_by_one(source: Source) -> tuple[Real, Real, float]:
        x = pack_two(normal(source), normal(source))
        return x, pack_two(uniform(source), uniform(source)), normal(source)

    def at_once(source: Grid) -> tuple[Real, Real, float]:
        x, u = _take(source, _NORMALS, _NORMALS_LEFT, 3), _take(source, _UNIFORMS, _UNIFORMS_LEFT, 2)
        return pack_two(x[0], x[1]), pack_two(u[0], u[1]), x[2]

    return one_by_one if _is_generator(source) else at_once


@inline
def bartlett_pair(source: Source, first_df: float, second_df: float) -> tuple[float, float, float]:
    """The chis are side by side, since their square roots and divisions are most of the cost."""
    dfs = pack_two(first_df, second_df)
    centre, spread, _ = chi_constants(dfs)
    x, u, above = _two_of_each(source)
    values = chi_candidate(x, centre, spread)
    undecided = false_lanes(surely_accepts(x, u, spread) & (dfs >= 2.0))
    first = _settle(source, first_df, lane_of(x, 0), lane_of(u, 0)) if undecided & 1 else lane_of(values, 0)
    second = _settle(source, second_df, lane_of(x, 1), lane_of(u, 1)) if undecided & 2 else lane_of(values, 1)
    return first, above, second


def _chis_side_by_side(source: Grid, dfs: Real, count: int, out: Grid) -> None:
    zero, (centre, spread, _) = zero_lanes(LANES), chi_constants(dfs)
    x = seen_as(_take(source, _NORMALS, _NORMALS_LEFT, count), zero)[0]
    u = seen_as(_take(source, _UNIFORMS, _UNIFORMS_LEFT, count), zero)[0]
    out[0] = chi_candidate(x, centre, spread)
    undecided = false_lanes(surely_accepts(x, u, spread) & (dfs >= 2.0)) & np.uint64((1 << count) - 1)
    while undecided:
        lane = lowest_set_bit(undecided)
        seen_as(out, 0.0)[lane] = _settle(source, lane_of(dfs, lane), lane_of(x, lane), lane_of(u, lane))
        undecided &= undecided - np.uint64(1)


def _chis_one_by_one(source: Source, dfs: Real, count: int, out: Grid) -> None:
    out[0] = dfs
    for lane in range(count):
        seen_as(out, 0.0)[lane] = chi(source, lane_of(dfs, lane))


@by_type
def fill_chis(source: Any, dfs: Any, count: Any, out: Any) -> Any:
    """The first so many lanes of out[0]. The others get junk."""
    return _chis_one_by_one if _is_generator(source) else _chis_side_by_side
