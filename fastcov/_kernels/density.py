"""Wishart and inverse-Wishart log densities of many matrices."""

import functools
from typing import Any, NamedTuple

import numpy as np

from . import pair, unrolled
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

# What is found of a group. The gaps are those from the transpose, and not finite unless the entries are.
_LOG_DET, _TRACE, _LAST_PIVOT, _GAPS = range(4)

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
    sizes: Grid
    point: Grid
    places: Grid
    work: tuple[Grid, Grid, Grid, Grid]


def density_kernel(d: int) -> BlockKernel:
    """A block is one group of matrices."""
    if d > 2 and unrolled.is_small(d):
        return _kernel(LANES, traced(_measure_small, d))
    return _kernel(group_width(d), None if d == 2 else _measure_matrices)


@functools.cache
def _kernel(width: int, measure: Any) -> BlockKernel:
    evaluate = subroutine(bind(_of_groups, _measure=measure)) if measure else _of_pairs
    return BlockKernel(_log_densities, _WIDTH=width, _evaluate=evaluate)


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
    scratch = _Scratch(zeros(arena, 1, 4, zero), zeros(arena, 1, d, zero), point, places, work)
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


@inline
def _combine(terms: Grid, log_det: Real, trace: Real, last_pivot: Real, is_symmetric: Mask) -> Real:
    value = fma(terms[1], log_det, fma(-0.5, trace, terms[0]))
    return where(is_symmetric, where((last_pivot > 0.0) & (value > -np.inf), value, -np.inf), np.nan)


@subroutine
def _of_pairs(density: _Density, points: Grid, scratch: _Scratch, out: Grid) -> np.uint64:
    """Fill `out` from whole groups of points. The result is nonzero if any gave NaN.

    X is diag(a, pivot)^(1/2) times the unit triangle of `slope`, so most points need no square root.
    """
    as_written()
    (top, corner, bottom), faults = pair.load(density.factor), np.uint64(0)
    for group in range(out.size):
        for line in range(4):
            prefetch(points, 4 * (LANES * group + _ROWS_AHEAD // 2) + line * LANES)
        a, b, mirrored, c = load_across_rows(points, LANES * group, 0)
        slope, gap = b / a, absolute(b - mirrored)
        pivot = fma(-b, slope, c)
        det, power, is_symmetric = a * pivot, zero_lanes(LANES) + 1.0, gap <= 0.0
        is_in_range = (det > 1e-300) & (det < 1e300)
        if false_lanes(is_symmetric & is_in_range):
            first, last = sqrt(absolute(a)), sqrt(absolute(c))
            is_symmetric = (gap <= density.tolerance * first * last) & (first + last < np.inf)
            faults |= false_lanes(is_symmetric)
            det, power = where(is_in_range, det, first * sqrt(pivot)), where(is_in_range, 1.0, 2.0)
        if density.inverse:
            rest, weight = fma(-slope, top, corner), 1.0 / pivot
            trace = fma(rest * weight, rest, fma(bottom * bottom, weight, top * top / a))
        else:
            rest = fma(slope, bottom, corner)
            trace = fma(rest * a, rest, fma(bottom * pivot, bottom, top * a * top))
        out[group] = _combine(density.terms, power * log(det), trace, at_most(pivot, a), is_symmetric)
    return faults


def _of_groups(density: _Density, points: Grid, scratch: _Scratch, out: Grid) -> np.uint64:
    """As `_of_pairs`. Most points are symmetric to the bit, which needs no square roots to see."""
    as_written()
    faults, (found, sizes, point, places, _) = np.uint64(0), scratch
    for group in range(out.size):
        _measure(density, points, lanes_in(out) * group, scratch)
        is_symmetric = found[_GAPS] <= 0.0
        if false_lanes(is_symmetric):
            load_matrices(points, lanes_in(out) * group, sizes.size, places, point)
            is_symmetric = (found[_GAPS] < np.inf) & _is_near_transpose(point, density.tolerance, sizes)
            faults |= false_lanes(is_symmetric)
        out[group] = _combine(density.terms, found[_LOG_DET], found[_TRACE], found[_LAST_PIVOT], is_symmetric)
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
    root, factor = unrolled.cholesky(point), unrolled.load(density.factor, d)
    product = either(
        density.inverse, lambda: unrolled.divide(factor, root), lambda: unrolled.multiply(root, factor)
    )
    # The product of two pivots is always in range, so they can share a logarithm.
    twos = (root[i, i] * root[i + 1, i + 1] if i + 1 < d else root[i, i] for i in range(0, d, 2))
    found[_LOG_DET] = unrolled.total(call(log, x) for x in twos) * 2.0
    found[_TRACE] = unrolled.total(unrolled.row_norm_squared(product, i, d) for i in range(d))
    found[_LAST_PIVOT] = root[d - 1, d - 1]


@glue
def _measure_matrices(density: _Density, points: Grid, row: int, scratch: _Scratch) -> None:
    d, point, (identity, root, inverse_root, product) = scratch.sizes.size, scratch.point, scratch.work
    load_matrices(points, row, d, scratch.places, point)
    cholesky(point, d, root)
    if density.inverse:
        solve(root, identity, d, inverse_root)
        multiply(density.factor, inverse_root, d, product)
    else:
        multiply(root, density.factor, d, product)
    log_det = trace = gaps = spread_like(0.0, root[0])
    for i in range(d):
        log_det += 2.0 * log(root[i, i])
        trace += row_norm_squared(product, i, d)
        for j in range(i + 1):
            gaps += absolute(point[i, j] - point[j, i])
    scratch.found[_LOG_DET], scratch.found[_TRACE] = log_det, trace
    scratch.found[_LAST_PIVOT], scratch.found[_GAPS] = root[d - 1, d - 1], gaps
