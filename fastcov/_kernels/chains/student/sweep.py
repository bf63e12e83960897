"""What follows each draw of Sigma: the mean, the df and the size, the weights, rare pairs, and the gaps."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ...base.compilation import as_written, bind, glue, inline, subroutine
from ...base.elementary import exp
from ...base.memory import Arena, Grid, grid_of, part, zeros
from ...base.simd import LANES, fma, zero_lanes
from ...linalg.triangular import solve
from ...random.bits import State
from ..imputation import draw_mean
from ..rare_pairs import FIRST_COLUMN, OFFSET, WIDTH, PairMover, RarePairs, new_pair_mover, pair_step
from ..workspace import Chains, of_block, row_of
from .rows import StudentRows, Weigher, draw_weights, measure, new_weigher, renew_scatters
from .tails import DfPrior, rate, tail_mover

# Bound for each kernel by `student_augmenter`.
_step: Any = None
_move_tails: Any = None
_new_pairs: Any = None
_move_weighted_pairs: Any = None
_move_pairs: Any = None


class WeightedPairs(NamedTuple):
    pairs: RarePairs
    spans: np.ndarray  # where the rows of each term start and stop


class Sweeper(NamedTuple):
    weigher: Weigher
    record: Grid  # the weigher's mean, and then the df that goes with it
    tuning: Grid
    df_prior: DfPrior
    pairs: Any


def student_augmenter(step: ModuleType, has_pairs: bool) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The driver's `_new_augmenter` and `_augment`. The moves of pairs are compiled only where needed."""
    new, move = _no_pairs, _move_no_pairs
    if has_pairs:
        new, move = _weighted_pairs, glue(bind(_reweigh_and_move, _move_pairs=pair_step(step)))
    sweep = bind(_sweep, _step=step, _move_tails=tail_mover(step), _move_weighted_pairs=move)
    return glue(bind(_new_sweeper, _new_pairs=new)), glue(sweep)


def _new_sweeper(
    arena: Arena, given: tuple[StudentRows, Any], d: int, item: int, block: int
) -> tuple[Grid, Sweeper]:
    rows, record = given[0], zeros(arena, 1, 2 * d + 1, zero_lanes(LANES))
    weigher = new_weigher(arena, rows, d, item, block)
    tuning = of_block(rows.tuning, block)
    df_prior = DfPrior(rows.df_priors[item, 0], rows.df_priors[item, 1], rows.df_priors[item, 2])
    return record, Sweeper(weigher, record, tuning, df_prior, _new_pairs(arena, given[1], d))


def _sweep(
    state: State, chains: Chains, model: Any, sweeper: Sweeper, centres: Grid, gain: float, keep: bool
) -> State:
    weigher, record, tuning, df_prior, pairs = sweeper
    state = draw_mean(state, chains, centres, weigher.roots, weigher.normals, weigher.mean)
    for k in range(2 * chains.d):
        record[k] = weigher.mean[k]
    record[2 * chains.d] = df_prior.least + exp(tuning[0])
    of_prior_row = measure(state, chains, weigher)
    state, log_size = _move_tails(state, chains, model, weigher, tuning, df_prior, of_prior_row, gain)
    _step.resize(chains, model, log_size)
    shrink, df = exp(-0.5 * log_size), df_prior.least + exp(tuning[0])
    for i in range(chains.d):
        for j in range(i, chains.d):
            chains.inverse_factor[i, j] *= shrink
    state = draw_weights(state, weigher, df, rate(df), exp(log_size), keep)
    state = _move_weighted_pairs(state, chains, model, weigher, pairs)
    return renew_scatters(state, chains, weigher, centres)


@inline
def _no_pairs(arena: Arena, given: tuple[()], d: int) -> tuple[()]:
    return ()


@inline
def _move_no_pairs(state: State, chains: Chains, model: Any, weigher: Weigher, pairs: tuple[()]) -> State:
    return state


@glue
def _weighted_pairs(arena: Arena, given: WeightedPairs, d: int) -> tuple[PairMover, Grid]:
    products = zeros(arena, 1, given.pairs.products.size, zero_lanes(LANES))
    for k in range((d + 1) ** 2):  # the prior's
        products[k] += given.pairs.products[k]
    return new_pair_mover(arena, given.pairs, products, d), grid_of(given.spans)


def _reweigh_and_move(
    state: State, chains: Chains, model: Any, weigher: Weigher, pairs: tuple[PairMover, Grid]
) -> State:
    _reweigh_terms(weigher, pairs[0], pairs[1])
    solve(chains.inverse_factor, chains.identity, chains.d, chains.factor)
    return _move_pairs(state, chains, model, pairs[0], row_of(weigher.mean, 1))


@subroutine
def _reweigh_terms(weigher: Weigher, mover: PairMover, spans: Grid) -> None:
    as_written()
    for term in range(1, mover.terms.rows):
        width = mover.terms[term, WIDTH]
        products = part(mover.products, mover.terms[term, OFFSET], width + 1, width + 1)
        columns = part(mover.terms, term * mover.terms.columns + FIRST_COLUMN, 1, width)
        for k in range(products.size):
            products[k] = zero_lanes(LANES)
        for row in range(spans[term, 0], spans[term, 1]):
            products[width, width] += weigher.of_rows[row]
            for a in range(width):
                weighted = weigher.of_rows[row] * weigher.rows[row, columns[a]]
                products[width, a] = products[a, width] = products[a, width] + weighted
                for b in range(a, width):
                    products[a, b] = fma(weighted, weigher.rows[row, columns[b]], products[a, b])
