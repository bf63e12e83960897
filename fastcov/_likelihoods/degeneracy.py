"""Finding and naming the constant and collinear columns that some methods cannot cope with."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import _checks as checks
from .._data import column_list
from .._linalg import diagonal, standardise, upper_factor
from .gaussian import Likelihood
from .mean import FlatMean

# An eigenvalue of the correlation matrix this far below the largest is rounding error.
_RANK_TOLERANCE = 1e-13
_MOST_REPEATS = 3  # of each row on average, as in a resample
_MOST_CODES = 3  # distinct values, in a column that codes a category


class Deficiency(NamedTuple):
    """A data set whose scatter is singular."""

    item: tuple[int, ...]
    nullity: int
    columns: np.ndarray  # those that take part in a linear relation
    correlation: np.ndarray


def listed(likelihood: Likelihood, columns: np.ndarray) -> str:
    return column_list(likelihood.observed.names, columns)


def _proper_prior(likelihood: Likelihood) -> str:
    return f"use {'fit' if likelihood.observed.n_missing else 'conjugate'}(data, InverseWishart(df, scale))"


def require_rows(likelihood: Likelihood, more_than: float, method: str, advice: str) -> None:
    if (is_short := likelihood.n <= more_than).any():
        item, is_flat = checks.first_index(is_short), isinstance(likelihood.mean, FlatMean)
        rows = likelihood.observed.mean_precision[item] if is_flat else likelihood.n[item]
        needed = more_than + is_flat * likelihood.observed.terms
        kind = " with a value" * bool(likelihood.observed.n_missing)
        raise ValueError(
            f"too few rows: {method} needs n > {needed:g} for d = {likelihood.dim}, but the data"
            f"{checks.batch_item(item)} have n = {rows:g}{kind}; {advice}"
        )


def refuse_constant_columns(likelihood: Likelihood, method: str) -> None:
    is_constant = (diagonal(likelihood.scatter) == 0) & (likelihood.n[..., None] > 0)
    if is_constant.any():
        item = checks.first_index(is_constant)[:-1]
        columns = np.flatnonzero(is_constant[item])
        subject = "column" if columns.size == 1 else "each of columns"
        raise ValueError(
            f"{subject} {listed(likelihood, columns)} of the data{checks.batch_item(item)} is "
            f"constant{' or has one value' if likelihood.incomplete else ''}, and {method} cannot estimate a "
            f"variance of zero; drop it, or {_proper_prior(likelihood)}"
        )


def deficiencies(likelihood: Likelihood) -> Iterator[Deficiency]:
    """Judged by eigenvalues, since the Cholesky factorisation of a singular matrix often succeeds."""
    correlations, margin = standardise(likelihood.scatter)[1], 10 * _RANK_TOLERANCE * likelihood.dim
    # The smallest eigenvalue of a correlation matrix is at least det / e, which clears most data cheaply.
    is_suspect = (np.linalg.det(correlations) < margin) & (likelihood.n > 0)
    for item in map(tuple, np.argwhere(is_suspect).tolist()):
        if upper_factor(correlations[item] - margin * np.eye(likelihood.dim)) is not None:
            continue
        values, vectors = np.linalg.eigh(correlations[item])
        null_space = vectors[:, values <= _RANK_TOLERANCE * values[-1]]
        if null_space.size:
            columns = np.flatnonzero((null_space**2).sum(1) > 1e-10)
            yield Deficiency(item, null_space.shape[1], columns, correlations[item])


def rank_of_redundant_rows(likelihood: Likelihood, deficiency: Deficiency) -> int:
    """The scatter's rank if it is low because some rows repeat or follow from others, and else 0.

    With fewer distinct rows than columns, that takes fewer relations than collinear columns would. But many
    repeats of a few codes do show a relation, as among the indicators of a category.
    """
    observed, d, n = likelihood.observed, likelihood.dim, likelihood.n[deficiency.item]
    if n < (rank := d - deficiency.nullity) + 1:
        return 0
    if n < d or observed.sketch is None:
        return rank * bool(n < d)
    rows = observed.sketch.item(deficiency.item[0] if deficiency.item else 0).rows
    enough_rows = d + observed.terms * (not observed.is_mean_known)
    most_values = 1 + np.count_nonzero(np.diff(np.sort(rows, 0), axis=0), 0).max()
    if most_values >= enough_rows or (most_values <= _MOST_CODES and n >= _MOST_REPEATS * (rank + 1)):
        return 0
    return rank * (len(np.unique(rows, axis=0)) < enough_rows)


def _refuse_redundant_rows(likelihood: Likelihood, deficiency: Deficiency, method: str) -> None:
    if rank := rank_of_redundant_rows(likelihood, deficiency):
        raise ValueError(
            f"some rows of the data{checks.batch_item(deficiency.item)} repeat or follow from others, which "
            f"span only {rank} of the {likelihood.dim} dimensions, so {method} has no usable posterior; drop "
            "those rows, or use fit(data)"
        )


def collinear_error(
    likelihood: Likelihood, item: tuple[int, ...], columns: np.ndarray, consequence: str
) -> ValueError:
    return ValueError(
        f"columns {listed(likelihood, columns)} of the data{checks.batch_item(item)} are collinear "
        "(one duplicates or is a linear combination of others), so the scatter matrix is singular and "
        f"{consequence}; drop the redundant columns, or {_proper_prior(likelihood)}"
    )


def require_full_rank(likelihood: Likelihood, method: str) -> None:
    advice = "use fit(data) or empirical_bayes(data), which work with fewer rows than columns"
    if likelihood.observed.n_missing:
        likelihood, advice = likelihood.complete_rows(), "use fit(data), which needs no complete rows"
        method = f"{method}, counting complete rows only,"
    require_rows(likelihood, likelihood.dim - 1, method, advice)
    refuse_constant_columns(likelihood, method)
    for deficiency in deficiencies(likelihood):
        _refuse_redundant_rows(likelihood, deficiency, method)
        raise collinear_error(likelihood, deficiency.item, deficiency.columns, f"{method} has no posterior")


def require_proper_posterior(likelihood: Likelihood, weight: float, method: str) -> None:
    """Under a hierarchical prior, the evidence is infinite if s columns obey q relations with

    s weight <= q (weight + n - 1).

    Short of that, an exact relation that the rows are enough to show still makes the precision meaningless.
    """
    if likelihood.incomplete:
        if found := collinear_part(likelihood):
            raise collinear_error(likelihood, (), found[0], f"{method} has no usable posterior")
        return
    for deficiency in deficiencies(likelihood):
        item, nullity, columns, correlation = deficiency
        n = likelihood.n[item]
        # With few rows every column is in some relation, which could hide a group of copies.
        is_copy = np.abs(correlation) > 1 - 1e-13
        copies = np.flatnonzero(is_copy[is_copy.sum(1).argmax()])
        for group, relations in (copies, copies.size - 1), (columns, nullity):
            if n >= likelihood.dim or group.size * weight <= relations * (weight + n - 1):
                if (group := columns if n >= likelihood.dim else group) is columns:
                    _refuse_redundant_rows(likelihood, deficiency, method)
                raise collinear_error(likelihood, item, group, f"{method} has no usable posterior")


def collinear_part(likelihood: Likelihood) -> tuple[np.ndarray, Likelihood] | None:
    """In a table with gaps, columns that are collinear in every row that has them all; and those rows."""
    table = likelihood.incomplete
    assert table is not None
    closeness = np.nan_to_num(np.abs(table.pair_correlations())) * (table.overlaps > table.dim + 1)
    closest_pair = np.unique(checks.first_index(np.triu(closeness, 1)))
    for columns in np.arange(likelihood.dim), closest_pair:  # a pair has far more complete rows
        for is_confirmation in False, True:
            part = likelihood.complete_rows(columns)
            deficiency = next(deficiencies(part), None) if part.n > likelihood.dim else None
            if deficiency is None:
                break
            if is_confirmation:
                return columns, part
            columns = columns[deficiency.columns]
    return None
