"""A user's prior, which has no gradient. A prior of the form in `lkj`, fitted to it, supplies the force.

The position and the constants are those of `lkj`. Its numbers are followed by the units of the columns.
"""

import numpy as np

from ..bits import State
from ..callback import call_prior
from ..compilation import as_written, inline, subroutine
from ..memory import Grid, copy, part, seen_as
from ..simd import LANES, Real, absolute, at_least, fma, zero_lanes
from ..triangular import FULL, gram, product
from . import lkj
from .hamiltonian import mover
from .workspace import Chains

# Positions beyond this have diverged, and their matrices would be unfair to the user's function.
_FARTHEST_LOG_PIVOT = 12.0

factor = lkj.factor


def has_run_off(positions: np.ndarray, d: int) -> bool:
    """Whether any chain, of positions (block, position, lane), is held back only by that limit."""
    log_pivots = positions[:, np.cumsum(np.arange(1, d + 1)) - 1]
    return bool((np.abs(log_pivots) > _FARTHEST_LOG_PIVOT - 1).any())


@subroutine
def _log_prior(chains: Chains, distance: Real) -> Real:
    """At the X in work[0], in the lanes whose `distance` from the fit is sane; -inf in the others."""
    as_written()
    d, stack, results = chains.d, chains.stack, seen_as(chains.vectors, 0.0)
    units = part(chains.numbers, chains.numbers.size - d, 1, d)
    gram(chains.work[0], d, chains.work[4])
    matrices, count = seen_as(chains.work[4], 0.0), 0
    chains.vectors[1] = distance
    for lane in range(LANES):
        if results[LANES + lane] < _FARTHEST_LOG_PIVOT:
            for i in range(d):
                for j in range(i, d):
                    entry = matrices[i, j * LANES + lane] * units[i] * units[j]
                    stack[count, i * d + j] = stack[count, j * d + i] = entry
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
    return chains.vectors[0]


@subroutine
def _log_density(chains: Chains, position: Grid, gradient: Grid, wants_value: bool) -> Real:
    as_written()
    stand_in = lkj.log_density(chains, position, gradient, wants_value)
    if not wants_value:
        return stand_in
    d, inverse, added = chains.d, chains.work[2], chains.full[0]
    product(chains.constants[3], FULL, inverse, True, (d, d, d), added)
    value, distance, start = chains.vectors[0], zero_lanes(LANES), 0
    for j in range(d):
        for i in range(j + 1):
            value = fma(
                0.5 * inverse[i, j], added[i, j], value
            )  # takes out what the fit added to the scatter
        value = fma(d + 1 - chains.n, position[start + j], value)
        distance = at_least(absolute(position[start + j]), distance)
        start += j + 1
    lkj.fill_factor(chains, position)
    return value + _log_prior(chains, distance + 0.0 * value)  # a NaN value makes the distance NaN


_move = mover(_log_density)


@inline
def move(state: State, chains: Chains, steps: int, is_stale: bool) -> tuple[State, Real]:
    if is_stale:
        lkj.whiten_scatter(chains)
    return _move(state, chains, steps, is_stale)
