"""Starting and stopping the helper threads of `_kernels.base.pool`.

They are unknown to `threading`, take no signals and leave before a fork, so the process behaves as it would
without them. Callers share them, and so never fill the machine more than once.
"""

import contextlib
import ctypes
import functools
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from numba import types

from .._kernels.base.blocks import BlockKernel
from .._kernels.base.compilation import address_of
from .._kernels.base.pool import SEAT_BYTES, pool_driver, resize, serve
from .forks import at_fork, no_fork

_MOST_HELPERS = 1023

# A main program's helpers spin for a few milliseconds between jobs, as OpenMP's do. One that sleeps or yields
# sooner, as TBB's do, loses its core to OpenBLAS's threads, which spin for 0.1 s after each call. Other
# threads and child processes are likely to have siblings that need the cores.
LONG_SPIN, SHORT_SPIN = 2**18, 2**9

_FAULTS = "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT"  # a thread's own, which faulthandler reports


class _Pool:
    def __init__(self) -> None:
        self._table = np.zeros((_MOST_HELPERS + 2) * SEAT_BYTES, np.uint8)
        # Helpers may still read it while the interpreter shuts down.
        ctypes.pythonapi["Py_IncRef"](ctypes.py_object(self._table))
        self._seats = -(-self._table.ctypes.data // SEAT_BYTES) * SEAT_BYTES
        self._size, self._first_process = 0, os.getpid()
        self._demand: dict[int, int] = {}  # the helpers that each calling thread wants
        at_fork(before=self._dismiss, after_in_child=self._forget)

    def run(self, kernel: BlockKernel, bounds: np.ndarray, arguments: tuple[Any, ...], threads: int) -> bool:
        entry, caller = _entry(), threading.get_ident()
        is_child = os.getpid() != self._first_process or multiprocessing.parent_process() is not None
        driver = pool_driver(SHORT_SPIN if is_child or caller != threading.main_thread().ident else LONG_SPIN)
        try:
            with no_fork:
                self._demand[caller] = threads - 1
                wanted = min(sum(self._demand.values()), numba.config.NUMBA_NUM_THREADS - 1, _MOST_HELPERS)
                if wanted > self._size:
                    self._size = wanted
                    with _signals_blocked():
                        resize(self._seats, wanted, entry)
            return kernel.parallel(bounds, arguments, driver, threads, self._seats)
        finally:
            self._demand.pop(caller, None)

    def _dismiss(self) -> None:
        """Python warns of a fork by a process that has threads."""
        with no_fork:
            if self._size and not self._demand:
                resize(self._seats, 0, 0)
                self._size = 0

    def _forget(self) -> None:
        if self._size:
            self._table[:], self._size = 0, 0
        self._demand.clear()


@functools.cache
def _entry() -> int:
    """The address of a helper's main function."""
    resize.compile((types.intp,) * 3)  # now, since nothing may be compiled under `no_fork`
    return address_of(serve, types.void(types.intp), from_c=True)


@contextlib.contextmanager
def _signals_blocked() -> Iterator[None]:
    """A new thread inherits the mask."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(
            signal.SIG_BLOCK, signal.valid_signals() - {getattr(signal, s) for s in _FAULTS}
        )
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


run_on_pool = _Pool().run
