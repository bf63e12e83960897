"""The loop that every step shares: move, tune, draw, augment, store."""

import functools
import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..base.blocks import BlockKernel
from ..base.compilation import as_written, bind, glue, inline, subroutine
from ..base.memory import Arena, Grid, copy, grid_of, new_arena, part, release, zeros
from ..base.simd import LANES, zero_lanes
from ..linalg.transfer import entry_places, store, store_matrices
from ..linalg.triangular import gram, square
from ..random.bartlett import new_noise
from ..random.bits import Key, State, start_segment
from .hamiltonian import tune
from .imputation import MissingCells, draw_mean, impute, new_imputer
from .rare_pairs import RarePairs, new_pair_mover, pair_step
from .student.sweep import student_augmenter
from .workspace import Chains, Hamiltonian, level_count, of_block, of_level, row_of

# Bound for each kernel by `chain_kernel` or `student_kernel`.
_step: Any = None
_new_augmenter: Any = None
_augment: Any = None
_move_pairs: Any = None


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


class Problem(NamedTuple):
    counts: np.ndarray  # (data set, d)
    units: np.ndarray  # (data set, d)
    bounds: np.ndarray
    callback: int
    parameters: Any  # the step's
    latent: tuple[Any, ...]  # nothing; `MissingCells` and `RarePairs`; or what `student.sweep` takes


class States(NamedTuple):
    """Each has a row for each block, with the lanes last."""

    positions: np.ndarray
    log_step_sizes: np.ndarray
    masses: np.ndarray
    scatters: np.ndarray  # (level, d, d)
    centres: np.ndarray  # (level, term of the mean, d)
    faults: np.ndarray


class Outputs(NamedTuple):
    covariances: np.ndarray  # (chain, draw, d, d)
    pivots: np.ndarray  # (chain, draw, d): the diagonals of their Cholesky factors
    records: np.ndarray  # (chain, draw, ...), if anything is latent: two rows of `Imputer.mean`, then any df


@functools.cache
def chain_kernel(step: ModuleType, is_incomplete: bool) -> BlockKernel:
    if not is_incomplete:
        return BlockKernel(_run_chains, _step=step, _new_augmenter=_no_augmenter, _augment=_augment_nothing)
    augment = glue(bind(_augment_rows, _move_pairs=pair_step(step)))
    return BlockKernel(_run_chains, _step=step, _new_augmenter=_augmenter, _augment=augment)


@functools.cache
def student_kernel(step: ModuleType, has_pairs: bool) -> BlockKernel:
    new_augmenter, augment = student_augmenter(step, has_pairs)
    return BlockKernel(_run_chains, _step=step, _new_augmenter=new_augmenter, _augment=augment)


@inline
def _no_augmenter(arena: Arena, latent: tuple[()], d: int, item: int, block: int) -> tuple[Grid, tuple[()]]:
    return zeros(arena, 0, 0, zero_lanes(LANES)), ()


@inline
def _augment_nothing(
    state: State, chains: Chains, model: Any, augmenter: Any, centres: Grid, gain: float, keep: bool
) -> State:
    return state


@glue
def _augmenter(
    arena: Arena, missing: tuple[MissingCells, RarePairs], d: int, item: int, block: int
) -> tuple[Grid, Any]:
    imputer = new_imputer(arena, missing[0], d)
    mover = new_pair_mover(arena, missing[1], grid_of(missing[1].products), d)
    return part(imputer.mean, 0, 2, d), (imputer, mover)


def _augment_rows(
    state: State, chains: Chains, model: Any, augmenter: Any, centres: Grid, gain: float, keep: bool
) -> State:
    imputer, mover = augmenter
    state = draw_mean(state, chains, centres, imputer.roots, imputer.normals, imputer.mean)
    if mover.pairs.rows:
        state = _move_pairs(state, chains, model, mover, row_of(imputer.mean, 1))
    return impute(state, chains, imputer, centres)


def _run_chains(
    first: int, last: int, key: Key, schedule: Schedule, problem: Problem, states: States, out: Outputs
) -> None:
    """A block is eight chains, and blocks are dealt in order to the data sets."""
    as_written()
    total, kept, d, _ = out.covariances.shape
    is_augmented = len(problem.latent) > 0
    for block in range(first, last):
        arena, zero = new_arena(), zero_lanes(LANES)
        item, chain = block * LANES * len(problem.counts) // total, block * LANES
        counts, units = row_of(grid_of(problem.counts), item), row_of(grid_of(problem.units), item)
        chains = new_chains(arena, grid_of(problem.bounds), counts, problem.callback, states, block)
        model = _step.new_model(arena, problem.parameters, item, chains)
        record, augmenter = _new_augmenter(arena, problem.latent, d, item, block)
        levels, covariance, pivots = level_count(chains), chains.covariance, zeros(arena, 1, d, zero)
        centres = part(of_block(states.centres, block), 0, states.centres.shape[1] // (LANES * d), d)
        places = entry_places(arena, covariance, d, True)
        for iteration in range(schedule.start, schedule.stop):
            state = start_segment(key, block, iteration)
            is_stale = is_augmented or iteration == schedule.start
            state, accepted = _step.move(state, chains, model, schedule.leapfrog_steps, is_stale)
            gain = 0.0  # at which an augmenter tunes its own moves
            if iteration < schedule.warmup:
                gain = 1 / math.sqrt(iteration + 4)
                tune(chains.hamiltonian, accepted - schedule.acceptance, iteration, schedule.warmup)
            draw, phase = divmod(iteration - schedule.warmup, schedule.thin)
            keep, draw = draw >= 0 and phase == schedule.thin - 1, draw + schedule.first_draw
            for sweep in range(schedule.sweeps if keep or is_augmented else 0):
                state, is_kept = _step.draw(state, chains, model), keep and sweep == schedule.sweeps - 1
                if is_kept:
                    gram(chains.factor, d, covariance)
                    for i in range(d):
                        pivots[i] = chains.factor[i, i]
                        for j in range(i, d):
                            covariance[i, j] *= units[i] * units[j]
                    matrices = part(grid_of(out.covariances), draw * d * d, total, kept * d * d)
                    store_matrices(covariance, d, True, places, matrices, chain)
                    store(pivots, part(grid_of(out.pivots), draw * d, total, kept * d), chain, 1)
                state = _augment(state, chains, model, augmenter, centres, gain, is_kept)
            if keep and is_augmented:
                records = part(grid_of(out.records), draw * record.size, total, kept * record.size)
                store(record, records, chain, 1)
        for i in range(levels * d):
            scatter = of_level(chains, chains.scatters, i // d)
            copy(scatter, i % d * scatter.columns, d, of_block(states.scatters, block), i * d)
        release(arena)


@subroutine
def new_chains(arena: Arena, bounds: Grid, counts: Grid, callback: int, states: States, block: int) -> Chains:
    as_written()
    d, zero, position = counts.size, zero_lanes(LANES), of_block(states.positions, block)
    identity = square(arena, d, zero)

    def matrix() -> Grid:
        return square(arena, d, zero)

    def vector() -> Grid:
        return zeros(arena, 1, position.size, zero)

    log_step_size, mass = of_block(states.log_step_sizes, block), of_block(states.masses, block)
    chains = Chains(
        d,
        bounds,
        counts,
        position,
        Hamiltonian(
            log_step_size, mass, zeros(arena, 1, 1, zero), vector(), vector(), vector(), vector(), vector()
        ),
        callback,
        row_of(grid_of(states.faults), block),
        zeros(arena, bounds.size - 1, identity.size, zero),
        identity,
        matrix(),
        matrix(),
        matrix(),
        matrix(),
        matrix(),
        matrix(),
        matrix(),
        new_noise(arena, 1, d, 2 * d, False, zero),
    )
    for i in range(level_count(chains) * d):
        scatter = of_level(chains, chains.scatters, i // d)
        copy(of_block(states.scatters, block), i * d, d, scatter, i % d * scatter.columns)
    return chains
