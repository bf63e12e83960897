"""LKJ, Huang-Wand and custom priors: their densities and draws, and fit under them."""

import itertools
import pickle
import signal

import numba
import numpy as np
import pytest
from helpers import (
    P,
    assert_distributed,
    assert_mean,
    assert_within_error,
    compiled_lkj,
    derived,
    new_chains,
    random_rows,
    random_scale,
    run_chains,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import fastcov as fc

SDS = [
    stats.lognorm(0.5, scale=2),
    stats.halfnorm(scale=2),
    stats.norm(0, 2),
    stats.t(4, 0, 2),
    stats.halfcauchy(scale=2),
    stats.cauchy(),
    stats.expon(scale=2),
    stats.gamma(a=2.5, scale=0.5),
    stats.invgamma(3, scale=4),
]
every_sd = pytest.mark.parametrize("sd", SDS, ids=lambda sd: sd.dist.name)


@every_sd
def test_lkj_draws_have_their_marginals(sd):
    draws = fc.LKJ(1.7, sd).rvs(20_000, dim=4, rng=0)
    assert_distributed((sd.cdf(derived(draws, "sd")) - sd.cdf(0)) / sd.sf(0), stats.uniform())
    assert_distributed(derived(draws, "correlation")[:, 1, 3], stats.beta(2.7, 2.7, -1, 2))


@pytest.mark.parametrize("prior", [fc.LKJ(1.7, sd) for sd in SDS] + [fc.HuangWand(2.5, [1, 2, 3])], ids=repr)
def test_the_density_is_that_of_the_draws(prior):
    """E[q / p] = 1 under p for any density q, which fails with a wrong Jacobian or constant."""
    draws, other = prior.rvs(200_000, dim=3, rng=0), fc.Wishart(9, (np.eye(3) + 0.3) / 4)
    assert_mean(np.exp(other.logpdf(draws) - prior.logpdf(draws)), 1)
    assert prior.logpdf(np.ones((3, 3))) == -np.inf


@every_sd
def test_one_column_matches_quadrature(sd):
    def integral(power):
        return integrate.quad(
            lambda s: s ** (power - 7) * np.exp(-20 / s**2 / 2) * sd.pdf(s) / sd.sf(0), 0, np.inf
        )[0]

    data, prior = fc.Scatter([[20.0]], 7), fc.LKJ(3, sd)
    post, chains = fc.fit(data, prior, rng=0), run_chains(data, prior, 0, draws=3000)
    for run in post, chains:
        assert_within_error(run.mean(), integral(2) / integral(0), run.mcse)
    assert_within_error(
        post.log_evidence, np.log(integral(0)) - 3.5 * np.log(2 * np.pi), post.log_evidence_mcse
    )


def test_each_column_may_have_its_own_sd():
    X, scales = random_rows(30, 3), np.array([1e-4, 1, 1e4])
    scaled = fc.fit(X * scales, fc.LKJ(2, stats.expon(scale=scales)), rng=0)
    assert_allclose(
        scaled.mean("sd") / scales, fc.fit(X, fc.LKJ(2, stats.expon()), rng=0).mean("sd"), rtol=1e-6
    )


@pytest.mark.parametrize(("n", "d"), [(40, 5), (300, 12)])
def test_the_three_samplers_agree(n, d):
    X = random_rows(n, d)
    weighted = fc.importance(X, fc.LKJ(2), rng=0)
    for prior, thin in (fc.LKJ(2), 1), (fc.CustomPrior(compiled_lkj), 3):
        chains = run_chains(X, prior, 0, draws=1000, thin=thin)
        assert_within_error(chains.mean(), weighted.mean(), np.hypot(chains.mcse, weighted.mcse))


def test_many_columns_under_a_prior_with_a_known_answer():
    X, prior = random_rows(51, 32), fc.InverseWishart(45, 13 * random_scale(32, 1))
    post, exact = fc.fit(X, fc.CustomPrior(prior.logpdf, vectorized=True), rng=0), fc.conjugate(X, prior)
    assert_within_error(post.mean(), exact.mean(), 1.1 * post.mcse)


@pytest.mark.parametrize(("n", "d"), [(50, 32), (8, 12)])
def test_fit_falls_back_on_chains_that_pass(n, d):
    post = fc.fit(random_rows(n, d), fc.LKJ(2), rng=0)
    assert isinstance(post, fc.ChainPosterior)
    assert post.ess.min() > 400
    assert post.rhat.max() <= 1.01


@pytest.mark.parametrize(
    ("unit", "sd"), [(1e4, stats.lognorm(1)), (1e-4, stats.lognorm(1)), (300, stats.halfnorm())]
)
def test_a_prior_far_from_the_data(unit, sd):
    X, prior = random_rows(20, 2) * unit, fc.LKJ(2, sd)
    post, chains = fc.fit(X, prior, rng=0), run_chains(X, prior, 1, draws=2000)
    assert_within_error(post.mean(), chains.mean(), np.hypot(post.mcse, chains.mcse))


def by_quadrature(S, n, sd):
    """The mean correlation under LKJ(1) at d = 2, and the chance that it is positive."""
    a, b, r = np.meshgrid(*[np.geomspace(3e-3, 20, 170)] * 2, np.tanh(np.linspace(-7, 7, 200)), sparse=True)
    misfit = (S[0, 0] / a**2 - 2 * r * S[0, 1] / a / b + S[1, 1] / b**2) / (1 - r**2)
    log_weights = (
        sd.logpdf(a) + sd.logpdf(b) + (1 - n) * np.log(a * b) + (1 - n / 2) * np.log(1 - r**2) - misfit / 2
    )
    weights = np.exp(log_weights - log_weights.max()).sum((0, 1))
    return np.average(r.ravel(), weights=weights), weights[r.ravel() > 0].sum() / weights.sum()


@pytest.mark.parametrize("sd", [stats.invgamma(3), stats.lognorm(0.5)], ids=lambda sd: sd.dist.name)
@pytest.mark.parametrize("seed", range(4))
def test_a_prior_above_the_data_has_a_mode_for_each_sign(sd, seed):
    S = 20e-4 * np.array([[1, 0.02], [0.02, 1]])
    post, (mean, share) = fc.fit(fc.Scatter(S, 19), fc.LKJ(1, sd), rng=seed), by_quadrature(S, 19, sd)
    assert 0.5 < share < 0.7
    assert_within_error(post.mean("correlation")[0, 1], mean, 1 / np.sqrt(np.min(post.ess)))


def test_importance_refuses_to_sample_one_mode_of_two():
    """The proposal settles on one mode, or else covers neither."""
    messages = ""
    for seed in range(8):
        with pytest.raises(RuntimeError, match="no inverse Wishart") as refusal:
            fc.importance(fc.Scatter(20e-4 * np.eye(2), 19), fc.LKJ(1, stats.invgamma(3)), rng=seed)
        messages += str(refusal.value)
    assert "modes with correlations of opposite signs" in messages


@pytest.mark.parametrize(("noise", "share_missing"), [(1e-2, 0), (1e-4, 0), (1e-3, 0.1)])
@pytest.mark.parametrize("d", [4, 10])
def test_the_default_prior_finds_a_thin_direction(d, noise, share_missing):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, d))
    X[:, -1] = X[:, :3].sum(1) + noise * X[:, -1]
    X[rng.random(X.shape) < share_missing] = np.nan
    low, high = fc.fit(X, rng=0).interval(0.99, "precision")
    assert 0.7 < low[-1, -1] * noise**2 < high[-1, -1] * noise**2 < 1.3


@pytest.mark.parametrize("strength", [1, 3])
def test_strong_factors_in_many_columns_mix_without_starting_again(strength):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 60)) + strength * rng.normal(size=(60, 3)) @ rng.normal(size=(3, 60))
    chains = new_chains(X, fc.FactorShrinkage(), 0)
    assert chains.restart(*chains.first_run).worst.rhat < 1.05


def test_a_constraint_that_the_data_lean_against():
    prior = fc.CustomPrior(
        lambda x: np.where((x > 0).all((1, 2)), -3 * np.linalg.slogdet(x)[1], -np.inf), vectorized=True
    )
    for scatter in np.array([[50, -10], [-10, 50]]), 50 * np.eye(5):
        assert (fc.fit(fc.Scatter(scatter, 50), prior, rng=0).interval()[0] > 0).all()


def test_a_custom_prior_may_leave_no_mean():
    with pytest.raises(ValueError, match=r"exists only for posterior df > d \+ 1 = 3, and df is 3"):
        fc.fit(
            fc.Scatter(P, 3), fc.CustomPrior(lambda x: -1.5 * np.linalg.slogdet(x)[1], vectorized=True), rng=0
        ).mean()


def test_ctrl_c_inside_a_python_prior_is_not_swallowed():
    def logpdf(x):
        if len(x) <= 8 and next(calls) == 50:
            signal.raise_signal(signal.SIGINT)
        return -x[:, 0, 0] - x[:, 1, 1]

    calls = itertools.count()
    with pytest.raises(KeyboardInterrupt):
        run_chains(random_rows(9, 2), fc.CustomPrior(logpdf, vectorized=True), 0)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_no_rows_leave_the_prior():
    post = fc.fit(np.empty((0, 3)), fc.LKJ(2, stats.lognorm(0.3, scale=5)), rng=0)
    assert_within_error(post.mean(), 25 * np.exp(2 * 0.3**2) * np.eye(3), post.mcse)


def positive_only(x):
    return -1.5 * np.log(x[0, 0] * x[1, 1] - x[0, 1] ** 2) if x[0, 1] > 0 else -np.inf


@pytest.mark.parametrize("logpdf", [positive_only, numba.njit(positive_only)], ids=["python", "njit"])
def test_minus_infinity_is_a_zero_weight(logpdf):
    data = fc.Scatter([[20, -4], [-4, 30]], 25)
    draws = fc.conjugate(data, fc.IndependenceJeffreys()).rvs(1_000_000, rng=0)
    kept = draws[draws[:, 0, 1] > 0]
    for post in (
        fc.fit(data, fc.CustomPrior(logpdf), rng=0),
        run_chains(data, fc.CustomPrior(logpdf), 0, draws=2000),
    ):
        assert_within_error(post.mean(), kept.mean(0), np.hypot(post.mcse, kept.std(0) / np.sqrt(len(kept))))
        assert post.interval(0.99)[0][0, 1] > 0


def returns_zero(x):
    return 0.0


def returns_nan(x):
    return np.nan if x[0, 1] > 2.5 else 0.0


def raises(x):
    if x[0, 1] > 2.5:
        raise ZeroDivisionError("my own message")
    return 0.0


@pytest.mark.parametrize("compile_it", [lambda f: f, numba.njit], ids=["python", "njit"])
@pytest.mark.parametrize(
    ("logpdf", "message"), [(returns_nan, "returned NaN"), (raises, "raised ZeroDivisionError: my own")]
)
def test_a_failing_prior_stops_the_fit(compile_it, logpdf, message, monkeypatch):
    data, prior = fc.Scatter(20 * P, 20), fc.CustomPrior(compile_it(logpdf))
    with pytest.raises(ValueError, match=message):
        fc.fit(data, prior, rng=0)
    # So that the chains themselves meet the fault, and not the work before them.
    monkeypatch.setattr(prior, "logpdf", lambda x: np.zeros(x.shape[:-2]))
    with pytest.raises(ValueError, match=message):
        run_chains(data, prior, 0)


def test_a_custom_prior_can_be_sampled_and_pickled():
    exact = fc.InverseWishart(5, P)
    prior = fc.CustomPrior(exact.logpdf, rvs=lambda size, rng: exact.rvs(size, rng=rng), vectorized=True)
    data = fc.Scatter(10 * P, 10)
    post = fc.importance(data, prior, proposal="prior", rng=0)
    assert_within_error(post.mean(), fc.conjugate(data, exact).mean(), post.mcse)
    post = fc.fit(data, fc.CustomPrior(compiled_lkj), rng=0)
    assert_array_equal(pickle.loads(pickle.dumps(post)).interval(), post.interval())


@pytest.mark.parametrize("prior", [None, fc.LKJ(2), fc.CustomPrior(compiled_lkj)], ids=repr)
def test_bits_depend_on_the_seed_alone(prior, monkeypatch):
    X = random_rows(9, 6)
    first = fc.fit(X, prior, rng=0, workers=1)
    monkeypatch.setattr("fastcov._samplers.chains._SECONDS_IN_BATCH", 1e-3)  # so that the chains pause
    assert_array_equal(fc.fit(X, prior, rng=0, workers=2).draws, first.draws)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fc.LKJ(0), "eta must be finite and greater than 0"),
        (lambda: fc.LKJ(1, stats.uniform()), "not uniform. For any other, use CustomPrior"),
        (lambda: fc.LKJ(1, stats.lognorm), "must be a frozen"),
        (lambda: fc.LKJ(1, stats.halfnorm(2)), "did you mean scale=2"),
        (lambda: fc.LKJ(1, stats.gamma(-1)), "the a of sd must be"),
        (lambda: fc.fit(random_rows(9, 2), fc.LKJ(1, stats.expon(scale=[1, 2, 3]))), "each of the 2 columns"),
        (lambda: fc.CustomPrior(3), "logpdf must be a function"),
        (lambda: fc.CustomPrior(numba.cfunc("float64(float64)")(lambda x: x)), "cfunc"),
        (lambda: fc.fit(random_rows(9, 2), fc.CustomPrior(lambda x: x)), "one number for each matrix"),
        (lambda: fc.fit(random_rows(9, 2), fc.CustomPrior(lambda x: -np.inf)), "zero at every matrix"),
        (
            lambda: fc.importance(random_rows(9, 2), fc.CustomPrior(returns_zero), proposal="prior"),
            "has no rvs",
        ),
        (lambda: fc.importance(random_rows(9, 2), fc.FactorShrinkage()), "use fit"),
        (lambda: fc.HuangWand().logpdf(P), "give it one"),
    ],
)
def test_bad_priors_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_an_improper_posterior_is_refused():
    improper = fc.CustomPrior(lambda x: 30 * np.log(x[:, 0, 0]), vectorized=True)
    with pytest.raises(ValueError, match="improper"):
        fc.fit(random_rows(9, 2), improper, rng=0)


def test_fit_raises_if_the_chains_do_not_mix(monkeypatch):
    monkeypatch.setattr("fastcov._samplers.run_length._MOST_EFFORT", 2)
    monkeypatch.setattr("fastcov._samplers.modes._MOST_CLIMBS", 2)
    rough = fc.CustomPrior(lambda x: 30 * np.sin(1e4 * x).sum((1, 2)), vectorized=True)
    with pytest.raises(RuntimeError, match="did not mix"):
        fc.fit(random_rows(30, 3), rough, rng=0)
