"""Compiled windows on the kernels' vector functions, which Python cannot call directly."""

import functools

import numba
import numpy as np

from fastcov._kernels.base import elementary
from fastcov._kernels.base.memory import grid_of, new_arena, part, release, seen_as
from fastcov._kernels.base.simd import LANES, from_bits, to_bits, zero_lanes
from fastcov._kernels.chains import separable
from fastcov._kernels.chains.driver import new_chains
from fastcov._kernels.chains.workspace import row_of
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


@functools.cache
def _evaluator(step):
    new_model, log_density, is_separable = step.new_model, step.log_density, step is separable

    @numba.njit
    def evaluate(bounds, counts, parameters, states, positions, wants_value, values, gradients):
        arena, zero = new_arena(), zero_lanes(LANES)
        chains = new_chains(arena, grid_of(bounds), row_of(grid_of(counts), 0), 0, states, 0)
        model = new_model(arena, parameters, 0, chains)
        if is_separable:
            separable.whiten_scatter(chains, model)
        for i in range(len(positions)):
            position = row_of(seen_as(grid_of(positions), zero), i)
            gradient = row_of(seen_as(grid_of(gradients), zero), i)
            seen_as(grid_of(values), zero)[i] = log_density(chains, model, position, gradient, wants_value)
        release(arena)

    return evaluate


def log_densities(run, positions, wants_value):
    """The values and gradients of a `ChainRun`'s target, at positions (k, coordinate, LANES)."""
    problem, values, gradients = run.problem, np.zeros((len(positions), LANES)), np.zeros(positions.shape)
    given = problem.bounds, problem.counts, problem.parameters, run.states
    _evaluator(run.step.kernel)(*given, positions, wants_value, values, gradients)
    return values, gradients
