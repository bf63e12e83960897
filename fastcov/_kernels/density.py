"""Wishart and inverse-Wishart log densities of many matrices."""

import functools

import numpy as np

from .bartlett import group_width
from .compilation import BlockKernel, as_written, subroutine
from .elementary import log
from .memory import Grid, grid_of, new_arena, release, zeros
from .simd import LANES, Mask, absolute, fma, sqrt, where, zero_lanes
from .transfer import entry_places, load, load_matrices, store
from .triangular import cholesky, multiply, row_norm_squared, solve, square

_WIDTH = LANES  # bound for each kernel


def density_kernel(d: int) -> BlockKernel:
    """A block is one group of matrices."""
    return _kernel(group_width(d))


@functools.cache
def _kernel(width: int) -> BlockKernel:
    return BlockKernel(_log_densities, _WIDTH=width)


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
    point, root, factor = square(arena, d, zero), square(arena, d, zero), square(arena, d, zero)
    identity, inverse_root, product = square(arena, d, zero), square(arena, d, zero), square(arena, d, zero)
    term, result, sizes = zeros(arena, 1, 2, zero), zeros(arena, 1, 1, zero), zeros(arena, 1, d, zero)
    places = entry_places(arena, point, d, False)
    for start in range(first * _WIDTH, last * _WIDTH, _WIDTH):
        load_matrices(grid_of(points), start, d, places, point)
        if terms.shape[0] > 1 or start == first * _WIDTH:
            load(grid_of(terms), start, 1, 2, term)
            load(grid_of(factors), start, 1, d, factor)
        cholesky(point, d, root)
        if inverse:
            solve(root, identity, d, inverse_root)
            multiply(factor, inverse_root, d, product)
        else:
            multiply(root, factor, d, product)
        density = term[0]
        for i in range(d):
            density += fma(2.0 * term[1], log(root[i, i]), -0.5 * row_norm_squared(product, i, d))
        density = where((root[d - 1, d - 1] > 0.0) & (density > -np.inf), density, -np.inf)
        result[0] = where(_is_symmetric(point, tolerance, sizes), density, np.nan)
        store(result, grid_of(out), start, 1)
    release(arena)


@subroutine
def _is_symmetric(matrix: Grid, tolerance: float, sizes: Grid) -> Mask:
    as_written()
    symmetric = absolute(matrix[0]) < np.inf
    for i in range(sizes.size):
        sizes[i] = sqrt(tolerance * absolute(matrix[i, i]))
        for j in range(i + 1):
            symmetric &= absolute(matrix[i, j] - matrix[j, i]) <= sizes[i] * sizes[j]
    return symmetric
