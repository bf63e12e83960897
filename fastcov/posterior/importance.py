"""The posterior from importance sampling, which keeps sums and not draws."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from .._checks import read_only
from .._linalg import outer
from .._runtime.seeds import generator
from .base import IMPROPER_PRIOR, Observed, Tails, WeightedDraws, average, tail_probabilities
from .diagnostics import pareto_k, pareto_tail_size
from .quantities import QUANTITIES, Of, Quantity, quantity_named
from .sampled import SampledPosterior, quantiles

_FLOATS_IN_SAMPLE = 2**23
_SMALLEST_SAMPLE = 4000
_NEGLIGIBLE_WEIGHT = 1e-9  # of the mean weight
_BINS = 4096


class WeightedSums:
    """Self-normalised estimates from a record of the log-sum-exp kernel."""

    def __init__(self, record: np.ndarray, draws: int) -> None:
        shift, total, total_of_squares = record[:3]
        self.draws = draws
        self.ess = float(total**2 / total_of_squares)
        self.log_mean_weight = float(shift + math.log(total / draws))
        wx, wwx, wxx, wwxx = record[3:].reshape(-1, 4).T
        self.mean = wx / total
        self.std = np.sqrt((wxx / total - self.mean**2).clip(0))
        self.mcse = np.sqrt((wwxx - 2 * self.mean * wwx + self.mean**2 * total_of_squares).clip(0)) / total


class Sampler(Protocol):
    """A weighted sample that can be made again from its key. Its matrices are in `units`."""

    units: np.ndarray
    centre: np.ndarray  # the sums are of the distance from it

    def proposal(self) -> Any:
        """In the units of the data."""

    def replay(self, draws: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The first draws and their log weights, a block at a time."""


class ImportancePosterior(SampledPosterior):
    """A weighted Monte Carlo sample, of which only sums are stored.

    The mean and standard deviation of the covariance use every draw, and so does `expect`, which makes the
    draws again from their seed. Other summaries use a weighted sample of them that fits in 64 MB.

    Attributes
    ----------
    n_draws : int
        The number of draws made.
    ess : float
        The effective sample size, (sum w)^2 / sum w^2.
    pareto_k : float
        The tail shape of the weights. Above 0.7 the estimates and their errors are unreliable.
    log_evidence, log_evidence_mcse : float
        As for `ExactPosterior`, and its Monte Carlo standard error.
    """

    def __init__(
        self,
        observed: Observed,
        method: str,
        tails: Tails,
        sampler: Sampler,
        sums: WeightedSums,
        largest_log_weights: np.ndarray,
        log_evidence: float,
    ) -> None:
        super().__init__(observed, method, tails, sampler.units)
        self._sampler, self._sums, self._log_evidence = sampler, sums, log_evidence
        self.n_draws, self.ess = sums.draws, sums.ess
        self.pareto_k = pareto_k(np.sort(largest_log_weights)[-pareto_tail_size(sums.draws) :])

    @property
    def proposal(self) -> Any:
        """The distribution that was sampled: an `InverseWishart`, or the prior.

        For several modes, or a prior with a bounded support, it is a mixture with `components` and `shares`.
        """
        return self._sampler.proposal()

    @property
    def mcse(self) -> np.ndarray:
        """The Monte Carlo standard error of ``mean()``, of shape (d, d)."""
        return self._in_data_units(self._with_moment("covariance", 1), self._sums.mcse, 0.0)

    @property
    def log_evidence(self) -> float:
        if math.isnan(self._log_evidence):
            raise ValueError(IMPROPER_PRIOR)
        return self._log_evidence

    @property
    def log_evidence_mcse(self) -> float:
        return math.sqrt(max(0.0, 1 / self.ess - 1 / self.n_draws))

    def expect(self, func: Callable[[np.ndarray], Any], *, vectorized: bool = False) -> Any:
        return average(func, vectorized, self._replay(self.n_draws, _NEGLIGIBLE_WEIGHT))

    def weighted_draws(self) -> tuple[np.ndarray, np.ndarray]:
        """The sample behind the summaries: draws (m, d, d) and weights (m,) that sum to 1.

        Draws of negligible weight are left out. So are others, at random and without bias, beyond 64 MB.
        """
        draws, weights = self._weighted_sample
        return read_only(draws), read_only(weights)

    def interval(
        self, level: float = 0.95, of: Of = "covariance", *, all_draws: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ends (low, high) of each entry's equal-tailed credible interval.

        With `all_draws`, a run too long for the 64 MB sample is made again, in bounded memory, to place
        the ends as accurately as the whole run allows.
        """
        if not all_draws or self.n_draws <= self._capacity:
            return super().interval(level, of)
        quantity = quantity_named(of)
        low, high = self._in_data_units(
            quantity, self._streamed_quantiles(quantity, tail_probabilities(level)), 1.0
        )
        return low, high

    def _covariance_mean(self) -> np.ndarray:
        centre = self._sampler.centre[np.triu_indices(self.dim)]
        return self._in_data_units(QUANTITIES["covariance"], centre + self._sums.mean, 0.0)

    def _covariance_std(self) -> np.ndarray:
        return self._in_data_units(QUANTITIES["covariance"], self._sums.std, 0.0)

    def _replay(self, count: int, floor: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The first draws in the units of the data, with weights of mean 1 thinned by rejection control.

        A weight w below the floor is raised to it with probability w / floor and else dropped, without bias.
        """
        rng = generator(0)  # so that a posterior gives the same answers every time
        for draws, log_weights in self._sampler.replay(count):
            weights = np.exp(log_weights - self._sums.log_mean_weight)
            if (is_kept := rng.random(weights.size) * floor < weights).any():
                with np.errstate(over="ignore"):
                    yield draws[is_kept] * outer(self._units), weights[is_kept].clip(floor)

    @property
    def _capacity(self) -> int:
        return max(_SMALLEST_SAMPLE, _FLOATS_IN_SAMPLE // self.dim**2)

    @functools.cached_property
    def _weighted_sample(self) -> tuple[np.ndarray, np.ndarray]:
        # Draws beyond those worth `_capacity` independent ones would add little to so small a sample.
        count = min(self.n_draws, math.ceil(self._capacity * self.n_draws / self.ess))
        floor = count / self._capacity if count > self._capacity else _NEGLIGIBLE_WEIGHT
        draws, weights = map(np.concatenate, zip(*self._replay(count, floor), strict=True))
        return draws, weights / weights.sum()

    def _sample(self) -> WeightedDraws:
        return self._weighted_sample

    def _streamed_quantiles(self, quantity: Quantity, probabilities: np.ndarray) -> np.ndarray:
        """The small sample brackets each quantile; a histogram of all draws within the bracket places it."""
        draws, weights = self._weighted_sample
        margin = 8 * np.sqrt(probabilities * (1 - probabilities) * (weights**2).sum())
        brackets = np.concatenate([probabilities - margin, probabilities + margin]).clip(0, 1)
        starts, stops = np.split(quantiles(self._distinct_entries(quantity, draws), weights, brackets), 2)
        widths = ((stops - starts) / _BINS).clip(np.finfo(float).tiny)
        # Bin 0 is everything below the bracket, and the last is everything above.
        histograms = np.zeros((*starts.shape, _BINS + 2))
        for draws, weights in self._replay(self.n_draws, _NEGLIGIBLE_WEIGHT):
            entries = self._distinct_entries(quantity, draws)
            for index in np.ndindex(starts.shape):
                bins = ((entries[index[1]] - starts[index]) / widths[index] + 1).clip(0, _BINS + 1)
                histograms[index] += np.bincount(bins.astype(np.intp), weights, _BINS + 2)
        cumulative = histograms.cumsum(-1) / histograms.sum(-1, keepdims=True)
        places = [
            np.interp(probabilities[i], cumulative[i, j, :-1], range(_BINS + 1))
            for i, j in np.ndindex(starts.shape)
        ]
        return starts + widths * np.reshape(places, starts.shape)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_weighted_sample"}

    def _diagnostics(self) -> dict[str, float]:
        diagnostics = {"draws": self.n_draws, "ESS": round(self.ess), "Pareto k": self.pareto_k}
        return diagnostics | ({} if math.isnan(self._log_evidence) else {"log evidence": self._log_evidence})
