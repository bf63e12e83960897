"""Importance sampling beyond the oracle: every kernel, the diagnostics and long runs."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import QUANTITIES, P, assert_within_error, derived, random_rows, random_scale, run_code
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import fastcov as fc

DATA, PRIOR = fc.Scatter([[8.7, 1.9], [1.9, 23.4]], 10), fc.InverseWishart(5, P)


def results(post):
    return post.mean().tolist(), post.mcse.tolist(), post.ess, post.log_evidence, post.pareto_k, post.n_draws


@pytest.mark.parametrize(
    ("d", "draws"), [(1, 2001), (2, 5003), (3, 3001), (6, 1001), (11, 1001), (13, 1001), (66, 151)]
)
def test_the_fused_sums_equal_a_plain_computation_on_the_same_draws(d, draws):
    X, prior = random_rows(3 * d + 5, d), fc.InverseWishart(d + 1.5, random_scale(d, 1))
    exact = fc.conjugate(X, prior, assume_centered=True).distribution
    proposal = fc.InverseWishart(exact.df - 2 / d, exact.scale + 0.1 / d * random_scale(d, 2))
    post = fc.importance(
        X, prior, draws=draws, proposal=proposal, points="random", assume_centered=True, rng=0
    )
    sample, weights = post.weighted_draws()
    log_likelihoods = np.linalg.slogdet(2 * np.pi * sample)[1] * len(X) + (
        np.linalg.inv(sample) * (X.T @ X)
    ).sum((1, 2))
    log_prior, log_proposal = (
        fc.reference.invwishart_logpdf(q.df, q.scale, sample) for q in (prior, proposal)
    )
    log_weights = log_prior - log_likelihoods / 2 - log_proposal
    assert len(sample) == draws
    assert_allclose(weights, special.softmax(log_weights), rtol=1e-6)
    assert post.log_evidence == pytest.approx(special.logsumexp(log_weights) - np.log(draws), abs=1e-6)
    assert post.ess == pytest.approx(1 / (weights**2).sum())
    mean = np.average(sample, 0, weights)
    assert_allclose(post.mean(), mean, rtol=1e-9)
    assert_allclose(post.std() ** 2, np.average((sample - mean) ** 2, 0, weights), rtol=1e-9)
    assert_allclose(post.mcse**2, np.tensordot(weights**2, (sample - mean) ** 2, 1), rtol=1e-9)


@pytest.mark.filterwarnings("ignore::fastcov.UnreliableRunWarning")
@pytest.mark.parametrize(
    ("proposal", "draws"),
    [
        ("adaptive", 100),
        ("adaptive", 200_000),
        *((fc.InverseWishart(26, 4 * DATA.matrix), m) for m in (50_000, 500_000)),
    ],
)
def test_pareto_k_agrees_with_arviz(proposal, draws):
    array_stats = pytest.importorskip("arviz_stats.base").array_stats
    post = fc.importance(DATA, PRIOR, draws=draws, proposal=proposal, rng=0)
    weights = post.weighted_draws()[1]
    log_weights = np.append(np.log(weights), np.full(draws - weights.size, -1000))
    assert post.pareto_k == pytest.approx(float(array_stats.psislw(-log_weights)[1]), abs=1e-7)


@pytest.mark.parametrize("of", QUANTITIES)
def test_summaries_match_the_exact_posterior(of):
    X, prior = random_rows(25, 3), fc.NormalInverseWishart(2, 0.5, 5, random_scale(3))
    exact, post = fc.conjugate(X, prior), fc.importance(X, prior, rng=0)
    error = exact.std(of) / np.sqrt(post.ess)
    assert_within_error(post.mean(of), exact.mean(of), error)
    assert_within_error(post.std(of), exact.std(of), 2 * error)
    assert_within_error(post.interval(0.8, of), exact.interval(0.8, of), 3 * error)
    assert_within_error(post.log_evidence, exact.log_evidence, post.log_evidence_mcse)
    assert_allclose(post.expect(lambda draws: derived(draws, of), vectorized=True), post.mean(of), rtol=1e-7)


@pytest.mark.parametrize(("n", "d"), [(6, 1), (20, 3), (4, 4), (200, 12), (3000, 66)])
def test_huang_wand_agrees_with_gibbs(n, d):
    X, prior = random_rows(n, d), fc.HuangWand(3, 2.0)
    post = fc.importance(X, prior, draws=400_000 // d, rng=0)
    chains = fc.gibbs(X, prior, draws=20_000 // d, rng=0)
    assert_within_error(post.mean(), chains.mean(), 1.1 * np.hypot(post.mcse, chains.mcse))


def test_raw_weights_may_underflow():
    data = fc.Scatter(1e7 * P, 1e7)
    post, exact = fc.importance(data, PRIOR, rng=0), fc.conjugate(data, PRIOR)
    assert_within_error(post.mean(), exact.mean(), post.mcse, slack=0)
    assert_within_error(post.log_evidence, exact.log_evidence, post.log_evidence_mcse, slack=1e-14)


@pytest.mark.filterwarnings("ignore::fastcov.UnreliableRunWarning")
def test_a_prior_whose_draws_overflow():
    prior = fc.InverseWishart(1.001, P)
    post = fc.importance(DATA, prior, draws=10**7, proposal="prior", rng=0)
    assert_within_error(post.mean(), fc.conjugate(DATA, prior).mean(), post.mcse)
    assert np.isfinite(post.interval(of="precision")).all()


def test_no_rows_leave_the_prior():
    prior = fc.InverseWishart(12, P)
    for proposal in "prior", "adaptive":
        post = fc.importance(np.empty((0, 2)), prior, proposal=proposal, rng=0)
        assert post.log_evidence == 0
        assert_within_error(post.mean(), prior.mean(), post.mcse)


@pytest.mark.parametrize(("d", "draws"), [(2, 5_000_001), (5, 700_001), (65, 2500)])
def test_bits_depend_on_the_seed_alone(d, draws):
    def run(**options):
        return results(fc.importance(random_rows(30 * d, d), fc.HuangWand(), draws=draws, rng=3, **options))

    with ThreadPoolExecutor(2) as executor:
        assert run(workers=1) == run() == run(workers=5) == run(executor=executor)


def test_it_stops_at_the_requested_error():
    def run(**options):
        return fc.importance(DATA, PRIOR, draws=10**11, rtol=1e-4, points="random", rng=0, **options)

    post = run()
    sds = np.sqrt(post.mean().diagonal())
    assert 0.9e-4 < (post.mcse / np.outer(sds, sds)).max() <= 1e-4
    assert_within_error(post.mean(), fc.conjugate(DATA, PRIOR).mean(), post.mcse)
    with ThreadPoolExecutor(2) as executor:
        assert results(run(executor=executor)) == results(post)
    with pytest.warns(fc.UnreliableRunWarning, match="did not reach rtol"):
        fc.importance(DATA, PRIOR, draws=100_000, rtol=1e-7, rng=0)


def test_a_run_too_long_to_store(monkeypatch):
    monkeypatch.setattr("fastcov._samplers.weighted_sample._FLOATS_IN_SAMPLE", 40_000)
    post = fc.importance(DATA, PRIOR, draws=4_000_000, proposal="prior", rng=0)
    exact = fc.conjugate(DATA, PRIOR)
    _, weights = post.weighted_draws()
    assert len(weights) < 10_500
    for of in "covariance", "correlation":
        truth, sd = exact.interval(0.8, of), exact.std(of)
        assert_within_error(post.interval(0.8, of), truth, 3 * sd * np.sqrt((weights**2).sum()))
        assert_within_error(post.interval(0.8, of, all_draws=True), truth, 3 * sd / np.sqrt(post.ess))
    assert_allclose(post.expect(lambda draws: draws, vectorized=True), post.mean(), rtol=1e-7)
    assert len(pickle.dumps(post)) < 5000
    assert_array_equal(pickle.loads(pickle.dumps(post)).interval(), post.interval())


def test_a_long_run_takes_no_more_memory_than_a_short_one():
    growth, error = run_code("""
        import resource, fastcov as fc
        data, prior = fc.Scatter([[8.7, 1.9], [1.9, 23.4]], 10), fc.InverseWishart(5, [[4, 0], [0, 5]])
        def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        fc.importance(data, prior, draws=10**5, proposal="prior", rng=0)
        small = peak()
        post = fc.importance(data, prior, draws=2 * 10**8, proposal="prior", rng=0)
        print(peak() - small, abs((post.mean() - fc.conjugate(data, prior).mean()) / post.mcse).max())
    """).split()
    assert float(growth) < 50
    assert float(error) < 5


def test_a_collapsed_run_says_so_and_says_what_to_do():
    with pytest.warns(fc.UnreliableRunWarning, match='cannot be trusted.*proposal="adaptive"') as caught:
        post = fc.importance(random_rows(100, 5), fc.InverseWishart(8, np.eye(5)), proposal="prior", rng=0)
    assert caught[0].filename == __file__
    assert "Warning: The importance weights" in str(post.summary())
    with pytest.raises(RuntimeError, match=r"Use fit\(data, prior\)"):
        fc.importance(random_rows(10, 30), fc.HuangWand(), draws=20_000, rng=0)


def test_a_light_tailed_proposal_is_reported():
    exact = fc.conjugate(DATA, PRIOR).distribution
    with pytest.warns(fc.UnreliableRunWarning):
        fc.importance(DATA, PRIOR, proposal=fc.InverseWishart(2.1 * exact.df, 2.1 * exact.scale), rng=0)
    post = fc.importance(DATA, PRIOR, proposal=exact, points="random", rng=0)
    assert post.ess == pytest.approx(100_000)


@pytest.mark.parametrize(
    ("prior", "options", "message"),
    [
        (fc.Jeffreys(), {"proposal": "prior"}, "improper"),
        (PRIOR, {"proposal": "best"}, "proposal must be"),
        (PRIOR, {"proposal": fc.InverseWishart(5, np.eye(3))}, "one 2 x 2"),
        (
            PRIOR,
            {"proposal": fc.InverseWishart(5, 1e300 * P)},
            "so far from the posterior",
        ),
        (PRIOR, {"draws": 0}, "draws must be at least 1"),
        (PRIOR, {"executor": 4}, "executor must be"),
        (fc.InverseWishart([5, 6], P), {}, "not a batch"),
    ],
)
def test_bad_options_are_refused(prior, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fc.importance(DATA, prior, **options)
