"""The algebra of `triangular`, hand-coded for 2 x 2 matrices held as their entries (00, 01, 11)."""

from typing import TypeAlias

from ..base.compilation import inline
from ..base.memory import Grid
from ..base.simd import Real, fma

Pair: TypeAlias = tuple[Real, Real, Real]


@inline
def load(matrix: Grid) -> Pair:
    return matrix[0, 0], matrix[0, 1], matrix[1, 1]


@inline
def multiply(left: Pair, right: Pair) -> Pair:
    return left[0] * right[0], fma(left[0], right[1], left[1] * right[2]), left[2] * right[2]


@inline
def solve(left: Pair, right: Pair) -> Pair:
    reciprocal = 1.0 / left[0]
    last = right[2] / left[2]
    return right[0] * reciprocal, fma(-left[1], last, right[1]) * reciprocal, last


@inline
def gram(factor: Pair) -> Pair:
    return factor[0] * factor[0], factor[0] * factor[1], fma(factor[1], factor[1], factor[2] * factor[2])
