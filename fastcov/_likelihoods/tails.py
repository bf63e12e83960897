"""How far the rows' tails are from Gaussian, and which rows make them so.

A *ratio* is the sampling variance of an entry of the covariance over its Gaussian value. For a variance it is
(kurtosis - 1) / 2. docs/real-rows.md gives the method.
"""

from typing import NamedTuple

import numpy as np
import scipy

from .._data.sketch import Standardised
from .._linalg import upper_factor

FEWEST_ROWS = 8  # fewer say nothing about tails

_LOWEST_RATIO = 0.7  # of the Gaussian part, so that light directions do not cancel heavy ones
_UNSEEN_TAIL = 2.0
_ROWS_FOR_EACH_COLUMN = 10  # at which the rows, not the prior, may set half of the width
_DOMINANT_SHARE = 0.15
_FALSE_ALARMS = 1e-3


class Excess(NamedTuple):
    variances: np.ndarray  # of the weight that each row should get, about a mean of 1
    unseen: float  # the relative spread that rows too rare to have been seen give the whole matrix
    gaussian_share: float  # of the Gaussian posterior's variance, to keep


class _Kurtosis(NamedTuple):
    """Of each of some series."""

    squares: np.ndarray  # (row, series), with a mean of 1
    sizes: np.ndarray  # how many values it has
    ratios: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, seen: np.ndarray, counts: np.ndarray) -> "_Kurtosis":
        sizes, squares = (counts @ seen).clip(2), np.square(values)
        squares /= (counts @ squares / sizes).clip(1e-300)
        kurtosis = counts @ np.square(squares) / (sizes - 1) * (1 + 1 / sizes)
        return cls(squares, sizes, np.where(sizes < FEWEST_ROWS, 1, (kurtosis - 1) / 2).clip(0.01))


def excess_of(
    rows: Standardised, completed: np.ndarray, correlation: np.ndarray, is_whole: bool = False
) -> Excess:
    """From the rows, and the same with their gaps filled, in units in which the estimate is `correlation`.

    A row's variance is the share of sampling variance that the Gaussian model misses, 1 - 1 / ratio, averaged
    over the entries that the row sways: variances, partial variances, and products of whitened columns.
    Unless the rows are the whole table, their counts overstate how much of it they show.
    """
    counts, seen, d = rows.counts, rows.seen, len(correlation)
    n, (values, vectors) = counts.sum(), np.linalg.eigh(correlation)
    whitener = vectors / np.sqrt(values.clip(1e-15)) @ vectors.T
    whitened, both_seen = completed @ whitener, np.tile(seen, 2)
    single = _Kurtosis.of(np.hstack([completed, whitened @ whitener]) * both_seen, both_seen, counts)
    sways = np.square(single.squares - both_seen) / 2
    pair_squares, pair_ratios = _pair_ratios(whitened * seen, seen, counts)

    sampled = single.sizes if is_whole else np.minimum(single.sizes, len(counts))
    lightest = (single.ratios * (1 + 3 * np.sqrt(6 / sampled))).min()
    share = np.clip(lightest, 1 / (1 + n / (_ROWS_FOR_EACH_COLUMN * d)), 1) if seen.all() else 1.0

    votes = np.square(sways / single.ratios) * np.repeat([max(1, d / 3), 1], d)
    pair_votes, fourths = np.triu(pair_ratios**-2, 1), np.square(pair_squares)
    total = votes.sum(1) + np.einsum("ij,ij->i", fourths @ pair_votes, fourths)
    gaussian = votes @ (share / single.ratios).clip(None, 1 / _LOWEST_RATIO)
    pair_votes *= (share / pair_ratios).clip(None, 1 / _LOWEST_RATIO)
    gaussian += np.einsum("ij,ij->i", fourths @ pair_votes, fourths)
    variances = (1 - gaussian / total.clip(1e-300)).clip(0)

    # Gaussian rows show some excess by chance, and should not pay for it.
    errors = np.sqrt(6 / sampled)
    score = ((single.ratios - 1) / errors).mean() * np.sqrt(d)
    belief = scipy.special.ndtr(score - 1) if share == 1 else 1.0
    # Where one row makes most of a ratio, the sample has seen only the start of the tail.
    reliance = (sways / (counts @ sways).clip(1e-300) * (1 - 1 / single.ratios).clip(0)).max(1)
    variances *= belief * (1 + belief * reliance)
    return Excess(variances, belief * _unseen(single, d, counts), float(share))


def _pair_ratios(whitened: np.ndarray, seen: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns' squares, with a mean of 1, and the ratio for each product of two of them."""
    overlaps = ((seen.T * counts) @ seen).clip(2)
    values = whitened / np.sqrt(counts @ np.square(whitened) / overlaps.diagonal()).clip(1e-150)
    squares, covariances = np.square(values), (values.T * counts) @ values / overlaps
    fourth_moments = (squares.T * counts) @ squares / (overlaps - 1) * (1 + 1 / overlaps)
    ratios = (fourth_moments - covariances**2) / (1 + covariances**2)
    return squares, np.where(overlaps < FEWEST_ROWS, 1, ratios).clip(0.01)


def _unseen(single: _Kurtosis, d: int, counts: np.ndarray) -> float:
    """A new row beats the largest once in n + 1, so what is unseen goes as that row's excess over n."""
    sizes, n = single.sizes[:d].clip(FEWEST_ROWS), counts.sum()
    usual = scipy.special.chdtri(1, 0.56 / sizes) * (1 - 1.5 / sizes**0.8)  # the largest of Gaussian squares
    largest = (single.squares[:, :d] * counts.clip(None, 1)[:, None]).max(0).clip(1)
    excess = np.expm1(max(0, np.log(largest / usual).mean())) * usual.mean()
    return min(0.7, _UNSEEN_TAIL * excess / n * (50 / n) ** 0.2)


def heaviest_column(rows: Standardised) -> tuple[int, float] | None:
    """The column with the largest ratio, and that ratio, if its tails are plainly not Gaussian."""
    _, sizes, ratios = _Kurtosis.of(rows.values, rows.seen, rows.counts)
    sizes = np.minimum(sizes, len(rows.counts))
    # A Gaussian sample's kurtosis is skewed to the right, but its reciprocal nearly normal.
    scores = (1 - 3 / (2 * ratios + 1)) * 3 / np.sqrt(24 / sizes)
    is_plain = (ratios > 1.5) & (scores > -scipy.special.ndtri(_FALSE_ALARMS / len(sizes)))
    column = int(np.where(is_plain, ratios, 0).argmax())
    return (column, float(ratios[column])) if is_plain.any() else None


def dominant_rows(rows: Standardised) -> list[tuple[int, int | None, float]]:
    """Those that make much of a variance, far more than Gaussian rows could, with the largest share first.

    Each is an index, the column (None for a combination of columns), and the share.
    """
    values, seen, counts, _ = rows
    sizes, own = counts @ seen, counts.clip(None, 1)
    shares = np.square(values) * own[:, None] / sizes.clip(1)
    shares *= shares > np.maximum(_DOMINANT_SHARE, _largest_by_chance(sizes, 1, _FALSE_ALARMS / len(sizes)))
    found = {
        int(row): (int(shares[row].argmax()), float(shares[row].max()))
        for row in np.flatnonzero(shares.any(1))
    }
    others: dict[int, tuple[int | None, float]] = {}
    whole, columns = np.flatnonzero(seen.all(1)), values.any(0)
    n, d, complete = counts[whole].sum(), columns.sum(), values[np.ix_(whole, columns)]
    if n > d + FEWEST_ROWS and (factor := upper_factor((complete.T * counts[whole]) @ complete)) is not None:
        leverages = np.square(complete @ np.linalg.inv(factor)).sum(1) * own[whole]
        is_large = leverages > max(2 * _DOMINANT_SHARE + d / n, _largest_by_chance(n, d, _FALSE_ALARMS))
        if factor.diagonal().min() > 1e-6 * np.sqrt(n):  # or else they are rounding
            others = {int(whole[row]): (None, min(1.0, leverages[row])) for row in np.flatnonzero(is_large)}
    dominant = [(row, column, share) for row, (column, share) in (others | found).items()]
    return sorted(dominant, key=lambda each: -each[2])


def _largest_by_chance(n: np.ndarray, d: int, probability: float) -> np.ndarray:
    """The leverage in d columns that one of n Gaussian rows exceeds with this probability."""
    size = n.clip(FEWEST_ROWS)
    return np.where(
        n < FEWEST_ROWS, np.inf, scipy.special.betainccinv(d / 2, (size - d - 1) / 2, probability / size)
    )
