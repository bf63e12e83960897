"""Missing cells: EM and data augmentation."""

import numpy as np
import pytest
from helpers import assert_within_error, random_rows, random_scale
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastcov as fc


def with_gaps(n, d, share, seed=0):
    X = random_rows(n, d, seed)
    X[d + 3 :][np.random.default_rng(seed).random((n - d - 3, d)) < share] = np.nan
    return X


def test_a_gap_is_never_a_zero_and_never_a_row():
    values, mask = [1.0, -1, 0, 0], [False, False, True, True]
    masked = np.ma.array(values, mask=mask)
    forms = [masked, masked.filled(np.nan), [1, -1, None, None], list(masked[:, None])]
    for data in forms:
        assert fc.mle(data)[0, 0] == pytest.approx(1)
    post = fc.fit(masked, fc.InverseWishart(9, [[7.0]]), rng=0)
    assert_within_error(post.mean(), 9 / 8, post.mcse)
    assert (post.n, post.n_missing) == (4, 2)
    assert "2 of 4 cells missing" in str(post.summary())


@given(st.integers(1, 3), st.booleans(), st.integers(0, 99))
def test_em_maximises_the_likelihood(d, centered, seed):
    X = with_gaps(30, d, 0.3, seed) - 3
    estimate, is_seen = fc.mle(X, assume_centered=centered), ~np.isnan(X)

    def log_likelihood(covariance):
        precisions = np.zeros((len(X), d, d))
        for precision, seen in zip(precisions, is_seen, strict=True):
            precision[np.ix_(seen, seen)] = np.linalg.inv(covariance[np.ix_(seen, seen)])
        rows = np.nan_to_num(X)
        rows = rows - (
            0 if centered else np.linalg.solve(precisions.sum(0), np.einsum("rij,rj", precisions, rows))
        )
        log_dets = np.linalg.slogdet(precisions + ~is_seen[:, None] * np.eye(d))[1]
        return (log_dets.sum() - np.einsum("ri,rij,rj", rows, precisions, rows)) / 2

    root = np.linalg.cholesky(estimate)
    for i, j in zip(*np.triu_indices(d), strict=True):
        nudge = 1e-5 * (np.outer(root[:, i], root[:, j]) + np.outer(root[:, j], root[:, i]))
        assert abs(log_likelihood(estimate + nudge) - log_likelihood(estimate - nudge)) < 1e-10


def test_pairwise_estimates_would_not_be_positive_definite():
    rows = np.array([[1, 1, np.nan], [np.nan, 1, 1], [1, np.nan, -1]])
    X = np.concatenate([rows, -rows])
    with pytest.raises(ValueError, match=r"singular.*fit\(data\)"):
        fc.mle(X)
    assert np.linalg.eigvalsh(fc.fit(X, rng=0).mean())[0] > 0


def test_em_leaves_a_saddle_point():
    """Murray's data, whose maxima are [[8, 4], [4, 8]] / 3 and its mirror image."""
    X = [[1, 1], [1, -1], [-1, 1], [-1, -1], *[[2, np.nan], [-2, np.nan], [np.nan, 2], [np.nan, -2]] * 2]
    assert_allclose(np.abs(fc.mle(X)), np.array([[8, 4], [4, 8]]) / 3, rtol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_em_converges_on_nearly_collinear_columns(seed):
    X = with_gaps(200, 4, 0)
    X[:, 3] = X[:, 0] + X[:, 1] + 1e-5 * np.random.default_rng(seed).normal(size=200)
    X[np.random.default_rng(1).random(X.shape) < 0.2] = np.nan
    assert np.linalg.inv(fc.mle(X))[3, 3] == pytest.approx(1e10, rel=0.6)


def test_copies_are_found_without_complete_rows():
    X = random_rows(60, 11)[:, [*range(11), 0]]
    X[np.random.default_rng(1).random(X.shape) < 0.2] = np.nan
    for method in fc.fit, fc.gibbs:
        with pytest.raises(
            ValueError, match=r"columns 0, 11 of the data are collinear.*fit\(data, InverseWishart"
        ):
            method(X)


def monotone_draws(X, size, rng):
    """With gaps in the second column only, the independence Jeffreys posterior factorises (Anderson 1957)."""
    x, y = X[~np.isnan(X[:, 1])].T
    n, m, sxx = len(X), len(x), len(x) * x.var()
    slope = np.cov(x, y, bias=True)[0, 1] / x.var()
    first = n * X[:, 0].var() / rng.chisquare(n - 2, size)
    rest = m * (y - slope * x).var() / rng.chisquare(m - 1, size)
    slopes, mean = rng.normal(slope, np.sqrt(rest / sxx)), rng.normal(X[:, 0].mean(), np.sqrt(first / n))
    means = np.column_stack([mean, rng.normal(y.mean(), np.sqrt(rest / m)) + slopes * (mean - x.mean())])
    return means, np.array([[first, slopes * first], [slopes * first, rest + slopes**2 * first]]).T


def test_a_monotone_pattern_matches_its_closed_form():
    X, rng = random_rows(60, 2), np.random.default_rng(0)
    X[X[:, 0] > np.median(X[:, 0]), 1] = np.nan
    post, (means, draws) = fc.fit(X, fc.IndependenceJeffreys(), rng=0), monotone_draws(X, 1_000_000, rng)
    assert_within_error(post.mean(), draws.mean(0), 1.05 * post.mcse)
    assert_within_error(post.location, means.mean(0), means.std(0) / np.sqrt(400), slack=1e-3)
    spread = (means[:, 1].var() + draws[:, 1, 1].mean()) ** 0.5
    assert_within_error(
        post.predict(200_000, rng=0)[:, 1].std(), spread, 0.3 * spread / np.sqrt(post.ess.min())
    )


def test_the_mean_may_be_known_or_have_a_prior():
    """Rows with one value add to the evidence in closed form, so they can be weighted in exactly."""
    X, extra = random_rows(8, 2), np.array([1.0, 6, 2])
    data = np.concatenate([X, np.column_stack([np.full(3, np.nan), extra])])
    for prior, centered in (
        (fc.NormalInverseWishart([1, 2], 3, 6, random_scale(2)), False),
        (fc.InverseWishart(6, random_scale(2)), True),
    ):
        exact = fc.conjugate(X, prior, assume_centered=centered)
        draws, shape = exact.rvs(400_000, rng=0), np.eye(3) + (0 if centered else 1 / 11)
        residuals = extra - exact.location[1]
        weights = draws[:, 1, 1] ** -1.5 * np.exp(
            -residuals @ np.linalg.solve(shape, residuals) / 2 / draws[:, 1, 1]
        )
        post = fc.fit(data, prior, assume_centered=centered, rng=0)
        assert_within_error(post.mean(), np.average(draws, 0, weights), 1.1 * post.mcse)


@pytest.mark.parametrize(
    "prior", [None, fc.HuangWand(), fc.LKJ(2), fc.CustomPrior(fc.LKJ(2).logpdf, vectorized=True)], ids=repr
)
def test_every_prior_takes_gaps(prior):
    X = with_gaps(300, 4, 0.2)
    post = fc.fit(X, prior, rng=0)
    assert (np.abs(post.mean() - fc.mle(X)) < 0.7 * post.std()).all()
    assert post.n_missing == np.isnan(X).sum()


def test_units_do_not_matter():
    X, c = with_gaps(30, 3, 0.2), np.array([1e150, 1, 1e-150])
    assert_allclose(fc.mle(X * c) / np.outer(c, c), fc.mle(X), rtol=1e-8)
    plain, scaled = fc.gibbs(X, rng=0), fc.gibbs(X * c + 1e6 * c, rng=0)
    assert_allclose(scaled.mean() / np.outer(c, c), plain.mean(), rtol=1e-6)


@pytest.mark.parametrize(
    "method",
    [
        lambda X: fc.conjugate(X, fc.Jeffreys()),
        lambda X: fc.importance(X, fc.LKJ()),
        fc.empirical_bayes,
        fc.Scatter.from_data,
    ],
)
def test_a_method_that_needs_complete_rows_says_which_does_not(method):
    with pytest.raises(
        ValueError, match=r"missing value .* row \d+, column \d.* use fit\(data\) or mle\(data\)"
    ):
        method(with_gaps(30, 3, 0.2))


def test_hopeless_gaps_are_named():
    X = with_gaps(40, 3, 0.1)
    apart = X.copy()
    apart[:20, 0] = apart[20:, 2] = np.nan
    for method, data, message in [
        (fc.fit, np.column_stack([X, X[:, 0] * np.nan]), "column 3 of the data has no values"),
        (fc.fit, np.column_stack([X, X[:, 0] * 0 + 0.1]), "column 3 of the data is constant"),
        (fc.fit, np.column_stack([X, 2 * X[:, 1]]), "columns 1, 3 of the data are collinear"),
        (fc.fit, np.vstack([X, [1, np.inf, 1]]), "inf at row 40, column 1"),
        (fc.fit, [X, X], "on that item alone"),
        (fc.mle, apart, "no row has both columns 0 and 2"),
        (lambda data: fc.fit(data, fc.Jeffreys()), apart, "counting complete rows only"),
    ]:
        with pytest.raises(ValueError, match=message):
            method(data)
