"""Running a sampler in constant memory, here or on an executor.

A run is cut into *chunks* of blocks. Blocks are merged in order within a chunk, and chunks in order within
the run, so the result is the same to the bit however the work was shared out.
"""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor
from typing import NamedTuple, TypeAlias

import numpy as np

from .._kernels.weights.logsumexp import empty_records, merge_records
from .._runtime.executors import in_order
from .._runtime.progress import Progress
from .._runtime.threads import thread_count
from .._runtime.workers import with_workers
from .sampler import Sampler, power_of_two_in

_CHUNKS_IN_TASK = 32
_FEWEST_DRAWS_TO_STOP = 2**14
_SECONDS_IN_STEP = 0.03  # Ctrl-C waits for the kernel to return

NO_WEIGHT = (
    "the proposal is so far from the posterior that its weights are all zero or its draws overflow; "
    'use proposal="adaptive"'
)


class WeightedSums:
    """Self-normalised estimates of the scaled values, from the records and lengths of the sequences.

    The errors of one sequence of independent draws are by the delta method, and else from their spread.
    """

    def __init__(self, records: np.ndarray, lengths: np.ndarray) -> None:
        merge_records(records, 0, pooled := empty_records(1, records.shape[1] // 4))
        shift, total, total_of_squares = pooled[0, :3]
        self.draws = int(lengths.sum())
        self.ess = float(total**2 / total_of_squares)
        self.log_mean_weight = float(shift + math.log(total / self.draws))
        wx, wwx, wxx, wwxx = pooled[0, 3:].reshape(-1, 4).T
        with np.errstate(invalid="ignore", over="ignore"):  # a function may be infinite
            self.mean = wx / total
            self.std = np.sqrt((wxx / total - self.mean**2).clip(0))
            if len(records) == 1:
                squares = wwxx - 2 * self.mean * wwx + self.mean**2 * total_of_squares
                self.mcse = np.sqrt(squares.clip(0)) / total
                self.log_mean_weight_mcse = math.sqrt(max(0.0, 1 / self.ess - 1 / self.draws))
                return
            factors, unbiased = np.exp(records[:, 0] - shift) / total, len(records) / (len(records) - 1)
            residuals = factors[:, None] * (records[:, 3::4] - records[:, 1:2] * self.mean)
            self.mcse = np.sqrt(unbiased * (residuals**2).sum(0))
        excess = factors * records[:, 1] - lengths / self.draws
        self.log_mean_weight_mcse = math.sqrt(unbiased * (excess**2).sum())


class Tail:
    """The largest log weights so far. `threshold` tells the kernel which are worth reporting."""

    def __init__(self, size: int, threshold: float) -> None:
        self.size, self.threshold = size, threshold
        self._parts: list[np.ndarray] = []

    def add(self, log_weights: np.ndarray) -> None:
        self._parts.append(log_weights)
        if sum(map(len, self._parts)) >= 2 * self.size:
            self.values()

    def values(self) -> np.ndarray:
        kept = np.concatenate(self._parts)
        if kept.size > self.size > 0:
            kept = np.partition(kept, -self.size)[-self.size :].copy()
            self.threshold = float(kept[0])
        self._parts = [kept]
        return kept


class _Chunk(NamedTuple):
    blocks: range
    done: int  # the draws up to its end
    tail_size: int
    may_stop: bool


_Records: TypeAlias = Generator[tuple[_Chunk, np.ndarray], None, None]


def _chunks(
    sampler: Sampler, draws: int, has_rule: bool, tail_size: Callable[[int], int]
) -> Iterator[_Chunk]:
    """Under a rule they start short. Sobol points are at their best in 2^k or 3 times 2^k of them."""
    block_size, sequences = sampler.layout
    count, longest, start = len(sampler.layout.blocks(draws)), sampler.chunk_size, 0
    shortest = max(sequences, power_of_two_in(_FEWEST_DRAWS_TO_STOP // block_size))
    while start < count:
        step = min(longest, max(shortest, power_of_two_in(start) // 2)) if has_rule else longest
        stop = min(start + step, count)
        done, odd_part = min(stop * block_size, draws), stop // (stop & -stop)
        # The largest weights of a longer run are a smaller share of these draws, so this is margin enough.
        size = tail_size(min(draws, 4 * done) if has_rule else draws)
        yield _Chunk(range(start, stop), done, size, has_rule and (odd_part <= 3 or not sampler.is_sobol))
        start = stop


def _local_records(
    sampler: Sampler, chunks: Iterable[_Chunk], draws: int, tail: Tail, threads: int
) -> _Records:
    (block_size, sequences), affordable = sampler.layout, threads if sampler.calls_user else math.inf
    for chunk in chunks:
        rest, totals = chunk.blocks, empty_records(sequences, sampler.values.scaling.shape[1])
        tail.size = chunk.tail_size
        while rest:
            # Steps start short and raise the threshold, so that each reports few of its weights.
            wanted = max(4 * tail.size // block_size + 1, 8 * rest.start) if tail.size else len(rest)
            step, began = rest[: int(min(wanted, affordable))], time.perf_counter()
            records, largest = sampler.weigh(step, draws, tail.threshold, threads)
            if sampler.calls_user:
                affordable = max(threads, len(step) * _SECONDS_IN_STEP / (time.perf_counter() - began + 1e-6))
            merge_records(records, step.start, totals)
            tail.add(largest)
            rest = rest[len(step) :]
        yield chunk, totals


def _task(
    sampler: Sampler, chunks: list[_Chunk], draws: int, threshold: float, threads: int
) -> tuple[list[tuple[_Chunk, np.ndarray]], np.ndarray]:
    records = _local_records(sampler, chunks, draws, tail := Tail(0, threshold), threads)
    return with_workers(threads, list, records), tail.values()


def _remote_records(
    executor: Executor,
    sampler: Sampler,
    chunks: Iterator[_Chunk],
    draws: int,
    tail: Tail,
    threads: int,
    step: int,
) -> _Records:
    groups = iter(lambda: list(itertools.islice(chunks, step)), [])
    tasks = ((sampler, group, draws, tail.threshold, threads) for group in groups)
    with contextlib.closing(in_order(executor, _task, tasks)) as results:
        for records, largest in results:
            tail.size = records[-1][0].tail_size
            tail.add(largest)
            yield from records


def run(
    sampler: Sampler,
    draws: int,
    is_enough: Callable[[WeightedSums], bool] | None,
    workers: int | None,
    executor: Executor | None,
    progress: bool | None,
    tail_size: Callable[[int], int] | None = None,
) -> tuple[WeightedSums, np.ndarray]:
    """The sums of the run and, with a `tail_size` of its draws, its largest log weights.

    It stops early once `is_enough`.
    """
    if draws < sampler.layout.sequences:
        raise ValueError(f"draws must be at least {sampler.layout.sequences} with Sobol points, not {draws}")
    chunks = _chunks(sampler, draws, is_enough is not None, tail_size or (lambda draws: 0))
    tail, layout = Tail(0, -np.inf if tail_size else np.inf), sampler.layout
    if executor is None:
        records = _local_records(sampler, chunks, draws, tail, thread_count(workers))
    else:
        # The rule is tried only where a task would end, so that the tail holds no later draws.
        threads, step = 1 if workers is None else thread_count(workers), 1 if is_enough else _CHUNKS_IN_TASK
        records = _remote_records(executor, sampler, chunks, draws, tail, threads, step)
    totals, done = empty_records(layout.sequences, sampler.values.scaling.shape[1]), 0
    with contextlib.closing(records), Progress(draws, progress) as bar:
        for chunk, record in records:
            merge_records(np.array(record), 0, totals)
            bar.advance(chunk.done - done)
            done = chunk.done
            may_stop = chunk.may_stop and totals[:, 1].any()
            if is_enough and may_stop and is_enough(sums := WeightedSums(totals, layout.lengths(done))):
                return sums, tail.values()
    if not (np.isfinite(totals[:, :3]).all() and totals[:, 1].any()):
        raise ValueError(NO_WEIGHT)
    return WeightedSums(totals, layout.lengths(done)), tail.values()
