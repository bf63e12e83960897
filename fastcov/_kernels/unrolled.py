"""The algebra of `triangular` for small matrices, traced into straight-line code that works in registers."""

import functools
import operator
from collections.abc import Iterable
from typing import Any, TypeAlias

from numba.extending import register_jitable

from .compilation import inline
from .simd import fma, sqrt
from .tracing import Traced, call

LARGEST_UNROLLED = 11  # beyond this the code is slow to compile, and tiles are nearly as fast

Triangle: TypeAlias = dict[tuple[int, int], Traced]  # the upper entries, row by row


@register_jitable
def is_small(d: int) -> bool:
    """Whether the algebra is done in registers, here or by `pair`."""
    return 1 < d <= LARGEST_UNROLLED


@inline
def tiled_size(d: int) -> int:
    """Of the matrices that a kernel needs in memory."""
    return 0 if is_small(d) else d


def upper(d: int) -> list[tuple[int, int]]:
    return [(i, j) for i in range(d) for j in range(i, d)]


def load(matrix: Traced, d: int) -> Triangle:
    return {place: matrix[place] for place in upper(d)}


def total(terms: Iterable[Traced]) -> Traced:
    return functools.reduce(operator.add, terms)


def dot(pairs: Iterable[tuple[Traced, Traced]], result: Any = None) -> Traced:
    for a, b in pairs:
        result = a * b if result is None else call(fma, a, b, result)
    return result


def multiply(left: Triangle, right: Triangle) -> Triangle:
    return {(i, j): dot((left[i, k], right[k, j]) for k in range(i, j + 1)) for i, j in left}


def solve(left: Triangle, right: Triangle) -> Triangle:
    reciprocals, x = {i: 1.0 / left[i, j] for i, j in left if i == j}, dict(right)
    for i, j in sorted(x, key=lambda place: (place[1], -place[0])):  # up each column
        x[i, j] = dot(((-left[i, k], x[k, j]) for k in range(j, i, -1)), x[i, j]) * reciprocals[i]
    return x


def divide(left: Triangle, right: Triangle) -> Triangle:
    """left @ inverse(right)."""
    reciprocals, x = {i: 1.0 / right[i, j] for i, j in right if i == j}, dict(left)
    for i, j in x:
        x[i, j] = dot(((-x[i, k], right[k, j]) for k in range(i, j)), x[i, j]) * reciprocals[j]
    return x


def cholesky(matrix: Triangle) -> Triangle:
    x = dict(matrix)
    for i, j in x:
        rest = dot(((-x[k, i], x[k, j]) for k in range(i)), x[i, j])
        x[i, j] = call(sqrt, rest) if i == j else rest * (1.0 / x[i, i])
    return x


def gram(factor: Triangle) -> Triangle:
    return {(i, j): dot((factor[k, i], factor[k, j]) for k in range(i + 1)) for i, j in factor}


def row_norm_squared(matrix: Triangle, i: int, d: int) -> Traced:
    return dot((matrix[i, j], matrix[i, j]) for j in range(i, d))
