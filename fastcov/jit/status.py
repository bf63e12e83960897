"""Statuses, and the checks behind them. An exception would vanish inside ``prange``."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError

from .._checks import SYMMETRY_TOLERANCE
from .._kernels.base.compilation import by_type, inline
from .._kernels.base.overlap import collides, footprint
from .._kernels.linalg.in_place import is_factor, is_symmetric

OK, BAD_SHAPE, BAD_NUMBER, BAD_FACTOR, BAD_MATRIX, NOT_POSITIVE_DEFINITE = range(6)
NOT_FINITE, BAD_OVERLAP, BAD_STATE = range(6, 9)

_MEANINGS = {
    OK: "no fault",
    BAD_SHAPE: "the arrays do not all have the same size d",
    BAD_NUMBER: "a number is not finite or is out of range; df must exceed d - 1",
    BAD_FACTOR: "a Cholesky factor is not finite and lower triangular with a positive diagonal",
    BAD_MATRIX: "a matrix is not finite and symmetric",
    NOT_POSITIVE_DEFINITE: "a matrix is not positive definite",
    NOT_FINITE: "a result is beyond the range of float64, or was added to one that is not finite",
    BAD_OVERLAP: "an array that is written to shares memory with another argument, or with itself",
    BAD_STATE: "state is not exactly one stream, seeded by stream or reseed",
}


def explain(status: int) -> str:
    """What a status means, as a string. For use from Python.

    Parameters
    ----------
    status : int
        As a function of this module returned it.
    """
    return _MEANINGS[status]


@by_type
def require_output(array: Any) -> Any:
    """A compile-time check: writing to an array of another type would round the result in silence."""
    if not (isinstance(array, types.Array) and array.dtype == types.float64 and array.mutable):
        raise TypingError(f"an output of fastcov.jit must be a writable float64 array, not {array}")
    return lambda array: None


@by_type
def has_shape(matrix: Any, d: Any) -> Any:
    if not (isinstance(matrix, types.Array) and matrix.ndim == 2):
        raise TypingError(f"a matrix for fastcov.jit must be an array with two axes, not {matrix}")
    return lambda matrix, d: (matrix.shape[0] == d) & (matrix.shape[1] == d)


@by_type
def length(vector: Any) -> Any:
    if isinstance(vector, types.Array) and vector.ndim != 1:
        raise TypingError(f"a vector for fastcov.jit must have one axis, not {vector}")
    return lambda vector: len(vector)


@inline
def overlaps(out: np.ndarray, other: Any) -> bool:
    return collides(footprint(out), footprint(other), np.bool_(False))


@inline
def overlaps_partly(out: np.ndarray, other: Any) -> bool:
    """Shares memory with `other`, without being that very array."""
    return collides(footprint(out), footprint(other), np.bool_(True))


@inline
def result_status(is_finite: bool) -> int:
    return OK if is_finite else NOT_FINITE


@inline
def is_between(low: float, value: float) -> bool:
    """Between `low` and infinity, both excluded."""
    return (low < value) & (value < math.inf)


@inline
def all_between(low: float, vector: np.ndarray) -> bool:
    is_valid = True
    for i in range(len(vector)):
        is_valid &= is_between(low, vector[i])
    return is_valid


@inline
def factor_status(factor: np.ndarray, d: int) -> int:
    if not has_shape(factor, d):
        return BAD_SHAPE
    return OK if is_factor(factor) else BAD_FACTOR


@inline
def matrix_status(matrix: np.ndarray, out: np.ndarray) -> int:
    """Of a symmetric matrix, and of the output or workspace that goes with it."""
    require_output(out)
    if not (has_shape(matrix, len(out)) and has_shape(out, len(out))):
        return BAD_SHAPE
    return OK if is_symmetric(matrix, SYMMETRY_TOLERANCE) else BAD_MATRIX


@inline
def parameter_status(df: float, scale_cholesky: np.ndarray, d: int) -> int:
    status = factor_status(scale_cholesky, d)
    return BAD_NUMBER if status == OK and not is_between(d - 1, df) else status
