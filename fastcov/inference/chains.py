"""Running the chain kernel, for general priors and for incomplete data."""

import math
import time
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from .. import _checks as checks
from .._kernels.bartlett import nanoseconds_per_draw
from .._kernels.chains.custom import has_run_off
from .._kernels.chains.driver import chain_kernel
from .._kernels.simd import LANES
from .._linalg import diagonal, outer
from .._runtime.memory import allocate, kernel_input
from .._runtime.progress import Progress
from .._runtime.seeds import new_key
from .._runtime.threads import batches, run_blocks, thread_count
from ..posterior import ChainPosterior
from ..posterior.base import Tails
from ..posterior.diagnostics import SplitChains, split
from ..priors import CustomPrior, NormalInverseWishart, Prior
from ..priors.custom import Callback
from .likelihood import Likelihood
from .regression import RUNAWAY

_FIRST_STEP_SIZE = 0.2
_SECONDS_IN_BATCH = 0.05
_MOST_MONITORED_PAIRS = 500


class Model(NamedTuple):
    """Arrays lead with the axes of the batch, and are in `units`."""

    steps_of: ModuleType
    numbers: np.ndarray
    constants: np.ndarray  # (4, d, d)
    starts: np.ndarray  # (chain, position); a run leaves its ends here, for a longer one to go on from
    units: np.ndarray
    tails: Tails
    leapfrog_steps: int = 1
    acceptance: float = 0.8
    rank: int = 0
    scatter: np.ndarray | None = None  # if not simply the likelihood's, in `units`


def run_model(
    likelihood: Likelihood,
    prior: Prior,
    model: Model,
    draws: int,
    warmup: int,
    thin: int,
    rng: np.random.Generator,
    workers: int | None,
    progress: bool | None,
) -> ChainPosterior:
    d, batch = likelihood.dim, likelihood.n.shape
    sets, (chains, size) = math.prod(batch), model.starts.shape[-2:]
    blocks = sets * chains // LANES
    matrices = allocate((*batch, chains, draws, d, d), "use empirical_bayes, or fewer data sets at a time")
    pivots = np.empty((sets * chains, draws, d))
    centres = np.empty((chains, draws if likelihood.gaps else 0, d))
    positions = model.starts.reshape(-1, LANES, size).mT.copy()
    curvatures = np.ones((blocks, size + 1, LANES))
    curvatures[:, -1] = math.log(_FIRST_STEP_SIZE)
    gaps, first_centre = _gap_arguments(likelihood, prior, model.units)
    scatter = likelihood.scatter / outer(model.units) if model.scatter is None else model.scatter
    moments = np.empty((sets, chains // LANES, d + 1, d, LANES))
    moments[:, :, :d], moments[:, :, d] = scatter.reshape(sets, 1, d, d, 1), first_centre[:, None]

    callback = Callback(prior if isinstance(prior, CustomPrior) else None, blocks, d)
    tables = [kernel_input(np.reshape(t, (sets, -1))) for t in (model.numbers, model.constants, model.units)]
    settings = warmup, thin, model.leapfrog_steps, model.acceptance, model.rank, callback.address
    states = positions, curvatures, moments.reshape(blocks, -1), callback.faults
    outputs = pivots, centres, matrices.reshape(-1, draws, d, d)
    arguments = *settings, likelihood.n.flatten(), *tables, *gaps, *states, *outputs
    kernel, key = chain_kernel(model.steps_of, likelihood.gaps is not None), new_key(rng)
    threads = prior._threads(workers) if isinstance(prior, CustomPrior) else thread_count(workers)
    cost = LANES * (200 + 2 * model.leapfrog_steps * nanoseconds_per_draw(d))
    total, cores = warmup + draws * thin, min(threads, thread_count(None))
    first_span = 1 if callback.address or likelihood.gaps else 1e9 * _SECONDS_IN_BATCH / cost
    with Progress(blocks * total, progress) as bar:
        for group in batches(range(blocks), cost * total / cores, cores):
            for span in _timed_spans(total, first_span):
                place = key, span.start, span.stop
                with callback:
                    run_blocks(kernel, group, (*place, *arguments), threads, max(cost * len(span), 1e5))
                bar.advance(len(group) * len(span))

    if callback.address and has_run_off(positions, d):
        raise ValueError(RUNAWAY)
    refuse_breakdown(~(pivots > 0).reshape(*batch, -1).all(-1))
    model.starts[...] = positions.mT.reshape(model.starts.shape)
    sampler = "Data augmentation" if likelihood.gaps else "Hamiltonian Monte Carlo"
    method, monitored = f"{sampler}, {type(prior).__name__} prior", _monitored(matrices, pivots, model.units)
    means = centres * model.units + likelihood.gaps.origin if likelihood.gaps else None
    return ChainPosterior(likelihood.observed, method, model.tails, model.units, matrices, monitored, means)


def refuse_breakdown(has_failed: np.ndarray | np.bool_) -> None:
    if has_failed.any():
        raise ValueError(
            f"a chain{checks.batch_item(checks.first_index(has_failed))} reached a matrix that is singular "
            "to rounding: some of the columns are collinear or nearly so, or the prior's scale is far too "
            "small"
        )


def _timed_spans(total: int, length: float) -> Iterator[range]:
    """A user's prior or many gaps may cost anything, so each span is sized by how long the last one took."""
    start = 0
    while start < total:
        span, began = range(start, min(total, start + math.ceil(length))), time.perf_counter()
        yield span
        start, length = span.stop, len(span) * min(8, _SECONDS_IN_BATCH / (time.perf_counter() - began))


def _monitored(draws: np.ndarray, pivots: np.ndarray, units: np.ndarray) -> SplitChains:
    """Log sds, correlations from all over the matrix, and the log pivots, which show thin directions."""
    rows, columns = np.triu_indices(draws.shape[-1], 1)
    chosen = np.linspace(0, rows.size - 1, min(rows.size, _MOST_MONITORED_PAIRS)).astype(int)
    rows, columns = rows[chosen], columns[chosen]
    with np.errstate(all="ignore"):  # a chain that overflowed fails the check
        sds = np.sqrt(diagonal(draws))
        correlations = draws.reshape(*sds.shape[:-1], -1).take(rows * draws.shape[-1] + columns, -1)
        correlations /= sds.take(rows, -1)
        correlations /= sds.take(columns, -1)
        series = [np.log(sds / units[..., None, None, :]), np.log(pivots).reshape(sds.shape), correlations]
        return SplitChains(split(np.moveaxis(np.concatenate(series, -1), -1, -3)))


def _gap_arguments(
    likelihood: Likelihood, prior: Prior, units: np.ndarray
) -> tuple[tuple[Any, ...], np.ndarray]:
    """The first four fields of the kernel's `Gaps`, and the centre to start from."""
    gaps, d = likelihood.gaps, likelihood.dim
    if gaps is None:
        return (np.empty((0, d)), np.empty((0, 0), np.int64), np.empty((0, d)), math.inf), np.zeros(d)
    ratios = gaps.units / units
    known = np.vstack([gaps.products * outer(ratios), gaps.sums * ratios])
    if isinstance(prior, NormalInverseWishart):  # it counts as rows at loc
        row = (prior.loc - gaps.origin) / units
        known += prior.mean_precision * np.outer(np.append(row, 1), row)
    table, observed = np.ascontiguousarray(gaps.pattern_table(), np.int64), likelihood.observed
    fields = kernel_input(gaps.rows * ratios), table, known, float(observed.mean_precision)
    return fields, (observed.location - gaps.origin) / units
