"""For each pair of columns, the partial correlation that tests whether they are linked given the others.

A pair without a link is independent given any set that holds the neighbours of either column. With many rows
that set is all the other columns. With few, it is the best predictors of the two, chosen generously: a
neighbour misleads only if both choices miss it (Belloni, Chernozhukov and Hansen's double selection).
"""

from typing import NamedTuple

import numpy as np

from .._linalg import outer, upper_factor

ROWS_FOR_EACH_COLUMN = 4  # to condition on them all
_ROWS_FOR_EACH_SPARE, _MOST_SPARES = 10, 24  # predictors that are taken even if they seem to add nothing
_MOST_PREDICTORS = 64
_COST_OF_CHOICE = 1.3  # degrees of freedom for a chosen column; at 1 the scores spread slightly too far
_FEWEST_SOLVED = 20_000
_EXPLAINED = 1e-10  # what is left of a variance that other columns fix
_FLOATS_AT_ONCE = 2**22


class Partials(NamedTuple):
    """The first three have an entry for each pair, in the order of `np.triu_indices`."""

    correlations: np.ndarray
    costs: np.ndarray  # the degrees of freedom that each spends on the columns that are given
    explained: np.ndarray  # the marginal correlation that those columns alone would bring about
    filters: np.ndarray  # (d, d): row i turns a standardised row into the residual of column i


def partials_of(correlation: np.ndarray, n: float) -> Partials:
    """From a sample's correlation matrix, with n degrees of freedom. A constant column is all 0."""
    d, pairs = len(correlation), np.triu_indices(len(correlation), 1)
    factor = upper_factor(correlation) if n >= ROWS_FOR_EACH_COLUMN * (d - 2) else None
    if factor is not None and factor.diagonal().min() ** 2 > _EXPLAINED:
        precision = np.linalg.inv(correlation)
        variances = 1 / precision.diagonal()
        partial = -(precision * np.sqrt(outer(variances)))[pairs]
        direct = partial * np.sqrt(outer(variances)[pairs]) / (1 - partial**2)
        costs = np.full(partial.size, d - 2)
        return Partials(partial, costs, correlation[pairs] - direct, precision * variances[:, None])

    chosen, filters = _predictors(correlation, n, np.arange(d), np.arange(d)), np.eye(d)
    for target, predictors in enumerate(chosen):
        used = predictors[predictors < d]
        filters[target, used] = -np.linalg.solve(correlation[np.ix_(used, used)], correlation[used, target])
    residual = filters @ correlation @ filters.T
    sizes, sds = (chosen < d).sum(1), np.sqrt(residual.diagonal().clip(_EXPLAINED))
    direct, given = residual[pairs], sizes[pairs[0]] + sizes[pairs[1]]
    partial = direct / outer(sds)[pairs]
    # That is close enough for the many pairs of a wide table that are nowhere near being listed.
    is_chosen = ((filters != 0) | (filters != 0).T)[pairs]
    solved = np.argsort(-np.abs(partial) - is_chosen)[: max(_FEWEST_SOLVED, 2 * is_chosen.sum())]
    for part in np.array_split(solved, 1 + solved.size * (2 * sizes.max()) ** 2 // _FLOATS_AT_ONCE):
        ends = np.column_stack([pairs[0][part], pairs[1][part]])
        others, is_used = chosen[ends], filters[ends, ends[:, ::-1]] != 0
        # Predictors that came after the partner were chosen to make it look better.
        others[is_used] = _predictors(correlation, n, ends[is_used], ends[:, ::-1][is_used])
        partial[part], given[part], direct[part] = _given_both(
            correlation, ends, np.hstack([others[:, 0], others[:, 1]])
        )
    return Partials(partial, np.minimum(_COST_OF_CHOICE * given, d - 2), correlation[pairs] - direct, filters)


def _predictors(correlation: np.ndarray, n: float, targets: np.ndarray, banned: np.ndarray) -> np.ndarray:
    """Of each target, by forward selection among the columns but one; padded with d."""
    d = len(correlation)
    spares = min(max(1, n // _ROWS_FOR_EACH_SPARE), _MOST_SPARES)
    most = int(min(n // ROWS_FOR_EACH_COLUMN, d - 1, _MOST_PREDICTORS))
    chosen = np.full((len(targets), most), d)
    for part in np.array_split(np.arange(len(targets)), 1 + chosen.size * d // _FLOATS_AT_ONCE):
        own, target = np.arange(len(part)), targets[part]
        # Each target has a Cholesky factorisation of its own, whose pivots are its predictors.
        rows, covariances = np.zeros((len(own), most, d)), correlation[target]
        variances, is_open = np.tile(correlation.diagonal(), (len(own), 1)), np.ones(len(own), bool)
        for step in range(most):
            gains = covariances**2 / np.where(variances > _EXPLAINED, variances, np.inf)
            gains[own, target] = gains[own, banned[part]] = 0
            best, left = gains.argmax(1), variances[own, target]
            least = 0 if step < spares else 2 * np.log(d) / (n - step)
            is_open &= (gains[own, best] > least * left) & (left > _EXPLAINED)
            if not is_open.any():
                break
            row = correlation[best] - (rows[own, None, :step, best] @ rows[:, :step])[:, 0]
            rows[:, step] = row = row * (is_open / np.sqrt(variances[own, best].clip(_EXPLAINED)))[:, None]
            covariances -= row * row[own, target, None]
            variances -= row**2
            chosen[part[is_open], step] = best[is_open]
    return chosen


def _given_both(correlation: np.ndarray, ends: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, ...]:
    """Of each pair, given the predictors of both: the correlation, their number, and the covariance."""
    d, others = len(correlation), np.sort(others)
    others = np.sort(np.where(np.diff(others, prepend=-1) > 0, others, d))
    is_used = (others := others[:, (others < d).any(0)]) < d
    columns, is_used = np.hstack([others % d, ends]), np.hstack([is_used, np.ones(ends.shape, bool)])
    blocks = correlation[columns[:, :, None], columns[:, None, :]] * outer(is_used)
    blocks += _EXPLAINED / 100 * np.eye(columns.shape[1])
    (first, _), (shared, rest) = np.moveaxis(np.linalg.cholesky(blocks)[:, -2:, -2:], 0, -1)
    last = np.hypot(shared, rest)
    is_free = np.minimum(first, last) ** 2 > _EXPLAINED
    return is_free * shared / last, is_used.sum(1) - 2, first * shared
