"""A prior that is known only by calling it. A `separable` prior, fitted to it, supplies the gradient."""

from typing import NamedTuple

import numpy as np

from ..base.compilation import as_written, inline, subroutine
from ..base.elementary import log
from ..base.memory import Arena, Grid, copy, grid_of, part, seen_as, zeros
from ..base.simd import LANES, Real, absolute, at_least, fma, where, zero_lanes
from ..linalg.triangular import FULL, gram, product
from ..random.bits import State, next_uniform
from ..weights.callback import call_prior
from . import separable
from .hamiltonian import mover
from .separable import pivot_place
from .workspace import Chains, row_of

# Positions beyond this have diverged, and their matrices would be unfair to the user's function.
_FARTHEST_LOG_PIVOT = 12.0

resize = separable.resize


class Model(NamedTuple):
    stand_in: separable.Model
    places: Grid
    units: Grid
    stack: Grid  # eight matrices, as floats
    log_priors: Grid  # one vector
    distances: Grid


@subroutine
def new_model(arena: Arena, given: separable.Parameters, item: int, chains: Chains) -> Model:
    return Model(
        separable.new_model(arena, given, item, chains),
        row_of(grid_of(given.places), item),
        row_of(grid_of(given.units), item),
        zeros(arena, LANES, chains.d**2, 0.0),
        zeros(arena, 1, 1, zero_lanes(LANES)),
        zeros(arena, 1, 1, zero_lanes(LANES)),
    )


@inline
def draw(state: State, chains: Chains, model: Model) -> State:
    return separable.draw(state, chains, model.stand_in)


@inline
def inverse_wishart_part(chains: Chains, model: Model) -> Real:
    return separable.inverse_wishart_part(chains, model.stand_in)


def has_run_off(positions: np.ndarray, d: int) -> bool:
    """Whether any chain, of positions (block, position, lane), is held back only by that limit."""
    log_pivots = positions[:, np.cumsum(np.arange(1, d + 1)) - 1]
    return bool((np.abs(log_pivots) > _FARTHEST_LOG_PIVOT - 1).any())


@subroutine
def _log_prior(chains: Chains, model: Model, position: Grid, value: Real) -> Real:
    """Added to the value. It is -inf in the lanes where that is NaN, or the position is far from the fit."""
    as_written()
    d, stack, distance = chains.d, model.stack, zero_lanes(LANES)
    results, distances = seen_as(model.log_priors, 0.0), seen_as(model.distances, 0.0)
    for j in range(d):
        distance = at_least(absolute(position[pivot_place(j)]), distance)
    separable.fill_factor(chains, model.stand_in, position)
    gram(chains.factor, d, chains.covariance)
    matrices, count = seen_as(chains.covariance, 0.0), 0
    model.distances[0] = distance + 0.0 * value
    for lane in range(LANES):
        if distances[lane] < _FARTHEST_LOG_PIVOT:
            for i in range(d):
                for j in range(i, d):
                    entry = matrices[i, j * LANES + lane] * model.units[i] * model.units[j]
                    row, column = int(model.places[i]), int(model.places[j])
                    stack[count, row * d + column] = stack[count, column * d + row] = entry
            count += 1
    model.log_priors[0] = zero_lanes(LANES) + np.nan  # in case the call ends early
    call_prior(chains.callback, part(stack, 0, count, d * d), d, results)
    for lane in range(LANES - 1, -1, -1):  # each result moves out to its lane
        if distances[lane] < _FARTHEST_LOG_PIVOT:
            count -= 1
            results[lane] = results[count]
            if not results[lane] < np.inf:
                copy(stack, count * d * d, d * d, chains.fault, 0)
        else:
            results[lane] = -np.inf
    return value + model.log_priors[0]


@subroutine
def _log_density(chains: Chains, model: Model, position: Grid, gradient: Grid, wants_value: bool) -> Real:
    as_written()
    stand_in = separable.log_density(chains, model.stand_in, position, gradient, wants_value)
    if not wants_value:
        return stand_in
    d, inverse, added = chains.d, model.stand_in.inverse, model.stand_in.of_prior
    product(model.stand_in.added, FULL, inverse, True, (d, d, d), added)
    value = model.stand_in.misfit[0]
    for j in range(d):
        for i in range(j + 1):  # takes out what the fit added to the scatter
            value = fma(0.5 * inverse[i, j], added[i, j], value)
        value = fma(separable.jacobian_power(d, j) - chains.counts[j], position[pivot_place(j)], value)
    return _log_prior(chains, model, position, value)


_move = mover(_log_density)


@inline
def move(state: State, chains: Chains, model: Model, steps: int, is_stale: bool) -> tuple[State, Real]:
    if is_stale:
        separable.whiten_scatter(chains, model.stand_in)
    return _move(state, chains, model, steps, is_stale)


@subroutine
def adopt(state: State, chains: Chains, model: Model) -> State:
    """The covariances moved under the stand-in's power of |Sigma|, so the true prior has yet to accept."""
    as_written()
    position, gain = chains.position, zero_lanes(LANES)
    trial = chains.hamiltonian.trial
    separable.fill_position(chains, model.stand_in, trial)
    for j in range(chains.d):
        gain = fma(2 * model.stand_in.power, position[pivot_place(j)] - trial[pivot_place(j)], gain)
    gain = _log_prior(chains, model, trial, gain) - _log_prior(chains, model, position, zero_lanes(LANES))
    state, uniform = next_uniform(state)
    is_accepted = log(uniform) < gain
    for i in range(position.size):
        position[i] = where(is_accepted, trial[i], position[i])
    separable.fill_factor(chains, model.stand_in, position)
    return state


@subroutine
def log_prior_of_size(chains: Chains, model: Model, log_size: Real, is_new: bool) -> Real:
    as_written()
    d, trial = chains.d, chains.hamiltonian.trial
    copy(chains.position, 0, trial.size, trial, 0)
    separable.shift_pivots(trial, d, log_size)
    return _log_prior(chains, model, trial, d * (d + 1) / 2 * log_size)
