"""Priors of the form |Sigma|^power prod_k f_k(s_k), with s the standard deviations. LKJ is one.

Sigma = X'X with X = T R, where R'R is near the posterior's centre, so that T is near the identity however
correlated the columns are. The position is T's upper triangle, column by column: each entry divided by
the diagonal one below it, and then the log of that.

The constants are R, R', R^-1 and a matrix to add to the whitened scatter, which `custom` uses.
numbers = (power, whether to flip signs, then for each column the coefficients of log f):

    log f = c0 log s - c1 s - c2 s^2 - c3 / s - c4 log(1 + c5 s^2) - c6 log(s)^2
"""

from ..bits import State, next_uniform
from ..compilation import as_written, inline, subroutine
from ..elementary import exp, log
from ..memory import Grid, part
from ..simd import LANES, Real, fma, sqrt, where, zero_lanes
from ..triangular import FULL, FULL_TRANSPOSED, UPPER, UPPER_TRANSPOSED, multiply, product, solve
from .hamiltonian import mover
from .workspace import Chains, level_count, of_level

COEFFICIENTS = 7


@subroutine
def fill_factor(chains: Chains, position: Grid) -> None:
    """T in work[1] and X in work[0]."""
    as_written()
    triangle, start = chains.work[1], 0
    for j in range(chains.d):
        triangle[j, j] = pivot = exp(position[start + j])
        for i in range(j):
            triangle[i, j] = position[start + i] * pivot
        start += j + 1
    multiply(triangle, chains.constants[0], chains.d, chains.work[0])


@subroutine
def whiten_scatter(chains: Chains) -> None:
    """R^-T S R^-1 plus the last constant, for each level."""
    as_written()
    d, inverse_root = chains.d, chains.constants[2]
    for level in range(level_count(chains)):
        scatter, whitened = of_level(chains, chains.scatters, level), of_level(chains, chains.whitened, level)
        product(scatter, FULL, inverse_root, True, (d, d, d), chains.full[0])
        product(inverse_root, UPPER_TRANSPOSED, chains.full[0], False, (d, d, d), whitened)
        for i in range(d):
            for j in range(d):
                whitened[i, j] += chains.constants[3][i, j]


@inline
def _scale_prior(c: Grid, variance: Real) -> tuple[Real, Real]:
    """log f, and its derivative in the variance."""
    sd, log_sd, bend = sqrt(variance), 0.5 * log(variance), fma(c[5], variance, 1.0)
    falling, rising = c[1] * sd + c[2] * variance, c[3] / sd
    value = (c[0] - c[6] * log_sd) * log_sd - falling - rising - c[4] * log(bend)
    in_log_sd = c[0] - 2 * c[6] * log_sd - falling - c[2] * variance + rising - 2 * c[4] * (1.0 - 1.0 / bend)
    return value, 0.5 * in_log_sd / variance


@subroutine
def log_density(chains: Chains, position: Grid, gradient: Grid, wants_value: bool) -> Real:
    """It leaves the likelihood's part of the value, less that of |Sigma|, in vectors[0]."""
    as_written()
    d = chains.d
    factor, triangle, inverse, _, _ = chains.work
    of_prior, of_likelihood = chains.full
    fill_factor(chains, position)
    # With V = T^-1, G = S V for each column's own S, and Q = G' V, the likelihood has -tr(Q)/2, whose
    # gradient in T is (V Q)'.
    solve(triangle, chains.identity, d, inverse)
    last = level_count(chains) - 1
    product(of_level(chains, chains.whitened, last), FULL, inverse, True, (d, d, d), of_likelihood)
    for level in range(last):
        end = chains.bounds[level + 1]
        product(of_level(chains, chains.whitened, level), FULL, inverse, True, (end, end, end), of_prior)
        for i in range(end):
            for j in range(chains.bounds[level], end):
                of_likelihood[i, j] = of_prior[i, j]
    product(of_likelihood, FULL_TRANSPOSED, inverse, True, (d, d, d), of_prior)
    value = zero_lanes(LANES)
    for i in range(d):
        value -= 0.5 * of_prior[i, i]
    chains.vectors[0] = value
    product(inverse, UPPER, of_prior, False, (d, d, d), of_likelihood)
    # The prior depends on the variances, the squared lengths of X's columns.
    for j in range(d):
        variance = zero_lanes(LANES)
        for i in range(j + 1):
            variance = fma(factor[i, j], factor[i, j], variance)
        of_column, slope = _scale_prior(part(chains.numbers, 2 + j * COEFFICIENTS, 1, COEFFICIENTS), variance)
        value += of_column
        for i in range(j + 1):
            factor[i, j] *= 2.0 * slope
    product(factor, UPPER, chains.constants[1], False, (d, d, d), of_prior)

    start = 0
    for j in range(d):
        pivot_power = 2 * chains.numbers[0] - chains.counts[j] + d + 1  # from |Sigma| and the Jacobian
        of_pivot = fma(of_prior[j, j] + of_likelihood[j, j], triangle[j, j], pivot_power)
        for i in range(j):
            of_entry = of_prior[i, j] + of_likelihood[j, i]
            gradient[start + i] = of_entry * triangle[j, j]
            of_pivot = fma(of_entry, triangle[i, j], of_pivot)
        gradient[start + j] = of_pivot
        value = fma(pivot_power, position[start + j], value)
        start += j + 1
    return value


_move = mover(log_density)


@subroutine
def _flip_signs(state: State, chains: Chains) -> State:
    """A Gibbs sweep over the sign of each column, to which the prior is blind. R must be diagonal.

    If the prior holds the variances far above the data's, the posterior has a mode for each pattern of signs.
    """
    as_written()
    d, inverse, signs, zero = chains.d, chains.work[2], chains.vectors, zero_lanes(LANES)
    fill_factor(chains, chains.position)
    solve(chains.work[1], chains.identity, d, inverse)
    for k in range(d):
        signs[k] = zero + 1.0
    for k in range(d):
        gain = zero
        for level in range(level_count(chains)):
            whitened, end = of_level(chains, chains.whitened, level), chains.bounds[level + 1]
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
def move(state: State, chains: Chains, steps: int, is_stale: bool) -> tuple[State, Real]:
    if is_stale:
        whiten_scatter(chains)
    if chains.numbers[1]:
        state = _flip_signs(state, chains)
    return _move(state, chains, steps, is_stale or chains.numbers[1] != 0)


@inline
def factor(state: State, chains: Chains) -> State:
    fill_factor(chains, chains.position)
    solve(chains.work[0], chains.identity, chains.d, chains.work[2])
    return state


@subroutine
def inverse_wishart_part(chains: Chains) -> Real:
    as_written()
    for i in range(chains.d):
        for j in range(i, chains.d):
            chains.work[1][i, j] = zero_lanes(LANES)
    return zero_lanes(LANES) - (2 * chains.numbers[0] + chains.d + 1)


@subroutine
def fill_position(chains: Chains, position: Grid) -> None:
    """Of the X in work[0]."""
    as_written()
    triangle, start = chains.work[2], 0
    multiply(chains.work[0], chains.constants[2], chains.d, triangle)
    for j in range(chains.d):
        for i in range(j):
            position[start + i] = triangle[i, j] / triangle[j, j]
        position[start + j] = log(triangle[j, j])
        start += j + 1


@inline
def adopt(state: State, chains: Chains) -> State:
    fill_position(chains, chains.position)
    return state
