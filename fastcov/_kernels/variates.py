"""Chi variates. One with df degrees of freedom is sqrt(2 Gamma(df / 2))."""

import numpy as np

from .bits import State, fill_bits, next_bits, next_uniform
from .compilation import as_written, inline, subroutine
from .elementary import exp, log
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
    where,
    zero_lanes,
)
from .ziggurat import VECTORS_IN_WORD, fill_normal, normal_from

_COARSE_STEP = 2.0**-16
_COARSE_BITS = np.uint64(2**16 - 1)
_COARSE_BASE = np.float64(2.0**36).view(np.uint64)  # whose last bit is worth one step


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
    product, root = normal * normal * spread, fma(spread, normal, 1.0)
    return product * product < fma(uniform, -12.0, 12.0) * at_most(root, 1.0)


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


# The rows of a chi table: the constants of each variate, room for random bits, and the sum of the powers.
_CENTRE, _SPREAD, _POWER, _BITS, _ANY_POWER = range(5)


@subroutine
def chi_table(arena: Arena, vectors: int) -> Grid:
    """The workspace of `fill_chi`, to be set by `set_chi_df`."""
    as_written()
    table = zeros(arena, _ANY_POWER + 1, vectors, zero_lanes(LANES))
    for i in range(vectors):
        table[_CENTRE, i] = zero_lanes(LANES) + 1.0  # spare places accept at once
    return table


@inline
def set_chi_df(table: Grid, place: int, df: Real) -> None:
    constants = seen_as(table, df)
    constants[_CENTRE, place], constants[_SPREAD, place], constants[_POWER, place] = chi_constants(df)
    constants[_ANY_POWER, 0] += constants[_POWER, place]


@inline
def _ceiling(bits: Bits, i: int) -> Real:
    """Vector i's uniform, rounded up to 16 bits. That nearly always decides, so four vectors share a word."""
    quarter = bits >> np.uint64(16 * (i & 3)) & _COARSE_BITS
    return from_bits(quarter | _COARSE_BASE) - (2.0**36 - _COARSE_STEP)


@subroutine
def _settle(state: State, normal: float, ceiling: float, centre: float, spread: float) -> tuple[State, float]:
    """One chi variate, by the whole method, from its first candidate and a scalar stream."""
    as_written()
    state, uniform = next_uniform(state)
    uniform = fma(uniform, _COARSE_STEP, ceiling - _COARSE_STEP)
    while not (surely_accepts(normal, uniform, spread) or accepts(normal, uniform, centre, spread)):
        state, bits = next_bits(state)
        state, normal = normal_from(state, bits)
        state, uniform = next_uniform(state)
    return state, chi_candidate(normal, centre, spread)


@subroutine
def fill_chi(state: State, table: Grid, out: Grid) -> State:
    """The chi variates that `table` describes: the plain cases in vectors, and the rest one by one."""
    as_written()
    state, spare = fill_bits(fill_normal(state, out), part(table, _BITS * out.size, 1, (out.size + 3) >> 2))
    constants, floats = seen_as(table, 0.0), seen_as(out, 0.0)
    for start in range(0, out.size, VECTORS_IN_WORD):
        doubtful = np.uint64(0)
        for i in range(start, min(start + VECTORS_IN_WORD, out.size)):
            normal, spread = out[i], table[_SPREAD, i]
            is_plain = surely_accepts(normal, _ceiling(to_bits(table[_BITS, i >> 2]), i), spread)
            out[i] = where(is_plain, chi_candidate(normal, table[_CENTRE, i], spread), normal)
            doubtful |= false_lanes(is_plain) << np.uint64(LANES * (i - start))
        while doubtful:
            k = LANES * start + lowest_set_bit(doubtful)
            doubtful &= doubtful - np.uint64(1)
            ceiling = _ceiling(to_bits(constants[_BITS, k // (4 * LANES) * LANES + k % LANES]), k // LANES)
            spare, floats[k] = _settle(
                spare, floats[k], ceiling, constants[_CENTRE, k], constants[_SPREAD, k]
            )
    if false_lanes(table[_ANY_POWER, 0] <= 0.0):
        for i in range(out.size):
            if false_lanes(table[_POWER, i] <= 0.0):
                state, uniform = next_uniform(state)
                out[i] = boost(out[i], uniform, table[_POWER, i])
    return state
