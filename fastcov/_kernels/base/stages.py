"""Stages: steps that a kernel calls by address, so that each is compiled once, and only if it is used.

Linked into the kernel, they would be compiled again for each combination.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from .blocks import succeeds
from .compilation import address_of, kernel


@functools.cache
def stage(function: Callable[..., None], kinds: tuple[Any, ...], **bound: Any) -> Any:
    """For arguments of these types."""
    dispatcher = kernel(function, options={"no_cpython_wrapper": True}, **bound)
    dispatcher.compile(types.void(*kinds))
    return dispatcher


@functools.cache
def stage_address(dispatcher: Any) -> int:
    return address_of(dispatcher, types.void(*dispatcher.signatures[0]))


def stage_caller(kinds: tuple[Any, ...]) -> Callable[..., None]:
    """The step `call(address, arguments)`. Nothing else would notice a tuple of other types."""

    def call(typing: Any, address: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            operands = [builder.extract_value(values[1], k) for k in range(len(kinds))]
            succeeds(context, builder, values[0], kinds, operands)

        return (types.void(types.intp, arguments), generate) if tuple(arguments) == kinds else None

    call.__qualname__ = f"call_stage{kinds}"
    return intrinsic(call)
