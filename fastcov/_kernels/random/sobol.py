"""Bartlett matrices from scrambled Sobol points, each with the weight that makes it exact.

A scrambling is Matoušek's (1998): a random triangular matrix of bits, and then a random digital shift.

A coordinate t in (-1, 1) becomes z = t (slope + bend w) + shift, with w = -log(1 - t^2). That is nearly the
normal quantile, but cheaper and with heavier tails, so that the weights fade toward the faces of the cube,
where an integrand would otherwise be singular. A chi variate is sqrt(2 centre) (1 + spread z)^(power / 2),
as in Wilson and Hilferty's cube. The weight is the true density over that of these maps.

Each scrambling has a small shift of its own. Without it, a step in the integrand would cut the same cell
of every scrambling at the same place, and all could agree on a wrong answer.
"""

from typing import Any, NamedTuple

import numpy as np

from ..base.compilation import as_written, inline, subroutine
from ..base.elementary import exp, log
from ..base.memory import STRIP, Grid, part, seen_as
from ..base.simd import (
    LANES,
    Real,
    fma,
    from_bits,
    lowest_set_bit,
    sqrt,
    to_bits,
    where,
    zero_lanes,
)
from .bartlett import Noise
from .bits import State, next_bits, next_uniform

BITS = 52  # of a coordinate, which are the mantissa of a float
LARGEST_BLOCK = 1024

_IN_STRIP = STRIP.bit_length() - 1  # the bits of a point's number that choose its lane
_HALF_STEP = 2.0**-BITS
_TWO = np.float64(2).view(np.uint64)

# A table has a column for each coordinate, the chis first, and these rows. Then come the direction numbers.
CENTRE, SPREAD, POWER, CONSTANTS, DIRECTIONS = range(5)
# The row of constants.
SLOPE, BEND, LARGEST_SHIFT, LOG_CONSTANT = range(4)
# The rows of a scrambled table, which begins with its direction numbers.
_POINT, _SHIFT, _COLUMNS = range(BITS, BITS + 3)
SCRAMBLED_ROWS = _COLUMNS + BITS


class Points(NamedTuple):
    """Integers are held as the bits of floats. Both tables have whole vectors of columns."""

    table: Grid
    scrambled: Grid
    first: Grid  # for each coordinate, the first strip of points


@subroutine
def scramble(state: State, points: Points, first: int) -> None:
    """Prepare a block of points from number `first`, in the scrambling that the stream fixes."""
    as_written()
    zero, one = zero_lanes(LANES), np.uint64(1)
    table, scrambled = seen_as(points.table, zero), seen_as(points.scrambled, zero)
    strip = first >> _IN_STRIP
    gray = (strip ^ (strip >> 1)) << _IN_STRIP
    for k in range(table.columns):
        state, uniform = next_uniform(state)
        scrambled[_SHIFT, k] = fma(uniform, 2.0, -1.0) * points.table[CONSTANTS, LARGEST_SHIFT]
        state, point = next_bits(state)
        point = point >> np.uint64(64 - BITS)
        for i in range(BITS):
            state, bits = next_bits(state)
            scrambled[_COLUMNS + i, k] = from_bits((bits | np.uint64(2**63)) >> np.uint64(64 - BITS + i))
        for i in range(BITS):
            if (first + LARGEST_BLOCK) >> i:
                plain, direction = to_bits(table[DIRECTIONS + i, k]), to_bits(zero)
                for j in range(i + 1):
                    is_set = (plain >> np.uint64(BITS - 1 - j)) & one
                    direction ^= to_bits(scrambled[_COLUMNS + j, k]) & (to_bits(zero) - is_set)
                scrambled[i, k] = from_bits(direction)
                if gray >> i & 1:
                    point ^= direction
        scrambled[_POINT, k] = from_bits(point)
    lanes = seen_as(points.first, 0.0)
    for k in range(lanes.rows):
        for lane in range(1, STRIP):
            step = to_bits(points.scrambled[lowest_set_bit(lane), k])
            lanes[k, lane] = from_bits(to_bits(lanes[k, lane & (lane - 1)]) ^ step)


@inline
def _near_normal(bits: Any, slope: float, bend: float, shift: float) -> tuple[Real, Real, Real]:
    """z, and its derivative in t as the two factors e^w and the rest."""
    t = (from_bits(bits | _TWO) - 3.0) + _HALF_STEP
    rest = fma(-t, t, 1.0)
    w = -log(rest)
    ratio = fma(w, bend, slope)
    return fma(t, ratio, shift), w, fma(ratio - 2 * bend, rest, 2 * bend)


@subroutine
def fill_from_points(points: Points, first: int, noise: Noise, scratch: Grid, log_weights: Grid) -> None:
    """The next round, whose first point has this number. `scratch` has two rows of strips."""
    as_written()
    table, scrambled, strips = points.table, points.scrambled, log_weights.size
    slope, bend, d = table[CONSTANTS, SLOPE], table[CONSTANTS, BEND], noise.chi.columns
    variates, slopes = part(scratch, 0, 1, strips), part(scratch, strips, 1, strips)
    for s in range(strips):
        log_weights[s], slopes[s] = zero_lanes(STRIP) + table[CONSTANTS, LOG_CONSTANT], zero_lanes(STRIP) + 1
    for k in range(points.first.rows):
        point, shift, lanes = to_bits(scrambled[_POINT, k]), scrambled[_SHIFT, k], to_bits(points.first[k])
        for s in range(strips):
            z, w, rest = _near_normal(lanes ^ point, slope, bend, shift)
            point ^= to_bits(scrambled[_IN_STRIP + lowest_set_bit((first >> _IN_STRIP) + s + 1), k])
            variates[s] = z
            slopes[s] *= rest
            log_weights[s] += fma(z * z, 0.0 if k < d else -0.5, w)
        scrambled[_POINT, k] = from_bits(point)
        if k < d:
            _to_chis(variates, table[CENTRE, k], table[SPREAD, k], table[POWER, k], log_weights)
        out, column = (noise.chi, k) if k < d else (noise.normals, k - d)
        vectors = seen_as(variates, zero_lanes(LANES))
        for group in range(out.rows):
            out[group, column] = vectors[group]
        if k & 255 == 255 or k == points.first.rows - 1:  # before the product can overflow
            for s in range(strips):
                log_weights[s], slopes[s] = log_weights[s] + log(slopes[s]), zero_lanes(STRIP) + 1


@inline
def _to_chis(variates: Grid, centre: float, spread: float, power: float, log_weights: Grid) -> None:
    """The root has the density root^(power centre) exp(-centre root^power), where it is positive."""
    size = np.sqrt(2 * centre)
    for s in range(variates.size):
        root = fma(variates[s], spread, 1.0)
        is_inside = root > 0.0
        root = where(is_inside, root, 1.0)
        log_ratio = log(root) * power
        half = root * sqrt(root) if power == 3 else exp(0.5 * log_ratio)
        variates[s] = half * size
        log_weights[s] = where(
            is_inside, fma(fma(-half, half, 1.0) + log_ratio, centre, log_weights[s]), -np.inf
        )
