"""Standard normals by the ziggurat method of Marsaglia and Tsang (2000), in every lane at once.

Layers of equal area cover the curve exp(-x^2 / 2). A random point of a random layer is kept if it lies under
the curve, and 998 in 1,000 do so plainly, being within the width of the layer above. The bottom layer is a
box of half-width r, and beyond it the envelope exp(-r^2 / 2 - r (|x| - r)).
"""

import math

import numpy as np

from .bits import State, fill_bits, next_bits, next_uniform
from .compilation import as_written, inline, subroutine
from .elementary import exp, log
from .memory import Grid, look_up_neighbours, part, seen_as, shared_table
from .simd import LANES, Bits, Real, absolute, false_lanes, fma, from_bits, lowest_set_bit, to_bits, where

VECTORS_IN_WORD = 64 // LANES  # so many have a bit for each lane in one integer

_LAYERS = 2048
_R = 4.217018697060729  # with this r, the top layer just reaches the peak
_LAYER_BITS = np.uint64(_LAYERS - 1)
_TWO = np.float64(2).view(np.uint64)


def layers() -> tuple[list[float], list[float]]:
    """Layer i has the half-width edges[i], and lies between heights[i] and heights[i + 1]."""
    edges, heights = [_R + 1 / _R, _R], [0.0, math.exp(-_R * _R / 2)]
    for _ in range(_LAYERS - 2):
        heights.append(heights[-1] + edges[0] * heights[1] / edges[-1])
        edges.append(math.sqrt(-2 * math.log(heights[-1])))
    return [*edges, 0.0], [*heights, 1.0]


_edges, _heights = map(shared_table, ("edges", "heights"), layers())


@inline
def _place(bits: Bits) -> Real:
    """In [-1, 1), from the top 52 bits. The low bits choose the layer."""
    return from_bits(bits >> np.uint64(12) | _TWO) - 3.0


@subroutine
def normal_from(state: State, bits: np.uint64) -> tuple[State, float]:
    """One normal, by the whole method, from its first bits and a scalar stream."""
    as_written()
    edges, heights = _edges(), _heights()
    while True:
        layer = np.intp(bits & _LAYER_BITS)
        x = edges[layer] * _place(bits)
        if abs(x) < edges[layer + 1]:
            return state, x
        state, uniform = next_uniform(state)
        height = fma(uniform, heights[layer + 1] - heights[layer], heights[layer])
        if layer == 0:
            state, uniform = next_uniform(state)
            x, height = math.copysign(_R - log(uniform) / _R, x), height * uniform
        if height < exp(-0.5 * x * x):
            return state, x
        state, bits = next_bits(state)


@subroutine
def fill_normal(state: State, out: Grid) -> State:
    """The plain cases in vectors, and the rest one by one. The bits are made a little ahead of their use."""
    as_written()
    state, spare = fill_bits(state, part(out, 0, 1, min(out.size, VECTORS_IN_WORD)))
    floats = seen_as(out, 0.0)
    for start in range(0, out.size, VECTORS_IN_WORD):
        doubtful = np.uint64(0)
        for i in range(start, min(start + VECTORS_IN_WORD, out.size)):
            if i + VECTORS_IN_WORD < out.size:
                state, bits = next_bits(state)
                out[i + VECTORS_IN_WORD] = from_bits(bits)
            edge, edge_above = look_up_neighbours(_edges(), out, i, _LAYER_BITS)
            x = edge * _place(to_bits(out[i]))
            is_plain = absolute(x) < edge_above
            out[i] = where(is_plain, x, out[i])
            doubtful |= false_lanes(is_plain) << np.uint64(LANES * (i - start))
        while doubtful:
            k = LANES * start + lowest_set_bit(doubtful)
            doubtful &= doubtful - np.uint64(1)
            spare, floats[k] = normal_from(spare, to_bits(floats[k]))
    return state
