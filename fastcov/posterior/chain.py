"""The posterior from the Gibbs sampler."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _checks as checks
from .._linalg import diagonal, diagonal_matrix, outer, per_matrix
from ..distributions.inverse_wishart import entry_variance
from .base import Observed, WeightedDraws, average
from .diagnostics import SplitChains, bulk_ess_and_rhat, split
from .quantities import QUANTITIES, Quantity
from .sampled import SampledPosterior, chunks

SMALLEST_ESS = 400
_LARGEST_RHAT = 1.05


class ChainPosterior(SampledPosterior):
    """Markov chains of covariance matrices.

    Given the chain's state b, the covariance is InverseWishart(df, S + diag b). The mean and the standard
    deviation of the covariance average that distribution's moments over b (Rao-Blackwellisation), which is
    far more accurate than averaging the draws. Everything else comes from the draws.

    Attributes
    ----------
    mcse : ndarray, shape (d, d)
        The Monte Carlo standard error of ``mean()``. Off the diagonal the mean is exact, and it is 0.
    """

    def __init__(
        self,
        observed: Observed,
        method: str,
        df: np.ndarray,
        units: np.ndarray,
        scatter: np.ndarray,
        states: np.ndarray,
        mean_states: np.ndarray,
        draws: np.ndarray,
    ) -> None:
        """`scatter` and the states, of shape (*batch, chain, d, draw), are in `units`.

        `mean_states` averages each kept state with those that were thinned out before it.
        """
        super().__init__(observed, method, df, units)
        self._scatter, self._states, self._draws = scatter, states, draws
        self._mean_state = mean_states.mean((-3, -1))
        kept = SplitChains(split(states.swapaxes(-3, -2)))
        means = kept if mean_states is states else SplitChains(split(mean_states.swapaxes(-3, -2)))
        self._state_ess, self._state_mcse = kept.ess, np.sqrt(means.variance / means.ess)
        self._check_mixing(kept.ess.min(-1), kept.rhat.max(-1))

    @property
    def draws(self) -> np.ndarray:
        """The covariance matrices, of shape (chain, draw, d, d)."""
        return checks.read_only(self._draws)

    @property
    def mcse(self) -> np.ndarray:
        self._with_moment("covariance", 1)
        return diagonal_matrix(self._state_mcse * self._units**2) / (self._excess_df - 1)

    @property
    def ess(self) -> np.ndarray:
        """The bulk effective sample size of each entry of `draws`, of shape (d, d)."""
        return self._convergence[0].copy()

    @property
    def rhat(self) -> np.ndarray:
        """The rank-normalised split R-hat of each entry of `draws`, of shape (d, d)."""
        return self._convergence[1].copy()

    def expect(self, func: Callable[[np.ndarray], Any], *, vectorized: bool = False) -> Any:
        draws, _ = self._sample()
        return average(
            func, vectorized, ((draws[chunk], None) for chunk in chunks(len(draws), draws[0].size))
        )

    def _sample(self) -> WeightedDraws:
        pooled = self._draws.reshape(*self.batch_shape, -1, self.dim, self.dim)
        return np.moveaxis(pooled, -3, 0), None

    @functools.cached_property
    def _convergence(self) -> tuple[np.ndarray, np.ndarray]:
        covariance = QUANTITIES["covariance"]
        entries = self._distinct_entries(covariance, self._sample()[0])
        series = entries.reshape(-1, *self._draws.shape[-4:-2])
        parts = [bulk_ess_and_rhat(series[chunk]) for chunk in chunks(len(series), series[0].size)]
        ess, rhat = (np.concatenate(part).reshape(entries.shape[:-1]) for part in zip(*parts, strict=True))
        return covariance.assemble(ess, self.dim, np.nan), covariance.assemble(rhat, self.dim, np.nan)

    @property
    def _excess_df(self) -> np.ndarray:
        return per_matrix(self._tail_df - self.dim)

    def _mean_scale(self) -> np.ndarray:
        return self._scatter + diagonal_matrix(self._mean_state)

    def _mean(self, quantity: Quantity) -> np.ndarray:
        if quantity.name != "covariance":
            return super()._mean(quantity)
        return self._mean_scale() / (self._excess_df - 1) * outer(self._units)

    def _std(self, quantity: Quantity) -> np.ndarray:
        if quantity.name != "covariance":
            return super()._std(quantity)
        scale = self._mean_scale()
        deviations = self._states - self._mean_state[..., None, :, None]
        state_covariance = (deviations @ deviations.mT).mean(-3) / deviations.shape[-1]
        state_variance = diagonal_matrix(diagonal(state_covariance))
        within = entry_variance(
            self._excess_df, scale**2 + state_variance, outer(diagonal(scale)) + state_covariance
        )
        return np.sqrt(within + state_variance / (self._excess_df - 1) ** 2) * outer(self._units)

    def _check_mixing(self, ess: np.ndarray, rhat: np.ndarray) -> None:
        """The draws are independent given the state, so the run has mixed if its state has."""
        is_poor = (ess < SMALLEST_ESS) | (rhat > _LARGEST_RHAT)
        if is_poor.any():
            item = checks.first_index(is_poor)
            others = f" and {is_poor.sum() - 1} more" if is_poor.sum() > 1 else ""
            self.problems.append(
                f"The chains{checks.batch_item(item)}{others} are too short to trust: their ESS is "
                f"{ess[item]:.0f} (wanted: {SMALLEST_ESS}) and their R-hat is {rhat[item]:.3f} (wanted: "
                f"under {_LARGEST_RHAT}). Call gibbs with more draws, or with a larger thin."
            )

    def _diagnostics(self) -> dict[str, float]:
        chains, draws = self._draws.shape[-4:-2]
        return {
            "chains": chains,
            "draws": draws,
            "lowest ESS": round(self.ess.min()),
            "highest R-hat": self.rhat.max(),
        }
