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
from typing import NamedTuple

import numpy as np

from ..base.compilation import as_written, glue, inline, subroutine
from ..base.elementary import exp, log
from ..base.memory import Arena, Grid, grid_of, part, seen_as, zeros
from ..base.simd import LANES, Real, at_least, at_most, fma, sqrt, where, zero_lanes
from ..linalg.triangular import (
    FULL,
    FULL_TRANSPOSED,
    MIRROR,
    UPPER,
    UPPER_TRANSPOSED,
    cholesky,
    invert,
    product,
    rectangle,
    row_norm_squared,
    solve,
    square,
)
from ..random.bits import State, next_uniform
from .hamiltonian import mover
from .workspace import Chains, draw_inverse_wishart, keep_state, level_count, of_level, row_of

_STEPS_FOR_SWEEP = 12  # leapfrog steps, for each sweep of rotations

adopt = keep_state


class Parameters(NamedTuple):
    k0: np.ndarray
    largest_share: np.ndarray
    log_tau_spread: np.ndarray
    cut: np.ndarray
    cut_power: np.ndarray
    coupling: np.ndarray
    log_tau_centres: np.ndarray


class Model(NamedTuple):
    k0: float
    largest_share: float
    log_tau_spread: float
    cut: float
    cut_power: float
    coupling: float
    log_tau_centres: Grid
    rank: int
    reciprocals: Grid  # 1 / s
    uncoupling: Grid  # z / y
    lanes: Grid  # one vector, to be seen as floats
    loadings: Grid  # B
    half_solved: Grid  # like B
    solved: Grid
    transposed: Grid  # B'
    target: Grid  # A
    scale: Grid  # M
    inverse_root: Grid


class Position(NamedTuple):
    """The parts of a position, or of a gradient."""

    t: Grid
    log_s: Grid
    log_tau: Grid
    y: Grid


@subroutine
def new_model(arena: Arena, given: Parameters, item: int, chains: Chains) -> Model:
    d, rank, zero = chains.d, given.log_tau_centres.shape[1], zero_lanes(LANES)
    return Model(
        given.k0[item, 0],
        given.largest_share[item, 0],
        given.log_tau_spread[item, 0],
        given.cut[item, 0],
        given.cut_power[item, 0],
        given.coupling[item, 0],
        row_of(grid_of(given.log_tau_centres), item),
        rank,
        zeros(arena, 1, d, zero),
        zeros(arena, 1, d, zero),
        zeros(arena, 1, 1, zero),
        rectangle(arena, d, rank, zero),
        rectangle(arena, d, rank, zero),
        rectangle(arena, d, rank, zero),
        rectangle(arena, rank, d, zero),
        square(arena, d, zero),
        square(arena, d, zero),
        square(arena, d, zero),
    )


@inline
def _named(chains: Chains, model: Model, vector: Grid) -> Position:
    d, rank = chains.d, model.rank
    log_tau, y = part(vector, 1 + d, 1, rank), part(vector, 1 + d + rank, rank, d)
    return Position(part(vector, 0, 1, 1), part(vector, 1, 1, d), log_tau, y)


@inline
def _df(chains: Chains, model: Model, t: Real) -> tuple[Real, Real, Real]:
    """The df, its derivative in t, and the logistic function of t."""
    share = 1.0 / (1.0 + exp(-t))
    rest = 1.0 - model.largest_share * share
    k = model.k0 * model.largest_share * share / rest
    return k + (chains.d + 1.0), k * (1.0 - share) / rest, share


@subroutine
def _fill_scalings(chains: Chains, model: Model, position: Position) -> None:
    as_written()
    for i in range(chains.d):
        model.reciprocals[i] = exp(-position.log_s[i])
        model.uncoupling[i] = exp(-model.coupling * position.log_s[i])


@subroutine
def _fill_target(chains: Chains, model: Model, position: Position) -> None:
    """The scalings, B, and the upper triangle of A."""
    as_written()
    d, rank, loadings = chains.d, model.rank, model.loadings
    _fill_scalings(chains, model, position)
    for j in range(rank):
        tau = exp(position.log_tau[j])
        for i in range(d):
            loadings[i, j] = model.transposed[j, i] = tau * position.y[j, i] * model.uncoupling[i]
    product(loadings, MIRROR, model.transposed, False, (d, rank, d), model.target)
    for i in range(d):
        model.target[i, i] += 1.0


@inline
def _standardised(chains: Chains, model: Model, j: int, log_tau: Real) -> Real:
    return (log_tau - model.log_tau_centres[j]) / model.log_tau_spread


@inline
def _digamma_sum(df: Real, d: Real) -> Real:
    """Nearly the sum of digamma((df - j)/2) over j < d, plus a constant times d. Only gradients use it."""
    high, low = df - 0.5, df - (d + 0.5)
    return high * log(high) - low * log(low)


@subroutine
def _log_gamma_ratio(chains: Chains, model: Model, df: Real) -> Real:
    as_written()
    model.lanes[0] = df
    lanes = seen_as(model.lanes, 0.0)
    for lane in range(LANES):
        total = 0.0
        for j in range(chains.d):
            half = (lanes[lane] - (chains.d - 1 - j)) / 2
            total += math.lgamma(half + chains.counts[j] / 2) - math.lgamma(half)
        lanes[lane] = total
    return model.lanes[0]


@inline
def _solve_target(chains: Chains, model: Model) -> Real:
    """A^-1 B = B (I + B'B)^-1 in `solved`; returns log|A|."""
    loadings, small, rank = model.loadings, model.half_solved, model.rank
    product(loadings, FULL_TRANSPOSED, loadings, False, (rank, chains.d, rank), small)
    for k in range(rank):
        small[k, k] += 1.0
    log_det = invert(small, rank)
    product(loadings, FULL, small, False, (chains.d, rank, rank), model.solved)
    return log_det


@inline
def _add_level(chains: Chains, model: Model, level: int, df: Real, gradient: Position) -> tuple[Real, Real]:
    """Add a level's slopes in log s and in B to the gradient. Returns twice its value and its slope in df.

    The value lacks the gamma functions and the powers of s.
    """
    d, rank = chains.d, model.rank
    start, end = chains.bounds[level], chains.bounds[level + 1]
    scatter, n, reciprocals = (
        of_level(chains, chains.scatters, level),
        chains.counts[start],
        model.reciprocals,
    )
    scale, root, inverse_root = model.scale, chains.root, model.inverse_root
    loadings, half_solved, solved = model.loadings, model.half_solved, model.solved
    for i in range(d):
        ratio = reciprocals[i] / df
        for j in range(i, d):
            scale[i, j] = fma(scatter[i, j] * ratio, reciprocals[j], model.target[i, j])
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
            gradient.y[j, i] -= weight * solved[i, j]
        own, log_pivot = width if i < start else weight, 2.0 * log(root[i, i])
        gradient.log_s[i] += own - weight * explained
        value -= own * log_pivot
        slope += (own - weight * explained) / df - (0.0 if i < start else 1.0) * log_pivot
    return value, slope


@subroutine
def log_density(chains: Chains, model: Model, vector: Grid, out: Grid, wants_value: bool) -> Real:
    as_written()
    d, rank, loadings = chains.d, model.rank, model.loadings
    position, gradient = _named(chains, model, vector), _named(chains, model, out)
    y, y_gradient = position.y, gradient.y
    df, df_slope, share = _df(chains, model, position.t[0])
    _fill_target(chains, model, position)
    log_det_target = _solve_target(chains, model)
    for j in range(rank):
        for i in range(d):
            y_gradient[j, i] = df * model.solved[i, j]

    value, of_df = 0.5 * df * log_det_target, log_det_target - _digamma_sum(df, zero_lanes(LANES) + float(d))
    coupling = model.coupling
    jacobian = rank * coupling
    cut_power, cut_squared = model.cut_power, model.cut**2
    for i in range(d):
        excess = 1.0 + 1.0 / (cut_squared * model.reciprocals[i] * model.reciprocals[i])  # 1 + (s / cut)^2
        gradient.log_s[i] = -(chains.counts[i] + jacobian) - cut_power * (1.0 - 1.0 / excess)
        if wants_value:
            value -= (chains.counts[i] + jacobian) * position.log_s[i] + 0.5 * cut_power * log(excess)
    for level in range(level_count(chains)):
        evidence, slope = _add_level(chains, model, level, df, gradient)
        value, of_df = fma(0.5, evidence, value), of_df + slope
    for j in range(rank):
        tau = exp(position.log_tau[j])
        standard = _standardised(chains, model, j, position.log_tau[j])
        slope = standard * (-1 / model.log_tau_spread)
        value -= 0.5 * standard * standard
        for i in range(d):
            of_loading, z = y_gradient[j, i], y[j, i] * model.uncoupling[i]
            slope = fma(of_loading, loadings[i, j], slope)
            of_z = fma(of_loading, tau, -z)
            y_gradient[j, i] = of_z * model.uncoupling[i]
            gradient.log_s[i] -= coupling * of_z * z
            value -= 0.5 * z * z
        gradient.log_tau[j] = slope
    gradient.t[0] = fma(0.5 * of_df, df_slope, 1.0 - 2.0 * share)
    if wants_value:
        value += _log_gamma_ratio(chains, model, df) + log(at_least(share * (1.0 - share), 1e-300))
    return value


_glide = mover(log_density)


@subroutine
def _turn(state: State, chains: Chains, model: Model, j: int, k: int) -> State:
    """A Metropolis rotation of columns j and k of B, in which each tau follows its column's length.

    B B' and each |z| stay, so the data have no say. Trajectories are far too short for these directions.
    The scalings must be those of the position.
    """
    as_written()
    d, (_, _, log_taus, y) = chains.d, _named(chains, model, chains.position)
    ratio = exp(log_taus[k] - log_taus[j])
    first = cross = second = zero_lanes(LANES)  # the two columns' products, in units of tau_j^2
    for i in range(d):
        a, b = y[j, i] * model.uncoupling[i], ratio * y[k, i] * model.uncoupling[i]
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
    pull_j = _standardised(chains, model, j, log_taus[j] + 0.5 * step_j) / model.log_tau_spread
    pull_k = _standardised(chains, model, k, log_taus[k] + 0.5 * step_k) / model.log_tau_spread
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
def move(state: State, chains: Chains, model: Model, steps: int, is_stale: bool) -> tuple[State, Real]:
    rank = model.rank
    _fill_scalings(chains, model, _named(chains, model, chains.position))
    for _ in range(steps // _STEPS_FOR_SWEEP):
        for k in range(rank):
            for j in range(k):
                state = _turn(state, chains, model, j, k)
    return _glide(state, chains, model, steps, is_stale or rank > 1)


@subroutine
def inverse_wishart_part(chains: Chains, model: Model) -> Real:
    as_written()
    position, roots = _named(chains, model, chains.position), model.reciprocals
    df = _df(chains, model, position.t[0])[0]
    _fill_target(chains, model, position)
    for i in range(chains.d):
        roots[i] = sqrt(df) / model.reciprocals[i]
    for i in range(chains.d):
        for j in range(i, chains.d):
            chains.prior_scale[i, j] = model.target[i, j] * (roots[i] * roots[j])
    return df


@glue
def draw(state: State, chains: Chains, model: Model) -> State:
    return draw_inverse_wishart(state, chains, inverse_wishart_part(chains, model))


@subroutine
def log_prior_of_size(chains: Chains, model: Model, log_size: Real, is_new: bool) -> Real:
    """s^2 scales with Sigma and z stays, so only the cut-off has a say."""
    as_written()
    log_s, value = _named(chains, model, chains.position).log_s, zero_lanes(LANES)
    for i in range(chains.d):
        value += log(1.0 + exp(fma(2.0, log_s[i], log_size)) / model.cut**2)
    return -0.5 * model.cut_power * value


@subroutine
def resize(chains: Chains, model: Model, log_size: Real) -> None:
    as_written()
    position, stretch = _named(chains, model, chains.position), exp(0.5 * model.coupling * log_size)
    for i in range(chains.d):
        position.log_s[i] += 0.5 * log_size
    for k in range(position.y.size):
        position.y[k] *= stretch
