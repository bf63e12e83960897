"""Chains on tables with gaps, against the observed-data likelihood, which they never evaluate as a whole."""

import numpy as np
import pytest
from helpers import assert_within_error, compiled_lkj, derived, random_rows, random_scale, run_chains
from scipy import special

import fastcov as fc
from fastcov._likelihoods import augmentation, monotone
from fastcov._likelihoods.gaussian import likelihood_of, summarise

# How many rows see which columns. The rarest are not the last, so that the columns have to be reordered.
DESIGNS = {
    "monotone": {(0, 1, 2): 6, (1, 2): 14, (2,): 40},
    "nearly monotone": {(0, 1, 2): 3, (0, 2): 7, (0, 1): 1, (1, 2): 16, (1,): 8, (2,): 50},
    "never together": {(0, 1): 30, (1, 2): 34},
    "rarely together": {(0, 1): 70, (1, 2): 70, (0, 1, 2): 1, (0, 2): 2},
    "rare pairs on a level": {(0, 1): 40, (1, 2): 40, (1,): 200, (0, 2): 1},
}


def table(design, d=3):
    X = random_rows(sum(design.values()), d) - 3
    is_seen = np.repeat([np.isin(range(d), columns) for columns in design], list(design.values()), 0)
    return np.where(is_seen, X, np.nan)


def observed_likelihood(X, covariances, mean_prior):
    """Its log with the mean integrated out, and the mean's expectation. The prior is (loc, rows) or None."""
    d, log_likelihood = X.shape[1], 0
    precision, pull = np.zeros_like(covariances), np.zeros(covariances.shape[:-1])
    patterns, of_row = np.unique(~np.isnan(X), axis=0, return_inverse=True)
    groups = [(np.flatnonzero(seen), X[of_row == k][:, seen], 1) for k, seen in enumerate(patterns)]
    if mean_prior and mean_prior[1]:
        groups.append((np.arange(d), np.array([mean_prior[0]]), mean_prior[1]))
    for columns, rows, weight in groups:
        inverse = weight * np.linalg.inv(covariances[:, columns[:, None], columns])
        log_likelihood += len(rows) * np.linalg.slogdet(inverse)[1] - (inverse * (rows.T @ rows)).sum((1, 2))
        precision[:, columns[:, None], columns] += len(rows) * inverse
        pull[:, columns] += inverse @ rows.sum(0)
    if mean_prior is None:
        return log_likelihood / 2, 0 * pull
    means = np.linalg.solve(precision, pull[..., None])[..., 0]
    return (log_likelihood + (means * pull).sum(1) - np.linalg.slogdet(precision)[1]) / 2, means


def statistics(covariances):
    pairs = np.triu_indices(3, 1)
    correlations = [derived(covariances, of)[..., *pairs] for of in ("correlation", "partial_correlation")]
    values = np.concatenate([np.log(derived(covariances, "sd")), *correlations], -1)
    return np.concatenate([values, values**2], -1)


def chain_mean(post):
    means = statistics(post.draws).mean(1)
    pieces = statistics(post.draws).reshape(10 * len(means), -1, means.shape[1]).mean(1)
    return means.mean(0), pieces.std(0) / np.sqrt(len(pieces))


def assert_matches_weighted_draws(post, X, log_prior, mean_prior):
    """The proposal is wide kernels about some of the chains' draws; the weights correct whatever they are."""
    centres, rng = post.draws[:, ::80].reshape(-1, 3, 3), np.random.default_rng(0)
    kernels = fc.InverseWishart(30, 28 * centres)
    draws = kernels.rvs(30_000 // len(centres), rng=rng).reshape(-1, 3, 3)
    log_likelihood, means = observed_likelihood(X, draws, mean_prior)
    log_proposal = special.logsumexp(kernels.logpdf(draws[:, None]), 1)
    weights = special.softmax(log_likelihood + log_prior(draws) - log_proposal)
    assert 1 / (weights**2).sum() > 150

    def estimate(values):
        return weights @ values, np.sqrt(weights**2 @ (values - weights @ values) ** 2)

    (truth, its_error), (found, error) = estimate(statistics(draws)), chain_mean(post)
    assert_within_error(found, truth, np.hypot(error, its_error))
    location, error = estimate(means)
    assert_within_error(post.location, location, np.hypot(error, post.mean("sd") / 150))


INVERSE_WISHART, HUANG_WAND, LKJ = (
    fc.InverseWishart(6, random_scale(3, 1)),
    fc.HuangWand(3, [1, 2, 3]),
    fc.LKJ(2),
)
FLAT = np.zeros(3), 0
UNEQUAL = fc.InverseWishart(7, 4 * random_scale(3, 2))
PRIORS = {
    "inverse Wishart": (INVERSE_WISHART, INVERSE_WISHART.logpdf, FLAT),
    "known mean": (INVERSE_WISHART, INVERSE_WISHART.logpdf, None),
    "normal mean": (
        fc.NormalInverseWishart([1, -1, 2], 3, 6, random_scale(3, 1)),
        INVERSE_WISHART.logpdf,
        ([1, -1, 2], 3),
    ),
    "Huang-Wand": (HUANG_WAND, HUANG_WAND.logpdf, FLAT),
    "LKJ": (LKJ, LKJ.logpdf, FLAT),
    "compiled": (fc.CustomPrior(compiled_lkj), LKJ.logpdf, FLAT),
    "custom": (fc.CustomPrior(UNEQUAL.logpdf, vectorized=True), UNEQUAL.logpdf, FLAT),
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("kind", PRIORS)
def test_chains_match_the_observed_data_posterior(kind, design):
    (prior, log_prior, mean_prior), X = PRIORS[kind], table(DESIGNS[design])
    post = run_chains(X, prior, 0, draws=2000, assume_centered=mean_prior is None)
    assert_matches_weighted_draws(post, X, log_prior, mean_prior)


@pytest.mark.parametrize(
    ("design", "levels", "has_moves", "imputes"),
    [
        ("monotone", 3, False, False),
        ("nearly monotone", 3, False, True),
        ("never together", 2, True, True),
        ("rarely together", 2, True, True),
        ("rare pairs on a level", 3, True, True),
    ],
)
def test_the_designs_reach_every_part_of_the_kernel(design, levels, has_moves, imputes):
    likelihood = likelihood_of(data := summarise(table(DESIGNS[design]), False))
    order = monotone.monotone_order(data, levels_are_cheap=False)
    plan = augmentation.augmentation_of(data, order, likelihood.mean, data.units)
    assert (len(order.ends), plan.rare_pairs.pairs.size > 0, plan.cells.dfs.size > 0) == (
        levels,
        has_moves,
        imputes,
    )


@pytest.mark.parametrize("design", DESIGNS)
def test_the_default_prior_agrees_with_plain_imputation(design, monkeypatch):
    """It has no density in closed form, but with one level and no moves it samples as on complete rows."""
    X = table(DESIGNS[design])
    found, error = chain_mean(run_chains(X, fc.FactorShrinkage(), 0, draws=3000))
    monkeypatch.setattr(monotone, "_DROP_WORTH_A_LEVEL", 1)
    monkeypatch.setattr(augmentation, "_SLOWNESS_OF_MOVES", np.inf)
    plain, its_error = chain_mean(run_chains(X, fc.FactorShrinkage(), 1, draws=2000, thin=4))
    assert_within_error(found, plain, np.hypot(error, its_error))
