"""The lanes that a vector loop could not decide, noted as it goes and visited when it has ended.

A branch inside the loop would often be mispredicted, and would have to wait for the vectors before it.
"""

from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..base.compilation import inline
from ..base.simd import LANES, lowest_set_bit

VECTORS_IN_STRETCH = 128  # a byte for each, read in words of eight

Marks: TypeAlias = Any
_WORDS = ir.VectorType(ir.IntType(64), VECTORS_IN_STRETCH // 8)
_POINTER = types.CPointer(types.uint64)


@intrinsic
def new_marks(typing: Any) -> Any:
    """On the stack of the calling function."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = cgutils.alloca_once(builder, _WORDS)
        builder.store(_WORDS(None), words)
        return builder.bitcast(words, _WORDS.element.as_pointer())

    return _POINTER(), generate


@intrinsic
def mark_unless(typing: Any, marks: Any, vector: Any, is_plain: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        byte = builder.gep(builder.bitcast(values[0], ir.IntType(LANES).as_pointer()), [values[1]])
        builder.store(builder.bitcast(builder.not_(values[2]), ir.IntType(LANES)), byte)

    return types.void(marks, types.intp, is_plain), generate


@intrinsic
def marked_words(typing: Any, marks: Any) -> Any:
    """A bit for each word that has any."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = builder.load(builder.bitcast(values[0], _WORDS.as_pointer()), align=8)
        flags = builder.bitcast(builder.icmp_unsigned("!=", words, _WORDS(None)), ir.IntType(_WORDS.count))
        return builder.zext(flags, _WORDS.element)

    return types.uint64(marks), generate


@inline
def next_marked(marks: Marks, words: np.uint64, start: int) -> tuple[np.uint64, int]:
    """Strike off the first, in the stretch from vector `start`. Gives the words left, and its place."""
    word = lowest_set_bit(words)
    lanes = marks[word]
    marks[word] = rest = lanes & (lanes - np.uint64(1))
    return words & (words - np.uint64(rest == 0)), LANES * start + 64 * word + lowest_set_bit(lanes)
