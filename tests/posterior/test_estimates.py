"""A summary does not depend on whether its draws are stored, nor on how many passes it takes."""

import functools

import numpy as np
import pytest
from helpers import QUANTITIES, derived, random_scale
from numpy.testing import assert_allclose, assert_array_equal

import fastcov as fc
from fastcov._samplers.draws import Draws, StoredDraws
from fastcov.posterior import estimates
from fastcov.posterior.quantities import quantity_named

DISTRIBUTION, LEVELS = fc.InverseWishart(9, random_scale(3)), np.array([0.1, 0.9])
MATRICES = DISTRIBUTION.rvs(1000, rng=0)


class Remade(Draws):
    count = len(MATRICES)

    def blocks(self):
        return ((block, None) for block in DISTRIBUTION.iter_rvs(self.count, block_size=300, rng=0))


@pytest.mark.parametrize("of", QUANTITIES)
def test_draws_made_again_in_several_passes(of, monkeypatch):
    quantity = quantity_named(of)
    values = derived(MATRICES, of)[:, *quantity.distinct(3)]
    for statistic, expected in [
        (estimates.mean, values.mean(0)),
        (estimates.std, values.std(0)),
        (functools.partial(estimates.quantiles, LEVELS), np.quantile(values, LEVELS, axis=0)),
    ]:
        assert_allclose(
            estimates.for_each_entry(statistic, StoredDraws(MATRICES), quantity, np.ones(3)), expected
        )
        with monkeypatch.context() as patch:
            patch.setattr(estimates, "_FLOATS_IN_PASS", 2000)
            assert_allclose(estimates.for_each_entry(statistic, Remade(), quantity, np.ones(3)), expected)


def test_picks_from_draws_made_again():
    picks = np.random.default_rng(0).integers(len(MATRICES), size=500)
    assert_array_equal(Remade().take(picks), MATRICES[picks])
