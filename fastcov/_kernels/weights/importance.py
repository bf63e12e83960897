"""Weighted Monte Carlo, fused: make a round of draws, weigh it and add it to the sums, with no draw stored.

A round passes through *stages*: one for its noise, `weigh`, and those that the prior or a function needs.

The proposal is IW(df, R'R). The target is an inverse-Wishart kernel with scale D, times the factor
prod_k (P_kk + offset_k)^-power of the Huang-Wand prior, where P is the precision. In terms of the Bartlett
matrix U, with G G' = R^-T D R^-1, and up to a constant that the caller adds:

    log w = df_gap sum_i log U_ii - (|G'U|^2 - |U|^2) / 2 - power sum_k log(|row k of R^-1 U|^2 + offset_k)
"""

import functools
import operator
from typing import Any

import numpy as np

from ..base.blocks import BlockKernel
from ..base.compilation import as_written, glue, inline, subroutine
from ..base.elementary import log
from ..base.memory import STRIP, Arena, Grid, grid_of, lanes_in, new_arena, part, release, seen_as, zeros
from ..base.simd import (
    LANES,
    Real,
    at_least,
    false_lanes,
    fma,
    lowest_set_bit,
    spread_like,
    zero_lanes,
)
from ..base.stages import stage_caller
from ..base.tracing import Traced, call, either, traced
from ..linalg import unrolled
from ..linalg.transfer import load
from ..linalg.triangular import gram, multiply, row_norm_squared, solve, square
from ..random.bartlett import (
    Blocks,
    bartlett_matrix,
    bartlett_triangle,
    blocks_of,
    draw_round,
    group_width,
    new_noise,
    set_df,
)
from ..random.bits import Key, save_state, saved_state, start_block
from ..random.sobol import LARGEST_BLOCK, SCRAMBLED_ROWS, Points, fill_from_points, scramble
from .callback import spare_floats, visit
from .logsumexp import NO_SHIFT, accumulate, close_record, in_strips, largest_of, new_sums, padded
from .rounds import Numbers, Place, Problem, Round, stage_kinds, stage_of
from .separable import weigh_sds

# A first pivot below this makes the square of a draw overflow. Under a target, its weight is nil either way.
_SMALLEST_PIVOT = 1e-70

# Bound for each kernel or stage.
_WIDTH = LANES
_call_stage: Any = None
_weigh_group: Any = None


def importance_blocks(d: int, is_sobol: bool) -> Blocks:
    """Sobol points come in rounds of whole strips, and in blocks of a power of two."""
    if not is_sobol:
        return blocks_of(d, 256, 8) if d <= 16 else blocks_of(d, 64, 32)
    groups = 64 if d <= 3 else 32 if d <= 5 else 16 if d <= 8 else 8 if d <= 16 else 4
    return Blocks(groups, groups, LARGEST_BLOCK if d <= 16 else 256)


def importance_kernel(d: int) -> BlockKernel:
    return _kernel(group_width(d))


@functools.cache
def _kernel(width: int) -> BlockKernel:
    return BlockKernel(_weigh_blocks, grain=2, _WIDTH=width, _call_stage=stage_caller(stage_kinds(width)))


@functools.cache
def stages_of(d: int, is_sobol: bool, is_weighed: bool, has_terms: bool, needs_matrices: bool) -> list[Any]:
    width = group_width(d)
    weigh_group = (
        traced(_weigh_small if is_weighed else _draw_small, d) if unrolled.is_small(d) else _weigh_matrices
    )
    return [
        stage_of(_sobol_noise if is_sobol else _random_noise, width),
        stage_of(_weigh_round, width, _weigh_group=weigh_group),
        *([stage_of(weigh_sds, width)] if has_terms else []),
        *([stage_of(visit, width)] if needs_matrices else []),
    ]


def _weigh_blocks(
    first: int,
    last: int,
    key: Key,
    groups: int,
    blocks: np.ndarray,
    stages: np.ndarray,
    numbers: Numbers,
    columns: np.ndarray,
    matrices: np.ndarray,
    table: np.ndarray,
    scaling: np.ndarray,
    threshold: float,
    records: np.ndarray,
    tails: np.ndarray,
    tail_sizes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Block b leaves its sums in records[b], its log weights >= threshold in tails[b], and draws in out[b].

    blocks[b] holds the number of its streams, that of its first draw, and its count of draws. `columns` holds
    the offsets and then the terms, and `matrices` stacks the rest of the `Problem`. `table` and `out` may be
    empty.
    """
    as_written()
    arena, zero = new_arena(), zero_lanes(_WIDTH)
    d, block_size, draws, stack = matrices.shape[1], tails.shape[1], groups * _WIDTH, grid_of(matrices)
    noise = new_noise(arena, groups, d, d, True, zero)
    set_df(noise, 0, d, zero + numbers.df, numbers.is_inverse)
    problem = Problem(
        part(grid_of(columns), 0, 1, d),
        part(grid_of(columns), d, d, columns.size // d - 1),
        _in_every_lane(arena, stack, 0, d, zero),
        _in_every_lane(arena, stack, 1, d, zero),
        _in_every_lane(arena, stack, 2, d, zero),
    )
    size, triangle = scaling.shape[1], d * (d + 1) // 2
    first_strips = part(in_strips(arena, min(table.size, triangle) * STRIP), 0, triangle, 1)
    entries, log_weights = padded(arena, groups, triangle, zero), in_strips(arena, draws)
    values = padded(arena, groups, size, zero) if numbers.function else entries
    this = Round(
        numbers,
        problem,
        seen_as(in_strips(arena, 4 * LANES), zero_lanes(LANES)),
        Points(grid_of(table), zeros(arena, np.intp(SCRAMBLED_ROWS), table.shape[1], 0.0), first_strips),
        noise,
        entries,
        log_weights,
        part(values, 0, groups, size),
        (square(arena, d, zero), square(arena, d, zero), square(arena, d, zero)),
        in_strips(arena, 2 * STRIP * log_weights.size),
        seen_as(in_strips(arena, spare_floats(d, draws, max(1, size))), 0.0),
    )
    sums = new_sums(arena, grid_of(scaling), zero)
    for block in range(first, last):
        save_state(start_block(key, blocks[block, 0]), this.state)
        shift, tail_size, wanted = NO_SHIFT, 0, blocks[block, 2]
        tail = part(grid_of(tails), block * block_size, 1, block_size)
        for start in range(0, wanted, draws):
            place = Place(blocks[block, 1] + start, start, min(wanted - start, draws))
            rows = part(grid_of(out), (block * block_size + start) * d * d, out.size, d * d)
            for k in range(stages.size):
                _call_stage(stages[k], (this, place, rows))
            largest = largest_of(log_weights, place.draws)
            if largest >= threshold:
                tail_size = _keep_tail(log_weights, place.draws, threshold, tail, tail_size)
            shift = accumulate(log_weights, largest, this.values, shift, sums)
        close_record(shift, sums, grid_of(records), block)
        tail_sizes[block] = tail_size
    release(arena)


def _random_noise(this: Round, place: Place, out: Grid) -> None:
    as_written()
    save_state(draw_round(saved_state(this.state), this.noise), this.state)
    for k in range(this.log_weights.size):
        this.log_weights[k] = zero_lanes(STRIP)


def _sobol_noise(this: Round, place: Place, out: Grid) -> None:
    as_written()
    if not place.start:
        scramble(saved_state(this.state), this.points, place.first)
    fill_from_points(this.points, place.first, this.noise, this.scratch, this.log_weights)


def _weigh_round(this: Round, place: Place, out: Grid) -> None:
    """Each group leaves in the scratch the product of those U_ii that its log weight has yet to count."""
    as_written()
    numbers, chi, log_weights = this.numbers, this.noise.chi, this.log_weights
    vectors, pivots = seen_as(log_weights, chi[0]), seen_as(this.scratch, chi[0])
    for group in range(chi.rows):
        chi[group, 0] = at_least(chi[group, 0], _SMALLEST_PIVOT if numbers.is_weighed else 0.0)
        _weigh_group(this, group, vectors, pivots)
    for k in range(log_weights.size if numbers.is_weighed else 0):
        log_weights[k] = fma(numbers.df_gap, log(this.scratch[k]), log_weights[k])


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


def _draw_small(d: int, this: Traced, group: Traced, log_weights: Traced, pivots: Traced) -> None:
    factors = bartlett_triangle(this.noise, group, d), unrolled.load(this.problem.proposal, d)
    factor = either(
        this.numbers.is_inverse, lambda: unrolled.solve(*factors), lambda: unrolled.multiply(*factors)
    )
    _store_entries(factor, this.entries, group)


def _store_entries(factor: unrolled.Triangle, entries: Traced, group: Traced) -> None:
    for k, entry in enumerate(unrolled.gram(factor).values()):
        entries[group, k] = entry


def _weigh_small(d: int, this: Traced, group: Traced, log_weights: Traced, pivots: Traced) -> None:
    power, problem, bartlett = this.numbers.power, this.problem, bartlett_triangle(this.noise, group, d)
    _store_entries(unrolled.solve(bartlett, unrolled.load(problem.proposal, d)), this.entries, group)
    target = unrolled.multiply(unrolled.load(problem.target, d), bartlett)
    of_target, of_proposal = (unrolled.dot((x, x) for x in each.values()) for each in (target, bartlett))
    pivots[group] = functools.reduce(operator.mul, (bartlett[i, i] for i in range(d)))
    log_weights[group] = call(fma, of_target - of_proposal, -0.5, log_weights[group])

    def weigh_by_prior() -> dict[Any, Traced]:
        factor = unrolled.multiply(unrolled.load(problem.inverse, d), bartlett)
        for i in range(d):
            term = call(log, unrolled.row_norm_squared(factor, i, d) + problem.offsets[i])
            log_weights[group] -= term * power
        return {}

    either(power, weigh_by_prior, dict)


@glue
def _weigh_matrices(this: Round, group: int, log_weights: Grid, pivots: Grid) -> None:
    numbers, problem, d = this.numbers, this.problem, this.noise.chi.columns
    bartlett, factor, draw = this.work
    bartlett_matrix(this.noise, group, d, bartlett)
    if numbers.is_inverse:
        solve(bartlett, problem.proposal, d, factor)
    else:
        multiply(bartlett, problem.proposal, d, factor)
    gram(factor, d, draw)
    log_weight, place = log_weights[group], 0
    for i in range(d):
        for j in range(i, d):
            this.entries[group, place] = draw[i, j]
            place += 1
    if numbers.is_weighed:
        multiply(problem.target, bartlett, d, factor)
        for i in range(d):
            excess = row_norm_squared(factor, i, d) - row_norm_squared(bartlett, i, d)
            log_weight += fma(numbers.df_gap, log(bartlett[i, i]), -0.5 * excess)
    if numbers.power:
        multiply(problem.inverse, bartlett, d, factor)
        for i in range(d):
            log_weight -= numbers.power * log(row_norm_squared(factor, i, d) + problem.offsets[i])
    log_weights[group], pivots[group] = log_weight, spread_like(1.0, log_weight)
