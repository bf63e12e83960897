"""The posterior of a binomial success probability."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import expit

from ._axes import moments
from ._checks import count, tail_probability
from ._density import LogDensity
from ._grid import Range, axis_size, build_axis
from ._likelihood import log_beta_evidence, log_likelihood
from ._peaks import climb
from ._prior import LOGIT_LIMIT, LogitPrior, beta_shapes, check_prior
from ._quadrature import MAX_CELLS, check_size, integrate


class BinomialPosterior(ABC):
    """The result of `binomial`.

    Attributes
    ----------
    successes, trials : int
        The counts.
    prior : frozen SciPy distribution
        As given, before truncation.
    exact : bool
        Whether the posterior is a Beta distribution in closed form.
    log_evidence : float
        Log of the prior probability of this many successes, with the binomial coefficient.
    """

    exact = False
    log_evidence: float
    _log_prior_mass = 0.0
    _mean: float
    _std: float

    def __init__(self, successes: int, trials: int, prior: Any) -> None:
        self.successes, self.trials, self.prior = successes, trials, prior
        self._counts = float(successes), float(trials - successes)

    @property
    def mle(self) -> float:
        """Maximum-likelihood estimate, ``successes / trials``; `ValueError` if there were no trials."""
        if self.trials == 0:
            raise ValueError("the MLE exists only for trials > 0")
        return self.successes / self.trials

    def mean(self) -> float:
        """Posterior mean."""
        return self._mean

    def std(self) -> float:
        """Posterior standard deviation."""
        return self._std

    @abstractmethod
    def mode(self) -> float:
        """The MAP estimate, a grid point if the step is fixed; `ValueError` for a flat or U-shaped Beta."""

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Equal-tailed credible interval ``(low, high)``."""
        tail = tail_probability(level)
        return self._quantile(tail), self._quantile(1 - tail)

    def prior_pdf(self, p: ArrayLike) -> Any:
        """Prior density at `p`, truncated to [0, 1] and renormalised."""
        return _exp_on_unit_interval(self._log_prior, p)

    def likelihood(self, p: ArrayLike) -> Any:
        """Probability of the observed count if the success probability is `p`."""
        return _exp_on_unit_interval(self._log_likelihood, p)

    def pdf(self, p: ArrayLike) -> Any:
        """Posterior density at `p`."""
        return _exp_on_unit_interval(lambda p: self._log_joint(p) - self.log_evidence, p)

    def __repr__(self) -> str:
        return (
            f"BinomialPosterior(successes={self.successes}, trials={self.trials}, "
            f"prior={self.prior.dist.name}, exact={self.exact}, mean={self.mean():.6g}, "
            f"std={self.std():.6g}, log_evidence={self.log_evidence:.6g})"
        )

    @abstractmethod
    def _quantile(self, probability: float) -> float: ...

    def _log_prior(self, p: np.ndarray) -> np.ndarray:
        return self.prior.logpdf(p) - self._log_prior_mass

    def _log_likelihood(self, p: np.ndarray) -> np.ndarray:
        return log_likelihood(*self._counts, p, 1 - p)

    def _log_joint(self, p: np.ndarray) -> np.ndarray:
        # A zero of the likelihood outweighs any integrable pole of the prior.
        likelihood = self._log_likelihood(p)
        return np.where(likelihood == -np.inf, -np.inf, likelihood + self._log_prior(p))


def _exp_on_unit_interval(log_function: Callable[[np.ndarray], np.ndarray], p: ArrayLike) -> Any:
    p = np.asarray(p, dtype=float)
    with np.errstate(all="ignore"):
        return np.where((p < 0) | (p > 1), 0.0, np.exp(log_function(np.clip(p, 0, 1))))[()]


class _Conjugate(BinomialPosterior):
    exact = True

    def __init__(self, successes: int, trials: int, prior: Any, a: float, b: float) -> None:
        super().__init__(successes, trials, prior)
        self.log_evidence = log_beta_evidence(*self._counts, a, b)
        self._shapes = a, b = a + self._counts[0], b + self._counts[1]
        self._mean = a / (a + b)
        self._std = (self._mean * b / (a + b) / (a + b + 1)) ** 0.5

    def mode(self) -> float:
        a, b = self._shapes
        if a > 1 and b > 1:
            return (a - 1) / (a + b - 2)
        if a == b == 1 or max(a, b) < 1:
            raise ValueError(f"the posterior Beta({a:g}, {b:g}) is flat or U-shaped, so has no single mode")
        return float(a > b)

    def _quantile(self, probability: float) -> float:
        return float(stats.beta.ppf(probability, *self._shapes))


class _FixedGrid(BinomialPosterior):
    def __init__(self, successes: int, trials: int, prior: Any, support: Range, step: float) -> None:
        super().__init__(successes, trials, prior)
        check_size([axis_size(support, step)], MAX_CELLS)
        self._log_prior_mass = LogitPrior(prior, *support).log_mass
        self._axis = axis = build_axis(support, step)
        result = integrate(LogDensity(self._log_joint, [support], "the log posterior"), [axis])
        self.log_evidence, self._marginal = result.log_mass, result.marginals[0]
        self._mean, self._std = moments(axis.points, axis.weights * self._marginal)

    def mode(self) -> float:
        return float(self._axis.points[np.argmax(self._marginal)])

    def _quantile(self, probability: float) -> float:
        return self._axis.quantile(self._marginal, probability)


class _LogitGrid(BinomialPosterior):
    def __init__(self, successes: int, trials: int, prior: Any, support: Range) -> None:
        super().__init__(successes, trials, prior)
        self._logit = logit = LogitPrior(prior, *support)
        self._log_prior_mass = logit.log_mass
        density = LogDensity(lambda u: self._height(u) + logit.log_jacobian(u), [(-1, 1)], "the posterior")
        result = integrate(density, [logit.axis])
        self._axis, self._marginal = result.axes[0], result.marginals[0]
        self.log_evidence = result.log_mass - logit.log_mass

        u, masses = self._axis.points, self._axis.weights * self._marginal
        logit.check_underflow(u, masses)
        # Distances from the nearer edge keep digits that p itself rounds away.
        edge, inward = (logit.low, 1) if masses @ expit(u) < 0.5 else (logit.high, -1)
        distance, self._std = moments(logit.width * expit(inward * u), masses)
        self._mean = edge + inward * distance

    def mode(self) -> float:
        best = int(np.argmax(self._height(self._axis.points)))
        candidates = np.r_[-LOGIT_LIMIT, LOGIT_LIMIT, climb(self._height, [self._axis], [best])]
        heights = self._height(candidates)
        # The density flattens out towards an edge, so the edges win a tie.
        winner = np.argmax(np.isclose(heights, heights.max(), rtol=1e-15, atol=1e-13))
        return float(self._logit.probabilities(candidates[winner])[0])

    def _quantile(self, probability: float) -> float:
        return float(self._logit.probabilities(self._axis.quantile(self._marginal, probability))[0])

    def _height(self, u: np.ndarray) -> np.ndarray:
        """Unnormalised log posterior density of ``p``, at the point whose logit is `u`."""
        return log_likelihood(*self._counts, *self._logit.probabilities(u)) + self._logit.logpdf(u)


def binomial(successes: int, trials: int, prior: Any, *, step: float | None = None) -> BinomialPosterior:
    """Posterior of the success probability after `successes` in `trials`.

    Parameters
    ----------
    successes, trials : int
        Counts, with ``0 <= successes <= trials``.
    prior : frozen continuous SciPy distribution
        A Beta distribution on [0, 1] gives the exact posterior; any other is integrated on a grid that
        follows the posterior. Mass outside [0, 1] is cut off and the rest renormalised.
    step : float, optional
        Use a fixed grid of this spacing instead, even under a Beta prior.

    Returns
    -------
    BinomialPosterior

    Raises
    ------
    ValueError
        If the prior has no mass in [0, 1], or the grid cannot resolve the posterior.

    Warns
    -----
    CoarseGridWarning
        If the grid is too coarse for the posterior.
    """
    successes, trials = count(successes, "successes"), count(trials, "trials")
    if successes > trials:
        raise ValueError(f"successes must not exceed trials, got {successes} of {trials}")
    support = check_prior(prior)
    shapes = beta_shapes(prior)
    if step is not None:
        return _FixedGrid(successes, trials, prior, support, step)
    if shapes is not None:
        return _Conjugate(successes, trials, prior, *shapes)
    return _LogitGrid(successes, trials, prior, support)
