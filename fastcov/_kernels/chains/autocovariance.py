"""The first lags of the autocovariance of chains, which is all that a well-mixed chain needs."""

import numpy as np

from ..base.compilation import as_written, inline, kernel, subroutine
from ..base.memory import STRIP, Grid, grid_of, load_strip, part, seen_as
from ..base.simd import LANES, Real, fma, lane_numbers, lane_sum, to_real, where, zero_lanes

_STRETCH = 4096  # of a chain, which stays in the cache for all the lags


@inline
def _vector_at(values: Grid, start: int) -> Real:
    return seen_as(part(values, start, 1, LANES), zero_lanes(LANES))[0]


@subroutine
def add_products(chains: Grid, out: Grid) -> None:
    """out[lag] += sum of chains[chain, t] chains[chain, t + lag]."""
    as_written()
    for start in range(0, chains.columns, _STRETCH):
        for lag in range(out.size):
            count = min(_STRETCH, chains.columns - lag - start)
            strips, vectors, total = zero_lanes(STRIP), zero_lanes(LANES), 0.0
            for chain in range(chains.rows if count > 0 else 0):
                t = chain * chains.columns + start
                stop = t + count
                while t + STRIP <= stop:
                    strips = fma(load_strip(chains, 0, t), load_strip(chains, 0, t + lag), strips)
                    t += STRIP
                for last in range(t, stop if count < LANES else t):
                    total = fma(chains[last], chains[last + lag], total)
                while t < stop and count >= LANES:  # the last vector overlaps the one before
                    first = min(t, stop - LANES)
                    values = where(to_real(lane_numbers()) < float(t - first), 0.0, _vector_at(chains, first))
                    vectors, t = fma(values, _vector_at(chains, first + lag), vectors), t + LANES
            out[lag] += lane_sum(strips) + lane_sum(vectors) + total


@kernel
def add_lagged_products(centred: np.ndarray, out: np.ndarray) -> None:
    """For each series of an array (series, chain, draw)."""
    count, chains, length = centred.shape
    for series in range(count):
        own = part(grid_of(centred), series * chains * length, chains, length)
        add_products(own, part(grid_of(out), series * out.shape[1], 1, out.shape[1]))
