"""Wishart and inverse-Wishart draws, densities and moments."""

import functools
import importlib.util
import math

import numpy as np
from helpers import assert_mean, assert_within_error, random_scale
from numpy.testing import assert_allclose
from scipy import stats

import fastcov as fc
from fastcov import reference

from . import by_hand
from .base import RNG, Run


def _mean_check(distribution):
    def check(sample):
        last_rows = np.reshape(sample, (-1, distribution.dim, distribution.dim))[:, -1]
        error = 2 * distribution.std()[-1] / math.sqrt(len(last_rows))
        assert_within_error(last_rows.mean(0), distribution.mean()[-1], error)

    return check


def _in_numpyro(name, df, scale, size):
    """Imported and compiled at the first call, since JAX starts threads of its own."""

    @functools.cache
    def compiled():
        import jax
        import numpyro

        numpyro.enable_x64()
        distribution = getattr(numpyro.distributions, name)(df, scale_matrix=scale)
        return functools.partial(jax.jit(lambda key: distribution.sample(key, (size,))), jax.random.key(0))

    return lambda: compiled()().block_until_ready()


def _draws(family, in_numpy, in_scipy, d, size):
    scale, df, fewer = random_scale(d), d + 29.5, min(size, max(4, 100_000 // d**2))
    ours, theirs = family(df, scale), in_scipy(df, scale)
    check, most = _mean_check(ours), min(size, max(4, 2**23 // d**2))
    runs = {
        "fastcov": Run(lambda: ours.rvs(size, rng=RNG), size, check),
        "numpy": Run(lambda: in_numpy(df, scale, most, RNG), most, check),
        "scipy": Run(lambda: theirs.rvs(fewer, random_state=RNG), fewer, check),
    }
    if family is fc.InverseWishart:
        runs |= by_hand.peers(by_hand.invwishart_rvs, (df, scale, size), size, check)
    if importlib.util.find_spec("numpyro"):
        runs["numpyro"] = Run(_in_numpyro(family.__name__, df, scale, fewer), fewer, check)
    return runs


inverse_draws = functools.partial(_draws, fc.InverseWishart, reference.invwishart_rvs, stats.invwishart)
wishart_draws = functools.partial(_draws, fc.Wishart, reference.wishart_rvs, stats.wishart)


def streamed_draws(d, size):
    """More draws than fit in memory, a block at a time."""
    scale, df, block = random_scale(d), d + 29.5, 2**20 // d**2
    ours = fc.InverseWishart(df, scale)

    def last_block():
        for draws in ours.iter_rvs(size, rng=RNG):
            last = draws
        return last

    return {
        "fastcov": Run(last_block, size, _mean_check(ours)),
        "numpy": Run(lambda: reference.invwishart_rvs(df, scale, block, RNG), block, _mean_check(ours)),
    }


def batch_draws(d, size):
    """One draw for each of many parameters, the checks of those parameters included."""
    scale, dfs = random_scale(d), np.linspace(d + 9, d + 30, size)
    scales = scale * (dfs - d - 1)[:, None, None]
    check = functools.partial(assert_mean, truth=scale)

    def in_numpy():
        factors = np.linalg.cholesky(scales)
        for j in reversed(range(d)):  # divide by Bartlett's factor, a column at a time
            for k in range(j + 1, d):
                factors[:, k:, j] -= factors[:, k:, k] * RNG.standard_normal((size, 1))
            factors[:, j:, j] /= np.sqrt(RNG.chisquare(dfs - d + 1 + j))[:, None]
        return factors @ factors.mT.copy()

    return {
        "fastcov": Run(lambda: fc.InverseWishart(dfs, scales).rvs(rng=RNG), size, check),
        "numpy": Run(in_numpy, size, check),
    }


def densities(d, size):
    scale, df, fewer = random_scale(d), d + 9.5, min(size, 300)
    ours, theirs = fc.InverseWishart(df, scale), stats.invwishart(df, scale)
    points = ours.rvs(size, rng=0)

    def check(values):
        assert_allclose(np.ravel(values)[0], theirs.logpdf(points[0]), rtol=1e-9)

    return {
        "fastcov": Run(lambda: ours.logpdf(points), size, check),
        "numpy": Run(lambda: reference.invwishart_logpdf(df, scale, points), size, check),
        "scipy": Run(lambda: theirs.logpdf(points[:fewer].T), fewer, check),
    }


def moments(d, size):
    """A new distribution, with its mean, mode, variance and entropy."""
    scale, df = random_scale(d), d + 9.5

    def run(family):
        distribution = family(df, scale)
        return distribution.mean(), distribution.mode(), distribution.var(), distribution.entropy()

    def check(results):
        for result, expected in zip(results, run(stats.wishart), strict=True):
            assert_allclose(result, expected, rtol=1e-9)

    return {
        "fastcov": Run(lambda: run(fc.Wishart), size, check),
        "scipy": Run(lambda: run(stats.wishart), size, check),
    }
