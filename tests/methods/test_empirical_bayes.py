"""Empirical Bayes, against its evidence in 60-digit arithmetic."""

import mpmath
import numpy as np
import pytest
from helpers import P, random_rows, random_scale
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, stats

import fastcov as fc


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
    assert (np.isnan(post.interval()[0]).all((1, 2)) == post.at_boundary).all()


def test_a_point_is_never_reported_as_an_interval():
    X = random_rows(20, 2)
    post = fc.empirical_bayes(X, target="sample", assume_centered=True)
    assert (post.at_boundary, post.df, post.shrinkage) == (True, np.inf, 1)
    for estimate in post.mean(), post.mode(), np.linalg.inv(post.mean("precision")):
        assert_allclose(estimate, X.T @ X / 20, rtol=1e-12)
    assert post.log_evidence == pytest.approx(stats.multivariate_normal(cov=X.T @ X / 20).logpdf(X).sum())
    for ask in post.interval, post.std, post.rvs, lambda: post.distribution, lambda: post.expect(np.trace):
        with pytest.raises(ValueError, match=r"boundary.*no width.*fit\(data\)"):
            ask()
    assert all(np.isnan(section.values[:, 1:]).all() for section in post.summary().sections)
    assert "At the boundary" in str(post.summary())
    assert stats.kstest(post.predict(20_000, rng=0)[:, 1] / post.mean("sd")[1], "norm").pvalue > 1e-6


@pytest.mark.parametrize(("target", "df", "scale"), [("sample", 5, 5 * P), ("diagonal", 7, np.diag([16, 8]))])
def test_a_given_df_makes_an_ordinary_prior(target, df, scale):
    data = fc.Scatter(10 * P, 10)
    post = fc.empirical_bayes(data, target=target, df=df)
    exact = fc.conjugate(data, fc.InverseWishart(df, scale))
    assert (post.df, post.at_boundary) == (df, False)
    assert_allclose(post.interval(), exact.interval(), rtol=1e-9)
    assert post.log_evidence == pytest.approx(exact.log_evidence)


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
