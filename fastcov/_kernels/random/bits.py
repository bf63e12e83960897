"""Random bits: SFC64 streams (Doty-Humphrey; also in NumPy), seeded by Philox4x32-10 (Salmon et al.).

Philox turns (key, stream number) into a starting state, so any stream can start anywhere, at any time.
A state is a tuple that each function takes and returns, which keeps it in registers.
"""

from typing import Any, TypeAlias

import numpy as np

from ..base.compilation import as_written, inline, subroutine
from ..base.memory import Grid
from ..base.simd import (
    LANES,
    Bits,
    Real,
    fma,
    from_bits,
    lane_numbers,
    lane_of,
    rotate_left,
    spread_like,
    to_bits,
    to_real,
)

State: TypeAlias = tuple[Bits, Bits, Bits, Bits]
Key: TypeAlias = Any  # four uint64, of which the low halves are used

_WORD = np.uint64(32)
_LOW_WORD = np.uint64(2**32 - 1)
_PHILOX_MULTIPLIERS = (np.uint64(0xD2511F53), np.uint64(0xCD9E8D57))
_PHILOX_KEY_STEPS = (np.uint64(0x9E3779B9), np.uint64(0xBB67AE85))
_SECOND_HALF = np.uint64(2**31)
_SEGMENT_BITS = 36


@subroutine
def philox(counter: State, key0: np.uint64, key1: np.uint64) -> State:
    """Four 32-bit words from a counter of four and a key of two."""
    as_written()
    c0, c1, c2, c3 = counter
    for _ in range(10):
        first = (c0 & _LOW_WORD) * _PHILOX_MULTIPLIERS[0]
        second = (c2 & _LOW_WORD) * _PHILOX_MULTIPLIERS[1]
        c0, c2 = (second >> _WORD) ^ c1 ^ key0, (first >> _WORD) ^ c3 ^ key1
        c1, c3 = second, first
        key0 += _PHILOX_KEY_STEPS[0]
        key1 += _PHILOX_KEY_STEPS[1]
    return c0 & _LOW_WORD, c1 & _LOW_WORD, c2 & _LOW_WORD, c3 & _LOW_WORD


@inline
def start_stream(key: Key, number: Bits) -> State:
    """The state of stream `number` (below 2^63) under a 128-bit key."""
    key2, key3 = spread_like(key[2], number), spread_like(key[3], number)
    a = philox((number, number >> _WORD, key2, key3), key[0], key[1])
    b = philox((number, (number >> _WORD) | _SECOND_HALF, key2, key3), key[0], key[1])
    return a[0] << _WORD | a[1], a[2] << _WORD | a[3], b[0] << _WORD | b[1], b[2] << _WORD | b[3]


@subroutine
def start_block(key: Key, block: int) -> State:
    """One stream for each lane of a block."""
    as_written()
    return start_stream(key, lane_numbers() + np.uint64(LANES * block))


@inline
def start_segment(key: Key, block: int, segment: int) -> State:
    """For chains that can pause: each segment of a block's run has its own streams."""
    return start_block(key, block << _SEGMENT_BITS | segment)


@inline
def save_state(state: State, vectors: Grid) -> None:
    vectors[0], vectors[1] = from_bits(state[0]), from_bits(state[1])
    vectors[2], vectors[3] = from_bits(state[2]), from_bits(state[3])


@inline
def saved_state(vectors: Grid) -> State:
    return to_bits(vectors[0]), to_bits(vectors[1]), to_bits(vectors[2]), to_bits(vectors[3])


@inline
def next_bits(state: State) -> tuple[State, Bits]:
    a, b, c, counter = state
    bits = a + b + counter
    mixed = b ^ (b >> np.uint64(11)), c + (c << np.uint64(3)), rotate_left(c, 24) + bits
    return (*mixed, counter + np.uint64(1)), bits


@inline
def branch_off(state: State) -> tuple[State, State]:
    """Also a new scalar stream, for a lane that needs more bits than the others."""
    state, bits = next_bits(state)
    return state, (lane_of(bits, 0), lane_of(bits, 1), lane_of(bits, 2), lane_of(bits, 3))


@inline
def next_uniform(state: State) -> tuple[State, Real]:
    """A uniform number in (0, 1]. All 64 bits count, so it reaches down to 2^-65."""
    state, bits = next_bits(state)
    return state, fma(to_real(bits), 2.0**-64, 2.0**-65)
