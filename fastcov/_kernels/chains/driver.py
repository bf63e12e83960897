"""The loop that every model shares: move, tune, draw, impute, store."""

import functools
from types import ModuleType
from typing import Any

import numpy as np

from ..bartlett import new_noise
from ..bits import Key, State, start_block
from ..blocks import BlockKernel
from ..compilation import as_written, inline, subroutine
from ..memory import Arena, Grid, copy, grid_of, new_arena, part, release, seen_as, zeros
from ..simd import LANES, zero_lanes
from ..transfer import entry_places, load, store, store_matrices
from ..triangular import gram, rectangle, square
from .hamiltonian import TRAJECTORY_ROWS, tune
from .imputation import Gaps, impute, new_scratch
from .workspace import Chains

# Bound for each kernel by `chain_kernel`.
_move: Any = None
_factor: Any = None
_impute: Any = None


@functools.cache
def chain_kernel(model: ModuleType, has_gaps: bool) -> BlockKernel:
    return BlockKernel(
        _run_chains, _move=model.move, _factor=model.factor, _impute=impute if has_gaps else _no_gaps
    )


@inline
def _no_gaps(state: State, chains: Chains, gaps: Gaps) -> State:
    return state


def _run_chains(
    first: int,
    last: int,
    key: Key,
    start: int,
    stop: int,
    warmup: int,
    thin: int,
    steps: int,
    acceptance: float,
    rank: int,
    callback: int,
    counts: np.ndarray,
    numbers: np.ndarray,
    constants: np.ndarray,
    units: np.ndarray,
    rows: np.ndarray,
    patterns: np.ndarray,
    known: np.ndarray,
    weight: float,
    positions: np.ndarray,
    curvatures: np.ndarray,
    moments: np.ndarray,
    faults: np.ndarray,
    pivots: np.ndarray,
    centres: np.ndarray,
    draws: np.ndarray,
) -> None:
    """Run iterations start to stop. A block is eight chains, and blocks are dealt in order to the data sets.

    counts, numbers, constants and units have a row for each data set. rows to weight are those of `Gaps`.
    positions, curvatures and moments (the scatter, then the centre) hold each block's state, lanes last.
    Kept iterations go to draws (chain, draw, d, d), the diagonals of their Cholesky factors to pivots
    (chain, draw, d), and if there are gaps, the centres likewise.
    """
    as_written()
    arena, zero = new_arena(), zero_lanes(LANES)
    total, kept, d, _ = draws.shape
    size, has_gaps = positions.shape[1], len(patterns) > 0
    scratch = _new_chains(arena, d, size, rank, callback)
    squares, vectors = new_scratch(arena, d if has_gaps else 1)
    covariance = square(arena, d, zero)
    places = entry_places(arena, covariance, d, True)
    for block in range(first, last):
        item, chain = block * LANES * len(counts) // total, block * LANES
        saved = _row(seen_as(grid_of(moments), zero), block)
        chains = Chains(
            counts[item],
            _row(grid_of(numbers), item),
            _row(seen_as(grid_of(positions), zero), block),
            _row(seen_as(grid_of(curvatures), zero), block),
            _row(grid_of(faults), block),
            *scratch,
        )
        centre = part(saved, d * d, 1, d)
        gaps = Gaps(grid_of(rows), grid_of(patterns), grid_of(known), weight, centre, squares, vectors)
        for k in range(4):
            load(part(grid_of(constants), (4 * item + k) * d * d, 1, d * d), 0, 1, d, chains.constants[k])
        for i in range(d):
            copy(saved, i * d, d, chains.scatter, i * chains.scatter.columns)
        for iteration in range(start, stop):
            state = start_block(key, block << 36 | iteration)
            state, accepted = _move(state, chains, steps, has_gaps or iteration == start)
            if iteration < warmup:
                tune(chains, accepted - acceptance, iteration, warmup)
            draw, phase = divmod(iteration - warmup, thin)
            keep = draw >= 0 and phase == thin - 1
            if keep or has_gaps:
                state = _factor(state, chains)
            if keep:
                gram(chains.work[0], d, covariance)
                diagonal = part(chains.vectors, 0, 1, d)
                for i in range(d):
                    diagonal[i] = chains.work[0][i, i]
                    for j in range(i, d):
                        covariance[i, j] *= units[item, i] * units[item, j]
                out = part(grid_of(draws), draw * d * d, total, kept * d * d)
                store_matrices(covariance, d, True, places, out, chain)
                store(diagonal, part(grid_of(pivots), draw * d, total, kept * d), chain, 1)
                if has_gaps:
                    store(centre, part(grid_of(centres), draw * d, total, kept * d), chain, 1)
            state = _impute(state, chains, gaps)
        for i in range(d):
            copy(chains.scatter, i * chains.scatter.columns, d, saved, i * d)
    release(arena)


@inline
def _row(grid: Grid, index: int) -> Grid:
    return part(grid, index * grid.columns, 1, grid.columns)


@subroutine
def _new_chains(arena: Arena, d: int, size: int, rank: int, callback: int) -> tuple[Any, ...]:
    """The fields of `Chains` that every block can share."""
    as_written()
    zero = zero_lanes(LANES)

    def new() -> Grid:
        return square(arena, d, zero)

    def tall() -> Grid:
        return rectangle(arena, d, rank, zero)

    return (
        d,
        callback,
        (new(), new(), new(), new()),
        new(),
        zeros(arena, 1, size + 1, zero),
        zeros(arena, TRAJECTORY_ROWS, size, zero),
        new(),
        (new(), new(), new(), new(), new()),
        (new(), new(), new()),
        (tall(), tall(), tall()),
        rectangle(arena, rank, d, zero),
        zeros(arena, 2, d + 1, zero),
        new_noise(arena, 1, d, 2 * d, False, zero),
        zeros(arena, LANES, d * d, 0.0),
    )
