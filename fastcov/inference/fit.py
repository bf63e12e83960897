"""One entry point that picks the method."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._runtime.progress import Progress
from .._runtime.seeds import Seed, generator
from .._runtime.workers import honours_workers
from ..posterior import ChainPosterior, Posterior
from ..posterior.chain import LARGEST_RHAT
from ..priors import LKJ, ConjugatePrior, CustomPrior, FactorShrinkage, HuangWand, Prior
from ..scatter import Data
from .chains import ChainRun, Model
from .conjugate import exact_posterior
from .gibbs import run_gibbs
from .importance import importance_if_it_suits
from .likelihood import Likelihood, check_prior, likelihood_of
from .models import model_of
from .modes import Modes, modes_of
from .targets import target_of

_WANTED_ESS = 800
_MOST_EFFORT = 1000  # times the first run
_MOST_EFFORT_BETWEEN_MODES = 20
_MOST_SECONDS_ON_RARE_PAIRS = 15  # as estimated, not measured, so that a seed fixes the outcome
_CHAINS = 16


class _Runner(NamedTuple):
    # From a multiple of the first run's effort, and whether to go on from the last run's draws.
    run: Callable[[int, bool], ChainPosterior]
    most_effort: float
    cause: str = (
        "The prior may conflict with the data or be nearly improper, or too many cells may be missing"
    )


@honours_workers
def fit(
    data: Data,
    prior: Prior | None = None,
    *,
    assume_centered: bool = False,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Posterior:
    """The posterior of the covariance matrix, by the method that suits the prior and the data.

    A conjugate prior gives an `ExactPosterior`. `LKJ` and `CustomPrior` give an `ImportancePosterior` if the
    weights are good. Anything else, and any data with missing cells, give a `ChainPosterior`. The result
    has passed its diagnostics: chains are lengthened until they do, and if that fails, `fit` raises.

    Parameters
    ----------
    data : array_like of shape (n, d) or (k, n, d), DataFrame or Scatter
        NaN, masked and NA cells are taken to be missing at random.
    prior : optional
        By default ``FactorShrinkage()``, which is free of units and works with fewer rows than columns.
    assume_centered : bool
        Whether the mean is known to be zero.
    rng, workers, progress
        As for `gibbs`.
    """
    prior, rng = FactorShrinkage() if prior is None else prior, generator(rng)
    check_prior(prior)
    Progress(0, progress)  # a bad value is an error whichever method runs
    likelihood = likelihood_of(data, assume_centered, prior, allow_gaps=True)
    is_complete = not likelihood.observed.n_missing
    if isinstance(prior, ConjugatePrior) and is_complete:
        return exact_posterior(likelihood, prior)
    modes = None
    if isinstance(prior, LKJ | CustomPrior) and is_complete and not likelihood.n.ndim:
        modes = modes_of(target := target_of(likelihood, prior), rng)
        if (weighted := importance_if_it_suits(likelihood, target, modes, rng, progress)) is not None:
            return weighted
    return _lengthened(_runner(likelihood, prior, modes, rng, progress))


def _runner(
    likelihood: Likelihood, prior: Prior, modes: Modes | None, rng: np.random.Generator, progress: bool | None
) -> _Runner:
    if isinstance(prior, HuangWand) and not likelihood.gaps:
        return _Runner(
            lambda effort, _: run_gibbs(likelihood, prior, 1000, None, 4, effort, rng, progress), _MOST_EFFORT
        )
    model = model_of(likelihood, prior, _CHAINS, rng, modes)
    draws, warmup, steps = _first_run(likelihood, prior, model)
    chains, stretch = ChainRun(likelihood, prior, model, draws, rng, progress), 1

    def run(effort: int, goes_on: bool) -> ChainPosterior:
        nonlocal stretch
        if goes_on:
            return chains.extend(math.ceil(effort / stretch))
        # With a true gradient, a longer trajectory gains more than several short ones.
        stretch = min(effort, 4) if isinstance(prior, FactorShrinkage | LKJ) and not likelihood.gaps else 1
        thin, chains.leapfrog_steps = math.ceil(effort / stretch), stretch * steps
        return chains.restart(warmup * thin, thin)

    if model.has_modes_apart:
        cause = "The posterior has modes far apart, too many or too rough to weigh; fit a prior for each"
        return _Runner(run, _MOST_EFFORT_BETWEEN_MODES, cause)
    if likelihood.gaps and (seconds := chains.seconds_on_rare_pairs * (warmup + draws)):
        gaps, rarest = likelihood.gaps, np.argsort(np.median(likelihood.gaps.overlaps, 1))[:3]
        cause = (
            "Too few rows have some columns together with the others, above all "
            f"{', '.join(map(gaps.label, rarest))}. Drop those, or call gibbs with a large thin"
        )
        return _Runner(run, np.clip(_MOST_SECONDS_ON_RARE_PAIRS / seconds, 4, _MOST_EFFORT), cause)
    return _Runner(run, _MOST_EFFORT)


def _first_run(likelihood: Likelihood, prior: Prior, model: Model) -> tuple[int, int, int]:
    """Each chain's draws and warm-up, and the steps of a trajectory."""
    if isinstance(prior, FactorShrinkage) and likelihood.dim > 50:
        return 200, 80, 48  # each step costs d^3, and fewer, longer trajectories mix better for the same work
    return 500 if likelihood.dim <= 30 and not likelihood.n.ndim else 252, 200, model.leapfrog_steps


def _lengthened(runner: _Runner) -> ChainPosterior:
    effort, goes_on = 1, False
    while True:
        posterior = runner.run(effort, goes_on)
        bulk, tail, rhat = posterior._worst
        ess, rhat = min(bulk.min(), 2 * tail.min()), rhat.max()
        if not posterior.problems and (ess >= _WANTED_ESS or effort > 8 or posterior.dim > 30):
            return posterior
        # Both fall in proportion to the effort, so a hopeless run can be given up early.
        shortfall, most = max(_WANTED_ESS / ess, (rhat - 1) / (LARGEST_RHAT - 1)), runner.most_effort
        if posterior.problems and (effort >= most or (effort >= most / 20 and effort * shortfall > 3 * most)):
            raise RuntimeError(
                f"the chains did not mix in {effort} times their usual length (ESS {bulk.min():.0f}, R-hat "
                f"{rhat:.3f}). {runner.cause}"
            )
        goes_on = shortfall < 4
        effort = math.ceil(effort * (2 if goes_on or effort == 1 else min(shortfall, 8)))
        del posterior  # its draws may fill most of the memory
