"""Rows that share a value or obey a relation, onto which a Student's t fit could collapse.

Let m of n rows lie in a plane that lacks q of the d dimensions. Shrinking those q by a factor e gains
e^(-m q / 2) from them, and costs only e^((n - m)(df + d - q) / 2) from the others. So the fit keeps about

    1 - pull / (df + d - q),    pull = m q / (n - m),

of their variance. Where that is negative the likelihood is unbounded (Kent and Tyler 1991), and most
priors leave no posterior. Rows that it takes to fix the plane do not count in m.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from .._data import column_list

LEAST_DF = 1.0
_KEPT_AT_LEAST_DF = 0.25
_ROWS_IN_SEARCH = 2000
_ROUNDS = 20
_FLAT = 1e-9  # a plane's thickness, in typical deviations


class Tie(NamedTuple):
    columns: np.ndarray
    is_relation: bool  # and not one value for each column
    inside: int  # rows
    outside: int
    pull: float
    spare: float  # d - q, on average over the observed cells of the rows outside

    def kept(self, df: float) -> float:
        """The share of their variance that a fit with this df leaves."""
        return 1 - self.pull / (df + self.spare)

    def precision_order(self, df: float) -> float:
        """The precision has only the moments below it."""
        return self.outside * (df + self.spare - self.pull) / 2

    def text(self, names: list[str] | None) -> str:
        labels = column_list(names, self.columns)
        shared = "obey one linear relation" if self.is_relation else "have the same values"
        is_one = self.columns.size <= 1
        claim = f"column {labels} has the same value" if is_one else f"columns {labels} {shared}"
        return f"{claim} in {self.inside:,} of {self.inside + self.outside:,} rows"


def least_df(ties: list[Tie]) -> float:
    """Safely above any collapse."""
    return max([LEAST_DF, *(tie.pull / (1 - _KEPT_AT_LEAST_DF) - tie.spare for tie in ties)])


def ties_in(scores: np.ndarray, is_mean_known: bool) -> list[Tie]:
    """Of rows in typical deviations, with NaN in gaps. A plane that holds them all is left to the prior."""
    is_seen = ~np.isnan(scores)
    varied = np.flatnonzero((is_seen & (scores != 0)).any(0))
    if not varied.size:
        return []
    planes = (
        *_shared_values(scores[:, varied], is_mean_known),
        *_relations(scores[:, varied], is_mean_known),
    )
    ties, seen = [], is_seen.sum(1)
    for plane in planes:
        is_outside, is_inside = plane.is_outside, ~plane.is_outside & (plane.ranks > 0)
        if is_outside.any() and (surplus := plane.ranks[is_inside].sum() - plane.freedom) > 0:
            inside, outside = is_inside.sum(), is_outside.sum()
            spare = (seen - plane.ranks)[is_outside].mean()
            ties.append(
                Tie(varied[plane.columns], plane.is_relation, inside, outside, surplus / outside, spare)
            )
    return ties


class _Plane(NamedTuple):
    columns: np.ndarray
    is_relation: bool
    is_outside: np.ndarray  # of each row
    ranks: np.ndarray  # q, among each row's observed cells
    freedom: int  # the numbers that it takes to fix the plane


def _shared_values(scores: np.ndarray, is_mean_known: bool) -> Iterator[_Plane]:
    """Each column's commonest value, those of the most tied columns together, and the commonest row."""
    (n, d), is_seen = scores.shape, ~np.isnan(scores)
    modes = np.zeros(d) if is_mean_known else _commonest(scores)
    is_off, counts = is_seen & (scores != modes), (scores == modes).sum(0)
    tied = np.argsort(-counts, kind="stable")[: (counts > (not is_mean_known)).sum()]
    is_outside, ranks = np.zeros(n, bool), np.zeros(n, int)
    for count, column in enumerate(tied, 1):
        yield _Plane(np.array([column]), False, is_off[:, column], 1 * is_seen[:, column], not is_mean_known)
        is_outside, ranks = is_outside | is_off[:, column], ranks + is_seen[:, column]
        if count > 1 and (~is_outside).sum() > (not is_mean_known):
            yield _Plane(np.sort(tied[:count]), False, is_outside, ranks, count * (not is_mean_known))
    if tied.size and not is_mean_known:
        rows = np.ascontiguousarray(np.nan_to_num(scores[is_seen.any(1)], nan=np.inf) + 0.0)
        _, firsts, repeats = np.unique(rows.view(f"V{8 * d}"), return_index=True, return_counts=True)
        columns = np.flatnonzero((row := rows[firsts[repeats.argmax()]]) < np.inf)
        is_outside = (is_seen & (scores != row))[:, columns].any(1)
        yield _Plane(columns, False, is_outside, is_seen[:, columns].sum(1), columns.size)


def _commonest(scores: np.ndarray) -> np.ndarray:
    ordered, places = np.sort(scores, 0), np.arange(len(scores))[:, None]
    is_first = np.vstack([np.ones(scores.shape[1], bool), ordered[1:] != ordered[:-1]])
    repeats = places - np.maximum.accumulate(is_first * places)
    return ordered[repeats.argmax(0), range(scores.shape[1])]


def _relations(scores: np.ndarray, is_mean_known: bool) -> Iterator[_Plane]:
    """Let a fit to the complete rows collapse if it will, and see whether the rows nearest to it are flat."""
    d, is_seen = scores.shape[1], ~np.isnan(scores)
    rows = scores[is_seen.all(1)]
    if d == 1 or len(rows) < 2 * d + 2:
        return
    if len(rows) > (most := max(_ROWS_IN_SEARCH, 8 * d)):  # not by a stride, which could match a period
        rows = rows[np.random.default_rng(0).choice(len(rows), most, replace=False)]
    distances = (rows**2).sum(1)
    for _ in range(_ROUNDS):
        weights = 1 / (LEAST_DF + distances)
        weights /= weights.mean()
        distances = squared_distances(rows - (0 if is_mean_known else weights @ rows / len(rows)), weights)
    order = np.argsort(distances)
    for count in sorted({max(d + 2, len(rows) // parts) for parts in (2, 8)}):
        nearest = rows[order[:count]]
        centre = np.zeros(d) if is_mean_known else nearest.mean(0)
        _, values, vectors = np.linalg.svd(nearest - centre, full_matrices=False)
        if (normals := vectors[values < _FLAT * np.sqrt(count)]).size:
            columns, rank = np.flatnonzero(np.abs(normals).max(0) > 1e3 * _FLAT), len(normals)
            offsets = (scores - centre)[:, columns] @ normals[:, columns].T
            is_outside, ranks = np.abs(offsets).max(1) > 100 * _FLAT, rank * is_seen[:, columns].all(1)
            freedom = rank * (columns.size - rank + (not is_mean_known))
            yield _Plane(columns, columns.size > rank, is_outside, ranks, freedom)


def squared_distances(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Mahalanobis's, under the mean of the rows' weighted products, which may be singular."""
    scale = residuals.T * weights @ residuals / len(weights)
    scale += 1e-12 * (scale.trace() + 1) * np.eye(len(scale))
    whitener = scipy.linalg.lapack.dtrtri(np.linalg.cholesky(scale, upper=True))[0]
    return np.square(residuals @ whitener).sum(1)
