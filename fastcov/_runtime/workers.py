"""The `workers` argument: one limit for every step of a call, and for the methods of its result.

BLAS rounds differently on different numbers of threads. So that no result depends on `workers`, such a call
runs BLAS on one, whatever `workers` is.
"""

import functools
import numbers
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .blas import hold_blas, release_blas
from .forks import at_fork
from .machine import cores

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

_EVERY_CORE = -1

_limits: dict[int, int] = {}  # of the threads that are inside a call
at_fork(after_in_child=_limits.clear)  # a pool's worker that is forked inside a call outlives it


def current_workers() -> int | None:
    """The limit of the call that this thread is in; None outside any."""
    return _limits.get(threading.get_ident()) if _limits else None


def thread_count(workers: int | None) -> int:
    """None means as many as the enclosing call may use, and -1 every core."""
    if workers is None:
        workers = current_workers() or _EVERY_CORE
    elif not isinstance(workers, numbers.Integral):
        raise TypeError(f"workers must be an integer or None, not {workers!r}")
    elif workers < 1 and workers != _EVERY_CORE:
        raise ValueError(f"workers must be at least 1, or None or -1 for every core, not {workers}")
    return cores() if workers == _EVERY_CORE else int(workers)


def with_workers(
    workers: int | None, function: Callable[..., Result], /, *args: Any, **kwargs: Any
) -> Result:
    """Call a function, with `workers` as the limit of all that it does."""
    thread = threading.get_ident()
    outer = _limits.get(thread)
    if outer is not None and workers is None:
        return function(*args, **kwargs)
    if workers is not None:
        thread_count(workers)  # a bad value is an error even if no step would use it
    try:
        _limits[thread] = _EVERY_CORE if workers is None else int(workers)
        if outer is None:
            hold_blas()
        return function(*args, **kwargs)
    finally:
        if outer is None:
            _limits.pop(thread, None)
            release_blas()
        else:
            _limits[thread] = outer


def honours_workers(function: Function) -> Function:
    """For a function with the keyword-only argument `workers`."""

    @functools.wraps(function)
    def limited(*args: Any, **kwargs: Any) -> Any:
        return with_workers(kwargs.get("workers"), function, *args, **kwargs)

    return cast(Function, limited)


class KeepsWorkers:
    """An object whose public methods and properties keep to the `workers` of the call that made it."""

    _workers: int | None

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        instance = super().__new__(cls)
        instance._workers = current_workers()
        return instance

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if name.startswith("_"):
                continue
            if isinstance(member, functools.cached_property):
                member.func = _as_made(member.func)
            elif isinstance(member, property) and member.fget:
                setattr(cls, name, member.getter(_as_made(member.fget)))
            elif isinstance(member, type(_as_made)):
                setattr(cls, name, _as_made(member))


def _as_made(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def limited(self: KeepsWorkers, *args: Any, **kwargs: Any) -> Any:
        workers = kwargs.get("workers")
        if workers is None and (self._workers is None or threading.get_ident() in _limits):
            return method(self, *args, **kwargs)
        return with_workers(self._workers if workers is None else workers, method, self, *args, **kwargs)

    return limited
