"""Streams and random draws."""

import functools
import math

import numpy as np

from .._kernels.base.compilation import embeddable, inline
from .._kernels.linalg import pair
from .._kernels.linalg.in_place import draw_factor, is_finite, square_factor
from .._kernels.random import stream as scalar
from .._kernels.random.bartlett import diagonal_df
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
    require_output(out)
    d, source = length(out), open_source(state)
    status = factor_status(covariance_cholesky, d) if length(mean) == d else BAD_SHAPE
    if status != OK:
        return status
    if not all_between(-math.inf, mean):
        return BAD_NUMBER
    if not is_source(state):
        return BAD_STATE
    if overlaps_partly(out, mean) | overlaps(out, covariance_cholesky) | overlaps(out, state):
        return BAD_OVERLAP
    for i in range(d):
        out[i] = mean[i]
    for j in range(d):
        z = scalar.normal(source)
        for i in range(j, d):
            out[i] += covariance_cholesky[i, j] * z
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
        first, last = scalar.two_chis(source, diagonal_df(df, 2, 0, inverse), diagonal_df(df, 2, 1, inverse))
        bartlett = first, scalar.normal(source), last
        upper = np.float64(scale[0, 0]), np.float64(scale[1, 0]), np.float64(scale[1, 1])
        x = pair.solve(bartlett, upper) if inverse else pair.multiply(bartlett, upper)
        top, below, bottom = pair.gram(x) if symmetric else x
        out[0, 0], out[0, 1], out[1, 0], out[1, 1] = top, below if symmetric else 0.0, below, bottom
        # A covariance is no larger than its diagonal.
        return result_status((top < math.inf) & (bottom < math.inf) & (symmetric | (abs(below) < math.inf)))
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
