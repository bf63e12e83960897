"""Holding BLAS to one thread, and leaving it as it was found.

Most builds have one setting for the whole process, so calls that overlap cannot each restore what they saw:
the first holds it and the last releases it.
"""

import contextlib
import functools
import threading
from typing import Any

from .forks import at_fork, no_fork, no_fork_while_loading

_holders: set[int] = set()  # threads
_found: dict[tuple[Any, int | None], int] = {}  # the counts to restore, by library and thread


def hold_blas() -> None:
    thread, (libraries, control) = threading.get_ident(), _libraries()
    with no_fork, control:
        _holders.add(thread)
        for library, is_per_thread in libraries:
            if (count := library.get_num_threads()) > 1:
                _found[library, thread if is_per_thread else None] = count
                library.set_num_threads(1)


def release_blas() -> None:
    thread = threading.get_ident()
    with no_fork, _libraries()[1] if _found else contextlib.nullcontext():
        _holders.discard(thread)
        for library, owner in list(_found):
            if owner == thread or (owner is None and not _holders):
                count = _found.pop((library, owner))
                if library.get_num_threads() == 1:  # or else the user has set it meanwhile
                    library.set_num_threads(count)


@functools.cache
def _libraries() -> tuple[list[tuple[Any, bool]], Any]:
    """Each BLAS and whether its setting is per thread; and a context in which to change them.

    Outside one, threadpoolctl would from then on ignore the limits that any other thread sets.
    """
    with no_fork_while_loading:
        import scipy.linalg  # noqa: F401 (it may bring a BLAS of its own)
        import threadpoolctl

        controller = threadpoolctl.ThreadpoolController()
    libraries = [
        (each, each.internal_api == "mkl" or getattr(each, "threading_layer", "") == "openmp")
        for each in controller.select(user_api="blas").lib_controllers
        if each.num_threads is not None
    ]
    return libraries, controller.select(user_api=[]).limit()


def _release_in_child() -> None:
    _holders.clear()
    release_blas()


at_fork(after_in_child=_release_in_child)
