"""Setting aside what adds nothing to a table: constant and collinear columns, and repeats of too few rows."""

from typing import NamedTuple

import numpy as np
import scipy

from .._data.cells import kept_names
from .._data.incomplete import Incomplete
from .._data.pile import Patterns, runs_of
from .._data.regression import least_squares
from .._data.sketch import Sketch
from .._linalg import diagonal, standardise
from .degeneracy import collinear_part, deficiencies, listed, rank_of_redundant_rows
from .gaussian import Likelihood, likelihood_of

_LEAST_RANK_FOR_COPIES = 3  # with fewer rows, columns are in proportion by chance
_SLIGHT = 1e-9  # of a weight in a relation, in standard units; less is rounding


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
        _refuse_sums_over_gaps(likelihood, found)
        likelihood = _of_columns(likelihood, found)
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
    if rank > part.n - 1 or rank_of_redundant_rows(part, deficiency):  # the rows are too few to show more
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
        weights *= np.abs(weights) > _SLIGHT
    for k in np.flatnonzero(~is_kept) if table else ():  # it may hold only where other columns are seen
        own = np.append(columns[is_kept][weights[k] != 0], columns[k])
        if len(own) == 1 or next(deficiencies(likelihood.complete_rows(own)), None) is None:
            weights[k] = np.nan
    is_dropped = ~is_kept & ~np.isnan(weights).any(1)
    if not is_dropped.any():
        return None
    lift, anchor, dropped = np.eye(d), likelihood.observed.location.copy(), columns[is_dropped]
    lift[np.ix_(dropped, columns[is_kept])] = weights[is_dropped] * sds[is_dropped, None] / sds[is_kept]
    anchor[columns], kept = part.observed.location, np.setdiff1d(np.arange(d), dropped)
    sources = listed(likelihood, columns[is_kept][weights[is_dropped].any(0)])
    note = f"Collinear columns are worked out: {listed(likelihood, dropped)}, from {sources}."
    return Redundancy(kept, lift[:, kept], anchor, (note,))


def _refuse_sums_over_gaps(likelihood: Likelihood, redundancy: Redundancy) -> None:
    """Spreadsheets and pandas skip the gaps in a sum, which would seem to prove that they hold zeros."""
    if not likelihood.incomplete or (sketch := likelihood.observed.sketch) is None:
        return
    rows, units = (sketch.measured or sketch).rows, likelihood.sample_sds()
    sources = _filled(rows, redundancy, units) - redundancy.anchor[redundancy.kept]
    implied = (redundancy.anchor + np.nan_to_num(sources) @ redundancy.lift.T) / units
    is_implied = np.isnan(rows) & ~(np.isnan(sources) @ (redundancy.lift.T != 0))
    is_zero = np.abs(implied) < 1e-6
    is_skipped = is_implied.any(0) & is_zero.all(0, where=is_implied) & ~(rows == 0).any(0)
    if is_skipped.any():
        raise ValueError(
            "one column of the data is a sum that seems to have counted the missing cells of column "
            f"{listed(likelihood, np.flatnonzero(is_skipped)[:1])} as zeros. Drop the sum, or leave it "
            "missing where a part is"
        )


def _of_columns(likelihood: Likelihood, redundancy: Redundancy) -> Likelihood:
    """Of the kept columns of one data set. Their gaps are filled where the others' cells fix them."""
    observed, whole, kept = likelihood.observed, likelihood.incomplete, redundancy.kept
    names = kept_names(observed.names, kept)
    sketch = observed.sketch and _sketch_of_columns(observed.sketch, redundancy, likelihood.sample_sds())
    if whole is None:
        scatter = likelihood.scatter[np.ix_(kept, kept)]
        location = observed.location[kept]
        observed = observed._replace(names=names, location=location, scatter=scatter, sketch=sketch)
        return likelihood._replace(scatter=scatter, observed=observed)
    patterns, level, unused = _patterns_of_columns(whole, redundancy)
    table = Incomplete(patterns, level, whole.n, names, whole.is_mean_known, sketch)
    reduced, notes = likelihood_of(table, likelihood.mean), observed.notes
    if unused:
        notes += (
            f"In {unused:,g} rows, a column that is worked out has a value while several of those that it "
            "follows from have none. That value is not used.",
        )
    return reduced._replace(observed=reduced.observed._replace(ordered=observed.ordered, notes=notes))


def _patterns_of_columns(table: Incomplete, redundancy: Redundancy) -> tuple[Patterns, np.ndarray, float]:
    """As `Incomplete` takes them, their level, and how many rows had more to say."""
    patterns, (kept, lift, _, _) = table.patterns, redundancy
    (values, terms), seen = np.hsplit(patterns.rows, [table.dim]), patterns.seen.repeat(patterns.lengths, 0)
    values = np.where(seen, values + terms @ table.coefficients / table.units, np.nan)
    lift = lift * table.units[kept] / table.units[:, None]
    # Each column has its own level, so the relations hold only once a constant, or the terms, are taken off.
    for column in np.setdiff1d(np.arange(table.dim), kept):
        sources = np.flatnonzero(lift[column])
        misfits = values[:, column] - values[:, kept[sources]] @ lift[column, sources]
        has_all = ~np.isnan(misfits)
        for own in (terms[:, :1], terms) if sources.size and not table.is_mean_known else ():
            fitted = own @ least_squares(own[has_all], misfits[has_all])[0]
            values[:, column] -= fitted
            misfits -= fitted
    values, is_unused = _deduced(values, kept, lift)
    seen, lasts = ~np.isnan(values), patterns.stops - 1
    rows = np.hstack([np.where(seen, values * table.units[kept], 0), terms])
    reduced = patterns._replace(rows=rows, seen=seen[lasts]).take(np.flatnonzero(seen[lasts].any(1)))
    return reduced, (table.origin - table.coefficients[0])[kept], patterns.sizes @ is_unused[lasts]


def _sketch_of_columns(sketch: Sketch, redundancy: Redundancy, units: np.ndarray) -> Sketch:
    return sketch._replace(
        rows=_filled(sketch.rows, redundancy, units),
        head=_filled(sketch.head, redundancy, units),
        measured=sketch.measured and _sketch_of_columns(sketch.measured, redundancy, units),
    )


def _filled(rows: np.ndarray, redundancy: Redundancy, units: np.ndarray) -> np.ndarray:
    """The kept columns of rows of data."""
    kept, lift, anchor, _ = redundancy
    if not np.isnan(own := rows[:, kept]).any():
        return own
    deduced, _ = _deduced((rows - anchor) / units, kept, lift * units[kept] / units[:, None])
    return np.where(np.isnan(own), anchor[kept] + deduced * units[kept], own)


def _deduced(values: np.ndarray, kept: np.ndarray, lift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kept columns of rows that are `lift` times those, and whether each row says more than they hold."""
    out, is_unused = values[:, kept], np.zeros(len(values), bool)
    others = np.setdiff1d(np.flatnonzero(lift.any(1)), kept)
    if not (sources := np.flatnonzero(lift[others].any(0))).size:
        return out, is_unused
    columns = np.append(kept[sources], others)
    order, starts = runs_of(is_missing := np.isnan(values[:, columns]))
    for rows in np.split(order, starts[1:]):
        seen = columns[~is_missing[rows[0]]]
        inverse = np.linalg.pinv(known := lift[np.ix_(seen, sources)], rtol=_SLIGHT)
        shares = (inverse @ known).diagonal()  # of each source, that the row's cells fix
        is_new = (shares > 1 - _SLIGHT) & is_missing[rows[0], : len(sources)]
        out[np.ix_(rows, sources[is_new])] = values[np.ix_(rows, seen)] @ inverse[is_new].T
        is_unused[rows] = shares[shares <= 1 - _SLIGHT].sum() > 0.5
    return out, is_unused


def _without_repeats(likelihood: Likelihood) -> Likelihood:
    """Redundant rows that leave the scatter singular would seem to prove relations among the columns.

    So the rows then count as only so many as are independent.
    """
    deficiency = None if likelihood.incomplete else next(deficiencies(likelihood), None)
    if deficiency is None or not (rank := rank_of_redundant_rows(likelihood, deficiency)):
        return likelihood
    observed, n, share = likelihood.observed, np.array(float(rank)), rank / likelihood.n
    assert observed.sketch is not None
    distinct = rank + observed.terms * (not observed.is_mean_known)
    note = f"The rows span too few dimensions, as when some repeat others, so only {distinct} count."
    observed = observed._replace(
        mean_precision=observed.mean_precision * share,
        scatter=likelihood.scatter * share,
        df=n,
        notes=(*observed.notes, note),
        sketch=observed.sketch._replace(counts=observed.sketch.counts * share),
    )
    return likelihood._replace(scatter=observed.scatter, n=n, observed=observed)
