"""The inverses of many positive definite matrices."""

import functools

import numpy as np

from ..base.blocks import BlockKernel
from ..base.compilation import as_written, subroutine
from ..base.memory import Grid, grid_of, new_arena, release
from ..base.simd import LANES, zero_lanes
from ..random.bartlett import group_width
from .transfer import entry_places, load_matrices, store_matrices
from .triangular import cholesky, gram, solve, square

_WIDTH = LANES  # bound for each kernel by `inversion_kernel`


def inversion_kernel(d: int) -> BlockKernel:
    """A block is one group of matrices."""
    return _kernel(group_width(d))


@functools.cache
def _kernel(width: int) -> BlockKernel:
    return BlockKernel(_invert, _WIDTH=width)


def _invert(first: int, last: int, matrices: np.ndarray, out: np.ndarray) -> None:
    """The inverse of one that is not positive definite is not finite.

    Factored in reverse order, a matrix is U U' with U upper triangular, so its inverse is a Gram matrix.
    """
    as_written()
    arena, zero, d = new_arena(), zero_lanes(_WIDTH), matrices.shape[1]
    matrix, turned, identity = square(arena, d, zero), square(arena, d, zero), square(arena, d, zero)
    root, factor, result = square(arena, d, zero), square(arena, d, zero), square(arena, d, zero)
    inward, outward = entry_places(arena, matrix, d, False), entry_places(arena, matrix, d, True)
    for start in range(first * _WIDTH, last * _WIDTH, _WIDTH):
        load_matrices(grid_of(matrices), start, d, inward, matrix)
        _turn(matrix, d, turned)
        cholesky(turned, d, root)
        _turn(root, d, turned)
        solve(turned, identity, d, factor)
        gram(factor, d, result)
        store_matrices(result, d, True, outward, grid_of(out), start)
    release(arena)


@subroutine
def _turn(matrix: Grid, d: int, out: Grid) -> None:
    """Reflect the upper triangle in the other diagonal."""
    as_written()
    for i in range(d):
        for j in range(i, d):
            out[i, j] = matrix[d - 1 - j, d - 1 - i]
