"""What a group of eight chains works on, and the draw that most steps end with."""

from typing import Any, NamedTuple

import numpy as np

from ..base.compilation import as_written, inline, subroutine
from ..base.memory import Arena, Grid, grid_of, part, seen_as
from ..base.simd import LANES, Real, zero_lanes
from ..linalg.transfer import load
from ..linalg.triangular import cholesky, solve, square
from ..random.bartlett import Noise, bartlett_matrix, draw_round
from ..random.bits import State
from ..random.variates import set_chi_df


class Hamiltonian(NamedTuple):
    """The tuning, what is known at the position, and a trajectory's scratch."""

    log_step_size: Grid  # one element
    mass: Grid  # the running mean of the squared gradient
    log_density: Grid  # one element
    gradient: Grid
    momentum: Grid
    strides: Grid
    trial: Grid
    trial_gradient: Grid


class Chains(NamedTuple):
    """Everything is in units in which each variance is near 1.

    The columns form *levels*. Each level's regression on the columns before it has its own rows, and so its
    own scatter. Complete data have one level.

    A diverging trajectory leaves NaN in the padding of what it computes. So a matrix that is filled entry
    by entry, here or in a model, is never the output of `triangular`.
    """

    d: int
    bounds: Grid  # level g is the columns from bounds[g] to bounds[g + 1]
    counts: Grid  # the rows of each column's level
    position: Grid
    hamiltonian: Hamiltonian
    callback: int  # the address of a log prior
    fault: Grid  # a matrix at which that failed
    scatters: Grid  # a stack, for `of_level`; both triangles, and zero beyond the level's end
    identity: Grid
    factor: Grid  # the upper Cholesky factor of the latest draw
    inverse_factor: Grid
    prior_scale: Grid
    covariance: Grid  # the rest is scratch
    scale: Grid
    root: Grid
    bartlett: Grid
    noise: Noise


@inline
def level_count(chains: Chains) -> int:
    return chains.bounds.size - 1


@inline
def of_level(chains: Chains, stack: Grid, level: int) -> Grid:
    return part(stack, level * chains.identity.size, chains.identity.rows, chains.identity.columns)


@inline
def row_of(grid: Grid, index: int) -> Grid:
    return part(grid, index * grid.columns, 1, grid.columns)


@inline
def of_block(states: np.ndarray, block: int) -> Grid:
    """A block's row of an array that has the lanes last, as vectors."""
    return row_of(seen_as(grid_of(states), zero_lanes(LANES)), block)


@subroutine
def matrix_of(arena: Arena, table: np.ndarray, item: int, d: int) -> Grid:
    """One data set's matrix, in every lane."""
    matrix = square(arena, d, zero_lanes(LANES))
    load(row_of(grid_of(table), item), 0, 1, d, matrix)
    return matrix


@subroutine
def draw_inverse_wishart(state: State, chains: Chains, df: Real) -> State:
    """A step's `draw`, under the prior with this df and `chains.prior_scale`.

    Column k of the inverse factor is the regression of column k on those before it, so each level takes its
    columns from an inverse Wishart of its own.
    """
    as_written()
    d, scale, factor, inverse = chains.d, chains.scale, chains.factor, chains.inverse_factor
    for k in range(d):
        set_chi_df(chains.noise.table, k, df + (chains.counts[k] - (d - 1 - k)))
    state = draw_round(state, chains.noise)
    bartlett_matrix(chains.noise, 0, d, chains.bartlett)
    for level in range(level_count(chains) - 1, -1, -1):
        start, end = chains.bounds[level], chains.bounds[level + 1]
        scatter = of_level(chains, chains.scatters, level)
        for i in range(scale.rows):
            for j in range(scale.rows):  # what lies beyond the level is padding
                total = chains.prior_scale[i, j] + scatter[i, j]
                scale[i, j] = total if max(i, j) < end else chains.identity[i, j]
        cholesky(scale, end, chains.root)
        solve(chains.root, chains.bartlett, end, inverse if end == d else factor)
        for i in range(end if end < d else 0):
            for k in range(max(i, start), end):
                inverse[i, k] = factor[i, k]
    solve(inverse, chains.identity, d, factor)
    return state


@inline
def keep_state(state: State, chains: Chains, model: Any) -> State:
    """The `adopt` of a step whose position does not hold the covariance."""
    return state
