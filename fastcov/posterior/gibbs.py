"""The posterior from the Gibbs sampler, whose moments are Rao-Blackwellised."""

import numpy as np

from .._linalg import diagonal, diagonal_matrix, outer, per_matrix
from ..distributions.inverse_wishart import entry_variance
from .base import Observed, Tails
from .chain import LARGEST_RHAT, SMALLEST_CHAIN_ESS, ChainPosterior
from .diagnostics import Convergence, SplitChains, convergence, split


class GibbsPosterior(ChainPosterior):
    """A `ChainPosterior` in which, given the state b, the covariance is InverseWishart(df, S + diag b).

    The mean and the standard deviation of the covariance average that distribution's moments over b, which is
    far more accurate than averaging the draws. Off the diagonal the mean is exact, and `mcse` is 0.
    """

    def __init__(
        self,
        observed: Observed,
        method: str,
        tails: Tails,
        units: np.ndarray,
        draws: np.ndarray,
        scatter: np.ndarray,
        states: np.ndarray,
        mean_states: np.ndarray,
    ) -> None:
        """`scatter` and the states, of shape (*batch, chain, d, draw), are in `units`.

        `mean_states` averages each kept state with those that were thinned out before it.
        """
        self._scatter, self._states, self._mean_state = scatter, states, mean_states.mean((-3, -1))
        kept = SplitChains(split(states.swapaxes(-3, -2)))
        means = kept if mean_states is states else SplitChains(split(mean_states.swapaxes(-3, -2)))
        self._state_mcse = means.mcse
        self._plain_convergence = kept.ess, kept.rhat
        super().__init__(observed, method, tails, units, draws, None)

    def _monitored(self, pivots: np.ndarray | None) -> Convergence:
        """The draws are independent given the state, so the run has mixed if its state has.

        Ranking would take longer than the sweeps, and the state has light tails. So it is left out where
        the plain figures pass by a wide margin.
        """
        ess, rhat = self._plain_convergence
        figures = np.array([ess, ess, rhat])
        if (is_close := ~((ess > 3 * SMALLEST_CHAIN_ESS) & (rhat < (1 + LARGEST_RHAT) / 2))).any():
            figures[:, is_close] = convergence(self._states.swapaxes(-3, -2)[is_close])
        return Convergence(*figures)

    @property
    def _excess_df(self) -> np.ndarray:
        return per_matrix(self._tails.df - self.dim)

    def _mean_scale(self) -> np.ndarray:
        return self._scatter + diagonal_matrix(self._mean_state)

    def _covariance_mcse(self) -> np.ndarray:
        return diagonal_matrix(self._state_mcse) / (self._excess_df - 1) * outer(self._units)

    def _covariance_mean(self) -> np.ndarray:
        return self._mean_scale() / (self._excess_df - 1) * outer(self._units)

    def _covariance_std(self) -> np.ndarray:
        scale = self._mean_scale()
        deviations = self._states - self._mean_state[..., None, :, None]
        state_covariance = (deviations @ deviations.mT).mean(-3) / deviations.shape[-1]
        state_variance = diagonal_matrix(diagonal(state_covariance))
        within = entry_variance(
            self._excess_df, scale**2 + state_variance, outer(diagonal(scale)) + state_covariance
        )
        return np.sqrt(within + state_variance / (self._excess_df - 1) ** 2) * outer(self._units)
