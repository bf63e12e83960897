"""Wishart and inverse-Wishart log densities of many matrices."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from ..base.blocks import BlockKernel
from ..base.compilation import as_written, bind, glue, inline, subroutine
from ..base.elementary import log
from ..base.memory import (
    Grid,
    copy,
    grid_of,
    lanes_in,
    load_across_rows,
    new_arena,
    part,
    prefetch,
    release,
    seen_as,
    zeros,
)
from ..base.simd import (
    LANES,
    Mask,
    Real,
    absolute,
    at_most,
    false_lanes,
    fma,
    spread_like,
    sqrt,
    where,
    zero_lanes,
)
from ..base.tracing import Traced, call, either, traced, unpack
from ..random.bartlett import group_width
from . import unrolled
from .transfer import entry_places, load, load_matrices
from .triangular import cholesky, multiply, row_norm_squared, solve, square

_ROWS_AHEAD = 512  # over d
_GROUPS_IN_STRETCH = 16  # their logarithms are taken together, since one long formula would wait on itself

# What is found of a group: the determinant, or 0 if it has to come from the pivots; the trace; a number
# that is 0 if the matrix equals its transpose; and the d pivots.
_DET, _TRACE, _SKEW, _PIVOTS = range(4)

# Bound for each kernel by `density_kernel`.
_WIDTH = LANES
_evaluate: Any = None
_measure: Any = None


class _Density(NamedTuple):
    terms: Grid
    factor: Grid
    inverse: bool
    tolerance: float


class _Scratch(NamedTuple):
    found: Grid
    dets: Grid
    point: Grid
    places: Grid
    work: tuple[Grid, Grid, Grid, Grid]


def density_kernel(d: int) -> BlockKernel:
    """A block is one group of matrices."""
    return _kernel(group_width(d), traced(_measure_small, d) if unrolled.is_small(d) else _measure_matrices)


@functools.cache
def _kernel(width: int, measure: Any) -> BlockKernel:
    return BlockKernel(_log_densities, _WIDTH=width, _evaluate=subroutine(bind(_of_groups, _measure=measure)))


def _log_densities(
    first: int,
    last: int,
    terms: np.ndarray,
    factors: np.ndarray,
    inverse: bool,
    tolerance: float,
    points: np.ndarray,
    out: np.ndarray,
    has_nan: np.ndarray,
) -> None:
    """out[k] = terms[k, 0] + terms[k, 1] log|x| - trace / 2, with every input counted cyclically.

    With x = X'X the k-th point and F = factors[k], the trace is |F X^-1|^2 if `inverse`, and else |X F|^2.
    It is -inf where x is not positive definite. It is NaN, and has_nan[0] is set, where x is not finite or
    not symmetric.
    """
    as_written()
    arena, zero = new_arena(), zero_lanes(_WIDTH)
    d, rows, results = factors.shape[1], grid_of(points), grid_of(out)
    density = _Density(zeros(arena, 1, 2, zero), square(arena, d, zero), inverse, tolerance)
    point, tiled = square(arena, d, zero), unrolled.tiled_size(d)
    work = (
        square(arena, tiled, zero),
        square(arena, tiled, zero),
        square(arena, tiled, zero),
        square(arena, tiled, zero),
    )
    found, dets = zeros(arena, 1, _PIVOTS + d, zero), zeros(arena, 1, _GROUPS_IN_STRETCH, zero)
    scratch = _Scratch(found, dets, point, entry_places(arena, point, d, False), work)
    spare_rows, spare_results = zeros(arena, _WIDTH, d * d, 0.0), zeros(arena, 1, _WIDTH, 0.0)
    start, stop = first * _WIDTH, min(last * _WIDTH, out.size)
    while start < stop:
        if len(terms) > 1 or start == first * _WIDTH:
            load(grid_of(terms), start, 1, 2, density.terms)
            load(grid_of(factors), start, 1, d, density.factor)
        count = min(min(stop, rows.rows) - start, _WIDTH if len(terms) > 1 else stop) // _WIDTH * _WIDTH
        source, target = spare_rows, spare_results
        if count > 0:
            source, target = part(rows, start * d * d, count, d * d), part(results, start, 1, count)
        else:  # the points run out within this group, and start again
            for lane in range(_WIDTH):
                copy(rows, (start + lane) % rows.rows * d * d, d * d, spare_rows, lane * d * d)
        if _evaluate(density, source, scratch, seen_as(target, zero)):
            has_nan[0] = True
        if count <= 0:
            copy(spare_results, 0, min(_WIDTH, stop - start), results, start)
        start += target.size
    release(arena)


def _of_groups(density: _Density, points: Grid, scratch: _Scratch, out: Grid) -> np.uint64:
    """Fill `out` from whole groups of points. The result is nonzero if any gave NaN.

    Most points are symmetric to the bit and have a determinant in range, so they need no square root.
    """
    as_written()
    faults, found, dets = np.uint64(0), scratch.found, scratch.dets
    for start in range(0, out.size, dets.size):
        stop = min(start + dets.size, out.size)
        for group in range(start, stop):
            _measure(density, points, lanes_in(out) * group, scratch)
            value = fma(-0.5, found[_TRACE], density.terms[0])
            if false_lanes((found[_DET] > 0.0) & (found[_SKEW] <= 0.0) & (value > -np.inf)):
                value = _mend(density, points, lanes_in(out) * group, scratch, value)
                faults |= false_lanes(value <= np.inf)
            dets[group - start], out[group] = found[_DET], value
        for group in range(start, stop):
            out[group] = fma(density.terms[1], log(dets[group - start]), out[group])
    return faults


@subroutine
def _mend(density: _Density, points: Grid, row: int, scratch: _Scratch, value: Real) -> Real:
    """Lanes that have no determinant get their whole value, and a determinant of 1. Bad points get NaN."""
    as_written()
    found, _, point, places, _ = scratch
    pivots = part(found, _PIVOTS, 1, found.size - _PIVOTS)
    has_det, is_definite = found[_DET] > 0.0, pivots[0] > 0.0
    if false_lanes(has_det):
        of_roots = spread_like(0.0, value)  # the root of a subnormal pivot is a normal number
        for i in range(pivots.size):
            of_roots += log(sqrt(pivots[i]))
            is_definite &= (pivots[i] > 0.0) & (pivots[i] < np.inf)
        value = where(has_det, value, fma(density.terms[1], 2.0 * of_roots, value))
        found[_DET] = where(has_det, found[_DET], 1.0)
    value = where(is_definite & (value > -np.inf), value, -np.inf)
    if false_lanes(is_definite & (found[_SKEW] <= 0.0)):
        load_matrices(points, row, pivots.size, places, point)
        value = where(_is_finite_and_symmetric(point, density.tolerance, pivots), value, np.nan)
    return value


@inline
def _is_finite_and_symmetric(matrix: Grid, tolerance: float, sizes: Grid) -> Mask:
    as_written()
    is_valid = matrix[0] < np.inf
    for i in range(sizes.size):
        sizes[i] = sqrt(tolerance * absolute(matrix[i, i]))
        is_valid &= sizes[i] < np.inf
        for j in range(i):
            is_valid &= absolute(matrix[i, j] - matrix[j, i]) <= sizes[i] * sizes[j]
    return is_valid


def _measure_small(d: int, density: Traced, points: Traced, row: Traced, scratch: Traced) -> None:
    flat: list[Traced] = []
    rows = call(part, points, row * (d * d), LANES, d * d)  # whose stride is known at compile time
    for start in range(0, d * d, 4):
        k = min(start, d * d - 4)  # the last step overlaps the one before
        flat[k:] = unpack(call(load_across_rows, rows, 0, k))
    for line in range(d * d):
        call(prefetch, rows, _ROWS_AHEAD // d * d * d + line * LANES)
    found, point = scratch.found, {(i, j): flat[i * d + j] for i, j in unrolled.upper(d)}
    found[_SKEW] = unrolled.total(call(absolute, point[i, j] - flat[j * d + i]) for i, j in point if i < j)
    (pivots, unit), factor = unrolled.unit_cholesky(point), unrolled.load(density.factor, d)

    def trace(product: unrolled.Triangle, weights: list[Traced], axis: int) -> dict[int, Traced]:
        return {0: unrolled.dot((x * weights[place[axis]], x) for place, x in product.items())}

    found[_TRACE] = either(
        density.inverse,
        lambda: trace(unrolled.divide(factor, unit), [1.0 / pivot for pivot in pivots], 1),
        lambda: trace(unrolled.multiply(unit, factor), pivots, 0),
    )[0]
    for i, pivot in enumerate(pivots):
        found[_PIVOTS + i] = pivot
    least = functools.reduce(functools.partial(call, at_most), pivots)
    found[_DET] = call(_if_in_range, functools.reduce(operator.mul, pivots), least, unrolled.total(pivots))


@inline
def _if_in_range(det: Real, least_pivot: Real, sum_of_pivots: Real) -> Real:
    """Within these bounds, no product of a small matrix's pivots can overflow or lose digits."""
    return where((least_pivot > 1e-27) & (sum_of_pivots < 1e27), det, 0.0)


@glue
def _measure_matrices(density: _Density, points: Grid, row: int, scratch: _Scratch) -> None:
    found, _, point, places, (identity, root, inverse_root, product) = scratch
    d = found.size - _PIVOTS
    load_matrices(points, row, d, places, point)
    cholesky(point, d, root)
    if density.inverse:
        solve(root, identity, d, inverse_root)
        multiply(density.factor, inverse_root, d, product)
    else:
        multiply(root, density.factor, d, product)
    trace = skew = zero = spread_like(0.0, root[0])
    for i in range(d):
        found[_PIVOTS + i] = root[i, i] * root[i, i]
        trace += row_norm_squared(product, i, d)
        for j in range(i):
            skew += absolute(point[i, j] - point[j, i])
    found[_DET], found[_TRACE], found[_SKEW] = zero, trace, skew
