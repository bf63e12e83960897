"""The two ways to make weighted draws: in the fused kernel, or a block at a time for any prior."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._kernels.random.bartlett import nanoseconds_per_draw
from .._kernels.weights.importance import importance_blocks, importance_kernel
from .._kernels.weights.logsumexp import empty_record, fill_record
from .._linalg import log_det, outer, upper_root
from .._models.target import Target
from .._runtime.memory import kernel_input
from .._runtime.threads import run_blocks, thread_count
from ..distributions import InverseWishart
from ..distributions.base import parameters_of
from .proposals import Mixture

_FLOATS_IN_CHUNK = 2**23  # of the draws, had they been stored
_MOST_DRAWS_IN_CHUNK = 2**21
_FEWEST_BLOCKS_IN_CHUNK = 4
_FLOATS_AT_A_TIME = 2**18


class FusedSampler:
    """The draws of one key from an inverse Wishart, weighted toward a target of the kernel's form."""

    def __init__(self, target: Target, proposal: InverseWishart, centre: np.ndarray, key: np.ndarray) -> None:
        self.units, self.centre = target.units, centre
        self._target, self._proposal, self._key = target, proposal, key
        self.dim = d = proposal.dim
        self._layout = importance_blocks(d)
        self.block_size = self._layout.draws
        self.chunk_size = max(
            _FEWEST_BLOCKS_IN_CHUNK, min(_MOST_DRAWS_IN_CHUNK, _FLOATS_IN_CHUNK // d**2) // self.block_size
        )
        factor = parameters_of(proposal).factor
        inverse = np.triu(np.linalg.inv(factor))
        self._matrices = np.stack([factor, upper_root(target.scale) @ inverse, inverse, centre])
        gap = target.df - proposal.df
        self.log_constant = float(
            target.log_constant + parameters_of(proposal).log_normaliser - gap / 2 * log_det(factor)
        )

    def proposal(self) -> InverseWishart:
        return _in_data_units(self._proposal, self.units)

    def weigh(
        self, blocks: range, draws: int, threshold: float, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The blocks' records, and their log weights that reach the threshold, in a run of so many draws."""
        records, sizes = np.empty((len(blocks), empty_record(self.dim).size)), np.empty(len(blocks), np.int64)
        tails, target = np.empty((len(blocks), self.block_size)), self._target
        # Arrays that came to a worker by pickle may be read-only, which would be a second signature.
        key, offsets, matrices = self._key.copy(), kernel_input(target.offsets), kernel_input(self._matrices)
        shapes = self._proposal.df, target.df - self._proposal.df, target.power
        run = key, self._layout.groups_in_round, blocks.start, draws
        arguments = *run, *shapes, offsets, matrices, threshold, records, tails, sizes
        cost = self.block_size * nanoseconds_per_draw(self.dim)
        run_blocks(importance_kernel(self.dim), blocks, arguments, threads, cost)
        longest = sizes.max()
        return records, tails[:, :longest][np.arange(longest) < sizes[:, None]]

    def replay(self, draws: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        threads, blocks = thread_count(None), range(-(-draws // self.block_size))
        step = max(1, _FLOATS_AT_A_TIME // (self.block_size * self.dim**2))
        for first in blocks[::step]:
            start = first * self.block_size
            _, log_weights = self.weigh(blocks[first : first + step], draws, -np.inf, threads)
            matrices = np.empty((log_weights.size, self.dim, self.dim))
            parameters_of(self._proposal).fill(matrices, start, self._key, threads, False, self._layout)
            yield matrices, log_weights


class BlockSampler:
    """Draws from inverse Wisharts, or from a prior when the target is the likelihood alone."""

    chunk_size = 2

    def __init__(self, target: Target, source: Any, centre: np.ndarray, key: np.ndarray) -> None:
        self.units, self.centre, self.log_constant = target.units, centre, target.log_constant
        self._target, self._source, self._key = target, source, key
        self.dim = len(centre)
        self.block_size = max(1, min(2**14, _FLOATS_AT_A_TIME // self.dim**2))

    def proposal(self) -> Any:
        source = self._source
        if not isinstance(source, Mixture):
            return source
        components = [_in_data_units(component, self.units) for component in source.components]
        return source._replace(components=components) if components[1:] else components[0]

    def _block(self, block: int, draws: int) -> tuple[np.ndarray, np.ndarray]:
        """A whole block is always drawn, so that a run's first draws do not depend on its length."""
        rng, wanted = np.random.default_rng([*self._key, block]), draws - block * self.block_size
        if isinstance(self._source, Mixture):
            matrices = self._source.rvs(self.block_size, rng=rng)[:wanted]
            return matrices, self._target.log_weights(self._source, matrices)
        with np.errstate(over="ignore"):
            matrices = self._source.rvs(self.block_size, dim=self.dim, rng=rng)[:wanted] / outer(self.units)
        return matrices, self._target.log_density(matrices)

    def weigh(
        self, blocks: range, draws: int, threshold: float, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        records = np.tile(empty_record(self.dim), (len(blocks), 1))
        tails = []
        upper = np.triu_indices(self.dim)
        for block, record in zip(blocks, records, strict=True):
            matrices, log_weights = self._block(block, draws)
            tails.append(log_weights[log_weights >= threshold])
            # A draw too large to square has no weight, but 0 times inf would spoil the sums.
            fill_record(
                log_weights,
                kernel_input((matrices[:, *upper] - self.centre[upper]).clip(-1e140, 1e140)),
                record,
            )
        return records, np.concatenate(tails)

    def replay(self, draws: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (self._block(block, draws) for block in range(-(-draws // self.block_size)))


def _in_data_units(proposal: InverseWishart, units: np.ndarray) -> InverseWishart:
    return InverseWishart(proposal.df, proposal.scale * outer(units))
