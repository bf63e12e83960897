"""Block kernels, and the `prange` driver that spreads their blocks over threads.

The driver calls a kernel through its address. Linked into the driver, each kernel would be compiled three
more times.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from .compilation import kernel

_TAKEN, _FINISHED = range(2)  # counts of pieces


class BlockKernel:
    """A serial kernel `function(first, last, *arguments)` over a range of blocks.

    Threads take the blocks in multiples of `grain`, which should be worth the setting up of a workspace.
    """

    def __init__(self, function: Callable[..., Any], grain: int = 16, **bound: Any) -> None:
        self.grain = grain
        self._function = function
        self._bound = bound
        self._threaded: Callable[..., None] | None = None

    @functools.cached_property
    def serial(self) -> Any:
        return kernel(self._function, **self._bound)

    def parallel(self, bounds: np.ndarray, threads: int, arguments: tuple[Any, ...]) -> bool:
        """Each thread takes the next piece between two bounds, until none is left. False if one failed."""
        if self._threaded is None:
            kinds = numba.typeof(arguments)
            compiled = self.serial.get_compile_result(types.void(types.intp, types.intp, *kinds))
            address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
            self._threaded = functools.partial(_driver(kinds), address)
        counts = np.zeros(2, np.intp)
        self._threaded(bounds, threads, counts, arguments)
        return bool(counts[_FINISHED] == len(bounds) - 1)


@functools.cache
def _driver(kinds: Any) -> Callable[..., None]:
    driver: Any = kernel(_spread, parallel=True, _kinds=str(kinds))
    driver.compile((types.intp, types.intp[::1], types.intp, types.intp[::1], kinds))
    driver.disable_compile()  # other types would not be those that the address expects
    return driver


def _spread(address: int, bounds: np.ndarray, threads: int, counts: np.ndarray, arguments: Any) -> None:
    for _ in prange(threads):
        piece = _count_one(counts, _TAKEN)
        # An exception would vanish inside prange, so the caller counts the pieces that were finished.
        while piece + 1 < bounds.size and _succeeds(address, bounds[piece], bounds[piece + 1], arguments):
            _count_one(counts, _FINISHED)
            piece = _count_one(counts, _TAKEN)


@intrinsic
def _count_one(typing: Any, counts: Any, index: Any) -> Any:
    """Add 1 to counts[index] atomically, and give what it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.gep(context.make_array(counts)(context, builder, values[0]).data, [values[1]])
        return builder.atomic_rmw("add", place, cgutils.intp_t(1), "monotonic")

    return types.intp(counts, types.intp), generate


@intrinsic
def _succeeds(typing: Any, address: Any, first: Any, last: Any, arguments: Any) -> Any:
    kinds = (types.intp, types.intp, *arguments)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        callee = builder.inttoptr(values[0], convention.get_function_type(types.void, kinds).as_pointer())
        operands = [*values[1:3], *cgutils.unpack_tuple(builder, values[3])]
        return convention.call_function(builder, callee, types.void, kinds, operands)[0].is_ok

    return types.boolean(types.intp, types.intp, types.intp, arguments), generate
