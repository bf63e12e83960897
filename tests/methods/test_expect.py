"""`expect` on distributions and posteriors, against closed forms."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from helpers import P, assert_within_error, random_rows, random_scale
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import fastcov as fc

DATA, PRIOR = fc.Scatter([[8.7, 1.9], [1.9, 23.4]], 10), fc.InverseWishart(5, P)
either_points = pytest.mark.parametrize("points", ["sobol", "random"])


@numba.njit
def corners(x):
    """It fails on a first variance beyond 1e6, and spoils its argument."""
    if x[0, 0] > 1e6:
        raise OverflowError("too large")
    result = np.log(x[0, 0]), x[0, -1], x[-1, 0], 1.0 * (x[-1, -1] > 0.2)
    x[:] = np.nan
    return result


def true_corners(df, scale):
    """Each variance is its scale over a chi-square."""
    excess = df - len(scale) + 1
    of_log, covariance = np.log(scale[0, 0] / 2) - special.digamma(excess / 2), scale[0, -1] / (excess - 2)
    return [of_log, covariance, covariance, stats.chi2(excess).cdf(scale[-1, -1] / 0.2)]


@either_points
@pytest.mark.parametrize("d", [2, 13])
def test_errors_are_one_mcse_in_size(d, points):
    scale = random_scale(d)
    distribution = fc.InverseWishart(d + 11, scale * 2 / scale[-1, -1])
    runs = [
        distribution.expect(corners, draws=5003, points=points, return_mcse=True, rng=k) for k in range(80)
    ]
    scores = np.array([(mean - true_corners(d + 11, distribution.scale)) / mcse for mean, mcse in runs])
    assert_within_error(scores.mean(0), 0, 80**-0.5)
    assert_within_error(scores.std(0), 1, 160**-0.5)


@either_points
@pytest.mark.parametrize("df", [1.3, 7])
def test_a_batch_of_wisharts(df, points):
    batch = fc.Wishart([df, 2 * df], P)
    mean, mcse = batch.expect(lambda x: x, vectorized=True, points=points, return_mcse=True, rng=0)
    assert_within_error(mean, batch.mean(), mcse)
    assert_within_error(batch.expect(lambda x: x, draws=500, rng=0), batch.mean(), np.sqrt(batch.var() / 500))


def test_short_runs_of_a_batch_are_drawn_together():
    batch = fc.InverseWishart([9, 12, 15], P)
    draws = batch.rvs(4000, rng=0)
    means = batch.expect(corners, draws=4000, rng=0)
    assert_allclose(means[:, :2], np.stack([np.log(draws[..., 0, 0]), draws[..., 0, 1]], -1).mean(0))


@either_points
def test_the_result_depends_on_the_seed_alone(points):
    def run(func=corners, **options):
        return fc.InverseWishart(9, P).expect(func, draws=9001, points=points, rng=1, **options)

    assert_array_equal(run(workers=1), run(workers=3))
    with ThreadPoolExecutor(2) as executor:
        assert_array_equal(run(executor=executor), run())
    assert_allclose(run(corners.py_func), run(), rtol=1e-11)


def test_it_stops_at_the_requested_error_or_warns():
    post = fc.conjugate(DATA, PRIOR)
    mean, mcse = post.expect(corners, rtol=1e-5, return_mcse=True, rng=0)
    assert 1e-6 < mcse.max() / np.abs(mean).max() <= 1e-5
    assert_within_error(mean, true_corners(15, post.distribution.scale), mcse)
    with pytest.warns(fc.UnreliableRunWarning, match="did not reach rtol=1e-09 in 5,000 draws"):
        post.expect(corners, rtol=1e-9, draws=5000, rng=0)


@either_points
def test_a_weighted_run_can_go_on(points):
    post, scale = fc.importance(DATA, PRIOR, draws=5000, points=points, rng=0), P + DATA.matrix
    mean, mcse = post.expect(corners, return_mcse=True)
    assert_allclose([mean[1], mcse[1]], [post.mean()[0, 1], post.mcse[0, 1]], rtol=1e-7)
    mean, finer = post.expect(corners, draws=500_000, return_mcse=True)
    assert finer[1] < mcse[1] / 5
    assert_within_error(mean, true_corners(15, scale), finer)
    assert post.expect(corners, rng=1)[1] != post.expect(corners)[1]


def test_chains_average_their_own_draws():
    post = fc.gibbs(random_rows(12, 2), rng=0)
    mean, mcse = post.expect(lambda x: x[0, 0], return_mcse=True)
    assert mean == pytest.approx(post.draws[..., 0, 0].mean())
    assert_within_error(mean, post.mean()[0, 0], mcse)
    with pytest.raises(ValueError, match="4,000 fixed draws"):
        post.expect(np.trace, draws=10)
    with pytest.warns(fc.UnreliableRunWarning, match="did not reach rtol"):
        post.expect(np.trace, rtol=1e-6)


def test_a_mixture_that_no_kernel_draws():
    post = fc.empirical_bayes(random_rows(30, 3))
    mean, mcse = post.expect(lambda x: x, vectorized=True, rtol=2e-3, return_mcse=True, rng=0)
    assert 5e-4 < mcse.max() / mean.max() <= 2e-3
    assert_within_error(mean, post.rvs(200_000, rng=1).mean(0), 1.3 * mcse)


def test_an_exception_in_compiled_code_reaches_the_caller():
    with pytest.raises(OverflowError, match="too large"):
        fc.InverseWishart(3, 100 * P).expect(corners, draws=10**6, rng=0)


@pytest.mark.parametrize(
    ("func", "options", "message"),
    [
        (3, {}, "func must be a function"),
        (np.trace, {"points": "halton"}, "points must be"),
        (np.trace, {"points": "sobol", "draws": 5}, "at least 32"),
        (np.trace, {"rtol": 0}, "rtol must be"),
        (lambda x: x[x > 1], {}, "func"),
    ],
)
def test_bad_options_are_refused(func, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        PRIOR.expect(func, rng=0, **options)
