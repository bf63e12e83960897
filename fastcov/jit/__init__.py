"""Building blocks for your own ``@njit`` and ``prange`` loops. They can be called from Python too.

Nothing here raises at run time, and only `stream` allocates. Results go to `out`, and each function that can
fail returns a status, which is `OK` (0) or names the fault. `state` is a `stream` or a NumPy Generator.
Factors are lower triangular with zeros above the diagonal, as ``numpy.linalg.cholesky`` gives them.
An array that is written to shares no memory with another argument, unless its function says that it may.
"""

from .densities import invwishart_logpdf, log_likelihood, multivariate_normal_logpdf, wishart_logpdf
from .draws import (
    gamma,
    invwishart,
    invwishart_cholesky,
    multivariate_normal,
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
