"""Unnormalised posteriors, for importance sampling and for fitting an inverse Wishart to them."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._likelihoods.gaussian import Likelihood
from .._linalg import diagonal, inverse, outer, upper_root
from ..distributions.density import log_densities

if TYPE_CHECKING:
    from .density import DensityPrior


class Tails(NamedTuple):
    """Which posterior moments exist."""

    df: np.ndarray  # the variances have the same ones as under an inverse Wishart with this df
    precision_order: np.ndarray | float = math.inf  # the precision has those of lower order


class Target(NamedTuple):
    """Prior times likelihood, for a covariance in `units`, with P its inverse:

    exp(log_constant) |Sigma|^-(df + d + 1)/2 exp(-tr(scale P) / 2) prod_k (P_kk + offsets_k)^-power,

    times the density of `prior`, if that is not of this form.
    """

    df: float
    scale: np.ndarray
    power: float
    offsets: np.ndarray
    log_constant: float  # NaN for an improper prior
    units: np.ndarray
    tails: Tails
    prior: "DensityPrior | None" = None
    least_share_seen: float = 1.0  # of the rows, by a pair of columns; the scale holds the completed ones

    @property
    def is_rough(self) -> bool:
        """Whether it may have several modes or a broken support."""
        return self.prior is not None and not self.prior.is_unimodal

    def log_density(self, draws: np.ndarray) -> np.ndarray:
        """Without the constant."""
        terms = np.array([0, -(self.df + len(self.scale) + 1) / 2])
        density = log_densities(terms, upper_root(self.scale), True, draws)
        if self.power:
            inside = density > -np.inf
            density[inside] -= self.power * np.log(diagonal(inverse(draws[inside])) + self.offsets).sum(-1)
        with np.errstate(over="ignore"):
            return density + (self.prior.logpdf(draws * outer(self.units)) if self.prior else 0)

    def log_weights(self, proposal: Any, draws: np.ndarray) -> np.ndarray:
        """Of the proposal's draws; -inf for one that is singular to rounding."""
        of_proposal = proposal.logpdf(draws)
        return self.log_density(draws) - np.where(of_proposal > -np.inf, of_proposal, np.inf)


def likelihood_alone(likelihood: Likelihood, units: np.ndarray) -> Target:
    d, n = likelihood.dim, float(likelihood.n)
    constant = likelihood.log_factor - n * (d / 2 * math.log(2 * math.pi) + np.log(units).sum())
    return Target(
        n - d - 1,
        likelihood.scatter / outer(units),
        0.0,
        np.zeros(d),
        float(constant),
        units,
        Tails(np.array(np.inf)),
    )
