"""The Gibbs sampler for the hierarchical prior of Huang and Wand."""

import math

import numpy as np

from .. import _checks as checks
from .._kernels.bartlett import nanoseconds_per_draw
from .._kernels.gibbs import chains_in_block, gibbs_kernel, sweeps_in_segment
from .._kernels.simd import LANES
from .._runtime.memory import allocate, kernel_input
from .._runtime.progress import Progress
from .._runtime.seeds import Seed, generator, new_key
from .._runtime.threads import batches, run_blocks, thread_count
from .._runtime.workers import honours_workers
from ..posterior import ChainPosterior, GibbsPosterior
from ..priors import HuangWand
from ..scatter import Data
from .chains import ChainRun, refuse_breakdown
from .huang_wand import hierarchy_of
from .likelihood import Likelihood, check_prior, likelihood_of
from .models import model_of


@honours_workers
def gibbs(
    data: Data,
    prior: HuangWand | None = None,
    *,
    draws: int = 1000,
    warmup: int | None = None,
    chains: int = 4,
    thin: int = 1,
    assume_centered: bool = False,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> ChainPosterior:
    """Sample the posterior under the Huang-Wand prior. It works with fewer rows than columns.

    A run that has not mixed gives an `UnreliableRunWarning`. `fit` lengthens the run by itself instead.

    Parameters
    ----------
    data : array_like of shape (n, d) or (k, n, d), DataFrame or Scatter
    prior : HuangWand, optional
        By default ``HuangWand()``, whose scales come from the data.
    draws : int
        The draws to keep from each chain; at least 4. They take ``8 chains draws d^2`` bytes.
    warmup : int, optional
        The sweeps to discard first; by default 200 times `thin`.
    chains : int
        With missing cells it is rounded up to a multiple of 8.
    thin : int
        Keep one sweep in so many, to run longer in the same memory. The others are kept only as a
        summary: ``mean()`` and `mcse` rest on every sweep.
    assume_centered : bool
        Whether the mean is known to be zero.
    rng : optional
        Anything that `numpy.random.default_rng` takes.
    workers : int, optional
        The most threads to use; all cores by default. The result does not depend on it.
    progress : bool, optional
        Whether to show a progress bar; by default only for a long run on a terminal.
    """
    prior = HuangWand() if prior is None else prior
    check_prior(prior)
    if not isinstance(prior, HuangWand):
        raise TypeError(f"gibbs needs a HuangWand prior; for {type(prior).__name__} use fit(data, prior)")
    likelihood = likelihood_of(data, assume_centered, prior, allow_gaps=True)
    posterior = run_gibbs(likelihood, prior, draws, warmup, chains, thin, generator(rng), progress)
    posterior._warn_of_problems()
    return posterior


def run_gibbs(
    likelihood: Likelihood,
    prior: HuangWand,
    draws: int,
    warmup: int | None,
    chains: int,
    thin: int,
    rng: np.random.Generator,
    progress: bool | None,
) -> ChainPosterior:
    draws, chains = checks.count(draws, "draws", 4), checks.count(chains, "chains", 1)
    thin, threads = checks.count(thin, "thin", 1), thread_count(None)
    warmup = 200 * thin if warmup is None else checks.count(warmup, "warmup", 0)
    if likelihood.gaps:
        augmented = model_of(likelihood, prior, math.ceil(chains / LANES) * LANES, rng)
        return ChainRun(likelihood, prior, augmented, draws, rng, progress).restart(warmup, thin)
    d, batch = likelihood.dim, likelihood.n.shape
    total = math.prod(batch) * chains
    advice = "call gibbs with fewer draws or chains, and a larger thin, or use empirical_bayes"
    matrices = allocate((*batch, chains, draws, d, d), advice)
    trace = allocate((*batch, chains, d if thin == 1 else 2 * d, draws), advice)
    model, key = hierarchy_of(likelihood, prior), new_key(rng)
    states = np.zeros((*batch, chains, 2 * d))
    states[..., :d] = model.starts(chains, rng)

    tables = [
        kernel_input(np.reshape(table, (total // chains, -1)))
        for table in (model.df, model.scatter, model.offsets, model.units)
    ]
    outputs = states.reshape(total, -1), trace.reshape(total, -1, draws), matrices.reshape(total, draws, d, d)
    kernel, segment, width = gibbs_kernel(d, total), sweeps_in_segment(d, total), chains_in_block(d, total)
    settings = warmup, thin, model.state_df
    blocks, sweeps = range(-(-total // width)), range(warmup + draws * thin)
    cost, cores = 20 + 1.5 * width * nanoseconds_per_draw(d), min(threads, thread_count(-1))
    with Progress(len(blocks) * len(sweeps), progress) as bar:
        for group in batches(blocks, cost * len(sweeps) / cores, cores):
            for span in batches(sweeps, cost * math.ceil(len(group) / cores), segment):
                arguments = key, segment, span.start, span.stop, *settings, *tables, *outputs
                run_blocks(kernel, group, arguments, threads, cost * len(span))
                bar.advance(len(group) * len(span))
    refuse_breakdown(~(states[..., :d] > 0).all((-2, -1)))
    method = f"Gibbs sampler, HuangWand(df={prior.df:g}) prior"
    kept_states = trace[..., :d, :]
    mean_states = kept_states if thin == 1 else trace[..., d:, :] / thin
    return GibbsPosterior(
        likelihood.observed,
        method,
        model.tails,
        model.units,
        matrices,
        model.scatter,
        kept_states,
        mean_states,
    )
