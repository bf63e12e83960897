"""Running the chain kernel, for general priors and for incomplete data."""

import math
import time
from typing import Any

import numpy as np

from .._kernels.bartlett import nanoseconds_per_draw
from .._kernels.chains.custom import has_run_off
from .._kernels.chains.driver import chain_kernel
from .._kernels.simd import LANES
from .._linalg import outer
from .._runtime.memory import allocate, kernel_input
from .._runtime.progress import Progress
from .._runtime.seeds import new_key
from .._runtime.threads import batches, run_blocks, thread_count
from ..posterior import ChainPosterior
from ..priors import CustomPrior, NormalInverseWishart, Prior
from ..priors.custom import Callback
from .likelihood import Likelihood
from .models import Model
from .regression import RUNAWAY

_FIRST_STEP_SIZE = 0.2
_SECONDS_IN_BATCH = 0.05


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
    blocks = range(sets * chains // LANES)
    matrices = allocate(
        (*batch, chains, draws, d, d), "use empirical_bayes, or fit fewer data sets at a time"
    )
    centres = np.empty((sets * chains, draws if likelihood.gaps else 0, d))
    positions = model.starts.reshape(-1, LANES, size).mT.copy()
    curvatures = np.ones((len(blocks), size + 1, LANES))
    curvatures[:, -1] = math.log(_FIRST_STEP_SIZE)
    gaps, first_centre = _gap_arguments(likelihood, prior, model.units)
    moments = np.empty((sets, chains // LANES, d + 1, d, LANES))
    scatter = likelihood.scatter / outer(model.units) if model.scatter is None else model.scatter
    moments[:, :, :d] = scatter.reshape(sets, 1, d, d, 1)
    moments[:, :, d] = first_centre[:, None]
    faults = np.zeros((len(blocks), d, d))

    callback = Callback(prior) if isinstance(prior, CustomPrior) else None
    threads = prior._threads(workers) if isinstance(prior, CustomPrior) else thread_count(workers)
    settings = (
        warmup,
        thin,
        model.leapfrog_steps,
        model.acceptance,
        model.rank,
        callback.address if callback else 0,
    )
    tables = [
        kernel_input(np.reshape(table, (sets, -1))) for table in (model.numbers, model.constants, model.units)
    ]
    states = positions, curvatures, moments.reshape(len(blocks), -1), faults
    fixed = (
        *settings,
        likelihood.n.flatten(),
        *tables,
        *gaps,
        *states,
        centres,
        matrices.reshape(-1, draws, d, d),
    )
    kernel, key, total = (
        chain_kernel(model.steps_of, likelihood.gaps is not None),
        new_key(rng),
        warmup + draws * thin,
    )
    cost, cores = (
        LANES * (200 + 2 * model.leapfrog_steps * nanoseconds_per_draw(d)),
        min(threads, thread_count(None)),
    )
    with Progress(len(blocks) * total, progress) as bar:
        for group in batches(blocks, cost * total / cores, cores):
            # A user's prior or many gaps may cost anything, so batches are sized by the clock.
            start, length = 0, 1 if callback or likelihood.gaps else math.ceil(_SECONDS_IN_BATCH * 1e9 / cost)
            while start < total:
                stop, began = min(total, start + length), time.perf_counter()
                run_blocks(
                    kernel, group, (key, start, stop, *fixed), threads, max(cost * (stop - start), 1e5)
                )
                if callback:
                    callback.raise_any_fault(faults)
                bar.advance(len(group) * (stop - start))
                start, length = (
                    stop,
                    math.ceil(length * min(8, _SECONDS_IN_BATCH / (time.perf_counter() - began))),
                )
    if callback and has_run_off(positions, d):
        raise ValueError(RUNAWAY)
    model.starts[...] = positions.mT.reshape(model.starts.shape)
    sampler = "Data augmentation" if likelihood.gaps else "Hamiltonian Monte Carlo"
    method = f"{sampler}, {type(prior).__name__} prior"
    means = centres * model.units + likelihood.gaps.origin if likelihood.gaps else None
    return ChainPosterior(likelihood.observed, method, model.tails, model.units, matrices, means)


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
    table, weight = (
        np.ascontiguousarray(gaps.pattern_table(), np.int64),
        float(likelihood.observed.mean_precision),
    )
    return (kernel_input(gaps.rows * ratios), table, known, weight), (
        likelihood.observed.location - gaps.origin
    ) / units
