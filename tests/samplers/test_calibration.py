"""Simulation-based calibration: when the truth comes from the prior, its rank in the posterior is uniform."""

import numpy as np
import pytest
from helpers import (
    DefaultPrior,
    assert_distributed,
    assert_within_error,
    compiled_lkj,
    derived,
    random_scale,
    run_chains,
)
from scipy import stats

import fastcov as fc
from fastcov._likelihoods.gaussian import Likelihood

pytestmark = pytest.mark.filterwarnings("ignore::fastcov.UnreliableRunWarning")
both_sizes = pytest.mark.parametrize("d", [2, 6])
LKJ = fc.LKJ(2, stats.lognorm(1))


def simulate(truths, n, rng):
    return rng.normal(size=(len(truths), n, truths.shape[-1])) @ np.linalg.cholesky(truths).mT


def assert_calibrated(truths, data, samples):
    """`samples` has each data set's draws and their weights, if any."""

    def statistics(matrices, rows):
        rows = np.nan_to_num(rows - np.nanmean(rows, 0))
        log_det = np.linalg.slogdet(matrices)[1]
        misfit = (np.linalg.inv(matrices) * (rows.T @ rows)).sum((-2, -1))
        entries = [derived(matrices, of)[..., 0, -1] for of in ("correlation", "partial_correlation")]
        # The likelihood shows a sampler that ignores the data, which would pass on the others.
        return np.array(
            [matrices[..., 0, 0], matrices[..., -1, -1], *entries, log_det, len(rows) * log_det + misfit]
        )

    ranks = np.array(
        [
            np.average(statistics(draws, rows) < statistics(truth, rows)[:, None], 1, weights)
            for truth, rows, (draws, weights) in zip(truths, data, samples, strict=True)
        ]
    )
    for column in ranks.T:
        assert_distributed(column, stats.uniform())
    assert_within_error(ranks.mean(0), 1 / 2, (12 * len(ranks)) ** -0.5)
    assert_within_error(((ranks - 0.5) ** 2).mean(0), 1 / 12, (180 * len(ranks)) ** -0.5)


def pooled(draws):
    return draws.reshape(-1, *draws.shape[-2:]), None


@both_sizes
@pytest.mark.parametrize("prior", [LKJ, fc.HuangWand(3, 2.0)], ids=repr)
def test_importance_sampling(d, prior):
    rng = np.random.default_rng(d)
    truths = prior.rvs(250, dim=d, rng=rng)
    data = simulate(truths, 7 * d, rng)
    posteriors = (fc.importance(rows, prior, draws=2000, rng=rng) for rows in data)
    assert_calibrated(truths, data, (post.weighted_draws() for post in posteriors))


@both_sizes
@pytest.mark.parametrize(
    ("prior", "sampled"),
    [(LKJ, LKJ), (fc.LKJ(1.5, stats.t(3, scale=0.5)),) * 2, (LKJ, fc.CustomPrior(compiled_lkj))],
    ids=["lognormal", "half-t", "custom"],
)
def test_hamiltonian_chains(d, prior, sampled, monkeypatch):
    monkeypatch.setattr(sampled, "is_unimodal", True)  # or 300 searches would take far longer than the chains
    rng = np.random.default_rng(d)
    truths = prior.rvs(300, dim=d, rng=rng)
    data = simulate(truths, d + 4, rng)
    assert_calibrated(truths, data, map(pooled, run_chains(data, sampled, rng, draws=30, thin=4).draws))


@both_sizes
def test_gibbs(d):
    rng, prior = np.random.default_rng(d), fc.HuangWand(3, 2.0)
    truths = prior.rvs(1000, dim=d, rng=rng)
    data = simulate(truths, d + 1, rng)
    assert_calibrated(truths, data, map(pooled, fc.gibbs(data, prior, draws=100, thin=5, rng=rng).draws))


@both_sizes
@pytest.mark.parametrize("n", [4, 30])
def test_the_default_prior(d, n, monkeypatch):
    """In fixed units, and not in the sample's, it takes nothing from the data."""
    monkeypatch.setattr(Likelihood, "sample_sds", lambda self: np.ones(self.scatter.shape[:-1]))
    rng = np.random.default_rng(d)
    truths = DefaultPrior(d, n - 1, 400, rng).covariances(rng)
    data = simulate(truths, n, rng)
    assert_calibrated(truths, data, map(pooled, run_chains(data, fc.FactorShrinkage(), rng, draws=40).draws))


@pytest.mark.parametrize(("n", "rho"), [(2, 0.8), (2, 0.97), (3, 0.9)])
def test_a_few_rows_leave_room_for_a_strong_correlation(n, rho):
    rng = np.random.default_rng(n)
    data = simulate(np.tile([[1, rho], [rho, 1]], (400, 1, 1)), n, rng)
    low, high = run_chains(data, fc.FactorShrinkage(), rng, draws=100).interval(0.95, "correlation")
    assert ((low < rho) & (rho < high))[:, 0, 1].mean() > 0.85


@both_sizes
@pytest.mark.parametrize("kind", ["inverse_wishart", "huang_wand", "lkj"])
def test_data_augmentation(d, kind):
    rng = np.random.default_rng(d)
    if kind == "inverse_wishart":
        prior = fc.InverseWishart(d + 2, random_scale(d))
        truths = prior.rvs(300, rng=rng)
    else:
        prior = LKJ if kind == "lkj" else fc.HuangWand(3, 2.0)
        truths = prior.rvs(300, dim=d, rng=rng)
    data = simulate(truths, 12, rng)
    # Missing at random: where the first column is large, and by chance.
    is_missing = rng.random(data.shape) < np.where(
        data[..., :1] > data[..., :1].mean(1, keepdims=True), 0.5, 0.1
    )
    is_missing[..., 0], is_missing[:, :3], is_missing[:, -1, -1] = False, False, True
    data[is_missing] = np.nan
    samples = (pooled(run_chains(rows + 5, prior, rng, draws=30, thin=4).draws) for rows in data)
    assert_calibrated(truths, data, samples)
