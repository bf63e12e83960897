"""Copies between the callers' stacks of matrices and the kernels' padded, side-by-side ones."""

from typing import Any

from ..base.compilation import as_written, by_type, inline, subroutine
from ..base.memory import (
    Arena,
    Grid,
    copy,
    lanes_in,
    load_across_rows,
    part,
    prefetch,
    seen_as,
    store_across_rows,
    zeros,
)
from ..base.simd import LANES, Real, from_bits, lane_of, to_bits, width_of, zero_lanes


@subroutine
def load(source: Grid, first: int, repeats: int, d: int, out: Grid) -> None:
    """Lane l of `out` gets row (first + l) // repeats of `source`, counted cyclically, in rows of d."""
    as_written()
    width, floats, rows = lanes_in(out), seen_as(out, 0.0), source.columns // d
    item, repeat = first // repeats % source.rows, first % repeats
    for lane in range(width):
        for i in range(rows):
            for j in range(d):
                floats[i, j * width + lane] = source[item, i * d + j]
        repeat += 1
        if repeat == repeats:
            item, repeat = (item + 1 if item + 1 < source.rows else 0), 0


@subroutine
def load_matrices(source: Grid, first: int, d: int, places: Grid, out: Grid) -> None:
    """As `load` without repeats, but whole vectors at a time where it can. Those come transposed."""
    as_written()
    vectors = seen_as(out, zero_lanes(LANES))
    if lanes_in(out) != LANES or first + LANES > source.rows or d == 1:
        load(source, first, 1, d, out)
        return
    for start in range(0, d * d, 4):
        k = min(start, d * d - 4)
        for line in range(4):
            prefetch(source, (first + LANES) * d * d + (start + line) * LANES)
        entries = load_across_rows(source, first, k)
        for step in range(4):
            vectors[to_bits(places[k + step])] = entries[step]


@inline
def store(values: Grid, out: Grid, first: int, stride: int) -> None:
    """Row first + l of `out`, if there is one, gets lane l of `values` in columns `stride` apart."""
    width, floats = lanes_in(values), seen_as(values, 0.0)
    for lane in range(min(width, out.rows - first)):
        for k in range(values.size):
            out[first + lane, k * stride] = floats[k * width + lane]


@subroutine
def entry_places(arena: Arena, matrix: Grid, d: int, symmetric: bool) -> Grid:
    """Where each entry of a symmetric or lower triangular result stands in the upper triangle `matrix`.

    The table holds integers as the bits of floats. A single matrix, which is large, does not need it.
    """
    as_written()
    places = zeros(arena, d if lanes_in(matrix) > 1 else 0, d, 0.0)
    for i in range(places.rows):
        for j in range(d):
            places[i, j] = from_bits(
                i * matrix.columns + j if symmetric and i < j else j * matrix.columns + i
            )
    return places


def _store_side_by_side(matrix: Grid, d: int, symmetric: bool, places: Grid, out: Grid, first: int) -> bool:
    def entry(k: int) -> Real:
        return matrix[to_bits(places[k])]

    if d == 1 or first + LANES > out.rows:
        return False
    for start in range(0, places.size, 4):
        k = min(start, places.size - 4)  # the last step overlaps the one before
        for line in range(4):  # the processor does not foresee writes that jump between rows
            prefetch(out, (first + LANES) * out.columns + (start + line) * LANES)
        store_across_rows(out, first, k, (entry(k), entry(k + 1), entry(k + 2), entry(k + 3)))
    return True


def _store_two(matrix: Grid, d: int, symmetric: bool, places: Grid, out: Grid, first: int) -> bool:
    """Each row is a chain, whose next matrix follows this one."""
    if first + 2 > out.rows:
        return False
    for k in range(2 * places.size, 3 * places.size, LANES):
        prefetch(out, first * out.columns + k), prefetch(out, (first + 1) * out.columns + k)
    for k in range(places.size):
        entries = matrix[to_bits(places[k])]
        out[first, k], out[first + 1, k] = lane_of(entries, 0), lane_of(entries, 1)
    return True


def _store_large(matrix: Grid, d: int, symmetric: bool, places: Grid, out: Grid, first: int) -> bool:
    """Transpose in square blocks; then, if symmetric, copy the upper triangle as it stands."""

    def piece(j: int, i: int) -> Real:
        return seen_as(part(matrix, j * matrix.columns + i, 1, LANES), zero_lanes(LANES))[0]

    target = part(out, first * out.columns, d, d)
    for top in range(0, d, LANES):
        i = min(top, d - LANES)
        for left in range(0, min(top + LANES, d) if symmetric else d, LANES):
            j = min(left, d - LANES)
            low = piece(j, i), piece(j + 1, i), piece(j + 2, i), piece(j + 3, i)
            high = piece(j + 4, i), piece(j + 5, i), piece(j + 6, i), piece(j + 7, i)
            store_across_rows(target, i, j, (*low, *high))
        if symmetric:
            for row in range(i, i + LANES):
                copy(matrix, row * matrix.columns + row, d - row, target, row * d + row)
    return True


@by_type
def _store_in_vectors(matrix: Any, d: Any, symmetric: Any, places: Any, out: Any, first: Any) -> Any:
    """Whether it could. Only the way that suits the lanes is compiled."""
    return {1: _store_large, 2: _store_two, LANES: _store_side_by_side}[width_of(matrix.dtype)]


@subroutine
def store_matrices(matrix: Grid, d: int, symmetric: bool, places: Grid, out: Grid, first: int) -> None:
    """Row first + l of `out`, if there is one, gets lane l: mirrored if symmetric, and else transposed."""
    as_written()
    width, floats = lanes_in(matrix), seen_as(matrix, 0.0)
    if not _store_in_vectors(matrix, d, symmetric, places, out, first):
        for lane in range(min(width, out.rows - first)):
            for k in range(places.size):
                out[first + lane, k] = floats[width * int(to_bits(places[k])) + lane]
