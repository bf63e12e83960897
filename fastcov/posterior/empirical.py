"""The posterior under a prior that was fitted to the data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _checks as checks
from .._likelihoods.gaussian import Observed
from .._linalg import per_matrix
from ..distributions import InverseWishart
from .base import matrix_root
from .exact import ExactPosterior
from .quantities import Of, Quantity

_NO_WIDTH = (
    "the evidence is largest at df = infinity, so the estimate is the target itself and the posterior has "
    "no width. For uncertainty, use fit(data) or give empirical_bayes a finite df"
)


class EmpiricalBayesPosterior(ExactPosterior):
    """An `ExactPosterior` whose prior was fitted to the data.

    At the boundary the posterior is a point at the target. `mean` and `mode` give that point, and anything
    that would report a width raises; in a batch, `std` and `interval` are NaN for those items.

    Attributes
    ----------
    df : float
        The prior's degrees of freedom; inf at the boundary.
    shrinkage : float
        The weight of the target in the estimate; 1 at the boundary.
    at_boundary : bool
        Whether the evidence is largest at df = infinity.
    target : ndarray, shape (d, d)
        The matrix that the estimate is shrunk toward.
    """

    def __init__(
        self,
        observed: Observed,
        method: str,
        distribution: InverseWishart,
        evidence: Callable[[], Any],
        target: np.ndarray,
        df: np.ndarray,
        shrinkage: np.ndarray,
    ) -> None:
        """Where df is infinite, `distribution` holds a stand-in with every moment, never reported."""
        super().__init__(observed, method, distribution, evidence)
        self._is_point = np.isinf(df)
        self.target = checks.read_only(target)
        self.df = checks.plain(df)
        self.shrinkage = checks.plain(shrinkage)
        self.at_boundary = checks.plain(self._is_point.copy())

    @property
    def distribution(self) -> InverseWishart:
        """The posterior of the covariance matrix, if it is not at the boundary."""
        if self._is_point.any():
            raise ValueError(
                f"at the boundary{checks.batch_item(checks.first_index(self._is_point))}: {_NO_WIDTH}"
            )
        return self._distribution

    def mode(self) -> np.ndarray:
        """The MAP estimate of the covariance."""
        return np.where(per_matrix(self._is_point), self.target, super().mode())

    def std(self, of: Of = "covariance") -> np.ndarray:
        self._refuse_single_point()
        return super().std(of)

    def interval(self, level: float = 0.95, of: Of = "covariance") -> tuple[np.ndarray, np.ndarray]:
        self._refuse_single_point()
        return super().interval(level, of)

    def _refuse_single_point(self) -> None:
        if not self.batch_shape:
            _ = self.distribution

    def _at_points(
        self, quantity: Quantity, at_point: np.ndarray | float, elsewhere: np.ndarray
    ) -> np.ndarray:
        is_point = per_matrix(self._is_point) if quantity.is_matrix else self._is_point[..., None]
        return np.where(is_point, at_point, elsewhere)

    def _mean(self, quantity: Quantity) -> np.ndarray:
        return self._at_points(quantity, quantity.of_covariance(self.target), super()._mean(quantity))

    def _std(self, quantity: Quantity) -> np.ndarray:
        return self._at_points(quantity, np.nan, super()._std(quantity))

    def _quantiles(self, quantity: Quantity, probabilities: np.ndarray) -> np.ndarray:
        return self._at_points(quantity, np.nan, super()._quantiles(quantity, probabilities))

    def _fill_deviations(self, out: np.ndarray, spread: np.ndarray, rng: np.random.Generator) -> None:
        super()._fill_deviations(out, spread, rng)
        if self._is_point.any():
            normal = np.einsum("...ij,m...j->m...i", matrix_root(self.target), rng.standard_normal(out.shape))
            np.copyto(out, normal * spread, where=self._is_point[..., None])

    def _diagnostics(self) -> dict[str, float]:
        if self.batch_shape:
            return {"at the boundary": int(self._is_point.sum())}
        return {"prior df": self.df, "shrinkage": self.shrinkage} | super()._diagnostics()

    def _notes(self) -> list[str]:
        notes = [f"At the boundary: {_NO_WIDTH}."] if self._is_point.any() else []
        if not self._is_point.all():
            notes.append(
                "The intervals take the fitted prior as known, so they are too narrow; see fit(data)."
            )
        return notes
