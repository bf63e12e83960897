"""Normal and chi variates. A chi variate with df degrees of freedom is sqrt(2 Gamma(df / 2))."""

import math

import numpy as np

from .bits import State, next_bits, next_uniform
from .compilation import as_written, inline, subroutine
from .elementary import exp, log, sin_cos
from .memory import Arena, Grid, part, seen_as, zeros
from .simd import (
    LANES,
    Bits,
    Mask,
    Real,
    at_most,
    false_lanes,
    fma,
    from_bits,
    lowest_set_bit,
    sqrt,
    to_bits,
    top_bit,
    where,
    zero_lanes,
)

_ONE = np.float64(1).view(np.uint64)


@inline
def _box_muller(log_uniform: Real, bits: Bits) -> tuple[Real, Real]:
    """The angle is drawn in a quarter turn; two spare bits choose which quarter."""
    radius = from_bits(to_bits(sqrt(-2.0 * log_uniform)) ^ (bits << np.uint64(63)))
    sine, cosine = sin_cos((from_bits(bits >> np.uint64(12) | _ONE) - 1.5) * (math.pi / 2))
    swap = top_bit(bits << np.uint64(62))
    return radius * where(swap, sine, cosine), radius * where(swap, cosine, sine)


@subroutine
def fill_normal(state: State, out: Grid) -> State:
    """Fill an even number of vectors with standard normals, in two short passes that overlap well."""
    as_written()
    for pair in range(out.size // 2):
        state, uniform = next_uniform(state)
        out[2 * pair] = log(uniform)
    for pair in range(out.size // 2):
        state, bits = next_bits(state)
        out[2 * pair], out[2 * pair + 1] = _box_muller(out[2 * pair], bits)
    return state


@inline
def chi_constants(df: Real) -> tuple[Real, Real, Real]:
    """Marsaglia and Tsang's d and c, here the centre and the spread, and the power for `boost`.

    Their method needs a gamma shape of 1 or more. A smaller shape is raised by 1 and scaled back.
    """
    small = df < 2.0
    centre = fma(df, 0.5, where(small, 2 / 3, -1 / 3))
    return centre, (1 / 3) / sqrt(centre), where(small, 1.0 / df, 0.0)


@inline
def chi_candidate(normal: Real, centre: Real, spread: Real) -> Real:
    root = fma(spread, normal, 1.0)
    return root * sqrt(root * (centre + centre))


@inline
def surely_accepts(normal: Real, uniform: Real, spread: Real) -> Mask:
    """A test without logarithms that passes all but about 1 in 36 `centre` candidates.

    With t = spread * normal, the log acceptance probability is -3 centre times the integral of
    s^3 / (1 + s) from 0 to t, which is at least -(normal t)^2 / (12 min(1, 1 + t)).
    """
    t = spread * normal
    return (normal * t) * (normal * t) < fma(uniform, -12.0, 12.0) * at_most(1.0 + t, 1.0)


@inline
def accepts(normal: Real, uniform: Real, centre: Real, spread: Real) -> Mask:
    """Marsaglia and Tsang's exact test."""
    root = fma(spread, normal, 1.0)
    cube = root * root * root
    return (root > 0.0) & (log(uniform) < fma(centre, (1.0 - cube) + log(cube), 0.5 * normal * normal))


@inline
def boost(chi: Real, uniform: Real, power: Real) -> Real:
    """Gamma(a) is Gamma(a + 1) U^(1/a). Taken in logs, since U^(1/a) is often below 1e-308."""
    return chi * exp(power * log(uniform))


# The rows of a chi table: the constants of each variate, then room for the candidates and the doubtful ones.
_CENTRE, _SPREAD, _POWER, _NORMAL, _UNIFORM, _DOUBTFUL = range(6)
_PLACE = _DOUBTFUL + _UNIFORM + 1


@subroutine
def chi_table(arena: Arena, vectors: int) -> Grid:
    """The workspace of `fill_chi` for an even number of vectors, to be set by `set_chi_df`."""
    as_written()
    table = zeros(arena, _PLACE + 1, vectors, zero_lanes(LANES))
    for i in range(vectors):
        table[_CENTRE, i] = zero_lanes(LANES) + 1.0  # spare places accept at once
    return table


@inline
def set_chi_df(table: Grid, place: int, df: Real) -> None:
    constants = seen_as(table, df)
    constants[_CENTRE, place], constants[_SPREAD, place], constants[_POWER, place] = chi_constants(df)


@subroutine
def fill_chi(state: State, table: Grid, out: Grid) -> State:
    """Fill `out` with the chi variates that `table` describes: one cheap pass, then a repair of the rest."""
    as_written()
    state = fill_normal(state, part(table, _NORMAL * out.size, 1, out.size))
    floats = seen_as(table, 0.0)
    doubtful = 0
    for start in range(0, out.size, 64 // LANES):
        flags = np.uint64(0)
        for i in range(start, min(start + 64 // LANES, out.size)):
            state, uniform = next_uniform(state)
            table[_UNIFORM, i] = uniform
            normal, spread = table[_NORMAL, i], table[_SPREAD, i]
            out[i] = chi_candidate(normal, table[_CENTRE, i], spread)
            flags |= false_lanes(surely_accepts(normal, uniform, spread)) << np.uint64(LANES * (i - start))
        while flags:
            floats[_PLACE, doubtful] = LANES * start + lowest_set_bit(flags)
            doubtful += 1
            flags &= flags - np.uint64(1)
    if doubtful:
        state = _repair(state, table, doubtful, seen_as(out, 0.0))
    for i in range(out.size):
        if false_lanes(table[_POWER, i] <= 0.0):
            state, uniform = next_uniform(state)
            out[i] = boost(out[i], uniform, table[_POWER, i])
    return state


@subroutine
def _repair(state: State, table: Grid, count: int, out: Grid) -> State:
    """Pack the doubtful candidates into vectors, test them exactly and redraw those that fail."""
    as_written()
    floats = seen_as(table, 0.0)
    vectors = (count + LANES - 1) // LANES
    for k in range(vectors * LANES):
        place = int(floats[_PLACE, min(k, count - 1)])
        for row in (_CENTRE, _SPREAD, _NORMAL, _UNIFORM):
            floats[_DOUBTFUL + row, k] = floats[row, place]
    for i in range(vectors):
        centre, spread = table[_DOUBTFUL + _CENTRE, i], table[_DOUBTFUL + _SPREAD, i]
        normal = table[_DOUBTFUL + _NORMAL, i]
        accepted = accepts(normal, table[_DOUBTFUL + _UNIFORM, i], centre, spread)
        while false_lanes(accepted):
            state, uniform = next_uniform(state)
            state, bits = next_bits(state)
            fresh = _box_muller(log(uniform), bits)[0]
            state, uniform = next_uniform(state)
            normal = where(accepted, normal, fresh)
            accepted |= accepts(fresh, uniform, centre, spread)
        table[_DOUBTFUL + _NORMAL, i] = chi_candidate(normal, centre, spread)
    for k in range(count):
        out[int(floats[_PLACE, k])] = floats[_DOUBTFUL + _NORMAL, k]
    return state
