"""One entry point that picks the method."""

import numpy as np

from .._data.scatter import Data
from .._likelihoods.gaussian import summarise
from .._models.base import HierarchicalPrior, Prior
from .._models.conjugate import ConjugatePrior
from .._models.density import DensityPrior
from .._models.factor_shrinkage import FactorShrinkage
from .._runtime.progress import Progress
from .._runtime.seeds import Seed, generator
from .._runtime.workers import honours_workers
from .._samplers.chains import ChainRun
from .._samplers.gibbs import run_gibbs
from .._samplers.importance import sample_if_it_suits
from .._samplers.modes import modes_of
from .._samplers.run_length import mixed, until_mixed
from ..distributions import InverseWishart
from ..posterior import ChainPosterior, GibbsPosterior, Posterior
from .common import as_prior
from .conjugate import exact_posterior
from .importance import weighted_posterior
from .student import student_posterior

_CHAINS = 16


@honours_workers
def fit(
    data: Data,
    prior: Prior | InverseWishart | None = None,
    *,
    likelihood: str | None = None,
    assume_centered: bool = False,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Posterior:
    """The posterior of the covariance matrix, by the method that suits the prior and the data.

    Parameters
    ----------
    data : array_like of shape (n, d) or (k, n, d), DataFrame or Scatter
        One row for each observation. NaN, masked and NA cells are taken to be missing at random.
    prior : optional
        By default `FactorShrinkage`, which is free of units and works with fewer rows than columns.
    likelihood : {"gaussian", "student"}, optional
        "student" fits Student's t rows with a learned df, which outliers hardly move.
    assume_centered, rng, workers, progress
        See `fastcov`.

    Returns
    -------
    Posterior
        It has passed its diagnostics. A conjugate prior gives an `ExactPosterior`, and `LKJ` or `CustomPrior`
        an `ImportancePosterior` if the weights are good. Anything else, or gaps, give a `ChainPosterior`.

    Raises
    ------
    ValueError
        If there is no posterior, as with constant or collinear columns. The message names them.
    RuntimeError
        If the chains do not mix, even after being lengthened.
    """
    model, rng = as_prior(FactorShrinkage() if prior is None else prior), generator(rng)
    Progress(0, progress)  # a bad value is an error whichever method runs
    if likelihood == "student":
        return student_posterior(data, model, assume_centered, rng, progress)
    if likelihood not in (None, "gaussian"):
        raise ValueError(f'likelihood must be "gaussian" or "student", not {likelihood!r}')
    return _gaussian_posterior(data, model, assume_centered, rng, progress)


def _gaussian_posterior(
    data: Data, model: Prior, assume_centered: bool, rng: np.random.Generator, progress: bool | None
) -> Posterior:
    likelihood, modes = model.likelihood(summarise(data, assume_centered)), None
    is_complete = not likelihood.observed.n_missing
    if isinstance(model, ConjugatePrior) and is_complete:
        return exact_posterior(likelihood, model)
    if isinstance(model, DensityPrior) and is_complete and not likelihood.n.ndim:
        modes = modes_of(target := model.target(likelihood), rng)
        if weighted := sample_if_it_suits(target, modes, rng, progress):
            return weighted_posterior(likelihood, model, "adaptive", target, weighted)
    if isinstance(model, HierarchicalPrior) and not likelihood.incomplete:
        hierarchy = model.hierarchy(likelihood)
        sample = until_mixed(lambda thin, _: run_gibbs(hierarchy, 4, 1000, 200 * thin, thin, rng, progress))
        return GibbsPosterior(likelihood.observed, hierarchy.name, sample)
    sample = mixed(ChainRun(likelihood, model, _CHAINS, rng, progress, modes))
    return ChainPosterior(likelihood.observed, model.name, sample)
