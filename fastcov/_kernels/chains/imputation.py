"""Monotone data augmentation: draw the mean and the cells that each level lacks, and with them new scatters.

With P the precision of a level's columns, the missing cells m of a row, given the others o, are
N(mean_m - P_mm^-1 P_mo (y_o - mean_o), P_mm^-1). That is linear in y and the mean's terms z, so it holds
for pseudo-rows too. The rows that they replaced are noise alone, and their scatter is a Wishart draw. So a
pattern costs the same however many rows it has.
"""

from typing import NamedTuple

import numpy as np

from ..base.compilation import as_written, inline, subroutine
from ..base.memory import Arena, Grid, grid_of, part, zeros
from ..base.simd import LANES, fma, sqrt, zero_lanes
from ..linalg.triangular import UPPER, product, rectangle, square
from ..random.bartlett import Noise, draw_round, new_noise
from ..random.bits import State
from ..random.variates import set_chi_df
from ..random.ziggurat import fill_normal
from .workspace import Chains, level_count, of_level

# The places in a row of `MissingCells.patterns`.
LEVEL, STOP, REPLACED, GAP_COUNT, FIRST_GAP = range(5)
ALIASED = 1e-10  # of the rows' total weight: a term with no more than this of its own is fixed by the others


class MissingCells(NamedTuple):
    rows: np.ndarray  # (pseudo-row, d + terms), with 0 in each gap
    patterns: np.ndarray  # those with cells to fill, by falling level
    products: np.ndarray  # (level, d + terms, d + terms) of [y, z], with 0 in each gap
    roots: np.ndarray  # (level, terms, terms): W, where W W' inverts the products of z; 0 for a known mean
    dfs: np.ndarray  # of the chi variates of one sweep


class Imputer(NamedTuple):
    rows: Grid
    patterns: Grid
    products: Grid
    roots: Grid  # in every lane
    noise: Noise
    mean: Grid  # the first term's expected coefficients given the covariance, and then a draw of each term's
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
    terms, given = missing.roots.shape[1], grid_of(missing.roots)
    roots = zeros(arena, given.size // terms, terms, zero)
    for place in range(roots.size):
        roots[place] += given[place]
    return Imputer(
        grid_of(missing.rows),
        grid_of(missing.patterns),
        grid_of(missing.products),
        roots,
        noise,
        zeros(arena, terms + 1, d, zero),
        rectangle(arena, d + 1, d + terms, zero),
        rectangle(arena, d + 1, d + terms, zero),
        square(arena, d + 1, zero),
        zeros(arena, 1, d, zero),
        zeros(arena, d + 2 * terms + 1, d, zero),
    )


@subroutine
def draw_mean(state: State, chains: Chains, centres: Grid, roots: Grid, scratch: Grid, mean: Grid) -> State:
    """Given a step's `draw`, and each level's least-squares coefficients and root.

    The coefficients of the regressions of each column on those before it are independent.
    """
    as_written()
    d, terms, factor, inverse = chains.d, roots.columns, chains.factor, chains.inverse_factor
    whitened, normals = part(scratch, 0, terms + 1, d), part(scratch, (terms + 1) * d, terms, d)
    state = fill_normal(state, normals)
    for level in range(level_count(chains)):
        for term in range(terms):
            row = level * terms + term
            for k in range(chains.bounds[level], chains.bounds[level + 1]):
                total = zero_lanes(LANES)
                for i in range(k + 1):
                    total = fma(centres[row, i], inverse[i, k], total)
                whitened[term + (term > 0), k] = total
                for other in range(terms):
                    total = fma(roots[row, other], normals[other, k], total)
                whitened[term + 1, k] = total
    for row in range(terms + 1):
        for j in range(d):
            total = zero_lanes(LANES)
            for i in range(j + 1):
                total = fma(factor[i, j], whitened[row, i], total)
            mean[row, j] = total
    return state


@subroutine
def regress(chains: Chains, level: int, products: Grid, roots: Grid, scratch: Grid, centres: Grid) -> None:
    """From the upper products of [y, z], renew the level's scatter, and add the fit to its centres."""
    as_written()
    d, terms, end = chains.d, roots.columns, chains.bounds[level + 1]
    scatter = of_level(chains, chains.scatters, level)
    explained, first = part(scratch, 0, d, terms), level * terms
    for i in range(end):
        for other in range(terms):
            total = zero_lanes(LANES)
            for term in range(terms):
                total = fma(roots[first + term, other], products[i, d + term], total)
            explained[i, other] = total
        for term in range(terms):
            total = centres[first + term, i]
            for other in range(terms):
                total = fma(roots[first + term, other], explained[i, other], total)
            centres[first + term, i] = total
        for j in range(i + 1):
            total = products[j, i]
            for other in range(terms):
                total = fma(-explained[i, other], explained[j, other], total)
            scatter[i, j] = scatter[j, i] = total


@subroutine
def impute(state: State, chains: Chains, imputer: Imputer, centres: Grid) -> State:
    """Given the mean and the inverse factor, renew each level's scatter and centre."""
    as_written()
    d, cross, patterns, terms = chains.d, imputer.cross, imputer.patterns, imputer.roots.columns
    width = d + terms
    for i in range(d):
        for j in range(width):
            cross[i, j] = zero_lanes(LANES)
    if imputer.noise.chi.size:
        state = draw_round(state, imputer.noise)
    pattern = first_row = first_chi = 0
    for level in range(level_count(chains) - 1, -1, -1):  # the rows of a level count in all before it
        end = chains.bounds[level + 1]
        if pattern < patterns.rows and patterns[pattern, LEVEL] == level:
            fill_precision(chains, end, imputer.lower, imputer.precision)
            _fill_pulls(imputer, end)
        while pattern < patterns.rows and patterns[pattern, LEVEL] == level:
            stop, count = patterns[pattern, STOP], patterns[pattern, GAP_COUNT]
            missing = part(patterns, pattern * patterns.columns + FIRST_GAP, 1, count)
            factorise(imputer.precision, missing, imputer.lower)
            rows = part(imputer.rows, first_row * width, stop - first_row, width)
            chis = part(imputer.noise.chi, first_chi, 1, count if patterns[pattern, REPLACED] else 0)
            state = _fill_rows(state, imputer, missing, rows, chis, end)
            pattern, first_row, first_chi = pattern + 1, stop, first_chi + chis.size
        known, products = part(imputer.products, level * width**2, width, width), imputer.precision
        for i in range(end):
            for j in range(i, end):
                products[i, j] = known[i, j] + (cross[i, j] + cross[j, i])
            for term in range(terms):
                products[i, d + term] = known[i, d + term] + cross[i, d + term]
                centres[level * terms + term, i] = zero_lanes(LANES)
        regress(chains, level, products, imputer.roots, imputer.normals, centres)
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
    """From column d of P, minus P times each term's coefficients, so that P [y, z] is P (y - mean)."""
    precision, mean = imputer.precision, imputer.mean
    for i in range(end):
        for term in range(mean.rows - 1):
            pull = zero_lanes(LANES)
            for j in range(end):
                pull = fma(precision[i, j], mean[term + 1, j], pull)
            precision[i, mean.columns + term] = -pull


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
    count, cells, d = missing.size, imputer.cells, imputer.mean.columns
    normals = part(imputer.normals, 0, rows.rows + chis.size, count)
    state = fill_normal(state, normals)
    for a in range(chis.size):
        for b in range(a):
            normals[rows.rows + a, b] = zero_lanes(LANES)
        normals[rows.rows + a, a] = chis[a]
    for row in range(normals.rows):
        is_seen = row < rows.rows
        for a in range(count):  # L x = -P_m. [y, z]
            rest = zero_lanes(LANES)
            if is_seen:
                for j in range(d, rows.columns):
                    rest = fma(precision[missing[a], j], -rows[row, j], rest)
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
                for j in range(d, rows.columns):
                    cross[i, j] = fma(cell, rows[row, j], cross[i, j])
                for j in range(end):
                    cross[i, j] = fma(cell, rows[row, j], cross[i, j])
            for b in range(a):
                cross[i, missing[b]] = fma(cell, cells[b], cross[i, missing[b]])
            cross[i, i] = fma(0.5 * cell, cell, cross[i, i])
    return state
