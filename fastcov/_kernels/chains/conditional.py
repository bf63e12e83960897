"""Priors that are conjugate given a state b, the position: Sigma | b ~ IW(df, scale + diag b).

As in `gibbs`, b_k | Sigma = chi2(state_df) / (P_kk + offset_k). With a state_df of 0, b stays at zero.
"""

from typing import NamedTuple

import numpy as np

from ..base.compilation import as_written, inline, subroutine
from ..base.elementary import exp
from ..base.memory import Arena, Grid, grid_of, zeros
from ..base.simd import LANES, Real, fma, lane_of, zero_lanes
from ..linalg.triangular import FULL, product, row_norm_squared
from ..random.bits import State
from ..random.variates import set_chi_df
from .workspace import Chains, draw_inverse_wishart, keep_state, matrix_of, row_of

adopt = keep_state


class Parameters(NamedTuple):
    df: np.ndarray
    scale: np.ndarray
    state_df: np.ndarray
    offsets: np.ndarray


class Model(NamedTuple):
    df: float
    scale: Grid
    state_df: float
    offsets: Grid
    trace: Grid  # one element: tr(scale P)


@inline
def new_model(arena: Arena, given: Parameters, item: int, chains: Chains) -> Model:
    scale, offsets = matrix_of(arena, given.scale, item, chains.d), row_of(grid_of(given.offsets), item)
    trace = zeros(arena, 1, 1, zero_lanes(LANES))
    return Model(given.df[item, 0], scale, given.state_df[item, 0], offsets, trace)


@inline
def move(state: State, chains: Chains, model: Model, steps: int, is_stale: bool) -> tuple[State, Real]:
    """Nothing: b is drawn along with each covariance."""
    return state, zero_lanes(LANES)


@subroutine
def inverse_wishart_part(chains: Chains, model: Model) -> Real:
    as_written()
    for i in range(chains.d):
        for j in range(i, chains.d):
            chains.prior_scale[i, j] = model.scale[i, j]
        chains.prior_scale[i, i] += chains.position[i]
    return zero_lanes(LANES) + model.df


@subroutine
def draw(state: State, chains: Chains, model: Model) -> State:
    as_written()
    d = chains.d
    for k in range(d if model.state_df else 0):
        set_chi_df(chains.noise.table, d + k, zero_lanes(LANES) + model.state_df)
    state = draw_inverse_wishart(state, chains, inverse_wishart_part(chains, model))
    for k in range(d if model.state_df else 0):
        chi, precision = chains.noise.chi[d + k], row_norm_squared(chains.inverse_factor, k, d)
        chains.position[k] = chi * chi / (precision + model.offsets[k])
    return state


@subroutine
def log_prior_of_size(chains: Chains, model: Model, log_size: Real, is_new: bool) -> Real:
    """b scales with Sigma."""
    as_written()
    d, inverse, of_state = chains.d, chains.inverse_factor, zero_lanes(LANES)
    if is_new and lane_of(model.scale[0, 0], 0) > 0:
        product(model.scale, FULL, inverse, True, (d, d, d), chains.covariance)
        model.trace[0] = zero_lanes(LANES)
        for i in range(d):
            for j in range(i, d):
                model.trace[0] = fma(inverse[i, j], chains.covariance[i, j], model.trace[0])
    for k in range(d):
        of_state = fma(chains.position[k], model.offsets[k], of_state)
    size = exp(log_size)
    return 0.5 * (d * (model.state_df - model.df) * log_size - size * of_state - model.trace[0] / size)


@inline
def resize(chains: Chains, model: Model, log_size: Real) -> None:
    size = exp(log_size)
    for k in range(chains.d):
        chains.position[k] *= size
