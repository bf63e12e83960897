"""Chi variates. One with df degrees of freedom is sqrt(2 Gamma(df / 2))."""

from typing import NamedTuple

import numpy as np

from ..base.compilation import as_written, inline, subroutine
from ..base.elementary import exp, log
from ..base.memory import Arena, Grid, part, seen_as, zeros
from ..base.simd import (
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
from .bits import State, next_bits, next_uniform
from .undecided import VECTORS_IN_STRETCH, mark_unless, marked_words, new_marks, next_marked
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


class ChiTable(NamedTuple):
    """The workspace of `normals_to_chis`. Each vector of variates has a column of constants, cyclically."""

    constants: Grid
    scratch: Grid


# The rows of the constants. The last one starts with the sum of the powers.
_CENTRE, _SPREAD, _POWER, _ANY_POWER = range(4)
# The vectors of the scratch: undecided candidates side by side, then the bits of a stretch's uniforms.
_ITS_CENTRE, _ITS_SPREAD, _ITS_BITS, _NORMAL, _PLACE, _BITS = range(6)


@subroutine
def chi_table(arena: Arena, vectors: int) -> ChiTable:
    """To be set by `set_chi_df`."""
    as_written()
    constants = zeros(arena, _ANY_POWER + 1, vectors, zero_lanes(LANES))
    for i in range(vectors):
        constants[_CENTRE, i] = zero_lanes(LANES) + 1.0  # spare places accept at once
    return ChiTable(constants, zeros(arena, _BITS + VECTORS_IN_STRETCH // 4, 1, zero_lanes(LANES)))


@inline
def set_chi_df(table: ChiTable, place: int, df: Real) -> None:
    constants = seen_as(table.constants, df)
    constants[_CENTRE, place], constants[_SPREAD, place], constants[_POWER, place] = chi_constants(df)
    constants[_ANY_POWER, 0] += constants[_POWER, place]


@inline
def _ceiling(bits: Bits) -> Real:
    """A uniform, rounded up to the low 16 bits. That nearly always decides, so four vectors share a word."""
    return from_bits(bits & _COARSE_BITS | _COARSE_BASE) - (2.0**36 - _COARSE_STEP)


@inline
def _gather(table: ChiTable, k: int, start: int, normal: float, lane: int) -> None:
    """Put candidate k, of the stretch from vector `start`, in a lane of the scratch."""
    constants, scratch = seen_as(table.constants, 0.0), seen_as(table.scratch, 0.0)
    place, i = np.uint32(k) % np.uint32(constants.columns), k // LANES - start
    scratch[_ITS_CENTRE, lane] = constants[_CENTRE, place]
    scratch[_ITS_SPREAD, lane] = constants[_SPREAD, place]
    scratch[_ITS_BITS, lane] = from_bits(to_bits(scratch[_BITS + i // 4, k % LANES]) >> 16 * (i % 4))
    scratch[_NORMAL, lane], scratch[_PLACE, lane] = normal, from_bits(k)


@subroutine
def _settle(state: State, undecided: Grid, count: int, out: Grid) -> State:
    """The whole method, for the candidates in so many lanes. `out` holds floats."""
    as_written()
    normal, centre, spread = undecided[_NORMAL], undecided[_ITS_CENTRE], undecided[_ITS_SPREAD]
    state, uniform = next_uniform(state)
    uniform = fma(uniform, _COARSE_STEP, _ceiling(to_bits(undecided[_ITS_BITS])) - _COARSE_STEP)
    is_done = to_real(lane_numbers()) >= float(count)
    while True:
        is_done |= surely_accepts(normal, uniform, spread) | accepts(normal, uniform, centre, spread)
        if not false_lanes(is_done):
            break
        state, uniform = next_uniform(fill_normal(state, part(undecided, _NORMAL, 1, 1)))
        normal = where(is_done, normal, undecided[_NORMAL])
    undecided[_NORMAL], floats = chi_candidate(normal, centre, spread), seen_as(undecided, 0.0)
    for lane in range(count):
        out[to_bits(floats[_PLACE, lane])] = floats[_NORMAL, lane]
    return state


@subroutine
def normals_to_chis(state: State, table: ChiTable, out: Grid) -> State:
    """Turn normals into the chi variates that `table` describes: the plain cases, then the rest."""
    as_written()
    (vectors, scratch), marks = table, new_marks()
    floats, bits, count, j = seen_as(out, 0.0), state[0], 0, 0
    for start in range(0, out.size, VECTORS_IN_STRETCH):
        for i in range(min(VECTORS_IN_STRETCH, out.size - start)):
            if i & 3:
                bits = bits >> np.uint64(16)
            else:
                state, bits = next_bits(state)
                scratch[_BITS + (i >> 2)] = from_bits(bits)
            normal, spread = out[start + i], vectors[_SPREAD, j]
            is_plain = surely_accepts(normal, _ceiling(bits), spread)
            out[start + i] = where(is_plain, chi_candidate(normal, vectors[_CENTRE, j], spread), normal)
            mark_unless(marks, i, is_plain)
            j = j + 1 if j + 1 < vectors.columns else 0
        words = marked_words(marks)
        while words:
            words, k = next_marked(marks, words, start)
            _gather(table, k, start, floats[k], count)
            count += 1
            if count == LANES:
                state, count = _settle(state, scratch, count, floats), 0
    if count:
        state = _settle(state, scratch, count, floats)
    if false_lanes(vectors[_ANY_POWER, 0] <= 0.0):
        for i in range(out.size):
            power = vectors[_POWER, i % vectors.columns]
            if false_lanes(power <= 0.0):
                state, uniform = next_uniform(state)
                out[i] = boost(out[i], uniform, power)
    return state
