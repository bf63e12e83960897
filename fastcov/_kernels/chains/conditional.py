"""Priors that are conjugate, or conditionally so (Huang-Wand), for use with incomplete data.

The position is the state b of `gibbs`, numbers = (the prior's df, the df of b or 0 if there is none, the
offsets), and the first constant is the prior's scale.
"""

from ..bits import State
from ..compilation import as_written, inline, subroutine
from ..simd import LANES, Real, zero_lanes
from ..triangular import row_norm_squared
from ..variates import set_chi_df
from .workspace import Chains, inverse_wishart_factor, keep_state

adopt = keep_state


@inline
def move(state: State, chains: Chains, steps: int, is_stale: bool) -> tuple[State, Real]:
    """Nothing: b is drawn along with each covariance."""
    return state, zero_lanes(LANES)


@subroutine
def inverse_wishart_part(chains: Chains) -> Real:
    as_written()
    for i in range(chains.d):
        for j in range(i, chains.d):
            chains.work[1][i, j] = chains.constants[0][i, j]
        chains.work[1][i, i] += chains.position[i]
    return zero_lanes(LANES) + chains.numbers[0]


@subroutine
def factor(state: State, chains: Chains) -> State:
    as_written()
    d = chains.d
    for k in range(d if chains.numbers[1] else 0):
        set_chi_df(chains.noise.table, d + k, zero_lanes(LANES) + chains.numbers[1])
    state = inverse_wishart_factor(state, chains, inverse_wishart_part(chains))
    for k in range(d if chains.numbers[1] else 0):
        chi = chains.noise.chi[d + k]
        chains.position[k] = chi * chi / (row_norm_squared(chains.work[2], k, d) + chains.numbers[2 + k])
    return state
