"""Monte Carlo where it is needed: under priors with no closed form, and to a given error."""

import functools
import math

import numba
import numpy as np
from helpers import assert_within_error, random_rows

import fastcov as fc

from .base import RNG, Run

RTOL = 1e-5
_FLOATS_IN_RANDOM_RUN = 2**26


@numba.njit
def _exponential_variances(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i, i]
    return -0.1 * total


@numba.njit
def _first_variance(x):
    return x[0, 0]


def _weighted(prior, d, size):
    """Beside an inverse-Wishart prior. Each has independent draws from a proposal that was fitted before."""
    data = fc.Scatter.from_data(random_rows(20 * d, d))

    def run(prior):
        first = fc.importance(data, prior, rng=0)

        def check(post):
            assert_within_error(post.mean(), first.mean(), 1.2 * np.hypot(post.mcse, first.mcse))

        options = {"draws": size, "proposal": first.proposal, "points": "random", "rng": RNG}
        return Run(lambda: fc.importance(data, prior, **options), size, check)

    return {"fastcov": run(prior), "inverse Wishart": run(fc.InverseWishart(d + 2, np.eye(d)))}


under_lkj = functools.partial(_weighted, fc.LKJ(2))
under_compiled_prior = functools.partial(_weighted, fc.CustomPrior(_exponential_variances))


def _relative_error(post):
    sds = np.sqrt(post.mean().diagonal())
    return float((post.mcse / np.outer(sds, sds)).max())


def to_an_error(d, size):
    """An item is one posterior mean of `size` rows under LKJ, to `RTOL`, with the fitting of its proposal.

    Independent draws could take minutes. They stop sooner, and count for the share of the work that they did.
    """
    run = functools.partial(fc.importance, fc.Scatter.from_data(random_rows(size, d)), fc.LKJ(2))
    plain = functools.partial(run, draws=_FLOATS_IN_RANDOM_RUN // d**2, points="random", rng=0)
    first = plain()

    def check(post):
        assert_within_error(post.mean(), first.mean(), 1.2 * np.hypot(post.mcse, first.mcse))
        assert post.points == "random" or _relative_error(post) <= RTOL

    return {
        "fastcov": Run(lambda: run(rtol=RTOL, rng=1), 1, check),
        "random": Run(plain, (RTOL / _relative_error(first)) ** 2, check),
    }


def _expectation(points, d, size):
    distribution = fc.InverseWishart(d + 11, 10 * np.eye(d))

    def draws_alone():
        for block in distribution.iter_rvs(size, rng=RNG):
            first = block[:1000, 0, 0].copy()
        return first.mean(), first.std() / math.sqrt(len(first))

    def ours():
        return distribution.expect(_first_variance, draws=size, points=points, return_mcse=True, rng=RNG)

    def check(result):
        assert_within_error(result[0], 1, 1.2 * result[1])

    return {"fastcov": Run(ours, size, check), "iter_rvs": Run(draws_alone, size, check)}


on_random_draws = functools.partial(_expectation, "random")
on_sobol_points = functools.partial(_expectation, "sobol")
