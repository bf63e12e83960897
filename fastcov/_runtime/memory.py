"""Arrays for the kernels: inputs in one standard form, and outputs that are sure to fit in memory."""

import functools
import math
import os

import numpy as np


class TooLargeError(ValueError, MemoryError):
    """The result asked for is larger than this machine's memory."""


@functools.cache
def _physical_bytes() -> float:
    # Windows has no sysconf, and refuses an oversized allocation by itself.
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf


def allocate(shape: tuple[int, ...], advice: str) -> np.ndarray:
    """An empty float64 array. NumPy alone would succeed, on memory that the system only promises."""
    needed = 8 * math.prod(shape)
    if needed > _physical_bytes():
        raise TooLargeError(
            f"a result of shape {shape} needs {needed:,} bytes ({needed / 1e9:,.1f} GB), and this machine "
            f"has {_physical_bytes() / 1e9:.1f} GB; {advice}"
        )
    return np.empty(shape)


def kernel_input(array: np.ndarray) -> np.ndarray:
    """Float64, C-ordered, aligned and writable, copied only if need be: any other form would compile anew."""
    if type(array) is np.ndarray and array.dtype == np.float64 and array.flags.carray:
        return array
    return np.require(array, np.float64, ("C", "A", "W", "E"))
