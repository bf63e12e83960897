"""Weighted sums whose weights are known by their logarithms.

Every sum is kept relative to e^shift, where the shift is the largest log weight so far, so nothing
overflows or vanishes. A *record* is the shift followed by pairs of sums, one in w and one in w^2:

    shift, (sum w, sum w^2), then for each value x: (sum w x, sum w^2 x), (sum w x^2, sum w^2 x^2)
"""

import numpy as np

from .compilation import as_written, inline, kernel, subroutine
from .elementary import exp
from .memory import Grid, grid_of, part
from .simd import Real, at_least, fma, lane_max, lane_sum, spread_like, where

NO_SHIFT = -1e308  # finite, so that a log weight of -inf minus it is not NaN


def empty_record(d: int) -> np.ndarray:
    """For the distinct entries of a d x d matrix."""
    record = np.zeros(3 + 2 * d * (d + 1))
    record[0] = NO_SHIFT
    return record


@inline
def _rescale(sums: Grid, factor: float) -> None:
    for k in range(0, sums.size, 2):
        sums[k] *= factor
        sums[k + 1] *= factor * factor


@subroutine
def accumulate(log_weights: Grid, values: Grid, shift: float, sums: Grid) -> float:
    """Add a round of weighted values, one row for each log weight, to `sums`, and return the new shift."""
    as_written()
    zero = spread_like(0.0, log_weights[0])
    largest = zero + shift
    for group in range(log_weights.size):
        largest = at_least(largest, log_weights[group])
    new_shift = lane_max(largest)
    if new_shift > shift:
        _rescale(sums, exp(shift - new_shift))
    weights = log_weights
    total, total_of_squares = sums[0], sums[1]
    for group in range(weights.size):
        weights[group] = weight = _weight(log_weights[group] - new_shift)
        total += weight
        total_of_squares = fma(weight, weight, total_of_squares)
    sums[0], sums[1] = total, total_of_squares
    for k in range(values.columns):
        at = 2 + 4 * k
        wx, wwx, wxx, wwxx = sums[at], sums[at + 1], sums[at + 2], sums[at + 3]
        for group in range(weights.size):
            weight, x = weights[group], values[group, k]
            product = weight * x
            wx += product
            wwx = fma(weight, product, wwx)
            wxx = fma(product, x, wxx)
            wwxx = fma(product, product, wwxx)
        sums[at], sums[at + 1], sums[at + 2], sums[at + 3] = wx, wwx, wxx, wwxx
    return new_shift


@inline
def _weight(log_weight: Real) -> Real:
    """Weights below 1e-130 of the largest count as zero: their squares would be subnormal, which is slow."""
    return where(log_weight < -300.0, 0.0, exp(at_least(log_weight, -300.0)))


@inline
def close_record(shift: float, sums: Grid, records: Grid, row: int) -> None:
    """Add up the lanes of `sums` into a record, and clear them."""
    records[row, 0] = shift
    for k in range(sums.size):
        records[row, 1 + k] = lane_sum(sums[k])
        sums[k] = spread_like(0.0, sums[k])


@kernel
def merge_records(records: np.ndarray, total: np.ndarray) -> None:
    """Fold records into `total` one by one, so that the result does not depend on how they were batched."""
    as_written()
    for row in range(records.shape[0]):
        shift = max(total[0], records[row, 0])
        old, new = exp(total[0] - shift), exp(records[row, 0] - shift)
        total[0] = shift
        for k in range(1, total.size, 2):
            total[k] = old * total[k] + new * records[row, k]
            total[k + 1] = old * old * total[k + 1] + new * new * records[row, k + 1]


@kernel
def fill_record(log_weights: np.ndarray, values: np.ndarray, record: np.ndarray) -> None:
    """An empty record gets the sums of stored values (draw, value). The log weights are overwritten."""
    record[0] = accumulate(
        grid_of(log_weights), grid_of(values), NO_SHIFT, part(grid_of(record), 1, 1, record.size - 1)
    )
