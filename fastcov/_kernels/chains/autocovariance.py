"""The first lags of the autocovariance of chains, which is all that a well-mixed chain needs."""

import numpy as np

from ..base.blocks import BlockKernel
from ..base.compilation import as_written, inline, subroutine
from ..base.memory import Grid, grid_of, new_arena, part, release, seen_as, zeros
from ..base.simd import LANES, Real, fma, lane_sum, zero_lanes

_STRETCH = 4096  # of a chain, which stays in the cache for all the lags


@inline
def _vector_at(values: Grid, start: int) -> Real:
    return seen_as(part(values, start, 1, LANES), zero_lanes(LANES))[0]


@subroutine
def add_products(chains: Grid, out: Grid) -> None:
    """out[lag] += sum of chains[chain, t] chains[chain, t + lag]."""
    as_written()
    length = chains.columns
    for start in range(0, length, _STRETCH):
        stop = min(start + _STRETCH, length)
        for lag in range(0, out.size, 4):  # four sums hide each other's waits
            rest = start + max(0, min(stop, length - lag - 3) - start) // LANES * LANES
            s0 = s1 = s2 = s3 = zero_lanes(LANES)
            for chain in range(chains.rows):
                for t in range(chain * length + start, chain * length + rest, LANES):
                    values = _vector_at(chains, t)
                    s0 = fma(values, _vector_at(chains, t + lag), s0)
                    s1 = fma(values, _vector_at(chains, t + lag + 1), s1)
                    s2 = fma(values, _vector_at(chains, t + lag + 2), s2)
                    s3 = fma(values, _vector_at(chains, t + lag + 3), s3)
            sums = lane_sum(s0), lane_sum(s1), lane_sum(s2), lane_sum(s3)
            for k in range(lag, min(lag + 4, out.size)):
                for chain in range(chains.rows):
                    total = 0.0
                    for t in range(rest, min(stop, length - k)):
                        total = fma(chains[chain, t], chains[chain, t + k], total)
                    out[k] += total
                out[k] += sums[k - lag]


def _add_centred_products(
    first: int,
    last: int,
    draws: np.ndarray,
    starts: np.ndarray,
    length: int,
    means: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
) -> None:
    """Block k is the half chain from draws[starts[k]], centred and scaled. It adds to out[k]."""
    arena = new_arena()
    half = zeros(arena, 1, length, 0.0)
    for k in range(first, last):
        own, mean, factor = part(grid_of(draws), starts[k], 1, length), means[k], 1 / scales[k]
        for t in range(length):
            half[t] = (own[t] - mean) * factor
        add_products(half, part(grid_of(out), k * out.shape[1], 1, out.shape[1]))
    release(arena)


products_kernel = BlockKernel(_add_centred_products, grain=1)
