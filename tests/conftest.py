import os
import signal

from hypothesis import settings

# The tests' matrices are small, and BLAS's idle threads would take the cores from the other test process.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# A background job starts with Ctrl-C ignored, and would pass that on to the tests' child processes.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The first example may compile a kernel, so there is no deadline.
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
