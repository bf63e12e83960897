"""Wishart and inverse-Wishart log densities of many matrices."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from . import unrolled
from .bartlett import group_width
from .blocks import BlockKernel
from .compilation import as_written, bind, glue, inline, subroutine
from .elementary import log
from .memory import (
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
from .simd import LANES, Mask, Real, absolute, at_most, false_lanes, fma, spread_like, sqrt, where, zero_lanes
from .tracing import Traced, call, either, traced, unpack
from .transfer import entry_places, load, load_matrices
from .triangular import cholesky, multiply, row_norm_squared, solve, square

_ROWS_AHEAD = 512  # over d

# What is found of a group: the determinant, or 0 if it has to come from the pivots; the trace; and the gaps
# from the transpose, which are not finite unless the entries are.
_DET, _TRACE, _GAPS = range(3)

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
    pivots: Grid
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
    places = entry_places(arena, point, d, False)
    scratch = _Scratch(zeros(arena, 1, 3, zero), zeros(arena, 1, d, zero), point, places, work)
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
    faults, (found, pivots, point, places, _) = np.uint64(0), scratch
    for group in range(out.size):
        _measure(density, points, lanes_in(out) * group, scratch)
        log_det, is_symmetric, is_definite = log(found[_DET]), found[_GAPS] <= 0.0, found[_DET] > 0.0
        if false_lanes(is_definite):
            of_roots, is_positive = spread_like(0.0, log_det), pivots[0] > 0.0
            for i in range(pivots.size):
                of_roots += log(sqrt(pivots[i]))
                is_positive &= pivots[i] > 0.0
            log_det, is_definite = where(is_definite, log_det, 2.0 * of_roots), is_positive
        if false_lanes(is_symmetric):
            load_matrices(points, lanes_in(out) * group, pivots.size, places, point)
            is_symmetric = (found[_GAPS] < np.inf) & _is_near_transpose(point, density.tolerance, pivots)
            faults |= false_lanes(is_symmetric)
        value = fma(density.terms[1], log_det, fma(-0.5, found[_TRACE], density.terms[0]))
        out[group] = where(is_symmetric, where(is_definite & (value > -np.inf), value, -np.inf), np.nan)
    return faults


@inline
def _is_near_transpose(matrix: Grid, tolerance: float, sizes: Grid) -> Mask:
    is_near = matrix[0] <= np.inf
    for i in range(sizes.size):
        sizes[i] = sqrt(tolerance * absolute(matrix[i, i]))
        for j in range(i):
            is_near &= absolute(matrix[i, j] - matrix[j, i]) <= sizes[i] * sizes[j]
    return is_near


def _measure_small(d: int, density: Traced, points: Traced, row: Traced, scratch: Traced) -> None:
    flat: list[Traced] = []
    for start in range(0, d * d, 4):
        k = min(start, d * d - 4)  # the last step overlaps the one before
        flat[k:] = unpack(call(load_across_rows, points, row, k))
    for line in range(d * d):
        call(prefetch, points, (row + _ROWS_AHEAD // d) * (d * d) + line * LANES)
    found, point = scratch.found, {(i, j): flat[i * d + j] for i, j in unrolled.upper(d)}
    found[_GAPS] = unrolled.total(call(absolute, point[i, j] - flat[j * d + i]) for i, j in point)
    (pivots, unit), factor = unrolled.unit_cholesky(point), unrolled.load(density.factor, d)

    def trace(product: unrolled.Triangle, weights: list[Traced], axis: int) -> dict[int, Traced]:
        return {0: unrolled.dot((x * weights[place[axis]], x) for place, x in product.items())}

    found[_TRACE] = either(
        density.inverse,
        lambda: trace(unrolled.divide(factor, unit), [1.0 / pivot for pivot in pivots], 1),
        lambda: trace(unrolled.multiply(unit, factor), pivots, 0),
    )[0]
    for i, pivot in enumerate(pivots):
        scratch.pivots[i] = pivot
    least = functools.reduce(functools.partial(call, at_most), pivots)
    found[_DET] = call(_if_in_range, functools.reduce(operator.mul, pivots), least, unrolled.total(pivots))


@inline
def _if_in_range(det: Real, least_pivot: Real, sum_of_pivots: Real) -> Real:
    """Within these bounds, no product of a small matrix's pivots can overflow or lose digits."""
    return where((least_pivot > 1e-27) & (sum_of_pivots < 1e27), det, 0.0)


@glue
def _measure_matrices(density: _Density, points: Grid, row: int, scratch: _Scratch) -> None:
    d, point, (identity, root, inverse_root, product) = scratch.pivots.size, scratch.point, scratch.work
    load_matrices(points, row, d, scratch.places, point)
    cholesky(point, d, root)
    if density.inverse:
        solve(root, identity, d, inverse_root)
        multiply(density.factor, inverse_root, d, product)
    else:
        multiply(root, density.factor, d, product)
    trace = gaps = zero = spread_like(0.0, root[0])
    for i in range(d):
        scratch.pivots[i] = root[i, i] * root[i, i]
        trace += row_norm_squared(product, i, d)
        for j in range(i + 1):
            gaps += absolute(point[i, j] - point[j, i])
    scratch.found[_DET], scratch.found[_TRACE], scratch.found[_GAPS] = zero, trace, gaps
