"""The methods that need no random numbers."""

import functools

import numpy as np
from helpers import assert_within_error, random_rows, random_scale
from numpy.testing import assert_allclose
from scipy import integrate, stats

import fastcov as fc
from fastcov import lowdim, reference

from .base import Run


def scatter(d, size):
    rows = random_rows(size, d)
    check = functools.partial(assert_allclose, desired=np.cov(rows.T, bias=True), rtol=1e-9, atol=1e-12)

    def in_sklearn():
        from sklearn.covariance import empirical_covariance

        return empirical_covariance(rows)

    return {
        "fastcov": Run(lambda: fc.mle(rows), size, check),
        "numpy": Run(lambda: reference.scatter(rows) / size, size, check),
        "np.cov": Run(lambda: np.cov(rows, rowvar=False, bias=True), size, check),
        "sklearn": Run(in_sklearn, size, check),
    }


def weighted_scatter(d, size):
    rows, counts = random_rows(size, d), np.arange(size) % 3
    total = counts.sum()
    check = functools.partial(assert_allclose, desired=np.cov(rows.repeat(counts, 0).T, bias=True), rtol=1e-9)
    return {
        "fastcov": Run(lambda: fc.Scatter.from_data(rows, weights=counts).matrix / total, size, check),
        "np.cov": Run(lambda: np.cov(rows, rowvar=False, bias=True, fweights=counts), size, check),
    }


def em(d, size):
    rows, truth = random_rows(size, d), random_scale(d).diagonal()
    rows[np.random.default_rng(0).random(rows.shape) < 0.1] = np.nan

    def check(estimate):
        assert_within_error(estimate.diagonal(), truth, truth * np.sqrt(2.5 / size))

    return {"fastcov": Run(lambda: fc.mle(rows), size, check)}


def conjugate_batch(d, size):
    n, df, scale = 21, d + 3.0, random_scale(d)
    data, prior = random_rows(size * n, d).reshape(size, n, d), fc.InverseWishart(df, scale)

    def in_numpy():
        posterior_df, posterior_scale = reference.conjugate(reference.scatter(data), n - 1, df, scale)
        return posterior_scale / (posterior_df - d - 1)

    def in_scipy():
        return [stats.invwishart(df + n - 1, scale + (n - 1) * np.cov(data[-1].T)).mean()]

    def check(means):
        assert_allclose(means[-1], (scale + (n - 1) * np.cov(data[-1].T)) / (df + n - d - 2))

    return {
        "fastcov": Run(lambda: fc.conjugate(data, prior).mean(), size, check),
        "numpy": Run(in_numpy, size, check),
        "scipy": Run(in_scipy, 1, check),
    }


def empirical_bayes(d, size):
    data = random_rows(size * 3 * d, d).reshape(size, 3 * d, d)

    def in_numpy():
        first = reference.scatter(data[0])
        return [reference.empirical_bayes(first, 3 * d - 1, np.diag(first.diagonal()) / (3 * d - 1))[0]]

    def check(shrinkages):
        assert_allclose(shrinkages[0], in_numpy()[0], atol=1e-3)

    return {
        "fastcov": Run(lambda: fc.empirical_bayes(data).shrinkage, size, check),
        "numpy": Run(in_numpy, 1, check),
    }


def binomial(d, size):
    """Under a prior that is not conjugate, beside SciPy's quadrature, which is told where the peak is."""
    successes, prior = size // 5, stats.norm(0.1, 0.1)

    def in_scipy():
        def density(p):
            return stats.binom.pmf(successes, size, p) * prior.pdf(p)

        total, first = (integrate.quad(f, 0, 1, points=[0.2])[0] for f in (density, lambda p: p * density(p)))
        return first / total

    check = functools.partial(assert_allclose, desired=in_scipy(), rtol=1e-6)
    return {
        "fastcov": Run(lambda: lowdim.binomial(successes, size, prior).mean(), 1, check),
        "scipy": Run(in_scipy, 1, check),
    }


def grid(d, size):
    """The mean of a normal posterior that is about 1 / `size` wide."""

    def log_density(*point):
        return sum(-((size * (x - 0.3)) ** 2) / 2 for x in point)

    check = functools.partial(assert_allclose, desired=0.3, rtol=1e-6)
    return {"fastcov": Run(lambda: lowdim.grid(log_density, *[(0, 1)] * d).mean(), 1, check)}
