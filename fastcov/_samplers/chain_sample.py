"""The draws of Markov chains, and whether they have mixed."""

import abc
import functools
from collections.abc import Iterator

import numpy as np

from .. import _checks as checks
from .._linalg import diagonal, outer
from .._models.target import Tails
from .diagnostics import Convergence, SplitChains, convergence
from .draws import Draws, StoredDraws, chunks

# As Vehtari et al. (2021) ask.
SMALLEST_CHAIN_ESS = 400
LARGEST_RHAT = 1.01
_MOST_MONITORED_CORRELATIONS = 500


class ChainDraws(Draws):
    """What a posterior needs of chains. The members are as `ChainSample` describes them."""

    sampler: str
    units: np.ndarray
    tails: Tails
    means: np.ndarray | None = None
    problems: list[str]
    notes: list[str]
    chains: np.ndarray

    @abc.abstractmethod
    def _entry_chains(self) -> Iterator[np.ndarray]:
        """Of the upper triangle in one or more parts, in `units`, with shape (*batch, entry, chain, draw)."""

    @functools.cached_property
    def convergence(self) -> Convergence:
        """Of each entry of the upper triangle."""
        return Convergence.joined([convergence(chains) for chains in self._entry_chains()])

    def mcse(self) -> np.ndarray:
        """Of the mean of each such entry, in `units`."""
        parts = []
        for chains in self._entry_chains():
            series = chains.reshape(-1, *chains.shape[-2:])
            errors = [SplitChains.of(series[chunk]).mcse for chunk in chunks(len(series), series[0].size)]
            parts.append(np.concatenate(errors).reshape(chains.shape[:-2]))
        return np.concatenate(parts, -1)


class ChainSample(StoredDraws, ChainDraws):
    """`chains` has shape (*batch, chain, draw, d, d), and the `pivots` of their Cholesky factors one d less.

    With anything latent, `means` holds the expected and then the drawn mean that goes with each covariance.
    """

    _subject = "The chains"

    def __init__(
        self,
        sampler: str,
        chains: np.ndarray,
        units: np.ndarray,
        tails: Tails,
        pivots: np.ndarray | None,
        means: np.ndarray | None = None,
    ) -> None:
        *batch, _, _, d, _ = chains.shape
        super().__init__(np.moveaxis(chains.reshape(*batch, -1, d, d), -3, 0))
        self.sampler, self.chains, self.units, self.tails, self.means = sampler, chains, units, tails, means
        self.worst = bulk, tail, rhat = self._monitored(pivots).worst()
        self.problems = []
        self.notes = []
        if not (has_mixed := (np.minimum(bulk, tail) >= SMALLEST_CHAIN_ESS) & (rhat <= LARGEST_RHAT)).all():
            item, count = checks.first_index(~has_mixed), (~has_mixed).sum()
            others = f" and {count - 1} more" if count > 1 else ""
            self.problems.append(
                f"{self._subject}{checks.batch_item(item)}{others} are too short to trust: their ESS is "
                f"{bulk[item]:.0f}, and {tail[item]:.0f} in the tails (wanted: {SMALLEST_CHAIN_ESS}), and "
                f"their R-hat is {rhat[item]:.3f} (wanted: under {LARGEST_RHAT}). Call gibbs with more "
                "draws, or with a larger thin."
            )

    def settle(self) -> None:
        """Take chains that differ in their graphs as they are, and say what that costs if it is much."""
        bulk, tail, rhat = self.worst
        self.problems = []
        if min(bulk.min(), tail.min()) < SMALLEST_CHAIN_ESS:
            self.notes.append(disagreement(float(bulk.min()), float(rhat.max())))

    def _monitored(self, pivots: np.ndarray | None) -> Convergence:
        """Of the series, on a last axis, that show whether the run has mixed. Pivots show thin directions."""
        assert pivots is not None
        d = pivots.shape[-1]
        rows, columns = np.triu_indices(d, 1)
        chosen = np.linspace(0, rows.size - 1, min(rows.size, _MOST_MONITORED_CORRELATIONS)).astype(int)
        rows, columns = rows[chosen], columns[chosen]
        with np.errstate(all="ignore"):  # a chain that overflowed fails the check
            sds = np.sqrt(diagonal(self.chains))
            correlations = self.chains.reshape(*sds.shape[:-1], -1).take(rows * d + columns, -1)
            correlations /= sds.take(rows, -1)
            correlations /= sds.take(columns, -1)
            others = convergence(np.moveaxis(np.concatenate([pivots, correlations], -1), -1, -3))
            return Convergence.joined([self.convergence, others])

    def _entry_chains(self) -> Iterator[np.ndarray]:
        *batch, chains, draws, d, _ = self.chains.shape
        rows, columns = np.triu_indices(d)
        entries, unit = np.empty((*batch, rows.size, self.count)), outer(self.units)[..., rows, columns]
        for chunk in chunks(self.count, self.matrices[0].size):
            entries[..., chunk] = np.moveaxis(self.matrices[chunk][..., rows, columns] / unit, 0, -1)
        yield entries.reshape(*batch, -1, chains, draws)


class IndependentSample(ChainSample):
    """Independent draws (*batch, chain, draw, d, d), laid out as chains."""

    def __init__(self, sampler: str, chains: np.ndarray, units: np.ndarray, tails: Tails) -> None:
        super().__init__(sampler, chains, units, tails, None)

    def _monitored(self, pivots: np.ndarray | None) -> Convergence:
        """They have nothing to fail at."""
        shape = *self.chains.shape[:-4], 1
        return Convergence(np.full(shape, self.count), np.full(shape, self.count), np.ones(shape))


def disagreement(ess: float, rhat: float) -> str:
    return (
        f"The chains favour different links or factors (R-hat up to {rhat:.2f}), and the intervals span them "
        f"all. The Monte Carlo error of a mean is up to {ess**-0.5:.2f} of its std."
    )


def refuse_breakdown(has_failed: np.ndarray | np.bool_) -> None:
    if has_failed.any():
        raise ValueError(
            f"a chain{checks.batch_item(checks.first_index(has_failed))} reached a matrix that is singular "
            "to rounding: some of the columns are collinear or nearly so, or the prior's scale is far too "
            "small"
        )
