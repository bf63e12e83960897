"""Block kernels, and the `prange` driver that spreads their blocks over threads.

The driver calls a kernel through its address. Linked into the driver, each kernel would be compiled three
more times.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from .compilation import kernel


class BlockKernel:
    """A serial kernel `function(first, last, *arguments)` over a range of blocks."""

    def __init__(self, function: Callable[..., Any], **bound: Any) -> None:
        self._function = function
        self._bound = bound
        self._threaded: Callable[..., None] | None = None

    @functools.cached_property
    def serial(self) -> Any:
        return kernel(self._function, **self._bound)

    def parallel(self, first: int, last: int, finished: Any, arguments: tuple[Any, ...]) -> None:
        """Run the blocks in as many equal parts as `finished` has flags."""
        if self._threaded is None:
            kinds = numba.typeof(arguments)
            compiled = self.serial.get_compile_result(types.void(types.intp, types.intp, *kinds))
            address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
            self._threaded = functools.partial(_driver(kinds), address)
        self._threaded(first, last, finished, arguments)


@functools.cache
def _driver(kinds: Any) -> Callable[..., None]:
    driver: Any = kernel(_spread, parallel=True, _kinds=str(kinds))
    driver.compile((types.intp, types.intp, types.intp, types.boolean[::1], kinds))
    driver.disable_compile()  # other types would not be those that the address expects
    return driver


def _spread(address: int, first: int, last: int, finished: Any, arguments: Any) -> None:
    parts, count = finished.size, last - first
    for part in prange(parts):
        start, stop = first + count * part // parts, first + count * (part + 1) // parts
        finished[part] = _succeeds(address, start, stop, arguments)  # an exception in prange would vanish


@intrinsic
def _succeeds(typing: Any, address: Any, first: Any, last: Any, arguments: Any) -> Any:
    kinds = (types.intp, types.intp, *arguments)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        callee = builder.inttoptr(values[0], convention.get_function_type(types.void, kinds).as_pointer())
        operands = [*values[1:3], *cgutils.unpack_tuple(builder, values[3])]
        return convention.call_function(builder, callee, types.void, kinds, operands)[0].is_ok

    return types.boolean(types.intp, types.intp, types.intp, arguments), generate
