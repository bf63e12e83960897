"""The posterior whose width follows the rows' real tails and order."""

import numpy as np

from .._likelihoods.gaussian import Observed
from .._likelihoods.order import Order
from .._linalg import standardise
from .._samplers.bagging import Bagged
from .._samplers.chain_sample import ChainDraws
from .base import matrix_root
from .chain import ChainPosterior
from .predictive import RowMixture, fitted_df
from .remarks import for_batch, order_remarks, outlier_remarks, sketches_of
from .sampled import upper_roots


class TrendWarning(UserWarning):
    """Some columns trend or wander, as prices do, so they have no stable covariance."""


class RobustPosterior(ChainPosterior):
    """A `ChainPosterior` whose draws carry the uncertainty that the rows have, whatever their distribution.

    They are draws of the Gaussian posterior, moved as the estimate moves when the rows are weighed at random.
    `ess` and `rhat` are those of the chains before that. `predict` keeps the rows' own tails and skew.
    """

    def __init__(
        self,
        observed: Observed,
        prior_name: str,
        sample: ChainDraws,
        bagged: list[Bagged],
        orders: list[Order],
    ) -> None:
        super().__init__(observed, prior_name, sample)
        self._method += ", robust likelihood"
        self._bagged, self._orders = bagged, orders

    @property
    def widening(self) -> np.ndarray:
        """How many times as wide as in the Gaussian model each sd's interval is, in logs; of shape (d,)."""
        return np.reshape([each.widening for each in self._bagged], (*self.batch_shape, self.dim))

    @property
    def ordered(self) -> np.ndarray | bool:
        """Whether the intervals allow for time order."""
        flags = np.reshape([order.kind == "time" for order in self._orders], self.batch_shape)
        return flags if self.batch_shape else bool(flags)

    def _diagnostics(self) -> dict[str, float]:
        return super()._diagnostics() | {"largest widening": float(self.widening.max())}

    def _row_remarks(self) -> list[str]:
        remarks = [
            order_remarks(order, self._observed) + outlier_remarks(sketch, self._observed)
            for order, sketch in zip(self._orders, sketches_of(self._observed), strict=False)
        ]
        return for_batch(remarks, self._observed)

    def _row_mixture(self) -> RowMixture:
        """Resampled rows have no density, so t rows with the same covariance stand in for them."""
        sketch, means, dfs = self._observed.sketch, self._covariance_mean(), np.full(self.batch_shape, np.inf)
        for item, (index, bagged) in enumerate(zip(np.ndindex(self.batch_shape), self._bagged, strict=True)):
            if sketch and len(bagged.counts):
                dfs[index] = fitted_df(sketch.item(item), self.location[index], means[index])
        return super()._row_mixture()._replace(dfs=dfs, sizes=1 - 2 / dfs)

    def _for_triangular_roots(self, noise: np.ndarray) -> np.ndarray:
        typical = self._sample.take(np.arange(0, self._sample.count, 32)).mean(0)
        correlation = standardise(typical)[1]
        turn = np.linalg.solve(upper_roots(correlation).mT, matrix_root(correlation))
        return np.moveaxis(np.moveaxis(noise, 0, -2) @ turn.mT, -2, 0)

    def _noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        noise = super()._noise(shape, rng).reshape(shape[0], -1, self.dim)
        for item, bagged in enumerate(self._bagged):
            if len(bagged.counts):
                noise[:, item] = _like_the_rows(bagged, noise[:, item], rng)
        return noise.reshape(shape)


def _like_the_rows(bagged: Bagged, normals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Resampled residuals, blurred so that they are new rows and their covariance is the identity.

    The blur grows with the residual, so the tails survive even where the rows span few of the directions.
    """
    n = bagged.counts.sum()
    shares, m = bagged.counts / n, len(bagged.counts)
    residuals = bagged.residuals - shares @ bagged.residuals
    spreads, axes = np.linalg.eigh((residuals.T * shares) @ residuals)
    kept = np.minimum(1 - min(n, m) ** -0.5, spreads.clip(0))  # of each direction's variance
    scaled = residuals @ (axes * np.sqrt(kept / spreads.clip(1e-12))) @ axes.T
    sizes = np.square(residuals).sum(1) + 1e-12
    picks = rng.choice(m, len(normals), p=shares)
    blur = normals @ (axes * np.sqrt(1 - kept)) @ axes.T
    return scaled[picks] + np.sqrt(sizes / (shares @ sizes))[picks, None] * blur
