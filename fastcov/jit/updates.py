"""Cholesky factors, running scatter matrices and posterior updates."""

import math

import numpy as np

from .._kernels.base.compilation import embeddable, inline
from .._kernels.linalg.in_place import (
    copy_lower,
    draw_factor,
    factorise,
    invert_factor,
    is_finite,
    square_factor,
)
from .._kernels.random.stream import Source, chi, is_source, open_source
from .status import (
    BAD_NUMBER,
    BAD_OVERLAP,
    BAD_SHAPE,
    BAD_STATE,
    NOT_POSITIVE_DEFINITE,
    OK,
    all_between,
    has_shape,
    is_between,
    length,
    matrix_status,
    overlaps,
    overlaps_partly,
    require_output,
    result_status,
)


@embeddable
def cholesky(matrix: np.ndarray, out: np.ndarray) -> int:
    """Write the lower Cholesky factor to `out`, which may be `matrix` itself, and return the status."""
    status = matrix_status(matrix, out)
    if status != OK:
        return status
    if overlaps_partly(out, matrix):
        return BAD_OVERLAP
    copy_lower(matrix, out)
    return OK if factorise(out) else NOT_POSITIVE_DEFINITE


@inline
def _row_status(scatter: np.ndarray, row: np.ndarray, weight: float) -> int:
    require_output(scatter)
    if not has_shape(scatter, length(row)):
        return BAD_SHAPE
    if overlaps(scatter, row):
        return BAD_OVERLAP
    return OK if all_between(-math.inf, row) and is_between(-math.inf, weight) else BAD_NUMBER


@embeddable
def scatter_update(scatter: np.ndarray, row: np.ndarray, weight: float = 1.0) -> int:
    """Add ``weight * row row'`` to a scatter about zero, in place, and return the status."""
    status = _row_status(scatter, row, weight)
    if status != OK:
        return status
    for i in range(len(row)):
        for j in range(len(row)):
            scatter[i, j] += weight * (np.float64(row[i]) * row[j])
    return result_status(is_finite(scatter))


@embeddable
def scatter_update_about_mean(
    scatter: np.ndarray, mean: np.ndarray, n: float, row: np.ndarray, weight: float = 1.0
) -> tuple[float, int]:
    """Add a row to the mean of n rows and to their scatter about it, in place. Returns (new n, status)."""
    require_output(mean)
    total = np.float64(n) + weight
    status = _row_status(scatter, row, weight) if length(mean) == length(row) else BAD_SHAPE
    if status != OK:
        return np.float64(n), status
    if not (n >= 0 and is_between(0, total)):
        return np.float64(n), BAD_NUMBER
    if overlaps(mean, scatter) | overlaps_partly(mean, row):
        return np.float64(n), BAD_OVERLAP
    share = weight * (n / total)
    for i in range(len(row)):
        for j in range(len(row)):
            scatter[i, j] += share * ((row[i] - mean[i]) * (row[j] - mean[j]))
    for i in range(len(row)):
        mean[i] += weight / total * (row[i] - mean[i])
    return total, result_status(is_finite(scatter) and all_between(-math.inf, mean))


@embeddable
def conjugate_update(
    df: float, scale: np.ndarray, scatter: np.ndarray, n: float, out: np.ndarray
) -> tuple[float, int]:
    """Update the prior InverseWishart(df, scale) with the scatter of n rows about a known mean.

    Writes the Cholesky factor of the posterior's scale to `out`, which may be `scale` or `scatter` itself,
    and returns (posterior df, status).

    Parameters
    ----------
    df, scale : float, and ndarray of shape (d, d)
        The prior. Independence Jeffreys is df = 0 with a scale of zeros.
    """
    status = matrix_status(scale, out) or matrix_status(scatter, out)
    if status != OK:
        return math.nan, status
    if not (n >= 0 and is_between(len(out) - 1, np.float64(df) + n)):
        return math.nan, BAD_NUMBER
    if overlaps_partly(out, scale) | overlaps_partly(out, scatter):
        return math.nan, BAD_OVERLAP
    for i in range(len(out)):
        for j in range(i + 1):
            out[i, j] = np.float64(scale[i, j]) + scatter[i, j]
    return np.float64(df) + n, OK if factorise(out) else NOT_POSITIVE_DEFINITE


@embeddable
def gibbs_sweep(
    state: Source,
    scatter: np.ndarray,
    n: float,
    df: float,
    scale: np.ndarray,
    a: np.ndarray,
    out: np.ndarray,
    work: np.ndarray,
) -> int:
    """One sweep under HuangWand(df, scale), for the scatter of n rows about a known mean.

    Draws the covariance given `a` into `out`, which may be `scatter` itself, and returns the status.

    Parameters
    ----------
    df, scale : float, and ndarray of shape (d,)
        The positive parameters of each half-t standard deviation.
    a : float64 ndarray, shape (d,)
        The chain's state, which is then drawn anew in place. ``1 / scale**2`` is a good start.
    """
    require_output(a)
    require_output(work)
    d, source = len(out), open_source(state)
    sizes_agree = length(a) == length(scale) == d and has_shape(work, d)
    status = matrix_status(scatter, out) if sizes_agree else BAD_SHAPE
    if status != OK:
        return status
    if not (0 <= n < math.inf and is_between(0, df) and all_between(0, scale) and all_between(0, a)):
        return BAD_NUMBER
    if not is_source(state):
        return BAD_STATE
    if (
        (overlaps_partly(out, scatter) | overlaps(out, scale) | overlaps(out, state))
        | (overlaps(work, scatter) | overlaps(work, scale) | overlaps(work, state))
        | (overlaps(a, scatter) | overlaps(a, scale) | overlaps(a, state))
        | (overlaps(out, work) | overlaps(out, a) | overlaps(work, a))
    ):
        return BAD_OVERLAP
    copy_lower(scatter, work)
    for k in range(d):
        work[k, k] += 2 * df / a[k]
    if not factorise(work):
        return NOT_POSITIVE_DEFINITE
    draw_factor(source, np.float64(df) + d + n - 1, work, True, out)
    copy_lower(out, work)
    invert_factor(work)
    for k in range(d):
        precision = 0.0
        for i in range(k, d):
            precision += work[i, k] ** 2
        a[k] = 2 * (df * precision + 1 / np.float64(scale[k]) ** 2) / chi(source, np.float64(df) + d) ** 2
    square_factor(out)
    return result_status(is_finite(out) and all_between(0, a))
