"""The posterior from the Gibbs sampler, whose moments are Rao-Blackwellised."""

import numpy as np

from .._linalg import diagonal, diagonal_matrix, outer, per_matrix
from .._samplers.gibbs import GibbsSample
from ..distributions.inverse_wishart import entry_variance
from .chain import ChainPosterior


class GibbsPosterior(ChainPosterior):
    """A `ChainPosterior` in which, given the state b, the covariance is InverseWishart(df, S + diag b).

    The mean and the standard deviation of the covariance average that distribution's moments over b, which is
    far more accurate than averaging the draws. Off the diagonal the mean is exact, and `mcse` is 0.
    """

    _run: GibbsSample

    @property
    def _excess_df(self) -> np.ndarray:
        return per_matrix(self._tails.df - self.dim)

    def _mean_scale(self) -> np.ndarray:
        return self._run.scatter + diagonal_matrix(self._run.mean_state)

    def _covariance_mcse(self) -> np.ndarray:
        return diagonal_matrix(self._run.state_mcse) / (self._excess_df - 1) * outer(self._units)

    def _covariance_mean(self) -> np.ndarray:
        return self._mean_scale() / (self._excess_df - 1) * outer(self._units)

    def _covariance_std(self) -> np.ndarray:
        scale = self._mean_scale()
        deviations = self._run.states - self._run.mean_state[..., None, :, None]
        state_covariance = (deviations @ deviations.mT).mean(-3) / deviations.shape[-1]
        state_variance = diagonal_matrix(diagonal(state_covariance))
        within = entry_variance(
            self._excess_df, scale**2 + state_variance, outer(diagonal(scale)) + state_covariance
        )
        return np.sqrt(within + state_variance / (self._excess_df - 1) ** 2) * outer(self._units)
