"""Monotone data augmentation: draw the mean and the cells that each level lacks, and with them new scatters.

With P the precision of a level's columns, the missing cells m of a row, given the others o, are
N(mean_m - P_mm^-1 P_mo (y_o - mean_o), P_mm^-1). That is linear in [y, 1], so it holds for pseudo-rows too.
The rows that they replaced are noise alone, and their scatter is a Wishart draw. So a pattern costs the same
however many rows it has.
"""

import math
from typing import NamedTuple

import numpy as np

from ..base.compilation import as_written, inline, subroutine
from ..base.memory import Arena, Grid, grid_of, part, zeros
from ..base.simd import LANES, fma, sqrt, zero_lanes
from ..linalg.triangular import UPPER, product, square
from ..random.bartlett import Noise, draw_round, new_noise
from ..random.bits import State
from ..random.variates import set_chi_df
from ..random.ziggurat import fill_normal
from .workspace import Chains, level_count, of_level

# The places in a row of `MissingCells.patterns`.
LEVEL, STOP, REPLACED, GAP_COUNT, FIRST_GAP = range(5)


class MissingCells(NamedTuple):
    rows: np.ndarray  # (pseudo-row, d + 1), with 0 in each gap
    patterns: np.ndarray  # those with cells to fill, by falling level
    products: np.ndarray  # (level, d + 1, d + 1) of [y, 1], with 0 in each gap
    weights: np.ndarray  # of each level's rows in the mean; inf if that is known to be zero
    dfs: np.ndarray  # of the chi variates of one sweep


class Imputer(NamedTuple):
    rows: Grid
    patterns: Grid
    products: Grid
    weights: Grid
    totals: Grid  # those, in every lane
    noise: Noise
    mean: Grid  # its expectation given the covariance, and then a draw
    precision: Grid  # the rest is scratch
    cross: Grid  # half of what the drawn cells add to the products
    lower: Grid
    cells: Grid
    normals: Grid


@subroutine
def new_imputer(arena: Arena, missing: MissingCells, d: int) -> Imputer:
    as_written()
    zero = zero_lanes(LANES)
    noise = new_noise(arena, 1, 1, missing.dfs.size, False, zero)
    for place in range(missing.dfs.size):
        set_chi_df(noise.table, place, zero + missing.dfs[place])
    totals = zeros(arena, 1, missing.weights.size, zero)
    for level in range(totals.size):
        totals[level] += missing.weights[level]
    return Imputer(
        grid_of(missing.rows),
        grid_of(missing.patterns),
        grid_of(missing.products),
        grid_of(missing.weights),
        totals,
        noise,
        zeros(arena, 2, d, zero),
        square(arena, d + 1, zero),
        square(arena, d + 1, zero),
        square(arena, d + 1, zero),
        zeros(arena, 1, d, zero),
        zeros(arena, d + 1, d, zero),
    )


@subroutine
def draw_mean(state: State, chains: Chains, centres: Grid, totals: Grid, scratch: Grid, mean: Grid) -> State:
    """Its expectation and a draw, given a step's `draw` and each level's centre and total weight.

    The regressions' intercepts are independent.
    """
    as_written()
    d, factor, inverse, intercepts = (
        chains.d,
        chains.factor,
        chains.inverse_factor,
        part(scratch, 0, 2, chains.d),
    )
    state = fill_normal(state, part(scratch, d, 1, d))
    for level in range(level_count(chains)):
        for k in range(chains.bounds[level], chains.bounds[level + 1]):
            intercept = zero_lanes(LANES)
            for i in range(k + 1):
                intercept = fma(centres[level, i], inverse[i, k], intercept)
            intercepts[0, k] = intercept
            intercepts[1, k] = fma(intercepts[1, k], 1.0 / sqrt(totals[level]), intercept)
    for row in range(2):
        for j in range(d):
            total = zero_lanes(LANES)
            for i in range(j + 1):
                total = fma(factor[i, j], intercepts[row, i], total)
            mean[row, j] = total
    return state


@subroutine
def impute(state: State, chains: Chains, imputer: Imputer, centres: Grid) -> State:
    """Given the mean and the inverse factor, renew each level's scatter and centre."""
    as_written()
    d, cross, patterns = chains.d, imputer.cross, imputer.patterns
    for i in range(d):
        for j in range(d + 1):
            cross[i, j] = zero_lanes(LANES)
    if imputer.noise.chi.size:
        state = draw_round(state, imputer.noise)
    pattern = first_row = first_chi = 0
    for level in range(level_count(chains) - 1, -1, -1):  # the rows of a level count in all before it
        end, weight = chains.bounds[level + 1], imputer.weights[level]
        if pattern < patterns.rows and patterns[pattern, LEVEL] == level:
            fill_precision(chains, end, imputer.lower, imputer.precision)
            _fill_pulls(imputer, end)
        while pattern < patterns.rows and patterns[pattern, LEVEL] == level:
            stop, count = patterns[pattern, STOP], patterns[pattern, GAP_COUNT]
            missing = part(patterns, pattern * patterns.columns + FIRST_GAP, 1, count)
            factorise(imputer.precision, missing, imputer.lower)
            rows = part(imputer.rows, first_row * (d + 1), stop - first_row, d + 1)
            chis = part(imputer.noise.chi, first_chi, 1, count if patterns[pattern, REPLACED] else 0)
            state = _fill_rows(state, imputer, missing, rows, chis, end)
            pattern, first_row, first_chi = pattern + 1, stop, first_chi + chis.size
        known = part(imputer.products, level * (d + 1) ** 2, d + 1, d + 1)
        scatter, finite_weight = (
            of_level(chains, chains.scatters, level),
            weight if weight < math.inf else 0.0,
        )
        for i in range(end):
            centres[level, i] = (known[i, d] + cross[i, d]) * (1 / weight)
        for i in range(end):
            for j in range(end):
                total = known[i, j] + (cross[i, j] + cross[j, i])
                scatter[i, j] = total - finite_weight * (centres[level, i] * centres[level, j])
    return state


@inline
def fill_precision(chains: Chains, end: int, transposed: Grid, precision: Grid) -> None:
    """P of the first columns. `transposed` is scratch."""
    inverse = chains.inverse_factor
    for i in range(end):
        for j in range(end):
            transposed[j, i] = inverse[i, j]
    product(inverse, UPPER, transposed, False, (end, end, end), precision)


@inline
def _fill_pulls(imputer: Imputer, end: int) -> None:
    """In column d of P, minus P times the mean, so that P [y, 1] is P (y - mean)."""
    precision = imputer.precision
    for i in range(end):
        pull = zero_lanes(LANES)
        for j in range(end):
            pull = fma(precision[i, j], imputer.mean[1, j], pull)
        precision[i, imputer.mean.columns] = -pull


@subroutine
def factorise(precision: Grid, missing: Grid, out: Grid) -> None:
    """The lower Cholesky factor L of P_mm, with the reciprocals of its diagonal."""
    as_written()
    for a in range(missing.size):
        for b in range(a + 1):
            rest = precision[missing[a], missing[b]]
            for k in range(b):
                rest = fma(-out[a, k], out[b, k], rest)
            out[a, b] = rest * out[b, b] if b < a else 1.0 / sqrt(rest)


@inline
def back_substitute(lower: Grid, count: int, cells: Grid) -> None:
    """Multiply by the inverse of L', as `factorise` left it."""
    for a in range(count - 1, -1, -1):
        rest = cells[a]
        for b in range(a + 1, count):
            rest = fma(-lower[b, a], cells[b], rest)
        cells[a] = rest * lower[a, a]


@subroutine
def _fill_rows(state: State, imputer: Imputer, missing: Grid, rows: Grid, chis: Grid, end: int) -> State:
    """Draw the gaps of one pattern, and add them to half of the products.

    With `chis`, the rows of a Bartlett matrix follow, for those that were replaced.
    """
    as_written()
    precision, cross, lower = imputer.precision, imputer.cross, imputer.lower
    count, cells, d = missing.size, imputer.cells, rows.columns - 1
    normals = part(imputer.normals, 0, rows.rows + chis.size, count)
    state = fill_normal(state, normals)
    for a in range(chis.size):
        for b in range(a):
            normals[rows.rows + a, b] = zero_lanes(LANES)
        normals[rows.rows + a, a] = chis[a]
    for row in range(normals.rows):
        is_seen = row < rows.rows
        for a in range(count):  # L x = -P_m. [y, 1]
            rest = zero_lanes(LANES)
            if is_seen:
                rest = precision[missing[a], d] * -rows[row, d]
                for j in range(end):
                    rest = fma(precision[missing[a], j], -rows[row, j], rest)
                for b in range(a):
                    rest = fma(-lower[a, b], cells[b], rest)
            cells[a] = rest * lower[a, a]
        for a in range(count):  # L' y_m = x + z
            cells[a] += normals[row, a]
        back_substitute(lower, count, cells)
        for a in range(count):
            cell, i = cells[a], missing[a]
            if is_seen:
                cross[i, d] = fma(cell, rows[row, d], cross[i, d])
                for j in range(end):
                    cross[i, j] = fma(cell, rows[row, j], cross[i, j])
            for b in range(a):
                cross[i, missing[b]] = fma(cell, cells[b], cross[i, missing[b]])
            cross[i, i] = fma(0.5 * cell, cell, cross[i, i])
    return state
