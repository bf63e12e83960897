"""An inverse-Wishart posterior, whose summaries need no random numbers."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from .. import _checks as checks
from .._integration.expectation import Estimate, Request
from .._likelihoods.gaussian import Observed
from .._linalg import broadcast, diagonal, inverse, outer, standardise
from .._models.target import Tails
from .._runtime.normals import standard_normal
from .._samplers.draws import StoredDraws, chunks
from ..distributions import InverseWishart, Wishart
from ..distributions.base import expectation, parameters_of, unchecked
from ..distributions.inverse_wishart import mean_of, std_of
from .base import IMPROPER_PRIOR, Posterior, matrix_root
from .marginals import Correlation, InverseWishartEntry, WishartEntry, chi_square_quantile
from .predictive import RowMixture
from .quantities import QUANTITIES, Quantity, correlation, partial_correlation


class ExactPosterior(Posterior):
    """An inverse-Wishart posterior. Means, standard deviations and intervals have no Monte Carlo error."""

    def __init__(
        self,
        observed: Observed,
        method: str,
        distribution: InverseWishart,
        evidence: Callable[[], Any] | None,
    ) -> None:
        super().__init__(
            observed, method, Tails(broadcast(parameters_of(distribution).df, observed.location.shape[:-1]))
        )
        self._distribution, self._evidence = distribution, evidence

    @property
    def distribution(self) -> InverseWishart:
        """The posterior of the covariance matrix."""
        return self._distribution

    @functools.cached_property
    def log_evidence(self) -> Any:
        """The log density of the data, or of its n - 1 contrasts under a flat prior on the mean.

        It raises `ValueError` under a Jeffreys prior, which is improper.
        """
        if self._evidence is None:
            raise ValueError(IMPROPER_PRIOR)
        return checks.plain(self._evidence())

    def mode(self) -> np.ndarray:
        """The MAP estimate of the covariance, with the mean integrated out."""
        return self._distribution.mode()

    def _expectation(self, request: Request) -> Estimate:
        return expectation(self._distribution, request)

    def _diagnostics(self) -> dict[str, float]:
        return {} if self._evidence is None or self.batch_shape else {"log evidence": self.log_evidence}

    @property
    def _scale(self) -> np.ndarray:
        return self._distribution.scale

    @property
    def _variance_df(self) -> np.ndarray:
        """Each variance is its scale over a chi-square with these degrees of freedom."""
        return self._tails.df[..., None] - self.dim + 1

    def _precision(self) -> Wishart:
        return unchecked(Wishart, self._tails.df, inverse(self._scale))

    def _mean(self, quantity: Quantity) -> np.ndarray:
        if quantity.name == "covariance":
            return mean_of(parameters_of(self._distribution))
        if quantity.name == "precision":
            return self._precision().mean()
        if quantity.name == "sd":
            return np.sqrt(diagonal(self._scale) / 2) / scipy.special.poch(self._variance_df / 2 - 0.5, 0.5)
        return self._off_diagonal(quantity, lambda m, rho: Correlation(m).mean(rho), (), 1.0)

    def _std(self, quantity: Quantity) -> np.ndarray:
        if quantity.name == "covariance":
            return std_of(parameters_of(self._distribution))
        if quantity.name == "precision":
            return self._precision().std()
        if quantity.name == "sd":
            return self._mean(quantity) * _relative_std_of_sd(self._variance_df / 2)
        return self._off_diagonal(quantity, lambda m, rho: Correlation(m).std(rho), (), 0.0)

    def _quantiles(self, quantity: Quantity, probabilities: np.ndarray) -> np.ndarray:
        stacked = probabilities.reshape(2, *(1,) * self._variance_df.ndim)
        if quantity.name == "precision":
            roots, _ = standardise(inverse(self._scale))
            result = self._off_diagonal(
                quantity, lambda m, rho: m * WishartEntry(m).quantiles(probabilities, rho), (2,), 0.0
            )
            on_diagonal = chi_square_quantile(self._tails.df[..., None], stacked)
        elif quantity.power:
            roots = np.sqrt(diagonal(self._scale))
            with np.errstate(divide="ignore", over="ignore"):
                on_diagonal = 1 / chi_square_quantile(self._variance_df, stacked[::-1])
            if quantity.name == "sd":
                return roots * np.sqrt(on_diagonal)
            result = self._off_diagonal(
                quantity, lambda m, rho: InverseWishartEntry(m).quantiles(probabilities, rho) / m, (2,), 0.0
            )
        else:
            return self._off_diagonal(
                quantity, lambda m, rho: Correlation(m).quantiles(probabilities, rho), (2,), 1.0
            )
        result[..., range(self.dim), range(self.dim)] = on_diagonal
        with np.errstate(over="ignore"):
            return result * outer(roots)

    def _off_diagonal(
        self,
        quantity: Quantity,
        evaluate: Callable[[float, np.ndarray], np.ndarray],
        leading: tuple[int, ...],
        on_diagonal: float,
    ) -> np.ndarray:
        """evaluate(m, rho) for each 2 x 2 block of the covariance or of the precision, as is meant."""
        if quantity.name in ("covariance", "correlation"):
            dfs, rho = self._tails.df - self.dim + 2, correlation(self._scale)
        else:
            dfs, rho = self._tails.df, partial_correlation(self._scale) * (-1 if quantity.power else 1)
        pairs = QUANTITIES["correlation"]
        rho = rho[..., *pairs.distinct(self.dim)]
        values = np.empty(leading + rho.shape)
        for m in np.unique(dfs) if rho.size else ():
            chosen = np.broadcast_to((dfs == m)[..., None], rho.shape)
            values[..., chosen] = evaluate(float(m), rho[chosen])
        return pairs.assemble(values, self.dim, on_diagonal)

    def _row_mixture(self) -> RowMixture:
        df = self._variance_df[..., 0]
        return RowMixture(
            StoredDraws(broadcast(self._scale, (*self.batch_shape, self.dim, self.dim))[None]), df, 1 / df
        )

    def _fill_draws(self, out: np.ndarray, rng: np.random.Generator) -> None:
        self.distribution.rvs(rng=rng, out=out)

    def _fill_deviations(self, out: np.ndarray, spread: np.ndarray, rng: np.random.Generator) -> None:
        """A multivariate t, which is what mixing over the covariance gives."""
        root = matrix_root(self._scale).mT * spread[..., None]
        for chunk in chunks(len(out), 8 * out[0].size):  # small enough to stay in the cache
            normals, rows = standard_normal(out[chunk].shape, rng), out[chunk]
            np.matmul(np.moveaxis(normals, 0, -2), root, out=np.moveaxis(rows, 0, -2))
            with np.errstate(divide="ignore", over="ignore"):
                rows /= np.sqrt(rng.chisquare(self._variance_df, (*rows.shape[:-1], 1)))


def _relative_std_of_sd(shape: np.ndarray) -> np.ndarray:
    """The coefficient of variation of the root of an inverse gamma, by a series at large shapes."""
    x = shape - 1
    closed_form = scipy.special.poch(x + 0.5, 0.5) ** 2 / x - 1
    return np.sqrt(np.where(x < 100, closed_form, np.expm1(1 / (4 * x) - 1 / (96 * x**3))))
