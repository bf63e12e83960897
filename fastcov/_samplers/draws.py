"""What a sampler hands to the summaries: a stream of weighted blocks of matrices."""

import abc
import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from .._runtime.seeds import generator

_FLOATS_IN_CHUNK = 2**18

# Draws of shape (count, *batch, d, d), and their weights unless those are equal.
Block: TypeAlias = tuple[np.ndarray, np.ndarray | None]


def chunks(count: int, floats_each: int, floats: int = _FLOATS_IN_CHUNK) -> Iterator[slice]:
    step = max(1, floats // max(1, floats_each))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


class Draws(abc.ABC):
    """So many covariance matrices, stored or made again from a seed, with weights that sum to 1 or none."""

    count: int
    weights: np.ndarray | None = None

    @property
    def effective_count(self) -> float:
        return self.count if self.weights is None else 1 / (self.weights**2).sum()

    @abc.abstractmethod
    def blocks(self) -> Iterator[Block]:
        """The same every time, and each small enough for memory."""

    def take(self, picks: np.ndarray) -> np.ndarray:
        """The draws with these indices, of which there is at least one."""
        order, parts, start = picks.argsort(), [], 0
        for matrices, _ in self.blocks():
            first, last = picks.searchsorted([start, start + len(matrices)], sorter=order)
            parts.append(matrices[picks[order[first:last]] - start])
            start += len(matrices)
        return np.concatenate(parts)[order.argsort()]


class RemadeDraws(Draws):
    """What `fill` writes into arrays (count, *shape), from a fixed seed."""

    def __init__(
        self, fill: Callable[[np.ndarray, np.random.Generator], None], shape: tuple[int, ...], count: int
    ) -> None:
        self._fill, self._shape, self.count = fill, shape, count

    def blocks(self) -> Iterator[Block]:
        rng = generator(0)
        for chunk in chunks(self.count, math.prod(self._shape)):
            self._fill(matrices := np.empty((chunk.stop - chunk.start, *self._shape)), rng)
            yield matrices, None


class StoredDraws(Draws):
    def __init__(self, matrices: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.matrices, self.weights, self.count = matrices, weights, len(matrices)

    def blocks(self) -> Iterator[Block]:
        for chunk in chunks(self.count, self.matrices[0].size):
            yield self.matrices[chunk], None if self.weights is None else self.weights[chunk]

    def take(self, picks: np.ndarray) -> np.ndarray:
        return self.matrices[picks]
