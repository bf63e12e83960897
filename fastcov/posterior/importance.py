"""The posterior from importance sampling, which keeps sums and not draws."""

import math
from typing import Any

import numpy as np

from .._checks import read_only
from .._integration.expectation import Estimate, Request, weighted_mean
from .._likelihoods.gaussian import Observed
from .._models.target import Tails
from .._runtime.seeds import new_key
from .._samplers.draws import Draws
from .._samplers.weighted_sample import WeightedSample
from .base import IMPROPER_PRIOR, tail_probabilities
from .estimates import refined_quantiles
from .quantities import QUANTITIES, AnyOf, quantity_named
from .sampled import SampledPosterior


class ImportancePosterior(SampledPosterior):
    """A weighted Monte Carlo sample, of which only sums are stored.

    The mean and standard deviation of the covariance use every draw, and so does `expect`, which makes the
    draws again from their seed. Other summaries use a weighted sample of them that fits in 64 MB.

    Attributes
    ----------
    n_draws : int
        The number of draws made.
    points : str
        "sobol" or "random".
    ess : float
        The effective sample size, (sum w)^2 / sum w^2. It judges the weights; Sobol points are worth more.
    pareto_k : float
        The tail shape of the weights. Above 0.7 the estimates and their errors are unreliable.
    """

    def __init__(
        self, observed: Observed, method: str, tails: Tails, run: WeightedSample, log_evidence: float
    ) -> None:
        super().__init__(observed, method, tails, run.entries.units)
        self._run, self._sums, self._log_evidence, self.problems = run, run.sums, log_evidence, run.problems
        self.n_draws, self.ess, self.pareto_k = run.sums.draws, run.sums.ess, run.pareto_k
        self.points = "sobol" if run.sampler.is_sobol else "random"

    @property
    def _sample(self) -> Draws:
        return self._run.stored

    @property
    def proposal(self) -> Any:
        """The distribution that was sampled, which is an `InverseWishart` or the prior.

        For several modes, or a prior with a bounded support, it is a mixture with `components` and `shares`.
        """
        return self._run.proposal()

    @property
    def mcse(self) -> np.ndarray:
        """The Monte Carlo standard error of ``mean()``, of shape (d, d)."""
        return self._in_data_units(self._with_moment("covariance", 1), self._sums.mcse, 0.0)

    @property
    def log_evidence(self) -> float:
        """The estimate of what `ExactPosterior.log_evidence` gives exactly."""
        if math.isnan(self._log_evidence):
            raise ValueError(IMPROPER_PRIOR)
        return self._log_evidence

    @property
    def log_evidence_mcse(self) -> float:
        """The Monte Carlo standard error of `log_evidence`."""
        return self._sums.log_mean_weight_mcse

    def weighted_draws(self) -> tuple[np.ndarray, np.ndarray]:
        """The sample behind the summaries: draws (m, d, d) and weights (m,) that sum to 1.

        Draws of negligible weight are left out. So are others, at random and without bias, beyond 64 MB.
        """
        sample = self._run.stored
        assert sample.weights is not None
        return read_only(sample.matrices), read_only(sample.weights)

    def interval(
        self, level: float = 0.95, of: AnyOf = "covariance", *, all_draws: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ends (low, high) of each entry's equal-tailed credible interval.

        Parameters
        ----------
        all_draws : bool
            Make a run that is too long for the 64 MB sample again, in bounded memory, to place the ends as
            accurately as the whole run allows. It does not apply to a function.
        """
        if not all_draws or callable(of) or self.n_draws <= self._run.capacity:
            return super().interval(level, of)
        quantity = quantity_named(of)
        ends = refined_quantiles(
            tail_probabilities(level), self._sample, self._run.blocks(), quantity, self._units
        )
        low, high = self._in_data_units(quantity, ends, 1.0)
        return low, high

    def _expectation(self, request: Request) -> Estimate:
        if request.points not in (None, self.points):
            raise ValueError(f'this run has points="{self.points}"; for others, call importance again')
        sampler = self._run.sampler
        sampler = sampler if request.rng is None else sampler.of(sampler.values, new_key(request.rng))
        return weighted_mean(request, sampler, self._sums.log_mean_weight, self.n_draws)

    def _covariance_mean(self) -> np.ndarray:
        centre = self._run.entries.centre[np.triu_indices(self.dim)]
        return self._in_data_units(QUANTITIES["covariance"], centre + self._sums.mean, 0.0)

    def _covariance_std(self) -> np.ndarray:
        return self._in_data_units(QUANTITIES["covariance"], self._sums.std, 0.0)

    def _diagnostics(self) -> dict[str, float]:
        diagnostics = {"draws": self.n_draws, "ESS": round(self.ess), "Pareto k": self.pareto_k}
        return diagnostics | ({} if math.isnan(self._log_evidence) else {"log evidence": self._log_evidence})
