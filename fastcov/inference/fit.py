"""One entry point that picks the method."""

import math
from collections.abc import Callable

import numpy as np

from .._runtime.progress import Progress
from .._runtime.seeds import Seed, generator
from .._runtime.workers import honours_workers
from ..posterior import ChainPosterior, Posterior
from ..priors import LKJ, ConjugatePrior, CustomPrior, FactorShrinkage, HuangWand, Prior
from ..scatter import Data
from .chains import Model, run_model
from .conjugate import exact_posterior
from .gibbs import run_gibbs
from .importance import importance_if_it_suits
from .likelihood import Likelihood, check_prior, likelihood_of
from .models import model_of

_WANTED_ESS = 800
_MOST_EFFORT = 1000  # times the first run
_CHAINS = 16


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
    if isinstance(prior, ConjugatePrior) and not likelihood.gaps:
        return exact_posterior(likelihood, prior)
    if isinstance(prior, LKJ | CustomPrior) and not likelihood.gaps and not likelihood.n.ndim:
        weighted = importance_if_it_suits(likelihood, prior, rng, workers, progress)
        if weighted is not None:
            return weighted
    return _lengthened(_runner(likelihood, prior, rng, workers, progress))


def _runner(
    likelihood: Likelihood, prior: Prior, rng: np.random.Generator, workers: int | None, progress: bool | None
) -> Callable[[int], ChainPosterior]:
    """A function that runs the chains with so many times the first run's effort."""
    if isinstance(prior, HuangWand) and not likelihood.gaps:
        return lambda effort: run_gibbs(likelihood, prior, 1000, None, 4, effort, rng, workers, progress)
    model = model_of(likelihood, prior, _CHAINS, rng)
    draws, warmup, steps = _first_run(likelihood, prior, model)

    def run(effort: int) -> ChainPosterior:
        # With a true gradient, a longer trajectory gains more than several short ones.
        stretch = min(effort, 4) if isinstance(prior, FactorShrinkage | LKJ) and not likelihood.gaps else 1
        thin = math.ceil(effort / stretch)
        longer = model._replace(leapfrog_steps=stretch * steps)
        return run_model(likelihood, prior, longer, draws, warmup * thin, thin, rng, workers, progress)

    return run


def _first_run(likelihood: Likelihood, prior: Prior, model: Model) -> tuple[int, int, int]:
    """Each chain's draws and warm-up, and the steps of a trajectory."""
    if isinstance(prior, FactorShrinkage) and likelihood.dim > 50 and not likelihood.gaps:
        return 125, 80, 48  # each step costs d^3, and fewer, longer trajectories mix better for the same work
    return 500 if likelihood.dim <= 30 and not likelihood.n.ndim else 250, 200, model.leapfrog_steps


def _lengthened(run: Callable[[int], ChainPosterior]) -> ChainPosterior:
    effort = 1
    while True:
        posterior = run(effort)
        shortfall = _WANTED_ESS / posterior._lowest_ess
        if not posterior.problems and (shortfall <= 1 or effort > 8 or posterior.dim > 30):
            return posterior
        # The ESS grows in proportion to the effort, so a hopeless run can be given up early.
        if effort == _MOST_EFFORT or not (effort < 50 or effort * shortfall < 2 * _MOST_EFFORT):
            raise RuntimeError(
                f"the chains did not mix in {effort} times their usual length (ESS "
                f"{posterior._lowest_ess:.0f}). The prior may conflict with the data or be nearly improper, "
                "or too many cells may be missing"
            )
        effort = min(_MOST_EFFORT, math.ceil(effort * np.clip(1.5 * shortfall, 2, 2 if effort == 1 else 8)))
        del posterior  # its draws may fill most of the memory
