"""The posterior from Markov chains."""

from typing import Any

import numpy as np

from .. import _checks as checks
from .._likelihoods.gaussian import Observed
from .._linalg import outer
from .._samplers.chain_sample import ChainDraws
from .predictive import RowMixture
from .quantities import QUANTITIES
from .sampled import SampledPosterior


class ChainPosterior(SampledPosterior):
    """Markov chains of covariance matrices."""

    def __init__(self, observed: Observed, prior_name: str, sample: ChainDraws) -> None:
        self._shifts = None
        if sample.means is not None and observed.terms == 1:  # else a group may leave them unfixed
            centres, means = np.moveaxis(sample.means, (-2, -4, -3), (0, 1, 2))
            # The shifts carry the mean's spread.
            observed = observed._replace(location=centres.mean((0, 1)), mean_precision=np.array(np.inf))
            self._shifts = means.reshape(sample.count, *means.shape[2:]) - observed.location
        observed = observed._replace(notes=(*observed.notes, *sample.notes))
        super().__init__(observed, f"{sample.sampler}, {prior_name} prior", sample.tails, sample.units)
        self._run, self.problems = sample, sample.problems

    @property
    def _sample(self) -> ChainDraws:
        return self._run

    @property
    def draws(self) -> np.ndarray:
        """The covariance matrices, of shape (chain, draw, d, d)."""
        return checks.read_only(self._run.chains)

    @property
    def mcse(self) -> np.ndarray:
        """The Monte Carlo standard error of ``mean()``, of shape (d, d)."""
        self._with_moment("covariance", 1)
        return self._covariance_mcse()

    @property
    def ess(self) -> np.ndarray:
        """The bulk effective sample size of each entry of `draws`, of shape (d, d)."""
        return self._as_matrix(self._run.convergence.bulk_ess)

    @property
    def rhat(self) -> np.ndarray:
        """The rank-normalised split R-hat of each entry of `draws`, of shape (d, d)."""
        return self._as_matrix(self._run.convergence.rhat)

    def _chains(self, draws: int, rng: Any) -> np.ndarray:
        return np.moveaxis(self._run.chains, (-4, -3), (0, 1))

    def _as_matrix(self, entries: np.ndarray) -> np.ndarray:
        return QUANTITIES["covariance"].assemble(entries, self.dim, np.nan)

    def _covariance_mcse(self) -> np.ndarray:
        return self._as_matrix(self._run.mcse()) * outer(self._units)

    def _row_mixture(self) -> RowMixture:
        return RowMixture(self._sample, shifts=0.0 if self._shifts is None else self._shifts)

    def _finish_predictions(self, out: np.ndarray, picks: np.ndarray, rng: np.random.Generator) -> None:
        if self._shifts is not None:
            out += self._shifts[picks]

    def _diagnostics(self) -> dict[str, float]:
        chains, draws = self._run.chains.shape[-4:-2]
        return {
            "chains": chains,
            "draws": draws,
            "lowest ESS": round(self.ess.min()),
            "lowest tail ESS": round(self._run.convergence.tail_ess.min()),
            "highest R-hat": self.rhat.max(),
        }
