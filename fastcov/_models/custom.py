"""A prior that the user writes."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.ccallback import CFunc
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._integration import functions
from .._runtime.seeds import Seed, generator
from ..distributions.density import log_det_power
from .density import DensityPrior


class CustomPrior(DensityPrior):
    """Any prior, from its log density over the distinct entries of the covariance matrix.

    The density must include the Jacobian if you think of it in other terms. It may lack its constant, which
    then shifts the log evidence.

    Parameters
    ----------
    logpdf : callable
        From a (d, d) positive definite matrix to a float, which is -inf where the prior is zero. An
        ``@njit`` function is the fastest, and runs on all threads. NaN or an exception stops the fit.
    rvs : callable, optional
        ``rvs(size, rng)`` gives draws (size, d, d), for ``importance(..., proposal="prior")``. The search for
        the posterior's modes also starts from them, which finds a narrow one that nothing else would.
    vectorized : bool
        Whether `logpdf` takes a stack (m, d, d) and returns m values.
    """

    def __init__(
        self,
        logpdf: Callable[[np.ndarray], Any],
        *,
        rvs: Callable[[int, np.random.Generator], ArrayLike] | None = None,
        vectorized: bool = False,
    ) -> None:
        if isinstance(logpdf, CFunc):
            raise TypeError("logpdf must not be a numba cfunc, which hides exceptions; use @njit")
        for name, function in ("logpdf", logpdf), ("rvs", len if rvs is None else rvs):
            if not callable(function):
                raise TypeError(f"{name} must be a function, not {function!r}")
        self._logpdf, self._rvs, self._is_vectorized = logpdf, rvs, bool(vectorized)
        self._is_compiled = numba.extending.is_jitted(logpdf) and not vectorized

    def __repr__(self) -> str:
        return f"CustomPrior({getattr(self._logpdf, '__name__', self._logpdf)})"

    def logpdf(self, x: ArrayLike) -> Any:
        """The log density at matrices (..., d, d); -inf, without asking, unless positive definite."""
        x = checks.square_matrices(x, "x")
        values = log_det_power(x, 0)
        is_inside = values == 0
        values[is_inside] = self._evaluate(x[is_inside])
        return checks.plain(values)

    @property
    def has_rvs(self) -> bool:
        """Whether `rvs` can be called."""
        return self._rvs is not None

    def rvs(self, size: int, *, dim: int, rng: Seed = None) -> np.ndarray:
        """Draws of shape (size, dim, dim) from the `rvs` that was given; `ValueError` if there is none.

        Parameters
        ----------
        size : int
            The number of draws.
        """
        if self._rvs is None:
            return super().rvs(size, dim=dim)
        draws = checks.square_matrices(self._rvs(size, generator(rng)), "the result of the prior's rvs")
        if draws.shape != (size, dim, dim):
            raise ValueError(f"the prior's rvs must return shape {(size, dim, dim)}, not {draws.shape}")
        return draws

    def compiled(self) -> CFunc | None:
        if not self._is_compiled:
            return None
        if function := functions.compiled(self._logpdf, None):
            return function
        raise TypeError("the prior's logpdf does not compile as a function from a matrix to a float")

    @property
    def is_thread_safe(self) -> bool:
        """Whether several threads gain by calling `compiled` at once."""
        return self._is_compiled and functions.is_thread_safe(self._logpdf)

    def _evaluate(self, matrices: np.ndarray) -> np.ndarray:
        values = np.empty(len(matrices))
        if function := self.compiled():
            values = functions.run_compiled(function, matrices, 1, self.is_thread_safe)[:, 0]
        elif values.size:
            values = self.evaluate(matrices.copy())
        if not (is_valid := values < np.inf).all():
            self.refuse(matrices[np.argmin(is_valid)])
        return values

    def evaluate(self, matrices: np.ndarray) -> np.ndarray:
        try:
            result = self._logpdf(matrices) if self._is_vectorized else [self._logpdf(x) for x in matrices]
        except Exception as error:
            raise ValueError(f"the prior's logpdf raised {type(error).__name__}: {error}") from error
        values = checks.real_array(result, "the result of the prior's logpdf")
        if values.shape != (len(matrices),):
            raise ValueError(
                f"the prior's logpdf must give one number for each matrix, but {len(matrices)} gave shape "
                f"{values.shape}; vectorized is {self._is_vectorized}"
            )
        return values
