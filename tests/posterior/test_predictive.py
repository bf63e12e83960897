"""`log_predictive`, against SciPy's densities and quadrature."""

import numpy as np
import pytest
from helpers import P, assert_within_error, random_rows, random_scale
from scipy import special, stats

import fastcov as fc
from fastcov._samplers.draws import StoredDraws
from fastcov.posterior.predictive import RowMixture, log_densities

ROWS = random_rows(25, 2)
NEW = np.array([[3.2, 4.1], [1.0, 5.0], [np.nan, 2.5], [4.5, np.nan], [np.nan, np.nan]])


def t_densities(rows, loc, shape, df):
    return np.array(
        [
            stats.multivariate_t.logpdf(row[seen], loc[seen], shape[np.ix_(seen, seen)], df)
            if seen.any()
            else 0.0
            for row, seen in zip(rows, ~np.isnan(rows), strict=True)
        ]
    )


def test_an_exact_posterior_gives_its_multivariate_t_for_every_pattern():
    rows, new, scale = random_rows(9, 5), random_rows(300, 5), random_scale(5)
    new[np.random.default_rng(0).random(new.shape) < 0.3] = np.nan
    new[0] = 1e30
    df = 7 + 8 - 5 + 1
    truth = t_densities(new, rows.mean(0), (scale + 8 * np.cov(rows.T)) * (1 + 1 / 9) / df, df)
    np.testing.assert_allclose(
        fc.conjugate(rows, fc.InverseWishart(7, scale)).log_predictive(new), truth, 1e-11
    )


def test_it_is_the_gain_in_log_evidence():
    prior = fc.NormalInverseWishart([3, 3], 2, 4, P)
    before, after = fc.conjugate(ROWS[:-1], prior), fc.conjugate(ROWS, prior)
    assert before.log_predictive(ROWS[-1]) == pytest.approx(
        after.log_evidence - before.log_evidence, abs=1e-10
    )


def test_weighted_draws_agree_with_the_closed_form():
    prior = fc.InverseWishart(4, P)
    post = fc.importance(ROWS, prior, proposal="prior", draws=100_000, rng=0)
    assert_within_error(
        post.log_predictive(NEW), fc.conjugate(ROWS, prior).log_predictive(NEW), post.ess**-0.5
    )


def test_many_columns_are_scored_well_by_few_draws():
    d, df = 40, 60
    scale, rng = random_scale(d), np.random.default_rng(0)
    draws = stats.invwishart.rvs(df, scale, 2000, random_state=rng)
    rows = stats.multivariate_t.rvs(np.zeros(d), scale / (df - d + 1), df - d + 1, 30, random_state=rng)
    rows[::2, 3] = np.nan
    truth = t_densities(rows, np.zeros(d), scale / (df - d + 1), df - d + 1)
    errors = log_densities(rows, None, np.zeros(d), RowMixture(StoredDraws(draws))) - truth
    assert_within_error(errors.mean(), 0, np.sqrt(d / len(draws) / len(rows)) * 2)


def with_gaps(rows):
    return np.where(np.arange(len(rows))[:, None] % 5 == [0, 1], np.nan, rows)


HEAVY = stats.multivariate_t.rvs([3, 4], P / 4, 4, 200, random_state=0)
FITS = {
    "gibbs": lambda: fc.gibbs(ROWS[:8], fc.HuangWand(), rng=0),
    "gaps": lambda: fc.fit(with_gaps(ROWS[:10]), fc.HuangWand(), rng=0),
    "empirical": lambda: fc.empirical_bayes(ROWS[:10]),
    "student": lambda: fc.fit(with_gaps(HEAVY[:30]), fc.HuangWand(), likelihood="student", rng=0),
}


@pytest.mark.parametrize("name", FITS)
def test_it_is_the_density_of_what_predict_draws(name):
    post, count = FITS[name](), 200_000
    drawn, edges = post.predict(count, rng=0), post.location[1] + np.array([-6, -2, -0.5, 0.5, 2, 6])
    nodes, weights = np.polynomial.legendre.leggauss(12)
    points = (edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2).ravel()
    densities = np.exp(post.log_predictive(np.c_[np.full(points.size, np.nan), points]))
    masses = densities.reshape(-1, nodes.size) @ weights * np.diff(edges) / 2
    assert_within_error(
        np.histogram(drawn[:, 1], edges)[0] / count, masses, np.sqrt(masses * (1 / count + 1 / 100_000))
    )


def test_student_s_rows_are_a_mixture_of_its_draws():
    post = fc.fit(HEAVY - [3, 4], fc.HuangWand(), likelihood="student", assume_centered=True, rng=0)
    scales, dfs, row = post.scale_draws.reshape(-1, 2, 2), post.df_draws.ravel(), np.array([2.0, -1.5])
    terms = -np.log(np.linalg.det(2 * np.pi * scales)) / 2 - (dfs + 2) / 2 * np.log1p(
        row @ np.linalg.inv(scales) @ row / dfs
    )
    assert post.log_predictive(row) == pytest.approx(special.logsumexp(terms) - np.log(dfs.size), abs=1e-10)


@pytest.mark.parametrize("df", [4, np.inf])
def test_a_robust_fit_scores_rows_with_their_own_tails(df):
    law = stats.multivariate_t([3, 4], P, df, seed=0)
    rows, new = law.rvs(2000), law.rvs(1000)
    post = fc.fit(with_gaps(rows), fc.HuangWand(), likelihood="robust", rng=0)
    losses = law.logpdf(new) - post.log_predictive(new)
    assert_within_error(losses.mean(), 0, stats.sem(losses))
    if df < np.inf:
        assert (
            post.log_predictive(new).mean()
            > fc.conjugate(rows, fc.Jeffreys()).log_predictive(new).mean() + 0.05
        )


def test_a_batch_scores_shared_rows_or_its_own_in_any_units():
    post, alone = (fc.conjugate(data, fc.Jeffreys()) for data in (np.stack([ROWS, ROWS * 1e120]), ROWS))
    truth = alone.log_predictive(NEW)
    np.testing.assert_allclose(post.log_predictive(NEW)[0], truth)
    shift = np.log(1e120) * (~np.isnan(NEW)).sum(1)
    np.testing.assert_allclose(post.log_predictive(np.stack([NEW, NEW * 1e120])), [truth, truth - shift])
    assert post.log_predictive(NEW[:0]).shape == (2, 0)


def test_columns_are_matched_by_name_and_bad_rows_are_refused():
    pd = pytest.importorskip("pandas")
    post, new = (
        fc.conjugate(pd.DataFrame(ROWS, columns=["u", "v"]), fc.Jeffreys()),
        pd.DataFrame(NEW, columns=["u", "v"]),
    )
    truth = post.log_predictive(NEW)
    np.testing.assert_array_equal(post.log_predictive(new[["v", "u"]]), truth)
    assert post.log_predictive(new[["v", "u"]].iloc[1]) == truth[1]
    for rows, message in (
        (new[["v"]], "'u' is missing"),
        (np.ones((4, 3)), r"shape \(n, 2\)"),
        ([[1, np.inf]], "row 0"),
    ):
        with pytest.raises(ValueError, match=message):
            post.log_predictive(rows)
    with pytest.raises(ValueError, match="groups or covariates"):
        fc.conjugate(fc.Scatter.from_data(ROWS, groups=np.arange(25) % 2), fc.Jeffreys()).log_predictive(NEW)


def test_a_robust_fit_predicts_each_column_with_its_own_skew():
    rng = np.random.default_rng(0)
    skewed = rng.exponential(size=1000)  # few enough for the fit to keep them all
    rows = np.c_[skewed + rng.normal(size=1000) * 0.7, skewed]
    new = fc.fit(rows, fc.HuangWand(), likelihood="robust", rng=0).predict(100_000, rng=0)
    assert stats.skew(new) == pytest.approx(stats.skew(rows), rel=0.1)
