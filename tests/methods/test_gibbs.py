"""The Gibbs sampler beyond the oracle, and its diagnostics."""

import numpy as np
import pytest
from helpers import assert_distributed, assert_inverse_wishart, assert_within_error, random_rows, random_scale
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats

import fastcov as fc
from fastcov._samplers.chain_sample import ChainSample
from fastcov._samplers.diagnostics import SplitChains, convergence

short_runs = pytest.mark.filterwarnings("ignore::fastcov.UnreliableRunWarning")


@pytest.mark.parametrize(
    ("d", "chains", "draws"), [(1, 3, 3000), (2, 3, 3000), (2, 11, 900), (5, 11, 900), (66, 2, 500)]
)
def test_with_a_tiny_prior_scale_the_draws_are_inverse_wishart(d, chains, draws):
    S, n, df = 100 * random_scale(d), d + 2.5, 1.7
    post = fc.gibbs(fc.Scatter(S, n), fc.HuangWand(df, 1e-9), chains=chains, draws=draws, warmup=9, rng=0)
    assert post.draws.shape == (chains, draws, d, d)
    assert_inverse_wishart(post.draws.reshape(-1, d, d), n + df + d - 1, S)


@pytest.mark.parametrize("d", [1, 2, 4])
def test_with_no_rows_it_samples_the_prior(d):
    scale = np.arange(1.0, d + 1)
    post = fc.gibbs(
        np.empty((0, d)), fc.HuangWand(2, scale), chains=500, draws=8, thin=300, warmup=999, rng=0
    )
    draws = post.draws.reshape(-1, d, d)
    sds = np.sqrt(draws.diagonal(0, 1, 2))
    assert_distributed(2 * stats.t.cdf(sds / scale, 2) - 1, stats.uniform())
    if d > 1:
        assert_distributed(draws[:, 0, -1] / sds[:, 0] / sds[:, -1], stats.uniform(-1, 2))


@pytest.mark.parametrize(("n", "d"), [(30, 3), (8, 9)])
def test_it_agrees_with_the_reference(n, d):
    X, scale = random_rows(n, d), np.linspace(1, 25, d)
    post = fc.gibbs(X, fc.HuangWand(4, scale), draws=5000, rng=0)
    draws = fc.reference.gibbs(fc.reference.scatter(X), n - 1, 4, scale, 500, chains=60, rng=0)
    for ours, theirs in (post.mean(), draws), (post.mean("precision"), np.linalg.inv(draws)):
        assert_within_error(ours, theirs.mean((0, 1)), 1.7 * theirs.mean(1).std(0) / np.sqrt(60))


@short_runs
@pytest.mark.parametrize(("d", "chains", "draws"), [(2, 4, 5000), (2, 19, 2000), (4, 19, 500), (65, 3, 9)])
def test_bits_depend_on_the_seed_alone(d, chains, draws, monkeypatch):
    def run(**options):
        return fc.gibbs(
            random_rows(2 * d + 5, d), chains=chains, rng=1, warmup=10, **{"draws": draws} | options
        )

    first = run(workers=1)
    thinned = run(draws=draws // 2, thin=2)
    assert_array_equal(thinned.draws, first.draws[:, 1::2])
    monkeypatch.setattr("fastcov._runtime.threads._NANOSECONDS_IN_BATCH", 2e5)  # so that chains pause
    for workers in 1, 2, 7:
        again = run(workers=workers)
        assert_array_equal(again.draws, first.draws)
        assert_array_equal(again.mcse, first.mcse)
    assert_array_equal(run(draws=draws // 2, thin=2).mean(), thinned.mean())


def test_thinned_out_sweeps_still_count_in_the_mean():
    X = random_rows(12, 3)
    full = fc.gibbs(X, draws=50_000, warmup=100, rng=0)
    lean = fc.gibbs(X, draws=500, thin=100, warmup=100, rng=0)
    assert_allclose(lean.mean(), full.mean(), rtol=1e-12)
    assert_allclose(lean.mcse, full.mcse, rtol=0.2)


def test_rao_blackwellisation_beats_the_mean_of_the_draws():
    post = fc.gibbs(random_rows(100, 3), rng=0)
    assert (post.mcse.diagonal() < 0.3 * (post.std() / np.sqrt(post.ess)).diagonal()).all()


def test_diagnostics_agree_with_arviz():
    array_stats = pytest.importorskip("arviz_stats.base").array_stats
    post = fc.gibbs(random_rows(6, 4), draws=2001, rng=0)
    assert_allclose(post.ess, array_stats.ess(post.draws, chain_axis=0, draw_axis=1), rtol=1e-9)
    assert_allclose(
        post.rhat, array_stats.rhat(post.draws, chain_axis=0, draw_axis=1), rtol=1e-5
    )  # one tie, by rounding


@given(
    st.integers(2, 5),
    st.sampled_from([4, 7, 12, 33, 200, 3001]),
    st.floats(-0.9, 0.999),
    st.booleans(),
    st.integers(0, 99),
)
def test_diagnostics_agree_with_arviz_on_any_chain(chains, draws, memory, has_ties, seed):
    array_stats = pytest.importorskip("arviz_stats.base").array_stats
    series = signal.lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=(3, chains, draws)))
    series = np.round(series, 1) if has_ties and draws > 12 else series
    ess, tail_ess, rhat = convergence(series)
    if draws % 2 == 0 and draws > 30:  # shorter tails may be empty, and ArviZ keeps the middle draw
        assert_allclose(tail_ess, array_stats.ess(series, method="tail", prob=(0.05, 0.95)), rtol=1e-8)
    assert_allclose(ess, array_stats.ess(series), rtol=1e-8)
    assert_allclose(rhat, array_stats.rhat(series), rtol=1e-8)
    assert_allclose(SplitChains.of(series).ess, array_stats.ess(series, method="mean"), rtol=1e-8)


def test_a_run_fails_by_its_rhat_or_its_tails_alone():
    """One chain is wider than the others, or all visit the lower tail in a few long spells."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(4, 4000))
    wide = noise * np.array([1, 1, 1, 1.4])[:, None]
    sticky = noise.clip(-1.5)
    sticky[:, 1000:1220] = -3 - rng.random((4, 220))
    sticky[:, 3000:3010] = -3 - rng.random((4, 10))
    for series, is_bad in (noise, False), (wide, True), (sticky, True):
        draws = np.exp(series)[..., None, None]
        run = ChainSample("", draws, np.ones(1), None, np.sqrt(draws[..., 0]))
        assert bool(run.problems) == is_bad
        assert run.convergence.rhat.max() < 1.05


def test_slow_chains_are_reported_and_fit_lengthens_them():
    X = random_rows(8, 25)
    with pytest.warns(fc.UnreliableRunWarning, match="too short to trust.*more draws"):
        assert fc.gibbs(X, rng=0).problems
    post = fc.fit(X, fc.HuangWand(), rng=0)
    assert not post.problems
    assert post.ess.min() > 400
    assert post.rhat.max() < 1.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 3}, "draws must be at least 4"),
        ({"chains": 0}, "chains must be at least 1"),
        ({"warmup": -1}, "warmup must be at least 0"),
        ({"draws": 10**12}, "bytes.*larger thin"),
        ({"prior": fc.Jeffreys()}, "needs a HuangWand prior"),
        ({"prior": fc.HuangWand}, r"did you mean HuangWand\(\)"),
        ({"prior": fc.HuangWand(2, [1, 2, 3])}, "one for each of the 2 columns"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fc.gibbs(random_rows(9, 2), **options)
