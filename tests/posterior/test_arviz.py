"""Posteriors in ArviZ, before and since its version 1."""

import numpy as np
import pytest
from helpers import assert_mean, random_rows
from numpy.testing import assert_allclose, assert_array_equal

import fastcov as fc

arviz = pytest.importorskip("arviz")

DATA = fc.Scatter.from_data(random_rows(30, 3), names=["a", "b", "c"])


def test_chains_keep_their_draws_names_and_diagnostics():
    post = fc.gibbs(DATA, rng=0)
    data = post.to_arviz()
    assert data.posterior["covariance"].dims == ("chain", "draw", "row", "column")
    assert_array_equal(data.posterior["covariance"].sel(row="a", column="c"), post.draws[..., 0, 2])
    assert_allclose(data.posterior["sd"].mean(["chain", "draw"]), post.mean("sd"))
    assert_allclose(arviz.ess(data, var_names="covariance")["covariance"], post.ess)


@pytest.mark.parametrize("method", [fc.conjugate, fc.importance])
def test_other_posteriors_are_sampled(method):
    post = method(DATA, fc.Jeffreys(), **({"rng": 0} if method is fc.importance else {}))
    draws = post.to_arviz(draws=2000, rng=0).posterior["correlation"]
    assert draws.shape == (4, 500, 3, 3)
    assert_mean(np.reshape(draws.values, (-1, 3, 3)), post.mean("correlation"))


def test_a_batch_has_an_item_dimension():
    post = fc.gibbs([random_rows(30, 2, seed) for seed in range(3)], rng=0)
    assert_array_equal(post.to_arviz().posterior["covariance"].isel(item=2), post.draws[2])
