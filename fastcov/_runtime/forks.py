"""Keeping a fork from copying work that is half done."""

import os
import threading
from collections.abc import Callable
from typing import Any


def at_fork(**hooks: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def hold_during_forks(lock: Any) -> None:
    """A lock that another thread held at the fork would stay locked in the child for ever."""
    at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


# For brief changes to what the whole process shares. Nothing may be compiled or imported under it.
no_fork = threading.RLock()
hold_during_forks(no_fork)
