"""The loop that every model shares: move, tune, draw, impute, store."""

import functools
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..bartlett import new_noise
from ..bits import Key, State, start_block
from ..blocks import BlockKernel
from ..compilation import as_written, bind, glue, inline, subroutine
from ..memory import Arena, Grid, copy, grid_of, new_arena, part, release, seen_as, zeros
from ..simd import LANES, zero_lanes
from ..transfer import entry_places, load, store, store_matrices
from ..triangular import gram, rectangle, solve, square
from .hamiltonian import TRAJECTORY_ROWS, tune
from .imputation import Gaps, draw_mean, impute, new_imputer
from .rare_pairs import RarePairs, move_pairs, new_pair_mover
from .workspace import Chains, level_count, of_level

# Bound for each kernel by `chain_kernel`.
_model: Any = None
_new_filler: Any = None
_fill: Any = None


class Schedule(NamedTuple):
    """This call runs iterations `start` to `stop` of a run whose first kept draw goes to `first_draw`."""

    start: int
    stop: int
    warmup: int
    thin: int
    first_draw: int
    leapfrog_steps: int
    acceptance: float
    sweeps: int  # of data augmentation, for each move


class Tables(NamedTuple):
    """The first four have a row for each data set."""

    counts: np.ndarray
    numbers: np.ndarray
    constants: np.ndarray
    units: np.ndarray
    bounds: np.ndarray
    rank: int
    callback: int


class States(NamedTuple):
    """Each has a row for each block, with the lanes last."""

    positions: np.ndarray
    curvatures: np.ndarray
    scatters: np.ndarray  # (level, d, d)
    centres: np.ndarray  # (level, d)
    faults: np.ndarray


class Draws(NamedTuple):
    covariances: np.ndarray  # (chain, draw, d, d)
    pivots: np.ndarray  # (chain, draw, d): the diagonals of their Cholesky factors
    means: np.ndarray  # (chain, draw, 2, d), if there are gaps: as `Imputer.mean`


@functools.cache
def chain_kernel(model: ModuleType, has_gaps: bool) -> BlockKernel:
    if not has_gaps:
        return BlockKernel(_run_chains, _model=model, _new_filler=_no_filler, _fill=_fill_nothing)
    fill = glue(bind(_fill_gaps, _model=model))
    return BlockKernel(_run_chains, _model=model, _new_filler=_filler_of_gaps, _fill=fill)


@inline
def _no_filler(arena: Arena, gaps: tuple[()], d: int) -> tuple[Grid]:
    return (zeros(arena, 0, 0, zero_lanes(LANES)),)


@inline
def _fill_nothing(state: State, chains: Chains, filler: tuple[Grid], centres: Grid) -> State:
    return state


@glue
def _filler_of_gaps(arena: Arena, gaps: tuple[Gaps, RarePairs], d: int) -> tuple[Any, ...]:
    imputer = new_imputer(arena, gaps[0], d)
    return imputer.mean, imputer, new_pair_mover(arena, gaps[1], d)


def _fill_gaps(state: State, chains: Chains, filler: tuple[Any, ...], centres: Grid) -> State:
    mean, imputer, mover = filler
    state = draw_mean(state, chains, imputer, centres)
    if mover.pairs.rows:
        state = move_pairs(state, chains, mover, _row(mean, 1), _model.inverse_wishart_part(chains))
        state = _model.adopt(state, chains)
        solve(chains.work[0], chains.identity, chains.d, chains.work[2])
    return impute(state, chains, imputer, centres)


def _run_chains(
    first: int, last: int, key: Key, schedule: Schedule, tables: Tables, states: States, gaps: Any, out: Draws
) -> None:
    """A block is eight chains, and blocks are dealt in order to the data sets."""
    as_written()
    arena, zero = new_arena(), zero_lanes(LANES)
    total, kept, d, _ = out.covariances.shape
    scratch = _new_chains(arena, d, states.positions.shape[1], grid_of(tables.bounds), *tables[-2:])
    filler, covariance = _new_filler(arena, gaps, d), square(arena, d, zero)
    places = entry_places(arena, covariance, d, True)
    for block in range(first, last):
        item, chain = block * LANES * len(tables.counts) // total, block * LANES
        chains = Chains(
            _row(grid_of(tables.counts), item),
            _row(grid_of(tables.numbers), item),
            _row(seen_as(grid_of(states.positions), zero), block),
            _row(seen_as(grid_of(states.curvatures), zero), block),
            _row(grid_of(states.faults), block),
            *scratch,
        )
        levels, units = level_count(chains), _row(grid_of(tables.units), item)
        saved = _row(seen_as(grid_of(states.scatters), zero), block)
        centres = part(seen_as(grid_of(states.centres), zero), block * levels * d, levels, d)
        for k in range(4):
            constant = part(grid_of(tables.constants), (4 * item + k) * d * d, 1, d * d)
            load(constant, 0, 1, d, chains.constants[k])
        for i in range(levels * d):
            copy(saved, i * d, d, of_level(chains, chains.scatters, i // d), i % d * covariance.columns)
        for iteration in range(schedule.start, schedule.stop):
            state = start_block(key, block << 36 | iteration)
            is_stale = len(gaps) > 0 or iteration == schedule.start
            state, accepted = _model.move(state, chains, schedule.leapfrog_steps, is_stale)
            if iteration < schedule.warmup:
                tune(chains, accepted - schedule.acceptance, iteration, schedule.warmup)
            draw, phase = divmod(iteration - schedule.warmup, schedule.thin)
            keep, draw = draw >= 0 and phase == schedule.thin - 1, draw + schedule.first_draw
            for sweep in range(schedule.sweeps if keep or len(gaps) else 0):
                state = _model.factor(state, chains)
                if keep and sweep == schedule.sweeps - 1:
                    gram(chains.work[0], d, covariance)
                    diagonal = part(chains.vectors, 0, 1, d)
                    for i in range(d):
                        diagonal[i] = chains.work[0][i, i]
                        for j in range(i, d):
                            covariance[i, j] *= units[i] * units[j]
                    matrices = part(grid_of(out.covariances), draw * d * d, total, kept * d * d)
                    store_matrices(covariance, d, True, places, matrices, chain)
                    store(diagonal, part(grid_of(out.pivots), draw * d, total, kept * d), chain, 1)
                state = _fill(state, chains, filler, centres)
            if keep and len(gaps):
                store(filler[0], part(grid_of(out.means), draw * 2 * d, total, kept * 2 * d), chain, 1)
        for i in range(levels * d):
            copy(of_level(chains, chains.scatters, i // d), i % d * covariance.columns, d, saved, i * d)
    release(arena)


@inline
def _row(grid: Grid, index: int) -> Grid:
    return part(grid, index * grid.columns, 1, grid.columns)


@subroutine
def _new_chains(arena: Arena, d: int, size: int, bounds: Grid, rank: int, callback: int) -> tuple[Any, ...]:
    """The fields of `Chains` that every block can share."""
    as_written()
    zero = zero_lanes(LANES)
    identity = square(arena, d, zero)

    def new() -> Grid:
        return square(arena, d, zero)

    def stack() -> Grid:
        return zeros(arena, bounds.size - 1, identity.size, zero)

    def tall() -> Grid:
        return rectangle(arena, d, rank, zero)

    return (
        d,
        bounds,
        callback,
        (new(), new(), new(), new()),
        stack(),
        stack(),
        zeros(arena, 1, size + 1, zero),
        zeros(arena, TRAJECTORY_ROWS, size, zero),
        identity,
        (new(), new(), new(), new(), new()),
        (new(), new()),
        (tall(), tall(), tall()),
        rectangle(arena, rank, d, zero),
        zeros(arena, 2, d + 1, zero),
        new_noise(arena, 1, d, 2 * d, False, zero),
        zeros(arena, LANES, d * d, 0.0),
    )
