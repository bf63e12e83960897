"""Setting aside what adds nothing to a table: constant and collinear columns, and repeats of too few rows."""

from typing import NamedTuple

import numpy as np
import scipy

from .._data.incomplete import Incomplete
from .._linalg import diagonal, standardise
from .degeneracy import collinear_part, deficiencies, listed, rank_of_repeated_rows
from .gaussian import Likelihood, likelihood_of

_LEAST_RANK_FOR_COPIES = 3  # with fewer rows, columns are in proportion by chance


class Redundancy(NamedTuple):
    """A row less the `anchor` is `lift` times its kept columns less theirs."""

    kept: np.ndarray
    lift: np.ndarray  # (d, kept)
    anchor: np.ndarray
    notes: tuple[str, ...]


def without_redundancy(likelihood: Likelihood) -> tuple[Likelihood, Redundancy | None]:
    """Of one data set: what is left to fit, and how the other columns follow from it, if there are any."""
    whole = None
    while found := _redundancy_of(likelihood):
        likelihood = _of_columns(likelihood, found.kept)
        if whole:
            anchor = whole.anchor + whole.lift @ (found.anchor - whole.anchor[whole.kept])
            found = Redundancy(
                whole.kept[found.kept], whole.lift @ found.lift, anchor, whole.notes + found.notes
            )
        whole = found
    return _without_repeats(likelihood), whole


def _redundancy_of(likelihood: Likelihood) -> Redundancy | None:
    """The columns that it keeps may hold another."""
    d, table = likelihood.dim, likelihood.incomplete
    is_constant = (diagonal(likelihood.scatter) == 0) & (table.counts > 1 if table else True)
    if is_constant.all():
        return None
    if is_constant.any():
        names = listed(likelihood, np.flatnonzero(is_constant))
        note = f"Constant columns, with a variance of 0 and no correlations: {names}."
        return Redundancy(
            np.flatnonzero(~is_constant), np.eye(d)[:, ~is_constant], likelihood.observed.location, (note,)
        )
    if (found := collinear_part(likelihood) if table else (np.arange(d), likelihood)) is None:
        return None
    columns, part = found
    if (deficiency := next(deficiencies(part), None)) is None:
        return None
    rank, (sds, correlation) = len(columns) - deficiency.nullity, standardise(part.scatter)
    if rank > part.n - 1 or rank_of_repeated_rows(part, deficiency):  # the rows are too few to show more
        sources = (np.abs(correlation) > 1 - 1e-13).argmax(1)
        is_kept = (sources == np.arange(len(columns))) | (rank < _LEAST_RANK_FOR_COPIES)
        weights = np.sign(correlation[:, is_kept]) * (sources[:, None] == np.flatnonzero(is_kept))
    else:
        # Pivots keep the best-conditioned columns. Among equals they take the fullest, and then the first.
        counts = table.counts[columns] if table else np.ones(d)
        favour = counts / counts.max() - 1e-6 * np.arange(len(columns)) / len(columns)
        pivots = scipy.linalg.lapack.dpstrf(correlation * np.outer(favour, favour))[1] - 1
        is_kept = np.isin(np.arange(len(columns)), pivots[:rank])
        weights = np.linalg.solve(correlation[np.ix_(is_kept, is_kept)], correlation[is_kept]).T
        weights *= np.abs(weights) > 1e-9
    if is_kept.all():
        return None
    lift, anchor, dropped = np.eye(d), likelihood.observed.location.copy(), columns[~is_kept]
    lift[np.ix_(dropped, columns[is_kept])] = weights[~is_kept] * sds[~is_kept, None] / sds[is_kept]
    anchor[columns], kept = part.observed.location, np.setdiff1d(np.arange(d), dropped)
    sources = listed(likelihood, columns[is_kept][weights[~is_kept].any(0)])
    note = f"Collinear columns are worked out: {listed(likelihood, dropped)}, from {sources}."
    return Redundancy(kept, lift[:, kept], anchor, (note,))


def _of_columns(likelihood: Likelihood, kept: np.ndarray) -> Likelihood:
    """Of some columns of one data set, which keep their names."""
    observed, scatter = likelihood.observed, likelihood.scatter[np.ix_(kept, kept)]
    names, sketch, table = (
        [observed.names[k] if observed.names else f"x{k}" for k in kept],
        observed.sketch,
        None,
    )
    if sketch:
        sketch = sketch._replace(rows=sketch.rows[..., kept], head=sketch.head[..., kept])
    if whole := likelihood.incomplete:
        patterns = whole.patterns.take(np.flatnonzero(whole.patterns.seen[:, kept].any(1)))
        rows = np.hstack([patterns.rows[:, kept] * whole.units[kept], patterns.rows[:, whole.dim :]])
        patterns = patterns._replace(rows=rows, seen=patterns.seen[:, kept])
        table = Incomplete(patterns, whole.origin[kept], whole.n, names, whole.is_mean_known, sketch)
        reduced = likelihood_of(table, likelihood.mean)
        return reduced._replace(
            observed=reduced.observed._replace(ordered=observed.ordered, notes=observed.notes)
        )
    observed = observed._replace(
        names=names, location=observed.location[kept], scatter=scatter, sketch=sketch
    )
    return likelihood._replace(scatter=scatter, observed=observed)


def _without_repeats(likelihood: Likelihood) -> Likelihood:
    """Repeats that leave the scatter singular would seem to prove relations among the columns.

    So the rows then count as only so many as are distinct.
    """
    deficiency = None if likelihood.incomplete else next(deficiencies(likelihood), None)
    if deficiency is None or not (rank := rank_of_repeated_rows(likelihood, deficiency)):
        return likelihood
    observed, scatter, n = (
        likelihood.observed,
        likelihood.scatter * (rank / likelihood.n),
        np.array(float(rank)),
    )
    distinct = rank + observed.terms * (not observed.is_mean_known)
    note = f"Some rows are repeats, and the others are too few to span the columns, so only {distinct} count."
    observed = observed._replace(scatter=scatter, df=n, notes=(*observed.notes, note))
    return likelihood._replace(scatter=scatter, n=n, observed=observed)
