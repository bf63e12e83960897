"""Random weights on the rows of a wide table, which give its posterior the uncertainty that they really have.

With fewer rows than columns, no change of basis can move every variance as the rows do. So each component of
the posterior takes the weighted scatter, and a target that has moved with it.
"""

import numpy as np
import scipy

from .._data.sketch import Sketch, Standardised
from .._likelihoods.order import Order
from .._likelihoods.tails import FEWEST_ROWS, excess_of
from .._linalg import standardise, upper_root
from .bagging import LEAST_GAIN, Bagged
from .wide import Bags, WideSample


def bag(
    sample: WideSample, sketch: Sketch, order: Order, location: np.ndarray, rng: np.random.Generator
) -> Bagged:
    """Gives the sample its `bags`, if the rows need them."""
    d, count = len(location), len(sample.components)
    if len(sketch.rows) < FEWEST_ROWS:
        return Bagged(np.zeros((0, d)), np.zeros(0), np.ones(d))
    (units, correlation), counts = standardise(sample.mean), sketch.counts
    rows = Standardised.of(sketch.rows, counts, location, units)
    excess, widening = excess_of(rows, rows.values, correlation), np.ones(d)
    variances = ((1 + excess.variances) * _memory(order) - 1) / counts.clip(0.4)
    if variances.max() * counts.max() > LEAST_GAIN:
        shapes = 1 / variances.clip(1e-12)
        weights = rng.gamma(shapes, 1 / shapes, (count, len(counts))) + 1e-300
        changes = counts * (weights * (counts.sum() / (weights @ counts))[:, None] - 1)
        sizes = 1 + excess.unseen * (rng.chisquare(1, count) - 1)
        values = rows.values * (units / sample.units)
        if not sketch.is_whole:
            values = _within(values, counts, sample.scatter)
        sample.bags = Bags(values, counts, changes, sizes, sample.scatter - (values.T * counts) @ values)
        squares = np.square(rows.values)
        moved = np.log1p(changes @ squares / (counts @ squares)) + np.log(sizes)[:, None]
        widening = np.sqrt(1 + moved.var(0) / sample.spreads)
    values, vectors = np.linalg.eigh(correlation)
    return Bagged(rows.values @ (vectors / np.sqrt(values.clip(1e-15))) @ vectors.T, counts, widening)


def _within(rows: np.ndarray, counts: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """A sample of the rows, damped where it spreads more than all of them, so no weights can overdraw."""
    root = upper_root(scatter + 1e-12 * np.diag(scatter.diagonal()))
    whitened = scipy.linalg.solve_triangular(root, rows.T, trans="T").T
    spreads, axes = np.linalg.eigh((whitened.T * counts) @ whitened)
    return whitened @ (axes / np.sqrt(spreads.clip(1)) @ axes.T @ root)


def _memory(order: Order) -> float:
    """A variance's sampling variance over that for independent rows, in a column with a long memory."""
    ratio = 1.0
    for series in order.series:
        squares = np.square(series.values) - 1
        length = round(len(squares) ** 0.5)
        totals = np.vstack([np.zeros(squares.shape[1]), squares.cumsum(0)])
        ratios = np.square(totals[length:] - totals[:-length]).mean(0) / (length * squares.var(0)).clip(
            1e-300
        )
        ratio *= max(1.0, np.quantile(ratios, 0.75) / (1 - length / len(squares)))
    return ratio
