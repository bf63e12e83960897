"""The default prior's posterior, against importance sampling of the formula in docs/default-prior.md."""

import numpy as np
import pytest
from helpers import DefaultPrior, assert_within_error, derived, new_chains, random_rows
from scipy import special, stats

import fastcov as fc


def weighted_inverse_wisharts(rows, factors, size, rng):
    """The posterior as a mixture: its weights, dfs and scales. All but the variances come from the prior."""
    n, d = len(rows) - 1, rows.shape[1]
    scatter, sds, prior = (
        n * np.cov(rows.T).reshape(d, d),
        rows.std(0, ddof=1),
        DefaultPrior(d, n, size, rng, factors),
    )
    df, links = prior.df, np.eye(d) - prior.weights

    # The target leaves about as much of each column unexplained as the sample does.
    left = (links @ np.corrcoef(rows.T).reshape(d, d) * links).sum(-1) / prior.factor_part.diagonal(0, 1, 2)
    offsets = stats.t(5, -0.1, 1.2 * (2 / n + 2 / df[:, None]) ** 0.5)
    offset = offsets.rvs((size, d), rng)
    log_prior = prior.log_density(np.log(left) + offset)
    scale = prior.scales(np.log(left) + offset.clip(-12, 12)) * np.outer(sds, sds)

    def log_normaliser(df, scale):
        return special.multigammaln(df / 2, d) - df / 2 * np.linalg.slogdet(scale)[1]

    log_evidence = log_normaliser(df + n, scale + scatter) - log_normaliser(df, scale)
    log_weights = log_evidence + (log_prior - offsets.logpdf(offset)).sum(1)
    return special.softmax(log_weights), (df + n)[:, None, None], scale + scatter


@pytest.mark.parametrize(
    ("rows", "d", "factors"), [(6, 1, 8), (5, 2, 8), (25, 2, 8), (10, 4, 2), (5, 3, 0), (4, 4, 1)]
)
def test_the_posterior_is_that_of_the_formula(rows, d, factors):
    X = random_rows(rows, d) * 3.0 ** np.arange(d)
    weights, dfs, scales = weighted_inverse_wisharts(X, factors, 150_000, np.random.default_rng(0))
    assert 1 / (weights @ weights) > 1000
    chains = np.concatenate([fc.fit(X, fc.FactorShrinkage(factors), rng=seed).draws for seed in range(6)])

    def log_det(matrices):
        return np.linalg.slogdet(matrices)[1]

    digammas = special.digamma((dfs[:, 0] - np.arange(d)) / 2).sum(1)
    for statistic, conditional_mean in (
        (np.asarray, scales / (dfs - d - 1)),
        (np.linalg.inv, dfs * np.linalg.inv(scales)),
        (log_det, log_det(scales / 2) - digammas),
    ):
        truth = np.tensordot(weights, conditional_mean, 1)
        variance = np.tensordot(weights**2, (conditional_mean - truth) ** 2, 1)
        means = statistic(chains).mean(1)
        assert_within_error(means.mean(0), truth, np.sqrt(variance + means.var(0) / len(means)))


def test_one_link_among_many_columns_is_kept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 30))
    X[:, 1] = 0.6 * X[:, 0] + 0.8 * X[:, 1]
    low, high = fc.fit(X, rng=0).interval(of="correlation")
    assert low[0, 1] < np.corrcoef(X.T)[0, 1] < high[0, 1] < low[0, 1] + 0.35


def test_an_optimiser_gains_little_from_noise_in_the_betas():
    """The ratio averages 1.09 over data sets. With the true correlations known it would be 1.08."""
    rng, truth = np.random.default_rng(0), 0.7 * np.eye(50) + 0.3
    post = fc.fit(rng.multivariate_normal(np.zeros(50), truth, 120), rng=0)
    weights = np.linalg.solve(post.mean(), np.ones(50))
    assert np.sqrt(weights @ truth @ weights / weights.sum()) < 1.2


@pytest.mark.parametrize(("n", "d"), [(100, 12), (50, 50)])
def test_a_near_duplicate_is_seen_and_needs_no_longer_run(n, d):
    X = np.random.default_rng(0).normal(size=(n, d))
    X[:, 1] = (X[:, 0] * 1.8 + 32).round(2)
    chains = new_chains(X, fc.FactorShrinkage(), 0, 16)
    sample = chains.restart(*chains.first_run)
    assert sample.worst.bulk_ess > 400
    assert derived(sample.matrices, "correlation")[:, 0, 1].min() > 0.999
