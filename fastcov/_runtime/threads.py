"""Spreading a kernel's blocks over threads, in a way that is safe where it is called.

Numba's OpenMP layer kills a forked child that uses it, and its workqueue layer aborts when two Python
threads use it at once. So only the main thread of an original process uses the `prange` driver.
Elsewhere the same blocks run on a pool of Python threads, with the same results.
"""

import functools
import multiprocessing
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .._kernels.bartlett import group_width, nanoseconds_per_draw
from .._kernels.blocks import BlockKernel
from .progress import Progress
from .workers import thread_count

_NANOSECONDS_WORTH_A_THREAD = 5e4
_NANOSECONDS_IN_BATCH = 3e7  # Ctrl-C waits for the kernel to return
_NANOSECONDS_TO_MAP_A_BYTE = 0.5

_is_forked = False


def _note_fork() -> None:
    global _is_forked
    _is_forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def run_blocks(
    kernel: BlockKernel, blocks: range, arguments: tuple[Any, ...], threads: int, nanoseconds: float
) -> None:
    """Run the blocks, each of about so many nanoseconds, in one go."""
    parts = min(threads, len(blocks), int(len(blocks) * nanoseconds / _NANOSECONDS_WORTH_A_THREAD))
    if parts <= 1:
        kernel.serial(blocks.start, blocks.stop, *arguments)
        return
    grain = max(kernel.grain, int(_NANOSECONDS_WORTH_A_THREAD / nanoseconds))
    bounds = _shrinking_pieces(blocks, parts, min(grain, -(-len(blocks) // parts)))
    is_original = not _is_forked and multiprocessing.parent_process() is None
    if is_original and threading.current_thread() is threading.main_thread():
        if not kernel.parallel(bounds, parts, arguments):
            raise MemoryError("a thread could not allocate its workspace; try fewer workers")
    else:
        serial = kernel.serial
        with ThreadPoolExecutor(parts) as pool:
            list(pool.map(lambda first, last: serial(first, last, *arguments), bounds, bounds[1:]))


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
