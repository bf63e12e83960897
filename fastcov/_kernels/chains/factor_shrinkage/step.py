"""The members that the chain kernel needs.

Given n rows, T forgets its state in about n / df sweeps. That is harmless if all of Sigma is known from so
many, but not if gaps leave some of it to the prior. The prior then takes a *relay*: Sigma ~ IW(df, c R) with
m R ~ Wishart(m, T). Given Sigma, T is as it would be given m rows with that covariance, and the Gaussian rows
of a sweep are a draw of R.
"""

from typing import NamedTuple

from ...base.compilation import as_written, glue, inline, subroutine
from ...base.elementary import exp
from ...base.memory import Arena, Grid, part, zeros
from ...base.simd import LANES, Real, fma, sqrt, zero_lanes
from ...random.bits import State
from ..workspace import Chains, draw_inverse_wishart, keep_state, level_count
from .completion import complete_levels, fill_root
from .model import DF, LOG_UNIT, Parameters, Position, apply_links
from .sweep import Sweeper, new_sweeper, sweep

_UNIT_SPREAD = 1.0  # in logs

adopt = keep_state


class Model(NamedTuple):
    sweeper: Sweeper
    scatter: Grid  # scratch
    scratch: Grid


@glue
def new_model(arena: Arena, given: Parameters, item: int, chains: Chains) -> Model:
    d, zero = chains.d, zero_lanes(LANES)
    sweeper = new_sweeper(arena, given, item, chains.position, d)
    return Model(sweeper, zeros(arena, d, d, zero), zeros(arena, d + 3, d, zero))


@glue
def move(state: State, chains: Chains, model: Model, steps: int, is_stale: bool) -> tuple[State, Real]:
    sweeper, d = model.sweeper, chains.d
    has_relay = sweeper.position.relay.size > 0
    if has_relay or level_count(chains) > 1:
        state = draw(state, chains, model)
    if has_relay:
        for i in range(d):
            for j in range(i, d):
                sweeper.rows.given[i, j] = chains.factor[i, j] * sqrt(sweeper.numbers.n)
    elif is_stale or level_count(chains) > 1:
        state = complete_levels(state, chains, sweeper.rows.table, model.scratch, model.scatter)
        fill_root(model.scatter, sweeper.numbers.rows, d, model.scratch, sweeper.rows.given)
    return sweep(state, sweeper), zero_lanes(LANES)


@subroutine
def _fill_scale(position: Position, n: float, scratch: Grid, out: Grid) -> Real:
    as_written()
    loadings, d, df = position.loadings, position.variances.size, position.scalars[DF]
    weight, sds = (df - max(0.0, d - n)) * exp(position.scalars[LOG_UNIT]), part(scratch, d * d, 1, d)
    if position.relay.size:
        for i in range(d):
            for j in range(i, d):
                out[i, j] = weight * position.relay[i, j]
        return df
    for i in range(d):
        sds[i] = sqrt(weight * position.variances[i])
        for j in range(i + 1):
            total = zero_lanes(LANES) + 1.0 * (i == j)
            for a in range(loadings.rows):
                total = fma(loadings[a, i], loadings[a, j], total)
            scratch[i, j] = scratch[j, i] = total * (sds[i] * sds[j])
    apply_links(position.graphs, d, scratch, d, d > 0)
    for i in range(d):
        for j in range(i):
            scratch[i, j], scratch[j, i] = scratch[j, i], scratch[i, j]
    apply_links(position.graphs, d, scratch, d, d > 0)
    for i in range(d):
        for j in range(i, d):
            out[i, j] = scratch[i, j]
    return df


@glue
def inverse_wishart_part(chains: Chains, model: Model) -> Real:
    return _fill_scale(model.sweeper.position, chains.counts[0], model.scratch, chains.prior_scale)


@glue
def draw(state: State, chains: Chains, model: Model) -> State:
    return draw_inverse_wishart(state, chains, inverse_wishart_part(chains, model))


@inline
def log_prior_of_size(chains: Chains, model: Model, log_size: Real, is_new: bool) -> Real:
    """The prior's unit scales with Sigma, so what it takes from the data is neutral about the size."""
    standard = (model.sweeper.position.scalars[LOG_UNIT] + log_size) / _UNIT_SPREAD
    return -0.5 * standard * standard


@inline
def resize(chains: Chains, model: Model, log_size: Real) -> None:
    model.sweeper.position.scalars[LOG_UNIT] += log_size
