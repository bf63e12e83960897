"""The methods that sample: weighted Monte Carlo, Gibbs and `fit`."""

import functools
import inspect

import numpy as np
from helpers import assert_mean, assert_within_error, compiled_lkj, random_rows, random_scale
from scipy import stats

import fastcov as fc
from fastcov import reference

from . import by_hand
from .base import RNG, Run

# Like the peers'. Revisions that are compared with this one may know no other kind.
_INDEPENDENT = {"points": "random"} if "points" in inspect.signature(fc.importance).parameters else {}


def weighted(d, size):
    """Under an inverse-Wishart prior: from it at d = 2, and beyond from a proposal near the posterior."""
    scale, df, n = 3 * random_scale(d), d + 3.0, 5 * d
    scatter = n * random_scale(d)
    data, prior = fc.Scatter(scatter, n), fc.InverseWishart(df, scale)
    exact, shrink = fc.conjugate(data, prior), 1 - 0.5 / d
    pair = None if d == 2 else (shrink * (df + n), shrink * (scale + scatter))
    proposal = "prior" if pair is None else fc.InverseWishart(*pair)

    def ours():
        post = fc.importance(data, prior, draws=size, proposal=proposal, rng=RNG, **_INDEPENDENT)
        return post.mean(), post.mcse

    def check(result):
        assert_within_error(result[0], exact.mean(), 1.2 * result[1])

    fewer = min(size, 2**23 // d**2)
    loops = by_hand.peers(by_hand.importance, (scatter, n, df, scale, fewer), fewer, check)
    return {
        "fastcov": Run(ours, size, check),
        "numpy": Run(lambda: reference.importance(scatter, n, df, scale, fewer, RNG, pair), fewer, check),
        **(loops if d == 2 else {}),
    }


def gibbs(d, size):
    """An item is one sweep of one chain. fastcov's time includes its convergence check.

    NumPy runs as many chains as suit it, and its sweeps all count although most of them are warm-up.
    """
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
        return np.array([kept[20:]])

    def check(sample):
        assert_mean(sample[:1000, :4000:4, 0].reshape(-1, d), truth)

    def ours():
        return fc.gibbs(data, prior, draws=size, warmup=warmup, chains=chains, rng=RNG).draws

    sweeps, many = chains * (warmup + size), 2**14 // d
    loops = by_hand.peers(by_hand.gibbs, (scatter, n, df, scale, size, chains, warmup), sweeps, check)
    return {
        "fastcov": Run(ours, sweeps, check),
        "numpy": Run(lambda: reference.gibbs(scatter, n, df, scale, 4, many, 12, RNG), many * 16, check),
        **(loops if d == 2 else {}),
        "scipy": Run(in_scipy, 220, check),
    }


def _fit_of(rows, prior=None, **options):
    """An item is one fit."""

    def check(post):
        assert_within_error(post.mean("sd"), np.sqrt(random_scale(post.dim).diagonal()), post.std("sd"))

    return Run(lambda: fc.fit(rows, prior, rng=0, **options), 1, check)


def _fit(prior, gaps, d, size):
    """NUTS, the peer, has its own benchmark."""
    rows = random_rows(size, d)
    rows[np.random.default_rng(0).random(rows.shape) < gaps] = np.nan
    return {"fastcov": _fit_of(rows, prior)}


def patterned_fit(d, size):
    """Three patterns of gaps, which are not monotone, in a tenth of the rows each; beside no gaps."""
    complete = random_rows(size, d)
    gappy = complete.copy()
    gappy[::10, 0] = gappy[1::10, 1] = gappy[2::10, -2:] = np.nan
    return {"fastcov": _fit_of(gappy), "complete": _fit_of(complete)}


def heavy_tailed_fit(d, size):
    """Student's t rows, which give the robust likelihood all its work to do; beside the Gaussian one."""
    rows = random_rows(size, d)
    rows = (rows - rows.mean(0)) * np.sqrt(4 / np.random.default_rng(0).chisquare(6, (size, 1)))
    return {"fastcov": _fit_of(rows), "gaussian": _fit_of(rows, likelihood="gaussian")}


default_fit = functools.partial(_fit, None, 0)
lkj_fit = functools.partial(_fit, fc.LKJ(2), 0)
custom_fit = functools.partial(_fit, fc.CustomPrior(compiled_lkj), 0)
gappy_fit = functools.partial(_fit, None, 0.1)
