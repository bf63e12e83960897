"""Posteriors at d = 2 from 40-digit closed forms and quadrature; oracle.json states its conventions."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_within_error, compiled_lkj, run_chains
from numpy.testing import assert_allclose
from scipy import stats

import fastcov as fc

CASES = json.loads((Path(__file__).parents[1] / "oracle.json").read_text())["cases"]
PRIORS = {
    "inverse_wishart": lambda p: fc.InverseWishart(p["df"], p["scale"]),
    "jeffreys": lambda p: fc.Jeffreys(),
    "independence_jeffreys": lambda p: fc.IndependenceJeffreys(),
    "lkj_lognormal": lambda p: fc.LKJ(
        p["eta"], stats.lognorm(p["log_sd_sd"], scale=np.exp(p["log_sd_mean"]))
    ),
    "huang_wand": lambda p: fc.HuangWand(p["nu"], p["A"]),
}


def cases(*names):
    chosen = [case for case in CASES if case["prior"]["name"] in names]
    rows = [
        (fc.Scatter(c["scatter"], c["n"]), PRIORS[c["prior"]["name"]](c["prior"]), c["expected"])
        for c in chosen
    ]
    ids = [f"{case['prior']['name']}-n{case['n']}-{place}" for place, case in enumerate(chosen)]
    return pytest.mark.parametrize(("data", "prior", "expected"), rows, ids=ids)


def assert_spread_matches(runs, truth):
    """Errors over the reported standard errors have mean 0 and variance 1, as far as the runs can tell."""
    scores = np.array([(estimate - truth) / error for estimate, error in runs])
    assert_within_error(scores.mean(0), 0, len(scores) ** -0.5)
    assert_within_error(scores.std(0), 1, (2 * len(scores)) ** -0.5)


@cases("inverse_wishart", "jeffreys", "independence_jeffreys")
def test_closed_forms(data, prior, expected):
    post = fc.conjugate(data, prior)
    found = {
        "posterior_df": post.distribution.df,
        "posterior_scale": post.distribution.scale,
        "mean": post.mean(),
        "mode": post.mode(),
        "stein": np.linalg.inv(post.mean("precision")),
        "sd": post.std(),
    }
    for name, value in found.items():
        assert_allclose(value, expected[name], rtol=1e-12, err_msg=name)
    if "log_evidence" in expected:
        assert post.log_evidence == pytest.approx(expected["log_evidence"], abs=1e-10, rel=0)


@cases(*PRIORS)
def test_adaptive_importance(data, prior, expected):
    runs = [fc.importance(data, prior, draws=20_000, rng=seed) for seed in range(60)]
    assert_spread_matches([(run.mean(), run.mcse) for run in runs], expected["mean"])
    if "log_evidence" in expected:
        assert_spread_matches(
            [(run.log_evidence, run.log_evidence_mcse) for run in runs], expected["log_evidence"]
        )
    sds = np.array([run.std() for run in runs])
    assert_within_error(sds.mean(0), expected["sd"], sds.std(0) / np.sqrt(len(runs)))
    assert min(run.ess for run in runs) > 0.6 * 20_000


@cases("inverse_wishart")
def test_sampling_the_prior(data, prior, expected):
    fraction = expected["prior_sampling_ess_fraction"]
    with warnings.catch_warnings(action="ignore", category=fc.UnreliableRunWarning):  # Pareto k, at n = 1000
        runs = [
            fc.importance(data, prior, draws=int(1000 / fraction), proposal="prior", rng=seed)
            for seed in range(40)
        ]
    assert_spread_matches([(run.mean(), run.mcse) for run in runs], expected["mean"])
    assert_spread_matches(
        [(run.log_evidence, run.log_evidence_mcse) for run in runs], expected["log_evidence"]
    )
    fractions = np.array([run.ess / run.n_draws for run in runs])
    assert_within_error(fractions.mean(), fraction, fractions.std() / np.sqrt(len(runs)))


@cases("huang_wand")
@pytest.mark.filterwarnings("ignore::fastcov.UnreliableRunWarning")
@pytest.mark.parametrize("chains", [4, 9])  # on threads, and side by side
def test_gibbs(data, prior, expected, chains):
    runs = [fc.gibbs(data, prior, chains=chains, rng=seed) for seed in range(200)]
    assert sum(bool(run.problems) for run in runs) <= 4  # one sound run in 500 has an R-hat just over 1.01
    variances = np.diag(expected["mean"])
    assert_spread_matches([(run.mean().diagonal(), run.mcse.diagonal()) for run in runs], variances)
    assert runs[0].mean()[0, 1] == pytest.approx(expected["mean"][0][1], rel=1e-9)
    assert runs[0].mcse[0, 1] == 0
    for estimates, name in (
        ([run.std() ** 2 for run in runs], "sd"),
        ([run.draws.mean((0, 1)) for run in runs], "mean"),
    ):
        truth = np.square(expected[name]) if name == "sd" else expected[name]
        assert_within_error(np.mean(estimates, 0), truth, np.std(estimates, 0) / np.sqrt(len(runs)))


@cases("lkj_lognormal")
@pytest.mark.parametrize("is_custom", [False, True])
def test_chains_for_general_priors(data, prior, expected, is_custom):
    prior = fc.CustomPrior(compiled_lkj) if is_custom else prior
    runs = [run_chains(data, prior, seed) for seed in range(30)]
    assert_spread_matches([(run.mean(), run.mcse) for run in runs], expected["mean"])
    variances = np.array([run.std() ** 2 for run in runs])
    assert_within_error(variances.mean(0), np.square(expected["sd"]), variances.std(0) / np.sqrt(len(runs)))


@cases("lkj_lognormal")
def test_fit_gives_the_evidence_of_general_priors(data, prior, expected):
    for form in prior, fc.CustomPrior(compiled_lkj), fc.CustomPrior(prior.logpdf, vectorized=True):
        post = fc.fit(data, form, rng=0)
        assert_within_error(post.mean(), expected["mean"], post.mcse)
        assert_within_error(post.log_evidence, expected["log_evidence"], post.log_evidence_mcse)


@cases("lkj_lognormal", "huang_wand")
def test_sampling_other_priors(data, prior, expected):
    with warnings.catch_warnings(action="ignore", category=fc.UnreliableRunWarning):
        post = fc.importance(data, prior, draws=1_000_000, proposal="prior", rng=0)
    if post.ess > 100:
        assert_within_error(post.mean(), expected["mean"], post.mcse)
        assert_within_error(post.log_evidence, expected["log_evidence"], post.log_evidence_mcse)
    else:
        assert post.problems
