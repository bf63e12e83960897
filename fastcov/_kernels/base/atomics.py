"""Words of memory that threads share, named by their addresses, and the C calls that threads need."""

import platform
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WORD = np.dtype(np.intp).itemsize

_HAS_PAUSE = platform.machine() in ("x86_64", "AMD64")


def _word_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, cgutils.intp_t.as_pointer())


@intrinsic
def read(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_word_at(builder, values[0]), "acquire", WORD)

    return types.intp(types.intp), generate


@intrinsic
def add(typing: Any, address: Any, amount: Any) -> Any:
    """Add to the word, and give what it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", _word_at(builder, values[0]), values[1], "acq_rel")

    return types.intp(types.intp, types.intp), generate


@intrinsic
def swap(typing: Any, address: Any, new: Any) -> Any:
    """Set the word, and give what it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("xchg", _word_at(builder, values[0]), values[1], "acq_rel")

    return types.intp(types.intp, types.intp), generate


@intrinsic
def swap_if(typing: Any, address: Any, expected: Any, new: Any) -> Any:
    """Set the word if it is as expected, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        outcome = builder.cmpxchg(_word_at(builder, values[0]), *values[1:], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(types.intp, types.intp, types.intp), generate


@intrinsic
def pause(typing: Any) -> Any:
    """Leave the core to its other hardware thread for a moment."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if _HAS_PAUSE:
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), [])

    return types.void(), generate


def c_function(name: str, result: Any, *parameters: Any) -> Any:
    """Called by its name, since an address would keep the caller out of the cache."""
    return types.ExternalFunction(name, result(*parameters))
