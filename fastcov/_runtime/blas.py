"""Limiting the threads of BLAS, and leaving them as they were found.

Most builds have one setting for the whole process, so calls that overlap cannot each restore what they
saw. The lowest of their limits holds, until the last has returned.
"""

import functools
import threading
from typing import Any

from .forks import at_fork, no_fork

_limits: dict[int, int] = {}  # by thread
_changes: dict[tuple[Any, int | None], tuple[int, int]] = {}  # the counts found and set, by library and scope


def limit_blas(limit: int | None) -> None:
    """Set the calling thread's limit, or lift it with None. It never raises a count that the user set."""
    thread, (libraries, control) = threading.get_ident(), _libraries()
    with no_fork, control:
        if limit is None:
            _limits.pop(thread, None)
        else:
            _limits[thread] = limit
        for library, is_per_thread in libraries:
            scope = library, thread if is_per_thread else None
            lowest = limit if is_per_thread else min(_limits.values(), default=None)
            current = library.get_num_threads()
            found, ours = _changes.pop(scope, (current, current))
            found = found if current == ours else current  # the user has changed it meanwhile
            wanted = found if lowest is None else min(found, lowest)
            if wanted != found:
                _changes[scope] = found, wanted
            if wanted != current:
                library.set_num_threads(wanted)


@functools.cache
def _libraries() -> tuple[list[tuple[Any, bool]], Any]:
    """Each BLAS and whether its setting is per thread; and a context in which to change them.

    Outside one, threadpoolctl would from then on ignore the limits that any other thread sets.
    """
    import scipy.linalg  # noqa: F401 (it may bring a BLAS of its own)
    import threadpoolctl

    controller = threadpoolctl.ThreadpoolController()
    libraries = [
        (each, each.internal_api == "mkl" or getattr(each, "threading_layer", "") == "openmp")
        for each in controller.select(user_api="blas").lib_controllers
        if each.num_threads is not None
    ]
    return libraries, controller.select(user_api=[]).limit()


def _lift_in_child() -> None:
    if _limits:
        _limits.clear()
        limit_blas(None)


at_fork(after_in_child=_lift_in_child)
