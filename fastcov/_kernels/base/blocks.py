"""Block kernels, and the `prange` driver that spreads their blocks over threads.

A *job* is the address of a record that holds a kernel's address, its arguments and the bounds of its pieces.
A *driver* `(job, threads, context)` has so many threads call `take_pieces(job)`. One driver thus serves every
kernel; linked into a `prange` loop, each would be compiled three more times.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from .atomics import WORD, add, read
from .compilation import address_of, inline, kernel

DRIVER = types.void(types.intp, types.intp, types.intp)

_TAKEN, _FINISHED, _PIECES, _BOUNDS, _ENTRY = range(0, 5 * WORD, WORD)  # the first words of a job
_ENTRY_TYPE = ir.FunctionType(cgutils.bool_t, [cgutils.intp_t] * 3)  # of (job, first, last)


class BlockKernel:
    """A serial kernel `function(first, last, *arguments)` over a range of blocks.

    Threads take the blocks in multiples of `grain`, which should be worth the setting up of a workspace.
    """

    def __init__(self, function: Callable[..., Any], grain: int = 16, **bound: Any) -> None:
        self.grain = grain
        self._function = function
        self._bound = bound
        self._launch: Callable[..., bool] | None = None

    @functools.cached_property
    def serial(self) -> Any:
        return kernel(self._function, **self._bound)

    def parallel(
        self, bounds: np.ndarray, arguments: tuple[Any, ...], driver: int, threads: int, context: int = 0
    ) -> bool:
        """Each thread takes the next piece between two bounds, until none is left. False if one failed."""
        if self._launch is None:
            kinds = numba.typeof(arguments)
            address = address_of(self.serial, types.void(types.intp, types.intp, *kinds))
            self._launch = functools.partial(_launcher(kinds), address)
        return self._launch(bounds, arguments, driver, threads, context)


@functools.cache
def prange_driver() -> int:
    """Its address. To compile or load it starts Numba's threading layer."""
    return address_of(kernel(_spread, options={"parallel": True}), DRIVER)


def _spread(job: int, threads: int, context: int) -> None:
    for _ in prange(threads):
        take_pieces(job)


@inline
def take_pieces(job: int) -> None:
    entry, pieces, bounds = read(job + _ENTRY), read(job + _PIECES), read(job + _BOUNDS)
    piece = add(job + _TAKEN, 1)
    # An exception would vanish inside a thread, so the caller counts the pieces that were finished.
    while piece < pieces and _enter(
        entry, job, read(bounds + piece * WORD), read(bounds + (piece + 1) * WORD)
    ):
        add(job + _FINISHED, 1)
        piece = add(job + _TAKEN, 1)


@functools.cache
def _launcher(kinds: Any) -> Callable[..., bool]:
    launcher: Any = kernel(_launch, _kinds=str(kinds))
    launcher.compile((types.intp, types.intp[::1], kinds, *DRIVER.args))
    launcher.disable_compile()  # other types would not be those that the address expects
    return launcher


def _launch(
    address: int, bounds: np.ndarray, arguments: Any, driver: int, threads: int, context: int
) -> bool:
    job = _new_job(address, bounds, arguments)
    return _drive(driver, job, threads, context) and read(job + _FINISHED) == bounds.size - 1


@intrinsic
def _new_job(typing: Any, address: Any, bounds: Any, arguments: Any) -> Any:
    """On the caller's stack. Its entry is a function that unpacks it and calls the kernel."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, array = cgutils.intp_t, context.make_array(bounds)(context, builder, values[1])
        entry = ir.Function(builder.module, _ENTRY_TYPE, builder.module.get_unique_name("enter"))
        entry.linkage = "internal"
        pointers = (builder.ptrtoint(pointer, word) for pointer in (array.data, entry))
        fields = word(0), word(0), builder.sub(array.nitems, word(1)), *pointers, values[0], values[2]
        record = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, fields))

        inner, (job, first, last) = ir.IRBuilder(entry.append_basic_block()), entry.args
        callee, packed = (
            inner.load(cgutils.gep_inbounds(inner, inner.inttoptr(job, record.type), 0, field))
            for field in (len(fields) - 2, len(fields) - 1)
        )
        operands = first, last, *cgutils.unpack_tuple(inner, packed, len(arguments))
        inner.ret(succeeds(context, inner, callee, (types.intp, types.intp, *arguments), operands))
        return builder.ptrtoint(record, word)

    return types.intp(types.intp, bounds, arguments), generate


@intrinsic
def _enter(typing: Any, entry: Any, job: Any, first: Any, last: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.call(builder.inttoptr(values[0], _ENTRY_TYPE.as_pointer()), values[1:])

    return types.boolean(*[types.intp] * 4), generate


@intrinsic
def _drive(typing: Any, driver: Any, job: Any, threads: Any, context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return succeeds(context, builder, values[0], DRIVER.args, values[1:])

    return types.boolean(types.intp, *DRIVER.args), generate


def succeeds(context: Any, builder: Any, address: Any, kinds: Any, operands: Any) -> Any:
    """Call a compiled function that returns nothing, and give whether it did not raise."""
    convention = context.call_conv
    callee = builder.inttoptr(address, convention.get_function_type(types.void, kinds).as_pointer())
    return convention.call_function(builder, callee, types.void, kinds, operands)[0].is_ok
