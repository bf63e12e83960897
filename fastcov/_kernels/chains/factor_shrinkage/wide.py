"""Chains of the df and T alone, for complete rows with too many columns to draw Sigma along the way."""

import numpy as np

from ...base.blocks import BlockKernel
from ...base.compilation import as_written
from ...base.memory import copy, grid_of, new_arena, release, seen_as
from ...base.simd import LANES, zero_lanes
from ...random.bits import Key, start_block
from ..workspace import row_of
from .model import Parameters
from .sweep import new_sweeper, sweep


def _run(
    first: int,
    last: int,
    key: Key,
    parameters: Parameters,
    root: np.ndarray,
    positions: np.ndarray,
    records: np.ndarray,
) -> None:
    """`positions` is (block, position, lane), and `records` gets it after each sweep, on a second axis."""
    as_written()
    m, d = root.shape
    for block in range(first, last):
        arena, zero = new_arena(), zero_lanes(LANES)
        vector = row_of(seen_as(grid_of(positions), zero), block)
        sweeper, state = new_sweeper(arena, parameters, 0, vector, d), start_block(key, block)
        for i in range(m):
            for j in range(d):
                sweeper.rows.given[i, j] = zero + root[i, j]
        for record in range(records.shape[1]):
            state = sweep(state, sweeper)
            copy(vector, 0, vector.size, row_of(seen_as(grid_of(records), zero), block), record * vector.size)
        release(arena)


wide_kernel = BlockKernel(_run)
