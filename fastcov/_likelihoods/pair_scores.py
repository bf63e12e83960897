"""A score for each partial correlation that is standard normal if it is zero, on rows as they really are.

For complete, independent Gaussian rows it is that of the exact t-test. Gaps, heavy tails and time order each
add to a partial correlation's variance, and the score shrinks by as much.
"""

from typing import NamedTuple

import numpy as np
import scipy

from .._data.incomplete import Incomplete
from .._data.sketch import Sketch, Standardised
from .._linalg import outer, standardise
from .dependence import level_correlations
from .gaussian import Observed
from .independence import ROWS_FOR_EACH_COLUMN, Partials, partials_of
from .order import FEWEST_ROWS, order_of
from .residuals import Whitener

_NOT_GAUSSIAN = 2.0, 4.0  # standard errors of a kurtosis: from no allowance for the tails to all of it
_SOAKING = 4.0  # as simulations of autoregressive rows ask
_MOST_PATTERNS = 4096
_FLOATS_AT_ONCE = 2**22


class PairScores(NamedTuple):
    """In the order of `np.triu_indices`."""

    scores: np.ndarray
    hints: np.ndarray  # the score of the correlation that the other columns explain, independent of a null's
    allowances: list[str]  # what the variances were raised for


def pair_scores(observed: Observed, least_inflation: float) -> PairScores:
    """Of one data set. The variances are at least so many times those of Gaussian rows."""
    n, (roots, correlation) = float(observed.df), standardise(observed.scatter)
    pairs = np.triu_indices(len(roots), 1)
    counts, inflation = np.full(pairs[0].size, n), np.ones(pairs[0].size)
    allowances: list[str] = []
    if not counts.size or n < 2:
        return PairScores(0 * counts, 0 * counts, allowances)
    if observed.incomplete:
        counts *= _shares_after_gaps(observed.incomplete, correlation, n)[pairs]
        allowances.append("missing cells")
    partials = partials_of(correlation, float(np.median(counts)) if observed.incomplete else n)
    if observed.sketch and len((sketch := observed.sketch.item(0)).rows) >= FEWEST_ROWS:
        rows = _Residuals(sketch, observed.location, roots / np.sqrt(n), correlation, partials.filters)
        inflation = rows.of_tails(partials)
        allowances += ["heavy tails"] * bool(np.median(inflation) > 1.05)
        if series := order_of(sketch, observed.ordered).series:
            # A run is the first rows, or rows spread over a long table.
            strides = [
                sketch.length / len(run.values) if place or len(run.values) != len(sketch.head) else 1
                for place, run in enumerate(series)
            ]
            inflation *= rows.of_order(series, strides, partials.costs / n)
            allowances.append("time order")
    inflation *= least_inflation
    r, dfs = partials.correlations.clip(-1 + 1e-15, 1 - 1e-15), counts - partials.costs - 1
    t = np.abs(r) * np.sqrt(dfs.clip(0) / (1 - r * r) / inflation)
    scores = -np.sign(r) * scipy.special.ndtri(scipy.special.stdtr(dfs.clip(0.5), -t).clip(1e-300))
    return PairScores(scores, partials.explained * np.sqrt(counts / inflation), allowances)


def _ridged(correlation: np.ndarray, n: float) -> np.ndarray:
    """Enough to regress a column on all the others, however few the rows."""
    d = len(correlation)
    ridge = max(d / n - 1 / ROWS_FOR_EACH_COLUMN, 1e-10)
    return correlation + ridge * np.eye(d)


def _shares_after_gaps(table: Incomplete, correlation: np.ndarray, n: float) -> np.ndarray:
    """What the rows are worth for each pair, (d, d), as a share of their number.

    A row must have both columns. Lacking their predictors, it shows only a share s of a column's precision.
    As is exact for monotone gaps, the slice of the precision at height t then rests on the rows with s > t.
    """
    d, seen, sizes = table.dim, table.patterns.seen, table.patterns.sizes
    if len(sizes) > _MOST_PATTERNS:
        picks = sizes.cumsum().searchsorted((np.arange(_MOST_PATTERNS) + 0.5) * sizes.sum() / _MOST_PATTERNS)
        seen, sizes = seen[picks], np.full(_MOST_PATTERNS, sizes.sum() / _MOST_PATTERNS)
    precision = standardise(np.linalg.inv(_ridged(correlation, n)))[1]
    shown, gaps = np.ones(seen.shape), (~seen).sum(1)
    for count in np.unique(gaps[gaps > 0]):
        alike = np.flatnonzero(gaps == count)
        for part in np.array_split(alike, 1 + alike.size * count * d // _FLOATS_AT_ONCE):
            missing = (~seen[part]).nonzero()[1].reshape(-1, count)
            block, links = precision[missing[:, :, None], missing[:, None, :]], precision[missing]
            shown[part] -= (links * np.linalg.solve(block, links)).sum(1)
    shown = shown.clip(0) * seen
    order = np.argsort(-shown, 0)
    heights, supports = np.take_along_axis(shown, order, 0), sizes[order].cumsum(0)
    slices = -np.diff(heights, axis=0, append=0) / heights[0].clip(1e-300)
    # Scattered gaps leave few rows that lack nothing, but the others share the work.
    supports = np.maximum(supports, np.where(table.overlaps > 0, table.overlaps, np.inf).min(0))
    losses = (table.counts * (slices / supports).sum(0)).clip(1)
    return table.overlaps / table.patterns.sizes.sum() / outer(losses)


class _Residuals:
    """What is left of each column after its predictors, in rows that stand for the table."""

    def __init__(
        self,
        sketch: Sketch,
        centre: np.ndarray,
        units: np.ndarray,
        correlation: np.ndarray,
        filters: np.ndarray,
    ) -> None:
        self._units, self._filters, n = np.where(units > 0, units, 1.0), filters, sketch.counts.sum()
        self._correlation, self._n = correlation, n
        self._whitener = Whitener.of(_ridged(correlation, n), np.arange(len(units)))
        self._rows = Standardised.of(sketch.rows, sketch.counts, centre, self._units)

    def _of(self, rows: Standardised) -> np.ndarray:
        """With a variance of 1, and 0 in each gap."""
        values = self._whitener.completed(rows.values * (rows.units / self._units), rows.seen)[0]
        values = values @ self._filters.T * rows.seen / np.sqrt(1 - self._leverages(values).clip(0, 0.99))
        variances = rows.counts @ values**2 / (rows.counts @ rows.seen).clip(1e-300)
        return values / np.sqrt(np.where(variances > 1e-20, variances, np.inf))

    def _leverages(self, values: np.ndarray) -> np.ndarray:
        """Of each row in each column's regression. A far row pulls the fit to itself, and hides its sway."""
        correlation, filters = self._correlation, self._filters
        if filters.all():
            solved = np.linalg.solve(correlation + 1e-12 * np.eye(len(filters)), values.T).T
            whole = (values * solved).sum(1, keepdims=True)
            return (whole - (values @ filters.T) ** 2 / (filters * correlation).sum(1).clip(1e-12)) / self._n
        leverages = np.zeros(values.shape)
        for target, weights in enumerate(filters):
            used = np.setdiff1d(np.flatnonzero(weights), target)
            own = values[:, used]
            leverages[:, target] = (own @ np.linalg.inv(correlation[np.ix_(used, used)]) * own).sum(1)
        return leverages / self._n

    def of_tails(self, partials: Partials) -> np.ndarray:
        """The mean square of each pair's products, as far as the rows show that they are not Gaussian.

        It is the products' variance if their signs are random, however heavy the tails. Using it on Gaussian
        rows would only lose edges.
        """
        values, seen, counts = self._of(self._rows), self._rows.seen, self._rows.counts
        pairs, squares = np.triu_indices(values.shape[1], 1), values**2
        overlaps = ((seen.T * counts) @ seen).clip(1)
        c, even, odd = (
            (a.T * counts) @ b / overlaps
            for a, b in [(values, values), (squares, squares), (squares * values, values)]
        )
        c, own = c[pairs].clip(-0.999999, 0.999999), even.diagonal()
        # The test's residuals are e + a f and f + a e, where a gives them its correlation.
        a = np.tanh((np.arctanh(partials.correlations.clip(-0.999999, 0.999999)) - np.arctanh(c)) / 2)
        squared = (
            even[pairs] * (1 + 4 * a**2 + a**4)
            + 2 * a * (1 + a**2) * (odd + odd.T)[pairs]
            + a**2 * (own[pairs[0]] + own[pairs[1]])
        ) / (1 + a**2 + 2 * a * c) ** 2
        # Where the sketch is a sample, so many rows would give its sums the same error.
        rows = counts.sum() ** 2 / (counts @ counts.clip(1)) * overlaps.diagonal() / counts.sum()
        of_columns = (own - 3) * np.sqrt(rows / 24)
        shared = (even[pairs] - 1 - 2 * c**2).mean() * np.sqrt(c.size * rows.mean() / 4)
        # With few rows, the predictors can take up an outlier that the columns themselves show.
        seconds, fourths = (counts @ self._rows.values**power / overlaps.diagonal() for power in (2, 4))
        plain = np.median((fourths / seconds.clip(1e-100) ** 2 - 3) * np.sqrt(rows / 24))
        of_all = max(shared, of_columns.mean() * np.sqrt(len(own)), plain)
        evidence = np.maximum(of_all, np.minimum(of_columns[pairs[0]], of_columns[pairs[1]]) - 1)
        return 1 + np.interp(evidence, _NOT_GAUSSIAN, (0, 1)) * (squared.clip(1) - 1)

    def of_order(
        self, series: tuple[Standardised, ...], strides: list[float], spent: np.ndarray
    ) -> np.ndarray:
        """By Bartlett's formula, from runs of rows in time; a share of the rows was `spent` on predictors.

        Those soak up some of the residuals' memory by chance. It is put back as far as the columns have it.
        """
        pairs, factors = np.triu_indices(len(self._units), 1), np.ones((2, spent.size))
        for run, stride in zip(series, strides, strict=True):
            for factor, values in zip(factors, (self._of(run), run.values), strict=True):
                correlations = level_correlations(values.T, 1.0)
                factor += 2 * stride * (correlations @ correlations.T)[pairs].clip(0)
        of_residuals, of_columns = factors
        return np.maximum(
            of_residuals, np.minimum(of_columns, of_residuals * (1 + _SOAKING * spent * of_residuals))
        )
