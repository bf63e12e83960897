"""Metropolis moves of the df and of the size of Sigma, with the weights integrated out.

Given the weights, the df is nearly known, and so is the size: their common factor and that of Sigma would
crawl together. But the rows' distances give the marginal likelihood of both at a cost of O(n). The moves are
in x = log(df - least df) and in the log of the size.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ...base.compilation import as_written, bind, glue, inline, subroutine
from ...base.elementary import exp, log, log_gamma
from ...base.memory import Grid
from ...base.simd import LANES, Real, at_least, at_most, fma, where, zero_lanes
from ...random.bits import State, next_uniform
from ..workspace import Chains
from .rows import SEEN, START, STOP, Weigher

# Sigma is df / (df - 2) times the scale matrix, with this df in place of any lower one.
LEAST_DF_OF_COVARIANCE = 2.5

# The kinds of move. The last is for a prior that leaves the size no room to follow the df.
ALONG_RIDGE, OF_SIZE, OF_DF = range(3)
_MOVES = 4
_ACCEPTANCE = 0.35
_LONGEST_LOG_STEP = 1.0

_step: Any = None


class DfPrior(NamedTuple):
    """df - least ~ Gamma(shape, rate)."""

    least: float
    shape: float
    rate: float


@inline
def rate(df: Real) -> Real:
    return df - 2.0 * df / at_least(df, LEAST_DF_OF_COVARIANCE)


@subroutine
def _log_posterior(weigher: Weigher, prior: DfPrior, x: Real, log_size: Real, of_prior_row: Real) -> Real:
    """All of it but the prior of Sigma. Four rows share a logarithm, which limits how far out they may be."""
    as_written()
    runs, distances, excess, d = weigher.runs, weigher.of_rows, exp(x), weigher.mean.columns
    df, shrink = prior.least + excess, exp(-log_size)
    slope, value = shrink / rate(df), prior.shape * x - prior.rate * excess
    if weigher.prior_row[d]:
        value -= 0.5 * fma(shrink, of_prior_row, d * log_size)
    of_row, of_cell = -log_gamma(0.5 * df), 0.5 * log(slope)
    for run in range(runs.rows):
        start, stop, seen = runs[run, START], runs[run, STOP], float(runs[run, SEEN])
        rest, total, product = stop - (stop - start) % 4, zero_lanes(LANES), zero_lanes(LANES) + 1.0
        for i in range(start, rest, 4):
            first = fma(distances[i], slope, 1.0) * fma(distances[i + 1], slope, 1.0)
            total += log(first * (fma(distances[i + 2], slope, 1.0) * fma(distances[i + 3], slope, 1.0)))
        for i in range(rest, stop):
            product *= fma(distances[i], slope, 1.0)
        half = 0.5 * (df + seen)
        value += float(stop - start) * (log_gamma(half) + of_row + seen * of_cell)
        value -= half * (total + log(product))
    return value


@subroutine
def _ridge(prior: DfPrior, x: Real, d: int) -> Real:
    """The log size that fits each df best, up to a constant: the curve of Fisher's information."""
    as_written()
    df = prior.least + exp(x)
    return log(df / rate(df)) + (2 / d) * log(df / (df + float(d)))


def tail_mover(step: ModuleType) -> Callable[..., Any]:
    return glue(bind(_move, _step=step))


def _move(
    state: State,
    chains: Chains,
    model: Any,
    weigher: Weigher,
    tuning: Grid,
    prior: DfPrior,
    of_prior_row: Real,
    gain: float,
) -> tuple[State, Real]:
    """Move x in `tuning`, whose step sizes learn at this gain. Returns the log of Sigma's new size."""
    x = new_x = tuning[0]
    log_size = new_log_size = of_prior = value = zero_lanes(LANES)
    for move in range(-1, _MOVES):  # the first only finds the value
        kind = move % 3
        if move >= 0:
            state, uniform = next_uniform(state)
            # A step that is never short is half again as efficient as a normal one.
            step = exp(tuning[1 + kind]) * fma(uniform, 1.2, where(uniform < 0.5, -1.3, 0.1))
            new_x, new_log_size = (x, log_size + step) if kind == OF_SIZE else (x + step, log_size)
            if kind == ALONG_RIDGE:
                new_log_size += _ridge(prior, new_x, chains.d) - _ridge(prior, x, chains.d)
        new_of_prior = of_prior
        if move < 0 or kind != OF_DF:
            new_of_prior = _step.log_prior_of_size(chains, model, new_log_size, np.bool_(move < 0))
        new_value = new_of_prior + _log_posterior(weigher, prior, new_x, new_log_size, of_prior_row)
        if move < 0:
            of_prior, value = new_of_prior, new_value
            continue
        state, uniform = next_uniform(state)
        is_accepted = (log(uniform) < new_value - value) & (new_value < np.inf)
        x, log_size = where(is_accepted, new_x, x), where(is_accepted, new_log_size, log_size)
        of_prior, value = where(is_accepted, new_of_prior, of_prior), where(is_accepted, new_value, value)
        surplus = where(is_accepted, 1 - _ACCEPTANCE, -_ACCEPTANCE)
        tuning[1 + kind] = at_most(fma(gain, surplus, tuning[1 + kind]), _LONGEST_LOG_STEP)
    tuning[0] = x
    return state, log_size
