"""Building blocks for your own ``@njit`` and ``prange`` loops. They can be called from Python too.

Nothing here raises at run time, and only `stream` allocates. Each function that can fail returns a status,
which is `OK` (0) or names the fault. A wrong type or number of axes does not compile.

Parameters
----------
state : ndarray or numpy.random.Generator
    Exactly one `stream` or a Generator, which is advanced in place. Never share it between threads.
seed, index : int
    Each pair of 64-bit integers gives an independent stream.
df : float
    Degrees of freedom, above d - 1.
scale_cholesky, covariance_cholesky : ndarray, shape (d, d)
    A lower Cholesky factor, with zeros above the diagonal, as `numpy.linalg.cholesky` gives it.
x, matrix : ndarray, shape (d, d)
    A symmetric matrix.
mean : ndarray, shape (d,)
    The mean of the rows.
y, row : ndarray, shape (d,)
    One observation.
scatter : ndarray, shape (d, d)
    The sum of the rows' outer products, not divided by n.
n : float
    The number of rows in `scatter`.
weight : float
    How many times the row counts; -1 takes it out again.
out : float64 ndarray, shape (d, d)
    Gets the result. It shares no memory with another argument, unless the function says that it may.
work : float64 ndarray, shape (d, d)
    Scratch space, which shares no memory with another argument.
"""

from .densities import invwishart_logpdf, log_likelihood, multivariate_normal_logpdf, wishart_logpdf
from .draws import (
    gamma,
    invwishart,
    invwishart_cholesky,
    multivariate_normal,
    multivariate_normal_from_precision,
    normal,
    reseed,
    stream,
    uniform,
    wishart,
    wishart_cholesky,
)
from .status import (
    BAD_FACTOR,
    BAD_MATRIX,
    BAD_NUMBER,
    BAD_OVERLAP,
    BAD_SHAPE,
    BAD_STATE,
    NOT_FINITE,
    NOT_POSITIVE_DEFINITE,
    OK,
    explain,
)
from .updates import cholesky, conjugate_update, gibbs_sweep, scatter_update, scatter_update_about_mean

__all__ = [
    "BAD_FACTOR",
    "BAD_MATRIX",
    "BAD_NUMBER",
    "BAD_OVERLAP",
    "BAD_SHAPE",
    "BAD_STATE",
    "NOT_FINITE",
    "NOT_POSITIVE_DEFINITE",
    "OK",
    "cholesky",
    "conjugate_update",
    "explain",
    "gamma",
    "gibbs_sweep",
    "invwishart",
    "invwishart_cholesky",
    "invwishart_logpdf",
    "log_likelihood",
    "multivariate_normal",
    "multivariate_normal_from_precision",
    "multivariate_normal_logpdf",
    "normal",
    "reseed",
    "scatter_update",
    "scatter_update_about_mean",
    "stream",
    "uniform",
    "wishart",
    "wishart_cholesky",
    "wishart_logpdf",
]
