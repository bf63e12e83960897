"""Data augmentation: draw the mean and the missing cells, and with them a new scatter.

Rows are grouped by pattern. With P the precision, the missing cells m of a row, given the others o, are
N(mean_m - P_mm^-1 P_mo (y_o - mean_o), P_mm^-1), so each pattern needs only a small factorisation, and each
row costs d for each cell that it lacks.
"""

import math
from typing import NamedTuple

from ..bits import State
from ..compilation import as_written, inline, subroutine
from ..memory import Arena, Grid, part, zeros
from ..simd import LANES, fma, sqrt, zero_lanes
from ..triangular import UPPER, product, solve, square
from ..ziggurat import fill_normal
from .workspace import Chains


class Gaps(NamedTuple):
    rows: Grid  # the incomplete ones, with 0 in each gap
    patterns: Grid  # for each: its end in `rows`, how many columns it lacks, and which
    known: Grid  # over all rows, with 0 in each gap: the d rows of the sum of y y', then the sum of y
    weight: float  # of all the rows in the mean; inf if that is known to be zero
    centre: Grid  # the mean of the completed rows
    squares: tuple[Grid, Grid, Grid]
    vectors: Grid  # rows of scratch, the first of them for normals


@subroutine
def new_scratch(arena: Arena, d: int) -> tuple[tuple[Grid, Grid, Grid], Grid]:
    zero = zero_lanes(LANES)
    return (square(arena, d, zero), square(arena, d, zero), square(arena, d, zero)), zeros(
        arena, 4, d + 1, zero
    )


@inline
def _normals(state: State, gaps: Gaps, count: int) -> State:
    return fill_normal(state, part(gaps.vectors, 0, 1, count))


@subroutine
def impute(state: State, chains: Chains, gaps: Gaps) -> State:
    """Given the covariance's factor in work[0], renew chains.scatter and gaps.centre."""
    as_written()
    d, factor, inverse, zero = chains.d, chains.work[0], chains.work[2], zero_lanes(LANES)
    precision, cross, transposed = gaps.squares
    solve(factor, chains.identity, d, inverse)
    for i in range(d):
        for j in range(d):
            transposed[j, i] = inverse[i, j]
    product(inverse, UPPER, transposed, False, (d, d, d), precision)

    state = _normals(state, gaps, d)
    mean = part(gaps.vectors, gaps.vectors.columns, 1, d)
    pulls = part(gaps.vectors, 2 * gaps.vectors.columns, 1, d)
    for j in range(d):
        deviation = zero
        for i in range(j + 1):
            deviation = fma(factor[i, j], gaps.vectors[i], deviation)
        mean[j] = fma(deviation, 1 / math.sqrt(gaps.weight), gaps.centre[j])
    for i in range(d):
        pull = zero
        for j in range(d):
            pull = fma(precision[i, j], mean[j], pull)
            cross[i, j] = zero
        pulls[i], gaps.centre[i] = pull, zero + gaps.known[d, i]

    start = 0
    for pattern in range(gaps.patterns.rows):
        stop, count = gaps.patterns[pattern, 0], gaps.patterns[pattern, 1]
        missing = part(gaps.patterns, pattern * gaps.patterns.columns + 2, 1, count)
        _factorise(precision, missing, transposed)
        state = _fill_rows(state, gaps, missing, part(gaps.rows, start * d, stop - start, d), pulls)
        start = stop

    weight = gaps.weight if gaps.weight < math.inf else 0.0
    for i in range(d):
        gaps.centre[i] *= 1 / gaps.weight
    for i in range(d):
        for j in range(d):
            total = gaps.known[i, j] + (cross[i, j] + cross[j, i])
            chains.scatter[i, j] = total - weight * (gaps.centre[i] * gaps.centre[j])
    return state


@subroutine
def _factorise(precision: Grid, missing: Grid, out: Grid) -> None:
    """The lower Cholesky factor of P_mm, with the reciprocals of its diagonal."""
    as_written()
    for a in range(missing.size):
        for b in range(a + 1):
            rest = precision[missing[a], missing[b]]
            for k in range(b):
                rest = fma(-out[a, k], out[b, k], rest)
            out[a, b] = rest * out[b, b] if b < a else 1.0 / sqrt(rest)


@subroutine
def _fill_rows(state: State, gaps: Gaps, missing: Grid, rows: Grid, pulls: Grid) -> State:
    """Draw the gaps of one pattern's rows, and add them to the centre and to half of the products."""
    as_written()
    precision, cross, lower = gaps.squares
    count, cells = missing.size, part(gaps.vectors, 3 * gaps.vectors.columns, 1, missing.size)
    for row in range(rows.rows):
        state = _normals(state, gaps, count)
        for a in range(count):  # L x = P_m. mean - P_mo y_o
            rest = pulls[missing[a]]
            for j in range(rows.columns):
                rest = fma(precision[missing[a], j], -rows[row, j], rest)
            for b in range(a):
                rest = fma(-lower[a, b], cells[b], rest)
            cells[a] = rest * lower[a, a]
        for a in range(count - 1, -1, -1):  # L' y_m = x + z
            rest = cells[a] + gaps.vectors[a]
            for b in range(a + 1, count):
                rest = fma(-lower[b, a], cells[b], rest)
            cells[a] = rest * lower[a, a]
        for a in range(count):
            gaps.centre[missing[a]] += cells[a]
            for j in range(rows.columns):
                cross[missing[a], j] = fma(cells[a], rows[row, j], cross[missing[a], j])
            for b in range(count):
                cross[missing[a], missing[b]] = fma(0.5 * cells[a], cells[b], cross[missing[a], missing[b]])
    return state
