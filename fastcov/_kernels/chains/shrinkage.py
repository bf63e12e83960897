"""The FactorShrinkage prior, with the covariance integrated out.

Sigma ~ IW(df, df diag(s) (I + B B') diag(s)), where column j of B is tau_j z_j. The position is

    t, log s (d), log tau (rank), y (rank x d),

with df = d + 1 + k, k / (k + k0) = the largest share / (1 + e^-t), and y_j = z_j s^coupling. Many rows pin
down s z rather than z, so a coupling near 1 then frees s to move. The prior is uniform on that share,
(1 + (s / cut)^2)^(-power / 2) on each log s, and normal on log tau and z. With A = I + B B' and
M = A + S / (df s s'), the log evidence is

    log G_d((df + n)/2) - log G_d(df/2) - (n d/2) log df - n sum log s + (df/2) log|A| - ((df + n)/2) log|M|.

With several levels, each adds the difference of two such terms: for the columns up to its end, and for those
before its start. That weighs the log pivots of its own M by df + n - (d - end) within it, and by its width
before it.
"""

import math

from ..bits import State, next_uniform
from ..compilation import as_written, glue, inline, subroutine
from ..elementary import exp, log
from ..memory import Grid, part, seen_as
from ..simd import LANES, Real, at_least, at_most, fma, sqrt, where, zero_lanes
from ..triangular import (
    FULL,
    FULL_TRANSPOSED,
    MIRROR,
    UPPER,
    UPPER_TRANSPOSED,
    cholesky,
    invert,
    product,
    row_norm_squared,
    solve,
)
from .hamiltonian import mover
from .workspace import Chains, inverse_wishart_factor, keep_state, level_count, of_level

# The places in `numbers`, which end with the centre of each log tau.
_K0, _LARGEST_SHARE, _TAU_SPREAD, _CUT, _CUT_POWER, _COUPLING, _FIRST_CENTRE = range(7)
_STEPS_FOR_SWEEP = 12  # leapfrog steps, for each sweep of rotations

adopt = keep_state


@inline
def _df(chains: Chains, t: Real) -> tuple[Real, Real, Real]:
    """The df, its derivative in t, and the logistic function of t."""
    share = 1.0 / (1.0 + exp(-t))
    rest = 1.0 - chains.numbers[_LARGEST_SHARE] * share
    k = chains.numbers[_K0] * chains.numbers[_LARGEST_SHARE] * share / rest
    return k + (chains.d + 1.0), k * (1.0 - share) / rest, share


@subroutine
def _fill_scalings(chains: Chains, position: Grid) -> None:
    """1 / s in the first row of vectors, and z / y in the second."""
    as_written()
    for i in range(chains.d):
        chains.vectors[0, i] = exp(-position[1 + i])
        chains.vectors[1, i] = exp(-chains.numbers[_COUPLING] * position[1 + i])


@subroutine
def _fill_target(chains: Chains, position: Grid) -> None:
    """The scalings, B in tall[0], and A in the upper triangle of work[4]."""
    as_written()
    d, rank, loadings = chains.d, chains.numbers.size - _FIRST_CENTRE, chains.tall[0]
    _fill_scalings(chains, position)
    for j in range(rank):
        tau = exp(position[1 + d + j])
        for i in range(d):
            loadings[i, j] = chains.wide[j, i] = (
                tau * position[1 + d + rank + j * d + i] * chains.vectors[1, i]
            )
    product(loadings, MIRROR, chains.wide, False, (d, rank, d), chains.work[4])
    for i in range(d):
        chains.work[4][i, i] += 1.0


@inline
def _standardised(chains: Chains, j: int, log_tau: Real) -> Real:
    return (log_tau - chains.numbers[_FIRST_CENTRE + j]) / chains.numbers[_TAU_SPREAD]


@inline
def _digamma_sum(df: Real, d: Real) -> Real:
    """Nearly the sum of digamma((df - j)/2) over j < d, plus a constant times d. It is only a force."""
    high, low = df - 0.5, df - (d + 0.5)
    return high * log(high) - low * log(low)


@subroutine
def _log_gamma_ratio(chains: Chains, df: Real) -> Real:
    as_written()
    chains.vectors[0] = df
    lanes = seen_as(chains.vectors, 0.0)
    for lane in range(LANES):
        total = 0.0
        for j in range(chains.d):
            half = (lanes[lane] - (chains.d - 1 - j)) / 2
            total += math.lgamma(half + chains.counts[j] / 2) - math.lgamma(half)
        lanes[lane] = total
    return chains.vectors[0]


@inline
def _solve_target(chains: Chains, rank: int) -> Real:
    """A^-1 B = B (I + B'B)^-1 in tall[2]; returns log|A|."""
    loadings, small = chains.tall[0], chains.tall[1]
    product(loadings, FULL_TRANSPOSED, loadings, False, (rank, chains.d, rank), small)
    for k in range(rank):
        small[k, k] += 1.0
    log_det = invert(small, rank)
    product(loadings, FULL, small, False, (chains.d, rank, rank), chains.tall[2])
    return log_det


@inline
def _add_level(chains: Chains, level: int, df: Real, gradient: Grid) -> tuple[Real, Real]:
    """Add a level's slopes in log s and in B to the gradient. Returns twice its value and its slope in df.

    The value lacks the gamma functions and the powers of s.
    """
    d, rank = chains.d, chains.numbers.size - _FIRST_CENTRE
    start, end = chains.bounds[level], chains.bounds[level + 1]
    scatter, n, reciprocals = of_level(chains, chains.scatters, level), chains.counts[start], chains.vectors
    scale, root, inverse_root = chains.work[1], chains.work[0], chains.full[0]
    loadings, half_solved, solved = chains.tall
    for i in range(d):
        ratio = reciprocals[i] / df
        for j in range(i, d):
            scale[i, j] = fma(scatter[i, j] * ratio, reciprocals[j], chains.work[4][i, j])
    cholesky(scale, end, root)
    solve(root, chains.identity, end, inverse_root)
    weight, width = df + (n - (d - end)), zero_lanes(LANES) + float(end - start)
    for i in range(start):
        for k in range(i, start):
            inverse_root[i, k] *= sqrt(width / weight)
    product(inverse_root, UPPER_TRANSPOSED, loadings, False, (end, end, rank), half_solved)
    product(inverse_root, UPPER, half_solved, False, (end, end, rank), solved)
    value = 0.0 * root[end - 1, end - 1] - n * width * log(df)  # `log` does not pass on a failure's NaN
    slope = _digamma_sum(weight, width) - n * width / df
    for i in range(end):
        explained = row_norm_squared(inverse_root, i, end)  # becomes (M^-1 A)_ii
        for j in range(rank):
            explained = fma(solved[i, j], loadings[i, j], explained)
            gradient[1 + d + rank + j * d + i] -= weight * solved[i, j]
        own, log_pivot = width if i < start else weight, 2.0 * log(root[i, i])
        gradient[1 + i] += own - weight * explained
        value -= own * log_pivot
        slope += (own - weight * explained) / df - (0.0 if i < start else 1.0) * log_pivot
    return value, slope


@subroutine
def _log_density(chains: Chains, position: Grid, gradient: Grid, wants_value: bool) -> Real:
    as_written()
    d, rank, loadings = chains.d, chains.numbers.size - _FIRST_CENTRE, chains.tall[0]
    y, y_gradient = part(position, 1 + d + rank, rank, d), part(gradient, 1 + d + rank, rank, d)
    df, df_slope, share = _df(chains, position[0])
    _fill_target(chains, position)
    log_det_target = _solve_target(chains, rank)
    for j in range(rank):
        for i in range(d):
            y_gradient[j, i] = df * chains.tall[2][i, j]

    value, of_df = 0.5 * df * log_det_target, log_det_target - _digamma_sum(df, zero_lanes(LANES) + float(d))
    coupling = chains.numbers[_COUPLING]
    jacobian = rank * coupling
    cut_power, cut_squared = chains.numbers[_CUT_POWER], chains.numbers[_CUT] ** 2
    for i in range(d):
        excess = 1.0 + 1.0 / (cut_squared * chains.vectors[0, i] * chains.vectors[0, i])  # 1 + (s / cut)^2
        gradient[1 + i] = -(chains.counts[i] + jacobian) - cut_power * (1.0 - 1.0 / excess)
        if wants_value:
            value -= (chains.counts[i] + jacobian) * position[1 + i] + 0.5 * cut_power * log(excess)
    for level in range(level_count(chains)):
        evidence, slope = _add_level(chains, level, df, gradient)
        value, of_df = fma(0.5, evidence, value), of_df + slope
    for j in range(rank):
        tau = exp(position[1 + d + j])
        standard = _standardised(chains, j, position[1 + d + j])
        slope = standard * (-1 / chains.numbers[_TAU_SPREAD])
        value -= 0.5 * standard * standard
        for i in range(d):
            of_loading, z = y_gradient[j, i], y[j, i] * chains.vectors[1, i]
            slope = fma(of_loading, loadings[i, j], slope)
            of_z = fma(of_loading, tau, -z)
            y_gradient[j, i] = of_z * chains.vectors[1, i]
            gradient[1 + i] -= coupling * of_z * z
            value -= 0.5 * z * z
        gradient[1 + d + j] = slope
    gradient[0] = fma(0.5 * of_df, df_slope, 1.0 - 2.0 * share)
    if wants_value:
        value += _log_gamma_ratio(chains, df) + log(at_least(share * (1.0 - share), 1e-300))
    return value


_glide = mover(_log_density)


@subroutine
def _turn(state: State, chains: Chains, j: int, k: int) -> State:
    """A Metropolis rotation of columns j and k of B, in which each tau follows its column's length.

    B B' and each |z| stay, so the data have no say. Trajectories are far too short for these directions.
    The scalings must be those of the position.
    """
    as_written()
    d, position, rank = chains.d, chains.position, chains.numbers.size - _FIRST_CENTRE
    y, log_taus = part(position, 1 + d + rank, rank, d), part(position, 1 + d, 1, rank)
    ratio = exp(log_taus[k] - log_taus[j])
    first = cross = second = zero_lanes(LANES)  # the two columns' products, in units of tau_j^2
    for i in range(d):
        a, b = y[j, i] * chains.vectors[1, i], ratio * y[k, i] * chains.vectors[1, i]
        first, cross, second = fma(a, a, first), fma(a, b, cross), fma(b, b, second)
    # The prior wants orthogonal columns. The angle that it allows is the same from every rotation.
    area, gap = first * second - cross * cross, (first - second) * (first - second) + 4.0 * cross * cross
    state, uniform = next_uniform(state)
    tangent = (2.0 * uniform - 1.0) * at_most(2.0 * sqrt(area / (d * gap)), 0.4)  # of half the angle
    cos = 2.0 / fma(tangent, tangent, 1.0) - 1.0
    sin = tangent * (1.0 + cos)
    moved = sin * (2.0 * cos * cross + sin * (second - first))
    stretch_j, stretch_k = sqrt(1.0 + moved / first), sqrt(1.0 - moved / second)
    step_j, step_k = log(stretch_j), log(stretch_k)
    # The change in -standard^2 / 2 is the step times the standard value at its middle.
    pull_j = _standardised(chains, j, log_taus[j] + 0.5 * step_j) / chains.numbers[_TAU_SPREAD]
    pull_k = _standardised(chains, k, log_taus[k] + 0.5 * step_k) / chains.numbers[_TAU_SPREAD]
    state, uniform = next_uniform(state)
    gain = -step_j * (d + pull_j) - step_k * (d + pull_k)
    is_accepted = (log(uniform) < gain) & (stretch_j * stretch_k > 0.0)  # `log` does not pass on NaN
    log_taus[j] += where(is_accepted, step_j, 0.0)
    log_taus[k] += where(is_accepted, step_k, 0.0)
    to_j, to_k = 1.0 / stretch_j, 1.0 / (ratio * stretch_k)
    for i in range(d):
        a, b = y[j, i], ratio * y[k, i]
        y[j, i] = where(is_accepted, fma(cos, a, sin * b) * to_j, a)
        y[k, i] = where(is_accepted, fma(cos, b, -sin * a) * to_k, y[k, i])
    return state


@glue
def move(state: State, chains: Chains, steps: int, is_stale: bool) -> tuple[State, Real]:
    rank = chains.numbers.size - _FIRST_CENTRE
    _fill_scalings(chains, chains.position)
    for _ in range(steps // _STEPS_FOR_SWEEP):
        for k in range(rank):
            for j in range(k):
                state = _turn(state, chains, j, k)
    return _glide(state, chains, steps, is_stale or rank > 1)


@subroutine
def inverse_wishart_part(chains: Chains) -> Real:
    as_written()
    df = _df(chains, chains.position[0])[0]
    _fill_target(chains, chains.position)
    for i in range(chains.d):
        chains.vectors[0, i] = sqrt(df) / chains.vectors[0, i]
    for i in range(chains.d):
        for j in range(i, chains.d):
            chains.work[1][i, j] = chains.work[4][i, j] * (chains.vectors[0, i] * chains.vectors[0, j])
    return df


@glue
def factor(state: State, chains: Chains) -> State:
    return inverse_wishart_factor(state, chains, inverse_wishart_part(chains))
