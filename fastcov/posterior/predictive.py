"""The log density of new rows, averaged over the posterior.

In many columns a row favours a few draws so strongly that their average is far too low. It is then scored
cell by cell: each cell's density, given those before it, is averaged over the draws alone. Under an inverse
Wishart those densities are independent, so nothing is lost.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from .. import _checks as checks
from .._data import table_of
from .._data.scatter import Scatter
from .._data.sketch import Sketch, Standardised
from .._kernels.base.simd import LANES
from .._kernels.linalg import mixture as kernel
from .._likelihoods.residuals import Whitener
from .._linalg import diagonal, outer, standardise
from .._runtime.memory import kernel_input
from .._runtime.threads import run_in_batches, thread_count
from .._samplers.draws import Draws, chunks

_ENOUGH_DRAWS = 16_000
_FEWEST_THAT_COUNT = 100  # effective draws, for a row to be scored whole
_FLOATS_IN_TALLIES = 2**23
_ROWS_IN_BLOCK = 128
_DFS = 2 + np.geomspace(0.1, 300, 36)
_EVIDENCE_FOR_TAILS = 2.0  # in nats


class RowMixture(NamedTuple):
    """Given a draw, a row is t with this df about its shift, and its scale matrix is `sizes` times the draw.

    The arrays broadcast against (draw, *batch), and the shifts have a last axis of columns.
    """

    draws: Draws
    dfs: np.ndarray | float = math.inf
    sizes: np.ndarray | float = 1.0
    shifts: np.ndarray | float = 0.0


def log_densities(
    rows: Any, names: list[str] | None, location: np.ndarray, mixture: RowMixture
) -> np.ndarray | float:
    """Of rows as the user gives them, about a location (*batch, d)."""
    (*batch, d), (cells, is_one) = location.shape, _read(rows, names, location.shape)
    n = cells.shape[-2]
    units = np.sqrt(diagonal(next(mixture.draws.blocks())[0][0]))
    with np.errstate(over="ignore"):
        scores = ((cells - location[..., None, :]) / units[..., None, :]).reshape(-1, d).clip(-1e140, 1e140)
    items, is_seen = np.arange(len(scores)) // max(1, n), ~np.isnan(scores)
    values, waiting = np.zeros(len(scores)), np.flatnonzero(is_seen.any(1))
    waiting = waiting[np.lexsort([*np.packbits(is_seen[waiting], 1).T, items[waiting]])]
    for ends in dict.fromkeys([1, d]):
        is_sure = np.ones(len(waiting), bool)
        for chunk in chunks(len(waiting), 3 * LANES * ends, _FLOATS_IN_TALLIES):
            chosen = waiting[chunk]
            values[chosen], counts = _averaged(scores[chosen], items[chosen], ends, mixture, units)
            is_sure[chunk] = counts > min(_FEWEST_THAT_COUNT, mixture.draws.effective_count / 4)
        waiting = waiting[~is_sure]
    values = values.reshape(*batch, n) - (is_seen.reshape(*batch, n, d) @ np.log(units)[..., None])[..., 0]
    return checks.plain(values[..., 0] if is_one else values)


def _read(rows: Any, names: list[str] | None, shape: tuple[int, ...]) -> tuple[np.ndarray, bool]:
    """The cells, and whether they are one row that came without an axis of rows."""
    if isinstance(rows, Scatter):
        raise TypeError("rows must be the rows themselves, and not their Scatter")
    (*batch, d), table = shape, table_of(rows)
    cells = np.concatenate([np.zeros((*table.shape[:-2], 0, table.shape[-1])), *table.blocks()], -2)
    labels, is_one = table.names, d > 1 and cells.shape == (d, 1) and np.ndim(rows) == 1
    if is_one:
        cells, labels = cells.T, checks.labels_of(rows)
    if labels and names and labels != names and set(labels) & set(names):
        if lacking := [name for name in names if labels.count(name) != 1 or names.count(name) != 1]:
            raise ValueError(
                f"rows must have each of the fitted columns once, but {lacking[0]!r} is missing or repeated; "
                "a column of NaN stands for one that was not measured"
            )
        cells = cells[..., [labels.index(name) for name in names]]
    if cells.shape[-1] != d or cells.shape[:-2] not in ((), tuple(batch)):
        wanted = f"(n, {d})" + (f" or ({batch[0]}, n, {d})" if batch else "")
        raise ValueError(f"rows must have shape {wanted}, not {table.shape}")
    return cells, is_one


def _averaged(
    scores: np.ndarray, items: np.ndarray, ends: int, mixture: RowMixture, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For rows in `units`, by item and pattern: the log densities, and the effective draws behind each."""
    (n, d), is_seen = scores.shape, ~np.isnan(scores)
    is_new = np.append(True, (is_seen[1:] != is_seen[:-1]).any(1) | (np.diff(items) > 0))
    is_new[:: max(_ROWS_IN_BLOCK, 2 * d)] = True
    starts = np.flatnonzero(is_new)
    blocks = np.column_stack([items[starts], starts, np.append(starts[1:], n)])
    columns = np.column_stack([is_seen[starts].sum(1), np.argsort(~is_seen[starts], 1, "stable")])
    tallies, total_weight = np.zeros((n, ends, 3, LANES)), 0.0
    tallies[:, :, kernel.TOP] = kernel.NOTHING
    for groups, weight in _groups(mixture, units):
        cost = groups.shape[1] * (d**3 / 8 + n / len(blocks) * (d * d / 2 + 20 * ends))
        arguments = blocks, kernel_input(scores), np.ascontiguousarray(columns), groups, tallies
        run_in_batches(kernel.mixture_kernel, range(len(blocks)), arguments, thread_count(None), cost)
        total_weight += weight
    tops, sums, squares = np.moveaxis(tallies, 2, 0)
    shares = np.exp(tops - (top := tops.max(-1))[..., None])
    sums, squares = (sums * shares).sum(-1), (squares * shares**2).sum(-1)
    is_used = np.arange(ends) < is_seen.sum(1, keepdims=True)
    logs = np.log(sums / total_weight, out=np.zeros(sums.shape), where=is_used)
    return (top + logs).sum(1, where=is_used), sums[:, 0] ** 2 / squares[:, 0]


def _groups(mixture: RowMixture, units: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """The components as the kernel takes them, (item, group, d + 4, d, lane), and their total weight."""
    draws, (*batch, d), start = mixture.draws, units.shape, 0
    stride = max(1, int(draws.effective_count // _ENOUGH_DRAWS))
    dfs, sizes = (np.broadcast_to(each, (draws.count, *batch)) for each in (mixture.dfs, mixture.sizes))
    shifts = np.broadcast_to(mixture.shifts, (draws.count, *batch, d))
    for matrices, weights in draws.blocks():
        count = -(-len(matrices) // stride)
        own = np.arange(-(-count // LANES) * LANES) % count * stride  # the last group is filled with repeats
        weights = (np.ones(len(own)) if weights is None else weights[own]) * (np.arange(len(own)) < count)
        picks, start = start + own, start + len(matrices)
        packed = np.zeros((len(own), *batch, d + 4, d))
        packed[..., :d, :] = matrices[own] / outer(units) * sizes[picks][..., None, None]
        packed[..., d + kernel.MEANS, :] = shifts[picks] / units
        packed[..., d + kernel.CONSTANTS, :] = _constants(dfs[picks], d)
        packed[..., d + kernel.DFS, 0] = dfs[picks]
        with np.errstate(divide="ignore"):
            packed[..., d + kernel.LOG_WEIGHTS, 0].T[:] = np.log(weights)
        groups = packed.reshape(-1, LANES, math.prod(batch), d + 4, d).transpose(2, 0, 3, 4, 1)
        yield np.ascontiguousarray(groups), weights.sum()


def _constants(dfs: np.ndarray, d: int) -> np.ndarray:
    """Their first k sum to the log normalising constant of a standard t in k columns."""
    values, places = np.unique(dfs.clip(None, 1e17), return_inverse=True)
    ratios = scipy.special.poch((values[:, None] + np.arange(d)) / 2, 0.5)
    return np.log(ratios / np.sqrt(np.pi * values[:, None]))[places.reshape(dfs.shape)]


def fitted_df(sketch: Sketch, location: np.ndarray, covariance: np.ndarray) -> float:
    """Of the t distribution that fits the rows' distances best, given their mean; inf if they look normal."""
    units, correlation = standardise(covariance)
    rows = Standardised.of(sketch.rows, sketch.counts, location, units)
    whitener, seen, d = Whitener.of(correlation, np.arange(len(units))), rows.seen.sum(1), len(units)
    distances = np.square(whitener.completed(rows.values, rows.seen)[0] @ whitener.inverse.T).sum(1)
    distances *= (rows.counts @ seen) / (rows.counts @ distances).clip(1e-300)
    dfs = _DFS[:, None]
    of_t = _constants(_DFS, d).cumsum(1)[:, seen - 1] + seen / 2 * np.log(dfs / (dfs - 2))
    of_t -= (dfs + seen) / 2 * np.log1p(distances / (dfs - 2))
    gains = (of_t + (seen * np.log(2 * np.pi) + distances) / 2) @ rows.counts
    return float(_DFS[gains.argmax()]) if gains.max() > _EVIDENCE_FOR_TAILS else math.inf
