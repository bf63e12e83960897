"""The posterior of a table in which some columns are constant, or linear in the others."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from .. import _checks as checks
from .._likelihoods.gaussian import Observed
from .._likelihoods.redundancy import Redundancy
from .._runtime.seeds import Seed
from .._samplers.draws import Block, Draws
from .base import Posterior, innards_of
from .edges import Edges
from .quantities import Quantity
from .sampled import SampledPosterior
from .streamed import StreamedPosterior


class _Lifted(Draws):
    def __init__(self, draws: Draws, redundancy: Redundancy) -> None:
        self._draws, self._kept, self.count = draws, redundancy.kept, draws.count
        self._others = np.setdiff1d(np.arange(len(redundancy.lift)), self._kept)
        self._lift, self._places = (
            redundancy.lift[self._others],
            np.argsort(np.append(self._kept, self._others)),
        )

    def of(self, matrices: np.ndarray) -> np.ndarray:
        beside = matrices @ self._lift.T
        corner = self._lift @ beside
        whole = np.block([[matrices, beside], [beside.mT, (corner + corner.mT) / 2]])
        return whole.take(self._places, -1).take(self._places, -2)

    def blocks(self) -> Iterator[Block]:
        return ((self.of(matrices), weights) for matrices, weights in self._draws.blocks())

    def take(self, picks: np.ndarray) -> np.ndarray:
        return self.of(self._draws.take(picks))


class SingularPosterior(SampledPosterior):
    """Some columns are constant, or are linear in the others, and so are worked out from those.

    A constant column has a variance of 0, and its correlations are given as 0. A singular covariance has no
    precision, partial correlations, `edges` or `log_predictive`; ask `reduced` for them.

    Attributes
    ----------
    reduced : Posterior
        That of the other columns, with the diagnostics.
    kept : ndarray of int
        Their positions.
    """

    def __init__(self, observed: Observed, redundancy: Redundancy, reduced: Posterior) -> None:
        self.reduced, self.kept = reduced, checks.read_only(redundancy.kept)
        self._redundancy, self._inner = redundancy, innards_of(reduced)
        self._lifted, sds = (
            _Lifted(self._inner.draws, redundancy),
            np.sqrt(observed.scatter.diagonal() / observed.df),
        )
        tails = self._inner.tails._replace(df=self._inner.tails.df + (len(sds) - reduced.dim))
        observed = observed._replace(location=self._lifted_rows(reduced.location))
        super().__init__(observed, self._inner.method, tails, np.where(sds > 0, sds, 1.0))
        self.problems = reduced.problems

    def predict(self, size: int | tuple[int, ...] | None = None, *, rng: Seed = None) -> np.ndarray:
        return self._lifted_rows(self.reduced.predict(size, rng=rng))

    def log_predictive(self, rows: Any) -> Any:
        self._refuse("density")

    def edges(self, fdr: float = 0.05) -> Edges:
        self._refuse("partial correlations")

    @property
    def _sample(self) -> Draws:
        return self._lifted

    def _lifted_rows(self, rows: np.ndarray) -> np.ndarray:
        kept, lift, anchor, _ = self._redundancy
        return anchor + (rows - anchor[kept]) @ lift.T

    def _refuse(self, what: str) -> NoReturn:
        raise ValueError(
            f"a singular covariance has no {what}; ask post.reduced, the posterior of the other columns. "
            + " ".join(self._redundancy.notes)
        )

    def _has_moment(self, quantity: Quantity, order: int) -> np.ndarray:
        return np.array(False) if quantity.power < 0 else super()._has_moment(quantity, order)

    def _named(self, of: Any) -> Quantity:
        if (quantity := super()._named(of)).name in ("precision", "partial_correlation"):
            self._refuse(quantity.name.replace("_", " "))
        return quantity

    def _covariance_mean(self) -> np.ndarray:
        return self._lifted.of(self.reduced.mean())

    def _row_remarks(self) -> list[str]:
        return [
            *self._redundancy.notes,
            *(note for note in self._inner.notes() if note not in self._observed.notes),
        ]

    def _diagnostics(self) -> dict[str, float]:
        return self._inner.diagnostics()


class WideSingularPosterior(SingularPosterior, StreamedPosterior):
    """Its summaries are streamed, as those of `reduced` are."""

    def _notes(self) -> list[str]:
        return list(dict.fromkeys(super()._notes()))
