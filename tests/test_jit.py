"""fastcov.jit, from users' compiled code and from Python."""

import pickle

import numba
import numpy as np
import pytest
from helpers import (
    P,
    assert_distributed,
    assert_inverse_wishart,
    assert_mean,
    assert_wishart,
    assert_within_error,
    random_rows,
    random_scale,
)
from numba.core.errors import TypingError
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastcov as fc
from fastcov import jit

SOURCES = {"stream": lambda: jit.stream(1, 2), "generator": lambda: np.random.default_rng(1)}
every_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
FACTOR = np.linalg.cholesky(P)


@numba.njit(fastmath=True)
def draws_of_each_kind(state, df, factor, size):
    out = np.full((4, size, *factor.shape), 7.0)
    for i in range(size):
        jit.invwishart(state, df, factor, out[0, i])
        jit.invwishart_cholesky(state, df, factor, out[1, i])
        out[2, i] = factor
        jit.wishart(state, df, out[2, i], out[2, i])
        jit.wishart_cholesky(state, df, factor, out[3, i])
    return out


@every_source
@pytest.mark.parametrize(("d", "excess"), [(1, 0.5), (2, 1.4), (2, 6.5), (3, 1.4), (11, 4.5)])
def test_matrix_draws_have_the_exact_distribution(source, d, excess):
    scale, df = random_scale(d), d - 1 + excess
    inverse, inverse_factors, plain, factors = draws_of_each_kind(
        source(), df, np.linalg.cholesky(scale), 100_000 // d**2
    )
    for draws in inverse, inverse_factors @ inverse_factors.mT:
        assert_inverse_wishart(draws, df, scale)
    for draws in plain, factors @ factors.mT:
        assert_wishart(draws, df, scale)
    assert_array_equal(inverse, inverse.mT)
    assert not np.triu([factors, inverse_factors], 1).any()


@pytest.mark.parametrize("d", [2, 3])
def test_df_just_above_its_limit_gives_no_nan(d):
    draws = draws_of_each_kind(jit.stream(0, 0), d - 0.999, np.linalg.cholesky(random_scale(d)), 5000)
    assert np.isinf(draws[0]).any()
    assert not np.isnan(draws).any()


@numba.njit(fastmath=True)
def scalars_and_rows(state, mean, factor, size):
    out = np.empty((size, 4 + mean.size))
    for row in out:
        row[:4] = jit.uniform(state), jit.normal(state), jit.gamma(state, 0.3)[0], jit.gamma(state, 4)[0]
        jit.multivariate_normal(state, mean, factor, row[4:])
    return out


@every_source
def test_scalars_and_normal_rows(source):
    mean, scale = np.arange(3.0), random_scale(3)
    columns = scalars_and_rows(source(), mean, np.linalg.cholesky(scale), 100_000)
    for column, law in zip(
        columns.T, [stats.uniform(), stats.norm(), stats.gamma(0.3), stats.gamma(4)], strict=False
    ):
        assert_distributed(column, law)
    deviations = columns[:, 4:] - mean
    assert_mean(deviations[:, :, None] * deviations[:, None, :], scale)
    assert_distributed(((deviations @ np.linalg.inv(scale)) * deviations).sum(1), stats.chi2(3))


@numba.njit(parallel=True, fastmath=True)
def one_stream_for_each_task(seed, dfs, factor):
    out, statuses = np.zeros((dfs.size, 2, 2)), np.empty(dfs.size, np.int64)
    for task in numba.prange(dfs.size):
        statuses[task] = jit.invwishart(jit.stream(seed, task), dfs[task], factor, out[task])
    return out, statuses


def test_streams_in_prange_are_independent_and_repeatable():
    dfs = np.full(30_000, 4.5)
    dfs[:3] = np.nan, np.inf, 1  # the caller's fastmath must not remove the checks
    draws, statuses = one_stream_for_each_task(9, dfs, FACTOR)
    assert statuses.tolist() == [jit.BAD_NUMBER] * 3 + [jit.OK] * 29_997
    assert_inverse_wishart(draws[3:], 4.5, P)
    state, out = jit.stream(0, 0), np.empty((2, 2))
    jit.reseed(state, 9, 12_345)
    assert jit.invwishart(pickle.loads(pickle.dumps(state)), 4.5, FACTOR, out) == jit.OK
    assert_array_equal(out, draws[12_345])
    firsts = {
        jit.normal(jit.stream(seed, index)) for seed in (0, 1, 2**32, -1) for index in (0, 1, 2**32, 2**62)
    }
    assert len(firsts) == 16


@pytest.mark.parametrize("d", [1, 2, 6])
def test_densities_agree_with_scipy(d):
    x, scale, rows, work = random_scale(d, 1), random_scale(d), random_rows(9, d), np.empty((d, d))
    factor, normal = np.linalg.cholesky(scale), stats.multivariate_normal(rows[0], scale)
    scatter = (rows - rows[0]).T @ (rows - rows[0])
    for (value, status), expected in [
        (jit.invwishart_logpdf(x, d - 0.3, factor, work), stats.invwishart.logpdf(x, d - 0.3, scale)),
        (jit.wishart_logpdf(x, d - 0.3, factor, work), stats.wishart.logpdf(x, d - 0.3, scale)),
        (jit.wishart_logpdf(-x, d - 0.3, factor, work), -np.inf),
        (jit.multivariate_normal_logpdf(rows[1], rows[0], factor, work), normal.logpdf(rows[1])),
        (jit.log_likelihood(scatter, 9.0, factor, work), normal.logpdf(rows).sum()),
    ]:
        assert status == jit.OK
        assert value == pytest.approx(expected, rel=1e-10)


def test_running_scatters_and_the_conjugate_update():
    rows, prior = random_rows(20, 3), fc.InverseWishart(5, random_scale(3))
    about_zero, about_mean, mean, n = np.zeros((3, 3)), np.zeros((3, 3)), np.zeros(3), 0.0
    for row, weight in [*((row, 1.0) for row in rows), (rows[0], -1.0)]:
        assert jit.scatter_update(about_zero, row, weight) == jit.OK
        n, _ = jit.scatter_update_about_mean(about_mean, mean, n, row, weight)
    assert_allclose(about_zero, rows[1:].T @ rows[1:])
    assert_allclose(about_mean, 18 * np.cov(rows[1:].T))
    assert_allclose(mean, rows[1:].mean(0))
    out, exact = np.empty((3, 3)), fc.conjugate(rows[1:], prior).distribution
    assert jit.conjugate_update(5.0, prior.scale.copy(), about_mean, n - 1, out) == (exact.df, jit.OK)
    assert_allclose(out, np.linalg.cholesky(exact.scale))
    assert jit.cholesky(about_zero, about_zero) == jit.OK
    assert_allclose(about_zero, np.linalg.cholesky(rows[1:].T @ rows[1:]))


@numba.njit
def sweeps(state, scatter, n, scale, count):
    out, work, a = np.empty((count, *scatter.shape)), np.empty_like(scatter), 1 / scale**2
    for i in range(count):
        jit.gibbs_sweep(state, scatter, n, 2.0, scale, a, out[i], work)
    return out


@pytest.mark.parametrize("d", [2, 4])
def test_gibbs_sweeps_agree_with_the_sampler(d):
    scatter, scale = 15 * random_scale(d), np.linspace(0.5, 25, d)
    means = sweeps(jit.stream(0, 0), scatter, 15.0, scale, 101_000)[1000:].reshape(100, -1, d, d).mean(1)
    post = fc.gibbs(fc.Scatter(scatter, 15), fc.HuangWand(2, scale), draws=50_000, rng=0)
    assert_within_error(means.mean(0), post.mean(), np.hypot(means.std(0) / 10, post.mcse))


def test_faults_come_back_as_statuses():
    state, out, work, ones = jit.stream(0, 0), np.full((2, 2), 7.0), np.empty((2, 2)), np.ones(2)
    for status, expected in [
        (jit.invwishart(state, 4.5, P, out), jit.BAD_FACTOR),
        (jit.invwishart(state, 4.5, FACTOR.T.copy(), out), jit.BAD_FACTOR),
        (jit.invwishart(state, 4.5, FACTOR * np.nan, out), jit.BAD_FACTOR),
        (jit.invwishart(state, 4.5, random_scale(3), np.empty((3, 3))), jit.BAD_FACTOR),
        (jit.invwishart(state, 4.5, np.eye(3), out), jit.BAD_SHAPE),
        (jit.invwishart(state, 4.5, FACTOR, np.empty((2, 3))), jit.BAD_SHAPE),
        (jit.cholesky(FACTOR, out), jit.BAD_MATRIX),
        (jit.cholesky(P * np.inf, out), jit.BAD_MATRIX),
        (jit.cholesky(np.ones((2, 2)), work), jit.NOT_POSITIVE_DEFINITE),
        (jit.scatter_update(out, ones * np.nan, 1.0), jit.BAD_NUMBER),
        (jit.scatter_update(out, np.ones(3), 1.0), jit.BAD_SHAPE),
        (jit.wishart_logpdf(P, 1.0, FACTOR, work)[1], jit.BAD_NUMBER),
        (jit.conjugate_update(0.0, 0 * P, P, 1.0, out)[1], jit.BAD_NUMBER),
        (jit.gibbs_sweep(state, P, 3.0, 2.0, ones, 0 * ones, out, work), jit.BAD_NUMBER),
    ]:
        assert jit.explain(status) == jit.explain(expected)
    assert (out == 7).all()


def test_wrong_types_do_not_compile():
    with pytest.raises(TypingError, match="writable float64"):
        jit.cholesky(P, np.empty((2, 2), int))
    with pytest.raises(TypingError, match=r"state must come from fastcov\.jit\.stream"):
        jit.normal(np.zeros(500))
    state = jit.stream(0, 0)
    with pytest.raises(TypingError, match="passed as an argument"):
        numba.njit(lambda: jit.normal(state))()
    with pytest.raises(TypingError):
        jit.stream(0.5, 0)
