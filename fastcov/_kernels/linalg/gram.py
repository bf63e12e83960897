"""The product rows' rows of a wide table, a tile of the result at a time."""

import numpy as np

from ..base.blocks import BlockKernel
from ..base.compilation import as_written
from ..base.memory import copy, grid_of, new_arena, release, zeros
from ..base.simd import LANES
from .triangular import add_cross_products

TILE = 96

_ROWS_IN_PANEL = 128
_STRIDE = TILE + LANES  # an odd number of cache lines


def _fill_tiles(first: int, last: int, rows: np.ndarray, corners: np.ndarray, out: np.ndarray) -> None:
    """A block is the tile at one of the corners, which are on or above the diagonal, and its mirror image."""
    as_written()
    arena, (n, d), cells = new_arena(), rows.shape, grid_of(rows)
    left, right = zeros(arena, _ROWS_IN_PANEL, _STRIDE, 0.0), zeros(arena, _ROWS_IN_PANEL, _STRIDE, 0.0)
    sums = zeros(arena, TILE, _STRIDE, 0.0)
    for block in range(first, last):
        top, side = corners[block, 0], corners[block, 1]
        height, width = min(TILE, d - top), min(TILE, d - side)
        for k in range(sums.size):
            sums[k] = 0.0
        for start in range(0, n, _ROWS_IN_PANEL):
            count = min(_ROWS_IN_PANEL, n - start)
            for row in range(count):
                copy(cells, (start + row) * d + top, height, left, row * _STRIDE)
                copy(cells, (start + row) * d + side, width, right, row * _STRIDE)
            add_cross_products(left, right, (height, count, width), side == top, sums)
        for i in range(height):
            for j in range(max(0, top + i - side), width):
                out[top + i, side + j] = out[side + j, top + i] = sums[i, j]
    release(arena)


gram_kernel = BlockKernel(_fill_tiles, grain=1)
