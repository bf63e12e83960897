"""The NumPy reference is an oracle and a baseline, so it is checked too."""

import numpy as np
import pytest
from helpers import assert_inverse_wishart, assert_wishart, assert_within_error, random_rows, random_scale
from numpy.testing import assert_allclose
from scipy import stats

import fastcov as fc
from fastcov import reference


@pytest.mark.parametrize(("d", "size"), [(1, 9000), (2, 20_000), (5, 3000), (30, 200)])
def test_draws_and_densities(d, size):
    scale, df = random_scale(d), d + 1.3
    assert_wishart(reference.wishart_rvs(df, scale, size, 0), df, scale)
    assert_inverse_wishart(draws := reference.invwishart_rvs(df, scale, size, 0), df, scale)
    expected = [stats.invwishart.logpdf(x, df, scale) for x in draws[:5]]
    for count in 5, size:  # a few and many go different ways
        assert_allclose(reference.invwishart_logpdf(df, scale, draws[:count])[:5], expected, rtol=1e-8)


@pytest.mark.parametrize("d", [2, 3])
def test_estimators(d):
    X, scale = random_rows(9, d), 3 * random_scale(d)
    S, exact = reference.scatter(X), fc.conjugate(X, fc.InverseWishart(6, scale))
    assert_allclose(reference.mle(S, 9), fc.mle(X))
    df, posterior_scale = reference.conjugate(S, 8, 6, scale)
    assert_allclose(posterior_scale / (df - d - 1), exact.mean())
    assert reference.log_evidence(S, 8, 6, scale) == pytest.approx(exact.log_evidence)
    for proposal in None, (10, 0.7 * posterior_scale):
        run = reference.importance(S, 8, 6, scale, 200_000, 0, proposal)
        assert_within_error(run.mean, exact.mean(), run.mcse)
        assert_within_error(run.log_evidence, exact.log_evidence, run.ess**-0.5)


def test_the_closed_form_of_gibbs_agrees_with_importance_sampling():
    S, scale = 9 * random_scale(2), np.array([0.5, 3])
    last = reference.gibbs(S, 9, 3, scale, 1, chains=20_000, warmup=25, rng=0)[:, 0]
    post = fc.importance(fc.Scatter(S, 9), fc.HuangWand(3, scale), draws=200_000, rng=0)
    assert_within_error(last.mean(0), post.mean(), np.hypot(last.std(0) / len(last) ** 0.5, post.mcse))
