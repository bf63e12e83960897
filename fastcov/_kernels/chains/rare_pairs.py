"""Metropolis moves of single covariances, for pairs of columns that few rows have together.

Imputed rows would pin such an entry where it is. But it appears only in the prior and in the few patterns
that have both columns, so it can move on the observed data alone. Each of those is a *term*
-(n log|Sigma_oo| + tr(S Sigma_oo^-1)) / 2, and a step t in one entry changes its inverse P by rank two:

    |Sigma'| / |Sigma| = q = (1 + t P_jk)^2 - t^2 P_jj P_kk
    P' = P - t ((1 + t P_jk) (p_j p_k' + p_k p_j') - t (P_kk p_j p_j' + P_jj p_k p_k')) / q
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..base.compilation import as_written, bind, glue, inline, subroutine
from ..base.elementary import exp, log
from ..base.memory import Arena, Grid, grid_of, part, zeros
from ..base.simd import LANES, Real, at_least, fma, lane_of, sqrt, where, zero_lanes
from ..linalg.triangular import cholesky, gram, invert, solve
from ..random.bits import State, next_uniform
from .workspace import Chains

# The places in a row of `RarePairs.terms`, of `pairs` and of `links`.
OFFSET, WIDTH, FIRST_COLUMN = range(3)
FIRST_LINK, LINK_COUNT, OVERLAP = range(3)
TERM, J, K = range(3)
_STRIDE = 4.0  # the longest step in Fisher's z, in its standard errors

_step: Any = None


class RarePairs(NamedTuple):
    """Term 0 is the prior, with all the columns. It is the first link of each pair."""

    terms: np.ndarray
    counts: np.ndarray  # of each term's rows
    products: np.ndarray  # each term's square of [y_o, 1], from its offset on
    pairs: np.ndarray
    links: np.ndarray  # a term that has both columns of a pair, and their places in it


class Coefficients(NamedTuple):
    """Of a step in one term, with W = P S P."""

    p_jj: Real
    p_kk: Real
    p_jk: Real
    w_jk: Real
    w_crossed: Real  # P_kk W_jj + P_jj W_kk


class PairMover(NamedTuple):
    terms: Grid
    counts: Grid
    products: Grid
    pairs: Grid
    links: Grid
    scatters: Grid  # about the mean, laid out like the products
    precisions: Grid
    coefficients: Grid  # for each link of one pair
    old_columns: Grid  # j and k of a precision, while it is updated


@subroutine
def new_pair_mover(arena: Arena, rare: RarePairs, products: Grid, d: int) -> PairMover:
    """The `products` are those of `rare`, or weighted ones that differ between the lanes."""
    zero = zero_lanes(LANES)
    return PairMover(
        grid_of(rare.terms),
        grid_of(rare.counts),
        products,
        grid_of(rare.pairs),
        grid_of(rare.links),
        zeros(arena, 1, rare.products.size, zero),
        zeros(arena, 1, rare.products.size, zero),
        zeros(arena, len(rare.terms), 5, zero),
        zeros(arena, 2, d, zero),
    )


@inline
def _of_term(mover: PairMover, stack: Grid, term: int) -> Grid:
    return part(stack, mover.terms[term, OFFSET], mover.terms[term, WIDTH], mover.terms[term, WIDTH])


def pair_step(step: ModuleType) -> Callable[..., Any]:
    return glue(bind(_move_and_adopt, _step=step))


def _move_and_adopt(state: State, chains: Chains, model: Any, mover: PairMover, mean: Grid) -> State:
    df = _step.inverse_wishart_part(chains, model)
    state = _step.adopt(_move_pairs(state, chains, mover, mean, df), chains, model)
    solve(chains.factor, chains.identity, chains.d, chains.inverse_factor)
    return state


@subroutine
def _move_pairs(state: State, chains: Chains, mover: PairMover, mean: Grid, df: Real) -> State:
    """Move `chains.factor`, under the prior with this df and `chains.prior_scale`.

    The order of the pairs is reversed by chance, which makes the whole sweep reversible.
    """
    as_written()
    d, covariance, count = chains.d, chains.covariance, mover.pairs.rows
    gram(chains.factor, d, covariance)
    for term in range(mover.terms.rows):
        _open_term(mover, term, covariance, mean)
    scatter = _of_term(mover, mover.scatters, 0)
    for i in range(d):
        for j in range(d):
            scatter[i, j] += chains.prior_scale[min(i, j), max(i, j)]
    state, uniform = next_uniform(state)
    for turn in range(count):
        pair = turn if lane_of(uniform, 0) < 0.5 else count - 1 - turn
        links = part(mover.links, mover.pairs[pair, FIRST_LINK] * 3, mover.pairs[pair, LINK_COUNT], 3)
        for link in range(links.rows):
            _fill_coefficients(mover, links, link)
        state, step = _sample_step(state, mover, links, df + (d + 1.0), mover.pairs[pair, OVERLAP])
        covariance[links[0, J], links[0, K]] += step
        for link in range(links.rows):
            _update_precision(mover, links, link, step)
    for i in range(d, covariance.rows):  # the padding, which `gram` leaves at zero
        covariance[i, i] = chains.identity[i, i]
    cholesky(covariance, d, chains.factor)
    return state


@inline
def _open_term(mover: PairMover, term: int, covariance: Grid, mean: Grid) -> None:
    scatter, precision = _of_term(mover, mover.scatters, term), _of_term(mover, mover.precisions, term)
    width = scatter.rows
    products = part(mover.products, mover.terms[term, OFFSET], width + 1, width + 1)
    for a in range(width):
        i = mover.terms[term, FIRST_COLUMN + a]
        for b in range(a, width):
            j = mover.terms[term, FIRST_COLUMN + b]
            pull = fma(mean[i], products[width, width], -products[a, width])
            scatter[a, b] = scatter[b, a] = fma(pull, mean[j], products[a, b] - mean[i] * products[b, width])
            precision[a, b] = precision[b, a] = covariance[i, j]
    invert(precision, width)


@inline
def _fill_coefficients(mover: PairMover, links: Grid, link: int) -> None:
    term, j, k = links[link, TERM], links[link, J], links[link, K]
    scatter, p = _of_term(mover, mover.scatters, term), _of_term(mover, mover.precisions, term)
    w_jj = w_jk = w_kk = zero_lanes(LANES)
    for a in range(p.rows):
        of_j = of_k = zero_lanes(LANES)
        for b in range(p.rows):
            of_j, of_k = fma(scatter[a, b], p[j, b], of_j), fma(scatter[a, b], p[k, b], of_k)
        w_jj, w_jk, w_kk = fma(p[j, a], of_j, w_jj), fma(p[j, a], of_k, w_jk), fma(p[k, a], of_k, w_kk)
    c = part(mover.coefficients, 5 * link, 1, 5)
    c[0], c[1], c[2], c[3], c[4] = p[j, j], p[k, k], p[j, k], w_jk, p[k, k] * w_jj + p[j, j] * w_kk


@inline
def _coefficients(mover: PairMover, link: int) -> Coefficients:
    c = part(mover.coefficients, 5 * link, 1, 5)
    return Coefficients(c[0], c[1], c[2], c[3], c[4])


@inline
def _det_ratio(c: Coefficients, step: Real) -> tuple[Real, Real]:
    """q, and 1 + t P_jk."""
    lift = fma(step, c.p_jk, 1.0)
    return lift * lift - step * step * c.p_jj * c.p_kk, lift


@subroutine
def _sample_step(
    state: State, mover: PairMover, links: Grid, prior_rows: Real, overlap: int
) -> tuple[State, Real]:
    """Two random steps in Fisher's z of the partial correlation, with a change of its sign between them."""
    as_written()
    c, zero = _coefficients(mover, 0), zero_lanes(LANES)
    root = sqrt(c.p_jj * c.p_kk)
    start, reach = -c.p_jk / root, root / (c.p_jj * c.p_kk - c.p_jk * c.p_jk)
    stride = _STRIDE / sqrt(at_least(prior_rows - (mover.old_columns.columns - 1.0), 1.0) + overlap)
    rho, value = start, log(1.0 - start * start)
    for attempt in range(3):
        state, uniform = next_uniform(state)
        odds = (1.0 + rho) / (1.0 - rho) * exp(stride * (4.0 * uniform - 2.0))
        trial = -rho if attempt == 1 else (odds - 1.0) / (odds + 1.0)
        step, new_value, is_inside = (trial - start) * reach, zero, trial * trial < 1.0
        for link in range(links.rows):
            term = _coefficients(mover, link)
            q, lift = _det_ratio(term, step)
            rows = mover.counts[links[link, TERM]] + (zero if link else prior_rows)
            new_value += step * (lift * term.w_jk - 0.5 * step * term.w_crossed) / q - 0.5 * rows * log(q)
            is_inside &= q > 0.0
        new_value += log(1.0 - trial * trial)
        state, uniform = next_uniform(state)
        is_accepted = is_inside & (log(uniform) < new_value - value)
        rho, value = where(is_accepted, trial, rho), where(is_accepted, new_value, value)
    return state, (rho - start) * reach


@inline
def _update_precision(mover: PairMover, links: Grid, link: int, step: Real) -> None:
    p, j, k = _of_term(mover, mover.precisions, links[link, TERM]), links[link, J], links[link, K]
    c, old = _coefficients(mover, link), mover.old_columns
    q, lift = _det_ratio(c, step)
    across, of_j, of_k = -step * lift / q, step * step * c.p_kk / q, step * step * c.p_jj / q
    for a in range(p.rows):
        old[0, a], old[1, a] = p[j, a], p[k, a]
    for a in range(p.rows):
        with_j, with_k = fma(of_j, old[0, a], across * old[1, a]), fma(of_k, old[1, a], across * old[0, a])
        for b in range(p.rows):
            p[a, b] = fma(with_j, old[0, b], fma(with_k, old[1, b], p[a, b]))
