"""Bartlett's random triangular matrix, drawn in rounds of many at once.

U is upper triangular, with standard normals above the diagonal and chi variates on it. If R'R is the scale:

- with degrees of freedom df - i on the diagonal, X = U R gives a Wishart draw X'X;
- with df - d + 1 + i, X = inverse(U) R gives an inverse-Wishart draw X'X (Axen, arXiv:2310.15884).

A *group* is the draws that sit side by side in the lanes of a vector, or one draw when d is large.
A *round* is the groups whose random numbers are made in one go.
"""

import itertools
from typing import NamedTuple

from ..base.compilation import as_written, glue, inline, subroutine
from ..base.memory import Arena, Grid, copy, lanes_in, part, seen_as, zeros
from ..base.simd import LANES, Real, zero_lanes
from ..base.tracing import Traced
from ..linalg.pair import Pair
from ..linalg.unrolled import Triangle, upper
from .bits import State
from .variates import ChiTable, chi_table, normals_to_chis, set_chi_df
from .ziggurat import fill_normal

_WIDEST_SIDE_BY_SIDE = 64  # beyond this d, the lanes hold neighbouring columns of one draw


def group_width(d: int) -> int:
    return LANES if d <= _WIDEST_SIDE_BY_SIDE else 1


def nanoseconds_per_draw(d: int) -> float:
    """A rough cost on one core, for choosing how many threads to use and how long a batch may be."""
    return d * (1 + d * (0.75 + d / 100))


class Blocks(NamedTuple):
    """How a key's draws are laid out. Each block has its own stream."""

    groups_in_round: int
    groups_in_opening_round: int  # may be fewer, since a single draw has to pay for a whole round
    draws: int


def blocks_of(d: int, columns_in_round: int, rounds: int, opening_split: int = 1) -> Blocks:
    """Block 0 splits each round into `opening_split` shorter ones."""
    opening = max(1, columns_in_round // opening_split // d)
    groups = opening * opening_split
    return Blocks(groups, opening, group_width(d) * groups * rounds)


class Noise(NamedTuple):
    """The random numbers of one round, with one row of `chi` and `normals` for each group."""

    chi: Grid
    normals: Grid
    table: ChiTable
    vectors: Grid  # the chis and then the normals


@inline
def _covering_vectors(elements: int, zero: Real) -> int:
    """How many vectors hold so many elements like `zero`."""
    return (elements * lanes_in(zero) + LANES - 1) // LANES


@subroutine
def new_noise(arena: Arena, groups: int, d: int, chis: int, share_df: bool, zero: Real) -> Noise:
    """Room for `groups` Bartlett matrices, each with `chis` chi variates, of which d are its diagonal.

    If they `share_df`, which needs one group or groups of whole vectors, that of group 0 holds for all.
    """
    as_written()
    above = d * (d - 1) // 2
    chi_vectors = _covering_vectors(groups * chis, zero)
    vectors = zeros(arena, 1, chi_vectors + _covering_vectors(groups * above, zero), zero_lanes(LANES))
    chi = part(seen_as(vectors, zero), 0, groups, chis)
    normals = part(seen_as(vectors, zero), chi_vectors * LANES // lanes_in(zero), groups, above)
    table = chi_table(arena, _covering_vectors(chis, zero) if share_df else chi_vectors)
    return Noise(chi, normals, table, vectors)


@inline
def diagonal_df(df: Real, d: int, i: int, inverse: bool) -> Real:
    return df - float(d - 1 - i if inverse else i)


@subroutine
def set_df(noise: Noise, group: int, d: int, df: Real, inverse: bool) -> None:
    as_written()
    for i in range(d):
        set_chi_df(noise.table, group * noise.chi.columns + i, diagonal_df(df, d, i, inverse))


@glue
def draw_round(state: State, noise: Noise) -> State:
    chis = part(noise.vectors, 0, 1, _covering_vectors(noise.chi.size, noise.chi[0]))
    return normals_to_chis(fill_normal(state, noise.vectors), noise.table, chis)


@inline
def bartlett_pair(noise: Noise, group: int) -> Pair:
    return noise.chi[group, 0], noise.normals[group, 0], noise.chi[group, 1]


def bartlett_triangle(noise: Traced, group: Traced, d: int) -> Triangle:
    above = itertools.count()
    return {(i, j): noise.chi[group, i] if i == j else noise.normals[group, next(above)] for i, j in upper(d)}


@inline
def bartlett_matrix(noise: Noise, group: int, d: int, out: Grid) -> None:
    used = group * noise.normals.columns
    for i in range(d):
        out[i, i] = noise.chi[group, i]
        if lanes_in(out) == 1:
            copy(noise.normals, used, d - 1 - i, out, i * out.columns + i + 1)
        else:  # rows are too short for a call to memcpy to pay
            for j in range(d - 1 - i):
                out[i, i + 1 + j] = noise.normals[used + j]
        used += d - 1 - i
