"""Arrays for the kernels: inputs in one standard form, and outputs that are sure to fit in memory."""

import math

import numpy as np

from .machine import memory_bytes

_HUGE_PAGE = 2**21
_ALWAYS_NEW_PAGES = 2**25  # bytes; the C library reuses the memory of smaller arrays


class TooLargeError(ValueError, MemoryError):
    """The result asked for is larger than the memory of this machine or container."""


def size_text(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def allocate(shape: tuple[int, ...], advice: str) -> np.ndarray:
    """An empty float64 array. NumPy alone would succeed, on memory that the system only promises."""
    needed = 8 * math.prod(shape)
    if needed > memory_bytes():
        raise TooLargeError(
            f"a result of shape {shape} needs {needed:,} bytes ({size_text(needed)}), and this process "
            f"may use {size_text(memory_bytes())}; {advice}"
        )
    if needed < _ALWAYS_NEW_PAGES:
        return np.empty(shape)
    # Ends that lie in part of a huge page would be mapped a small page at a time.
    buffer = np.empty((needed + 2 * _HUGE_PAGE) // 8)
    return buffer[-buffer.ctypes.data % _HUGE_PAGE // 8 :][: needed // 8].reshape(shape)


def kernel_input(array: np.ndarray) -> np.ndarray:
    """Float64, C-ordered, aligned and writable, copied only if need be: any other form would compile anew."""
    if type(array) is np.ndarray and array.dtype == np.float64 and array.flags.carray:
        return array
    return np.require(array, np.float64, ("C", "A", "W", "E"))
