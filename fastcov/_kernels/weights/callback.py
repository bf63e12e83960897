"""Calling a user's function of a matrix through its address, which keeps the kernels that use it cacheable.

The function is `void(double *matrices, int64 count, int64 d, double *out, int64 may_overwrite)`. It writes
the same number of results for each matrix, and NaN for a failure.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..base.blocks import BlockKernel
from ..base.compilation import as_written, by_type, inline, subroutine
from ..base.memory import Grid, copy, grid_of, lanes_in, part, seen_as, store_across_rows
from ..base.simd import LANES, from_bits, to_bits, where, width_of
from .rounds import Place, Round

_FLOATS = types.CPointer(types.float64)
SIGNATURE = types.void(_FLOATS, types.int64, types.int64, _FLOATS, types.int64)

_FLOATS_IN_CALL = 1024  # of the matrices, so that they stay in the first cache


@intrinsic
def _call(typing: Any, address: Any, matrices: Any, d: Any, out: Any, may_overwrite: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data, rows = (builder.extract_value(values[1], field) for field in (0, 1))
        arguments = [data, rows, values[2], builder.extract_value(values[3], 0), values[4]]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    return types.void(types.int64, matrices, types.int64, out, types.int64), generate


@inline
def call_prior(address: int, matrices: Grid, d: int, out: Grid) -> None:
    """Evaluate it at each row of `matrices`, which stay as they are."""
    _call(address, matrices, d, out, 0)


def _evaluate(first: int, last: int, address: int, matrices: np.ndarray, out: np.ndarray) -> None:
    d, count, size = matrices.shape[1], last - first, out.shape[1]
    rows = part(grid_of(matrices), first * d * d, count, d * d)
    call_prior(address, rows, d, part(grid_of(out), first * size, count, size))


function_kernel = BlockKernel(_evaluate)


@inline
def spare_floats(d: int, draws: int, size: int) -> int:
    """What `visit` needs in a round of so many draws, for a function with so many results."""
    return (LANES + 1) * d * d + _FLOATS_IN_CALL + draws * size


def _store_side_by_side(entries: Grid, places: Grid, out: Grid) -> None:
    def entry(k: int) -> Any:
        return entries[to_bits(places[k])]

    if places.size == 1:
        copy(seen_as(entries, 0.0), 0, LANES, out, 0)
        return
    for start in range(0, places.size, 4):
        k = min(start, places.size - 4)  # the last step overlaps the one before
        store_across_rows(out, 0, k, (entry(k), entry(k + 1), entry(k + 2), entry(k + 3)))


def _store_one(entries: Grid, places: Grid, out: Grid) -> None:
    for k in range(places.size):
        out[k] = entries[to_bits(places[k])]


@by_type
def _store_group(entries: Any, places: Any, out: Any) -> Any:
    return _store_one if width_of(entries.dtype) == 1 else _store_side_by_side


@subroutine
def _unpack(entries: Grid, first: int, places: Grid, out: Grid) -> None:
    """Fill `out`, and the rest of its last group, with the matrices from draw `first` on."""
    as_written()
    width, size = lanes_in(entries), entries.columns
    for row in range(0, out.rows, width):
        group = part(entries, (first + row) // width * size, 1, size)
        _store_group(group, places, part(out, row * places.size, width, places.size))


@subroutine
def _ask(address: int, entries: Grid, count: int, places: Grid, spare: Grid, results: Grid) -> None:
    as_written()
    width, floats = lanes_in(entries), places.size
    step = width * max(1, _FLOATS_IN_CALL // (width * floats))
    for first in range(0, count, step):
        matrices = part(spare, 0, min(step, count - first), floats)
        _unpack(entries, first, places, matrices)
        _call(address, matrices, places.rows, part(results, first * results.columns, 1, 1), 1)


def visit(this: Round, place: Place, out: Grid) -> None:
    """The stage that needs whole matrices: for the prior, for the function, and to store them."""
    as_written()
    numbers, entries, values, d = this.numbers, this.entries, this.values, this.noise.chi.columns
    width, log_weights = lanes_in(entries), seen_as(this.log_weights, entries[0])
    places, spare = part(this.spare, 0, d, d), part(this.spare, d * d, 1, 1)
    results = part(this.spare, spare_floats(d, 0, 0), place.draws, 1)
    vectors, k = seen_as(results, entries[0]), 0
    for i in range(0 if place.start else d):
        for j in range(i, d):
            places[i, j] = places[j, i] = from_bits(k)
            k += 1
    if out.rows:
        _unpack(entries, 0, places, part(out, 0, place.draws, d * d))
    if numbers.prior:
        _ask(numbers.prior, entries, place.draws, places, spare, results)
        for group in range(entries.rows):
            log_weights[group] += vectors[group]
    if numbers.function:
        size, floats = values.columns, seen_as(values, 0.0)
        _ask(numbers.function, entries, place.draws, places, spare, part(results, 0, place.draws, size))
        for group in range(entries.rows):
            is_light = log_weights[group] < numbers.floor
            log_weights[group] = where(is_light, -np.inf, log_weights[group])
            if size == 1:
                values[group] = where(is_light, 0.0, vectors[group])
                continue
            for k in range(size):
                for lane in range(width):
                    floats[group, k * width + lane] = results[(group * width + lane) * size + k]
                values[group, k] = where(is_light, 0.0, values[group, k])
