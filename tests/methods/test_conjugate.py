"""Exact posteriors, and the quadrature behind their intervals."""

import mpmath
import numpy as np
import pytest
from helpers import (
    QUANTITIES,
    P,
    assert_distributed,
    assert_mean,
    assert_within_error,
    derived,
    random_rows,
    random_scale,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import fastcov as fc


def prior_alone(df, scale):
    return fc.conjugate(np.empty((0, len(scale))), fc.InverseWishart(df, scale), assume_centered=True)


def pair(rho):
    return np.array([[4, 6 * rho], [6 * rho, 9]])


@pytest.mark.parametrize("of", QUANTITIES)
@pytest.mark.parametrize(
    ("df", "scale"),
    [(2.2, pair(0.3)), (3, pair(-0.9)), (14.5, pair(0.9999)), (21, random_scale(4)), (1e7, random_scale(3))],
)
def test_summaries_match_independent_draws(df, scale, of):
    post, size = prior_alone(df, scale), 100_000
    values = derived(fc.reference.invwishart_rvs(df, scale, size, 0), of)
    is_fixed = values.std(0) < 1e-12
    for level in 0.5, 0.99:
        for end, tail in zip(post.interval(level, of), ((1 - level) / 2, (1 + level) / 2), strict=True):
            assert_within_error((values < end).mean(0)[~is_fixed], tail, np.sqrt(tail * (1 - tail) / size))
            assert_array_equal(end[is_fixed], 1)
    if df > 10 or of not in ("covariance", "sd"):
        assert_mean(values, post.mean(of))
        assert_mean(((values - post.mean(of)) ** 2)[:, ~is_fixed], post.std(of)[~is_fixed] ** 2)


@pytest.mark.parametrize("m", [2.5, 6, 60])
@pytest.mark.parametrize("rho", [0, 0.4, -0.69, 0.71, 0.995])
def test_correlation_matches_fishers_density(m, rho):
    def density(z):
        r = np.tanh(z)
        return (
            np.cosh(z) ** (1 - m)
            * (1 - rho * r) ** (0.5 - m)
            * special.hyp2f1(0.5, 0.5, m + 0.5, (1 + rho * r) / 2)
        )

    def integral(function, stop=40):
        centre = np.arctanh(rho)
        return sum(
            integrate.quad(function, a, b, epsabs=0, epsrel=1e-10)[0]
            for a, b in ((-40, centre), (centre, stop))
        )

    post, total = prior_alone(m, pair(rho)), integral(density)
    ends = [integral(density, np.arctanh(end[0, 1])) / total for end in post.interval(0.95, "correlation")]
    assert_allclose(ends, [0.025, 0.975], atol=1e-5)
    mean = integral(lambda z: (1 + np.tanh(z)) * density(z)) / total - 1
    assert post.mean("correlation")[0, 1] == pytest.approx(mean, abs=1e-7 if m > 5 else 1e-4)


@pytest.mark.parametrize("of", QUANTITIES[:4])
@pytest.mark.parametrize("excess", [3, 200])
def test_many_columns_agree_with_their_pairs(of, excess):
    """Beyond 33 pairs the quadrature is interpolated."""
    scale = random_scale(12) + 9 * np.outer(*[np.arange(12) < 3] * 2)
    whole, block = prior_alone(12 + excess, scale), np.ix_([1, 2], [1, 2])
    if of in ("covariance", "correlation"):
        part = prior_alone(2 + excess, scale[block])
    else:
        part = prior_alone(12 + excess, np.linalg.inv(np.linalg.inv(scale)[block]))
    assert_allclose([end[block] for end in whole.interval(0.9, of)], part.interval(0.9, of), rtol=1e-4)
    assert_allclose(whole.mean(of)[block], part.mean(of), rtol=1e-6)


@pytest.mark.parametrize("df", [1.001, 2.001, 2.1])
def test_intervals_under_a_prior_that_is_barely_proper(df):
    assert 0 < prior_alone(df, P).mean("correlation")[0, 1] < 0.6
    for of in QUANTITIES:
        low, high = prior_alone(df, P).interval(0.95, of)
        assert (low <= high).all()


def test_one_column_is_the_inverse_gamma():
    y = random_rows(12, 1)
    post, exact = fc.conjugate(y, fc.InverseWishart(3, [[2.0]])), stats.invgamma(7, scale=1 + 6 * y.var())
    assert_allclose(
        np.ravel([post.mean(), post.std(), *post.interval(0.9)]),
        [exact.mean(), exact.std(), *exact.interval(0.9)],
    )
    assert post.mean("sd")[0] == pytest.approx(exact.expect(np.sqrt))
    assert_array_equal(post.interval(0.9, "correlation"), [[[1]], [[1]]])


@pytest.mark.parametrize("df", [2.5, 190, 210, 1e9])
def test_the_spread_of_a_standard_deviation(df):
    with mpmath.workdps(50):
        shape = mpmath.mpf(df) / 2
        variance = 1 / (shape - 1) - mpmath.gammaprod([shape - 0.5], [shape]) ** 2
    assert prior_alone(df, [[2.0]]).std("sd")[0] == pytest.approx(float(variance) ** 0.5, rel=1e-9)


@pytest.mark.parametrize("prior", [fc.Jeffreys(), fc.IndependenceJeffreys(), fc.InverseWishart(4, P)])
def test_an_unknown_mean_costs_one_row(prior):
    X = random_rows(15, 2)
    unknown, known = fc.conjugate(X, prior), fc.conjugate(fc.Scatter(14 * np.cov(X.T), 14), prior)
    assert unknown.distribution.df == known.distribution.df
    assert_allclose(unknown.mean(), known.mean(), rtol=1e-12)
    assert_allclose(unknown.location, X.mean(0))
    assert (unknown.n, known.n) == (15, 14)
    assert not known.location.any()


@given(st.integers(1, 4), st.integers(0, 8), st.floats(0.01, 50), st.integers(0, 99))
def test_normal_inverse_wishart_matches_its_row_by_row_predictions(d, n, precision, seed):
    X, loc, df, scale = random_rows(n, d, seed), np.arange(d) - 1.0, d + 0.5, random_scale(d)
    post, evidence = fc.conjugate(X, fc.NormalInverseWishart(loc, precision, df, scale)), 0.0
    for row in X:
        evidence += stats.multivariate_t(loc, scale * (1 + 1 / precision) / (df - d + 1), df - d + 1).logpdf(
            row
        )
        scale = scale + precision / (precision + 1) * np.outer(row - loc, row - loc)
        loc, precision, df = loc + (row - loc) / (precision + 1), precision + 1, df + 1
    assert post.log_evidence == pytest.approx(evidence, abs=1e-9)
    assert post.distribution.df == pytest.approx(df)
    assert_allclose(post.distribution.scale, scale, rtol=1e-9)
    assert_allclose(post.location, loc, atol=1e-12)


def test_evidence_under_an_overwhelming_prior_is_the_likelihood():
    X = random_rows(30, 2)
    post = fc.conjugate(X, fc.InverseWishart(1e14, 1e14 * P), assume_centered=True)
    assert post.log_evidence == pytest.approx(stats.multivariate_normal(cov=P).logpdf(X).sum(), abs=1e-8)


@pytest.mark.parametrize("centered", [True, False])
def test_no_rows_leave_the_prior(centered):
    post = fc.conjugate(np.empty((0, 2)), fc.InverseWishart(5, P), assume_centered=centered)
    assert (post.distribution.df, post.log_evidence, post.n) == (5, 0, 0)
    assert_array_equal(post.distribution.scale, P)


def test_what_does_not_exist_raises():
    post = fc.conjugate(random_rows(4, 2), fc.IndependenceJeffreys())
    for ask, message in [
        (post.mean, r"df > d \+ 1"),
        (post.std, r"df > d \+ 3"),
        (lambda: post.std("sd"), r"df > d \+ 1"),
        (lambda: post.log_evidence, "improper"),
        (fc.conjugate(np.empty((0, 2)), fc.InverseWishart(5, P)).predict, "no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()
    assert "left blank" in str(post.summary())


def test_predictions_are_students_t():
    X, direction = random_rows(6, 3), np.array([1.0, -2.0, 0.5])
    y, df = X @ direction, 3
    rows = fc.conjugate(X, fc.IndependenceJeffreys()).predict(50_000, rng=0)
    assert_distributed(rows @ direction, stats.t(df, y.mean(), np.sqrt(6 * y.var() * (1 + 1 / 6) / df)))


def coverage(prior_df_error):
    """Of the 95% intervals over 1e5 data sets whose covariances come from the prior."""
    rng, sets, n, df = np.random.default_rng(5), 100_000, 5, 4
    truths = fc.reference.invwishart_rvs(df, P, sets, rng)
    data = rng.normal(size=(sets, n, 2)) @ np.linalg.cholesky(truths).mT + [3, -1]
    post = fc.conjugate(data, fc.InverseWishart(df + prior_df_error, P))
    shares = []
    for of in QUANTITIES:
        (low, high), truth = post.interval(0.95, of), derived(truths, of)
        is_covered = (low <= truth) & (truth <= high)
        shares.extend(is_covered[:, 0, 1:].mean(0) if "correlation" in of else is_covered.mean(0).ravel())
    return np.array(shares), np.sqrt(0.95 * 0.05 / sets)


def test_exact_intervals_cover_at_their_level():
    shares, error = coverage(0)
    assert_within_error(shares, 0.95, error)


def test_the_coverage_test_catches_a_df_that_is_off_by_one():
    shares, error = coverage(1)
    with pytest.raises(AssertionError):
        assert_within_error(shares, 0.95, error)
