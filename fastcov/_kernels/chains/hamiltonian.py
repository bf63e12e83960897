"""Hamiltonian Monte Carlo with a fixed number of leapfrog steps, tuned lane by lane.

Each coordinate is scaled by its root mean squared gradient, which is one over its conditional standard
deviation. The gradient may be an approximation: the chain is exact as long as the log density is.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..base.compilation import as_written, bind, glue, subroutine
from ..base.elementary import exp
from ..base.simd import LANES, Real, absolute, at_least, at_most, fma, lane_sum, sqrt, where, zero_lanes
from ..random.bits import State, next_uniform
from ..random.ziggurat import fill_normal
from .workspace import Chains, Hamiltonian

_LEAST_MASS = 0.2
# The share of the other lanes in a lane's mass, which keeps a stuck lane from misjudging it.
_POOLED = 0.05

# log_density(chains, model, position, gradient, wants_value) fills the gradient, and may return the value.
_log_density: Any = None
_IS_ROUND = False


def mover(log_density: Callable[..., Any], is_round: bool = False) -> Callable[..., Any]:
    """If the scaled target `is_round`, nearly a standard normal, the drift is shortened by 1 + step^2 / 4.

    A leapfrog step is then an exact rotation of that normal, so only what departs from it limits the step.
    The noise in the scales is such a departure, so lanes that roughly agree share their mean scale.
    """
    return glue(bind(_move, _log_density=log_density, _IS_ROUND=is_round))


def _move(state: State, chains: Chains, model: Any, steps: int, is_stale: bool) -> tuple[State, Real]:
    """One transition, and its acceptance probability. `is_stale` if the stored gradient is."""
    size, position = chains.position.size, chains.position
    log_step_size, mass, log_density, gradient, momentum, strides, trial, trial_gradient = chains.hamiltonian
    if is_stale:
        log_density[0] = _log_density(chains, model, position, gradient, np.bool_(True))
    state = fill_normal(state, momentum)
    state, jitter = next_uniform(state)
    # The short steps get a chain out of narrow places, and the spread prevents periodic orbits.
    step, kinetic = exp(log_step_size[0]) * (1.2 - jitter * jitter), zero_lanes(LANES)
    drift = 1.0 / fma(step * step, 0.25 * _IS_ROUND, 1.0)
    for i in range(size):
        scale = 1.0 / sqrt(at_least(mass[i], _LEAST_MASS))
        if _IS_ROUND:
            shared = lane_sum(scale) / LANES
            scale = where(absolute(scale - shared) < 0.4 * shared, shared, scale)
        strides[i] = step * scale
        kinetic = fma(momentum[i], momentum[i], kinetic)
        momentum[i] = fma(0.5 * strides[i], gradient[i], momentum[i])
        trial[i] = fma(strides[i] * drift, momentum[i], position[i])
    for _ in range(steps - 1):
        _log_density(chains, model, trial, trial_gradient, np.bool_(False))
        for i in range(size):
            momentum[i] = fma(strides[i], trial_gradient[i], momentum[i])
            trial[i] = fma(strides[i] * drift, momentum[i], trial[i])
    value = _log_density(chains, model, trial, trial_gradient, np.bool_(True))
    for i in range(size):
        final = fma(0.5 * strides[i], trial_gradient[i], momentum[i])
        kinetic = fma(-final, final, kinetic)
    gain = (value - log_density[0]) + 0.5 * kinetic
    acceptance = where((gain > -np.inf) & (value < np.inf), exp(at_most(gain, 0.0)), 0.0)  # 0 if it diverged
    state, uniform = next_uniform(state)
    is_accepted = uniform <= acceptance
    for i in range(size):
        position[i] = where(is_accepted, trial[i], position[i])
        gradient[i] = where(is_accepted, trial_gradient[i], gradient[i])
    log_density[0] = where(is_accepted, value, log_density[0])
    return state, acceptance


@subroutine
def tune(hamiltonian: Hamiltonian, surplus: Real, iteration: int, warmup: int) -> None:
    """One warm-up update, given by how much the acceptance probability was above its target."""
    as_written()
    mass, gradient, progress = hamiltonian.mass, hamiltonian.gradient, iteration / warmup
    # The first gradients are far too steep, so they are forgotten fast. The last steps tune only the size.
    if progress < 0.4:
        rate, gain = 0.15 if iteration else 1.0, 0.6
    else:
        rate, gain = min(0.04, 6 / warmup) if progress < 0.85 else 0.0, min(0.15, 20 / warmup)
    for i in range(mass.size):
        square = gradient[i] * gradient[i]
        square = fma(_POOLED if iteration else 0.5, lane_sum(square) / LANES - square, square)
        mass[i] = fma(rate, square - mass[i], mass[i])
    hamiltonian.log_step_size[0] = at_most(fma(gain, surplus, hamiltonian.log_step_size[0]), 0.0)
