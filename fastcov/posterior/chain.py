"""The posterior from Markov chains."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _checks as checks
from .._linalg import diagonal, outer
from .base import Observed, Tails, WeightedDraws, average
from .diagnostics import Convergence, SplitChains, convergence, split
from .quantities import QUANTITIES
from .sampled import SampledPosterior, chunks

# As Vehtari et al. (2021) ask.
SMALLEST_CHAIN_ESS = 400
LARGEST_RHAT = 1.01
_MOST_MONITORED_CORRELATIONS = 500


class ChainPosterior(SampledPosterior):
    """Markov chains of covariance matrices."""

    def __init__(
        self,
        observed: Observed,
        method: str,
        tails: Tails,
        units: np.ndarray,
        draws: np.ndarray,
        pivots: np.ndarray | None,
        means: np.ndarray | None = None,
    ) -> None:
        """The `pivots` of the draws' Cholesky factors show thin directions, which no entry does.

        With missing cells, `means` holds the mean that was drawn with each covariance.
        """
        if means is not None:
            observed = observed._replace(mean_precision=np.array(np.inf))  # `_shifts` carry its spread
        super().__init__(observed, method, tails, units)
        self._draws = draws
        self._shifts = None if means is None else means.reshape(-1, self.dim) - observed.location
        self._worst = bulk, tail, rhat = self._monitored(pivots).worst()
        if not (has_mixed := (np.minimum(bulk, tail) >= SMALLEST_CHAIN_ESS) & (rhat <= LARGEST_RHAT)).all():
            item, count = checks.first_index(~has_mixed), (~has_mixed).sum()
            others = f" and {count - 1} more" if count > 1 else ""
            self.problems.append(
                f"The chains{checks.batch_item(item)}{others} are too short to trust: their ESS is "
                f"{bulk[item]:.0f}, and {tail[item]:.0f} in the tails (wanted: {SMALLEST_CHAIN_ESS}), and "
                f"their R-hat is {rhat[item]:.3f} (wanted: under {LARGEST_RHAT}). Call gibbs with more "
                "draws, or with a larger thin."
            )

    def _monitored(self, pivots: np.ndarray | None) -> Convergence:
        """Of the series, on a last axis, that show whether the run has mixed."""
        assert pivots is not None
        rows, columns = np.triu_indices(self.dim, 1)
        chosen = np.linspace(0, rows.size - 1, min(rows.size, _MOST_MONITORED_CORRELATIONS)).astype(int)
        rows, columns = rows[chosen], columns[chosen]
        with np.errstate(all="ignore"):  # a chain that overflowed fails the check
            sds = np.sqrt(diagonal(self._draws))
            correlations = self._draws.reshape(*sds.shape[:-1], -1).take(rows * self.dim + columns, -1)
            correlations /= sds.take(rows, -1)
            correlations /= sds.take(columns, -1)
            others = convergence(np.moveaxis(np.concatenate([pivots, correlations], -1), -1, -3))
            return Convergence.joined([self._convergence, others])

    @property
    def draws(self) -> np.ndarray:
        """The covariance matrices, of shape (chain, draw, d, d)."""
        return checks.read_only(self._draws)

    @property
    def mcse(self) -> np.ndarray:
        """The Monte Carlo standard error of ``mean()``, of shape (d, d)."""
        self._with_moment("covariance", 1)
        return self._covariance_mcse()

    @property
    def ess(self) -> np.ndarray:
        """The bulk effective sample size of each entry of `draws`, of shape (d, d)."""
        return self._as_matrix(self._convergence.bulk_ess)

    @property
    def rhat(self) -> np.ndarray:
        """The rank-normalised split R-hat of each entry of `draws`, of shape (d, d)."""
        return self._as_matrix(self._convergence.rhat)

    def expect(self, func: Callable[[np.ndarray], Any], *, vectorized: bool = False) -> Any:
        draws, _ = self._sample()
        return average(
            func, vectorized, ((draws[chunk], None) for chunk in chunks(len(draws), draws[0].size))
        )

    def _chains(self, draws: int, rng: Any) -> np.ndarray:
        return np.moveaxis(self._draws, (-4, -3), (0, 1))

    def _sample(self) -> WeightedDraws:
        pooled = self._draws.reshape(*self.batch_shape, -1, self.dim, self.dim)
        return np.moveaxis(pooled, -3, 0), None

    def _entry_chains(self) -> np.ndarray:
        """Of shape (*batch, entry, chain, draw), in `units`."""
        entries = self._distinct_entries(QUANTITIES["covariance"], self._sample()[0])
        return entries.reshape(*entries.shape[:-1], *self._draws.shape[-4:-2])

    def _as_matrix(self, entries: np.ndarray) -> np.ndarray:
        return QUANTITIES["covariance"].assemble(entries, self.dim, np.nan)

    @functools.cached_property
    def _convergence(self) -> Convergence:
        return convergence(self._entry_chains())

    def _covariance_mcse(self) -> np.ndarray:
        chains = self._entry_chains()
        series = chains.reshape(-1, *chains.shape[-2:])
        errors = [SplitChains(split(series[chunk])).mcse for chunk in chunks(len(series), series[0].size)]
        return self._as_matrix(np.concatenate(errors).reshape(chains.shape[:-2])) * outer(self._units)

    def _shift_predictions(self, out: np.ndarray, picks: np.ndarray) -> None:
        if self._shifts is not None:
            out += self._shifts[picks]

    def _diagnostics(self) -> dict[str, float]:
        chains, draws = self._draws.shape[-4:-2]
        return {
            "chains": chains,
            "draws": draws,
            "lowest ESS": round(self.ess.min()),
            "lowest tail ESS": round(self._convergence.tail_ess.min()),
            "highest R-hat": self.rhat.max(),
        }
