"""The density of rows with gaps under a mixture of multivariate t or normal distributions.

The lanes hold eight components. A row's terms are summed in logs: each *tally* keeps the largest term so far,
and the sums of the terms and of their squares relative to it.
"""

import numpy as np

from ..base.blocks import BlockKernel
from ..base.compilation import as_written, inline, subroutine
from ..base.elementary import exp, log, log1p
from ..base.memory import Grid, grid_of, new_arena, part, release, seen_as, zeros
from ..base.simd import LANES, Real, absolute, at_least, at_most, fma, sqrt, where, zero_lanes

# A group of components is its scale matrices and then these rows, of d vectors each. The constants are those
# of each cell's density given the cells before it. The last two rows use only their first place.
MEANS, CONSTANTS, DFS, LOG_WEIGHTS = range(4)
# The places in a row of `blocks`.
ITEM, START, STOP = range(3)
TOP, SUM, SQUARES = range(3)
NOTHING = -1e300  # a log term

_ROUNDING = 1e-16


def _add_components(
    first: int,
    last: int,
    blocks: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray,
    tallies: np.ndarray,
) -> None:
    """A block's rows share a data set and a pattern; `columns` has its count of cells, and then their places.

    With one tally a row is taken whole. With d of them, each cell is taken given those before it.
    """
    as_written()
    arena, zero, d, ends = new_arena(), zero_lanes(LANES), rows.shape[1], tallies.shape[1]
    factor, logs, cells = zeros(arena, d, d, zero), zeros(arena, 1, d, zero), zeros(arena, 1, d, zero)
    vectors, all_tallies = seen_as(grid_of(groups), zero), seen_as(grid_of(tallies), zero)
    count = groups.shape[1]
    for block in range(first, last):
        seen = part(grid_of(columns), block * (d + 1) + 1, 1, columns[block, 0])
        for place in range(count):
            group = part(vectors, (blocks[block, ITEM] * count + place) * (d + 4) * d, d + 4, d)
            _factorise(group, seen, factor, logs)
            for row in range(blocks[block, START], blocks[block, STOP]):
                for k in range(seen.size):
                    cells[k] = rows[row, seen[k]] - group[d + MEANS, seen[k]]
                own = part(all_tallies, row * ends * 3, ends, 3)
                _add_row(group, factor, logs, part(cells, 0, 1, seen.size), own)
    release(arena)


@subroutine
def _factorise(group: Grid, seen: Grid, factor: Grid, logs: Grid) -> None:
    """The upper Cholesky factor, with its diagonal inverted, and the log constant up to each cell."""
    as_written()
    total = zero_lanes(LANES)
    for i in range(seen.size):
        for j in range(i, seen.size):
            factor[i, j] = group[seen[i], seen[j]]
        least = _ROUNDING * factor[i, i]
        for k in range(i):
            above = -factor[k, i]
            for j in range(i, seen.size):
                factor[i, j] = fma(above, factor[k, j], factor[i, j])
        factor[i, i] = reciprocal = 1.0 / sqrt(at_least(factor[i, i], least))
        for j in range(i + 1, seen.size):
            factor[i, j] *= reciprocal
        logs[i] = total = total + log(reciprocal) + group[group.columns + CONSTANTS, i]


@subroutine
def _add_row(group: Grid, factor: Grid, logs: Grid, cells: Grid, tallies: Grid) -> None:
    as_written()
    df, log_weight = group[group.columns + DFS, 0], group[group.columns + LOG_WEIGHTS, 0]
    distance = before = zero_lanes(LANES)
    for k in range(cells.size):
        whitened = -cells[k] * factor[k, k]
        distance = fma(whitened, whitened, distance)
        for j in range(k + 1, cells.size):
            cells[j] = fma(whitened, factor[k, j], cells[j])
        if tallies.rows > 1 or k == cells.size - 1:
            of_t = (df + float(k + 1)) * log1p(at_most(distance / df, -NOTHING))
            so_far = fma(-0.5, where(df < np.inf, of_t, distance), logs[k])
            _tally(log_weight + so_far - before, part(tallies, 3 * min(k, tallies.rows - 1), 1, 3))
            before = so_far


@inline
def _tally(term: Real, tally: Grid) -> None:
    term = where(term > NOTHING, term, NOTHING)  # NaN too
    is_top, ratio = term > tally[TOP], exp(-absolute(term - tally[TOP]))
    old, new = where(is_top, ratio, 1.0), where(is_top, 1.0, ratio)
    tally[SUM], tally[SQUARES] = fma(old, tally[SUM], new), fma(old * old, tally[SQUARES], new * new)
    tally[TOP] = at_least(term, tally[TOP])


mixture_kernel = BlockKernel(_add_components, grain=1)
