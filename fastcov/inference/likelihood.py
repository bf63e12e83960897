"""From data to the likelihood of the covariance alone, with the mean integrated out."""

import itertools
from typing import NamedTuple

import numpy as np

from .. import _checks as checks
from .._data import MissingCellError, table_of
from .._incomplete import Incomplete, summarise_blocks
from .._linalg import broadcast, diagonal, joint_shape, outer
from ..distributions import InverseWishart
from ..posterior.base import Observed
from ..priors import NormalInverseWishart, Prior
from ..scatter import Data, Scatter, as_scatter
from .em import EM

_MOST_EM_STEPS = 20  # for a place to start from


class Likelihood(NamedTuple):
    """exp(log_factor) (2 pi)^(-n d / 2) |Sigma|^(-n / 2) exp(-tr(scatter Sigma^-1) / 2).

    If there are `gaps`, the scatter is only a typical one for the completed rows.
    """

    scatter: np.ndarray
    n: np.ndarray  # the rows, less one if the mean has a flat prior
    log_factor: np.ndarray
    observed: Observed
    gaps: Incomplete | None = None

    @property
    def dim(self) -> int:
        return self.scatter.shape[-1]

    def sample_sds(self) -> np.ndarray:
        """Natural units for the columns: 1 where there is no spread to go by."""
        sds = np.sqrt(diagonal(self.scatter) / np.where(self.n > 0, self.n, 1)[..., None])
        return np.where(sds > 0, sds, 1.0)

    def fewest_rows(self) -> np.ndarray:
        """`n`, for the column with the fewest values."""
        return np.asarray(
            self.n - (self.gaps.patterns.sizes.sum() - self.gaps.counts.min() if self.gaps else 0)
        )

    def complete_rows(self, columns: np.ndarray | None = None) -> "Likelihood":
        """Of some or all columns, from the rows that have them all, under a flat prior on an unknown mean."""
        if self.gaps is None:
            return self
        return _of_scatter(self.gaps.complete_on(np.arange(self.dim) if columns is None else columns), None)

    def item(self, index: tuple[int, ...]) -> "Likelihood":
        """One data set of a batch, for the purposes of its covariance."""
        return self._replace(
            scatter=self.scatter[index],
            n=np.asarray(self.n[index]),
            log_factor=np.asarray(self.log_factor[index]),
        )


def summarise(data: Data, assume_centered: bool) -> Scatter | Incomplete:
    if isinstance(data, Incomplete):
        return data
    data = data if isinstance(data, Scatter) else table_of(data)
    try:
        return as_scatter(data, assume_centered)
    except MissingCellError:
        if len(data.shape) > 2:
            raise
    return summarise_blocks(data.blocks(), data.names, assume_centered)


def likelihood_of(
    data: Data, assume_centered: bool, prior: Prior | None = None, *, allow_gaps: bool = False
) -> Likelihood:
    summary = summarise(data, assume_centered) if allow_gaps else as_scatter(data, assume_centered)
    if isinstance(summary, Scatter):
        return _of_scatter(summary, prior)
    is_complete = summary.patterns.seen.all()  # but for rows with no value
    scatter = summary.complete_on(np.arange(summary.dim)) if is_complete else _typical_scatter(summary)
    likelihood = _of_scatter(scatter, prior)
    if likelihood.n.ndim:
        raise ValueError("data with missing cells take one prior, not a batch")
    observed = likelihood.observed._replace(n=summary.n, n_missing=summary.n_missing, notes=_notes(summary))
    return likelihood._replace(observed=observed, gaps=None if is_complete else summary)


def _notes(data: Incomplete) -> tuple[str, ...]:
    if not (pairs := np.argwhere(np.triu(data.overlaps == 0))).size:
        return ()
    first, second = map(data.label, pairs[0])
    others = f" (nor {len(pairs) - 1:,} more pairs)" if len(pairs) > 1 else ""
    return (
        f"No row has both columns {first} and {second}{others}, so what is said of them together rests on "
        "the prior and the other columns.",
    )


def _typical_scatter(data: Incomplete) -> Scatter:
    """Of the completed rows, from EM with a ridge. A constant column stays constant."""
    em, n = EM(data, 1), data.patterns.sizes.sum()
    for progress in itertools.islice(em.climb(em.start()), _MOST_EM_STEPS):
        if progress.distance < 0.3 / np.sqrt(n):
            break
    mean, covariance = em.in_order(progress.estimate)
    return data.scatter(n, mean, n * covariance, np.arange(data.dim))


def _of_scatter(summary: Scatter, prior: Prior | None) -> Likelihood:
    """A batch of inverse-Wishart priors makes a batch of likelihoods, even from one data set."""
    scatter, rows, mean = summary.matrix, summary._moments.n, summary.mean
    checks.refuse_other_order(getattr(prior, "_labels", None), summary.names, "the prior")
    covariance_prior = prior.covariance if isinstance(prior, NormalInverseWishart) else prior
    if isinstance(covariance_prior, InverseWishart):
        shape = _joint_shape(covariance_prior, scatter)
        scatter, rows = broadcast(scatter, shape + scatter.shape[-2:]), broadcast(rows, shape)
    if rows.size == 0:
        raise ValueError("the batch holds no data sets")
    log_factor = np.zeros(rows.shape)
    if isinstance(prior, NormalInverseWishart):
        if mean is None:
            raise ValueError(
                "the mean is known to be zero here, so use InverseWishart, not NormalInverseWishart"
            )
        n, precision = rows, rows + prior.mean_precision
        location = prior.loc + (rows / precision)[..., None] * (mean - prior.loc)
        scatter = scatter + outer(
            (mean - prior.loc) * np.sqrt(prior.mean_precision * rows / precision)[..., None]
        )
        log_factor += summary.dim / 2 * np.log(prior.mean_precision / precision)
    elif mean is None:
        n, precision, location = rows, np.full(rows.shape, np.inf), np.zeros(scatter.shape[:-1])
    else:
        n, precision, location = np.maximum(rows - 1, 0), rows, broadcast(mean, scatter.shape[:-1])
        if (n < 1e-9).any() and (is_bad := (n < 1e-9) & scatter.any((-2, -1))).any():
            item = checks.first_index(is_bad)
            raise ValueError(
                f"the weights{checks.batch_item(item)} sum to {rows[item]:g}, and estimating the mean uses "
                "up one row. Weights count rows, so do not normalise them"
            )
    return Likelihood(
        scatter, np.asarray(n), log_factor, Observed(summary.names, summary.n, location, precision)
    )


def _joint_shape(prior: InverseWishart, scatter: np.ndarray) -> tuple[int, ...]:
    if prior.dim != scatter.shape[-1]:
        raise ValueError(f"the prior is for {prior.dim} columns, but the data have {scatter.shape[-1]}")
    try:
        return joint_shape(scatter.shape[:-2], prior.batch_shape)
    except ValueError:
        raise ValueError(
            f"the prior's batch {prior.batch_shape} does not broadcast with the data's {scatter.shape[:-2]}"
        ) from None


def check_prior(prior: object) -> None:
    if not isinstance(prior, Prior):
        hint = f"; did you mean {prior.__name__}()?" if isinstance(prior, type) else ""
        kinds = ", ".join(kind.__name__ for kind in Prior.__args__)
        raise TypeError(f"prior must be one of fastcov's {kinds}, not {prior!r}{hint}")
