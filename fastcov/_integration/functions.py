"""A user's function of a matrix: called from Python or, if it is compiled, from inside a kernel."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.ccallback import CFunc
from numba.core.errors import NumbaError
from numba.extending import overload, register_jitable

from .. import _checks as checks
from .._kernels.weights.callback import SIGNATURE, function_kernel
from .._runtime.memory import kernel_input
from .._runtime.threads import run_in_batches, thread_count

TYPICAL_DRAWS = 5  # that a `Function` is tried on


def is_thread_safe(function: Callable[..., Any]) -> bool:
    """Python code holds the GIL, and Numba's threads must not be nested."""
    return numba.extending.is_jitted(function) and not getattr(function, "targetoptions", {}).get("parallel")


@register_jitable
def _store_number(result: Any, out: Any, place: Any, size: Any) -> bool:
    out[place] = result
    return size == 1


def _store(result: Any, out: Any, place: Any, size: Any) -> Any:
    """Write it to out[place:place + size], and give whether it had that size."""


@overload(_store)
def _store_by_type(result: Any, out: Any, place: Any, size: Any) -> Any:
    def several(result: Any, out: Any, place: Any, size: Any) -> bool:
        if len(result) == size:
            for k in range(len(result)):
                out[place + k] = result[k]
        return len(result) == size

    def of_array(result: Any, out: Any, place: Any, size: Any) -> bool:
        if result.size == size:
            for k, value in enumerate(result.flat):
                out[place + k] = value
        return result.size == size

    if isinstance(result, types.Array):
        return of_array
    return several if isinstance(result, types.UniTuple | types.List) else _store_number


@functools.lru_cache(maxsize=64)
def compiled(function: Callable[[np.ndarray], Any], results: int | None) -> CFunc | None:
    """As `callback` describes, for so many results or else a plain number; None if that does not compile."""
    size, store = results or 1, _store if results else _store_number

    @numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    def guarded(matrix: np.ndarray, out: Any, place: int) -> bool:
        try:
            return store(function(matrix), out, place, size)
        except Exception:
            return False

    def evaluate(matrices: Any, count: int, d: int, out: Any, may_overwrite: int) -> None:
        if may_overwrite:
            for k in range(count):
                if not guarded(numba.carray(matrices, (count, d, d))[k], out, k * size):
                    out[k * size] = np.nan
        else:
            for k in range(count):
                if not guarded(numba.carray(matrices, (count, d, d))[k].copy(), out, k * size):
                    out[k * size] = np.nan

    try:
        return numba.cfunc(SIGNATURE)(evaluate)
    except NumbaError:
        return None


def run_compiled(function: CFunc, matrices: np.ndarray, size: int, on_threads: bool) -> np.ndarray:
    """Its results (matrix, result) at a stack."""
    values, cost = np.zeros((len(matrices), size)), 50 * matrices.shape[-1] ** 2
    arguments, threads = (function.address, kernel_input(matrices), values), thread_count(None)
    run_in_batches(function_kernel, range(len(values)), arguments, threads if on_threads else 1, cost)
    return values


def check_function(func: object) -> None:
    if isinstance(func, CFunc):
        raise TypeError("func must not be a numba cfunc, which hides exceptions; use @njit")
    if not callable(func):
        raise TypeError(f"func must be a function of a covariance matrix, not {func!r}")


def evaluate(func: Callable[[np.ndarray], Any], vectorized: bool, matrices: np.ndarray) -> np.ndarray:
    """From Python, at a stack (m, d, d)."""
    stack = np.array(matrices, order="C")  # a copy, in case func changes it
    values = checks.real_array(func(stack) if vectorized else [func(draw) for draw in stack], "func's result")
    if values.shape[:1] != stack.shape[:1]:
        raise ValueError(
            f"a vectorized func must return {len(stack)} values for a stack {stack.shape}, not {values.shape}"
        )
    if (is_nan := np.isnan(values)).any():
        raise ValueError(
            f"func returned NaN for the matrix {matrices[checks.first_index(is_nan)[0]].tolist()}"
        )
    return values


class Function:
    """The `Values` of a function. A few typical matrices show their shape and their size."""

    def __init__(
        self, func: Callable[[np.ndarray], Any], vectorized: bool, typical: np.ndarray, floor: float
    ) -> None:
        self._func, self._is_vectorized, self.floor = func, vectorized, floor
        values = evaluate(func, vectorized, typical)
        self.shape, self._size = values.shape[1:], math.prod(values.shape[1:])
        values = np.sort(np.where(np.isfinite(values), values, 0.0).reshape(len(values), self._size), 0)
        scales = np.ldexp(1.0, -np.frexp(np.maximum(-values[0], values[-1]))[1].clip(-1000, 1000))
        self.scaling = np.array([scales, -values[len(values) // 2] * scales])

    @property
    def address(self) -> int | None:
        return None if self._compiled is None else self._compiled.address

    @property
    def _compiled(self) -> CFunc | None:
        is_jitted = is_thread_safe(self._func) and not self._is_vectorized
        return compiled(self._func, self._size) if is_jitted and self._size else None

    def __call__(self, matrices: np.ndarray) -> np.ndarray:
        if function := self._compiled:
            values = run_compiled(function, matrices, self._size, True)
            if not np.isnan(values).any():  # else Python will show what went wrong
                return values
        values = evaluate(self._func, self._is_vectorized, matrices)
        if values.shape[1:] != self.shape:
            raise ValueError(f"func must always return one shape, not {self.shape} and {values.shape[1:]}")
        return values.reshape(len(values), self._size)
