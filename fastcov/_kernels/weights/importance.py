"""Importance sampling, fused: draw from an inverse Wishart, weigh and accumulate, with no draw stored.

The proposal is IW(df, R'R). The target is an inverse-Wishart kernel with scale D, times the factor
prod_k (P_kk + offset_k)^-power of the Huang-Wand prior, where P is the precision. In terms of the Bartlett
matrix U, with G G' = R^-T D R^-1, and up to a constant that the caller adds:

    log w = df_gap sum_i log U_ii - (|G'U|^2 - |U|^2) / 2 - power sum_k log(|row k of R^-1 U|^2 + offset_k)
"""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from ..base.blocks import BlockKernel
from ..base.compilation import as_written, bind, glue, inline, subroutine
from ..base.elementary import log
from ..base.memory import Arena, Grid, grid_of, lanes_in, new_arena, part, release, seen_as
from ..base.simd import LANES, Real, at_least, false_lanes, fma, lowest_set_bit, spread_like, zero_lanes
from ..base.tracing import Traced, call, either, traced
from ..linalg import unrolled
from ..linalg.transfer import load
from ..linalg.triangular import gram, multiply, row_norm_squared, solve, square
from ..random.bartlett import (
    Blocks,
    Noise,
    bartlett_matrix,
    bartlett_triangle,
    blocks_of,
    draw_round,
    group_width,
    new_noise,
    set_df,
)
from ..random.bits import Key, start_block
from .logsumexp import NO_SHIFT, accumulate, close_record, in_strips, largest_of, new_sums

# A first pivot below this makes the square of a draw overflow. Its weight is nil either way.
_SMALLEST_PIVOT = 1e-70

# Bound for each kernel by `importance_kernel`.
_WIDTH = LANES
_weigh_round: Any = None
_weigh_group: Any = None


class _Problem(NamedTuple):
    df_gap: float
    power: float
    offsets: Grid
    proposal: Grid  # R
    target: Grid  # G'
    inverse: Grid  # R^-1
    centre: Grid  # values are summed as distances from it, so that their variance does not cancel


class _Weighed(NamedTuple):
    """A round of draws, with an element or a row for each group."""

    values: Grid
    log_weights: Grid
    pivots: Grid  # the product of those U_ii that the log weight has yet to count


def importance_blocks(d: int) -> Blocks:
    return blocks_of(d, 256, 8) if d <= 16 else blocks_of(d, 64, 32)


def importance_kernel(d: int) -> BlockKernel:
    return _kernel(group_width(d), traced(_weigh_small, d) if unrolled.is_small(d) else _weigh_matrices)


@functools.cache
def _kernel(width: int, weigh_group: Any) -> BlockKernel:
    weigh_round = subroutine(bind(_weigh_groups, _weigh_group=weigh_group))
    return BlockKernel(_weigh_blocks, grain=2, _WIDTH=width, _weigh_round=weigh_round)


def _weigh_blocks(
    first: int,
    last: int,
    key: Key,
    groups: int,
    skipped_blocks: int,
    draws: int,
    df: float,
    df_gap: float,
    power: float,
    offsets: np.ndarray,
    matrices: np.ndarray,
    threshold: float,
    records: np.ndarray,
    tails: np.ndarray,
    tail_sizes: np.ndarray,
) -> None:
    """Block skipped_blocks + b leaves its sums in records[b], and its log weights >= threshold in tails[b].

    `matrices` stacks R, G', R^-1 and the centre. The values summed are the upper triangle, row by row.
    """
    as_written()
    arena, zero = new_arena(), zero_lanes(_WIDTH)
    d, block_size, stack = offsets.size, tails.shape[1], grid_of(matrices)
    noise = new_noise(arena, groups, d, d, True, zero)
    set_df(noise, 0, d, zero + df, True)
    problem = _Problem(
        df_gap,
        power,
        grid_of(offsets),
        _in_every_lane(arena, stack, 0, d, zero),
        _in_every_lane(arena, stack, 1, d, zero),
        _in_every_lane(arena, stack, 2, d, zero),
        _in_every_lane(arena, stack, 3, d, zero),
    )
    work = square(arena, d, zero), square(arena, d, zero), square(arena, d, zero)
    log_weights, pivots = in_strips(arena, groups * _WIDTH), in_strips(arena, groups * _WIDTH)
    values, sums = new_sums(arena, groups, d * (d + 1) // 2, zero)
    weighed = _Weighed(values, seen_as(log_weights, zero), seen_as(pivots, zero))
    for block in range(first - skipped_blocks, last - skipped_blocks):
        state = start_block(key, skipped_blocks + block)
        shift, tail_size = NO_SHIFT, 0
        tail = part(grid_of(tails), block * block_size, 1, block_size)
        wanted = min(block_size, draws - (skipped_blocks + block) * block_size)
        for left in range(wanted, 0, -groups * _WIDTH):
            state = draw_round(state, noise)
            _weigh_round(noise, problem, work, weighed)
            _add_logs(pivots, df_gap, log_weights)
            count = min(left, groups * _WIDTH)
            largest = largest_of(log_weights, count)
            if largest >= threshold:
                tail_size = _keep_tail(log_weights, count, threshold, tail, tail_size)
            shift = accumulate(log_weights, largest, values, shift, sums)
        close_record(shift, sums, grid_of(records), block)
        tail_sizes[block] = tail_size
    release(arena)


def _weigh_groups(noise: Noise, problem: _Problem, work: tuple[Grid, ...], weighed: _Weighed) -> None:
    """Compiled apart from the loop over blocks, so that its constants stay in registers."""
    as_written()
    for group in range(noise.chi.rows):
        noise.chi[group, 0] = at_least(noise.chi[group, 0], _SMALLEST_PIVOT)
        _weigh_group(noise, group, problem, work, weighed)


@subroutine
def _add_logs(pivots: Grid, df_gap: float, log_weights: Grid) -> None:
    as_written()
    for k in range(pivots.size):
        log_weights[k] = fma(df_gap, log(pivots[k]), log_weights[k])


@subroutine
def _in_every_lane(arena: Arena, stack: Grid, index: int, d: int, zero: Real) -> Grid:
    matrix = square(arena, d, zero)
    load(part(stack, index * d * d, 1, d * d), 0, 1, d, matrix)
    return matrix


@inline
def _keep_tail(log_weights: Grid, count: int, threshold: float, tail: Grid, size: int) -> int:
    floats = seen_as(log_weights, 0.0)
    for k in range(log_weights.size):
        flags = false_lanes(log_weights[k] < threshold)
        while flags:
            place = k * lanes_in(log_weights) + lowest_set_bit(flags)
            if place < count:
                tail[size] = floats[place]
                size += 1
            flags &= flags - np.uint64(1)
    return size


def _weigh_small(
    d: int, noise: Traced, group: Traced, problem: Traced, work: Traced, weighed: Traced
) -> None:
    values, log_weights = weighed.values, weighed.log_weights
    bartlett = bartlett_triangle(noise, group, d)
    draw = unrolled.gram(unrolled.solve(bartlett, unrolled.load(problem.proposal, d)))
    for k, place in enumerate(draw):
        values[group, k] = draw[place] - problem.centre[place]
    target = unrolled.multiply(unrolled.load(problem.target, d), bartlett)
    of_target, of_proposal = (unrolled.dot((x, x) for x in each.values()) for each in (target, bartlett))
    weighed.pivots[group] = functools.reduce(operator.mul, (bartlett[i, i] for i in range(d)))
    log_weights[group] = (of_target - of_proposal) * -0.5

    def weigh_by_prior() -> dict[Any, Traced]:
        factor = unrolled.multiply(unrolled.load(problem.inverse, d), bartlett)
        for i in range(d):
            term = call(log, unrolled.row_norm_squared(factor, i, d) + problem.offsets[i])
            log_weights[group] -= term * problem.power
        return {}

    either(problem.power, weigh_by_prior, dict)


@glue
def _weigh_matrices(
    noise: Noise, group: int, problem: _Problem, work: tuple[Grid, ...], weighed: _Weighed
) -> None:
    d = noise.chi.columns
    bartlett, factor, draw = work
    bartlett_matrix(noise, group, d, bartlett)
    solve(bartlett, problem.proposal, d, factor)
    gram(factor, d, draw)
    multiply(problem.target, bartlett, d, factor)
    log_weight, place = spread_like(0.0, bartlett[0]), 0
    for i in range(d):
        excess = row_norm_squared(factor, i, d) - row_norm_squared(bartlett, i, d)
        log_weight += fma(problem.df_gap, log(bartlett[i, i]), -0.5 * excess)
        for j in range(i, d):
            weighed.values[group, place] = draw[i, j] - problem.centre[i, j]
            place += 1
    if problem.power:
        multiply(problem.inverse, bartlett, d, factor)
        for i in range(d):
            log_weight -= problem.power * log(row_norm_squared(factor, i, d) + problem.offsets[i])
    weighed.log_weights[group], weighed.pivots[group] = log_weight, spread_like(1.0, log_weight)
