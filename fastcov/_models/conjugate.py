"""Priors whose posterior is an inverse Wishart."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._kernels.chains import conditional
from .._likelihoods.degeneracy import deficiencies, require_full_rank
from .._likelihoods.gaussian import Likelihood, Statistics, likelihood_of
from .._likelihoods.mean import NormalMean
from .._linalg import diagonal, half_dfs, joint_shape, log_det, outer
from ..distributions import InverseWishart
from ..distributions.base import parameters_of, unchecked
from .base import ChainStep, SteppedPrior
from .target import Tails, Target, likelihood_alone


class ConjugatePrior(SteppedPrior):
    """An inverse Wishart, or an improper limit of one, whose scale is zero."""

    has_cheap_levels = True
    _improper_df: ClassVar[float]
    _mean: NormalMean | None = None

    covariance: InverseWishart | None = None  # the prior of the covariance, unless that is improper

    def likelihood(self, statistics: Statistics) -> Likelihood:
        """A batch of priors makes a batch of likelihoods, even from one data set."""
        checks.refuse_other_order(self.labels, statistics.names, "the prior")
        if (prior := self.covariance) is None:
            return likelihood_of(statistics)
        if prior.dim != statistics.dim:
            raise ValueError(f"the prior is for {prior.dim} columns, but the data have {statistics.dim}")
        try:
            batch = joint_shape(statistics.batch_shape, prior.batch_shape)
        except ValueError:
            raise ValueError(
                f"the prior's batch {prior.batch_shape} does not broadcast with the data's "
                f"{statistics.batch_shape}"
            ) from None
        return likelihood_of(statistics, self._mean, batch)

    def posterior(self, likelihood: Likelihood) -> InverseWishart:
        """Of the covariance."""
        names = likelihood.observed.names
        if (prior := self.covariance) is None:
            require_full_rank(likelihood, f"the {self.name} prior")
            return unchecked(
                InverseWishart, likelihood.n + self._improper_df, np.array(likelihood.scatter), names
            )
        own = parameters_of(prior)
        scale = own.scale + likelihood.scatter
        # A cheap lower bound on the smallest eigenvalue of its correlations clears most data.
        margin = np.divide(diagonal(own.scale), diagonal(scale), order="F").min()
        if margin * own.least_correlation_det < 1e-11:
            for deficiency in deficiencies(likelihood._replace(scatter=scale)):
                raise ValueError(
                    f"the posterior{checks.batch_item(deficiency.item)} is singular to rounding: the prior's "
                    "scale (or, for NormalInverseWishart, its loc) is so far from the data that the smaller "
                    "is lost beside the larger. Give the prior in the units of the data"
                )
        return unchecked(InverseWishart, own.df + likelihood.n, scale, names or own.labels)

    def target(self, likelihood: Likelihood) -> Target:
        posterior, prior = self.posterior(likelihood), self.covariance
        plain = likelihood_alone(likelihood, units := np.sqrt(diagonal(posterior.scale) / posterior.df))
        of_prior = (
            np.nan if prior is None else -parameters_of(prior).log_normaliser - prior.df * np.log(units).sum()
        )
        return plain._replace(
            df=posterior.df,
            scale=posterior.scale / outer(units),
            log_constant=plain.log_constant + float(of_prior),
            tails=Tails(np.asarray(posterior.df)),
        )

    def as_proposal(self, likelihood: Likelihood) -> InverseWishart:
        if self.covariance is None:
            raise ValueError(f'proposal="prior" cannot sample {self!r}, which is improper; use "adaptive"')
        return self.covariance

    def chain_step(
        self, likelihood: Likelihood, order: np.ndarray, chains: int, rng: np.random.Generator
    ) -> ChainStep:
        d, posterior, prior = likelihood.dim, self.posterior(likelihood), self.covariance
        batch, df = likelihood.n.shape, posterior.df - likelihood.n
        units = np.sqrt(diagonal(posterior.scale) / np.asarray(posterior.df)[..., None])
        scale = ((0.0 if prior is None else prior.scale) / outer(units))[..., order[:, None], order]
        # An improper prior is held down by the complete rows alone.
        rows = likelihood.complete_rows().n if prior is None else likelihood.fewest_rows()
        parameters = conditional.Parameters(df, scale, np.zeros(batch), np.zeros((*batch, d)))
        return ChainStep(conditional, parameters, np.zeros((*batch, chains, d)), units, Tails(df + rows))


class InverseWishartPrior(ConjugatePrior):
    """What an `InverseWishart` becomes when it is passed as a prior."""

    name = "InverseWishart"

    def __init__(self, distribution: InverseWishart) -> None:
        self.covariance, self.labels = distribution, parameters_of(distribution).labels


@dataclass(frozen=True)
class Jeffreys(ConjugatePrior):
    """The improper prior ``|Sigma|^-(d + 2)/2``. It needs more rows than columns."""

    _improper_df = 1


@dataclass(frozen=True)
class IndependenceJeffreys(ConjugatePrior):
    """The improper prior ``|Sigma|^-(d + 1)/2``. It needs more rows than columns."""

    _improper_df = 0


class NormalInverseWishart(ConjugatePrior):
    """The conjugate prior for an unknown mean and covariance.

    ``Sigma ~ InverseWishart(df, scale)`` and ``mean | Sigma ~ N(loc, Sigma / mean_precision)``.

    Parameters
    ----------
    loc : array_like, shape (d,)
        The prior mean of the mean. One number serves for every column.
    mean_precision : float
        How many rows `loc` is worth; positive.
    df, scale : float, and array_like of shape (d, d)
        As for `InverseWishart`. That distribution is the attribute ``covariance``.
    """

    covariance: InverseWishart

    def __init__(self, loc: ArrayLike, mean_precision: float, df: ArrayLike, scale: ArrayLike) -> None:
        self.covariance = InverseWishart(df, scale)
        self.labels = checks.shared_labels({"scale": checks.labels_of(scale), "loc": checks.labels_of(loc)})
        self.mean_precision = checks.number_above(mean_precision, "mean_precision", 0)
        self.loc = checks.per_column(checks.above(loc, "loc", -np.inf), "loc", self.covariance.dim)
        self._mean = NormalMean(self.loc, self.mean_precision)

    @property
    def df(self) -> float:
        """The degrees of freedom of the covariance's prior."""
        return self.covariance.df

    @property
    def scale(self) -> np.ndarray:
        """Its scale matrix, of shape (d, d)."""
        return self.covariance.scale

    def __repr__(self) -> str:
        rest = repr(self.covariance).removeprefix("InverseWishart(")
        return f"NormalInverseWishart(loc={self.loc.tolist()}, mean_precision={self.mean_precision}, {rest}"


def log_evidence(likelihood: Likelihood, prior: InverseWishart) -> np.ndarray:
    """In differences that keep their accuracy when the prior is worth far more rows than the data."""
    d, half = likelihood.dim, np.where(likelihood.n > 0, likelihood.n, 1.0)[..., None] / 2
    gamma_ratio = (scipy.special.gammaln(half) - scipy.special.betaln(half_dfs(prior.df, d), half)).sum(-1)
    of_prior, ratio = log_det(parameters_of(prior).factor), _log_det_ratio(likelihood, prior)
    determinants = likelihood.n * of_prior + (prior.df + likelihood.n) * ratio
    total = gamma_ratio - (likelihood.n * d * np.log(np.pi) + determinants) / 2 + likelihood.log_factor
    return np.where(likelihood.n > 0, total, 0.0)


def _log_det_ratio(likelihood: Likelihood, prior: InverseWishart) -> np.ndarray:
    """log |D + S| - log |D|, through log1p where the plain difference would cancel."""
    factor = checks.upper_cholesky(prior.scale + likelihood.scatter, "the posterior's scale")
    difference = log_det(factor) - log_det(parameters_of(prior).factor)
    is_small = difference < 0.01
    if not is_small.any():
        return difference
    whitener = np.linalg.inv(parameters_of(prior).factor)
    eigenvalues = np.linalg.eigvalsh(
        whitener.mT @ (likelihood.scatter * is_small[..., None, None]) @ whitener
    )
    return np.where(is_small, np.log1p(eigenvalues).sum(-1), difference)
