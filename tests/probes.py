"""Compiled windows on the kernels' vector functions, which Python cannot call directly."""

import numba
import numpy as np

from fastcov._kernels.base import elementary
from fastcov._kernels.base.memory import grid_of, new_arena, part, release, seen_as
from fastcov._kernels.base.simd import LANES, from_bits, to_bits, zero_lanes
from fastcov._kernels.random import bits, variates, ziggurat


@numba.njit
def _vectors(array):
    return seen_as(part(grid_of(array), 0, 1, array.size), zero_lanes(LANES))


@numba.njit
def elementary_functions(x):
    """log and exp of a multiple of eight numbers."""
    out = np.empty((2, x.size))
    source, results = _vectors(x), seen_as(grid_of(out), zero_lanes(LANES))
    for i in range(source.size):
        results[0, i], results[1, i] = elementary.log(source[i]), elementary.exp(source[i])
    return out


@numba.njit
def philox(counter, key):
    """In every lane, as (4, LANES) words."""
    words, out = _vectors(counter), np.empty((4, LANES))
    lanes = to_bits(words[0]), to_bits(words[1]), to_bits(words[2]), to_bits(words[3])
    result = bits.philox(lanes, key[0], key[1])
    for i in range(4):
        _vectors(out)[i] = from_bits(result[i])
    return out.view(np.uint64)


@numba.njit
def random_bits(start, count):
    state, out = (start[0], start[1], start[2], start[3]), np.empty(count, np.uint64)
    for i in range(count):
        state, out[i] = bits.next_bits(state)
    return out


@numba.njit
def fill_variates(key, block, df, out):
    """Standard normals if df is 0, and else chi variates. The size is a multiple of 512."""
    arena, vectors = new_arena(), 64
    state, table = bits.start_block(key, block), variates.chi_table(arena, 1)
    variates.set_chi_df(table, 0, zero_lanes(LANES) + df)
    for start in range(0, out.size // LANES, vectors):
        batch = part(_vectors(out), start, 1, vectors)
        state = ziggurat.fill_normal(state, batch)
        if df:
            state = variates.normals_to_chis(state, table, batch)
    release(arena)
