"""Standard normals by the ziggurat method of Marsaglia and Tsang (2000), in every lane at once.

Layers of equal area cover the curve exp(-x^2 / 2). A random point of a random layer is kept if it lies under
the curve, and 998 in 1,000 do so plainly, being within the width of the layer above. The bottom layer is a
box of half-width r, and beyond it the envelope exp(-r^2 / 2 - r (|x| - r)).
"""

import math

import numpy as np

from ..base.compilation import as_written, inline, kernel, subroutine
from ..base.elementary import log, moderate_exp
from ..base.memory import Grid, grid_of, look_up_neighbours, seen_as, shared_table
from ..base.simd import LANES, Bits, Real, absolute, fma, from_bits, to_bits, where, zero_lanes
from .bits import Key, State, branch_off, next_bits, next_uniform, start_block
from .undecided import VECTORS_IN_STRETCH, mark_unless, marked_words, new_marks, next_marked

_VECTORS_AHEAD = 8  # bits are made so long before their use, so that their lanes can be read at once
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


@inline
def _candidate(bits: np.uint64) -> tuple[np.intp, float]:
    layer = np.intp(bits & _LAYER_BITS)
    return layer, _edges()[layer] * _place(bits)


@subroutine
def _at_the_edge(state: State, bits: np.uint64) -> float:
    """One normal, from a scalar stream and the bits of a point that is not plainly under the curve."""
    as_written()
    heights, (layer, x) = _heights(), _candidate(bits)
    while True:
        state, uniform = next_uniform(state)
        height = fma(uniform, heights[layer + 1] - heights[layer], heights[layer])
        if layer == 0:
            state, uniform = next_uniform(state)
            x, height = math.copysign(_R - log(uniform) / _R, x), height * uniform
        # The next point is drawn either way, since a branch on this test would be a coin toss.
        is_under = height < moderate_exp(-0.5 * x * x)
        state, bits = next_bits(state)
        layer, next_x = _candidate(bits)
        x = where(is_under, x, next_x)
        if abs(next_x) < _edges()[layer + 1] or is_under:
            return x


@subroutine
def fill_normal(state: State, out: Grid) -> State:
    """The plain cases in vectors, and the rest one by one."""
    as_written()
    for i in range(min(out.size, _VECTORS_AHEAD)):
        state, bits = next_bits(state)
        out[i] = from_bits(bits)
    floats, marks = seen_as(out, 0.0), new_marks()
    for start in range(0, out.size, VECTORS_IN_STRETCH):
        for i in range(start, min(start + VECTORS_IN_STRETCH, out.size)):
            if i + _VECTORS_AHEAD < out.size:
                state, bits = next_bits(state)
                out[i + _VECTORS_AHEAD] = from_bits(bits)
            edge, edge_above = look_up_neighbours(_edges(), out, i, _LAYER_BITS)
            x = edge * _place(to_bits(out[i]))
            is_plain = absolute(x) < edge_above
            out[i] = where(is_plain, x, out[i])
            mark_unless(marks, i - start, is_plain)
        words = marked_words(marks)
        while words:
            words, k = next_marked(marks, words, start)
            state, spare = branch_off(state)
            floats[k] = _at_the_edge(spare, to_bits(floats[k]))
    return state


@kernel
def fill_with_normals(key: Key, out: np.ndarray) -> None:
    """`out` has a row for each vector."""
    fill_normal(start_block(key, 0), seen_as(grid_of(out), zero_lanes(LANES)))
