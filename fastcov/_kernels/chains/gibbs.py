"""The Gibbs sampler for the Huang-Wand prior.

The state is the diagonal b = 2 nu / a of the conditional prior scale. With P the precision, one sweep is

    Sigma | b ~ IW(df, S + diag b),    b_k | Sigma = chi2(nu + d) / (P_kk + offset_k),

where offset_k = 1 / (nu A_k^2). The random numbers do not depend on the state, so they are made in bulk.
A block is a group of chains. A chain runs in segments, each with its own stream, so it can pause.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..base.blocks import BlockKernel
from ..base.compilation import as_written, glue
from ..base.memory import Grid, grid_of, new_arena, part, release, zeros
from ..base.simd import LANES, sqrt, zero_lanes
from ..base.tracing import Traced, call, either, traced, unpack
from ..linalg import unrolled
from ..linalg.transfer import entry_places, load, store, store_matrices
from ..linalg.triangular import cholesky, gram, row_norm_squared, solve, square
from ..random.bartlett import (
    Noise,
    bartlett_matrix,
    bartlett_triangle,
    draw_round,
    group_width,
    new_noise,
    set_df,
)
from ..random.bits import Key, start_segment
from ..random.variates import set_chi_df

# Bound for each kernel by `gibbs_kernel`.
_WIDTH = LANES
_sweep: Any = None


class _Chains(NamedTuple):
    scatter: Grid
    offsets: Grid
    units: Grid  # a draw is written in the caller's units
    state: Grid


def chains_in_block(d: int, chains: int) -> int:
    """A few chains are faster in twos, on several threads, than in one half-empty vector."""
    return min(group_width(d), 2 if chains < LANES else LANES)


def sweeps_in_segment(d: int, chains: int) -> int:
    return max(1, 1024 // (d * (d + 1) * chains_in_block(d, chains) // 2 + 1))


def gibbs_kernel(d: int, chains: int) -> BlockKernel:
    return _kernel(
        chains_in_block(d, chains), traced(_sweep_small, d) if unrolled.is_small(d) else _sweep_matrices
    )


@functools.cache
def _kernel(width: int, sweep: Any) -> BlockKernel:
    return BlockKernel(_run_chains, _WIDTH=width, _sweep=sweep)


def _run_chains(
    first: int,
    last: int,
    key: Key,
    segment_size: int,
    start: int,
    stop: int,
    warmup: int,
    thin: int,
    state_df: float,
    df: np.ndarray,
    scatters: np.ndarray,
    offsets: np.ndarray,
    units: np.ndarray,
    states: np.ndarray,
    trace: np.ndarray,
    draws: np.ndarray,
) -> None:
    """Run sweeps start to stop, from `states` and back into it. `start` begins a segment.

    A row of `states` is a chain's b, then the sum of its b since the last kept sweep. At a kept sweep, the
    start of that row goes to trace (chain, d or 2d, draw) and the matrix to draws (chain, draw, d, d).
    The chains are dealt evenly and in order to the data sets in df, scatters, offsets and units.
    A chain that fails ends in NaN.
    """
    as_written()
    arena, zero = new_arena(), zero_lanes(_WIDTH)
    total, kept, d, _ = draws.shape
    repeats = total // scatters.shape[0]
    noise = new_noise(arena, segment_size, d, 2 * d, False, zero)
    state_and_sum = zeros(arena, 1, 2 * d, zero)
    recorded, sums = part(state_and_sum, 0, 1, trace.shape[1]), part(state_and_sum, d, 1, d)
    chains = _Chains(
        square(arena, d, zero),
        zeros(arena, 1, d, zero),
        zeros(arena, 1, d, zero),
        part(state_and_sum, 0, 1, d),
    )
    work = square(arena, d, zero), square(arena, d, zero), square(arena, d, zero), square(arena, d, zero)
    places, lane_df = entry_places(arena, work[0], d, True), zeros(arena, 1, 1, zero)
    for block in range(first, last):
        chain = block * _WIDTH
        load(grid_of(scatters), chain, repeats, d, chains.scatter)
        load(grid_of(offsets), chain, repeats, d, chains.offsets)
        load(grid_of(units), chain, repeats, d, chains.units)
        load(grid_of(df), chain, repeats, 1, lane_df)
        # Spare lanes copy this block's own chains, since another thread may be writing the others.
        own_states = part(grid_of(states), chain * 2 * d, min(_WIDTH, total - chain), 2 * d)
        load(own_states, 0, 1, 2 * d, state_and_sum)
        for step in range(segment_size):
            set_df(noise, step, d, lane_df[0], True)
            for k in range(d):
                set_chi_df(noise.table, (2 * step + 1) * d + k, zero + state_df)
        draw = max(0, start - warmup) // thin
        for begin in range(start, stop, segment_size):
            draw_round(start_segment(key, block, begin // segment_size), noise)
            for step in range(min(segment_size, stop - begin)):
                keep = begin + step + 1 == warmup + (draw + 1) * thin
                _sweep(noise, step, chains, keep, work)
                if thin > 1 and begin + step >= warmup:
                    for k in range(d):
                        sums[k] += chains.state[k]
                if keep:
                    store(recorded, part(grid_of(trace), draw, total, recorded.size * kept), chain, kept)
                    for k in range(d):
                        sums[k] = zero
                    out = part(grid_of(draws), draw * d * d, total, kept * d * d)
                    store_matrices(work[0], d, True, places, out, chain)
                    draw += 1
        store(state_and_sum, grid_of(states), chain, 1)
    release(arena)


def _sweep_small(d: int, noise: Traced, step: Traced, chains: Traced, keep: Traced, work: Traced) -> None:
    """One sweep. If `keep`, the draw is left in work[0].

    The scale is U' diag(pivots) U, so that no square root lies on the way from one pivot to the next.
    """
    scale, state = unrolled.load(chains.scatter, d), chains.state
    pivots, unit = unrolled.unit_cholesky(scale | {(k, k): scale[k, k] + state[k] for k in range(d)})
    reciprocals = [1.0 / call(sqrt, pivot) for pivot in pivots]
    bartlett = bartlett_triangle(noise, step, d)
    factor = unrolled.solve(unit, {(i, j): x * reciprocals[i] for (i, j), x in bartlett.items()})
    for k in range(d):
        chi = noise.chi[step, d + k]
        state[k] = chi * chi / (unrolled.row_norm_squared(factor, k, d) + chains.offsets[k])

    def make_draw() -> dict[Any, Traced]:
        root = {(i, j): x * (pivots[i] * reciprocals[i]) * chains.units[j] for (i, j), x in unit.items()}
        draw = unpack(work)[0]
        for place, entry in unrolled.gram(unrolled.solve(bartlett, root)).items():
            draw[place] = entry
        return {}

    either(keep, make_draw, dict)


@glue
def _sweep_matrices(noise: Noise, step: int, chains: _Chains, keep: bool, work: tuple[Grid, ...]) -> None:
    d, scatter = chains.state.size, chains.scatter
    draw, scale, bartlett, factor = work
    for k in range(d):  # the first row of `draw` keeps the diagonal while the state is added to it
        draw[0, k] = scatter[k, k]
        scatter[k, k] += chains.state[k]
    cholesky(scatter, d, scale)
    bartlett_matrix(noise, step, d, bartlett)
    solve(scale, bartlett, d, factor)
    for k in range(d):
        scatter[k, k] = draw[0, k]
        chi = noise.chi[step, d + k]
        chains.state[k] = chi * chi / (row_norm_squared(factor, k, d) + chains.offsets[k])
    if keep:
        for i in range(d):
            for j in range(i, d):
                scale[i, j] *= chains.units[j]
        solve(bartlett, scale, d, factor)
        gram(factor, d, draw)
