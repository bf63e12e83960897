"""A user's prior, which has no gradient. A prior of the form in `lkj`, fitted to it, supplies the force.

The position and the constants are those of `lkj`. Its numbers are followed by the place of each column in
the user's matrices, and then by its unit.
"""

import numpy as np

from ..bits import State, next_uniform
from ..callback import call_prior
from ..compilation import as_written, inline, subroutine
from ..elementary import log
from ..memory import Grid, copy, part, seen_as
from ..simd import LANES, Real, absolute, at_least, fma, where, zero_lanes
from ..triangular import FULL, gram, product
from . import lkj
from .hamiltonian import mover
from .workspace import Chains

# Positions beyond this have diverged, and their matrices would be unfair to the user's function.
_FARTHEST_LOG_PIVOT = 12.0

factor, inverse_wishart_part = lkj.factor, lkj.inverse_wishart_part


def has_run_off(positions: np.ndarray, d: int) -> bool:
    """Whether any chain, of positions (block, position, lane), is held back only by that limit."""
    log_pivots = positions[:, np.cumsum(np.arange(1, d + 1)) - 1]
    return bool((np.abs(log_pivots) > _FARTHEST_LOG_PIVOT - 1).any())


@subroutine
def _log_prior(chains: Chains, position: Grid, value: Real) -> Real:
    """Added to the value. It is -inf in the lanes where that is NaN, or the position is far from the fit."""
    as_written()
    d, stack, results, distance = chains.d, chains.stack, seen_as(chains.vectors, 0.0), zero_lanes(LANES)
    columns = part(chains.numbers, chains.numbers.size - 2 * d, 2, d)
    for j in range(d):
        distance = at_least(absolute(position[j * (j + 3) // 2]), distance)
    lkj.fill_factor(chains, position)
    gram(chains.work[0], d, chains.work[4])
    matrices, count = seen_as(chains.work[4], 0.0), 0
    chains.vectors[1] = distance + 0.0 * value
    for lane in range(LANES):
        if results[LANES + lane] < _FARTHEST_LOG_PIVOT:
            for i in range(d):
                for j in range(i, d):
                    entry = matrices[i, j * LANES + lane] * columns[1, i] * columns[1, j]
                    row, column = int(columns[0, i]), int(columns[0, j])
                    stack[count, row * d + column] = stack[count, column * d + row] = entry
            count += 1
    chains.vectors[0] = zero_lanes(LANES) + np.nan  # in case the call ends early
    call_prior(chains.callback, part(stack, 0, count, d * d), d, results)
    for lane in range(LANES - 1, -1, -1):  # each result moves out to its lane
        if results[LANES + lane] < _FARTHEST_LOG_PIVOT:
            count -= 1
            results[lane] = results[count]
            if not results[lane] < np.inf:
                copy(stack, count * d * d, d * d, chains.fault, 0)
        else:
            results[lane] = -np.inf
    return value + chains.vectors[0]


@subroutine
def _log_density(chains: Chains, position: Grid, gradient: Grid, wants_value: bool) -> Real:
    as_written()
    stand_in = lkj.log_density(chains, position, gradient, wants_value)
    if not wants_value:
        return stand_in
    d, inverse, added = chains.d, chains.work[2], chains.full[0]
    product(chains.constants[3], FULL, inverse, True, (d, d, d), added)
    value = chains.vectors[0]
    for j in range(d):
        for i in range(j + 1):  # takes out what the fit added to the scatter
            value = fma(0.5 * inverse[i, j], added[i, j], value)
        value = fma(d + 1 - chains.counts[j], position[j * (j + 3) // 2], value)
    return _log_prior(chains, position, value)


_move = mover(_log_density)


@inline
def move(state: State, chains: Chains, steps: int, is_stale: bool) -> tuple[State, Real]:
    if is_stale:
        lkj.whiten_scatter(chains)
    return _move(state, chains, steps, is_stale)


@subroutine
def adopt(state: State, chains: Chains) -> State:
    """The covariances moved under the stand-in's power of |Sigma|, so the true prior has yet to accept."""
    as_written()
    position, gain = chains.position, zero_lanes(LANES)
    trial = part(chains.trajectory, 0, 1, position.size)
    lkj.fill_position(chains, trial)
    for j in range(chains.d):
        gain = fma(2 * chains.numbers[0], position[j * (j + 3) // 2] - trial[j * (j + 3) // 2], gain)
    gain = _log_prior(chains, trial, gain) - _log_prior(chains, position, zero_lanes(LANES))
    state, uniform = next_uniform(state)
    is_accepted = log(uniform) < gain
    for i in range(position.size):
        position[i] = where(is_accepted, trial[i], position[i])
    lkj.fill_factor(chains, position)
    return state
