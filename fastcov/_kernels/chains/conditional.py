"""Priors that are conjugate, or conditionally so (Huang-Wand), for use with incomplete data.

The position is the state b of `gibbs`, numbers = (df, the df of b or 0 if there is none, the offsets), and
the first constant is the prior's scale.
"""

from ..bits import State
from ..compilation import as_written, inline, subroutine
from ..simd import LANES, Real, zero_lanes
from ..triangular import row_norm_squared, solve
from ..variates import set_chi_df
from .workspace import Chains, inverse_wishart_factor


@inline
def move(state: State, chains: Chains, steps: int, is_stale: bool) -> tuple[State, Real]:
    """Nothing: b is drawn along with each covariance."""
    return state, zero_lanes(LANES)


@subroutine
def factor(state: State, chains: Chains) -> State:
    as_written()
    d, scale, zero = chains.d, chains.work[1], zero_lanes(LANES)
    for i in range(d):
        for j in range(i, d):
            scale[i, j] = chains.scatter[i, j] + chains.constants[0][i, j]
        scale[i, i] += chains.position[i]
        if chains.numbers[1]:
            set_chi_df(chains.noise.table, d + i, zero + chains.numbers[1])
    state = inverse_wishart_factor(state, chains, zero + chains.numbers[0])
    if chains.numbers[1]:
        solve(chains.work[0], chains.identity, d, chains.work[2])
        for k in range(d):
            chi = chains.noise.chi[d + k]
            chains.position[k] = chi * chi / (row_norm_squared(chains.work[2], k, d) + chains.numbers[2 + k])
    return state
