"""Custom priors with several modes or a broken support: weighed as a whole, or refused."""

import numpy as np
import pytest
from helpers import P, assert_within_error, derived, random_rows, random_scale
from scipy import special

import fastcov as fc

WEAK = fc.Scatter(10 * np.eye(2), 5)
TWO_SCALES = [fc.InverseWishart(50, 35 * np.eye(2)), fc.InverseWishart(50, 400 * np.eye(2))]
FAR = fc.InverseWishart(500, 1e5 * np.eye(2))


def mixture(parts, log_shares=None, has_rvs=False):
    log_shares = np.full(len(parts), -np.log(len(parts))) if log_shares is None else log_shares

    def logpdf(x):
        return special.logsumexp([part.logpdf(x) for part in parts] + log_shares[:, None], 0)

    def rvs(size, rng):
        return np.array([part.rvs(size, rng=rng) for part in parts])[
            rng.integers(len(parts), size=size), range(size)
        ]

    return fc.CustomPrior(logpdf, rvs=rvs if has_rvs else None, vectorized=True)


@pytest.mark.parametrize("method", [fc.fit, fc.importance])
@pytest.mark.parametrize("seed", range(3))
def test_two_scales_are_weighed(method, seed):
    post = method(WEAK, mixture(TWO_SCALES), rng=seed)
    assert_within_error(post.mean()[0, 0], 4.869, post.mcse[0, 0], slack=1e-4)
    evidence = special.logsumexp([fc.conjugate(WEAK, part).log_evidence for part in TWO_SCALES]) - np.log(2)
    assert_within_error(post.log_evidence, evidence, post.log_evidence_mcse)


@pytest.mark.parametrize("d", [3, 6])
@pytest.mark.parametrize("kind", ["shape", "sign", "column", "three", "spike"])
def test_modes_of_every_kind_are_weighed(kind, d):
    """The last two have a narrow mode under the tail of a broad one, which only the prior's draws show."""
    a, b, first = random_scale(d, 1), random_scale(d, 2), np.arange(d) == 0
    centres, dfs = {
        "shape": ([a, b], [80, 80]),
        "sign": ([a, a * np.outer(1 - 2 * first, 1 - 2 * first)], [300, 300]),
        "column": ([a, a * np.outer(1 + 5 * first, 1 + 5 * first)], [40, 40]),
        "three": ([a, 9 * b, a / 9], [40, 200, 60]),
        "spike": ([a, 1.2 * a], [30, 5000]),
    }[kind]
    parts = [fc.InverseWishart(df, df * centre) for df, centre in zip(dfs, centres, strict=True)]
    exact = [fc.conjugate(data := random_rows(4, d), part) for part in parts]
    prior = mixture(
        parts, -np.array([each.log_evidence for each in exact]), has_rvs=kind in ("three", "spike")
    )
    post = fc.fit(data, prior, rng=0)
    assert_within_error(post.mean(), np.mean([each.mean() for each in exact], 0), post.mcse)


def test_a_mixture_serves_as_the_next_proposal():
    proposal = fc.fit(WEAK, mixture(TWO_SCALES), rng=0).proposal
    assert (proposal.rvs().shape, proposal.rvs((2, 3)).shape) == ((2, 2), (2, 3, 2, 2))
    post = fc.importance(WEAK, mixture(TWO_SCALES), proposal=proposal, rng=1)
    assert_within_error(post.mean()[0, 0], 4.869, post.mcse[0, 0], slack=1e-4)


def test_a_mode_that_the_data_rule_out_is_no_obstacle():
    X = random_rows(200, 2)
    X[::9, 0] = np.nan
    post, alone = (fc.fit(X, prior, rng=0) for prior in (mixture([TWO_SCALES[0], FAR]), TWO_SCALES[0]))
    assert_within_error(post.mean(), alone.mean(), np.hypot(post.mcse, alone.mcse))


def test_chains_that_cannot_cross_between_modes_raise():
    X = np.array([[1.5, 1.5], [-1.5, 1.5], [1.5, -1.5], [-1.5, -1.5], [np.nan, 1.4], [0, 0]])
    parts = [fc.InverseWishart(400, 400 * size * np.eye(2)) for size in (0.7, 8)]
    with pytest.raises(RuntimeError, match="modes far apart"):
        fc.fit(X, mixture(parts), rng=0)


def test_a_given_proposal_that_covers_one_mode_is_reported():
    one_mode = fc.InverseWishart(40, 33 * np.eye(2))
    with pytest.warns(fc.UnreliableRunWarning, match="several modes"):
        fc.importance(WEAK, mixture(TWO_SCALES), proposal=one_mode, rng=0)
    both = fc.InverseWishart(6, 12 * np.eye(2))
    post = fc.importance(WEAK, mixture(TWO_SCALES), proposal=both, draws=1_000_000, rng=0)
    assert_within_error(post.mean()[0, 0], 4.869, post.mcse[0, 0])


SUPPORTS = {
    "a strong correlation": (2, lambda x: np.abs(derived(x, "correlation")[:, 0, 1]) > 0.5),
    "three strong correlations": (3, lambda x: (np.abs(derived(x, "correlation")) > 0.25).all((1, 2))),
    "a variance far from 1": (2, lambda x: np.abs(np.log(x[:, 0, 0])) > 0.6),
    "variances in order": (4, lambda x: (np.diff(x.diagonal(0, 1, 2)) > 0).all(1)),
    "variances in another order": (4, lambda x: (np.diff(x.diagonal(0, 1, 2)[:, [2, 0, 3, 1]]) > 0).all(1)),
}


@pytest.mark.parametrize("n", [4, 25])
@pytest.mark.parametrize("support", SUPPORTS)
def test_a_broken_support_matches_rejection_sampling(support, n):
    d, is_inside = SUPPORTS[support]
    whole, data = fc.InverseWishart(d + 6, 5 * np.eye(d)), fc.Scatter(n * (0.95 * np.eye(d) + 0.05), n)
    draws = fc.conjugate(data, whole).rvs(500_000, rng=0)
    kept = draws[is_inside(draws)]
    prior = fc.CustomPrior(lambda x: np.where(is_inside(x), whole.logpdf(x), -np.inf), vectorized=True)
    for seed in range(2):
        post = fc.fit(data, prior, rng=seed)
        assert_within_error(post.mean(), kept.mean(0), np.hypot(post.mcse, kept.std(0) / np.sqrt(len(kept))))


def test_the_search_is_not_stopped_by_a_prior_that_fails_far_away():
    exact = fc.InverseWishart(5, P)

    def logpdf(x):
        if x.max() > 1e4:
            raise OverflowError
        return np.where(x[:, 0, 0] < 1e-3, np.nan, exact.logpdf(x))

    data = fc.Scatter(30 * P, 30)
    post = fc.fit(data, fc.CustomPrior(logpdf, vectorized=True), rng=0)
    assert_within_error(post.mean(), fc.conjugate(data, exact).mean(), post.mcse)
