"""Running an importance sampler in constant memory, here or on an executor.

A run is cut into *chunks* of blocks. Blocks are merged in order within a chunk, and chunks in order within
the run, so the result is the same to the bit however the work was shared out.
"""

import contextlib
import math
from collections.abc import Callable, Generator
from concurrent.futures import Executor
from typing import TypeAlias

import numpy as np

from .._kernels.weights.logsumexp import empty_record, merge_records
from .._runtime.executors import in_order
from .._runtime.progress import Progress
from .._runtime.threads import thread_count
from .._runtime.workers import with_workers
from .diagnostics import pareto_tail_size
from .weighted_draws import BlockSampler, FusedSampler

_CHUNKS_IN_TASK = 32

Sampler: TypeAlias = FusedSampler | BlockSampler


class WeightedSums:
    """Self-normalised estimates from a record of the log-sum-exp kernel."""

    def __init__(self, record: np.ndarray, draws: int) -> None:
        shift, total, total_of_squares = record[:3]
        self.draws = draws
        self.ess = float(total**2 / total_of_squares)
        self.log_mean_weight = float(shift + math.log(total / draws))
        wx, wwx, wxx, wwxx = record[3:].reshape(-1, 4).T
        self.mean = wx / total
        self.std = np.sqrt((wxx / total - self.mean**2).clip(0))
        self.mcse = np.sqrt((wwxx - 2 * self.mean * wwx + self.mean**2 * total_of_squares).clip(0)) / total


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


def _chunk_records(
    sampler: Sampler, blocks: range, draws: int, tail: Tail, threads: int
) -> Generator[np.ndarray, None, None]:
    for first in range(0, len(blocks), sampler.chunk_size):
        rest, record = blocks[first : first + sampler.chunk_size], empty_record(sampler.dim)
        while rest:
            # Steps start short and raise the threshold, so that each reports few of its weights.
            step = max(4 * tail.size // sampler.block_size + 1, 8 * rest.start)
            records, largest = sampler.weigh(rest[:step], draws, tail.threshold, threads)
            merge_records(records, record)
            tail.add(largest)
            rest = rest[step:]
        yield record


def _task(
    sampler: Sampler, blocks: range, draws: int, tail: Tail, threads: int
) -> tuple[list[np.ndarray], np.ndarray]:
    return with_workers(threads, list, _chunk_records(sampler, blocks, draws, tail, threads)), tail.values()


def _remote_records(
    executor: Executor, sampler: Sampler, blocks: range, draws: int, tail: Tail, threads: int, step: int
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
    sampler: Sampler,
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
    total, done = empty_record(sampler.dim), 0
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
