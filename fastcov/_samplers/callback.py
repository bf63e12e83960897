"""A prior's density at an address, for the chain kernel to call."""

import ctypes
import signal
import threading
from typing import Any

import numpy as np

from .._models.density import DensityPrior

_FLOATS = ctypes.POINTER(ctypes.c_double)
_CALLBACK = ctypes.CFUNCTYPE(None, _FLOATS, ctypes.c_int64, ctypes.c_int64, _FLOATS, ctypes.c_int64)


class Callback:
    """A prior's log density at an address, or address 0 if there is none. Run the kernel inside ``with``.

    `faults` gets, for each block, a matrix at which the function failed.
    """

    def __init__(self, prior: DensityPrior | None, blocks: int, d: int) -> None:
        self._prior, self.faults, self.address = prior, np.zeros((blocks, d, d)), 0
        self._error: BaseException | None = None
        self._holds_interrupts, self.is_thread_safe = False, prior is None or prior.is_thread_safe
        if prior is not None:
            self._function = compiled.ctypes if (compiled := prior.compiled()) else _CALLBACK(self._call)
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
            self._prior.refuse(self.faults[is_faulty.argmax()])

    def _call(self, matrices: Any, count: int, d: int, out: Any, may_overwrite: int) -> None:
        try:
            if count and self._prior is not None and self._error is None:
                stack = np.ctypeslib.as_array(matrices, (count, d, d))
                np.ctypeslib.as_array(out, (count,))[:] = self._prior.evaluate(stack.copy())
        except BaseException as error:  # ctypes would print it and carry on
            self._error = error
