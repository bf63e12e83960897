"""The posterior of a wide table, whose draws are made again for each question."""

import numpy as np
import scipy

from .._linalg import outer, upper_root
from .._samplers.wide import WideSample
from .base import matrix_root
from .chain import ChainPosterior
from .robust import RobustPosterior
from .streamed import StreamedPosterior


class WidePosterior(StreamedPosterior, ChainPosterior):
    """A `ChainPosterior` that keeps the prior's own parameters and a seed, in place of its matrices.

    ``mean()`` is at hand. Any other answer makes the draws again, in bounded memory and with a progress bar,
    so keep what it returns. `summary` lists only the strongest pairs. `draws`, `ess`, `rhat` and `mcse` cover
    every entry, and so cost the most.
    """

    _run: WideSample

    def _covariance_mean(self) -> np.ndarray:
        return self._run.mean.copy()

    def _diagnostics(self) -> dict[str, float]:
        (bulk, tail, rhat), (chains, draws) = self._run.monitor.worst, self._run.monitor.chains.shape[:2]
        return {
            "chains": chains,
            "draws": draws,
            "lowest ESS": round(bulk.item()),
            "lowest tail ESS": round(tail.item()),
            "highest R-hat": rhat.item(),
        }

    def _fill_deviations(self, out: np.ndarray, spread: np.ndarray, rng: np.random.Generator) -> None:
        """Rows of the mean's covariance, each moved to that of its own draw."""
        mean, picks = self._run.mean, rng.choice(self._run.count, len(out))
        rows = self._noise(out.shape, rng) @ matrix_root(mean).T / self._units
        factor = upper_root(mean / outer(self._units))
        whitened = scipy.linalg.solve_triangular(factor, rows.T, trans="T").T
        for pick in np.unique(picks):
            factor = upper_root(self._run.take(pick[None])[0] / outer(self._units))
            out[picks == pick] = whitened[picks == pick] @ factor * (self._units * spread)


class RobustWidePosterior(RobustPosterior, WidePosterior):
    """Each of its inverse Wisharts is that of the rows under other random weights."""
