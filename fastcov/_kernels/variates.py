"""Chi variates. One with df degrees of freedom is sqrt(2 Gamma(df / 2))."""

import numpy as np

from .bits import State, next_bits, next_uniform
from .compilation import as_written, inline, subroutine
from .doubts import VECTORS_IN_STRETCH, doubt_unless, next_doubt, no_doubts, words_in_doubt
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
    lane_numbers,
    sqrt,
    to_bits,
    to_real,
    where,
    zero_lanes,
)
from .ziggurat import fill_normal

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


# The rows of a chi table: each variate's constants and its uniform's ceiling, and the sum of the powers.
_CENTRE, _SPREAD, _CEILING, _POWER, _ANY_POWER = range(5)
_NORMAL, _PLACE = _POWER, _ANY_POWER  # the last two rows in a table of doubtful candidates


@subroutine
def chi_table(arena: Arena, vectors: int) -> Grid:
    """The workspace of `normals_to_chis`, to be set by `set_chi_df`. Its lower half is scratch."""
    as_written()
    table = zeros(arena, 2 * (_ANY_POWER + 1), vectors, zero_lanes(LANES))
    for i in range(vectors):
        table[_CENTRE, i] = zero_lanes(LANES) + 1.0  # spare places accept at once
    return table


@inline
def set_chi_df(table: Grid, place: int, df: Real) -> None:
    constants = seen_as(table, df)
    constants[_CENTRE, place], constants[_SPREAD, place], constants[_POWER, place] = chi_constants(df)
    constants[_ANY_POWER, 0] += constants[_POWER, place]


@inline
def _ceiling(bits: Bits) -> Real:
    """A uniform, rounded up to the low 16 bits. That nearly always decides, so four vectors share a word."""
    return from_bits(bits & _COARSE_BITS | _COARSE_BASE) - (2.0**36 - _COARSE_STEP)


@subroutine
def _settle(state: State, doubtful: Grid, count: int, out: Grid) -> State:
    """The whole method, for so many candidates that were gathered side by side. `out` holds floats."""
    as_written()
    for i in range((count + LANES - 1) // LANES):
        normal, centre, spread = doubtful[_NORMAL, i], doubtful[_CENTRE, i], doubtful[_SPREAD, i]
        fresh = part(doubtful, _NORMAL * doubtful.columns + i, 1, 1)
        state, uniform = next_uniform(state)
        uniform = fma(uniform, _COARSE_STEP, doubtful[_CEILING, i] - _COARSE_STEP)
        is_done = to_real(lane_numbers()) >= float(count - LANES * i)
        while True:
            is_done |= surely_accepts(normal, uniform, spread) | accepts(normal, uniform, centre, spread)
            if not false_lanes(is_done):
                break
            state, uniform = next_uniform(fill_normal(state, fresh))
            normal = where(is_done, normal, fresh[0])
        fresh[0] = chi_candidate(normal, centre, spread)
    floats = seen_as(doubtful, 0.0)
    for k in range(count):
        out[to_bits(floats[_PLACE, k])] = floats[_NORMAL, k]
    return state


@subroutine
def normals_to_chis(state: State, table: Grid, out: Grid) -> State:
    """Turn the first normals into the chi variates that `table` describes: the plain cases, then the rest."""
    as_written()
    doubtful, doubts = part(table, table.size // 2, table.rows // 2, table.columns), no_doubts()
    constants, floats, gathered = seen_as(table, 0.0), seen_as(out, 0.0), seen_as(doubtful, 0.0)
    bits, count = state[0], 0
    for start in range(0, table.columns, VECTORS_IN_STRETCH):
        for i in range(start, min(start + VECTORS_IN_STRETCH, table.columns)):
            state, bits = (state, bits >> np.uint64(16)) if i & 3 else next_bits(state)
            table[_CEILING, i] = ceiling = _ceiling(bits)
            normal, spread = out[i], table[_SPREAD, i]
            is_plain = surely_accepts(normal, ceiling, spread)
            out[i] = where(is_plain, chi_candidate(normal, table[_CENTRE, i], spread), normal)
            doubt_unless(doubts, i - start, is_plain)
        words = words_in_doubt(doubts)
        while words:
            words, k = next_doubt(doubts, words, start)
            gathered[_CENTRE, count], gathered[_SPREAD, count] = constants[_CENTRE, k], constants[_SPREAD, k]
            gathered[_CEILING, count] = constants[_CEILING, k]
            gathered[_NORMAL, count], gathered[_PLACE, count] = floats[k], from_bits(k)
            count += 1
    if count:
        state = _settle(state, doubtful, count, floats)
    if false_lanes(table[_ANY_POWER, 0] <= 0.0):
        for i in range(table.columns):
            if false_lanes(table[_POWER, i] <= 0.0):
                state, uniform = next_uniform(state)
                out[i] = boost(out[i], uniform, table[_POWER, i])
    return state
