"""The default prior's posterior, against importance sampling of the formula in docs/default-prior.md."""

import numpy as np
import pytest
from helpers import assert_within_error, random_rows
from scipy import special, stats

import fastcov as fc


def weighted_inverse_wisharts(rows, factors, size, rng):
    """The posterior as a mixture: its weights, dfs and scales. All but s is proposed from the prior."""
    n, d = len(rows) - 1, rows.shape[1]
    scatter, sds, columns = n * np.cov(rows.T), rows.std(0, ddof=1), np.arange(min(factors, d - 1))
    share = rng.uniform(0, 0.9, size)
    df = d + 1 + 0.6 * d * d * share / (1 - share)
    centres = -0.5 - np.log(d) / 2 - columns / 4 + 2.2 / n * (columns == 0)
    loadings = rng.lognormal(centres, 1, (size, 1, len(columns))) * rng.normal(size=(size, d, len(columns)))
    target = np.eye(d) + loadings @ loadings.mT

    # The target's diagonal is near the sample variances, so s is proposed around that.
    offsets = stats.t(5, -0.1, 1.2 * (1 / (2 * n) + 1 / (2 * df[:, None])) ** 0.5)
    offset = offsets.rvs((size, d), rng)
    s = sds * np.exp(offset) / np.sqrt(target.diagonal(0, 1, 2))
    log_prior = -5 * np.log1p((s / ((1 + 14 / n**1.5) * sds)) ** 2)
    scale = df[:, None, None] * s[:, :, None] * target * s[:, None]

    def log_normaliser(df, scale):
        return special.multigammaln(df / 2, d) - df / 2 * np.linalg.slogdet(scale)[1]

    log_evidence = log_normaliser(df + n, scale + scatter) - log_normaliser(df, scale)
    log_weights = log_evidence + (log_prior - offsets.logpdf(offset)).sum(1)
    return special.softmax(log_weights), (df + n)[:, None, None], scale + scatter


@pytest.mark.parametrize(("rows", "d", "factors"), [(5, 2, 8), (25, 2, 8), (10, 5, 2)])
def test_the_posterior_is_that_of_the_formula(rows, d, factors):
    """The cut-off included, which the calibration test leaves out."""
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
