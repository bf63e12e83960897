"""Wishart and inverse-Wishart log densities of many matrices."""

import functools
from typing import Any

import numpy as np

from . import pair
from .bartlett import group_width
from .blocks import BlockKernel
from .compilation import as_written, glue, inline
from .elementary import log
from .memory import Grid, grid_of, new_arena, part, release, seen_as, zeros
from .simd import LANES, Mask, Real, absolute, false_lanes, fma, spread_like, sqrt, where, zero_lanes
from .transfer import entry_places, load, load_matrices, store
from .triangular import cholesky, multiply, row_norm_squared, solve, square

# Bound for each kernel by `density_kernel`.
_WIDTH = LANES
_log_det_and_trace: Any = None


def density_kernel(d: int) -> BlockKernel:
    """A block is one group of matrices."""
    return _kernel(group_width(d), _of_pairs if d == 2 else _of_matrices)


@functools.cache
def _kernel(width: int, log_det_and_trace: Any) -> BlockKernel:
    return BlockKernel(_log_densities, _WIDTH=width, _log_det_and_trace=log_det_and_trace)


def _log_densities(
    first: int,
    last: int,
    terms: np.ndarray,
    factors: np.ndarray,
    inverse: bool,
    tolerance: float,
    points: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[k] = terms[k, 0] + terms[k, 1] log|x| - trace / 2, with every input counted cyclically.

    With x = X'X the k-th point and F = factors[k], the trace is |F X^-1|^2 if `inverse`, and else |X F|^2.
    It is -inf where x is not positive definite, and NaN where x is not finite or not symmetric.
    """
    as_written()
    arena, zero = new_arena(), zero_lanes(_WIDTH)
    d = factors.shape[1]
    point, factor = square(arena, d, zero), square(arena, d, zero)
    work = square(arena, d, zero), square(arena, d, zero), square(arena, d, zero), square(arena, d, zero)
    term, result, sizes = zeros(arena, 1, 2, zero), zeros(arena, 1, 1, zero), zeros(arena, 1, d, zero)
    places = entry_places(arena, point, d, False)
    for start in range(first * _WIDTH, last * _WIDTH, _WIDTH):
        load_matrices(grid_of(points), start, d, places, point)
        if terms.shape[0] > 1 or start == first * _WIDTH:
            load(grid_of(terms), start, 1, 2, term)
            load(grid_of(factors), start, 1, d, factor)
        log_det, trace, last_pivot = _log_det_and_trace(point, factor, d, inverse, work)
        density = fma(term[1], log_det, fma(-0.5, trace, term[0]))
        density = where((last_pivot > 0.0) & (density > -np.inf), density, -np.inf)
        result[0] = where(_is_symmetric(point, tolerance, sizes), density, np.nan)
        if start + _WIDTH <= out.size:
            seen_as(part(grid_of(out), start, 1, _WIDTH), zero)[0] = result[0]
        else:
            store(result, grid_of(out), start, 1)
    release(arena)


@inline
def _of_pairs(
    point: Grid, factor: Grid, d: int, inverse: bool, work: tuple[Grid, ...]
) -> tuple[Real, Real, Real]:
    root, identity = pair.cholesky(pair.load(point)), pair.load(work[0])
    if inverse:
        norms = pair.row_norms_squared(pair.multiply(pair.load(factor), pair.solve(root, identity)))
    else:
        norms = pair.row_norms_squared(pair.multiply(root, pair.load(factor)))
    return 2.0 * log(root[0] * root[2]), norms[0] + norms[1], root[0] * root[2]


@glue
def _of_matrices(
    point: Grid, factor: Grid, d: int, inverse: bool, work: tuple[Grid, ...]
) -> tuple[Real, Real, Real]:
    identity, root, inverse_root, product = work
    cholesky(point, d, root)
    if inverse:
        solve(root, identity, d, inverse_root)
        multiply(factor, inverse_root, d, product)
    else:
        multiply(root, factor, d, product)
    log_det = trace = spread_like(0.0, root[0])
    for i in range(d):
        log_det += 2.0 * log(root[i, i])
        trace += row_norm_squared(product, i, d)
    return log_det, trace, root[d - 1, d - 1]


@inline
def _is_symmetric(matrix: Grid, tolerance: float, sizes: Grid) -> Mask:
    """And finite. Most matrices are symmetric to the bit, which needs no square roots to see."""
    gaps = spread_like(0.0, matrix[0])
    for i in range(sizes.size):
        for j in range(i + 1):
            gaps += absolute(matrix[i, j] - matrix[j, i])
    if not false_lanes(gaps <= 0.0):
        return gaps <= 0.0
    symmetric = gaps < np.inf
    for i in range(sizes.size):
        sizes[i] = sqrt(tolerance * absolute(matrix[i, i]))
        for j in range(i + 1):
            symmetric &= absolute(matrix[i, j] - matrix[j, i]) <= sizes[i] * sizes[j]
    return symmetric
