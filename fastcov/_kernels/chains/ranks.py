"""The series that the diagnostics of Vehtari et al. (2021) are computed on, from one sort of the draws."""

import numpy as np

from ..base.compilation import as_written, inline, kernel
from ..base.memory import Grid, grid_of, part

BULK, LOWER_TAIL, UPPER_TAIL, FOLDED = range(4)


@inline
def _of_series(out: np.ndarray, kind: int, series: int) -> Grid:
    return part(grid_of(out), (kind * out.shape[1] + series) * out.shape[2], 1, out.shape[2])


@inline
def _score(values: Grid, order: Grid, scores: Grid, out: Grid) -> None:
    """The values are sorted, and equal ones share their mean rank."""
    start = 0
    for stop in range(1, values.size + 1):
        if stop == values.size or values[stop] != values[start]:
            for rank in range(start, stop):
                out[order[rank]] = scores[start + stop - 1]
            start = stop


@kernel
def rank_series(draws: np.ndarray, orders: np.ndarray, scores: np.ndarray, out: np.ndarray) -> None:
    """Fill out (4, series, draw) from draws (series, draw), of an even length.

    orders[0] sorts the draws, and orders[1] is scratch.
    BULK and FOLDED get the `scores` of the ranks, in steps of a half, of the draws and of their distances
    from the median. The tails get 1 at or below the 5% and the 95% quantile, and else 0.
    """
    as_written()
    count, n = draws.shape
    for series in range(count):
        own, order = part(grid_of(draws), series * n, 1, n), _of_series(orders, 0, series)
        bulk, folded = _of_series(out, BULK, series), _of_series(out, FOLDED, series)
        lower, upper = _of_series(out, LOWER_TAIL, series), _of_series(out, UPPER_TAIL, series)
        values, distances, refolded = lower, upper, _of_series(orders, 1, series)  # the tails come last
        for rank in range(n):
            values[rank] = own[order[rank]]
        _score(values, order, grid_of(scores), bulk)
        below, above = n // 2 - 1, n // 2
        median = (values[below] + values[above]) / 2
        for rank in range(n):
            down, up = median - values[max(below, 0)], values[min(above, n - 1)] - median
            is_down = (above == n) | ((below >= 0) & (down <= up))
            distances[rank], refolded[rank] = down if is_down else up, order[below if is_down else above]
            below, above = below - is_down, above + (not is_down)
        _score(distances, refolded, grid_of(scores), folded)
        low, high = values[(n - 1) // 20], values[(n - 1) * 19 // 20]
        for draw in range(n):
            lower[draw], upper[draw] = own[draw] <= low, own[draw] <= high
