"""A SIMD vector as a Numba type, with the operators and functions that the kernels need.

Arithmetic on a `Vector` is one instruction for all its lanes, so no kernel depends on the
auto-vectoriser. A scalar or narrower operand is repeated to fit. Every function also takes plain
scalars, so an algorithm written once runs on one number or on eight.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8

# Annotations for compiled code: a scalar or a vector.
Real: TypeAlias = Any
Bits: TypeAlias = Any
Mask: TypeAlias = Any


class Vector(types.Type):
    def __init__(self, scalar: Any, width: int) -> None:
        self.scalar = scalar
        self.width = width
        super().__init__(name=f"{scalar}x{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.scalar).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.width))


def width_of(kind: Any) -> int:
    return kind.width if isinstance(kind, Vector) else 1


def scalar_of(kind: Any) -> Any:
    return kind.scalar if isinstance(kind, Vector) else types.unliteral(kind)


def vector_of(scalar: Any, width: int) -> Any:
    return scalar if width == 1 else Vector(scalar, width)


def shuffle(builder: Any, first: Any, second: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picks))(list(picks)))


def widen(context: Any, builder: Any, value: Any, kind: Any, target: Any) -> Any:
    """Repeat a scalar or a narrower vector to fill the type `target`."""
    if kind == target:
        return value
    if not isinstance(kind, Vector):
        value = context.cast(builder, value, kind, scalar_of(target))
        if not isinstance(target, Vector):
            return value
        value = builder.insert_element(ir.VectorType(value.type, 1)(None), value, ir.IntType(32)(0))
    return shuffle(builder, value, value, [lane % width_of(kind) for lane in range(target.width)])


def _call(builder: Any, name: str, *values: Any) -> Any:
    """Call an LLVM intrinsic whose result has the type of its arguments."""
    kind = values[0].type
    lane = getattr(kind, "element", kind)
    suffix = (f"v{kind.count}" if kind is not lane else "") + lane.intrinsic_name
    signature = ir.FunctionType(kind, [kind] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def _lanewise(emit: Callable[..., Any], result: Any, kinds: Sequence[Any], scalars: Sequence[Any]) -> Any:
    """The signature and code of `emit(builder, *values)` on operands widened to a common width."""
    width = max(map(width_of, kinds))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, scalars, strict=True)
        return emit(builder, *(widen(context, builder, v, k, vector_of(s, width)) for v, k, s in operands))

    return vector_of(result, width)(*kinds), generate


def _define_operator(operations: Sequence[Any], emit: Callable[..., Any], result: Any = None) -> None:
    def lane_type(left: Any, right: Any) -> Any:
        return scalar_of(left if isinstance(left, Vector) else right)

    def typer(left: Any, right: Any) -> Any:
        if not isinstance(left, Vector) and not isinstance(right, Vector):
            return None
        return Vector(result or lane_type(left, right), max(width_of(left), width_of(right)))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lane = lane_type(*signature.args)
        _, generate = _lanewise(emit, lane, signature.args, [lane, lane])
        return generate(context, builder, signature, values)

    for operation in operations:
        type_callable(operation)(lambda context: typer)
        for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(operation, *kinds)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        is_float = isinstance(left.type.element, ir.DoubleType)
        return getattr(builder, "f" + name if is_float else name)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(symbol, left, right)


_define_operator([operator.add, operator.iadd], _arithmetic("add"))
_define_operator([operator.sub, operator.isub], _arithmetic("sub"))
_define_operator([operator.mul, operator.imul], _arithmetic("mul"))
_define_operator([operator.truediv, operator.itruediv], ir.IRBuilder.fdiv)
_define_operator([operator.and_, operator.iand], ir.IRBuilder.and_)
_define_operator([operator.or_, operator.ior], ir.IRBuilder.or_)
_define_operator([operator.xor, operator.ixor], ir.IRBuilder.xor)
_define_operator([operator.lshift], ir.IRBuilder.shl)
_define_operator([operator.rshift], ir.IRBuilder.lshr)
_define_operator([operator.lt], _comparison("<"), types.boolean)
_define_operator([operator.le], _comparison("<="), types.boolean)
_define_operator([operator.gt], _comparison(">"), types.boolean)
_define_operator([operator.ge], _comparison(">="), types.boolean)


@type_callable(operator.neg)
def _type_negation(context: Any) -> Any:
    return lambda value: value if isinstance(value, Vector) else None


@lower_builtin(operator.neg, Vector)
def _lower_negation(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.fneg(values[0])


def _real(emit: Callable[..., Any], *kinds: Any) -> Any:
    return _lanewise(emit, types.float64, kinds, [types.float64] * len(kinds))


def _like(value: Any, lane: Any) -> Any:
    """The LLVM type with as many lanes as `value`, each of type `lane`."""
    return ir.VectorType(lane, value.type.count) if isinstance(value.type, ir.VectorType) else lane


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c, rounded once where the processor can."""
    return _real(lambda builder, *values: _call(builder, "fmuladd", *values), a, b, c)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return _real(lambda builder, value: _call(builder, "sqrt", value), x)


@intrinsic
def absolute(typing: Any, x: Any) -> Any:
    return _real(lambda builder, value: _call(builder, "fabs", value), x)


@intrinsic
def at_least(typing: Any, x: Any, bound: Any) -> Any:
    """The larger of the two; a NaN in x is kept."""
    return _real(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a), x, bound)


@intrinsic
def at_most(typing: Any, x: Any, bound: Any) -> Any:
    """The smaller of the two; a NaN in x is kept."""
    return _real(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a), x, bound)


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    scalars = [types.boolean, types.float64, types.float64]
    return _lanewise(ir.IRBuilder.select, types.float64, [mask, chosen, otherwise], scalars)


@intrinsic
def spread_like(typing: Any, value: Any, model: Any) -> Any:
    """`value` repeated over as many lanes as `model` has."""
    scalars = [scalar_of(value), scalar_of(model)]
    return _lanewise(lambda builder, repeated, _: repeated, scalars[0], [value, model], scalars)


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """The coefficients are a tuple, highest power first. Horner's rule in x^2 halves the chain of waits."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms = [
            widen(context, builder, c, types.float64, x) for c in cgutils.unpack_tuple(builder, values[1])
        ]
        square = builder.fmul(values[0], values[0])
        odd, even = (
            functools.reduce(lambda total, term: _call(builder, "fmuladd", total, square, term), half[::-1])
            for half in (terms[-2::-2], terms[::-2])
        )
        return _call(builder, "fmuladd", odd, values[0], even)

    return x(x, coefficients), generate


@intrinsic
def to_bits(typing: Any, x: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        return builder.bitcast(value, _like(value, ir.IntType(64)))

    return _lanewise(emit, types.uint64, [x], [types.float64])


def _from_integer(conversion: Callable[..., Any], bits: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        return conversion(builder, value, _like(value, ir.DoubleType()))

    return _lanewise(emit, types.float64, [bits], [types.uint64])


@intrinsic
def from_bits(typing: Any, bits: Any) -> Any:
    return _from_integer(ir.IRBuilder.bitcast, bits)


@intrinsic
def to_real(typing: Any, bits: Any) -> Any:
    """The float nearest to an unsigned integer."""
    return _from_integer(ir.IRBuilder.uitofp, bits)


@intrinsic
def rotate_left(typing: Any, bits: Any, places: Any) -> Any:
    def emit(builder: Any, value: Any, count: Any) -> Any:
        return _call(builder, "fshl", value, value, count)

    return _lanewise(emit, types.uint64, [bits, places], [types.uint64] * 2)


@intrinsic
def false_lanes(typing: Any, mask: Any) -> Any:
    """An integer whose bit i is set where lane i of the mask is false."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed = builder.bitcast(values[0], ir.IntType(width_of(mask)))
        return builder.zext(builder.not_(packed), ir.IntType(64))

    return types.uint64(mask), generate


@intrinsic
def lowest_set_bit(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.uint64), generate


@intrinsic(prefer_literal=True)
def zero_lanes(typing: Any, width: Any) -> Any:
    """Zero, with a number of lanes that is known at compile time. One lane is a plain float."""
    kind = vector_of(types.float64, width.literal_value)
    return kind(width), lambda context, builder, signature, values: context.get_constant_null(kind)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """The integer vector 0, 1, ..., LANES - 1."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.VectorType(ir.IntType(64), LANES)(list(range(LANES)))

    return Vector(types.uint64, LANES)(), generate


def _across_lanes(combine: Callable[..., Any], x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, width = values[0], width_of(x)
        if width == 1:
            return value
        while width := width // 2:
            halves = (shuffle(builder, value, value, range(start, start + width)) for start in (0, width))
            value = combine(builder, *halves)
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float64(x), generate


@intrinsic
def lane_sum(typing: Any, x: Any) -> Any:
    return _across_lanes(ir.IRBuilder.fadd, x)


@intrinsic
def lane_max(typing: Any, x: Any) -> Any:
    return _across_lanes(lambda builder, a, b: _call(builder, "maxnum", a, b), x)


@intrinsic
def pack_two(typing: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), 2)(None)
        for lane, value in enumerate(values):
            vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
        return vector

    return Vector(types.float64, 2)(types.float64, types.float64), generate


@intrinsic
def lane_of(typing: Any, vector: Any, lane: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.scalar(vector, types.intp), generate
