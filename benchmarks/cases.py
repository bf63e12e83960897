"""What is timed. Each case runs fastcov's public API beside its peers, on the same input."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from helpers import assert_mean, assert_within_error, random_rows, random_scale
from numpy.testing import assert_allclose
from scipy import stats

import fastcov as fc
from fastcov import jit, reference

THREADS = 2
RNG = np.random.Generator(np.random.SFC64(0))  # NumPy's fastest, for the peers' sake


class Run(NamedTuple):
    """Slow peers do fewer items; times are compared for each item."""

    call: Callable[[], Any]
    items: int
    check: Callable[[Any], None]


class Case(NamedTuple):
    name: str
    peers: tuple[str, ...]
    build: Callable[[], dict[str, Run]]
    target: float | None  # the least ratio of a peer's time to fastcov's
    rival: str | None = None  # that peer, if not the fastest


def draws(family, d, size):
    scale, df = random_scale(d), d + 9.5
    is_inverse = family is fc.InverseWishart
    ours, theirs = family(df, scale), (stats.invwishart if is_inverse else stats.wishart)(df, scale)
    in_numpy, fewer = (
        reference.invwishart_rvs if is_inverse else reference.wishart_rvs,
        min(size, max(4, 300_000 // d**2)),
    )

    def check(sample):
        sample = np.reshape(sample, (-1, d, d))
        assert_within_error(sample.mean(0)[-1], ours.mean()[-1], 2 * ours.std()[-1] / math.sqrt(len(sample)))

    return {
        "fastcov": Run(lambda: ours.rvs(size, rng=RNG, workers=THREADS), size, check),
        "numpy": Run(lambda: in_numpy(df, scale, size, RNG), size, check),
        "scipy": Run(lambda: theirs.rvs(fewer, random_state=RNG), fewer, check),
    }


def densities(d, size):
    scale, df, fewer = random_scale(d), d + 9.5, min(size, 300)
    ours, theirs = fc.InverseWishart(df, scale), stats.invwishart(df, scale)
    points = ours.rvs(size, rng=0)

    def check(values):
        assert_allclose(values[0], theirs.logpdf(points[0]), rtol=1e-9)

    return {
        "fastcov": Run(lambda: ours.logpdf(points), size, check),
        "numpy": Run(lambda: reference.invwishart_logpdf(df, scale, points), size, check),
        "scipy": Run(lambda: theirs.logpdf(points[:fewer].T), fewer, check),
    }


def weighted(d, size):
    """From the prior at d = 2. Beyond that the prior is useless, so from a proposal near the posterior."""
    scale, df, n = 3 * random_scale(d), d + 3.0, 5 * d
    scatter = n * random_scale(d)
    data, prior = fc.Scatter(scatter, n), fc.InverseWishart(df, scale)
    exact, shrink = fc.conjugate(data, prior), 1 - 0.5 / d
    pair = None if d == 2 else (shrink * (df + n), shrink * (scale + scatter))
    proposal = "prior" if pair is None else fc.InverseWishart(*pair)

    def ours():
        post = fc.importance(data, prior, draws=size, proposal=proposal, rng=RNG, workers=THREADS)
        return post.mean(), post.mcse

    def check(result):
        assert_within_error(result[0], exact.mean(), 1.2 * result[1])

    fewer = min(size, 2_000_003)
    return {
        "fastcov": Run(ours, size, check),
        "numpy": Run(lambda: reference.importance(scatter, n, df, scale, fewer, RNG, pair), fewer, check),
    }


def gibbs(d, size):
    """An item is one sweep of one chain. fastcov's time includes its convergence check."""
    n, df, scale, warmup, chains = 10 * d + 80, 2.0, 25.0, 200, 4
    scatter = n * random_scale(d)
    data, prior = fc.Scatter(scatter, n), fc.HuangWand(df, scale)
    truth = fc.gibbs(data, prior, rng=0).mean()[0]

    def in_scipy():
        a, kept = np.ones(d), []
        for _ in range(220):
            kept.append(stats.invwishart.rvs(df + d + n - 1, scatter + np.diag(2 * df / a), random_state=RNG))
            rates = df * np.linalg.inv(kept[-1]).diagonal() + scale**-2
            a = stats.invgamma.rvs((df + d) / 2, scale=rates, random_state=RNG)
        return np.array(kept[20:])

    def check(sample):
        assert_mean(sample.reshape(-1, d, d)[:4000:4, 0], truth)

    def ours():
        return fc.gibbs(data, prior, draws=size, warmup=warmup, chains=chains, rng=RNG, workers=THREADS).draws

    return {
        "fastcov": Run(ours, chains * (warmup + size), check),
        "numpy": Run(
            lambda: reference.gibbs(scatter, n, df, scale, 200, chains, 20, RNG), chains * 220, check
        ),
        "scipy": Run(in_scipy, 220, check),
    }


def scatter(d, size):
    rows = random_rows(size, d)
    check = functools.partial(assert_allclose, desired=np.cov(rows.T, bias=True), rtol=1e-9)
    return {
        "fastcov": Run(lambda: fc.mle(rows), size, check),
        "numpy": Run(lambda: reference.scatter(rows) / size, size, check),
        "np.cov": Run(lambda: np.cov(rows, rowvar=False, bias=True), size, check),
    }


def conjugate_batch(d, size):
    n, df, scale = 21, d + 3.0, random_scale(d)
    data, prior = random_rows(size * n, d).reshape(size, n, d), fc.InverseWishart(df, scale)

    def in_numpy():
        posterior_df, posterior_scale = reference.conjugate(reference.scatter(data), n - 1, df, scale)
        return posterior_scale / (posterior_df - d - 1)

    def check(means):
        assert_allclose(means[-1], (scale + (n - 1) * np.cov(data[-1].T)) / (df + n - d - 2))

    return {
        "fastcov": Run(lambda: fc.conjugate(data, prior).mean(), size, check),
        "numpy": Run(in_numpy, size, check),
    }


def empirical_bayes(d, size):
    data = random_rows(size * 3 * d, d).reshape(size, 3 * d, d)

    def in_numpy(sets=data[:20]):
        scatters = reference.scatter(sets)
        return [
            reference.empirical_bayes(S, 3 * d - 1, np.diag(S.diagonal()) / (3 * d - 1))[0] for S in scatters
        ]

    def check(shrinkages):
        assert_allclose(shrinkages[0], in_numpy(data[:1])[0], atol=1e-3)

    return {
        "fastcov": Run(lambda: fc.empirical_bayes(data).shrinkage, size, check),
        "numpy": Run(in_numpy, min(size, 20), check),
    }


@numba.njit
def _loop_on_a_stream(state, size):
    factor, draw, total = np.eye(2), np.empty((2, 2)), 0.0
    for i in range(size):
        df, factor[0, 0], factor[1, 0] = 9.0 + i / size, 1.0 + i / size, 0.5 * i / size
        if jit.invwishart(state, df, factor, draw) != jit.OK:
            return np.nan
        total += (draw[0, 0] + draw[0, 1] + draw[1, 1]) * (df - 3)
    return total / size


@numba.njit(error_model="numpy")
def _loop_on_a_generator(rng, size):
    total = 0.0
    for i in range(size):
        df, top, below = 9.0 + i / size, 1.0 + i / size, 0.5 * i / size
        reciprocal = 1 / math.sqrt(2 * rng.standard_gamma((df - 1) / 2))
        last = 1 / math.sqrt(2 * rng.standard_gamma(df / 2))
        top, below = top * reciprocal, (below - last * rng.standard_normal()) * reciprocal
        total += (top * top + top * below + below * below + last * last) * (df - 3)
    return total / size


def in_a_loop(size):
    state = jit.stream(0, 0)

    def check(mean):
        assert_within_error(mean, 7 / 3 + 5 / 12 + 13 / 12, 4 / math.sqrt(size))

    return {
        "fastcov": Run(lambda: _loop_on_a_stream(state, size), size, check),
        "generator": Run(lambda: _loop_on_a_generator(RNG, size), size, check),
    }


def _cases(title, build, peers, rows, rival=None):
    return [
        Case(f"{title}, d={d}, m={size:,}", peers, functools.partial(build, d, size), target, rival)
        for d, size, target in rows
    ]


BOTH, NUMPY = ("numpy", "scipy"), ("numpy",)

# Each row is d, the size of the job, and the target if there is one.
CASES = [
    *_cases(
        "inverse-Wishart draws",
        functools.partial(draws, fc.InverseWishart),
        BOTH,
        [
            (2, 1, None),
            (2, 1003, None),
            (2, 2_000_003, 10),
            (3, 900_001, None),
            (5, 300_007, None),
            (11, 70_001, 5),
            (31, 9001, None),
            (101, 801, None),
            (503, 33, None),
        ],
    ),
    *_cases(
        "Wishart draws", functools.partial(draws, fc.Wishart), BOTH, [(2, 2_000_003, 10), (11, 70_001, 5)]
    ),
    *_cases("log density", densities, BOTH, [(2, 500_003, None), (5, 100_003, None), (31, 2003, None)]),
    *_cases(
        "weighted Monte Carlo",
        weighted,
        NUMPY,
        [
            (2, 100_003, None),
            (2, 1_000_003, None),
            (2, 10_000_019, 12),
            (5, 1_000_003, None),
            (11, 300_007, None),
        ],
    ),
    *_cases(
        "Gibbs sweeps",
        gibbs,
        BOTH,
        [(2, 1001, None), (2, 100_003, 1000), (11, 5003, None), (51, 1001, None)],
        "scipy",
    ),
    *_cases(
        "scatter",
        scatter,
        ("numpy", "np.cov"),
        [(3, 101, None), (3, 2_000_003, None), (9, 700_001, None), (101, 20_011, None)],
    ),
    *_cases("batch of conjugate fits", conjugate_batch, NUMPY, [(2, 20_011, 3), (5, 20_011, 3)]),
    *_cases("empirical Bayes", empirical_bayes, NUMPY, [(5, 1, None), (5, 2003, None), (101, 1, None)]),
    Case(
        "draw in a user's loop, d=2, m=1,000,003", ("generator",), functools.partial(in_a_loop, 1_000_003), 2
    ),
]
