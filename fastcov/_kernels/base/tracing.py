"""Straight-line code from Python functions whose loops run while a kernel is compiled.

LLVM will not unroll nested loops on request. Here each operation on a `Traced` value emits the code that
Numba would emit for it, so a plain Python loop leaves one copy of its body for each pass.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numba import typeof, types
from numba.core import cgutils
from numba.extending import intrinsic


class Traced:
    """A value of any Numba type, in the code that is being emitted."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._context, self._builder, self._kind, self._value = context, builder, kind, value

    def _like(self, kind: Any, value: Any) -> "Traced":
        return Traced(self._context, self._builder, kind, value)

    def _traced(self, value: Any) -> "Traced":
        if isinstance(value, Traced):
            return value
        if not isinstance(value, tuple):
            return self._like(typeof(value), self._context.get_constant(typeof(value), value))
        parts = [self._traced(part) for part in value]
        kind = types.BaseTuple.from_types([part._kind for part in parts])
        return self._like(
            kind, self._context.make_tuple(self._builder, kind, [part._value for part in parts])
        )

    def __getattr__(self, field: str) -> "Traced":
        """Of a named tuple."""
        return unpack(self)[self._kind.fields.index(field)]

    def __getitem__(self, index: Any) -> "Traced":
        return call(operator.getitem, self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        call(operator.setitem, self, index, value)

    def __add__(self, other: Any) -> "Traced":
        return call(operator.add, self, other)

    def __sub__(self, other: Any) -> "Traced":
        return call(operator.sub, self, other)

    def __mul__(self, other: Any) -> "Traced":
        return call(operator.mul, self, other)

    def __truediv__(self, other: Any) -> "Traced":
        return call(operator.truediv, self, other)

    def __rtruediv__(self, other: Any) -> "Traced":
        return call(operator.truediv, other, self)

    def __neg__(self) -> "Traced":
        return call(operator.neg, self)

    def __bool__(self) -> bool:
        raise TypeError("a traced value is not known yet; use `either`")


@functools.cache
def _resolve(context: Any, function: Any, kinds: tuple[Any, ...]) -> tuple[Any, Any]:
    callee = context.typing_context.resolve_value_type(function)
    signature = context.typing_context.resolve_function_type(callee, kinds, {})
    return signature, context.get_function(callee, signature)


def call(function: Any, *arguments: Any) -> Traced:
    """Emit a call of anything that compiled code can call."""
    model = next(argument for argument in arguments if isinstance(argument, Traced))
    context, builder, operands = model._context, model._builder, [model._traced(x) for x in arguments]
    signature, emit = _resolve(context, function, tuple(x._kind for x in operands))
    values = [
        context.cast(builder, x._value, x._kind, k) for x, k in zip(operands, signature.args, strict=True)
    ]
    return model._like(signature.return_type, emit(builder, values))


def unpack(values: Traced) -> list[Traced]:
    """The items of a tuple."""
    return [
        values._like(*item)
        for item in zip(values._kind, cgutils.unpack_tuple(values._builder, values._value), strict=True)
    ]


def either(condition: Traced, chosen: Callable[[], Any], otherwise: Callable[[], Any]) -> dict[Any, Traced]:
    """A branch at run time, between two functions that give dictionaries with the same keys."""
    builder, slots, kinds = condition._builder, {}, {}
    with builder.if_else(call(bool, condition)._value) as branches:
        for branch, function in zip(branches, (chosen, otherwise), strict=True):
            with branch:
                for key, x in function().items():
                    if key not in slots:
                        slots[key], kinds[key] = cgutils.alloca_once(builder, x._value.type), x._kind
                    builder.store(x._value, slots[key])
    return {key: condition._like(kinds[key], builder.load(slot)) for key, slot in slots.items()}


@functools.cache
def traced(function: Callable[..., None], d: int) -> Callable[..., None]:
    """The step `function(d, *arguments)`, which returns nothing, unrolled for one d."""

    def define(typing: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            arguments = zip(kinds, cgutils.unpack_tuple(builder, values[0]), strict=True)
            function(d, *(Traced(context, builder, kind, value) for kind, value in arguments))

        return types.void(types.StarArgTuple.from_types(kinds)), generate

    define.__name__ = define.__qualname__ = f"{function.__name__}_{d}"
    return intrinsic(define)
