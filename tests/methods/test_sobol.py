"""Sobol points, and the priors that the fused kernel weighs by."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import P, assert_within_error, compiled_lkj, random_rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import fastcov as fc
from fastcov._integration.sobol import direction_numbers

DATA = fc.Scatter([[8.7, 1.9], [1.9, 23.4]], 10)


def test_the_direction_numbers_give_scipys_points():
    numbers, index = direction_numbers(300), 2**13 + 1234
    gray = [bit for bit in range(14) if (index ^ index >> 1) >> bit & 1]
    expected = stats.qmc.Sobol(300, scramble=False).fast_forward(index).random(1)[0]
    assert_array_equal(np.bitwise_xor.reduce(numbers[gray]) / 2**52, expected)


@pytest.mark.parametrize(
    "prior",
    [
        fc.LKJ(2),
        fc.LKJ(0.7, stats.t(4, scale=[1, 2, 3])),
        fc.LKJ(3, stats.halfnorm(scale=2)),
        fc.LKJ(1, stats.gamma(3, scale=0.5)),
        fc.LKJ(1, stats.invgamma(3, scale=4)),
        fc.CustomPrior(compiled_lkj),
    ],
    ids=repr,
)
def test_the_fused_weights_are_those_of_logpdf(prior):
    X = random_rows(30, 3) - np.arange(3, 6)
    post = fc.importance(X, prior, draws=3001, points="random", assume_centered=True, rng=0)
    draws, weights = post.weighted_draws()
    of_rows = np.linalg.slogdet(2 * np.pi * draws)[1] * 30 + (np.linalg.inv(draws) * (X.T @ X)).sum((1, 2))
    log_weights = prior.logpdf(draws) - of_rows / 2 - post.proposal.logpdf(draws)
    assert_allclose(weights, special.softmax(log_weights), rtol=1e-9)
    assert post.log_evidence == pytest.approx(special.logsumexp(log_weights) - np.log(3001), abs=1e-9)
    assert_allclose(post.mean(), np.average(draws, 0, weights), rtol=1e-9)


@pytest.mark.parametrize(("d", "gain"), [(2, 30), (3, 8), (13, 0.9)])
def test_sobol_points_are_right_and_have_less_error(d, gain):
    X, prior = random_rows(10 * d, d), fc.InverseWishart(d + 3, np.eye(d))
    exact, post = fc.conjugate(X, prior), fc.importance(X, prior, rng=0)
    assert post.points == "sobol"
    assert_within_error(post.mean(), exact.mean(), 1.2 * post.mcse)
    assert_within_error(post.log_evidence, exact.log_evidence, 1.2 * post.log_evidence_mcse)
    plain = fc.importance(X, prior, draws=post.n_draws, points="random", rng=0)
    assert np.median(plain.mcse / post.mcse) > gain


def test_sampling_the_prior_keeps_independent_draws():
    assert fc.importance(DATA, fc.InverseWishart(5, P), proposal="prior", rng=0).points == "random"
    with pytest.raises(ValueError, match="cannot sample this prior"):
        fc.importance(DATA, fc.LKJ(), proposal="prior", points="sobol")


def test_rtol_stops_at_the_same_point_on_any_workers():
    def run(**options):
        post = fc.importance(DATA, fc.LKJ(2), rtol=1e-5, rng=0, **options)
        return post.mean().tolist(), post.mcse.tolist(), post.n_draws, post.pareto_k

    with ThreadPoolExecutor(2) as executor:
        assert run(workers=1) == run(workers=3) == run(executor=executor)
