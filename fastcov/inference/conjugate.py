"""Priors whose posterior is an inverse Wishart."""

import functools

import numpy as np
import scipy

from .. import _checks as checks
from .._linalg import diagonal, half_dfs, log_det
from ..distributions import InverseWishart
from ..posterior import ExactPosterior
from ..priors import ConjugatePrior, Jeffreys, NormalInverseWishart
from ..scatter import Data
from .degeneracy import deficiencies, require_full_rank
from .likelihood import Likelihood, check_prior, likelihood_of


def conjugate(data: Data, prior: ConjugatePrior, *, assume_centered: bool = False) -> ExactPosterior:
    """The exact posterior under an inverse-Wishart, normal-inverse-Wishart or Jeffreys prior.

    Parameters
    ----------
    data : array_like of shape (n, d) or (k, n, d), DataFrame or Scatter
    prior : InverseWishart, NormalInverseWishart, Jeffreys or IndependenceJeffreys
        An inverse-Wishart scale is in the squared units of the data, so choose it with them in mind.
    assume_centered : bool
        Whether the mean is known to be zero.
    """
    check_prior(prior)
    if not isinstance(prior, ConjugatePrior):
        raise TypeError(f"prior {prior!r} is not conjugate; use fit(data, prior)")
    return exact_posterior(likelihood_of(data, assume_centered, prior), prior)


def exact_posterior(likelihood: Likelihood, prior: ConjugatePrior) -> ExactPosterior:
    proper = proper_part(prior)
    evidence = None if proper is None else functools.partial(log_evidence, likelihood, proper)
    method = f"Exact posterior, {type(prior).__name__} prior"
    return ExactPosterior(likelihood.observed, method, updated(likelihood, prior), evidence)


def proper_part(prior: ConjugatePrior) -> InverseWishart | None:
    """The prior of the covariance, unless it is improper."""
    if isinstance(prior, NormalInverseWishart):
        return prior.covariance
    return prior if isinstance(prior, InverseWishart) else None


def updated(likelihood: Likelihood, prior: ConjugatePrior) -> InverseWishart:
    proper, names = proper_part(prior), likelihood.observed.names
    if proper is None:
        require_full_rank(likelihood, f"the {type(prior).__name__} prior")
        return InverseWishart._unchecked(
            likelihood.n + isinstance(prior, Jeffreys), np.array(likelihood.scatter), names
        )
    scale = proper.scale + likelihood.scatter
    # A cheap lower bound on the smallest eigenvalue of its correlations clears most data.
    margin = np.divide(diagonal(proper._scale), diagonal(scale), order="F").min()
    if margin * proper._least_correlation_det < 1e-11:
        for deficiency in deficiencies(likelihood._replace(scatter=scale)):
            raise ValueError(
                f"the posterior{checks.batch_item(deficiency.item)} is singular to rounding: the prior's "
                "scale (or, for NormalInverseWishart, its loc) is so far from the data that the smaller is "
                "lost beside the larger. Give the prior in the units of the data"
            )
    return InverseWishart._unchecked(proper.df + likelihood.n, scale, names or proper._labels)


def log_evidence(likelihood: Likelihood, prior: InverseWishart) -> np.ndarray:
    """In differences that keep their accuracy when the prior is worth far more rows than the data."""
    d, half = likelihood.dim, np.where(likelihood.n > 0, likelihood.n, 1.0)[..., None] / 2
    gamma_ratio = (scipy.special.gammaln(half) - scipy.special.betaln(half_dfs(prior.df, d), half)).sum(-1)
    determinants = likelihood.n * log_det(prior._factor) + (prior.df + likelihood.n) * _log_det_ratio(
        likelihood, prior
    )
    total = gamma_ratio - (likelihood.n * d * np.log(np.pi) + determinants) / 2 + likelihood.log_factor
    return np.where(likelihood.n > 0, total, 0.0)


def _log_det_ratio(likelihood: Likelihood, prior: InverseWishart) -> np.ndarray:
    """log |D + S| - log |D|, through log1p where the plain difference would cancel."""
    factor = checks.upper_cholesky(prior.scale + likelihood.scatter, "the posterior's scale")
    difference = log_det(factor) - log_det(prior._factor)
    is_small = difference < 0.01
    if not is_small.any():
        return difference
    whitener = np.linalg.inv(prior._factor)
    eigenvalues = np.linalg.eigvalsh(
        whitener.mT @ (likelihood.scatter * is_small[..., None, None]) @ whitener
    )
    return np.where(is_small, np.log1p(eigenvalues).sum(-1), difference)
