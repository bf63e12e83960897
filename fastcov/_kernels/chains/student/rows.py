"""The passes over the rows: their distances, their weights, and the weighted scatters.

The rows come in *runs* that share a level and a number of observed cells, by falling level. A run is worked
through in chunks that stay in the cache.
"""

from typing import NamedTuple

import numpy as np

from ...base.compilation import as_written, inline, subroutine
from ...base.memory import Arena, Grid, grid_of, part, zeros
from ...base.simd import LANES, Real, fma, lane_sum, sqrt, where, zero_lanes
from ...linalg.triangular import FULL, add_cross_products, product, rectangle, square
from ...random.bits import State
from ...random.variates import ChiTable, chi_table, normals_to_chis, set_chi_df
from ...random.ziggurat import fill_normal
from ..imputation import ALIASED, back_substitute, factorise, fill_precision, regress
from ..workspace import Chains, level_count, of_block, row_of

# The places in a row of `StudentRows.runs`.
START, STOP, LEVEL, SEEN, FIRST_GAP = range(5)
_CHIS_AT_ONCE = 256
_CELLS_IN_CHUNK = 192


class StudentRows(NamedTuple):
    """One data set's rows may serve a whole batch."""

    rows: np.ndarray  # (data set, n, d + the mean's terms but the first), with 0 in each gap
    runs: np.ndarray
    gaps: np.ndarray  # the columns to fill, row after row
    prior_rows: np.ndarray  # (data set, d + 1): the mean's prior as a row, and its weight
    is_mean_known: bool
    df_priors: np.ndarray  # (data set, 3): the fields of `tails.DfPrior`
    # The rest is state, with a row for each block.
    tuning: np.ndarray  # log(df - least df) and the log size of each kind of move, with the lanes last
    roots: np.ndarray  # as `MissingCells.roots`, under the rows' weights; likewise
    weight_sums: np.ndarray  # of each row's expected weight, over the lanes and the kept draws


class Weigher(NamedTuple):
    rows: Grid
    runs: Grid
    gaps: Grid
    prior_row: Grid
    is_mean_known: bool
    roots: Grid
    weight_sums: Grid
    mean: Grid  # as `Imputer.mean`
    of_rows: Grid  # their squared distances over the observed cells, which `draw_weights` makes weights
    table: ChiTable  # the rest is scratch
    chis: Grid
    residuals: Grid  # of a chunk, with the mean's terms from column d
    images: Grid  # those, whitened or weighted
    products: Grid
    precision: Grid
    lower: Grid
    cells: Grid
    normals: Grid


@subroutine
def new_weigher(arena: Arena, given: StudentRows, d: int, item: int, block: int) -> Weigher:
    as_written()
    (sets, n, width), zero = given.rows.shape, zero_lanes(LANES)
    chunk, terms = max(16, _CELLS_IN_CHUNK // (width + 1)), width + 1 - d
    roots = of_block(given.roots, block)
    return Weigher(
        part(grid_of(given.rows), item % sets * n * width, n, width),
        grid_of(given.runs),
        grid_of(given.gaps),
        row_of(grid_of(given.prior_rows), item),
        given.is_mean_known,
        part(roots, 0, roots.size // terms, terms),
        row_of(grid_of(given.weight_sums), block),
        zeros(arena, terms + 1, d, zero),
        zeros(arena, 1, n, zero),
        chi_table(arena, np.intp(1)),
        zeros(arena, 1, _CHIS_AT_ONCE, zero),
        rectangle(arena, chunk, width + 1, zero),
        rectangle(arena, chunk, width + 1, zero),
        square(arena, width + 1, zero),
        square(arena, d + 1, zero),
        square(arena, d + 1, zero),
        zeros(arena, 1, d, zero),
        zeros(arena, chunk + 2 * terms + 2, d, zero),
    )


@inline
def _end(chains: Chains, weigher: Weigher, run: int) -> int:
    return chains.bounds[weigher.runs[run, LEVEL] + 1]


@subroutine
def _open_run(chains: Chains, weigher: Weigher, run: int) -> None:
    """Ready the precision of its level, at the level's first run that has gaps."""
    as_written()
    runs, end = weigher.runs, _end(chains, weigher, run)
    is_ready = run > 0 and runs[run - 1, LEVEL] == runs[run, LEVEL] and runs[run - 1, SEEN] < end
    if runs[run, SEEN] < end and not is_ready:
        fill_precision(chains, end, weigher.lower, weigher.precision)


@subroutine
def _fill_chunk(
    state: State, chains: Chains, weigher: Weigher, run: int, first: int, count: int, draws_gaps: bool
) -> State:
    """The residuals of so many rows. A gap is drawn given the row's weight, or else is its expectation.

    The distance of a row so completed is that of its observed cells.
    """
    as_written()
    residuals, precision, lower, cells = weigher.residuals, weigher.precision, weigher.lower, weigher.cells
    runs, end, zero = weigher.runs, _end(chains, weigher, run), zero_lanes(LANES)
    for j in range(end):
        mean = weigher.mean[1, j]
        for i in range(count):
            residuals[i, j] = weigher.rows[first + i, j] - mean
    for term in range(1, weigher.roots.columns):
        for i in range(count):
            value = weigher.rows[first + i, chains.d + term - 1]
            residuals[i, chains.d + term] = zero + value
            for j in range(end):
                residuals[i, j] = fma(-value, weigher.mean[term + 1, j], residuals[i, j])
    width = end - runs[run, SEEN]
    if not width:
        return state
    gaps = part(weigher.gaps, runs[run, FIRST_GAP] + (first - runs[run, START]) * width, count, width)
    normals = part(weigher.normals, 0, count, width)
    if draws_gaps:
        state = fill_normal(state, normals)
    for i in range(count):
        missing, is_new = row_of(gaps, i), i == 0 and first == runs[run, START]
        for a in range(width):
            residuals[i, missing[a]] = zero
            is_new = is_new or missing[a] != missing[a - width]  # of the row before
        if is_new:
            factorise(precision, missing, lower)
        for a in range(width):  # L x = -P_mo r_o
            rest = zero
            for j in range(end):
                rest = fma(-precision[missing[a], j], residuals[i, j], rest)
            for b in range(a):
                rest = fma(-lower[a, b], cells[b], rest)
            cells[a] = rest * lower[a, a]
        if draws_gaps:
            spread = 1.0 / sqrt(weigher.of_rows[first + i])
            for a in range(width):
                cells[a] = fma(spread, normals[i, a], cells[a])
        back_substitute(lower, width, cells)
        for a in range(width):
            residuals[i, missing[a]] = cells[a]
    return state


@subroutine
def measure(state: State, chains: Chains, weigher: Weigher) -> Real:
    """Fill in the rows' distances. Returns the prior row's, times its weight."""
    as_written()
    d, runs, residuals, images = chains.d, weigher.runs, weigher.residuals, weigher.images
    for run in range(runs.rows):
        end = _end(chains, weigher, run)
        _open_run(chains, weigher, run)
        for first in range(runs[run, START], runs[run, STOP], residuals.rows):
            count = min(residuals.rows, runs[run, STOP] - first)
            _fill_chunk(state, chains, weigher, run, first, count, np.bool_(False))
            product(residuals, FULL, chains.inverse_factor, True, (count, end, end), images)
            for i in range(count):
                distance = zero_lanes(LANES)
                for j in range(end):
                    distance = fma(images[i, j], images[i, j], distance)
                weigher.of_rows[first + i] = distance
    distance = zero_lanes(LANES)
    for k in range(d if weigher.prior_row[d] else 0):
        image = zero_lanes(LANES)
        for j in range(k + 1):
            image = fma(weigher.prior_row[j] - weigher.mean[1, j], chains.inverse_factor[j, k], image)
        distance = fma(image, image, distance)
    return weigher.prior_row[d] * distance


@subroutine
def draw_weights(state: State, weigher: Weigher, df: Real, rate: Real, size: Real, keep: bool) -> State:
    """u = chi2(df + observed cells) / (rate + distance), where Sigma has grown by `size` since `measure`."""
    as_written()
    runs, of_rows, shrink = weigher.runs, weigher.of_rows, 1.0 / size
    for run in range(runs.rows):
        row_df = df + float(runs[run, SEEN])
        set_chi_df(weigher.table, 0, row_df)
        expected = row_df * rate / df  # so that a weight is 1 on average
        for first in range(runs[run, START], runs[run, STOP], _CHIS_AT_ONCE):
            chis = part(weigher.chis, 0, 1, min(_CHIS_AT_ONCE, runs[run, STOP] - first))
            state = normals_to_chis(fill_normal(state, chis), weigher.table, chis)
            for i in range(chis.size):
                reciprocal = 1.0 / fma(of_rows[first + i], shrink, rate)
                of_rows[first + i] = chis[i] * chis[i] * reciprocal
                if keep:
                    weigher.weight_sums[first + i] += lane_sum(expected * reciprocal)
    return state


@subroutine
def renew_scatters(state: State, chains: Chains, weigher: Weigher, centres: Grid) -> State:
    """Draw the gaps, and sum weighted products of [residual, z]. A level's rows count in all before it."""
    as_written()
    d, runs, residuals, images = chains.d, weigher.runs, weigher.residuals, weigher.images
    products, prior, mean = weigher.products, weigher.prior_row, row_of(weigher.mean, 1)
    terms = weigher.roots.columns
    width = d + terms
    for i in range(width):
        for j in range(d + 1, width):
            products[i, j] = zero_lanes(LANES)
    for i in range(d):
        pull = prior[d] * (prior[i] - mean[i])
        for j in range(i, d):
            products[i, j] = pull * (prior[j] - mean[j])
        products[i, d] = pull
    products[d, d] = zero_lanes(LANES) + prior[d]
    for i in range(residuals.rows):
        residuals[i, d] = zero_lanes(LANES) + 1.0
    run = 0
    for level in range(level_count(chains) - 1, -1, -1):
        end = chains.bounds[level + 1]
        while run < runs.rows and runs[run, LEVEL] == level:
            _open_run(chains, weigher, run)
            for first in range(runs[run, START], runs[run, STOP], residuals.rows):
                count = min(residuals.rows, runs[run, STOP] - first)
                state = _fill_chunk(state, chains, weigher, run, first, count, np.bool_(True))
                for i in range(count):
                    images[i, d] = weight = weigher.of_rows[first + i]
                    for j in range(end):
                        images[i, j] = weight * residuals[i, j]
                    for j in range(d + 1, width):
                        images[i, j] = weight * residuals[i, j]
                add_cross_products(images, residuals, (width, count, width), np.bool_(True), products)
            run += 1
        if not weigher.is_mean_known:
            _orthonormalise(products, d, part(weigher.roots, level * terms * terms, terms, terms))
        for term in range(terms):
            for i in range(end):
                centres[level * terms + term, i] = weigher.mean[term + 1, i]
        regress(chains, level, products, weigher.roots, weigher.normals, centres)
    return state


@subroutine
def _orthonormalise(products: Grid, d: int, root: Grid) -> None:
    """Gram and Schmidt's upper triangular root, with 0 for a term that those before it fix."""
    as_written()
    zero = zero_lanes(LANES)
    for k in range(root.columns):
        rest = products[d + k, d + k]
        for i in range(root.rows):
            root[i, k] = zero + (1.0 if i == k else 0.0)
        for j in range(k):
            overlap = zero
            for i in range(j + 1):
                overlap = fma(root[i, j], products[d + i, d + k], overlap)
            for i in range(j + 1):
                root[i, k] = fma(-overlap, root[i, j], root[i, k])
            rest = fma(-overlap, overlap, rest)
        scale = where(rest > ALIASED * products[d, d], 1.0 / sqrt(rest), zero)
        for i in range(k + 1):
            root[i, k] *= scale
