"""Wishart and inverse-Wishart draws, written to an array."""

import functools
from typing import Any

import numpy as np

from . import pair, unrolled
from .bartlett import (
    Blocks,
    Noise,
    bartlett_matrix,
    bartlett_pair,
    bartlett_triangle,
    blocks_of,
    draw_round,
    group_width,
    new_noise,
    set_df,
)
from .bits import Key, start_block
from .blocks import BlockKernel
from .compilation import as_written, glue, inline
from .memory import Grid, copy, grid_of, new_arena, part, prefetch, release, store_across_rows, zeros
from .simd import LANES, spread_like, zero_lanes
from .tracing import Traced, call, either, traced
from .transfer import entry_places, load, store_matrices
from .triangular import gram, multiply, solve, square

_ROWS_AHEAD = 256  # a round, so that the output arrives while its random numbers are made

# Bound for each kernel by `draw_kernel`.
_WIDTH = LANES
_write_group: Any = None


def draw_blocks(d: int) -> Blocks:
    return blocks_of(d, 64, 4) if d <= 6 else blocks_of(d, 40, 6 if d <= 16 else 1)


def draw_kernel(d: int) -> BlockKernel:
    if d > 2 and unrolled.is_small(d):
        return _kernel(LANES, traced(_write_small, d))
    return _kernel(group_width(d), _write_pairs if d == 2 else _write_matrices)


@functools.cache
def _kernel(width: int, write_group: Any) -> BlockKernel:
    return BlockKernel(_fill_blocks, _WIDTH=width, _write_group=write_group)


def _fill_blocks(
    first: int,
    last: int,
    key: Key,
    groups: int,
    block_size: int,
    skipped: int,
    df: np.ndarray,
    factors: np.ndarray,
    inverse: bool,
    symmetric: bool,
    out: np.ndarray,
) -> None:
    """Row t of `out` is draw number skipped + t, or its lower Cholesky factor if not `symmetric`.

    Draw k has the parameters df[k] (a column) and factors[k] (upper), each counted cyclically.
    """
    as_written()
    arena, zero = new_arena(), zero_lanes(_WIDTH)
    d, dfs, scales, rows = factors.shape[1], grid_of(df), grid_of(factors), grid_of(out)
    noise = new_noise(arena, groups, d, d, zero)
    scale, lane_df = square(arena, d, zero), zeros(arena, 1, 1, zero)
    tiled = unrolled.tiled_size(d)
    work = square(arena, tiled, zero), square(arena, tiled, zero), square(arena, tiled, zero)
    places = entry_places(arena, scale, tiled, symmetric)
    last_group = zeros(arena, _WIDTH if _WIDTH > 1 else 0, d * d, 0.0)
    load(scales, 0, 1, d, scale)
    for block in range(first, last):
        state = start_block(key, block)
        stop = min((block + 1) * block_size, skipped + rows.rows)
        for start in range(block * block_size, stop, groups * _WIDTH):
            if dfs.rows > 1 or start == first * block_size:
                for group in range(groups):
                    load(dfs, start + group * _WIDTH, 1, 1, lane_df)
                    set_df(noise, group, d, lane_df[0], inverse)
            state = draw_round(state, noise)
            for group in range(min(groups, (stop - start + _WIDTH - 1) // _WIDTH)):
                draw = start + group * _WIDTH
                if scales.rows > 1:
                    load(scales, draw, 1, d, scale)
                row = draw - skipped
                is_whole = row + _WIDTH <= rows.rows
                target = part(rows, row * d * d, _WIDTH, d * d) if is_whole else last_group
                _write_group(noise, group, scale, inverse, symmetric, work, places, target)
                if not is_whole:
                    copy(last_group, 0, (rows.rows - row) * d * d, rows, row * d * d)
    release(arena)


@inline
def _write_pairs(
    noise: Noise,
    group: int,
    scale: Grid,
    inverse: bool,
    symmetric: bool,
    work: tuple[Grid, ...],
    places: Grid,
    out: Grid,
) -> None:
    bartlett = bartlett_pair(noise, group)
    x = pair.solve(bartlett, pair.load(scale)) if inverse else pair.multiply(bartlett, pair.load(scale))
    if symmetric:
        x = pair.gram(x)
    for line in range(4):
        prefetch(out, 4 * _ROWS_AHEAD + line * LANES)
    store_across_rows(out, 0, 0, (x[0], x[1] if symmetric else zero_lanes(LANES), x[1], x[2]))


def _write_small(
    d: int, noise: Traced, group: Traced, scale: Traced, inverse: Traced, symmetric: Traced, *rest: Traced
) -> None:
    out, everywhere = rest[-1], list(np.ndindex(d, d))
    for line in range(d * d):
        call(prefetch, out, (draw_blocks(d).groups_in_round * d * d + line) * LANES)
    factors = bartlett_triangle(noise, group, d), unrolled.load(scale, d)
    factor = either(inverse, lambda: unrolled.solve(*factors), lambda: unrolled.multiply(*factors))
    x = either(symmetric, lambda: unrolled.gram(factor), lambda: factor)
    above = either(symmetric, lambda: x, lambda: dict.fromkeys(x, call(spread_like, 0.0, x[0, 0])))
    call(store_across_rows, out, 0, 0, tuple(above[i, j] if i < j else x[j, i] for i, j in everywhere))


@glue
def _write_matrices(
    noise: Noise,
    group: int,
    scale: Grid,
    inverse: bool,
    symmetric: bool,
    work: tuple[Grid, ...],
    places: Grid,
    out: Grid,
) -> None:
    d = noise.chi.columns
    bartlett, factor, product = work
    bartlett_matrix(noise, group, d, bartlett)
    if inverse:
        solve(bartlett, scale, d, factor)
    else:
        multiply(bartlett, scale, d, factor)
    if symmetric:
        gram(factor, d, product)
    store_matrices(product if symmetric else factor, d, symmetric, places, out, 0)
