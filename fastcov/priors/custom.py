"""A prior that the user writes."""

import ctypes
import functools
import signal
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import numba
import numpy as np
from numba.core.ccallback import CFunc
from numba.core.errors import NumbaError
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._kernels.callback import SIGNATURE, prior_kernel
from .._runtime.memory import kernel_input
from .._runtime.seeds import Seed, generator
from .._runtime.threads import run_in_batches, thread_count
from ..distributions.density import log_det_power

_FLOATS = ctypes.POINTER(ctypes.c_double)
_CALLBACK = ctypes.CFUNCTYPE(None, _FLOATS, ctypes.c_int64, ctypes.c_int64, _FLOATS)


class CustomPrior:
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
        """Draws (size, dim, dim) from the `rvs` that was given."""
        if self._rvs is None:
            raise ValueError('this CustomPrior has no rvs, so it cannot be sampled; use proposal="adaptive"')
        draws = checks.square_matrices(self._rvs(size, generator(rng)), "the result of the prior's rvs")
        if draws.shape != (size, dim, dim):
            raise ValueError(f"the prior's rvs must return shape {(size, dim, dim)}, not {draws.shape}")
        return draws

    def _threads(self, workers: int | None) -> int:
        """Python code holds the GIL, and Numba's threads must not be nested."""
        is_serial = not self._is_compiled or getattr(self._logpdf, "targetoptions", {}).get("parallel")
        return 1 if is_serial else thread_count(workers)

    def _evaluate(self, matrices: np.ndarray) -> np.ndarray:
        """At a stack that the user's function may overwrite."""
        values = np.empty(len(matrices))
        if self._is_compiled:
            function, cost = _compiled(self._logpdf), 50 * matrices.shape[-1] ** 2
            arguments = function.address, kernel_input(matrices), values
            run_in_batches(prior_kernel, range(len(values)), arguments, self._threads(None), cost)
        elif values.size:
            values = self._in_python(matrices.copy())
        if not (is_valid := values < np.inf).all():
            self._refuse(matrices[np.argmin(is_valid)])
        return values

    def _in_python(self, matrices: np.ndarray) -> np.ndarray:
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

    def _refuse(self, matrix: np.ndarray) -> NoReturn:
        """Compiled code only marks a failure, so call again from Python to learn what it was."""
        value = "inf" if self._in_python(np.array([matrix]))[0] == np.inf else "NaN"
        raise ValueError(
            f"the prior's logpdf returned {value} at {matrix.tolist()}; for a density of zero, return -inf"
        )


@functools.lru_cache(maxsize=64)  # by function, so that a new CustomPrior of the same one does not compile
def _compiled(logpdf: Callable[[np.ndarray], Any]) -> CFunc:
    @numba.njit
    def guarded(matrix: np.ndarray) -> float:
        try:
            return np.float64(logpdf(matrix.copy()))
        except Exception:
            return np.nan

    def evaluate(matrices: Any, count: int, d: int, out: Any) -> None:
        for k, matrix in enumerate(numba.carray(matrices, (count, d, d))):
            out[k] = guarded(matrix)

    try:
        return numba.cfunc(SIGNATURE)(evaluate)
    except NumbaError as error:
        raise TypeError(
            "the prior's logpdf does not compile as a function from a matrix to a float"
        ) from error


class Callback:
    """A prior's log density at an address, or address 0 if there is none. Run the kernel inside ``with``.

    `faults` gets, for each block, a matrix at which the function failed.
    """

    def __init__(self, prior: CustomPrior | None, blocks: int, d: int) -> None:
        self._prior, self.faults, self.address = prior, np.zeros((blocks, d, d)), 0
        self._error: BaseException | None = None
        self._holds_interrupts = False
        if prior is not None:
            self._function = _compiled(prior._logpdf).ctypes if prior._is_compiled else _CALLBACK(self._call)
            self.address = ctypes.cast(self._function, ctypes.c_void_p).value or 0
            is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
            self._holds_interrupts = is_default and threading.current_thread() is threading.main_thread()

    def __enter__(self) -> None:
        if self._holds_interrupts:  # ctypes would swallow one that came at the edge of `_call`
            signal.signal(signal.SIGINT, lambda *_: setattr(self, "_error", KeyboardInterrupt()))

    def __exit__(self, *exception: object) -> None:
        if self._holds_interrupts:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._error is not None:
            raise self._error
        if self._prior is not None and (is_faulty := self.faults[:, 0, 0] != 0).any():
            self._prior._refuse(self.faults[is_faulty.argmax()])

    def _call(self, matrices: Any, count: int, d: int, out: Any) -> None:
        try:
            if count and self._prior is not None and self._error is None:
                stack = np.ctypeslib.as_array(matrices, (count, d, d))
                np.ctypeslib.as_array(out, (count,))[:] = self._prior._in_python(stack.copy())
        except BaseException as error:  # ctypes would print it and carry on
            self._error = error
