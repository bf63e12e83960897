"""Models of the mean. Each integrates it out, which leaves a likelihood of the covariance alone."""

from typing import NamedTuple, Protocol

import numpy as np

from .. import _checks as checks
from .._linalg import broadcast, outer


class Integrated(NamedTuple):
    """As the fields of `Likelihood` and `Observed` that have these names."""

    scatter: np.ndarray
    n: np.ndarray
    log_factor: np.ndarray
    location: np.ndarray
    mean_precision: np.ndarray


class MeanModel(Protocol):
    def integrate(self, scatter: np.ndarray, rows: np.ndarray, mean: np.ndarray | None) -> Integrated:
        """From the scatter of so many rows about their mean, or about zero if that is None."""

    def as_rows(self) -> tuple[float, np.ndarray | float]:
        """How many rows the prior is worth, and where they lie."""


class KnownMean:
    def integrate(self, scatter: np.ndarray, rows: np.ndarray, mean: np.ndarray | None) -> Integrated:
        zero = np.zeros(scatter.shape[:-1])
        return Integrated(scatter, rows, np.zeros(rows.shape), zero, np.full(rows.shape, np.inf))

    def as_rows(self) -> tuple[float, np.ndarray | float]:
        return 0.0, 0.0  # the rows are measured from it


class FlatMean:
    def integrate(self, scatter: np.ndarray, rows: np.ndarray, mean: np.ndarray | None) -> Integrated:
        assert mean is not None
        n = np.asarray(np.maximum(rows - 1, 0))
        if np.count_nonzero(n < 1e-9) and (is_bad := (n < 1e-9) & scatter.any((-2, -1))).any():
            item = checks.first_index(is_bad)
            raise ValueError(
                f"the weights{checks.batch_item(item)} sum to {rows[item]:g}, and estimating the mean uses "
                "up one row. Weights count rows, so do not normalise them"
            )
        return Integrated(scatter, n, np.zeros(rows.shape), broadcast(mean, scatter.shape[:-1]), rows)

    def as_rows(self) -> tuple[float, np.ndarray | float]:
        return 0.0, 0.0


class NormalMean(NamedTuple):
    """mean | Sigma ~ N(loc, Sigma / precision)."""

    loc: np.ndarray
    precision: float

    def integrate(self, scatter: np.ndarray, rows: np.ndarray, mean: np.ndarray | None) -> Integrated:
        if mean is None:
            raise ValueError(
                "the mean is known to be zero here, so use InverseWishart, not NormalInverseWishart"
            )
        precision = rows + self.precision
        location = self.loc + (rows / precision)[..., None] * (mean - self.loc)
        scatter = scatter + outer((mean - self.loc) * np.sqrt(self.precision * rows / precision)[..., None])
        log_factor = np.asarray(len(self.loc) / 2 * np.log(self.precision / precision))
        return Integrated(scatter, rows, log_factor, location, precision)

    def as_rows(self) -> tuple[float, np.ndarray | float]:
        return self.precision, self.loc
