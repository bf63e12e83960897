"""What users ask of a posterior. Each run fits anew, since a posterior remembers its summaries."""

import functools

import numpy as np
from helpers import assert_mean, derived, random_rows
from numpy.testing import assert_allclose
from scipy import stats

import fastcov as fc
from fastcov import reference

from .base import RNG, Run

_ROWS = 403
_ENDS = [0.025, 0.975]


def _exact(d):
    data = fc.Scatter.from_data(random_rows(_ROWS, d))
    return data, fc.conjugate(data, fc.IndependenceJeffreys())


def exact_intervals(d, size):
    """Of the correlations. fastcov's are exact, and NumPy's are the quantiles of `size` draws."""
    data, post = _exact(d)

    def in_numpy():
        draws = reference.invwishart_rvs(_ROWS - 1, data.matrix, size, RNG)
        return np.quantile(derived(draws, "correlation"), _ENDS, 0)

    def ours():
        return fc.conjugate(data, fc.IndependenceJeffreys()).interval(0.95, "correlation")

    expected = np.quantile(derived(post.rvs(size, rng=0), "correlation"), _ENDS, 0)
    check = functools.partial(assert_allclose, desired=expected, atol=1.5 / np.sqrt(size))
    return {"fastcov": Run(ours, 1, check), "numpy": Run(in_numpy, 1, check)}


def chain_intervals(d, size):
    """Of the partial correlations, from stored draws."""
    post = fc.gibbs(_exact(d)[0], draws=size // 4, rng=0)

    def in_numpy():
        return np.quantile(derived(post.draws, "partial_correlation"), _ENDS, (0, 1))

    check = functools.partial(assert_allclose, desired=in_numpy(), atol=0.01)
    return {
        "fastcov": Run(lambda: post.interval(0.95, "partial_correlation"), 1, check),
        "numpy": Run(in_numpy, 1, check),
    }


def summary(d, size):
    """A Gibbs run and its printed table, with the rank-normalised diagnostics of every entry."""
    data, _ = _exact(d)

    def check(text):
        assert "R-hat" in text

    return {"fastcov": Run(lambda: str(fc.gibbs(data, draws=size // 4, rng=0).summary()), 1, check)}


def predictions(d, size):
    data, post = _exact(d)
    df = _ROWS - d
    theirs = stats.multivariate_t(data.mean, data.matrix * (1 + 1 / _ROWS) / df, df)

    def check(rows):
        assert_mean((rows - data.mean) ** 2, post.mean().diagonal() * (1 + 1 / _ROWS))

    return {
        "fastcov": Run(lambda: post.predict(size, rng=RNG), size, check),
        "scipy": Run(lambda: theirs.rvs(size, random_state=RNG), size, check),
    }


def expectation(d, size):
    data, post = _exact(d)

    def corner(draws):
        return draws[:, 0, 0]

    def in_numpy():
        return corner(reference.invwishart_rvs(_ROWS - 1, data.matrix, size, RNG)).mean()

    check = functools.partial(assert_allclose, desired=post.mean()[0, 0], rtol=0.4 / np.sqrt(size))
    return {
        "fastcov": Run(lambda: post.expect(corner, vectorized=True, draws=size, rng=RNG), size, check),
        "numpy": Run(in_numpy, size, check),
    }
