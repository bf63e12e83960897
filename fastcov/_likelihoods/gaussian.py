"""From data to the likelihood of the covariance alone, with the mean integrated out."""

import itertools
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._data import MissingCellError, Table, table_of
from .._data.design import Design
from .._data.incomplete import Incomplete, summarise_blocks, summarise_design
from .._data.scatter import Data, Scatter, as_scatter, moments_in, sketch_in, terms_in
from .._data.sketch import GLANCE, Sketch
from .._linalg import broadcast, diagonal
from .em import EM
from .mean import FlatMean, KnownMean, MeanModel

_MOST_EM_STEPS = 20  # for a place to start from


Statistics: TypeAlias = Scatter | Incomplete


class Observed(NamedTuple):
    """What the data say apart from the covariance: mean | Sigma ~ N(location, Sigma / mean_precision)."""

    names: list[str] | None
    n: Any
    location: np.ndarray
    mean_precision: np.ndarray  # infinite if the mean is known
    scatter: np.ndarray  # this and the next two are the likelihood's, for tests that must not lean on a prior
    df: np.ndarray
    incomplete: Incomplete | None = None
    n_missing: int = 0
    notes: tuple[str, ...] = ()  # for the summary
    sketch: Sketch | None = None
    is_mean_known: bool = False
    ordered: bool | None = None  # as the user said
    terms: int = 1  # of the mean; with groups or covariates, `location` is at their average

    @property
    def known_mean(self) -> float | None:
        return 0.0 if self.is_mean_known else None


class Likelihood(NamedTuple):
    """exp(log_factor) (2 pi)^(-n d / 2) |Sigma|^(-n / 2) exp(-tr(scatter Sigma^-1) / 2).

    If the rows are `incomplete`, the scatter is only a typical one for the completed rows.
    """

    scatter: np.ndarray
    n: np.ndarray  # the rows, less the mean's terms that have a flat prior
    log_factor: np.ndarray
    observed: Observed
    mean: MeanModel
    incomplete: Incomplete | None = None

    @property
    def dim(self) -> int:
        return self.scatter.shape[-1]

    def sample_sds(self) -> np.ndarray:
        """Natural units for the columns: 1 where there is no spread to go by."""
        sds = np.sqrt(diagonal(self.scatter) / np.where(self.n > 0, self.n, 1)[..., None])
        return np.where(sds > 0, sds, 1.0)

    def fewest_rows(self) -> np.ndarray:
        """`n`, for the column with the fewest values."""
        table = self.incomplete
        return np.asarray(self.n - (table.patterns.sizes.sum() - table.counts.min() if table else 0))

    def complete_rows(self, columns: np.ndarray | None = None) -> "Likelihood":
        """Of some or all columns, from the rows that have them all, under a flat prior on an unknown mean."""
        if self.incomplete is None:
            return self
        return _of_scatter(self.incomplete.complete_on(np.arange(self.dim) if columns is None else columns))

    def item(self, index: tuple[int, ...]) -> "Likelihood":
        """One data set of a batch, for the purposes of its covariance."""
        return self._replace(
            scatter=self.scatter[index],
            n=np.asarray(self.n[index]),
            log_factor=np.asarray(self.log_factor[index]),
        )


def summarise(data: Data, assume_centered: bool, budget: int = GLANCE) -> Statistics:
    """`budget` is that of the sketch, or 0 for none."""
    if isinstance(data, Incomplete):
        return data
    data = data if isinstance(data, Scatter | Design) else table_of(data)
    try:
        return as_scatter(data, assume_centered, budget)
    except MissingCellError:
        if isinstance(data, Table) and len(data.shape) > 2:
            raise
    if isinstance(data, Design):
        return summarise_design(data, assume_centered, budget)
    return summarise_blocks(data.blocks(), data.names, assume_centered, budget)


def likelihood_of(
    summary: Statistics, mean: MeanModel | None = None, batch: tuple[int, ...] | None = None
) -> Likelihood:
    """By default an unknown mean has a flat prior. The data are broadcast to `batch`."""
    if isinstance(summary, Scatter):
        return _refuse_used_up(_of_scatter(summary, mean, batch))
    rest = summary.without_empty_rows()
    likelihood = _of_scatter(rest if isinstance(rest, Scatter) else _typical_scatter(rest), mean, batch)
    if likelihood.n.ndim:
        raise ValueError("data with missing cells take one prior, not a batch")
    table = None if isinstance(rest, Scatter) else rest
    observed = _refuse_used_up(likelihood).observed._replace(
        n=summary.n,
        incomplete=table,
        n_missing=summary.n_missing,
        notes=likelihood.observed.notes + _notes(summary),
        sketch=summary.sketch,
    )
    return likelihood._replace(observed=observed, incomplete=table)


def _refuse_used_up(likelihood: Likelihood) -> Likelihood:
    if (terms := likelihood.observed.terms) > 1 and (likelihood.n < 1e-9).any():
        raise ValueError(
            f"the groups and covariates use up {terms:,} rows, and the data have {likelihood.observed.n:g}, "
            "so none are left. A number that differs in every row is a covariate, not a group"
        )
    return likelihood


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
    return data.scatter(n, mean, n * covariance, np.arange(data.dim), data.terms)


def _of_scatter(
    summary: Scatter, model: MeanModel | None = None, batch: tuple[int, ...] | None = None
) -> Likelihood:
    scatter, rows, mean = summary.matrix, moments_in(summary).n, summary.mean
    if batch:
        scatter, rows = broadcast(scatter, batch + scatter.shape[-2:]), broadcast(rows, batch)
    if rows.size == 0:
        raise ValueError("the batch holds no data sets")
    model = model or (KnownMean() if mean is None else FlatMean())
    scatter, n, log_factor, location, precision = model.integrate(scatter, rows, mean)
    notes: tuple[str, ...] = ()
    if (terms := terms_in(summary)) > 1:
        n = np.asarray(np.maximum(n - (terms - 1), 0))
        notes = (f"The groups and covariates are taken out of the covariance; the mean has {terms:,} terms.",)
    observed = Observed(
        summary.names,
        summary.n,
        location,
        precision,
        scatter,
        n,
        notes=notes,
        sketch=sketch_in(summary),
        is_mean_known=mean is None,
        terms=terms,
    )
    return Likelihood(scatter, n, log_factor, observed, model)
