"""The posterior from Markov chains."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _checks as checks
from .._linalg import outer
from .base import Observed, Tails, WeightedDraws, average
from .diagnostics import SplitChains, bulk_ess_and_rhat, split
from .quantities import QUANTITIES
from .sampled import SampledPosterior, chunks

_SMALLEST_CHAIN_ESS = 400
_LARGEST_RHAT = 1.05


class ChainPosterior(SampledPosterior):
    """Markov chains of covariance matrices."""

    def __init__(
        self,
        observed: Observed,
        method: str,
        tails: Tails,
        units: np.ndarray,
        draws: np.ndarray,
        monitored: SplitChains,
        centres: np.ndarray | None = None,
    ) -> None:
        """The run has mixed if the `monitored` series have.

        With missing cells, `centres` holds the mean of the completed rows behind each draw.
        """
        if centres is not None:
            observed = observed._replace(location=centres.mean((0, 1)))
        super().__init__(observed, method, tails, units)
        self._draws = draws
        self._shifts = None if centres is None else centres.reshape(-1, self.dim) - observed.location
        ess, rhat = np.where(np.isnan(monitored.rhat), 1, monitored.ess).min(-1), monitored.rhat.max(-1)
        self._lowest_ess = float(ess.min())
        if not (has_mixed := (ess >= _SMALLEST_CHAIN_ESS) & (rhat <= _LARGEST_RHAT)).all():
            item, count = checks.first_index(~has_mixed), (~has_mixed).sum()
            others = f" and {count - 1} more" if count > 1 else ""
            self.problems.append(
                f"The chains{checks.batch_item(item)}{others} are too short to trust: their ESS is "
                f"{ess[item]:.0f} (wanted: {_SMALLEST_CHAIN_ESS}) and their R-hat is {rhat[item]:.3f} "
                f"(wanted: under {_LARGEST_RHAT}). Call gibbs with more draws, or with a larger thin."
            )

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

    def _chains(self, draws: int, rng: Any) -> np.ndarray:
        return np.moveaxis(self._draws, (-4, -3), (0, 1))

    def _sample(self) -> WeightedDraws:
        pooled = self._draws.reshape(*self.batch_shape, -1, self.dim, self.dim)
        return np.moveaxis(pooled, -3, 0), None

    def _for_each_entry(self, statistics: Callable[[np.ndarray], tuple[np.ndarray, ...]]) -> list[np.ndarray]:
        """Statistics of the chains (series, chain, draw) of each entry of the covariance, in `units`."""
        covariance = QUANTITIES["covariance"]
        entries = self._distinct_entries(covariance, self._sample()[0])
        series = entries.reshape(-1, *self._draws.shape[-4:-2])
        parts = zip(
            *(statistics(series[chunk]) for chunk in chunks(len(series), series[0].size)), strict=True
        )
        return [
            covariance.assemble(np.concatenate(part).reshape(entries.shape[:-1]), self.dim, np.nan)
            for part in parts
        ]

    @functools.cached_property
    def _convergence(self) -> list[np.ndarray]:
        return self._for_each_entry(bulk_ess_and_rhat)

    def _covariance_mcse(self) -> np.ndarray:
        return self._for_each_entry(lambda series: (SplitChains(split(series)).mcse,))[0] * outer(self._units)

    def _shift_predictions(self, out: np.ndarray, picks: np.ndarray) -> None:
        if self._shifts is not None:
            out += self._shifts[picks]

    def _diagnostics(self) -> dict[str, float]:
        chains, draws = self._draws.shape[-4:-2]
        return {
            "chains": chains,
            "draws": draws,
            "lowest ESS": round(self.ess.min()),
            "highest R-hat": self.rhat.max(),
        }
