"""One entry point that picks the method."""

from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._data.scatter import Data, with_design
from .._data.sketch import FULL, GLANCE
from .._likelihoods.gaussian import Likelihood, summarise
from .._likelihoods.redundancy import without_redundancy
from .._linalg import broadcast
from .._models.base import HierarchicalPrior, MixturePrior, Prior
from .._models.conjugate import ConjugatePrior
from .._models.density import DensityPrior
from .._models.factor_shrinkage import FactorShrinkage, refuse_width
from .._models.target import Tails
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
from ..posterior.remarks import NO_ROWS
from ..posterior.singular import SingularPosterior, WideSingularPosterior
from .common import as_prior
from .conjugate import exact_posterior
from .importance import weighted_posterior
from .robust import draws_of, robust_posterior
from .student import student_posterior
from .wide import MOST_STORED_COLUMNS, wide_posterior

LikelihoodName: TypeAlias = Literal["robust", "gaussian", "student"]

LIKELIHOODS = get_args(LikelihoodName)

_CHAINS = 16


@honours_workers
def fit(
    data: Data,
    prior: Prior | InverseWishart | None = None,
    *,
    likelihood: LikelihoodName | None = None,
    ordered: bool | None = None,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    covariates: Data = None,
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
    likelihood : {"robust", "gaussian", "student"}, optional
        "robust", the default if no prior is named, gives the covariance with intervals that hold whatever the
        rows' distribution. "gaussian", the default under a named prior, gives the exact posterior of that
        model. "student" fits Student's t rows with a learned df, which outliers hardly move.
    ordered : bool, optional
        Whether the rows follow each other in time, which only "robust" allows for. By default that is judged
        from the data, and the summary says so.
    weights, groups, covariates, assume_centered, rng, workers, progress
        See `fastcov`.

    Returns
    -------
    Posterior
        It has passed its diagnostics: a `RobustPosterior`, a `StudentPosterior` or, for "gaussian", an
        `ExactPosterior` under a conjugate prior, an `ImportancePosterior` under `LKJ` or `CustomPrior` if the
        weights are good, and otherwise a `ChainPosterior`.

    Warns
    -----
    TrendWarning
        Under "robust", if some columns trend or wander, as prices do.

    Raises
    ------
    ValueError
        If there is no posterior, as with constant or collinear columns under most priors; the message names
        them. The default prior takes those, and up to 2,000 columns.
    RuntimeError
        If the chains do not mix, even after being lengthened.
    """
    model, rng = as_prior(FactorShrinkage() if prior is None else prior), generator(rng)
    Progress(0, progress)  # a bad value is an error whichever method runs
    likelihood = likelihood_name(likelihood, prior is not None)
    if ordered is not None:
        checks.flag(ordered, "ordered")
        if (ordered := bool(ordered)) and likelihood != "robust":
            raise ValueError(
                f'ordered=True needs likelihood="robust", as "{likelihood}" takes the rows to be independent'
            )
    shape: tuple[int, ...] = getattr(data, "shape", (0,))
    if isinstance(model, MixturePrior) and len(shape) > 1:
        refuse_width(shape[-1], False)  # before its scatter fills the memory
    is_robust = likelihood == "robust"
    budget = FULL if is_robust else GLANCE
    data = with_design(data, assume_centered, weights, groups, covariates, budget, likelihood == "student")
    if likelihood == "student":
        return student_posterior(data, model, assume_centered, rng, progress)
    seen = model.likelihood(summarise(data, assume_centered, budget))
    observed = seen.observed._replace(ordered=ordered)
    if is_robust and observed.sketch is None:
        if ordered:
            raise ValueError(
                "ordered=True needs the rows, and a bare Scatter has none; use Scatter.from_data"
            )
        is_robust, observed = False, observed._replace(notes=(*observed.notes, NO_ROWS))
    seen = seen._replace(observed=observed)
    if not isinstance(model, MixturePrior):
        return _posterior(seen, model, is_robust, rng, progress)
    return _default_posterior(seen, model, is_robust, rng, progress)


def _default_posterior(
    whole: Likelihood, model: MixturePrior, is_robust: bool, rng: np.random.Generator, progress: bool | None
) -> Posterior:
    refuse_width(whole.dim, False)
    likelihood, redundancy = (whole, None) if whole.n.ndim else without_redundancy(whole)
    is_wide = likelihood.dim > MOST_STORED_COLUMNS and not (likelihood.n.ndim or likelihood.incomplete)
    posterior = (wide_posterior if is_wide else _posterior)(likelihood, model, is_robust, rng, progress)
    if redundancy is None:
        return posterior
    kind = WideSingularPosterior if whole.dim > MOST_STORED_COLUMNS else SingularPosterior
    return kind(whole.observed, redundancy, posterior)


def likelihood_name(likelihood: LikelihoodName | None, is_prior_named: bool) -> LikelihoodName:
    if likelihood is None:
        return "gaussian" if is_prior_named else "robust"
    if not isinstance(likelihood, str) or likelihood not in LIKELIHOODS:
        raise ValueError(f"likelihood must be one of {', '.join(map(repr, LIKELIHOODS))}, not {likelihood!r}")
    return likelihood


def _posterior(
    likelihood: Likelihood, model: Prior, is_robust: bool, rng: np.random.Generator, progress: bool | None
) -> Posterior:
    observed, modes, name = likelihood.observed, None, model.name
    if isinstance(model, ConjugatePrior) and not observed.n_missing:
        exact = exact_posterior(likelihood, model)
        if not is_robust:
            return exact
        tails = Tails(broadcast(np.asarray(exact.distribution.df), exact.batch_shape))
        return robust_posterior(observed, name, draws_of(exact, "Exact draws", tails, rng), rng)
    if isinstance(model, DensityPrior) and not observed.n_missing and not likelihood.n.ndim:
        modes = modes_of(target := model.target(likelihood), rng)
        if weighted := sample_if_it_suits(target, modes, rng, progress):
            result = weighted_posterior(likelihood, model, "adaptive", target, weighted)
            if not is_robust:
                return result
            return robust_posterior(
                observed, name, draws_of(result, "Importance sampling", target.tails, rng), rng
            )
    if isinstance(model, HierarchicalPrior) and not likelihood.incomplete:
        hierarchy = model.hierarchy(likelihood)
        sample = until_mixed(lambda thin, _: run_gibbs(hierarchy, 4, 1000, 200 * thin, thin, rng, progress))
        return (
            robust_posterior(observed, hierarchy.name, sample, rng)
            if is_robust
            else GibbsPosterior(observed, hierarchy.name, sample)
        )
    sample = mixed(ChainRun(likelihood, model, _CHAINS, rng, progress, modes))
    return (
        robust_posterior(observed, name, sample, rng) if is_robust else ChainPosterior(observed, name, sample)
    )
