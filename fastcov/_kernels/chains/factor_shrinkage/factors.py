"""The unique variances, the loadings and their sizes, given the links, Gaussian rows and their scores.

Factor a has loadings N(0, spread_a^2), except that the first is centred on a common size times a sign for
each column. Everything is drawn with as many loadings integrated out as can be.
"""

from typing import NamedTuple

import numpy as np

from ...base.compilation import as_written, inline, subroutine
from ...base.elementary import exp, log
from ...base.memory import Arena, Grid, part, zeros
from ...base.simd import LANES, Real, at_least, at_most, fma, sqrt, where, zero_lanes
from ...random.bits import State, next_uniform
from ...random.variates import ChiTable
from ...random.ziggurat import fill_normal
from .model import NUGGET, Numbers, Position, draw_chis, log_prior_of_variance, size_gain

_SIZE_MOVES = 3


class Factors(NamedTuple):
    """All scratch."""

    columns: Grid  # three numbers for each
    pulls: Grid  # F' times the standardised residuals of the links
    noise: Grid


@subroutine
def new_factors(arena: Arena, d: int, rank: int) -> Factors:
    as_written()
    zero = zero_lanes(LANES)
    return Factors(zeros(arena, 3, d, zero), zeros(arena, rank, d, zero), zeros(arena, 1, d + 1, zero))


@subroutine
def _accepts(state: State, gain: Real) -> tuple[State, Real]:
    """1 where a Metropolis step is taken, and else 0."""
    as_written()
    state, uniform = next_uniform(state)
    return state, where(log(uniform) < gain, 1.0, 0.0)


@subroutine
def draw_variances(
    state: State,
    factors: Factors,
    table: ChiTable,
    residuals: Grid,
    width: int,
    position: Position,
    numbers: Numbers,
    centres: Grid,
) -> State:
    """The signs and the variances, given the rows of `regress_on_scores`, transposed and times L.

    With u = 1 / sd, a column's log likelihood is n log u - squares u^2 / 2 + pull u.
    """
    as_written()
    rank, d, n = position.loadings.rows, position.loadings.columns, numbers.n
    (squares, pulls, modes), chis = _three_rows(factors.columns), factors.noise
    common, length = exp(position.log_sizes[rank]), zero_lanes(LANES)
    for i in range(width):
        length = fma(residuals[d, i], residuals[d, i], length)
    for j in range(d):
        total, pull = zero_lanes(LANES) + n * NUGGET, zero_lanes(LANES)
        for i in range(width):
            total = fma(residuals[j, i], residuals[j, i], total)
            pull = fma(residuals[j, i], residuals[d, i], pull)
        state, uniform = next_uniform(state)
        odds = exp(-2.0 * common * pull / sqrt(position.variances[j]))
        position.signs[j] = where(uniform * (1.0 + odds) < 1.0, 1.0, -1.0)
        pull *= common * position.signs[j]
        squares[j], pulls[j] = total, pull
        modes[j] = (pull + sqrt(fma(pull, pull, 4.0 * n * total))) / (2.0 * total)
        chis[j] = at_most(0.5 * fma(total * modes[j], modes[j], n), n)
    chis[d] = zero_lanes(LANES) + n * d
    state = draw_chis(state, table, chis)
    misfit = float(d) * common * common * length
    for j in range(d):
        u, curvature = 1.0 / sqrt(position.variances[j]), fma(squares[j] * modes[j], modes[j], n)
        df, prior = at_most(0.5 * curvature, n), log_prior_of_variance(numbers, position.variances[j])
        for move in range(2):  # from a chi law with the same mode, and then a random step
            state, uniform = next_uniform(state)
            weight = df * (1.0 - move)
            new = u * exp((8.0 * uniform - 4.0) / sqrt(curvature)) if move else modes[j] * chis[j] / sqrt(df)
            new_prior = log_prior_of_variance(numbers, 1.0 / (new * new))
            gain = (new - u) * (pulls[j] - 0.5 * (new + u) * (squares[j] - weight / (modes[j] * modes[j])))
            state, is_taken = _accepts(state, gain + (n - weight) * log(new / u) + new_prior - prior)
            u, prior = where(is_taken > 0.0, new, u), where(is_taken > 0.0, new_prior, prior)
        position.variances[j], modes[j] = 1.0 / (u * u), prior
        misfit += u * (squares[j] * u - 2.0 * pulls[j])
    # A strong common factor ties each sd to the common size, so they also move together.
    ratio = at_least(misfit, 1e-300) / (chis[d] * chis[d])
    gain = size_gain(numbers, centres[rank], position.log_sizes[rank], -0.5 * log(ratio))
    for j in range(d):
        gain += log_prior_of_variance(numbers, ratio * position.variances[j]) - modes[j]
    state, is_taken = _accepts(state, gain)
    ratio = where(is_taken > 0.0, ratio, 1.0)
    position.log_sizes[rank] -= 0.5 * log(ratio)
    for j in range(d):
        position.variances[j] *= ratio
    return state


@inline
def _three_rows(grid: Grid) -> tuple[Grid, Grid, Grid]:
    d = grid.columns
    return part(grid, 0, 1, d), part(grid, d, 1, d), part(grid, 2 * d, 1, d)


@subroutine
def draw_loadings(
    state: State, factors: Factors, coefficients: Grid, squares: Grid, root: Grid, position: Position
) -> State:
    """All together, given the ridge coefficients over their spreads, and a root of their variance."""
    as_written()
    loadings, pulls = position.loadings, factors.pulls
    spreads, means, normals = _three_rows(factors.columns)
    rank, d = loadings.rows, loadings.columns
    state = fill_normal(state, loadings)
    for a in range(rank):
        spreads[a] = exp(position.log_sizes[a])
    common = exp(position.log_sizes[rank])
    for j in range(d):
        reciprocal = 1.0 / sqrt(position.variances[j])
        for a in range(rank):
            means[a], normals[a] = coefficients[j, a] * spreads[a] * reciprocal, loadings[a, j]
            normals[a] += root[0, a] * (common / (spreads[0] * spreads[0])) * position.signs[j]
        for a in range(rank):
            pull, total = means[a] / (spreads[a] * spreads[a]), means[a]
            for b in range(rank):
                pull, total = fma(squares[a, b], means[b], pull), fma(root[a, b], normals[b], total)
            pulls[a, j], loadings[a, j] = pull, total
    return state


@subroutine
def draw_sizes(
    state: State, factors: Factors, squares: Grid, position: Position, numbers: Numbers, centres: Grid
) -> State:
    """Each factor's sizes with its own loadings integrated out, and then those again."""
    as_written()
    loadings, log_sizes, signs = position.loadings, position.log_sizes, position.signs
    estimates = factors.columns
    rank, d = loadings.rows, loadings.columns
    for a in range(rank):
        noise, total, signed = 1.0 / squares[a, a], zero_lanes(LANES), zero_lanes(LANES)
        for j in range(d):
            pull = factors.pulls[a, j]
            for b in range(rank):
                pull = fma(-squares[a, b], loadings[b, j], pull)
            estimates[j] = fma(pull, noise, loadings[a, j])
            total, signed = fma(estimates[j], estimates[j], total), fma(estimates[j], signs[j], signed)
        is_first = 1.0 * (a == 0)
        common, variance = is_first * exp(log_sizes[rank]), noise + exp(2.0 * log_sizes[a])
        for move in range(_SIZE_MOVES * (1 if a else 2)):
            size = a if move < _SIZE_MOVES else rank
            state, uniform = next_uniform(state)
            step = (2.0 * uniform - 1.0) * min(
                3.0, 3.0 / np.sqrt(d) * 4.0 ** (move % _SIZE_MOVES - size // rank)
            )
            moved = exp(log_sizes[size] + step)
            new_common, new_variance = (
                (moved, variance) if size == rank else (common, fma(moved, moved, noise))
            )
            gain = (total + common * (d * common - 2.0 * signed)) / variance
            gain -= d * log(new_variance / variance)
            gain -= (total + new_common * (d * new_common - 2.0 * signed)) / new_variance
            state, is_taken = _accepts(
                state, 0.5 * gain + size_gain(numbers, centres[size], log_sizes[size], step)
            )
            log_sizes[size] += is_taken * step
            common = where(is_taken > 0.0, new_common, common)
            variance = where(is_taken > 0.0, new_variance, variance)
        share = exp(2.0 * log_sizes[a]) / variance
        state, spread = fill_normal(state, part(loadings, a * d, 1, d)), sqrt(share * noise)
        for j in range(d):
            centre = common * signs[j]
            loadings[a, j] = fma(loadings[a, j], spread, fma(share, estimates[j] - centre, centre))
    return state


@subroutine
def turn_factors(
    state: State,
    factors: Factors,
    table: ChiTable,
    squares: Grid,
    position: Position,
    numbers: Numbers,
    centres: Grid,
) -> State:
    """Shear and scale the scores against the loadings, which leaves F B' alone (Liu and Sabatti 2000)."""
    as_written()
    loadings, log_sizes, noise = position.loadings, position.log_sizes, factors.noise
    rank, d = loadings.rows, loadings.columns
    for b in range(rank):
        state = fill_normal(state, part(noise, 0, 1, rank))
        precision, common = exp(-2.0 * log_sizes[b]), exp(log_sizes[rank]) * (1.0 * (b == 0))
        for a in range(rank):
            if a == b:
                continue
            length = overlap = zero_lanes(LANES)
            for j in range(d):
                length = fma(loadings[a, j], loadings[a, j], length)
                overlap = fma(loadings[a, j], loadings[b, j] - common * position.signs[j], overlap)
            variance = 1.0 / fma(precision, length, squares[b, b])
            step = fma(precision, overlap, -squares[a, b]) * variance + noise[a] * sqrt(variance)
            for j in range(d):
                loadings[b, j] -= step * loadings[a, j]
            for c in range(rank):
                squares[a, c] += step * squares[b, c]
            for c in range(rank):
                squares[c, a] += step * squares[c, b]
    for a in range(rank):
        noise[a] = zero_lanes(LANES) + numbers.n
    state = draw_chis(state, table, part(noise, 0, 1, rank))
    for a in range(rank):
        step, is_first = log(sqrt(squares[a, a]) / noise[a]), 1.0 * (a == 0)
        gain = size_gain(numbers, centres[a], log_sizes[a], step)
        state, is_taken = _accepts(
            state, gain + size_gain(numbers, centres[rank], log_sizes[rank], is_first * step)
        )
        step = where(is_taken > 0.0, step, 0.0)
        log_sizes[a] += step
        log_sizes[rank] += is_first * step
        stretch = exp(step)
        for j in range(d):
            loadings[a, j] *= stretch
    return state
