"""Weighted sums whose weights are known by their logarithms.

Every sum is kept relative to e^shift, where the shift is the largest log weight so far, so nothing
overflows or vanishes. A *record* is the shift followed by pairs of sums, one in w and one in w^2:

    shift, (sum w, sum w^2), then for each value x: (sum w x, sum w^2 x), (sum w x^2, sum w^2 x^2)
"""

import numpy as np

from ..base.compilation import as_written, inline, kernel, subroutine
from ..base.elementary import exp, moderate_exp
from ..base.memory import (
    STRIP,
    Arena,
    Grid,
    copy,
    grid_of,
    lanes_in,
    load_strip,
    new_arena,
    part,
    release,
    seen_as,
    store_strip,
    zeros,
)
from ..base.simd import Real, at_least, false_lanes, fma, lane_max, lane_sum, spread_like, where, zero_lanes

NO_SHIFT = -1e308  # finite, so that a log weight of -inf minus it is not NaN


def record_length(size: int) -> int:
    """For so many values."""
    return 3 + 4 * size


def empty_records(count: int, size: int) -> np.ndarray:
    """Each for so many values."""
    records = np.zeros((count, record_length(size)))
    records[:, 0] = NO_SHIFT
    return records


# The rows of the running sums, of which the first two are spread over one strip. A value is summed as
# x = value * scale + offset, so that its square does not overflow and its variance does not cancel.
_W, _WW, _WX, _WWX, _WXX, _WWXX, _SCALE, _OFFSET = range(8)


@subroutine
def in_strips(arena: Arena, count: int) -> Grid:
    """Room for so many floats. Long formulas run faster on a strip, whose vectors hide each other's waits."""
    return zeros(arena, 1, (count + STRIP - 1) // STRIP, zero_lanes(STRIP))


@inline
def padded(arena: Arena, groups: int, size: int, zero: Real) -> Grid:
    """Room for the values of a round, which may be read a strip beyond their end."""
    return part(zeros(arena, 1, groups * size + STRIP, zero), 0, groups, size)


@inline
def new_sums(arena: Arena, scaling: Grid, zero: Real) -> Grid:
    """`scaling` has a row of the values' scales and one of their offsets."""
    sums = zeros(arena, np.intp(_OFFSET + 1), scaling.columns + STRIP // lanes_in(zero), zero)
    for k in range(scaling.columns):
        sums[_SCALE, k], sums[_OFFSET, k] = zero + scaling[0, k], zero + scaling[1, k]
    return sums


@inline
def largest_of(log_weights: Grid, count: int) -> float:
    """Of the first so many in these strips. The rest lose their weight."""
    floats, largest = seen_as(log_weights, 0.0), zero_lanes(STRIP) - np.inf
    for unwanted in range(count, floats.size):
        floats[unwanted] = -np.inf
    for k in range(log_weights.size):
        largest = at_least(largest, log_weights[k])
    return lane_max(largest)


@subroutine
def accumulate(log_weights: Grid, largest: float, values: Grid, shift: float, sums: Grid) -> float:
    """Add values, a row for each group of log weights, to `sums`. Returns the new shift."""
    as_written()
    if largest > shift:
        factor, shift = exp(shift - largest), largest
        for row in range(_SCALE):
            for k in range(sums.columns):
                sums[row, k] *= factor * factor if row & 1 else factor
    total, total_of_squares = load_strip(sums, _W, 0), load_strip(sums, _WW, 0)
    for k in range(log_weights.size):
        excess = log_weights[k] - shift  # all zero if the draws have no weights
        log_weights[k] = weight = _weight(excess) if false_lanes(excess >= 0.0) else excess + 1.0
        total += weight
        total_of_squares = fma(weight, weight, total_of_squares)
    store_strip(sums, _W, 0, total), store_strip(sums, _WW, 0, total_of_squares)
    weights = seen_as(log_weights, values[0])
    for k in range(0, values.columns, STRIP // lanes_in(values)):
        wx, wwx = load_strip(sums, _WX, k), load_strip(sums, _WWX, k)
        wxx, wwxx = load_strip(sums, _WXX, k), load_strip(sums, _WWXX, k)
        scale, offset = load_strip(sums, _SCALE, k), load_strip(sums, _OFFSET, k)
        for group in range(values.rows):
            weight, x = weights[group], fma(load_strip(values, group, k), scale, offset)
            product = weight * x
            wx += product
            wwx = fma(weight, product, wwx)
            wxx = fma(product, x, wxx)
            wwxx = fma(product, product, wwxx)
        store_strip(sums, _WX, k, wx), store_strip(sums, _WWX, k, wwx)
        store_strip(sums, _WXX, k, wxx), store_strip(sums, _WWXX, k, wwxx)
    return shift


@inline
def _weight(log_weight: Real) -> Real:
    """Weights below 1e-130 of the largest count as zero: their squares would be subnormal, which is slow."""
    return where(log_weight < -300.0, 0.0, moderate_exp(at_least(log_weight, -300.0)))


@inline
def close_record(shift: float, sums: Grid, records: Grid, row: int) -> None:
    """Add up the lanes of `sums` into a record, and clear them."""
    records[row, 0] = shift
    records[row, 1], records[row, 2] = lane_sum(load_strip(sums, _W, 0)), lane_sum(load_strip(sums, _WW, 0))
    for k in range(records.columns - 3):
        records[row, 3 + k] = lane_sum(sums[_WX + (k & 3), k >> 2])
    for k in range(_SCALE * sums.columns):
        sums[k] = spread_like(0.0, sums[k])


@kernel
def merge_records(records: np.ndarray, first: int, totals: np.ndarray) -> None:
    """Fold them one by one, so that batching does not matter, into the totals from `first` on, cyclically."""
    as_written()
    for row in range(records.shape[0]):
        i = (first + row) % totals.shape[0]
        shift = max(totals[i, 0], records[row, 0])
        old, new = exp(totals[i, 0] - shift), exp(records[row, 0] - shift)
        totals[i, 0] = shift
        for k in range(1, totals.shape[1], 2):
            totals[i, k] = old * totals[i, k] + new * records[row, k]
            totals[i, k + 1] = old * old * totals[i, k + 1] + new * new * records[row, k + 1]


@kernel
def fill_record(log_weights: np.ndarray, values: np.ndarray, scaling: np.ndarray, record: np.ndarray) -> None:
    """The record of stored values (draw, value)."""
    arena = new_arena()
    weights = in_strips(arena, log_weights.size)
    copy(grid_of(log_weights), 0, log_weights.size, seen_as(weights, 0.0), 0)
    rows, sums = padded(arena, *values.shape, 0.0), new_sums(arena, grid_of(scaling), 0.0)
    copy(grid_of(values), 0, values.size, rows, 0)
    shift = accumulate(weights, largest_of(weights, log_weights.size), rows, NO_SHIFT, sums)
    close_record(shift, sums, part(grid_of(record), 0, 1, record.size), 0)
    release(arena)
