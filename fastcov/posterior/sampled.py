"""A posterior that is known by draws, with or without weights."""

import abc
import functools
import math

import numpy as np

from .._integration.expectation import Estimate, Request
from .._kernels.linalg.colouring import colour
from .._likelihoods.gaussian import Observed
from .._linalg import diagonal, upper_factor
from .._models.target import Tails
from .._runtime.memory import kernel_input
from .._runtime.normals import standard_normal
from .._samplers.draws import Draws, chunks
from . import estimates
from .base import Posterior, matrix_root
from .quantities import QUANTITIES, Quantity


class SampledPosterior(Posterior):
    def __init__(self, observed: Observed, method: str, tails: Tails, units: np.ndarray) -> None:
        super().__init__(observed, method, tails)
        self._units = units

    @property
    @abc.abstractmethod
    def _sample(self) -> Draws:
        """The draws behind the summaries."""

    def _draws(self, fewest: int = 0) -> Draws:
        return self._sample

    def _in_data_units(self, quantity: Quantity, entries: np.ndarray, fixed: float) -> np.ndarray:
        return quantity.assemble(entries, self.dim, fixed) * quantity.unit(self._units)

    def _estimate(self, statistic: estimates.Statistic, quantity: Quantity, fixed: float) -> np.ndarray:
        entries = estimates.for_each_entry(statistic, self._sample, quantity, self._units)
        return self._in_data_units(quantity, entries, fixed)

    def _mean(self, quantity: Quantity) -> np.ndarray:
        is_covariance = quantity.name == "covariance"
        return self._covariance_mean() if is_covariance else self._estimate(estimates.mean, quantity, 1.0)

    def _std(self, quantity: Quantity) -> np.ndarray:
        is_covariance = quantity.name == "covariance"
        return self._covariance_std() if is_covariance else self._estimate(estimates.std, quantity, 0.0)

    def _covariance_mean(self) -> np.ndarray:
        """A sampler may know the covariance's moments better than its draws show."""
        return self._estimate(estimates.mean, QUANTITIES["covariance"], 1.0)

    def _covariance_std(self) -> np.ndarray:
        return self._estimate(estimates.std, QUANTITIES["covariance"], 0.0)

    def _quantiles(self, quantity: Quantity, probabilities: np.ndarray) -> np.ndarray:
        self._draws_for(probabilities)
        return self._estimate(functools.partial(estimates.quantiles, probabilities), quantity, 1.0)

    def _expectation(self, request: Request) -> Estimate:
        return estimates.expectation(request, self._sample, len(self.batch_shape))

    def _fill_draws(self, out: np.ndarray, rng: np.random.Generator) -> None:
        picks = rng.choice(self._sample.count, len(out), p=self._sample.weights)
        for chunk in chunks(len(out), out[0].size):
            out[chunk] = self._sample.take(picks[chunk])

    def _fill_deviations(self, out: np.ndarray, spread: np.ndarray, rng: np.random.Generator) -> None:
        picks = rng.choice(self._sample.count, len(out), p=self._sample.weights)
        rows, stack = picks.argsort(), (-1, math.prod(self.batch_shape), self.dim)
        used, places = np.unique(picks[rows], return_inverse=True)
        matrices = self._sample.take(used)
        noise = kernel_input(self._for_triangular_roots(self._noise(out.shape, rng))).reshape(stack)
        for chunk in chunks(len(used), matrices[0].size):
            factors = kernel_input(upper_roots(matrices[chunk])).reshape(*stack, self.dim)
            own = slice(*places.searchsorted([chunk.start, chunk.stop]))
            colour(factors, places[own] - chunk.start, rows[own], noise, out.reshape(stack))
        out *= spread
        self._finish_predictions(out, picks, rng)

    def _noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Rows whose covariance is the identity."""
        return standard_normal(shape, rng)

    def _for_triangular_roots(self, noise: np.ndarray) -> np.ndarray:
        """Noise that was made for `matrix_root`. Only if it is not normal does the root matter."""
        return noise

    def _finish_predictions(self, out: np.ndarray, picks: np.ndarray, rng: np.random.Generator) -> None:
        """Give Gaussian deviations any other tails, and add how far each picked mean is from `location`."""


def upper_roots(covariances: np.ndarray) -> np.ndarray:
    """R with R'R = covariance, even if one is singular to rounding."""
    if (factors := upper_factor(covariances)) is not None:
        return factors
    factors = np.linalg.qr(matrix_root(covariances).mT).R
    return factors * np.copysign(1, diagonal(factors))[..., None]
