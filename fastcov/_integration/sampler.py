"""A source of weighted matrices in numbered blocks, each of which can be made again from a key."""

import abc
import copy
import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol, Self

import numpy as np

from .._kernels.weights.logsumexp import empty_records, fill_record
from .._linalg import outer
from .._runtime.memory import kernel_input
from .._runtime.threads import thread_count

FLOATS_AT_A_TIME = 2**18

_FLOATS_IN_CHUNK = 2**23  # of the draws, had they been stored
_MOST_DRAWS_IN_CHUNK = 2**21
_FEWEST_BLOCKS_IN_CHUNK = 4
_PYTHON_SLOWDOWN = 64
_FLOATS_FOR_ANY_RTOL = 2**35  # about half a minute's worth


def power_of_two_in(count: int) -> int:
    """The largest that is at most the count, or 0."""
    return 1 << count.bit_length() >> 1


class Layout(NamedTuple):
    """The draws are dealt evenly to independent sequences. A *row* is the next block of each."""

    block_size: int
    sequences: int = 1  # several are scramblings of Sobol points

    def blocks(self, draws: int) -> range:
        return range(self.sequences * -(-draws // (self.sequences * self.block_size)))

    def lengths(self, draws: int) -> np.ndarray:
        """Of the sequences."""
        return (draws + np.arange(self.sequences)[::-1]) // self.sequences

    def describe(self, blocks: range, draws: int) -> np.ndarray:
        """For each, the number of its random streams, that of its first draw, and its count of draws."""
        numbers = np.arange(blocks.start, blocks.stop)
        rows, sequences = np.divmod(numbers, self.sequences)
        firsts = rows * self.block_size
        counts = np.minimum(self.lengths(draws)[sequences] - firsts, self.block_size)
        return np.array([sequences if self.sequences > 1 else numbers, firsts, counts]).T.copy()


class Values(Protocol):
    """What is summed. Calling it on a stack of matrices gives an array (matrix, value)."""

    scaling: np.ndarray  # as `logsumexp.new_sums` takes it
    floor: float  # a draw with a lower log weight is left out

    @property
    def address(self) -> int | None:
        """Of a compiled function; 0 for the entries themselves; None if only Python can call it."""

    def __call__(self, matrices: np.ndarray) -> np.ndarray: ...


class Entries:
    """The upper triangle, row by row, in `units` and less a centre."""

    address, floor = 0, -np.inf

    def __init__(self, units: np.ndarray, centre: np.ndarray) -> None:
        self.units, self.centre, self._upper = units, centre, np.nonzero(np.tri(len(units), dtype=bool).T)
        self.scaling = np.array([1 / outer(units)[self._upper], -centre[self._upper]])

    def __call__(self, matrices: np.ndarray) -> np.ndarray:
        """A draw too large to square has no weight, but 0 times inf would spoil the sums."""
        with np.errstate(over="ignore"):
            largest = (1e140 / self.scaling[0]).clip(max=1e308)
        return matrices[:, self._upper[0], self._upper[1]].clip(-largest, largest)


class Sampler(abc.ABC):
    """The true log weights are those that it gives plus `log_constant`."""

    def __init__(
        self, dim: int, layout: Layout, values: Values, log_constant: float, key: np.ndarray
    ) -> None:
        self.dim, self.layout, self.values = dim, layout, values
        self.log_constant, self.key = log_constant, key

    def of(self, values: Values, key: np.ndarray | None = None) -> Self:
        """The same draws, unless there is a new key."""
        other = copy.copy(self)
        other.values, other.key = values, self.key if key is None else key
        return other

    @property
    def is_sobol(self) -> bool:
        return self.layout.sequences > 1

    @property
    def is_compiled(self) -> bool:
        """Whether no Python code sees the draws."""
        return False

    @property
    def calls_user(self) -> bool:
        """Whether the time of a block is unknown."""
        return True

    @property
    def chunk_size(self) -> int:
        """In blocks: a power of two, and whole rows."""
        draws = min(_MOST_DRAWS_IN_CHUNK, _FLOATS_IN_CHUNK // self.dim**2)
        blocks = draws // self.layout.block_size // (1 if self.is_compiled else _PYTHON_SLOWDOWN)
        return 2 ** round(math.log2(max(blocks, _FEWEST_BLOCKS_IN_CHUNK, self.layout.sequences)))

    def default_draws(self, rtol: float | None) -> int:
        usual = 2**17 if self.is_sobol else 100_000
        slowdown = 1 if self.is_compiled else _PYTHON_SLOWDOWN**2 // 8
        most = _FLOATS_FOR_ANY_RTOL // max(2, self.dim) ** 2 // slowdown
        return usual if rtol is None else max(usual, power_of_two_in(most))

    @abc.abstractmethod
    def draws_of(self, blocks: range, draws: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """The blocks' matrices and log weights, in a run of so many draws."""

    def _steps(self, blocks: range) -> Iterator[range]:
        floats = self.layout.block_size * max(self.dim**2, self.values.scaling.shape[1])
        step = max(1, FLOATS_AT_A_TIME // floats)
        return (blocks[first : first + step] for first in range(0, len(blocks), step))

    def replay(self, draws: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (
            self.draws_of(step, draws, thread_count(None)) for step in self._steps(self.layout.blocks(draws))
        )

    def weigh(
        self, blocks: range, draws: int, threshold: float, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The blocks' records, and their log weights that reach the threshold."""
        scaling, tails = kernel_input(self.values.scaling), []
        records = empty_records(len(blocks), scaling.shape[1])
        for step in self._steps(blocks):
            matrices, log_weights = self.draws_of(step, draws, threads)
            tails.append(log_weights[log_weights >= threshold])
            ends = self.layout.describe(step, draws)[:, 2].cumsum()
            if (is_light := log_weights < self.values.floor).any():
                ends = np.flatnonzero(~is_light).searchsorted(ends)
                matrices, log_weights = matrices[~is_light], log_weights[~is_light]
            if not len(matrices):
                continue
            values = kernel_input(self.values(matrices))
            for block, start, end in zip(step, [0, *ends], ends, strict=False):
                fill_record(log_weights[start:end], values[start:end], scaling, records[block - blocks.start])
        return records, np.concatenate(tails)
