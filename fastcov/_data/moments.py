"""The count, mean and scatter matrix of rows, computed in blocks and merged without cancellation."""

from typing import NamedTuple

import numpy as np

from .._kernels.linalg.moments import moments_kernel, rows_in_block
from .._linalg import diagonal, gram, outer, per_matrix
from .._runtime.memory import kernel_input
from .._runtime.threads import run_blocks, thread_count

_CELLS_IN_CHUNK = 2**16  # NumPy's temporaries stay in the cache
_CELLS_IN_KERNEL_CHUNK = 2**22
CELLS_IN_SMALL_TABLE = 2**14  # not worth compiling or loading a kernel
_MOST_KERNEL_COLUMNS = 256  # wider data are faster in BLAS


class Moments(NamedTuple):
    """The mean is origin + offset. The origin is a row of the data, so a large common level costs no digits.

    Both are zero when the scatter is taken about zero.
    """

    n: np.ndarray
    origin: np.ndarray
    offset: np.ndarray
    matrix: np.ndarray


def merge(a: Moments, b: Moments) -> Moments:
    """Chan, Golub and LeVeque's update."""
    n = a.n + b.n
    share = b.n / np.where(n > 0, n, 1)
    origin = np.where(a.n[..., None] > 0, a.origin, b.origin)
    gap = np.where(b.n[..., None] > 0, (b.origin - origin) + (b.offset - a.offset), 0.0)
    between = outer(gap * np.sqrt(a.n * share)[..., None])
    return Moments(n, origin, a.offset + gap * share[..., None], a.matrix + b.matrix + between)


def moments_of(
    cells: np.ndarray, weights: np.ndarray | None, centre: bool, spreads: list[np.ndarray] | None = None
) -> Moments:
    """Of an array (..., n, d), which is read a chunk at a time and so may be a memory map.

    Where they come at no cost, the sums of squares (block, d) of its blocks of rows are added to `spreads`.
    """
    *batch, n, d = cells.shape
    if cells.size == 0:
        zero = np.zeros((*batch, d))
        return Moments(np.zeros(batch), zero, zero, np.zeros((*batch, d, d)))
    if batch and batch[0] > 1 and cells.size > _CELLS_IN_KERNEL_CHUNK:
        step = max(1, _CELLS_IN_KERNEL_CHUNK // (n * d))
        chunks = (slice(start, start + step) for start in range(0, batch[0], step))
        parts = (moments_of(cells[c], None if weights is None else weights[c], centre) for c in chunks)
        return Moments(*map(np.concatenate, zip(*parts, strict=True)))
    if centre and cells.dtype.kind in "iu" and np.abs(cells[..., :1, :], dtype=float).max() > 2**53:
        # Integers such as timestamps have digits that float64 lacks, so their level goes first.
        level = cells[..., :1, :]
        gaps = np.where(
            cells < level, -(level - cells).astype(np.uint64).astype(float), (cells - level).astype(np.uint64)
        )
        moments = moments_of(gaps, weights, True, spreads)
        return moments._replace(origin=moments.origin + level[..., 0, :])
    use_kernel = d <= _MOST_KERNEL_COLUMNS and cells.size > CELLS_IN_SMALL_TABLE
    block = rows_in_block(d)
    step = _CELLS_IN_KERNEL_CHUNK // d // block * block if use_kernel else max(_CELLS_IN_CHUNK // d, block)
    total = None
    for start in range(0, n, step):
        chunk = cells[..., start : start + step, :]
        own = None if weights is None else weights[..., start : start + step]
        if use_kernel:
            part, blocks = _by_kernel(kernel_input(chunk), own, centre)
        else:
            part = _by_blas(chunk, own, centre)
            blocks = part.matrix[None]
        if spreads is not None and not batch and (use_kernel or step == block):
            spreads.append(diagonal(blocks).copy())
        total = part if total is None else merge(total, part)
    assert total is not None
    return total


def _by_blas(rows: np.ndarray, weights: np.ndarray | None, centre: bool) -> Moments:
    if weights is None:
        n, shares = np.empty(rows.shape[:-2]), np.empty(count := rows.shape[-2])
        n[...], shares[:] = count, 1 / count
        origin = rows[..., 0, :].astype(np.float64)
    else:
        n = np.asarray(weights.sum(-1))
        shares = weights / np.where(n > 0, n, 1)[..., None]
        origin = _heaviest(rows, weights)
    if centre:
        rows = np.subtract(rows, origin[..., None, :], dtype=np.float64)
        offset = shares[..., None, :] @ rows
        rows -= offset
        offset = offset[..., 0, :]
    else:
        rows, origin = rows.astype(np.float64), np.zeros_like(origin)
        offset = origin
    if weights is not None:
        rows *= np.sqrt(weights)[..., None]
    matrix = gram(rows)
    # NumPy mirrors the product of one contiguous matrix, but may multiply a strided stack in full.
    return Moments(n, origin, offset, matrix if rows.ndim == 2 else np.maximum(matrix, matrix.mT))


def _heaviest(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.take_along_axis(rows, weights.argmax(-1)[..., None, None], -2)[..., 0, :].astype(np.float64)


def _by_kernel(rows: np.ndarray, weights: np.ndarray | None, centre: bool) -> tuple[Moments, np.ndarray]:
    """Also the scatter of each block."""
    *batch, n, d = rows.shape
    starts = np.arange(0, n, size := rows_in_block(d))
    if weights is None:
        counts = np.broadcast_to(np.minimum(n - starts, float(size)), (*batch, starts.size))
        origin, flat = rows[..., 0, :].copy(), np.zeros((0, 0))
    else:
        weights = kernel_input(np.broadcast_to(weights, (*batch, n)) if batch else weights)
        counts = np.add.reduceat(weights, starts, -1)
        origin, flat = _heaviest(rows, weights), weights.reshape(-1, n)
    origin = origin if centre else np.zeros_like(origin)
    means, matrices = np.zeros((*counts.shape, d)), np.empty((*counts.shape, d, d))
    outputs = means.reshape(-1, d), matrices.reshape(-1, d, d)
    arguments = rows.reshape(-1, n, d), flat, centre, kernel_input(origin.reshape(-1, d)), *outputs
    cost = min(n, size) * d * (1 + d / 64)
    run_blocks(moments_kernel(d), range(counts.size), arguments, thread_count(None), cost)
    if starts.size == 1:
        return Moments(counts[..., 0].copy(), origin, means[..., 0, :], matrices[..., 0, :, :]), matrices
    between = _by_blas(means, counts, centre)
    offset = between.origin + between.offset
    return Moments(between.n, origin, offset, matrices.sum(-3) + between.matrix), matrices


def about_zero(moments: Moments) -> Moments:
    mean, zero = moments.origin + moments.offset, np.zeros_like(moments.origin)
    return Moments(moments.n, zero, zero, moments.matrix + per_matrix(moments.n) * outer(mean))
