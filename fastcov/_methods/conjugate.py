"""Priors whose posterior is an inverse Wishart."""

import functools

from .._data.scatter import Data, as_scatter
from .._likelihoods.gaussian import Likelihood
from .._models.conjugate import ConjugatePrior, log_evidence
from ..distributions import InverseWishart
from ..posterior import ExactPosterior
from .common import as_prior


def conjugate(
    data: Data, prior: ConjugatePrior | InverseWishart, *, assume_centered: bool = False
) -> ExactPosterior:
    """The exact posterior under an inverse-Wishart, normal-inverse-Wishart or Jeffreys prior.

    Parameters
    ----------
    prior : InverseWishart, NormalInverseWishart, Jeffreys or IndependenceJeffreys
        An inverse-Wishart scale is in the squared units of the data, so choose it with them in mind.
    data, assume_centered
        See `fastcov`.

    Returns
    -------
    ExactPosterior

    Raises
    ------
    ValueError
        If cells are missing, or a Jeffreys prior meets too few rows, or constant or collinear columns.
    """
    if not isinstance(model := as_prior(prior), ConjugatePrior):
        raise TypeError(f"prior {prior!r} is not conjugate; use fit(data, prior)")
    return exact_posterior(model.likelihood(as_scatter(data, assume_centered)), model)


def exact_posterior(likelihood: Likelihood, prior: ConjugatePrior) -> ExactPosterior:
    evidence = (
        None if prior.covariance is None else functools.partial(log_evidence, likelihood, prior.covariance)
    )
    return ExactPosterior(
        likelihood.observed, f"Exact posterior, {prior.name} prior", prior.posterior(likelihood), evidence
    )
