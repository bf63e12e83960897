"""The first lags of the autocovariance of chains, which is all that a well-mixed chain needs."""

import numpy as np

from ..base.compilation import as_written, kernel
from ..base.memory import STRIP, grid_of, load_strip
from ..base.simd import fma, lane_sum, zero_lanes

_STRETCH = 2048  # of a chain, which stays in the cache for all the lags


@kernel
def add_lagged_products(centred: np.ndarray, out: np.ndarray) -> None:
    """out[series, lag] += sum of centred[series, chain, t] centred[series, chain, t + lag]."""
    as_written()
    _, chains, length = centred.shape
    values = grid_of(centred)
    for series in range(values.rows):
        for chain in range(chains):
            end = (chain + 1) * length
            for start in range(chain * length, end, _STRETCH):
                for lag in range(out.shape[1]):
                    t, stop, sums = start, min(start + _STRETCH, end - lag), zero_lanes(STRIP)
                    while t + STRIP <= stop:
                        sums = fma(load_strip(values, series, t), load_strip(values, series, t + lag), sums)
                        t += STRIP
                    total = lane_sum(sums)
                    for last in range(t, stop):
                        total = fma(values[series, last], values[series, last + lag], total)
                    out[series, lag] += total
