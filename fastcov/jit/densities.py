"""Log densities. Each returns (value, status), and overwrites `work`, a separate (d, d) float64 array."""

import math

import numpy as np

from .._kernels.base.compilation import embeddable, inline
from .._kernels.linalg.in_place import (
    copy_lower,
    factorise,
    invert_factor,
    log_det,
    product_norm_squared,
    trace_of_solve,
)
from .status import (
    BAD_NUMBER,
    BAD_OVERLAP,
    BAD_SHAPE,
    OK,
    all_between,
    factor_status,
    has_shape,
    length,
    matrix_status,
    overlaps,
    parameter_status,
    require_output,
    result_status,
)

_LOG_TWO_PI = math.log(2 * math.pi)


@inline
def _logpdf(
    x: np.ndarray, df: float, scale: np.ndarray, inverse: bool, work: np.ndarray
) -> tuple[float, int]:
    d = len(work)
    status = matrix_status(x, work) or parameter_status(df, scale, d)
    if status != OK:
        return math.nan, status
    if overlaps(work, x) | overlaps(work, scale):
        return math.nan, BAD_OVERLAP
    copy_lower(x, work)
    if not factorise(work):
        return -math.inf, OK
    of_x = log_det(work)
    if inverse:
        invert_factor(work)
        density = df * (log_det(scale) - of_x) - product_norm_squared(work, scale)
    else:
        density = df * (of_x - log_det(scale)) - trace_of_solve(scale, x, work)
    density = (density - (d + 1) * of_x - df * d * math.log(2)) / 2 - d * (d - 1) / 4 * math.log(math.pi)
    for j in range(d):
        density -= math.lgamma((df - j) / 2)
    return density, result_status(math.isfinite(density))


@embeddable
def invwishart_logpdf(
    x: np.ndarray, df: float, scale_cholesky: np.ndarray, work: np.ndarray
) -> tuple[float, int]:
    """The inverse-Wishart log density at x, as (value, status); -inf unless x is positive definite."""
    return _logpdf(x, np.float64(df), scale_cholesky, True, work)


@embeddable
def wishart_logpdf(
    x: np.ndarray, df: float, scale_cholesky: np.ndarray, work: np.ndarray
) -> tuple[float, int]:
    """The Wishart log density at x, as (value, status); -inf unless x is positive definite."""
    return _logpdf(x, np.float64(df), scale_cholesky, False, work)


@embeddable
def log_likelihood(
    scatter: np.ndarray, n: float, covariance_cholesky: np.ndarray, work: np.ndarray
) -> tuple[float, int]:
    """The log density of n Gaussian rows, from their scatter about the mean, as (value, status)."""
    status = matrix_status(scatter, work) or factor_status(covariance_cholesky, len(work))
    if status != OK:
        return math.nan, status
    if not 0 <= n < math.inf:
        return math.nan, BAD_NUMBER
    if overlaps(work, scatter) | overlaps(work, covariance_cholesky):
        return math.nan, BAD_OVERLAP
    constant = n * (len(work) * _LOG_TWO_PI + log_det(covariance_cholesky))
    total = constant + trace_of_solve(covariance_cholesky, scatter, work)
    return -total / 2, result_status(math.isfinite(total))


@embeddable
def multivariate_normal_logpdf(
    y: np.ndarray, mean: np.ndarray, covariance_cholesky: np.ndarray, work: np.ndarray
) -> tuple[float, int]:
    """The log density of N(mean, L L') at y, as (value, status)."""
    require_output(work)
    d = length(y)
    status = factor_status(covariance_cholesky, d) if length(mean) == d and has_shape(work, d) else BAD_SHAPE
    if status != OK:
        return math.nan, status
    if not (all_between(-math.inf, y) and all_between(-math.inf, mean)):
        return math.nan, BAD_NUMBER
    if overlaps(work, y) | overlaps(work, mean) | overlaps(work, covariance_cholesky):
        return math.nan, BAD_OVERLAP
    total = d * _LOG_TWO_PI + log_det(covariance_cholesky)
    for i in range(d):
        rest = np.float64(y[i]) - mean[i]
        for j in range(i):
            rest -= covariance_cholesky[i, j] * work[0, j]
        work[0, i] = rest / covariance_cholesky[i, i]
        total += work[0, i] ** 2
    return -total / 2, result_status(math.isfinite(total))
