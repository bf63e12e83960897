"""Student's t rows, against quadrature and importance sampling in NumPy."""

import numpy as np
import pytest
from helpers import P, assert_distributed, assert_within_error, compiled_lkj, random_rows
from scipy import special, stats

import fastcov as fc

DF_PRIOR = stats.gamma(2, loc=1, scale=10)
COLUMN = np.array([0.3, -1.1, 0.8, 1.9, 0.1, -0.4, 0.6, 1.2, -0.7, 0.45, 1.0, 9.0])
PAIRS = np.array([[0.3, 0.5], [-1.1, -0.2], [0.8, 1.1], [1.9, 0.7], [0.1, -0.6], [-0.4, -0.9], [5.0, -4.0]])
WITH_GAPS = np.vstack([PAIRS, [[np.nan, 2.5], [-1.6, np.nan], [0.7, np.nan], [np.nan, np.nan]]])


def student(*arguments, **options):
    return fc.fit(*arguments, likelihood="student", rng=0, **options)


def scale_over_covariance(df):
    return 1 - 2 / np.maximum(df, 2.5)


def assert_chain_means(series, truths, errors=0.0):
    """Each series is (chain, draw), and the chains are independent."""
    means = np.mean(series, -1)
    assert_within_error(means.mean(1), truths, np.hypot(stats.sem(means, 1), errors))


@pytest.mark.parametrize(
    ("prior", "log_prior"),
    [
        (fc.InverseWishart(3, [[2.0]]), lambda mean, v: stats.invgamma.logpdf(v, 1.5, scale=1)),
        (fc.Jeffreys(), lambda mean, v: -1.5 * np.log(v)),
        (fc.HuangWand(3, 2.0), lambda mean, v: stats.t.logpdf(v**0.5, 3, scale=2) - np.log(v) / 2),
        (
            fc.NormalInverseWishart([1.0], 2, 3, [[2.0]]),
            lambda mean, v: (
                stats.invgamma.logpdf(v, 1.5, scale=1) + stats.norm.logpdf(mean, 1, (v / 2) ** 0.5)
            ),
        ),
        (fc.LKJ(), lambda mean, v: stats.lognorm.logpdf(v, 2)),
    ],
    ids=["InverseWishart", "Jeffreys", "HuangWand", "NormalInverseWishart", "LKJ"],
)
def test_one_column_matches_quadrature(prior, log_prior):
    dfs = 1 + 1.5 * np.exp(np.arange(-40, 41) / 8)  # with a node at the kink
    mean, v, df = np.meshgrid(np.linspace(-4, 6, 61), np.geomspace(0.02, 500, 45), dfs, sparse=True)
    sd = np.sqrt(v * scale_over_covariance(df))
    log_mass = log_prior(mean, v) + np.log(v) + DF_PRIOR.logpdf(df) + np.log(df - 1)
    mass = special.softmax(log_mass + sum(stats.t.logpdf(x, df, mean, sd) for x in COLUMN))

    post = student(COLUMN[:, None], prior)
    series = np.log([post.draws[..., 0, 0], post.scale_draws[..., 0, 0], post.df_draws])
    truths = [(mass * np.log(each)).sum() for each in (v, sd**2, df)]
    assert_chain_means([*series, series[0] ** 2], [*truths, (mass * np.log(v) ** 2).sum()])
    error = np.sqrt(post.ess.min() ** -1)  # of a quantity whose sd is at most 1
    assert_within_error(post.location, (mass * mean).sum(), 0.5 * error)
    weights = [(mass * (df + 1) / (df + ((x - mean) / sd) ** 2)).sum() for x in COLUMN]
    assert_within_error(post.row_weights, weights, 0.3 * error)


def log_likelihood(rows, scales, dfs):
    """Of centred pairs, for each of many scale matrices."""
    (a, b), (_, c) = scales.T
    total = 0.0
    for x, y in rows:
        if np.isnan(x) != np.isnan(y):
            total += stats.t.logpdf(np.nansum([x, y]), dfs, scale=np.sqrt(c if np.isnan(x) else a))
        elif not np.isnan(x):
            distances = (c * x * x - 2 * b * x * y + a * y * y) / (a * c - b * b)
            total -= np.log(a * c - b * b) / 2 + (dfs + 2) / 2 * np.log1p(distances / dfs)
    return total


@pytest.mark.parametrize("rows", [PAIRS, WITH_GAPS], ids=["complete", "gaps"])
@pytest.mark.parametrize("name", ["InverseWishart", "HuangWand", "LKJ", "CustomPrior"])
def test_pairs_match_weighted_draws_of_the_prior(name, rows):
    rng, count = np.random.default_rng(0), 100_000
    prior = {"InverseWishart": fc.InverseWishart(4, P), "HuangWand": fc.HuangWand(3, 2.0)}.get(
        name, fc.LKJ(2)
    )
    draws = prior.rvs(count, rng=rng, **({} if name == "InverseWishart" else {"dim": 2}))
    dfs = DF_PRIOR.rvs(count, random_state=rng)
    weights = special.softmax(log_likelihood(rows, draws * scale_over_covariance(dfs)[:, None, None], dfs))

    def statistics(draws, dfs):
        first, last = draws[..., 0, 0], draws[..., 1, 1]
        correlation = draws[..., 0, 1] / np.sqrt(first * last)
        return np.array([np.log(first), np.log(last), correlation, correlation**2, np.log(dfs)])

    post = student(
        rows, fc.CustomPrior(compiled_lkj) if name == "CustomPrior" else prior, assume_centered=True
    )
    values = statistics(draws, dfs)
    errors = np.hypot.reduce(weights * (values - (values @ weights)[:, None]), 1)
    assert_chain_means(statistics(post.draws, post.df_draws), values @ weights, errors)


def test_a_misplaced_decimal_point_is_named_and_hardly_moves_the_default_fit():
    clean = np.random.default_rng(0).multivariate_normal([5, 5], [[1, 0.7], [0.7, 1]], 150)
    spoilt = clean.copy()
    spoilt[17, 1] *= 10
    before, after = student(clean), student(spoilt)
    assert np.corrcoef(spoilt.T)[0, 1] < 0.4
    assert abs(after.mean("correlation") - before.mean("correlation"))[0, 1] < 0.03
    assert "row 17 " in str(after.summary())
    assert "row " not in str(before.summary())


def test_the_default_fit_finds_the_covariance_and_predicts_t_rows():
    rows = stats.multivariate_t.rvs([1, 2], P * 3 / 5, 5, 4000, random_state=0)
    rows[::7, 0] = rows[1::7, 1] = np.nan
    post = student(rows)
    assert_within_error(post.mean(), P, post.std())
    assert_within_error(post.df_draws.mean(), 5, post.df_draws.std())
    fitted = stats.t(post.df_draws.mean(), post.location[0], post.scale_draws[..., 0, 0].mean() ** 0.5)
    assert_distributed(post.predict(50_000, rng=0)[:, 0], fitted)


@pytest.mark.parametrize("prior", [None, fc.HuangWand(), fc.Jeffreys()], ids=str)
def test_a_batch_is_fitted_item_by_item(prior):
    batch = np.stack([PAIRS, 3 * PAIRS[::-1]])
    post, alone = student(batch, prior), student(PAIRS, prior)
    truth = np.log(alone.draws[..., 0, 0]).mean(1)
    series = np.log(post.draws[..., 0, 0]) - np.log([1, 9])[:, None, None]
    assert_chain_means(series, truth.mean(), stats.sem(truth))
    assert post.row_weights.argmin(1).tolist() == [6, 0]


def test_what_it_cannot_fit_is_refused():
    rows = random_rows(100, 2)
    with pytest.raises(TypeError, match="needs the rows"):
        student(fc.Scatter.from_data(rows))
    with pytest.raises(ValueError, match="at most 2,000,000 cells"):
        student(np.broadcast_to(1.0, (10**9, 2)))
    with pytest.raises(ValueError, match="at row 100, column 1"):
        student(np.vstack([rows, [0, 1e30]]))
    rows[:90, 0] = 0
    with pytest.raises(ValueError, match="column 0 has the same value in 90 of 100 rows"):
        student(rows, fc.HuangWand())
