"""Student's t rows: the table itself, and a rough fit that stands in for it before the priors.

A prior takes its units, its checks and its starts from a Gaussian likelihood. It gets that of the rows drawn
in toward their centre by typical weights, so that no outlier has a say in them.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import scipy

from .. import _checks as checks
from .._data import Table, column_label, refuse_cells, table_of
from .._data.design import Block, Design
from .._data.regression import independent_basis, least_squares
from .._data.scatter import Data, Scatter
from .._data.table import refuse_matrix
from .._kernels.chains.student.tails import LEAST_DF_OF_COVARIANCE
from .gaussian import Statistics, summarise
from .ties import Tie, least_df, squared_distances, ties_in

MOST_CELLS = 2_000_000
_DF_SHAPE, _DF_RATE = 2.0, 0.1  # of the gamma prior on the df's excess over its least value
_FARTHEST = 1e25  # typical deviations; the kernel multiplies four squared distances
_ROUNDS = 8
_MOST_DISTANCES = 512  # that a rough df is fitted to
_EXCESSES = np.geomspace(0.05, 200, 32)

_Rows = TypeVar("_Rows", np.ndarray, Block)


class StudentData(NamedTuple):
    """Arrays lead with the axes of the batch."""

    rows: np.ndarray  # (n, d), with NaN in each gap, and less a rough fit of the groups and covariates
    terms: np.ndarray  # (n, terms - 1) of the mean, which are orthogonal to the first and to each other
    length: int  # of the table; the copies of rows that have weights follow
    is_mean_known: bool
    typical: Statistics
    typical_dfs: np.ndarray
    least_dfs: np.ndarray
    ties: list[list[Tie]]  # of each data set

    def df_priors(self) -> np.ndarray:
        """As the kernel's `DfPrior`, on a last axis."""
        return np.stack(np.broadcast_arrays(self.least_dfs, _DF_SHAPE, _DF_RATE), -1)


def covariance_over_scale(df: np.ndarray | float) -> np.ndarray:
    bounded = np.maximum(df, LEAST_DF_OF_COVARIANCE)
    return bounded / (bounded - 2)


def student_data(data: Data, assume_centered: bool) -> StudentData:
    checks.flag(assume_centered, "assume_centered")
    if isinstance(data, Design):
        return _of_design(data, bool(assume_centered))
    rows, names = _read(data)
    refuse_matrix(table_of(rows))
    batch, is_mean_known = rows.shape[:-2], bool(assume_centered)
    drawn_in, dfs, least_dfs, ties = np.empty(rows.shape), np.empty(batch), np.empty(batch), []
    for item in np.ndindex(batch):
        origin, units, scores = _standardised(rows[item], is_mean_known, names, item)
        ties.append(ties_in(scores, is_mean_known))
        least_dfs[item] = least = least_df(ties[-1])
        centre, weights, dfs[item] = _rough_fit(scores, is_mean_known, least)
        drawn_in[item] = origin + units * (centre + np.sqrt(weights)[:, None] * (scores - centre))
    typical = summarise(Table(names, rows.shape, lambda: iter([drawn_in])), assume_centered)
    n = rows.shape[-2]
    return StudentData(rows, np.zeros((n, 0)), n, is_mean_known, typical, dfs, least_dfs, ties)


def _of_design(design: Design, is_mean_known: bool) -> StudentData:
    """Taking any fit of the terms from the rows leaves the posterior as it is, and a robust one helps it."""
    d, (block, length) = design.dim, _read_design(design)
    rows, names = _read(table_of(block.cells[:, :d])._replace(names=design.names))
    has_value = ~np.isnan(rows).all(1)
    regressors = block.regressors(d, design.group_count)
    regressors = (regressors - regressors[has_value.argmax()]) * has_value[:, None]
    regressors -= has_value[:, None] * regressors[has_value].mean(0)
    terms = regressors @ independent_basis(regressors) * np.sqrt(has_value.sum())
    origin, units, scores = _standardised(rows, is_mean_known, names, ())
    ties = ties_in(scores, is_mean_known)
    # The mean can pass through one row for each term.
    least = max(least_df(ties), 2 * d * terms.shape[1] / max(1, has_value.sum() - terms.shape[1] - 1))
    if terms.size:
        rows = origin + units * _without_terms(scores, terms)
        origin, units, scores = _standardised(rows, is_mean_known, names, ())
    centre, weights, df = _rough_fit(scores, is_mean_known, least)
    drawn_in = origin + units * (centre + np.sqrt(weights)[:, None] * (scores - centre))
    assert block.weights is not None
    whole = [Block(np.hstack([drawn_in, terms]), np.zeros(len(rows), np.intp), np.sign(block.weights))]
    typical = summarise(Design(names, d, [""] * terms.shape[1], {}, whole.__iter__), is_mean_known)
    return StudentData(rows, terms, length, is_mean_known, typical, np.array(df), np.array(least), [ties])


def _read_design(design: Design) -> tuple[Block, int]:
    """With a row's further copies at the end, and NaN in one of weight 0. Also the table's own length."""
    blocks, size = [], 0.0
    for cells, groups, weights in design.blocks():
        blocks.append((cells, groups, weights := np.ones(len(cells)) if weights is None else weights))
        size += weights.clip(1).sum()
        _refuse_size(size * (cells.shape[1] + design.group_count - 1))
    design.refuse_many_terms('under likelihood="student"')
    if not size:
        raise ValueError('too few rows: likelihood="student" needs 2 with a value, but the data have 0')
    cells, groups, weights = map(np.concatenate, zip(*blocks, strict=True))
    if (is_bad := weights % 1 != 0).any():
        raise ValueError(
            f'under likelihood="student" a weight must be a whole number of rows, but row {is_bad.argmax()} '
            f"has {weights[is_bad][0]:g}"
        )
    cells[weights == 0, : design.dim] = np.nan
    places = np.append(every := np.arange(len(cells)), every.repeat((weights - 1).clip(0).astype(int)))
    return Block(cells[places], groups[places], weights[places]), len(cells)


def _without_terms(scores: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Less each column's regression on them, by Huber's weights."""
    residuals, with_ones = scores.copy(), np.column_stack([np.ones(len(terms)), terms])
    for column in residuals.T:
        is_seen = ~np.isnan(column)
        values, seen, weights = column[is_seen], with_ones[is_seen], np.ones(is_seen.sum())
        for _ in range(_ROUNDS if values.size else 0):
            coefficients, _ = least_squares(seen * weights[:, None], values * weights)
            misfits = np.abs(values - seen @ coefficients)
            weights = np.maximum(1, misfits / (2 * np.quantile(misfits, 0.75) + 1e-12)) ** -0.5
        column -= terms @ coefficients[1:] if values.size else 0
    return residuals


def _read(data: Data) -> tuple[np.ndarray, list[str] | None]:
    if isinstance(data, Scatter):
        raise TypeError('likelihood="student" weighs each row, so it needs the rows and not their Scatter')
    table = table_of(data)
    _refuse_size(math.prod(table.shape))  # NaN if only reading can tell
    empty = np.zeros((*table.shape[:-2], 0, table.shape[-1]))
    rows = np.concatenate([empty, *within_limit(table.blocks())], -2)
    if rows.ndim > 2:
        refuse_cells(np.isnan(rows), rows, table.names, 0)
    if (n := (~np.isnan(rows)).any(-1).sum(-1).min(initial=2)) < 2:
        raise ValueError(f'too few rows: likelihood="student" needs 2 with a value, but the data have {n}')
    return rows, table.names


def within_limit(blocks: Iterable[_Rows]) -> Iterator[_Rows]:
    cells = 0
    for block in blocks:
        _refuse_size(cells := cells + (block.cells if isinstance(block, Block) else block).size)
        yield block


def _refuse_size(cells: float) -> None:
    if cells > MOST_CELLS:
        raise ValueError(
            f'likelihood="student" visits every row at every step, and takes at most {MOST_CELLS:,} cells; '
            'fit a random sample of the rows, or fewer data sets at a time, or use likelihood="robust"'
        )


def _standardised(
    rows: np.ndarray, is_mean_known: bool, names: list[str] | None, item: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's median, the median of its deviations other than 0, and the rows in those terms."""
    origin = np.zeros(rows.shape[1]) if is_mean_known else _low_medians(rows, 0.0)
    with np.errstate(over="ignore", invalid="ignore"):
        deviations = rows - origin
        units = _low_medians(np.where(deviations == 0, np.nan, np.abs(deviations)), 1.0)
        scores = deviations / units
    if (is_far := ~(np.abs(scores) <= _FARTHEST) & ~np.isnan(rows)).any():
        row, column = checks.first_index(is_far)
        raise ValueError(
            f"data{checks.batch_item(item)} has {rows[row, column]:g} at row {row}, column "
            f"{column_label(names, column)}, over {_FARTHEST:g} times as far out as a typical cell; if it is "
            "a code for a missing one, put NaN in its place"
        )
    return origin, units, scores


def _low_medians(cells: np.ndarray, otherwise: float) -> np.ndarray:
    """Of each column's cells other than NaN. Being one of them, it leaves equal cells exactly at zero."""
    counts = (~np.isnan(cells)).sum(0)
    return np.where(counts, np.sort(cells, 0)[(counts - 1) // 2, range(len(counts))], otherwise)


def _rough_fit(scores: np.ndarray, is_mean_known: bool, least: float) -> tuple[np.ndarray, np.ndarray, float]:
    """By EM: a centre, weights under which the rows have about their covariance, and the df.

    The distances ignore the correlations if there are gaps or few rows.
    """
    is_seen, cells = ~np.isnan(scores), np.nan_to_num(scores)
    (n, d), seen, counts = cells.shape, is_seen.sum(1), is_seen.sum(0).clip(1)
    is_full = is_seen.all() and n > 2 * d + 2
    # A centre from the complete rows obeys any linear relation that they do, so the priors will find it.
    is_anchor = is_seen & (seen == d)[:, None] if (seen == d).sum() > max(d, n / 10) else is_seen
    centre, distances = np.zeros(d), (cells**2).sum(1) / 2
    for _ in range(_ROUNDS):
        df, rate = _fit_distances(distances[seen > 0], seen[seen > 0], least)
        weights = (df + seen) / (rate + distances)
        weights /= weights[seen > 0].mean()
        if not is_mean_known:
            centre = weights @ (cells * is_anchor) / (weights @ is_anchor).clip(1e-300)
        residuals = (cells - centre) * is_seen
        variances = weights @ residuals**2 / counts
        if is_full:  # each row's distance from the others, or a small sample would seem to have no tails
            distances = squared_distances(residuals, weights)
            distances /= (1 - weights * distances / n).clip(1e-3)
        else:
            distances = residuals**2 @ (1 / variances.clip(1e-300))
    # Both overstate the covariance: one if the df is too low, and the other if there are outliers.
    is_varied = variances > 0
    of_sample = (residuals**2).sum(0)[is_varied] / (counts * variances)[is_varied]
    size = min(float(covariance_over_scale(df)), np.median(of_sample) if is_varied.any() else 1.0)
    return centre, size * weights, df


def _fit_distances(distances: np.ndarray, seen: np.ndarray, least: float) -> tuple[float, float]:
    """The df and the rate r under which squared distances are r chi2(seen) / chi2(df): means over a grid."""
    chosen = np.argsort(distances)[np.linspace(0, len(seen) - 1, min(len(seen), _MOST_DISTANCES)).astype(int)]
    share, distances, seen = len(seen) / len(chosen), distances[chosen] + 1e-100, seen[chosen]
    dfs = least + _EXCESSES[:, None]
    rates = dfs * np.median(distances / seen).clip(1e-6)
    for _ in range(4):
        weights = (dfs + seen) / (rates + distances)
        rates = (weights @ distances / weights.sum(1))[:, None] * dfs / seen.mean()
    misfits = (dfs + seen) / 2 * np.log1p(distances / rates) + seen / 2 * np.log(rates)
    terms = -scipy.special.betaln(dfs / 2, seen.mean() / 2) - misfits.mean(1, keepdims=True)
    log_masses = share * len(seen) * terms[:, 0] + _DF_SHAPE * np.log(_EXCESSES) - _DF_RATE * _EXCESSES
    log_excess, log_scale = scipy.special.softmax(log_masses) @ np.log(np.c_[_EXCESSES, rates / dfs])
    return least + math.exp(log_excess), (least + math.exp(log_excess)) * math.exp(log_scale)
