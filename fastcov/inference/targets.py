"""Unnormalised posteriors, for importance sampling and for fitting an inverse Wishart to them."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._linalg import diagonal, inverse, outer, upper_root
from ..distributions.density import log_densities
from ..posterior.base import Tails
from ..priors import LKJ, ConjugatePrior, CustomPrior, HuangWand
from .conjugate import proper_part, updated
from .degeneracy import refuse_constant_columns, require_proper_posterior
from .huang_wand import hierarchy_of
from .likelihood import Likelihood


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
    prior: LKJ | CustomPrior | None = None
    least_share_seen: float = 1.0  # of the rows, by a pair of columns; the scale holds the completed ones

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


def likelihood_alone(likelihood: Likelihood, units: np.ndarray, tails: Tails) -> Target:
    d, n = likelihood.dim, float(likelihood.n)
    constant = likelihood.log_factor - n * (d / 2 * math.log(2 * math.pi) + np.log(units).sum())
    return Target(
        n - d - 1, likelihood.scatter / outer(units), 0.0, np.zeros(d), float(constant), units, tails
    )


def target_of(likelihood: Likelihood, prior: ConjugatePrior | HuangWand | LKJ | CustomPrior) -> Target:
    d = likelihood.dim
    if isinstance(prior, HuangWand):
        model = hierarchy_of(likelihood, prior)
        plain = likelihood_alone(likelihood, model.units, model.tails)
        constant = plain.log_constant + prior._log_constant(model.scales / model.units)
        return plain._replace(
            df=float(model.df), power=model.state_df / 2, offsets=model.offsets, log_constant=constant
        )
    if isinstance(prior, LKJ | CustomPrior):
        refuse_degenerate(likelihood, prior)
        plain = likelihood_alone(likelihood, likelihood.sample_sds(), Tails(np.array(np.inf)))
        n = likelihood.fewest_rows()
        target = plain._replace(
            prior=prior, log_constant=plain.log_constant + (d + 1) * np.log(plain.units).sum()
        )
        if isinstance(prior, CustomPrior):
            tails, gaps = Tails(np.asarray(_probed_tail_df(target) - (likelihood.n - n))), likelihood.gaps
            share = (gaps.overlaps.min() + 1) / (gaps.patterns.sizes.sum() + 1) if gaps else 1.0
            return target._replace(tails=tails, least_share_seen=share)
        return target._replace(
            tails=Tails(np.asarray(n + prior._tail_index(d) + d - 1), np.where(n < d, prior.eta, np.inf))
        )
    posterior, proper = updated(likelihood, prior), proper_part(prior)
    units = np.sqrt(diagonal(posterior.scale) / posterior.df)
    plain = likelihood_alone(likelihood, units, Tails(np.asarray(posterior.df)))
    of_prior = math.nan if proper is None else -proper._log_normaliser - proper.df * np.log(units).sum()
    return plain._replace(
        df=posterior.df,
        scale=posterior.scale / outer(units),
        log_constant=plain.log_constant + float(of_prior),
    )


def refuse_degenerate(likelihood: Likelihood, prior: LKJ | CustomPrior) -> None:
    """Whether a custom prior copes with degenerate data shows only when it is fitted."""
    if isinstance(prior, LKJ):
        refuse_constant_columns(likelihood, "the LKJ prior")
        require_proper_posterior(likelihood, likelihood.dim + 2 * prior.eta - 1, "the LKJ prior")


def _probed_tail_df(target: Target) -> float:
    """The df of the inverse Wishart whose density falls as fast, when one eigenvalue grows very large."""
    d = len(target.scale)
    try:
        near, far = target.log_density(np.eye(d) + np.multiply.outer([1e7, 1e8], np.ones((d, d))))
    except ValueError:  # the prior need not work that far out
        return math.inf
    return round(2 * (near - far) / math.log(10) - d - 1, 2) if far > -math.inf and near > far else math.inf
