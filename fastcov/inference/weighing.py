"""Running the fused importance kernel in constant memory, here or on an executor.

A run is cut into *chunks* of blocks. Blocks are merged in order within a chunk, and chunks in order within
the run, so the result is the same to the bit however the work was shared out.
"""

import contextlib
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor

import numpy as np

from .._kernels.bartlett import nanoseconds_per_draw
from .._kernels.importance import importance_block_size, importance_kernel
from .._kernels.logsumexp import NO_SHIFT, merge_records, record_size
from .._linalg import log_det
from .._runtime.executors import in_order
from .._runtime.memory import kernel_input
from .._runtime.progress import Progress
from .._runtime.threads import run_blocks, thread_count
from ..distributions import InverseWishart
from ..posterior.diagnostics import pareto_tail_size
from ..posterior.importance import WeightedSums
from .targets import Target

_FLOATS_IN_CHUNK = 2**23  # of the draws, had they been stored
_MOST_DRAWS_IN_CHUNK = 2**21
_CHUNKS_IN_TASK = 32
_FLOATS_IN_REPLAY = 2**20


class Tail:
    """The largest log weights so far. `threshold` tells the kernel which are worth reporting."""

    def __init__(self, size: int, threshold: float = -np.inf) -> None:
        self.size, self.threshold = size, threshold
        self._parts: list[np.ndarray] = []

    def add(self, log_weights: np.ndarray) -> None:
        self._parts.append(log_weights)
        if sum(map(len, self._parts)) > 2 * self.size:
            self.values()

    def values(self) -> np.ndarray:
        kept = np.concatenate(self._parts)
        if kept.size > self.size:
            kept = np.partition(kept, -self.size)[-self.size :].copy()
            self.threshold = float(kept[0])
        self._parts = [kept]
        return kept


class FusedSampler:
    """The draws of one key from a proposal, weighted toward a target."""

    def __init__(self, target: Target, proposal: InverseWishart, centre: np.ndarray, key: np.ndarray) -> None:
        self.units, self.proposal, self.centre = target.units, proposal, centre
        self._target, self._key = target, key
        self._dim = d = proposal.dim
        self.block_size = importance_block_size(d)
        self.chunk_size = max(2, min(_MOST_DRAWS_IN_CHUNK, _FLOATS_IN_CHUNK // d**2) // self.block_size)
        factor = proposal._factor
        inverse = np.triu(np.linalg.inv(factor))
        self._matrices = np.stack([factor, _upper_root(target.scale) @ inverse, inverse, centre])
        gap = target.df - proposal.df
        self.log_constant = float(target.log_constant + proposal._log_normaliser - gap / 2 * log_det(factor))

    def empty_record(self) -> np.ndarray:
        record = np.zeros(record_size(self._dim * (self._dim + 1) // 2))
        record[0] = NO_SHIFT
        return record

    def weigh(
        self, blocks: range, draws: int, threshold: float, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The blocks' records, and their log weights that reach the threshold, in a run of so many draws."""
        records, sizes = np.empty((len(blocks), self.empty_record().size)), np.empty(len(blocks), np.int64)
        tails, target = np.empty((len(blocks), self.block_size)), self._target
        # Arrays that came to a worker by pickle may be read-only, which would be a second signature.
        key, offsets, matrices = self._key.copy(), kernel_input(target.offsets), kernel_input(self._matrices)
        shapes = self.proposal.df, target.df - self.proposal.df, target.power
        arguments = key, blocks.start, draws, *shapes, offsets, matrices, threshold, records, tails, sizes
        cost = self.block_size * nanoseconds_per_draw(self._dim)
        run_blocks(importance_kernel(self._dim), blocks, arguments, threads, cost)
        longest = sizes.max()
        return records, tails[:, :longest][np.arange(longest) < sizes[:, None]]

    def replay(self, draws: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        threads, blocks = thread_count(None), range(-(-draws // self.block_size))
        step = max(1, _FLOATS_IN_REPLAY // (self.block_size * self._dim**2))
        for first in blocks[::step]:
            start = first * self.block_size
            log_weights = self.weigh(blocks[first : first + step], draws, -np.inf, threads)[1][
                : draws - start
            ]
            matrices = np.empty((log_weights.size, self._dim, self._dim))
            self.proposal._fill(matrices, start, self._key, threads, False, self.block_size)
            yield matrices, log_weights


def _upper_root(matrix: np.ndarray) -> np.ndarray:
    """An upper triangular F with F'F = matrix, which may be singular."""
    try:
        return np.linalg.cholesky(matrix, upper=True)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        return np.linalg.qr(np.sqrt(values.clip(0))[:, None] * vectors.T).R


def _chunk_records(
    sampler: FusedSampler, blocks: range, draws: int, tail: Tail, threads: int
) -> Generator[np.ndarray, None, None]:
    for first in range(0, len(blocks), sampler.chunk_size):
        rest, record = blocks[first : first + sampler.chunk_size], sampler.empty_record()
        while rest:
            # Steps start short and raise the threshold, so that each reports few of its weights.
            step = max(4 * tail.size // sampler.block_size + 1, 8 * rest.start)
            records, largest = sampler.weigh(rest[:step], draws, tail.threshold, threads)
            merge_records(records, record)
            tail.add(largest)
            rest = rest[step:]
        yield record


def _task(
    sampler: FusedSampler, blocks: range, draws: int, tail: Tail, threads: int
) -> tuple[list[np.ndarray], np.ndarray]:
    return list(_chunk_records(sampler, blocks, draws, tail, threads)), tail.values()


def _remote_records(
    executor: Executor, sampler: FusedSampler, blocks: range, draws: int, tail: Tail, threads: int, step: int
) -> Generator[np.ndarray, None, None]:
    tasks = (
        (sampler, blocks[i : i + step], draws, Tail(tail.size, tail.threshold), threads)
        for i in blocks[::step]
    )
    with contextlib.closing(in_order(executor, _task, tasks)) as results:
        for records, largest in results:
            tail.add(largest)
            yield from records


def run(
    sampler: FusedSampler,
    draws: int,
    is_enough: Callable[[WeightedSums], bool] | None,
    workers: int | None,
    executor: Executor | None,
    progress: bool | None,
) -> tuple[WeightedSums, np.ndarray]:
    """The sums of the run and its largest log weights. It stops early once `is_enough`."""
    blocks, tail = range(-(-draws // sampler.block_size)), Tail(pareto_tail_size(draws))
    # The rule is tried only where an executor's task would end, so that the tail holds no later draws.
    task_size = sampler.chunk_size * (1 if is_enough else _CHUNKS_IN_TASK)
    if executor is None:
        records = _chunk_records(sampler, blocks, draws, tail, thread_count(workers))
    else:
        threads = 1 if workers is None else thread_count(workers)
        records = _remote_records(executor, sampler, blocks, draws, tail, threads, task_size)
    total, done = sampler.empty_record(), 0
    with contextlib.closing(records), Progress(draws, progress) as bar:
        for record in records:
            merge_records(np.array(record, ndmin=2), total)
            step = min(sampler.chunk_size * sampler.block_size, draws - done)
            done += step
            bar.advance(step)
            if is_enough and total[1] > 0 and is_enough(WeightedSums(total, done)):
                break
    if not (np.isfinite(total).all() and total[1] > 0):
        raise ValueError(
            "the proposal is so far from the posterior that its weights are all zero or its draws overflow; "
            'use proposal="adaptive"'
        )
    return WeightedSums(total, done), tail.values()
