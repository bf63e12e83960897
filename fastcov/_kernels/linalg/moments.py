"""The mean and the scatter matrix of blocks of rows."""

import functools
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ..base.blocks import BlockKernel
from ..base.compilation import as_written, inline, subroutine
from ..base.memory import Arena, Grid, grid_of, new_arena, part, release, seen_as, zeros
from ..base.simd import LANES, fma, lane_numbers, lane_sum, sqrt, to_real, where, zero_lanes
from .triangular import add_gram, square

_MOST_NARROW_COLUMNS = 12
_ROWS_IN_PANEL = 64

# Bound for each kernel by `moments_kernel`.
_workspace: Any = None
_moments: Any = None


@register_jitable
def rows_in_block(d: int) -> int:
    return max(512, 8 * d)


def moments_kernel(d: int) -> BlockKernel:
    return _kernel(_columns, _by_columns) if d <= _MOST_NARROW_COLUMNS else _kernel(_panel, _by_panels)


@functools.cache
def _kernel(workspace: Any, moments: Any) -> BlockKernel:
    return BlockKernel(_block_moments, _workspace=workspace, _moments=moments)


def _block_moments(
    first: int,
    last: int,
    data: np.ndarray,
    weights: np.ndarray,
    centre: bool,
    origins: np.ndarray,
    means: np.ndarray,
    matrices: np.ndarray,
) -> None:
    """Each data set (k, n, d) is cut into blocks of rows, which fill means (k b, d) and matrices (k b, d, d).

    The weights are (k, n) or empty. The means are measured from the origins (k, d). They must start as zeros,
    and stay so unless `centre`.
    """
    as_written()
    arena, (_, n, d) = new_arena(), data.shape
    size, work = rows_in_block(d), _workspace(arena, d)
    item, start = divmod(first, (n + size - 1) // size)
    start *= size
    for block in range(first, last):
        rows = part(grid_of(data), (item * n + start) * d, min(size, n - start), d)
        origin, mean = part(grid_of(origins), item * d, 1, d), part(grid_of(means), block * d, 1, d)
        own = part(grid_of(weights), item * weights.shape[1] + start, 1, rows.rows if weights.size else 0)
        _moments(rows, own, origin, centre, work, mean, part(grid_of(matrices), block * d * d, d, d))
        item, start = (item, start + size) if start + size < n else (item + 1, 0)
    release(arena)


@inline
def _columns(arena: Arena, d: int) -> Grid:
    return zeros(arena, d + 1, rows_in_block(d) // LANES + 1, zero_lanes(LANES))


@inline
def _by_columns(
    rows: Grid, weights: Grid, origin: Grid, centre: bool, columns: Grid, mean: Grid, out: Grid
) -> None:
    """For few columns: the lanes hold neighbouring rows. After the `columns` come the weights."""
    as_written()
    zero, floats = zero_lanes(LANES), seen_as(columns, 0.0)
    d, vectors = rows.columns, (rows.rows + LANES - 1) // LANES
    for j in range(d):
        columns[j, vectors - 1], level = zero, origin[j]
        for row in range(rows.rows):
            floats[j, row] = rows[row, j] - level
    count = zero
    for v in range(vectors):
        columns[d, v] = where(to_real(lane_numbers()) < float(rows.rows - LANES * v), 1.0, 0.0)
    for row in range(weights.size):
        floats[d, row] = weights[row]
    for v in range(vectors):
        count += columns[d, v]
    for j in range(d if centre and lane_sum(count) > 0 else 0):
        total = zero
        for v in range(vectors):
            total = fma(columns[j, v], columns[d, v], total)
        mean[j] = lane_sum(total) / lane_sum(count)
    for v in range(vectors if weights.size else 0):
        columns[d, v] = sqrt(columns[d, v])
    for j in range(d):
        level = mean[j]
        for v in range(vectors):
            columns[j, v] = (columns[j, v] - level) * columns[d, v]
    for i in range(d):
        for j in range(i + 1):
            total = zero
            for v in range(vectors):
                total = fma(columns[i, v], columns[j, v], total)
            out[i, j] = out[j, i] = lane_sum(total)


@inline
def _panel(arena: Arena, d: int) -> tuple[Grid, Grid]:
    sums = square(arena, d, 0.0)
    return zeros(arena, _ROWS_IN_PANEL, sums.columns, 0.0), sums


@subroutine
def _by_panels(
    rows: Grid, weights: Grid, origin: Grid, centre: bool, work: tuple[Grid, Grid], mean: Grid, out: Grid
) -> None:
    """For many columns: the lanes hold neighbouring ones, of a few rows that stay in the cache."""
    d, (panel, sums), total = rows.columns, work, 0.0
    for k in range(sums.size):
        sums[k] = 0.0
    for row in range(rows.rows if centre else 0):
        weight = weights[row] if weights.size else 1.0
        total += weight
        for j in range(d):
            mean[j] = fma(rows[row, j] - origin[j], weight, mean[j])
    for j in range(d if total else 0):
        mean[j] /= total
    for start in range(0, rows.rows, _ROWS_IN_PANEL):
        count = min(_ROWS_IN_PANEL, rows.rows - start)
        for row in range(count):
            root = sqrt(weights[start + row]) if weights.size else 1.0
            for j in range(d):
                panel[row, j] = (rows[start + row, j] - origin[j] - mean[j]) * root
        add_gram(panel, count, d, sums)
    for i in range(d):
        for j in range(i, d):
            out[i, j] = out[j, i] = sums[i, j]
