"""Empirical Bayes, against its evidence in 60-digit arithmetic, and the coverage of its intervals."""

import math

import mpmath
import numpy as np
import pytest
from helpers import (
    ALPHA,
    QUANTITIES,
    P,
    assert_distributed,
    assert_within_error,
    derived,
    random_rows,
    random_scale,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats

import fastcov as fc
from fastcov.posterior.empirical_mixture import mixture_of


def exact_evidence(S, n, target, k):
    with mpmath.workdps(60):
        d, k = len(S), mpmath.mpf(float(k))
        df = k + d + 1
        total = sum(mpmath.loggamma((df + n - j) / 2) - mpmath.loggamma((df - j) / 2) for j in range(d))
        total -= (df + n) / 2 * sum(mpmath.log1p(value / k) for value in linalg.eigvalsh(S, target))
        return float(total - n * d / 2 * mpmath.log(mpmath.pi * k) - n / 2 * np.linalg.slogdet(target)[1])


def targets(sample):
    d, sds = len(sample), np.sqrt(sample.diagonal())
    average = (sample / np.outer(sds, sds))[np.triu_indices(d, 1)].mean()
    return {
        "diagonal": np.diag(sds**2),
        "identity": np.trace(sample) / d * np.eye(d),
        "constant_correlation": (average + (1 - average) * np.eye(d)) * np.outer(sds, sds),
        "given": random_scale(d, 9),
    }


@given(st.integers(2, 7), st.integers(4, 60), st.sampled_from(list(targets(P))), st.integers(0, 99))
def test_it_finds_the_largest_evidence(d, rows, name, seed):
    X = random_rows(rows, d, seed)
    S, n = fc.reference.scatter(X), rows - 1
    target = targets(S / n)[name]
    post = fc.empirical_bayes(X, target=target if name == "given" else name)
    k = min(post.df - d - 1, 1e15)
    assert post.log_evidence == pytest.approx(exact_evidence(S, n, target, k), abs=1e-7)
    for other in (*np.geomspace(1e-3, 1e9, 13), 0.999 * k, 1.001 * k):
        assert exact_evidence(S, n, target, other) <= post.log_evidence + 1e-7
    assert post.shrinkage == pytest.approx(k / (k + n))
    assert_allclose(
        post.mean(), post.shrinkage * target + (1 - post.shrinkage) * S / n, rtol=1e-10, atol=1e-13
    )
    assert post.shrinkage == pytest.approx(fc.reference.empirical_bayes(S, n, target)[0], abs=2e-3)


def test_the_boundary_is_found_exactly_where_the_evidence_still_rises():
    n, d = 40, 3
    data = np.random.default_rng(0).normal(size=(3000, n, d))
    post = fc.empirical_bayes(data, target=np.eye(d), assume_centered=True)
    eigenvalues = np.linalg.eigvalsh(data.mT @ data)
    slope = (eigenvalues**2).sum(1) - 2 * (n + d + 1) * eigenvalues.sum(1) + n * d * (n + d + 1)
    is_clear = np.abs(slope) > 0.1
    assert (post.at_boundary == (slope < 0))[is_clear].all()
    assert post.at_boundary.mean() > 0.5


def test_at_the_boundary_the_estimate_is_the_target_and_all_else_has_a_width():
    X = random_rows(20, 2)
    post = fc.empirical_bayes(X, target="sample", assume_centered=True)
    assert (post.at_boundary, post.df, post.shrinkage) == (True, np.inf, 1)
    for estimate in post.mean(), post.mode(), np.linalg.inv(post.mean("precision")):
        assert_allclose(estimate, X.T @ X / 20, rtol=1e-12)
    assert post.log_evidence == pytest.approx(stats.multivariate_normal(cov=X.T @ X / 20).logpdf(X).sum())
    assert all((section.values[:, 1] > 0).all() for section in post.summary().sections)
    assert "At the boundary" in str(post.summary())
    with pytest.raises(ValueError, match=r"boundary.*rvs\(\)"):
        _ = post.distribution


@pytest.mark.parametrize(("target", "df", "scale"), [("sample", 5, 5 * P), ("diagonal", 7, np.diag([16, 8]))])
def test_a_given_df_makes_an_ordinary_prior(target, df, scale):
    data = fc.Scatter(10 * P, 10)
    post = fc.empirical_bayes(data, target=target, df=df)
    exact = fc.conjugate(data, fc.InverseWishart(df, scale))
    assert (post.df, post.at_boundary) == (df, False)
    assert_allclose(post.distribution.std(), exact.std(), rtol=1e-9)
    assert post.log_evidence == pytest.approx(exact.log_evidence)
    nothing_fitted = fc.empirical_bayes(data, target=scale / (df - 3), df=df)
    assert_allclose(nothing_fitted.interval(), exact.interval(), rtol=1e-9)
    assert_allclose(nothing_fitted.rvs(9, rng=0), exact.rvs(9, rng=0), rtol=1e-9)


def test_a_given_df_is_the_strength_of_the_correlations():
    draws = fc.empirical_bayes(fc.Scatter(10 * P, 10), df=7).rvs(20_000, rng=0)
    exact = stats.invwishart(17, 10 * P + np.diag([16, 8])).rvs(20_000, random_state=0)
    assert stats.ks_2samp(*(derived(each, "correlation")[:, 0, 1] for each in (draws, exact))).pvalue > ALPHA


OPTIONS = [{"target": name} for name in ("diagonal", "identity", "constant_correlation", "sample")]


@pytest.mark.parametrize("options", [*OPTIONS, {"target": random_scale(3, 9)}, {"df": 50}])
def test_every_result_describes_the_same_draws(options):
    X = np.stack([random_rows(rows, 3)[:14] for rows in (14, 15)])
    post, count = fc.empirical_bayes(X, **options), 20_000
    draws = post.rvs(count, rng=0)
    assert_distributed(13 * X[1, :, 2].var(ddof=1) / draws[:, 1, 2, 2], stats.chi2(13))
    for of in QUANTITIES:
        values, mean, (low, high) = derived(draws, of), post.mean(of), post.interval(0.8, of)
        assert ((low <= mean) & (mean <= high)).all()
        for end, beyond in (low, values < low), (high, values > high):
            assert_within_error(beyond.mean(0)[~np.isclose(end, mean)], 0.1, math.sqrt(0.09 / 1800))
        squares = (values - mean) ** 2
        assert_within_error(post.std(of) ** 2, squares.mean(0), squares.std(0) / math.sqrt(1800) + 1e-20)
    assert_allclose(post.expect(lambda x: x, vectorized=True, draws=count, rng=0), draws.mean(0))
    normals = np.random.default_rng(1).normal(size=(count, 2, 3, 1))
    rows = (np.linalg.cholesky(draws) @ normals)[..., 0] * math.sqrt(1 + 1 / 14)
    predicted = post.predict(count, rng=2) - post.location
    for direction in [1, 1, 1], [1, -1, 0], np.linalg.eigh(np.cov(X[0].T))[1][:, 0]:
        assert (stats.ks_2samp(rows @ direction, predicted @ direction).pvalue > ALPHA).all()
    assert_array_equal(post.interval(), fc.empirical_bayes(X, **options).interval())


def test_the_strength_has_the_posterior_of_the_formula():
    n, d = 12, 3
    R = np.corrcoef(random_rows(n + 1, d).T)
    k = n * np.exp(np.linspace(-20, 12, 4001))
    of_prior = special.multigammaln((k + d - 1) / 2, d) - (k + d - 1) * d / 2 * np.log(k)
    log_dets = np.linalg.slogdet(k[:, None, None] * np.eye(d) + n * R)[1]
    evidence = special.multigammaln((k + n + d - 1) / 2, d) - (k + n + d - 1) / 2 * log_dets - of_prior
    a = k / (k + n)
    density = np.exp(evidence - evidence.max()) * (1 + n / (k + 1)) ** (d / 2) * a**-1.5 * a * (1 - a)
    strengths = mixture_of(np.array(12.0), R, np.eye(d), is_average=False, strength=None).strengths[:64]
    assert_allclose(
        np.interp(strengths, k, density.cumsum() / density.sum()), np.arange(0.5, 64) / 64, atol=0.05
    )


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("rho", [0, 0.7])
def test_intervals_cover_independent_columns_and_a_lone_link(options, rho):
    sets, truth = 100, np.diag([1, 1, 1.5, 2, 3]) + np.pad([[0, rho], [rho, 0]], (0, 3))
    post = fc.empirical_bayes(
        np.random.default_rng(0).multivariate_normal(np.zeros(5), truth, (sets, 30)), **options
    )
    draws = post.rvs(399, rng=0)
    for of in "sd", "correlation", "partial_correlation", "covariance":
        (low, high), value = (
            np.quantile(derived(draws, of), [0.025, 0.975], 0, method="weibull"),
            derived(truth, of),
        )
        shares = ((low <= value + 1e-12) & (value - 1e-12 <= high)).mean(0)
        assert shares.mean() > 0.91
        assert shares.min() > 0.75


@pytest.mark.parametrize("target", ["diagonal", "constant_correlation"])
def test_interpolating_over_pairs_changes_nothing(target, monkeypatch):
    post = fc.empirical_bayes(random_rows(40, 5), target=target)
    whole = {of: (*post.interval(0.8, of), post.std(of)) for of in ("sd", "correlation", "covariance")}
    monkeypatch.setattr("fastcov.posterior.empirical._FEWEST_COLUMNS_TO_INTERPOLATE", 2)
    for of, expected in whole.items():
        assert_within_error([*post.interval(0.8, of), post.std(of)], expected, 0.06 * expected[2])


def test_awkward_data_have_finite_intervals():
    X = random_rows(4, 5)
    constant, repeated = np.where(np.arange(5) == 2, 1.0, X), X[:, [0, 0, 1, 2, 3]]
    for data, target in (X[:2], "diagonal"), (X[:, :1], "constant_correlation"), (constant, "identity"):
        for post in fc.empirical_bayes(data, target=target), fc.empirical_bayes(1e-100 * repeated):
            for of in QUANTITIES:
                assert np.isfinite(post.interval(of=of)).all()
            assert np.isfinite(post.predict(100, rng=0)).all()
    with pytest.raises(ValueError, match="exists only for n > 5, and n is 4"):
        fc.empirical_bayes(X).std()
    with pytest.raises(ValueError, match="less than one of 1,000,000 draws"):
        fc.empirical_bayes(X).interval(1 - 1e-9)


def test_it_works_with_fewer_rows_than_columns():
    assert np.linalg.eigvalsh(fc.empirical_bayes(random_rows(10, 40)).mean())[0] > 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "ridge"}, "target must be a matrix or one of"),
        ({"target": np.eye(3)}, r"target must have shape \(2, 2\)"),
        ({"target": -P}, "target must be positive definite"),
        ({"df": 3}, r"df must be finite and greater than d \+ 1"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fc.empirical_bayes(random_rows(9, 2), **options)
