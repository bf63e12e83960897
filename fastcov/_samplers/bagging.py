"""Widening draws of the Gaussian posterior to the uncertainty that the rows really have.

Each *bag* weighs the rows at random, and moves a draw as their scatter moved: Sigma -> T Sigma T'. Since that
is a change of basis, thin directions and portfolios keep their relative precision, as single entries do.
"""

from typing import NamedTuple

import numpy as np

from .._data.sketch import Sketch, Standardised
from .._likelihoods.dependence import Dependence, dependence_of
from .._likelihoods.order import Order
from .._likelihoods.residuals import Whitener
from .._likelihoods.tails import FEWEST_ROWS, Excess, excess_of
from .._linalg import diagonal, outer, per_matrix, standardise
from .draws import chunks

_MOST_BAGS = 1021  # a prime, so that chains do not share bags in step
_MOST_ROWS = 1024
_SKEWED_ROWS = 32  # the others sway so little that only their weights' variance matters
_SLIGHT_SWAY = 0.01  # of the total, below which that holds too
_SIGNS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1) * 2.0 - 1
_LARGEST_SHARE = 0.98  # of any direction's variance that the rows' weights may take away
LEAST_GAIN = 0.004  # in variance, that is worth the work


class Bagged(NamedTuple):
    """What the rows were found to be like."""

    residuals: np.ndarray  # (m, d): such that the correlation's symmetric root turns them back into rows
    counts: np.ndarray
    widening: np.ndarray  # (d,): of the posterior of each log variance


def widen(
    draws: np.ndarray,
    sketch: Sketch,
    order: Order,
    location: np.ndarray,
    is_mean_known: bool,
    rng: np.random.Generator,
) -> Bagged:
    """In place, for the draws (count, d, d) of one data set."""
    d, before = draws.shape[-1], np.log(diagonal(draws)).std(0)
    if (
        sketch.counts.sum() < FEWEST_ROWS
        or len(sketch.rows) < 2
        or not np.isfinite(centre := draws.mean(0)).all()
    ):
        return Bagged(np.zeros((0, d)), np.zeros(0), np.ones(d))
    units, correlation = standardise(centre)
    is_whole = sketch.is_whole and len(sketch.rows) <= _MOST_ROWS
    sketch = sketch.thinned(_MOST_ROWS) if len(sketch.rows) > _MOST_ROWS else sketch
    rows = Standardised.of(sketch.rows, sketch.counts, location, units)
    whitener = Whitener.of(correlation, np.argsort(-rows.counts @ rows.seen, kind="stable"))
    completed, shown = whitener.completed(rows.values, rows.seen)
    excess = excess_of(rows, completed, correlation, is_whole)

    # Where a strong prior has the say, the rows move the posterior less than they move their scatter.
    n, precision = rows.counts.sum(), whitener.inverse.T @ whitener.inverse / outer(units)
    say = min(1.0, 0.6 * n * d * np.log(np.abs(draws.reshape(len(draws), -1) @ precision.ravel())).var())
    if order.series or excess.variances.max() > LEAST_GAIN:
        bags = min(_MOST_BAGS, len(draws) // 6)
        moves = _reweighed(completed @ whitener.inverse.T, rows.counts, shown, excess, say, bags, rng)
        for series, span in zip(order.series, order.spans, strict=True):
            values = series.values * (series.units / units)
            values, shown = whitener.completed(values, series.seen)
            dependence = dependence_of(values @ whitener.inverse.T, shown, series.seen, is_mean_known).over(
                span
            )
            for chunk in chunks(bags, d * d):
                moves[chunk] = _in_time(dependence, say, len(moves[chunk]), rng) @ moves[chunk]
        contraction = np.sqrt(1 - say**2 * (1 - excess.gaussian_share))
        _move(draws, centre, contraction, moves, units[:, None] * whitener.root, whitener.inverse / units)
    left, _, right = np.linalg.svd(whitener.root)
    residuals = completed @ whitener.inverse.T @ (left @ right).T
    return Bagged(residuals, rows.counts, np.log(diagonal(draws)).std(0) / before)


def _reweighed(
    whitened: np.ndarray,
    counts: np.ndarray,
    shown: np.ndarray,
    excess: Excess,
    say: float,
    bags: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """For each bag, the Cholesky factor of the whitened estimate under random weights."""
    n, d = counts.sum(), whitened.shape[1]
    # Shrinkage damps the directions in which the rows spread more than the estimate does.
    spreads, axes = np.linalg.eigh((whitened.T * counts) @ whitened * (say / n))
    whitened = whitened @ (axes * np.sqrt(say / n / (spreads / _LARGEST_SHARE).clip(1))) @ axes.T
    variances = excess.variances / counts.clip(0.4)
    sways = variances * np.square(counts * np.square(whitened).sum(1))
    noise, steps = _weight_noise(variances, sways, bags, rng)
    # A row's weight is 1 + step * noise. Both that and the scaling to a total of n are applied to the sums.
    factors, weighted = np.zeros((bags, d, d)), whitened * (counts * steps)[:, None]
    for j in range(d):
        factors[:, j, : j + 1] = noise @ (whitened[:, : j + 1] * weighted[:, j, None])
    scatter = (whitened.T * counts) @ whitened
    factors += scatter
    factors *= per_matrix(n / (n + noise @ (counts * steps)))
    factors += np.eye(d) - scatter
    # With gaps, an entry rests on fewer rows, and each of them moves it further.
    gains = (n + d + 2) / ((shown.T * counts) @ shown + d + 2)
    for chunk in chunks(bags, d * d):
        factors[chunk] = np.linalg.cholesky(factors[chunk])
    if gains.max() > 1 + 1e-9:
        pivots = diagonal(factors) ** gains.diagonal()
        factors *= gains
        factors[:, range(d), range(d)] = pivots
    factors *= per_matrix(np.sqrt(1 + say * excess.unseen * (rng.chisquare(1, bags) - 1)))
    # So that the bags' own Monte Carlo error does not move the mean.
    mean = sum(
        np.tensordot(factors[chunk], factors[chunk], ((0, 2), (0, 2))) for chunk in chunks(bags, d * d)
    )
    return np.matmul(np.linalg.inv(np.linalg.cholesky(mean / bags)), factors, out=factors)


def _weight_noise(
    variances: np.ndarray, sways: np.ndarray, bags: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """(bag, row) with mean 0, and each row's step: a beta for the rows that sway most, and else a sign."""
    m, steps = len(variances), np.sqrt(variances.clip(None, 1))
    noise = _SIGNS.take(rng.integers(256, size=(bags, -(-m // 8)), dtype=np.uint8), 0).reshape(bags, -1)[
        :, :m
    ]
    skewed = np.argsort(-sways)[:_SKEWED_ROWS]
    is_slight = (sways[skewed] < _SLIGHT_SWAY * sways.sum()) & (variances[skewed] <= 1)
    variances = variances[skewed := skewed[(variances[skewed] > 0.1) & ~is_slight]]
    largest = 1 + 1.3 * np.maximum(variances, np.sqrt(variances))
    size = (largest - 1) / variances - 1
    noise[:, skewed] = largest * rng.beta(size / largest, size * (1 - 1 / largest), (bags, len(skewed))) - 1
    steps[skewed] = 1
    return noise, steps


def _in_time(dependence: Dependence, say: float, bags: int, rng: np.random.Generator) -> np.ndarray:
    """Bartlett's triangle, with a variance of its own in each entry."""
    basis, d = dependence.basis, len(dependence.basis)
    variances = np.tril(dependence.variances * say**2, -1)
    variances /= (variances.sum(1, keepdims=True) / 0.8).clip(1)
    own = dependence.variances.diagonal() * say**2
    triangle = rng.standard_normal((bags, d, d))
    pivots = (1 - variances.sum(1)) * np.exp(diagonal(triangle) * np.sqrt(own))
    triangle *= np.sqrt(variances)
    triangle[:, range(d), range(d)] = np.sqrt(pivots)
    common = dependence.common * say**2
    sizes = np.exp(rng.standard_normal(bags) * np.sqrt(common) - common / 2)
    # The mean took part of each variance, and how much is unknown.
    lost = say * dependence.biases / (1 - say * dependence.biases)
    triangle *= np.sqrt(1 + lost * rng.chisquare(1, (bags, d)))[..., None]
    return basis @ triangle @ basis.T * per_matrix(np.sqrt(sizes))


def _move(
    draws: np.ndarray,
    centre: np.ndarray,
    contraction: float,
    moves: np.ndarray,
    root: np.ndarray,
    inverse: np.ndarray,
) -> None:
    """The moves are in whitened terms, and are used in turn."""
    for chunk in chunks(len(moves), centre.size):
        maps = root @ moves[chunk] @ inverse
        transposed = maps.mT / 2
        for start in range(0, len(draws), len(moves)):
            block = draws[start:][chunk]
            if contraction < 1:
                block *= contraction
                block += (1 - contraction) * centre
            half = maps[: len(block)] @ block @ transposed[: len(block)]
            np.add(half, half.mT, out=block)
