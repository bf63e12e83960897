"""Streams and random draws."""

import functools
import math

import numpy as np

from .._kernels.base.compilation import embeddable, inline
from .._kernels.linalg import pair
from .._kernels.linalg.in_place import draw_factor, is_finite, square_factor
from .._kernels.random import stream as scalar
from .._kernels.random.bartlett import diagonal_df
from .._kernels.random.single import MOST_COLUMNS, MOST_UNROLLED, draw_by_rows, draw_unrolled
from .._kernels.random.stream import STREAM, Source, chi, is_source, open_source, seed_stream
from .status import (
    BAD_NUMBER,
    BAD_OVERLAP,
    BAD_SHAPE,
    BAD_STATE,
    OK,
    all_between,
    factor_status,
    has_shape,
    is_between,
    length,
    overlaps,
    overlaps_partly,
    parameter_status,
    require_output,
    result_status,
)


@functools.partial(embeddable, allocates=True)
def stream(seed: int, index: int) -> np.ndarray:
    """A new random stream, to pass as `state`. It is a small array, so it can be copied and pickled.

    Give each task its own, with the task's number as `index`; then results do not depend on the threads.
    """
    state = np.zeros(1, STREAM)
    reseed(state, seed, index)
    return state


@embeddable
def reseed(state: np.ndarray, seed: int, index: int) -> int:
    """Make a stream (not a Generator) equal ``stream(seed, index)``, in place, and return the status."""
    floats = open_source(state)
    if state.size != 1:
        return BAD_STATE
    # The shifts refuse floats, which would be truncated and so collide.
    seed_stream(floats, np.uint64(seed << 0), np.uint64(index << 0))
    return OK


@embeddable
def uniform(state: Source) -> float:
    """A uniform number in (0, 1]; NaN where other draws give `BAD_STATE`."""
    source = open_source(state)
    return scalar.uniform(source) if is_source(state) else math.nan


@embeddable
def normal(state: Source) -> float:
    """A standard normal number; NaN where other draws give `BAD_STATE`."""
    source = open_source(state)
    return scalar.normal(source) if is_source(state) else math.nan


@embeddable
def gamma(state: Source, shape: float) -> tuple[float, int]:
    """A gamma number of scale 1, as (value, status).

    Parameters
    ----------
    shape : float
        Positive.
    """
    source = open_source(state)
    if not is_source(state):
        return math.nan, BAD_STATE
    if not is_between(0, 2.0 * shape):
        return math.nan, BAD_NUMBER
    root = chi(source, 2.0 * shape)
    return 0.5 * root * root, OK


@inline
def _normal_status(state: Source, vector: np.ndarray, factor: np.ndarray, out: np.ndarray) -> int:
    require_output(out)
    status = factor_status(factor, len(out)) if length(vector) == length(out) else BAD_SHAPE
    if status != OK:
        return status
    if not all_between(-math.inf, vector):
        return BAD_NUMBER
    if not is_source(state):
        return BAD_STATE
    return BAD_OVERLAP if overlaps_partly(out, vector) | overlaps(out, factor) | overlaps(out, state) else OK


@embeddable
def multivariate_normal(
    state: Source, mean: np.ndarray, covariance_cholesky: np.ndarray, out: np.ndarray
) -> int:
    """Write a draw of N(mean, L L') to `out`, and return the status.

    Parameters
    ----------
    out : float64 ndarray, shape (d,)
        It may be `mean` itself.
    """
    d, source = len(out), open_source(state)
    status = _normal_status(state, mean, covariance_cholesky, out)
    if status != OK:
        return status
    for i in range(d):
        out[i] = mean[i]
    for j in range(d):
        z = scalar.normal(source)
        for i in range(j, d):
            out[i] += covariance_cholesky[i, j] * z
    return result_status(all_between(-math.inf, out))


@embeddable
def multivariate_normal_from_precision(
    state: Source, shift: np.ndarray, precision_cholesky: np.ndarray, out: np.ndarray
) -> int:
    """Write a draw of N(P^-1 shift, P^-1) to `out`, where P = L L', and return the status.

    That is the form in which a Gibbs sampler meets a normal conditional. Nothing is inverted.

    Parameters
    ----------
    shift : ndarray, shape (d,)
        The precision times the mean.
    precision_cholesky : ndarray, shape (d, d)
        L, the lower Cholesky factor of the precision.
    out : float64 ndarray, shape (d,)
        It may be `shift` itself.
    """
    d, source = len(out), open_source(state)
    status = _normal_status(state, shift, precision_cholesky, out)
    if status != OK:
        return status
    for i in range(d):
        rest = np.float64(shift[i])
        for k in range(i):
            rest -= precision_cholesky[i, k] * out[k]
        out[i] = rest / precision_cholesky[i, i]
    for i in range(d - 1, -1, -1):
        rest = out[i] + scalar.normal(source)
        for k in range(d - 1, i, -1):
            rest -= precision_cholesky[k, i] * out[k]
        out[i] = rest / precision_cholesky[i, i]
    return result_status(all_between(-math.inf, out))


@inline
def _draw(
    state: Source, df: float, scale: np.ndarray, inverse: bool, symmetric: bool, out: np.ndarray
) -> int:
    require_output(out)
    d, source = len(out), open_source(state)
    status = parameter_status(df, scale, d) if has_shape(out, d) else BAD_SHAPE
    if status != OK:
        return status
    if not is_source(state):
        return BAD_STATE
    if overlaps_partly(out, scale) | overlaps(out, state):
        return BAD_OVERLAP
    if d == 2:
        bartlett = scalar.bartlett_pair(
            source, diagonal_df(df, 2, 0, inverse), diagonal_df(df, 2, 1, inverse)
        )
        upper = np.float64(scale[0, 0]), np.float64(scale[1, 0]), np.float64(scale[1, 1])
        x = pair.solve(bartlett, upper) if inverse else pair.multiply(bartlett, upper)
        top, below, bottom = pair.gram(x) if symmetric else x
        out[0, 0], out[0, 1], out[1, 0], out[1, 1] = top, below if symmetric else 0.0, below, bottom
        # A covariance is no larger than its diagonal.
        return result_status((top < math.inf) & (bottom < math.inf) & (symmetric | (abs(below) < math.inf)))
    if 2 < d <= MOST_UNROLLED:
        return result_status(draw_unrolled(source, df, scale, inverse, symmetric, out))
    if d <= MOST_COLUMNS:
        return result_status(draw_by_rows(source, df, scale, inverse, symmetric, out))
    draw_factor(source, df, scale, inverse, out)
    if symmetric:
        square_factor(out)
    return result_status(is_finite(out))


@embeddable
def invwishart(state: Source, df: float, scale_cholesky: np.ndarray, out: np.ndarray) -> int:
    """Write an inverse-Wishart draw to `out`, which may be `scale_cholesky` itself; return the status."""
    return _draw(state, np.float64(df), scale_cholesky, True, True, out)


@embeddable
def invwishart_cholesky(state: Source, df: float, scale_cholesky: np.ndarray, out: np.ndarray) -> int:
    """As `invwishart`, but write the lower Cholesky factor of its draw."""
    return _draw(state, np.float64(df), scale_cholesky, True, False, out)


@embeddable
def wishart(state: Source, df: float, scale_cholesky: np.ndarray, out: np.ndarray) -> int:
    """Write a Wishart draw to `out`, which may be `scale_cholesky` itself; return the status."""
    return _draw(state, np.float64(df), scale_cholesky, False, True, out)


@embeddable
def wishart_cholesky(state: Source, df: float, scale_cholesky: np.ndarray, out: np.ndarray) -> int:
    """As `wishart`, but write the lower Cholesky factor of its draw."""
    return _draw(state, np.float64(df), scale_cholesky, False, False, out)
