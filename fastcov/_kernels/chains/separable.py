"""Priors of the form |Sigma|^power prod_k f_k(s_k), with s the standard deviations. LKJ is one.

Sigma = X'X with X = T R, where R'R is near the posterior's centre, so that T is near the identity however
correlated the columns are. The position is the upper triangle of V = T^-1, column by column: each entry
divided by the diagonal one below it, and then minus the log of that. These are the regression of each column
on those before it, in which the likelihood is Gaussian, and the log of its residual sd.
"""

from typing import Any, NamedTuple

import numpy as np

from ..base.compilation import as_written, inline, subroutine
from ..base.elementary import exp, log
from ..base.memory import Arena, Grid, grid_of, part, zeros
from ..base.simd import LANES, Real, fma, sqrt, where, zero_lanes
from ..linalg.triangular import (
    FROM_COLUMN,
    FULL,
    UP_TO_COLUMN,
    UP_TO_ROW,
    UPPER_TRANSPOSED,
    multiply,
    product,
    solve,
    square,
    upper_product,
)
from ..random.bits import State, next_uniform
from ..weights.separable import Terms
from .hamiltonian import mover
from .workspace import Chains, level_count, matrix_of, of_level, row_of


class Parameters(NamedTuple):
    power: np.ndarray
    terms: np.ndarray  # (d, the fields of `weights.separable.Terms`)
    flips_signs: np.ndarray
    root: np.ndarray  # R
    whitener: np.ndarray  # R^-1
    added: np.ndarray  # to the whitened scatter; this and the rest are for `black_box`
    places: np.ndarray  # of the columns in the matrices that its prior takes
    units: np.ndarray


class Model(NamedTuple):
    power: float
    terms: Grid
    flips_signs: bool
    root: Grid
    whitener: Grid
    added: Grid
    whitened: Grid  # R^-T S R^-1 + added, for each level
    triangle: Grid  # T
    inverse: Grid  # V
    pull: Grid  # the gradient of the prior in X, transposed
    of_prior: Grid  # parts of the gradient in V
    of_likelihood: Grid
    misfit: Grid  # one element: the likelihood's part of the latest value, less that of |Sigma|
    signs: Grid


@subroutine
def new_model(arena: Arena, given: Parameters, item: int, chains: Chains) -> Model:
    d, zero = chains.d, zero_lanes(LANES)
    return Model(
        given.power[item, 0],
        part(row_of(grid_of(given.terms), item), 0, d, given.terms.shape[1] // d),
        given.flips_signs[item, 0] != 0,
        matrix_of(arena, given.root, item, d),
        matrix_of(arena, given.whitener, item, d),
        matrix_of(arena, given.added, item, d),
        zeros(arena, level_count(chains), chains.identity.size, zero),
        square(arena, d, zero),
        square(arena, d, zero),
        square(arena, d, zero),
        square(arena, d, zero),
        square(arena, d, zero),
        zeros(arena, 1, 1, zero),
        zeros(arena, 1, d, zero),
    )


@subroutine
def fill_factor(chains: Chains, model: Model, position: Grid) -> None:
    """V, T, and X in `chains.factor`."""
    as_written()
    inverse, start = model.inverse, 0
    for j in range(chains.d):
        inverse[j, j] = pivot = exp(-position[start + j])
        for i in range(j):
            inverse[i, j] = position[start + i] * pivot
        start += j + 1
    solve(inverse, chains.identity, chains.d, model.triangle)
    multiply(model.triangle, model.root, chains.d, chains.factor)


@subroutine
def whiten_scatter(chains: Chains, model: Model) -> None:
    as_written()
    d, inverse_root = chains.d, model.whitener
    for level in range(level_count(chains)):
        scatter, whitened = of_level(chains, chains.scatters, level), of_level(chains, model.whitened, level)
        product(scatter, FULL, inverse_root, True, (d, d, d), model.of_prior)
        product(inverse_root, UPPER_TRANSPOSED, model.of_prior, False, (d, d, d), whitened)
        for i in range(d):
            for j in range(d):
                whitened[i, j] += model.added[i, j]


@inline
def _variance(factor: Grid, j: int) -> Real:
    variance = zero_lanes(LANES)
    for i in range(j + 1):
        variance = fma(factor[i, j], factor[i, j], variance)
    return variance


@inline
def _scale_prior(terms: Grid, j: int, variance: Real) -> tuple[Real, Real]:
    """log f of column j, and its derivative in the variance."""
    f = Terms(terms[j, 0], terms[j, 1], terms[j, 2], terms[j, 3], terms[j, 4], terms[j, 5], terms[j, 6])
    sd, log_sd, bend = sqrt(variance), 0.5 * log(variance), fma(f.bend, variance, 1.0)
    falling, rising = f.linear * sd + f.square * variance, f.reciprocal / sd
    value = (f.power - f.log_square * log_sd) * log_sd - falling - rising - f.bend_power * log(bend)
    in_log_sd = f.power - 2 * f.log_square * log_sd - falling - f.square * variance + rising
    in_log_sd -= 2 * f.bend_power * (1.0 - 1.0 / bend)
    return value, 0.5 * in_log_sd / variance


@subroutine
def log_density(chains: Chains, model: Model, position: Grid, gradient: Grid, wants_value: bool) -> Real:
    as_written()
    d, factor, inverse, pull = chains.d, chains.factor, model.inverse, model.pull
    of_prior, of_likelihood, value = model.of_prior, model.of_likelihood, zero_lanes(LANES)
    fill_factor(chains, model, position)
    # The prior depends on the variances, the squared lengths of X's columns. Its gradient in V is -T' X pull.
    for j in range(d):
        of_column, slope = _scale_prior(model.terms, j, _variance(factor, j))
        value += of_column
        for i in range(j + 1):
            pull[j, i] = factor[i, j] * (2.0 * slope)
    upper_product(factor, pull, FROM_COLUMN, d, of_likelihood)
    upper_product(model.triangle, of_likelihood, UP_TO_ROW, d, of_prior)
    # With G = S V for each column's own S, the likelihood has -tr(G' V)/2, whose gradient is -G.
    misfit = zero_lanes(LANES)
    for level in range(level_count(chains)):
        end = chains.bounds[level + 1]
        upper_product(of_level(chains, model.whitened, level), inverse, UP_TO_COLUMN, end, of_likelihood)
        for j in range(chains.bounds[level], end):
            power = 2 * model.power - chains.counts[j] + jacobian_power(d, j)
            of_pivot, start = zero_lanes(LANES) + power, j * (j + 1) // 2
            for i in range(j + 1):
                descent = of_prior[i, j] + of_likelihood[i, j]
                gradient[start + i] = -descent * inverse[j, j]
                of_pivot = fma(descent, inverse[i, j], of_pivot)
                misfit = fma(of_likelihood[i, j], inverse[i, j], misfit)
            gradient[start + j] = of_pivot
            value = fma(power, position[start + j], value)
    model.misfit[0] = -0.5 * misfit
    return value + model.misfit[0]


@inline
def pivot_place(j: int) -> int:
    """Where the log of column j's residual sd stands in the position."""
    return j * (j + 3) // 2


@inline
def jacobian_power(d: int, j: int) -> int:
    """Of pivot j, in the Jacobian from the position to Sigma."""
    return 2 * (d - j)


_move = mover(log_density, is_round=True)


@subroutine
def _flip_signs(state: State, chains: Chains, model: Model) -> State:
    """A Gibbs sweep over the sign of each column, to which the prior is blind. R must be diagonal.

    If the prior holds the variances far above the data's, the posterior has a mode for each pattern of signs.
    """
    as_written()
    d, inverse, signs, zero = chains.d, model.inverse, model.signs, zero_lanes(LANES)
    fill_factor(chains, model, chains.position)
    for k in range(d):
        signs[k] = zero + 1.0
    for k in range(d):
        gain = zero
        for level in range(level_count(chains)):
            whitened, end = of_level(chains, model.whitened, level), chains.bounds[level + 1]
            for j in range(end):
                for m in range(max(j, k, chains.bounds[level]), end if j != k else 0):
                    gain = fma(2.0 * signs[j] * whitened[k, j], inverse[k, m] * inverse[j, m], gain)
        state, uniform = next_uniform(state)
        signs[k] = where(uniform * (1.0 + exp(-gain)) < 1.0, -1.0, 1.0)
    for j in range(d):
        for i in range(j):
            chains.position[j * (j + 1) // 2 + i] *= signs[i] * signs[j]
    return state


@inline
def move(state: State, chains: Chains, model: Model, steps: int, is_stale: bool) -> tuple[State, Real]:
    if is_stale:
        whiten_scatter(chains, model)
    if model.flips_signs:
        state = _flip_signs(state, chains, model)
    return _move(state, chains, model, steps, is_stale or model.flips_signs)


@inline
def draw(state: State, chains: Chains, model: Model) -> State:
    fill_factor(chains, model, chains.position)
    solve(chains.factor, chains.identity, chains.d, chains.inverse_factor)
    return state


@subroutine
def inverse_wishart_part(chains: Chains, model: Model) -> Real:
    as_written()
    for i in range(chains.d):
        for j in range(i, chains.d):
            chains.prior_scale[i, j] = zero_lanes(LANES)
    return zero_lanes(LANES) - (2 * model.power + chains.d + 1)


@subroutine
def fill_position(chains: Chains, model: Model, position: Grid) -> None:
    """Of the X in `chains.factor`."""
    as_written()
    inverse, start = model.of_prior, 0
    multiply(chains.factor, model.whitener, chains.d, model.triangle)
    solve(model.triangle, chains.identity, chains.d, inverse)
    for j in range(chains.d):
        for i in range(j):
            position[start + i] = inverse[i, j] / inverse[j, j]
        position[start + j] = -log(inverse[j, j])
        start += j + 1


@inline
def adopt(state: State, chains: Chains, model: Model) -> State:
    fill_position(chains, model, chains.position)
    return state


@subroutine
def log_prior_of_size(chains: Chains, model: Model, log_size: Real, is_new: bool) -> Real:
    as_written()
    d, factor, size = chains.d, chains.factor, exp(log_size)
    value = d * (model.power + (d + 1) / 2) * log_size
    for j in range(d):
        value += _scale_prior(model.terms, j, size * _variance(factor, j))[0]
    return value


@inline
def resize(chains: Chains, model: Any, log_size: Real) -> None:
    shift_pivots(chains.position, chains.d, log_size)


@inline
def shift_pivots(position: Grid, d: int, log_size: Real) -> None:
    for j in range(d):
        position[pivot_place(j)] += 0.5 * log_size
