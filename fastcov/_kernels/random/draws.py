"""Wishart and inverse-Wishart draws, written to an array."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..base.blocks import BlockKernel
from ..base.compilation import as_written, glue, inline
from ..base.memory import Grid, copy, grid_of, new_arena, part, prefetch, release, store_across_rows, zeros
from ..base.simd import LANES, spread_like, zero_lanes
from ..base.tracing import Traced, call, either, traced
from ..linalg import pair, unrolled
from ..linalg.transfer import entry_places, load, store_matrices
from ..linalg.triangular import gram, multiply, solve, square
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

_COLUMNS_AHEAD = 40  # how far the output is fetched before it is written

# Bound for each kernel by `draw_kernel`.
_WIDTH = LANES
_write_group: Any = None


class _Recipe(NamedTuple):
    """What turns a Bartlett matrix into a result."""

    scale: Grid
    inverse: bool
    symmetric: bool
    work: tuple[Grid, Grid, Grid]
    places: Grid


def draw_blocks(d: int) -> Blocks:
    """At d = 2, a grain of these blocks fills one huge page, so two threads seldom clear the same one."""
    return blocks_of(d, 256, 4, 8) if d <= 6 else blocks_of(d, 40, 6 if d <= 16 else 1)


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
    opening_groups: int,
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
    scale, lane_df = square(arena, d, zero), zeros(arena, 1, 1, zero)
    tiled = unrolled.tiled_size(d)
    work = square(arena, tiled, zero), square(arena, tiled, zero), square(arena, tiled, zero)
    recipe = _Recipe(scale, inverse, symmetric, work, entry_places(arena, scale, tiled, symmetric))
    last_group = zeros(arena, _WIDTH if _WIDTH > 1 else 0, d * d, 0.0)
    load(scales, 0, 1, d, scale)
    for block in range(first, last):
        if block == first or (block == 1 and groups != opening_groups):
            noise = new_noise(arena, groups if block else opening_groups, d, d, dfs.rows == 1, zero)
            set_df(noise, 0, d, zero + dfs[0], inverse)
        state = start_block(key, block)
        stop = min((block + 1) * block_size, skipped + rows.rows)
        for start in range(block * block_size, stop, noise.chi.rows * _WIDTH):
            for group in range(noise.chi.rows if dfs.rows > 1 else 0):
                load(dfs, start + group * _WIDTH, 1, 1, lane_df)
                set_df(noise, group, d, lane_df[0], inverse)
            state = draw_round(state, noise)
            for group in range(min(noise.chi.rows, (stop - start + _WIDTH - 1) // _WIDTH)):
                draw = start + group * _WIDTH
                if scales.rows > 1:
                    load(scales, draw, 1, d, scale)
                row = draw - skipped
                is_whole = row + _WIDTH <= rows.rows
                target = part(rows, row * d * d, _WIDTH, d * d) if is_whole else last_group
                _write_group(noise, group, recipe, target)
                if not is_whole:
                    copy(last_group, 0, (rows.rows - row) * d * d, rows, row * d * d)
    release(arena)


@inline
def _write_pairs(noise: Noise, group: int, recipe: _Recipe, out: Grid) -> None:
    bartlett, scale = bartlett_pair(noise, group), pair.load(recipe.scale)
    x = pair.solve(bartlett, scale) if recipe.inverse else pair.multiply(bartlett, scale)
    if recipe.symmetric:
        x = pair.gram(x)
    for line in range(4):
        prefetch(out, (_COLUMNS_AHEAD // 2 * 4 + line) * LANES)
    rows = part(out, 0, LANES, 4)  # whose stride is known at compile time
    store_across_rows(rows, 0, 0, (x[0], x[1] if recipe.symmetric else zero_lanes(LANES), x[1], x[2]))


def _write_small(d: int, noise: Traced, group: Traced, recipe: Traced, out: Traced) -> None:
    for line in range(d * d):
        call(prefetch, out, (_COLUMNS_AHEAD // d * d * d + line) * LANES)
    factors = bartlett_triangle(noise, group, d), unrolled.load(recipe.scale, d)
    factor = either(recipe.inverse, lambda: unrolled.solve(*factors), lambda: unrolled.multiply(*factors))
    x = either(recipe.symmetric, lambda: unrolled.gram(factor), lambda: factor)
    above = either(recipe.symmetric, lambda: x, lambda: dict.fromkeys(x, call(spread_like, 0.0, x[0, 0])))
    call(store_across_rows, out, 0, 0, tuple(above[i, j] if i < j else x[j, i] for i, j in np.ndindex(d, d)))


@glue
def _write_matrices(noise: Noise, group: int, recipe: _Recipe, out: Grid) -> None:
    d, (scale, inverse, symmetric, (bartlett, factor, product), places) = noise.chi.columns, recipe
    bartlett_matrix(noise, group, d, bartlett)
    if inverse:
        solve(bartlett, scale, d, factor)
    else:
        multiply(bartlett, scale, d, factor)
    if symmetric:
        gram(factor, d, product)
    store_matrices(product if symmetric else factor, d, symmetric, places, out, 0)
