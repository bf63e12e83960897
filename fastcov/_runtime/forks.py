"""Keeping a fork from copying work that is half done."""

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from numba.core.compiler_lock import global_compiler_lock


def at_fork(**hooks: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def _hold_during_forks(lock: Any) -> None:
    """A lock that another thread held at the fork would stay locked in the child for ever."""
    at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def _unlock_cached_properties() -> None:
    """Before Python 3.12, each has one lock for all instances."""
    package = __name__.partition(".")[0]
    for name, module in list(sys.modules.items()):
        for kind in vars(module).values() if name.startswith(f"{package}.") else ():
            for member in vars(kind).values() if isinstance(kind, type) and kind.__module__ == name else ():
                if isinstance(member, functools.cached_property):
                    vars(member)["lock"] = threading.RLock()


no_fork = threading.RLock()  # for brief changes to what the process shares; nothing may be compiled under it
no_fork_while_loading = global_compiler_lock  # Numba holds it to compile or load a kernel

# A fork takes them in the reverse order.
_hold_during_forks(no_fork)
_hold_during_forks(no_fork_while_loading)
if sys.version_info < (3, 12):
    at_fork(after_in_child=_unlock_cached_properties)
