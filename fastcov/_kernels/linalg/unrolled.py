"""The algebra of `triangular` for small matrices, traced into straight-line code that works in registers."""

import functools
import operator
from collections.abc import Iterable
from typing import Any, TypeAlias

from numba.extending import register_jitable

from ..base.compilation import inline
from ..base.simd import fma, spread_like
from ..base.tracing import Traced, call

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


def solve(left: Triangle, right: Triangle, reciprocals: dict[int, Traced] | None = None) -> Triangle:
    """The `reciprocals` of the diagonal of `left` may be known already."""
    reciprocals, x = reciprocals or {i: 1.0 / left[i, j] for i, j in left if i == j}, dict(right)
    for i, j in sorted(x, key=lambda place: (place[1], -place[0])):  # up each column
        x[i, j] = dot(((-left[i, k], x[k, j]) for k in range(j, i, -1)), x[i, j]) * reciprocals[i]
    return x


def divide(left: Triangle, unit: Triangle) -> Triangle:
    """left @ inverse(unit), where `unit` has ones on its diagonal."""
    x = dict(left)
    for i, j in x:
        x[i, j] = dot(((-x[i, k], unit[k, j]) for k in range(i, j)), x[i, j])
    return x


def unit_cholesky(matrix: Triangle) -> tuple[list[Traced], Triangle]:
    """The pivots and U, with ones on its diagonal, such that the matrix is U' diag(pivots) U."""
    rest, unit = dict(matrix), dict(matrix)
    for i, j in rest:
        rest[i, j] = dot(((-rest[k, i], unit[k, j]) for k in range(i)), rest[i, j])
        if i == j:
            unit[i, j] = call(spread_like, 1.0, rest[i, i])
        else:  # a row of several entries shares one reciprocal
            unit[i, j] = rest[i, j] * (1.0 / rest[i, i]) if (i, i + 2) in rest else rest[i, j] / rest[i, i]
    return [rest[i, j] for i, j in rest if i == j], unit


def gram(factor: Triangle) -> Triangle:
    return {(i, j): dot((factor[k, i], factor[k, j]) for k in range(i + 1)) for i, j in factor}


def row_norm_squared(matrix: Triangle, i: int, d: int) -> Traced:
    return dot((matrix[i, j], matrix[i, j]) for j in range(i, d))
