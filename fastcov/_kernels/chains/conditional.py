"""Priors that are conjugate given a state b, the position: Sigma | b ~ IW(df, scale + diag b).

As in `gibbs`, b_k | Sigma = chi2(state_df) / (P_kk + offset_k). With a state_df of 0, b stays at zero.
"""

from typing import NamedTuple

import numpy as np

from ..base.compilation import as_written, inline, subroutine
from ..base.memory import Arena, Grid, grid_of
from ..base.simd import LANES, Real, zero_lanes
from ..linalg.triangular import row_norm_squared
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


@inline
def new_model(arena: Arena, given: Parameters, item: int, chains: Chains) -> Model:
    scale, offsets = matrix_of(arena, given.scale, item, chains.d), row_of(grid_of(given.offsets), item)
    return Model(given.df[item, 0], scale, given.state_df[item, 0], offsets)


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
