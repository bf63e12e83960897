"""A root of the scatter that the rows would have if every level were complete."""

import math

from ...base.compilation import as_written, subroutine
from ...base.memory import Grid, part, seen_as
from ...base.simd import LANES, fma, sqrt, where, zero_lanes
from ...random.bits import State
from ...random.variates import ChiTable
from ..workspace import Chains, level_count, of_level
from .model import draw_noise_rows


@subroutine
def fill_root(scatter: Grid, rows: int, d: int, scratch: Grid, out: Grid) -> None:
    """So many rows of a Cholesky factor, with pivoting in each lane, since the scatter may be singular."""
    as_written()
    rest, above = part(scratch, 0, 1, d), part(scratch, d, 1, d + 1)
    floats, of_scatter, of_out = seen_as(scratch, 0.0), seen_as(scatter, 0.0), seen_as(out, 0.0)
    for j in range(d):
        rest[j] = scatter[j, j]
    for i in range(rows):
        for lane in range(LANES):
            pivot = lane
            for place in range(lane, d * LANES, LANES):
                pivot = place if floats[place] > floats[pivot] else pivot
            for j in range(d):
                of_out[i, j * LANES + lane] = of_scatter[pivot // LANES, j * LANES + lane]
            for k in range(i):
                floats[(d + k) * LANES + lane] = of_out[k, pivot]
            is_left = floats[pivot] > 1e-14 * of_scatter[pivot // LANES, pivot]
            floats[2 * d * LANES + lane] = floats[pivot] if is_left else 0.0
        reciprocal = where(above[d] > 0.0, 1.0 / sqrt(above[d]), 0.0)
        for j in range(d):
            total = out[i, j]
            for k in range(i):
                total = fma(-above[k], out[k, j], total)
            out[i, j] = total * reciprocal
            rest[j] -= out[i, j] * out[i, j]


@subroutine
def complete_levels(state: State, chains: Chains, table: ChiTable, scratch: Grid, out: Grid) -> State:
    """Given a step's `draw`, add to each level the rows that it lacks. `out` gets the whole scatter.

    `scratch` has d + 3 rows of d.
    """
    as_written()
    d, inverse, rows, total = chains.d, chains.inverse_factor, chains.covariance, chains.counts[0]
    for level in range(level_count(chains)):
        start, end = chains.bounds[level], chains.bounds[level + 1]
        scatter, count = of_level(chains, chains.scatters, level), total - chains.counts[start]
        kept = min(start, math.ceil(count - 1e-6))
        height = kept + end - start if level else 0
        if level:
            for i in range(start):
                for j in range(start):
                    out[i, j] -= scatter[i, j]
            fill_root(out, kept, start, scratch, rows)
            noise = part(scratch, d, height, end - start)
            state = draw_noise_rows(state, table, scratch, count, kept, noise)
            for i in range(height):
                for k in range(start if i >= kept else 0):
                    rows[i, k] = zero_lanes(LANES)
                for k in range(start, end):
                    value = noise[i, k - start]
                    for j in range(k):
                        value = fma(-rows[i, j], inverse[j, k], value)
                    rows[i, k] = value / inverse[k, k]
        for i in range(end):
            for j in range(i, end):
                value = scatter[i, j]
                for k in range(height):
                    value = fma(rows[k, i], rows[k, j], value)
                out[i, j] = out[j, i] = value
    return state
