import functools
import gc
import os
import signal
import sys

import pytest
from hypothesis import settings

# The tests' matrices are small, and idle threads that spin would take the cores from the other test process.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import numpy as np  # after those settings, which the libraries read as they load

# Compiling makes millions of objects that live on. By default an eighth of its time goes on scanning them.
gc.set_threshold(100_000, 20, 100)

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


# Under `pytest -n`, the tests of one row run in one process, which then compiles their kernels' shared
# subroutines once. Rows start in this order: those that fill the cache, then the long ones.
UNITS = [
    ("tests/models/", "tests/likelihoods/", "tests/kernels/test_gradients", "tests/cli/"),  # the chains
    ("tests/distributions/", "tests/methods/test_importance", "tests/methods/test_gibbs"),
    ("tests/jit/", "tests/project/test_docs"),
    ("tests/study/",),
    ("tests/samplers/test_calibration",),
    ("tests/kernels/",),
    ("tests/runtime/test_embedding",),
    ("tests/methods/test_oracle",),
]


@pytest.fixture(scope="session", autouse=True)
def _short_spins():
    """An xdist worker has siblings, but fastcov takes it for a main program, whose idle helpers spin."""
    if "PYTEST_XDIST_WORKER" in os.environ:
        from fastcov._runtime import pool

        pool.LONG_SPIN = pool.SHORT_SPIN


def place_of(nodeid):
    """Any other file is a unit of its own. Benchmarks come last, since they set Numba's thread count."""
    for row, prefixes in enumerate(UNITS):
        for column, prefix in enumerate(prefixes):
            if nodeid.startswith(prefix):
                return row, column
    return len(UNITS) + nodeid.startswith("benchmarks/"), 0


def unit_of(nodeid):
    row, _ = place_of(nodeid)
    if row < len(UNITS):
        return UNITS[row][0]
    # The contenders of a benchmark share its inputs, and their names follow the last colon.
    return nodeid.rpartition(": ")[0] if nodeid.startswith("benchmarks/") else nodeid.partition("::")[0]


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: place_of(item.nodeid))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadScopeScheduling

    class ByUnit(LoadScopeScheduling):
        _split_scope = staticmethod(unit_of)

    config.option.loadscopereorder = False
    return ByUnit(config, log) if config.getvalue("dist") == "load" else None
