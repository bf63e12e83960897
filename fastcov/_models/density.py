"""Priors that are given by a density over the entries of the covariance matrix."""

import abc
import math
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.weights.separable import Terms
from .._likelihoods.gaussian import Likelihood
from .base import Prior
from .target import Tails, Target, likelihood_alone


class SeparableDensity(NamedTuple):
    """exp(log_constant) |Sigma|^power, times the terms of each variance over its squared unit."""

    power: float
    terms: Terms
    squared_units: np.ndarray
    log_constant: Any


def log_of_terms(terms: Terms, variances: np.ndarray) -> np.ndarray:
    """Summed over the last axis. Each family has at most two terms, and the others are not computed."""
    log_sds = np.log(variances) / 2
    total = log_sds @ terms.power
    for coefficients, term in (
        (terms.linear, lambda: np.sqrt(variances)),
        (terms.square, lambda: variances),
        (terms.reciprocal, lambda: variances**-0.5),
        (terms.bend_power, lambda: np.log1p(terms.bend * variances)),
        (terms.log_square, lambda: log_sds**2),
    ):
        total = total - term() @ coefficients if coefficients.any() else total
    return total


class DensityPrior(Prior):
    """Only `logpdf` is needed. The other members let a prior say what the samplers would have to find out."""

    is_normalised: ClassVar[bool] = False
    is_unimodal: ClassVar[bool] = False  # up to the signs of the columns; any other is searched for modes

    @abc.abstractmethod
    def logpdf(self, x: ArrayLike) -> Any:
        """The log density at matrices (..., d, d), and -inf unless they are positive definite."""

    def rvs(self, size: int, *, dim: int, rng: Any = None) -> np.ndarray:
        """Draws (size, dim, dim)."""
        raise ValueError(f'this {self.name} has no rvs, so it cannot be sampled; use proposal="adaptive"')

    @property
    def has_rvs(self) -> bool:
        """Whether `rvs` can be called."""
        return type(self).rvs is not DensityPrior.rvs

    def separable_form(self, units: np.ndarray) -> tuple[float, Terms] | None:
        """If it is |Sigma|^power times a function of each sd in `units`, chains have its gradient."""
        return None

    def separable_density(self, units: np.ndarray) -> SeparableDensity | None:
        """The same form with its constant, so that the fused kernel can weigh draws by it."""
        if (form := self.separable_form(units)) is None:
            return None
        power, terms = form
        at_units = self.logpdf(np.diag(units**2)) - 2 * power * np.log(units).sum()
        return SeparableDensity(power, terms, units**2, at_units - log_of_terms(terms, np.ones(len(units))))

    def compiled(self) -> Any:
        """A C function that evaluates it, as `callback` describes, if it has one."""
        return None

    @property
    def is_thread_safe(self) -> bool:
        """Whether several threads gain by calling `compiled` at once."""
        return False

    def evaluate(self, matrices: np.ndarray) -> np.ndarray:
        """At a stack of positive definite matrices, which it may overwrite."""
        return np.asarray(self.logpdf(matrices))

    def refuse(self, matrix: np.ndarray) -> NoReturn:
        """Compiled code only marks a failure, so call again from Python to learn what it was."""
        value = "inf" if self.evaluate(np.array([matrix]))[0] == np.inf else "NaN"
        raise ValueError(
            f"the prior's logpdf returned {value} at {matrix.tolist()}; for a density of zero, return -inf"
        )

    def check(self, likelihood: Likelihood) -> None:
        """Refuse data that leave no posterior. Else that shows only when they are fitted."""

    def tails(self, likelihood: Likelihood, target: Target) -> Tails:
        """By default, as for the inverse Wishart that falls as fast when one eigenvalue grows very large."""
        d, df = likelihood.dim, math.inf
        try:
            near, far = target.log_density(np.eye(d) + np.multiply.outer([1e7, 1e8], np.ones((d, d))))
        except ValueError:  # the prior need not work that far out
            near = far = -math.inf
        if near > far > -math.inf:
            df = round(2 * (near - far) / math.log(10) - d - 1, 2)
        return Tails(np.asarray(df - (likelihood.n - likelihood.fewest_rows())))

    def target(self, likelihood: Likelihood) -> Target:
        self.check(likelihood)
        plain, table = likelihood_alone(likelihood, likelihood.sample_sds()), likelihood.incomplete
        target = plain._replace(
            prior=self,
            log_constant=plain.log_constant + (likelihood.dim + 1) * np.log(plain.units).sum(),
            least_share_seen=(table.overlaps.min() + 1) / (table.patterns.sizes.sum() + 1) if table else 1.0,
        )
        return target._replace(tails=self.tails(likelihood, target))
