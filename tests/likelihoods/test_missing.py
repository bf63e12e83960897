"""Missing cells: EM and data augmentation."""

import tracemalloc

import numpy as np
import pytest
from helpers import assert_within_error, random_rows, random_scale
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import fastcov as fc
from fastcov._data.incomplete import summarise_blocks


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
    with pytest.raises(
        ValueError, match=r"columns 0, 11 of the data are collinear.*fit\(data, InverseWishart"
    ):
        fc.gibbs(X)
    assert fc.fit(X, rng=0).mean("correlation")[0, 11] == pytest.approx(1)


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


EVERY_PRIOR = [None, fc.HuangWand(), fc.LKJ(), fc.Jeffreys(), fc.InverseWishart(4, np.eye(2))]


@pytest.mark.parametrize("prior", EVERY_PRIOR, ids=repr)
def test_an_empty_row_changes_nothing(prior):
    X = np.array([[10, 20], [12, 21], [14, 25], [11, 19], [np.nan, np.nan]])
    for post in fc.fit(X, prior, rng=0), fc.gibbs(X, thin=4, rng=0):
        assert_allclose(post.location, [11.75, 21.25])
        assert_allclose(np.median(post.predict(100_000, rng=0), 0), [11.75, 21.25], atol=0.1)
        assert (post.n, post.n_missing) == (5, 2)


@given(st.integers(1, 20), st.integers(1, 400), st.floats(0, 0.6), st.integers(1, 5), st.booleans())
def test_patterns_keep_the_products_of_their_rows(d, n, share, pieces, centered):
    rng = np.random.default_rng(n)
    X = np.vstack([random_rows(n, d), np.full(d, np.nan)]) + (0 if centered else 1e6)
    X[1:, : rng.integers(5)][rng.random(n) < share] = np.nan
    X[1:][rng.random((n, d)) < share / d] = np.nan
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastcov._data.pile.CELLS_IN_PILE", 1)
        patch.setattr("fastcov._data.incomplete._ROWS_WORTH_A_SCATTER", 1 + n % 3 * 20)
        data = summarise_blocks(np.array_split(X[::-1], pieces), None, centered, 0)
    assert (data.n, data.n_missing) == (n + 1, np.isnan(X).sum())
    assert_allclose(data.origin, 0 if centered else np.nanmean(X, 0))
    patterns = data.patterns
    assert (patterns.lengths <= d + 1).all()
    for rows, size, seen in zip(np.split(patterns.rows, patterns.stops[:-1]), *patterns[2:], strict=True):
        own = np.nan_to_num((X[(~np.isnan(X) == seen).all(1)] - data.origin) / data.units)
        own = np.column_stack([own, np.full(len(own), not centered)])
        assert size == len(own)
        assert_allclose(rows.T @ rows, own.T @ own, atol=1e-8 * n)


def test_an_empty_row_does_not_change_what_mle_accepts():
    X = [[1, 2], [1, 3], [1, 5]]
    assert_allclose(fc.mle([*X, [np.nan, np.nan]]), np.cov(X, rowvar=False, bias=True))


def test_memory_follows_the_patterns_and_not_the_rows(monkeypatch):
    monkeypatch.setattr("fastcov._data.pile.CELLS_IN_PILE", 2**14)  # so that both runs fill it
    X = with_gaps(20_000, 4, 0.1)

    def peak(copies):
        tracemalloc.start()
        assert_allclose(fc.mle(summarise_blocks([X] * copies, None, False, 0)), fc.mle(X), rtol=1e-8)
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    assert peak(20) * 1.2 > peak(100)


def sharing(n, shared, d=2, seed=0):
    X = random_rows(n, d, seed)
    X[shared : n // 2, 0] = X[n // 2 :, 1] = np.nan
    return X


@pytest.mark.parametrize("prior", EVERY_PRIOR[:3], ids=repr)
@pytest.mark.parametrize("kind", ["monotone", "never together", "rarely together"])
def test_mixing_does_not_depend_on_the_number_of_rows(kind, prior, monkeypatch):
    X = random_rows(200_000, 2) if kind == "monotone" else sharing(200_000, 20 * (kind == "rarely together"))
    X[50 if kind == "monotone" else len(X) :, 1] = np.nan
    monkeypatch.setattr("fastcov._samplers.run_length._MOST_EFFORT", 8)
    post = fc.fit(X, prior, rng=0)
    low, high = (end[0, 1] for end in post.interval(0.95, "correlation"))
    assert ("No row has both columns 0 and 1" in str(post.summary())) == (kind == "never together")
    assert low < -0.5 and high > 0.5 if kind == "never together" else 0.01 < high - low < 1


def test_columns_that_start_and_end_at_different_rows():
    X, rng = random_rows(7000, 12), np.random.default_rng(0)
    for column in X.T:
        start = rng.integers(4500)
        column[:start] = column[start + 2500 :] = np.nan
    low, high = fc.fit(X, rng=0).interval(0.99)
    assert ((low < random_scale(12)) & (random_scale(12) < high)).mean() > 0.9


@pytest.mark.parametrize("seed", range(12))
def test_em_finds_the_higher_of_two_maxima(seed):
    X = sharing(200, 3 + seed % 3, seed=seed)
    X[:5] = X[:5] / 2 + np.nanmean(X, 0) / 2  # shared rows near the centre allow either sign
    both, alone = X[~np.isnan(X).any(1)], X[np.isnan(X).any(1)]

    def misfit(means, sds, r):
        x, y = ((both - means) / sds).T
        pairs = (
            stats.norm.logpdf(x) + stats.norm.logpdf(y, r * x, np.sqrt(1 - r * r)) - np.log(sds).sum()
        ).sum()
        return -pairs - np.nansum(stats.norm.logpdf(alone, means, sds))

    estimate = fc.mle(X)
    sds = np.sqrt(estimate.diagonal())
    r = estimate[0, 1] / sds.prod()
    ours, mirrored = (
        optimize.minimize(
            lambda v: misfit(v[:2], np.exp(v[2:4]), np.tanh(v[4])), start, bounds=[(-9, 9)] * 5, tol=1e-13
        )
        for start in ([*np.nanmean(X, 0), *np.log(sds), sign * np.arctanh(r)] for sign in (1, -1))
    )
    assert np.tanh(ours.x[4]) == pytest.approx(r, abs=1e-4)
    assert ours.fun < mirrored.fun + 1e-6


def test_em_is_exact_for_monotone_gaps():
    X = random_rows(10_000, 2)
    X[50:, 0] = np.nan
    (residual, cross), (_, spread) = np.cov(X[:50].T, bias=True)
    slope, variance = cross / spread, X[:, 1].var()
    expected = variance * np.outer([slope, 1], [slope, 1]) + np.diag([residual - slope * cross, 0])
    assert_allclose(fc.mle(X), expected, rtol=1e-11)


def test_hopeless_gaps_are_named():
    X = with_gaps(40, 3, 0.1)
    apart = X.copy()
    apart[:20, 0] = apart[20:, 2] = np.nan
    for method, data, message in [
        (fc.fit, np.column_stack([X, X[:, 0] * np.nan]), "column 3 of the data has no values"),
        (fc.gibbs, np.column_stack([X, X[:, 0] * 0 + 0.1]), "column 3 of the data is constant"),
        (fc.gibbs, np.column_stack([X, 2 * X[:, 1]]), "columns 1, 3 of the data are collinear"),
        (fc.fit, np.vstack([X, [1, np.inf, 1]]), "inf at row 40, column 1"),
        (fc.fit, [[1, 2], [np.nan] * 2, [np.nan] * 2], r"n = 1 with a value; use fit\(data, Inverse"),
        (fc.fit, [X, X], "on that item alone"),
        (fc.mle, apart, "no row has both columns 0 and 2"),
        (
            fc.mle,
            sharing(200, 2),
            r"a line passes through the rows that have both columns 0 and 1 \(2 in all",
        ),
        (
            fc.mle,
            [[0, np.nan], [0, np.nan], [1, 3], [1, 4], [1, 6]],
            "constant wherever the other has a value",
        ),
        (fc.mle, np.vstack([X, [1e308, np.nan, 1], [-1e308, np.nan, 1]]), "column 0 of data are outside"),
        (lambda data: fc.fit(data, fc.Jeffreys()), apart, "counting complete rows only"),
    ]:
        with pytest.raises(ValueError, match=message):
            method(data)
