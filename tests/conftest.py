import functools
import os
import signal
import sys

from hypothesis import settings

# The tests' matrices are small, and BLAS's idle threads would take the cores from the other test process.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np  # after that setting, which BLAS reads as it loads

# A background job starts with Ctrl-C ignored, and would pass that on to the tests' child processes.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The first example may compile a kernel, so there is no deadline.
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def poisoned(allocator):
    """Fill fastcov's new arrays with junk: unwritten memory often holds zeros or the last right answer."""

    @functools.wraps(allocator)
    def allocate(*arguments, **options):
        array, caller = allocator(*arguments, **options), sys._getframe(1).f_globals.get("__name__", "")
        if caller.startswith("fastcov") and isinstance(array, np.ndarray) and array.dtype.kind in "biufc":
            array.fill(np.iinfo(array.dtype).max // 3 if array.dtype.kind in "iu" else np.nan)
        return array

    return allocate


# Before anything is compiled, so that Numba takes these two for NumPy's own.
np.empty, np.empty_like = poisoned(np.empty), poisoned(np.empty_like)
