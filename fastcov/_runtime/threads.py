"""Spreading a kernel's blocks over threads, in a way that changes nothing for the rest of the process.

The `prange` driver runs them if the process has started one of Numba's thread-safe layers. We never start
one: that fixes the layer, NUMBA_NUM_THREADS and multiprocessing's start method for good; after it, OpenMP
kills a forked child that uses it, and TBB is lost to a child of any thread but the first. The workqueue layer
aborts if two threads enter it. So elsewhere the same pieces go to a pool of our own, with the same results.
"""

import functools
import threading
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np

from .._kernels.base.blocks import BlockKernel, prange_driver
from .._kernels.random.bartlett import group_width, nanoseconds_per_draw
from .forks import at_fork, no_fork
from .pool import run_on_pool
from .progress import Progress
from .workers import thread_count

_NANOSECONDS_WORTH_A_THREAD = 5e4
_NANOSECONDS_IN_BATCH = 3e7  # Ctrl-C waits for the kernel to return
_NANOSECONDS_TO_MAP_A_BYTE = 0.5


def _running_layer() -> str | None:
    try:
        return numba.threading_layer()
    except ValueError:
        return None


def _note_inheritance() -> None:
    """A layer that is running at a fork, or before we are imported, may belong to a parent process."""
    global _may_be_inherited
    _may_be_inherited = _running_layer() is not None


_may_be_inherited: bool
_note_inheritance()
at_fork(after_in_child=_note_inheritance)


def _own_layer() -> str | None:
    """Only for the main thread: each other one would get a team of threads to itself."""
    is_main = threading.get_ident() == threading.main_thread().ident
    return _running_layer() if is_main and not _may_be_inherited else None


def run_blocks(
    kernel: BlockKernel, blocks: range, arguments: tuple[Any, ...], threads: int, nanoseconds: float
) -> None:
    """Run the blocks, each of about so many nanoseconds, in one go."""
    parts = min(threads, len(blocks), int(len(blocks) * nanoseconds / _NANOSECONDS_WORTH_A_THREAD))
    layer = _own_layer() if parts > 1 else None
    if layer == "workqueue":  # the prange driver keeps to `set_num_threads` by itself
        with no_fork:
            parts = min(parts, numba.get_num_threads())
    if parts <= 1:
        kernel.serial(blocks.start, blocks.stop, *arguments)
        return
    grain = max(kernel.grain, int(_NANOSECONDS_WORTH_A_THREAD / nanoseconds))
    bounds = _shrinking_pieces(blocks, parts, min(grain, -(-len(blocks) // parts)))
    if layer in ("omp", "tbb"):
        is_finished = kernel.parallel(bounds, arguments, prange_driver(), parts)
    else:
        is_finished = run_on_pool(kernel, bounds, arguments, parts)
    if not is_finished:
        raise MemoryError("a thread could not allocate its workspace; try fewer workers")


@functools.lru_cache
def _shrinking_pieces(blocks: range, threads: int, grain: int) -> np.ndarray:
    """Their bounds. With small pieces at the end, threads finish together even on cores of unequal speed."""
    bounds = [blocks.start]
    while left := blocks.stop - bounds[-1]:
        bounds.append(bounds[-1] + min(left, grain * max(1, left // (2 * threads * grain))))
    return np.array(bounds, np.intp)


def batches(span: range, nanoseconds: float, multiple: int = 1) -> Iterator[range]:
    """Cut a range of steps, each of about so many nanoseconds, into pieces that end soon."""
    size = max(1, int(_NANOSECONDS_IN_BATCH / (nanoseconds * multiple))) * multiple
    return (span[start : start + size] for start in range(0, len(span), size))


def run_in_batches(
    kernel: BlockKernel,
    blocks: range,
    arguments: tuple[Any, ...],
    threads: int,
    nanoseconds: float,
    progress: bool | None = False,
    new_bytes: int = 0,
) -> None:
    """As `run_blocks`, but returning to Python often enough for Ctrl-C and the progress bar.

    Each block may be the first to write to so many `new_bytes`, which a virtual machine can be slow to map.
    """
    if len(blocks) == 1:  # the rest would add an eighth to the time of a single draw
        kernel.serial(blocks.start, blocks.stop, *arguments)
        return
    longest = max(nanoseconds, new_bytes * _NANOSECONDS_TO_MAP_A_BYTE)
    if len(blocks) * longest < _NANOSECONDS_IN_BATCH:
        run_blocks(kernel, blocks, arguments, threads, nanoseconds)
        return
    cores = min(threads, thread_count(None))
    with Progress(len(blocks), progress) as bar:
        for batch in batches(blocks, longest / cores, cores):
            run_blocks(kernel, batch, arguments, threads, nanoseconds)
            bar.advance(len(batch))


def run_on_matrices(kernel: BlockKernel, count: int, d: int, arguments: tuple[Any, ...]) -> None:
    """On every core, for a kernel whose block is one group of d x d matrices."""
    width = group_width(d)
    groups = range(-(-count // width))
    run_in_batches(kernel, groups, arguments, thread_count(None), width * nanoseconds_per_draw(d))
