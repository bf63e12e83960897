"""The posterior for Student's t rows."""

import numpy as np

from .. import _checks as checks
from .._kernels.chains.student.tails import LEAST_DF_OF_COVARIANCE
from .._likelihoods.student import covariance_over_scale
from .._linalg import per_matrix
from .._samplers.student import StudentSample
from .chain import ChainPosterior
from .predictive import RowMixture

_LOW_WEIGHT = 0.25
_ROWS_NAMED = 5
_CONFLICT = 3.0  # standard errors of the weights' mean


class StudentPosterior(ChainPosterior):
    """A `ChainPosterior` for rows from a multivariate Student's t distribution, whose df is learned.

    The prior and every result are for the rows' covariance: ``df / (df - 2)`` times the scale matrix. Below a
    df of 2.5 that factor stays at 5, so that they exist however heavy the tails. `predict` gives t rows.
    """

    _run: StudentSample

    @property
    def df_draws(self) -> np.ndarray:
        """The degrees of freedom that go with `draws`, of shape (chain, draw)."""
        return checks.read_only(self._run.dfs)

    @property
    def scale_draws(self) -> np.ndarray:
        """The scale matrices that go with them, as `scipy.stats.multivariate_t` takes its ``shape``."""
        return self._run.chains / per_matrix(covariance_over_scale(self._run.dfs))

    @property
    def row_weights(self) -> np.ndarray:
        """The posterior mean of each row's weight, (n,). It averages 1, and is near 0 for an outlier."""
        return checks.read_only(self._run.row_weights)

    @property
    def _dfs(self) -> np.ndarray:
        """Of shape (draw, *batch)."""
        return np.moveaxis(self._run.dfs.reshape(*self.batch_shape, -1), -1, 0)

    def _row_mixture(self) -> RowMixture:
        return super()._row_mixture()._replace(dfs=self._dfs, sizes=1 / covariance_over_scale(self._dfs))

    def _test_inflation(self) -> float:
        """The observed scatter is of weighted rows, and the weights' own errors add this."""
        return 1 + 2 / (float(np.median(self._run.dfs)) + self.dim)

    def _finish_predictions(self, out: np.ndarray, picks: np.ndarray, rng: np.random.Generator) -> None:
        dfs = self._dfs[picks]
        out *= np.sqrt(dfs / (covariance_over_scale(dfs) * rng.chisquare(dfs)))[..., None]
        super()._finish_predictions(out, picks, rng)

    def _diagnostics(self) -> dict[str, float]:
        figures, latent = super()._diagnostics(), self._run.latent_convergence
        return figures | {
            "lowest ESS": min(figures["lowest ESS"], round(latent.bulk_ess.min())),
            "lowest tail ESS": min(figures["lowest tail ESS"], round(latent.tail_ess.min())),
            "highest R-hat": max(figures["highest R-hat"], latent.rhat.max()),
        }

    def _notes(self) -> list[str]:
        return [self._df_note(), *self._conflict_note(), *super()._notes()]

    def _df_note(self) -> str:
        low, median, high = np.quantile(self._run.dfs, [0.025, 0.5, 0.975], (-2, -1))
        if self.batch_shape:
            note = f"The rows' df has medians from {median.min():.3g} to {median.max():.3g}."
        else:
            note = f"The rows' df is {median:.3g} (95%: {low:.3g} to {high:.3g})."
        note += " The covariance is df / (df - 2) times their scale matrix"
        if (low < LEAST_DF_OF_COVARIANCE).any():
            note += (
                f", but at most {covariance_over_scale(LEAST_DF_OF_COVARIANCE):g} times: with tails this "
                "heavy, the true one may be larger or infinite"
            )
        return note + "."

    def _conflict_note(self) -> list[str]:
        """The weights average 1 at the size of covariance that fits the rows best."""
        means, count = self.row_weights.mean(-1), self.row_weights.shape[-1]
        misfits = np.abs(np.log(means)) * np.sqrt(count * np.median(self._run.dfs, (-2, -1)) / 2)
        if not (is_pulled := misfits > _CONFLICT).any():
            return []
        item = checks.first_index(is_pulled)
        side = "below" if means[item] < 1 else "above"
        return [
            f"The prior{checks.batch_item(item)} holds the covariance {side} the size of the rows, whose "
            f"weights average {means[item]:.2g} in place of 1. That also distorts the df. The default prior "
            "leaves the size to the rows."
        ]

    def _row_remarks(self) -> list[str]:
        weights = self.row_weights / self.row_weights.mean(-1, keepdims=True)
        if not (count := (weights < _LOW_WEIGHT).sum()):
            return []
        lowest = np.argsort(weights, None, kind="stable")[: min(count, _ROWS_NAMED)]
        named = ", ".join(
            f"row {row}{checks.batch_item(tuple(item))} ({weights[*item, row]:.2g})"
            for *item, row in np.transpose(np.unravel_index(lowest, weights.shape)).tolist()
        )
        others = f", and {count - len(lowest):,} more under {_LOW_WEIGHT}" if count > len(lowest) else ""
        return [f"All but ignored, with their weights against an average of 1: {named}{others}."]
