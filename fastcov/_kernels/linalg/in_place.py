"""Linear algebra on one ordinary array, in place, for callers who cannot afford a workspace.

Factors here are lower triangular, as NumPy's are. The tiles of `triangular` need padded copies.
"""

import math

import numpy as np

from ..base.compilation import as_written, inline, subroutine
from ..base.simd import fma
from ..random.bartlett import diagonal_df
from ..random.stream import Source, chi, normal


@inline
def is_factor(matrix: np.ndarray) -> bool:
    """Finite and lower triangular with a positive diagonal: not the matrix itself, nor an upper factor."""
    if len(matrix) == 2:
        is_bounded = abs(matrix[0, 0]) + abs(matrix[1, 0]) + abs(matrix[1, 1]) < math.inf
        return is_bounded & (matrix[0, 0] > 0) & (matrix[1, 1] > 0) & (matrix[0, 1] == 0)
    return _is_larger_factor(matrix)


@subroutine
def _is_larger_factor(matrix: np.ndarray) -> bool:
    """Zero times inf or NaN is NaN, so one comparison does for an entry and its mirror image."""
    as_written()
    for i in range(len(matrix)):
        if not 0 < matrix[i, i] < math.inf:
            return False
        for j in range(i):
            if fma(matrix[i, j], 0.0, matrix[j, i]) != 0:
                return False
    return len(matrix) > 0


@subroutine
def is_symmetric(matrix: np.ndarray, tolerance: float) -> bool:
    """And finite."""
    as_written()
    is_valid = True
    for i in range(len(matrix)):
        for j in range(i + 1):
            gap = abs(matrix[i, j] - matrix[j, i])
            if gap != 0:
                is_valid &= gap <= tolerance * math.sqrt(abs(matrix[i, i])) * math.sqrt(abs(matrix[j, j]))
    return is_valid


@inline
def is_finite(matrix: np.ndarray) -> bool:
    if len(matrix) == 2:  # zero times inf or NaN is NaN
        return 0.0 * matrix[0, 0] + 0.0 * matrix[0, 1] + 0.0 * matrix[1, 0] + 0.0 * matrix[1, 1] == 0
    is_valid = True
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            is_valid &= abs(matrix[i, j]) < math.inf
    return is_valid


@subroutine
def copy_lower(matrix: np.ndarray, out: np.ndarray) -> None:
    as_written()
    for i in range(len(matrix)):
        for j in range(i + 1):
            out[i, j] = matrix[i, j]


@subroutine
def factorise(matrix: np.ndarray) -> bool:
    """Replace a matrix, given by its lower triangle, with its Cholesky factor, if it is positive definite."""
    as_written()
    for i in range(len(matrix)):
        rounding = len(matrix) * 2.0**-52 * matrix[i, i]
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest = fma(-matrix[i, k], matrix[j, k], rest)
            if j < i:
                matrix[i, j], matrix[j, i] = rest / matrix[j, j], 0.0
            elif rest > abs(rounding):
                matrix[i, i] = math.sqrt(rest)
            else:
                return False
    return True


@subroutine
def invert_factor(factor: np.ndarray) -> None:
    as_written()
    for i in range(len(factor)):
        factor[i, i] = 1.0 / factor[i, i]
        for j in range(i):
            total = 0.0
            for k in range(j, i):
                total = fma(factor[i, k], factor[k, j], total)
            factor[i, j] = -total * factor[i, i]


@subroutine
def log_det(factor: np.ndarray) -> float:
    as_written()
    total = 0.0
    for i in range(len(factor)):
        total += 2 * math.log(np.float64(factor[i, i]))
    return total


@subroutine
def trace_of_solve(factor: np.ndarray, matrix: np.ndarray, work: np.ndarray) -> float:
    """tr((L L')^-1 matrix)."""
    as_written()
    copy_lower(factor, work)
    invert_factor(work)
    total = 0.0
    for k in range(len(work)):
        for i in range(k + 1):
            for j in range(k + 1):
                total = fma(work[k, i] * matrix[i, j], work[k, j], total)
    return total


@subroutine
def product_norm_squared(left: np.ndarray, right: np.ndarray) -> float:
    as_written()
    total = 0.0
    for i in range(len(left)):
        for j in range(i + 1):
            entry = 0.0
            for k in range(j, i + 1):
                entry = fma(left[i, k], right[k, j], entry)
            total = fma(entry, entry, total)
    return total


@subroutine
def draw_factor(source: Source, df: float, scale: np.ndarray, inverse: bool, out: np.ndarray) -> None:
    """The factor of a draw: that of the scale times the transpose of `bartlett`'s U, or of its inverse.

    Each row of U touches one column of the result, so U is used as it is drawn and never stored.
    """
    as_written()
    d = len(out)
    copy_lower(scale, out)
    for step in range(d):
        j = d - 1 - step if inverse else step
        pivot = chi(source, diagonal_df(df, d, j, inverse))
        if not inverse:
            for i in range(j, d):
                out[i, j] *= pivot
        for k in range(j + 1, d):
            z = normal(source)  # its sign does not matter
            for i in range(k, d):
                out[i, j] = fma(z, out[i, k], out[i, j])
            out[j, k] = 0.0
        if inverse:
            for i in range(j, d):
                out[i, j] /= pivot


@subroutine
def square_factor(factor: np.ndarray) -> None:
    """Replace L with L L'. Working from the last entry back, none is overwritten while it is needed."""
    as_written()
    for i in range(len(factor) - 1, -1, -1):
        for j in range(i, -1, -1):
            total = 0.0
            for k in range(j + 1):
                total = fma(factor[i, k], factor[j, k], total)
            factor[i, j] = factor[j, i] = total
