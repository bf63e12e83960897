"""One Wishart or inverse-Wishart draw, for a user's loop, from the lower factor of its scale.

Each function writes the draw or its lower factor, as `bartlett` describes, and gives whether that is finite.
"""

import itertools

import numpy as np

from ..base.compilation import as_written, inline, subroutine
from ..base.memory import Grid, on_stack, part, seen_as
from ..base.simd import LANES, fma, lane_numbers, lane_sum, to_real, where, zero_lanes
from ..base.tracing import Traced, call, either, traced
from ..linalg import unrolled
from .stream import Source, fill_chis, normals

MOST_UNROLLED, MOST_COLUMNS = 6, 32
_VECTORS = MOST_COLUMNS // LANES  # in a row


@inline
def _fill_factors(source: Source, df: float, d: int, first: int, inverse: bool, out: Grid) -> None:
    """A vector of the diagonal from `first` on: the chi variates, or if `inverse` their reciprocals."""
    places = to_real(lane_numbers()) + float(first)
    fill_chis(source, df - (float(d - 1) - places if inverse else places), min(LANES, d - first), out)
    if inverse:
        out[0] = 1.0 / out[0]


def _write_small(
    d: int, factors: Traced, z: Traced, scale: Traced, inverse: Traced, symmetric: Traced, out: Traced
) -> None:
    """It leaves in factors[0] a number that is zero if all is finite."""
    root, above = {(i, j): call(np.float64, scale[j, i]) for i, j in unrolled.upper(d)}, itertools.count()
    bartlett = {(i, j): factors[i] if i == j else z[next(above)] for i, j in root}
    factor = either(
        inverse,
        lambda: unrolled.solve(bartlett, root, {i: bartlett[i, i] for i in range(d)}),
        lambda: unrolled.multiply(bartlett, root),
    )
    x = either(symmetric, lambda: unrolled.gram(factor), lambda: factor)
    for (i, j), entry in x.items():
        out[i, j] = call(where, symmetric, entry, 0.0)
        out[j, i] = entry
    factors[0] = unrolled.total(unrolled.total(x[i, j] * 0.0 for j in range(i, d)) for i in range(d))


_write_3, _write_4, _write_5, _write_6 = (traced(_write_small, d) for d in range(3, MOST_UNROLLED + 1))


@subroutine
def draw_unrolled(
    source: Source, df: float, scale: np.ndarray, inverse: bool, symmetric: bool, out: np.ndarray
) -> bool:
    """From d = 3."""
    as_written()
    d, chis, spare = len(out), on_stack(1, 1), seen_as(on_stack(1, _VECTORS), 0.0)
    _fill_factors(source, df, d, 0, inverse, chis)
    factors, z = seen_as(chis, 0.0), normals(source, d * (d - 1) // 2, spare)
    if d == 3:
        _write_3(factors, z, scale, inverse, symmetric, out)
    elif d == 4:
        _write_4(factors, z, scale, inverse, symmetric, out)
    elif d == 5:
        _write_5(factors, z, scale, inverse, symmetric, out)
    else:
        _write_6(factors, z, scale, inverse, symmetric, out)
    return factors[0] == 0


@subroutine
def draw_by_rows(
    source: Source, df: float, scale: np.ndarray, inverse: bool, symmetric: bool, out: np.ndarray
) -> bool:
    """The lanes hold neighbouring columns."""
    as_written()
    d, zero, rows, work = len(out), zero_lanes(LANES), on_stack(MOST_COLUMNS, _VECTORS), on_stack(2, _VECTORS)
    x, chis, spare = seen_as(rows, 0.0), part(work, 0, 1, _VECTORS), seen_as(part(work, _VECTORS, 1, 1), 0.0)
    vectors = (d + LANES - 1) // LANES
    for i in range(d):
        rows[i, i // LANES] = rows[i, vectors - 1] = zero
        for j in range(i, d):
            x[i, j] = scale[np.uintp(j), np.uintp(i)]
    for v in range(vectors):
        _fill_factors(source, df, d, v * LANES, inverse, part(chis, v, 1, 1))
    for step in range(d):
        i = d - 1 - step if inverse else step
        z, factor = normals(source, d - 1 - i, spare), seen_as(chis, 0.0)[i]  # the signs of z do not matter
        for v in range(i // LANES, vectors):
            total = rows[i, v] if inverse else rows[i, v] * factor
            for k in range(min(d, LANES * (v + 1)) - 1, i, -1):
                total = fma(z[k - i - 1], rows[k, v], total)
            rows[i, v] = total * factor if inverse else total
    check = zero
    for i in range(d - 1, -1, -1):  # row i of the product needs no later row
        for v in range(vectors - 1, i // LANES - 1, -1):
            total = rows[i, v]
            if symmetric:
                total *= x[i, i]
                for k in range(i):
                    total = fma(x[k, i], rows[k, v], total)
                rows[i, v] = total
            check = fma(total, 0.0, check)
        for j in range(i, d):
            out[np.uintp(i), np.uintp(j)] = x[i, j] if symmetric else 0.0
            out[np.uintp(j), np.uintp(i)] = x[i, j]
    return lane_sum(check) == 0
