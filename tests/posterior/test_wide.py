"""Wide tables. Most tests lower the limit, so that a posterior with stored draws can be the reference."""

import numpy as np
import pytest
from helpers import QUANTITIES, assert_within_error, derived, random_rows
from numpy.testing import assert_allclose

import fastcov as fc

D = 12


def fit_as_wide(X, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastcov._methods.fit.MOST_STORED_COLUMNS", D - 2)
        patch.setattr("fastcov._samplers.wide._KEPT", 32)
        return fc.fit(X, rng=0, **options)


def linked_rows(n):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, D)) + rng.normal(size=(n, 1))
    X[:, 7] += 3 * X[:, 2]
    X[:, 4] -= 2 * X[:, 7]
    return X * 10.0 ** np.arange(D)


@pytest.fixture(scope="module")
def wide():
    return fit_as_wide(linked_rows(40), likelihood="gaussian")


@pytest.mark.parametrize("n", [9, 40])
def test_it_is_the_posterior_that_the_stored_draws_give(n):
    X = linked_rows(n)
    wide, stored = fit_as_wide(X, likelihood="gaussian"), fc.fit(X, likelihood="gaussian", rng=1)
    assert isinstance(wide, fc.WidePosterior)
    assert_within_error(wide.mean(), stored.mean(), np.hypot(wide.mcse, stored.mcse))
    for of in "correlation", "partial_correlation":
        for power in 1, 2:
            means = [(derived(post.draws, of) ** power).mean(1) for post in (wide, stored)]
            error = np.sqrt(sum(each.var(0, ddof=1) / len(each) for each in means))
            assert_within_error(means[0].mean(0), means[1].mean(0), 1.3 * error)  # t with few chains


@pytest.mark.parametrize("of", QUANTITIES)
def test_streamed_summaries_are_those_of_the_draws(wide, of, monkeypatch):
    monkeypatch.setattr("fastcov.posterior.streamed._FLOATS_IN_TAILS", 7000)
    values = derived(wide.draws.reshape(-1, D, D), of)
    assert_allclose(wide.interval(0.9, of), np.quantile(values, [0.05, 0.95], 0), rtol=1e-7)
    assert_allclose(wide.std(of), values.std(0), rtol=1e-7, atol=1e-14 * ("correlation" in of))
    section = wide.summary(0.9, of).sections[0]
    chosen = values[:, *section.entries]
    assert_allclose(
        section.values[:, 1:].T, [chosen.std(0), *np.quantile(chosen, [0.05, 0.95], 0)], rtol=1e-7
    )


def test_a_difference_from_itself_is_that_of_independent_draws(wide):
    values = derived(wide.draws.reshape(-1, D, D), "correlation")
    pairs = np.random.default_rng(0).integers(len(values), size=(2, 20_000))
    width = np.ptp(np.quantile(values[pairs[0]] - values[pairs[1]], [0.05, 0.95], 0), axis=0)
    low, high = fc.difference(wide, wide).interval(0.9, "correlation")
    assert (high - low).sum() == pytest.approx(width.sum(), rel=0.05)
    assert fc.difference(wide, wide).summary(of=["sd", np.trace]).sections[1].values[0, 0] == 0


def test_the_summary_starts_with_the_strongest_pair(wide):
    assert wide.summary().to_pandas().loc["correlation"].index[0] == ("x4", "x7")


def test_new_rows_have_the_mean_covariance(wide):
    rows, sds = wide.predict(20_000, rng=0) - wide.location, wide.mean("sd")
    products = rows[:, :, None] * rows[:, None] / np.outer(sds, sds)
    errors = np.hypot(products.std(0) / np.sqrt(len(rows)), wide.mcse / np.outer(sds, sds))
    assert_within_error(products.mean(0), wide.mean() * 41 / 40 / np.outer(sds, sds), errors)


def test_heavy_tails_widen_it_about_as_the_bootstrap_does():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(400, D)) + rng.normal(size=(400, 1))) * np.sqrt(rng.exponential(size=(400, 1)))
    post, resamples = fit_as_wide(X), X[rng.integers(400, size=(1000, 400))]
    covariances, pairs = resamples.mT @ resamples / 400, np.triu_indices(D, 1)
    assert np.median(post.std("sd") / derived(covariances, "sd").std(0)) == pytest.approx(1.1, abs=0.25)
    assert post.widening.min() > 1.2
    gaussian = fit_as_wide(X, likelihood="gaussian")
    assert np.median(post.std("correlation")[pairs] / gaussian.std("correlation")[pairs]) > 1.15


def test_repeats_of_heavy_tailed_rows_leave_every_draw_positive_definite():
    rows = linked_rows(10) * np.random.default_rng(0).lognormal(size=(10, 1))
    assert np.linalg.eigvalsh(derived(fit_as_wide(rows.repeat(2, 0)).draws, "correlation")).min() > 0


def test_a_constant_column_in_a_wide_table():
    post = fit_as_wide(np.insert(linked_rows(40), 3, 5.0, 1))
    low, high = post.interval(of="correlation")
    assert (low[3] == high[3]).all()
    assert_allclose(np.delete(np.delete(low, 3, 0), 3, 1), post.reduced.interval(of="correlation")[0])
    assert "Constant columns" in str(post.summary())


def test_too_many_columns_are_refused_at_once():
    with pytest.raises(ValueError, match=r"at most 2,000 columns, and the data have 1,000,000"):
        fc.fit(np.broadcast_to(np.arange(3.0)[:, None], (3, 10**6)))
    with pytest.raises(ValueError, match="at most 250 columns with missing cells, in a batch"):
        fc.fit(np.array([random_rows(5, 251)] * 2))
