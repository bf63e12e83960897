"""The mean and the scatter matrix of blocks of rows, for data with few columns."""

import numpy as np

from .blocks import BlockKernel
from .compilation import as_written
from .memory import grid_of, new_arena, release, seen_as, zeros
from .simd import LANES, fma, lane_sum, zero_lanes

ROWS_IN_BLOCK = 512


def _block_moments(
    first: int,
    last: int,
    data: np.ndarray,
    centre: bool,
    origins: np.ndarray,
    means: np.ndarray,
    matrices: np.ndarray,
) -> None:
    """Each data set (k, n, d) is cut into blocks of rows, which fill means (k b, d) and matrices (k b, d, d).

    If `centre`, the means are measured from the first row, left in origins (k, d), and the scatter is about
    the mean.
    """
    as_written()
    arena, zero = new_arena(), zero_lanes(LANES)
    _, n, d = data.shape
    blocks_in_set = (n + ROWS_IN_BLOCK - 1) // ROWS_IN_BLOCK
    columns = zeros(arena, d, ROWS_IN_BLOCK // LANES + 1, zero)
    cells, floats, out = grid_of(data), seen_as(columns, 0.0), grid_of(matrices)
    for block in range(first, last):
        item, start = block // blocks_in_set, block % blocks_in_set * ROWS_IN_BLOCK
        rows = min(ROWS_IN_BLOCK, n - start)
        vectors = (rows + LANES - 1) // LANES
        for j in range(d):
            origin = cells[item, j] if centre else 0.0
            if start == 0:
                origins[item, j] = origin
            columns[j, vectors - 1] = zero
            for row in range(rows):
                floats[j, row] = cells[item, (start + row) * d + j] - origin
            if centre:
                total = zero
                for v in range(vectors):
                    total += columns[j, v]
                means[block, j] = mean = lane_sum(total) / rows
                for v in range(vectors):
                    columns[j, v] -= mean
                for row in range(rows, vectors * LANES):
                    floats[j, row] = 0.0
        for i in range(d):
            for j in range(i + 1):
                total = zero
                for v in range(vectors):
                    total = fma(columns[i, v], columns[j, v], total)
                out[block, i * d + j] = out[block, j * d + i] = lane_sum(total)
    release(arena)


moments_kernel = BlockKernel(_block_moments)
