"""The series that the diagnostics of Vehtari et al. (2021) are computed on, from one sort of the draws."""

import numpy as np

from ..base.blocks import BlockKernel
from ..base.compilation import as_written, inline, subroutine
from ..base.memory import Grid, grid_of, part
from ..base.simd import where
from .autocovariance import add_products

BULK, LOWER_TAIL, UPPER_TAIL, FOLDED = range(4)


@inline
def _of_series(table: np.ndarray, kind: int, series: int) -> Grid:
    size = grid_of(table).columns // table.shape[1]
    return part(grid_of(table), (kind * table.shape[1] + series) * size, 1, size)


@subroutine
def _score(values: Grid, order: Grid, scores: Grid, out: Grid) -> None:
    """The values are sorted, and equal ones share their mean rank."""
    as_written()
    start = 0
    for stop in range(1, values.size + 1):
        out[order[stop - 1]] = scores[start + stop - 1]
        if stop == values.size or values[stop] != values[start]:
            for rank in range(start, stop - 1):
                out[order[rank]] = scores[start + stop - 1]
            start = stop


@subroutine
def _centre(halves: Grid, means: Grid) -> None:
    length = halves.columns
    for half in range(halves.rows):
        own, even, odd = part(halves, half * length, 1, length), 0.0, 0.0
        for t in range(0, length - 1, 2):
            even, odd = even + own[t], odd + own[t + 1]
        means[half] = mean = (even + odd + length % 2 * own[length - 1]) / length
        for t in range(length):
            own[t] -= mean


def _rank_series(
    first: int,
    last: int,
    draws: np.ndarray,
    orders: np.ndarray,
    scores: np.ndarray,
    centred: np.ndarray,
    means: np.ndarray,
    products: np.ndarray,
) -> None:
    """From draws (series, draw) and orders[0], which sorts them; orders[1] is scratch.

    BULK and FOLDED are the `scores` of the ranks, in steps of a half, of the draws and of their distances
    from the median. The tails are 1 at or below the 5% and the 95% quantile, and else 0. They go to centred
    (kind, series, half chain, draw), less their `means`, and their first lagged `products` are added up.
    """
    n = draws.shape[1]
    for series in range(first, last):
        own, order = part(grid_of(draws), series * n, 1, n), _of_series(orders, 0, series)
        lower, upper = _of_series(centred, LOWER_TAIL, series), _of_series(centred, UPPER_TAIL, series)
        values, distances, refolded = lower, upper, _of_series(orders, 1, series)  # the tails come last
        for rank in range(n):
            values[rank] = own[order[rank]]
        _score(values, order, grid_of(scores), _of_series(centred, BULK, series))
        median, below, above = (values[n // 2 - 1] + values[n // 2]) / 2, 0, n - 1
        for rank in range(n - 1, -1, -1):  # from the ends inward, so that neither side can run out
            down, up = median - values[below], values[above] - median
            is_down = int(down > up)
            distances[rank] = where(down > up, down, up)
            refolded[rank] = order[above + is_down * (below - above)]
            below, above = below + is_down, above - 1 + is_down
        _score(distances, refolded, grid_of(scores), _of_series(centred, FOLDED, series))
        low, high = values[(n - 1) // 20], values[(n - 1) * 19 // 20]
        for draw in range(n):
            lower[draw], upper[draw] = own[draw] <= low, own[draw] <= high
        for kind in range(FOLDED + 1):
            halves = part(_of_series(centred, kind, series), 0, centred.shape[2], centred.shape[3])
            _centre(halves, _of_series(means, kind, series))
            lags = 1 if kind == FOLDED else products.shape[2]  # only its R-hat is wanted
            add_products(halves, part(_of_series(products, kind, series), 0, 1, lags))


rank_kernel = BlockKernel(_rank_series, grain=1)
