"""Each hand-written gradient against finite differences of its own value.

A wrong gradient leaves a Hamiltonian chain exact and only slows it, so no test of the draws would show it.
"""

import numpy as np
import pytest
from helpers import new_chains, random_rows
from numpy.testing import assert_allclose
from probes import log_densities
from scipy import stats

import fastcov as fc

STEP = 1e-3
# The kernels work on tiles of four columns.
every_shape = pytest.mark.parametrize(
    ("d", "levels"), [(1, 1), (2, 1), (2, 2), (4, 1), (4, 3), (5, 1), (5, 3), (12, 4), (13, 1), (13, 3)]
)


def gradients(prior, d, levels):
    """By hand and by five-point differences, as (coordinate, chain), near the starts of eight chains."""
    rows = random_rows(20 * 4**levels, d)
    for level in range(1, levels):  # columns drop out, the first ones first
        rows[20 * 4**level :, : level * d // levels] = np.nan
    chains = new_chains(rows, prior, 0)
    assert len(chains.problem.bounds) == levels + 1
    start = chains.states.positions[0]
    size, rng = len(start), np.random.default_rng(0)
    position = start + 0.1 * rng.normal(size=start.shape)
    steps = STEP * np.multiply.outer([-2, -1, 1, 2], np.eye(size)).reshape(-1, size, 1)
    values, by_hand = log_densities(chains, np.concatenate([[position], position + steps]), True)
    # Within a trajectory the value is not asked for.
    np.testing.assert_array_equal(log_densities(chains, position[None], False)[1][0], by_hand[0])
    return by_hand[0], np.tensordot([1, -8, 8, -1], values[1:].reshape(4, size, -1), 1) / (12 * STEP)


def assert_equal_slopes(by_hand, by_differences):
    assert_allclose(by_hand, by_differences, rtol=1e-6, atol=1e-6, equal_nan=False)


@every_shape
@pytest.mark.parametrize(
    "sd",  # between them, they have every term
    [stats.lognorm(0.5, scale=2), stats.halfnorm(), stats.t(4), stats.gamma(2.5), stats.invgamma(3)],
    ids=lambda sd: sd.dist.name,
)
def test_lkj(sd, d, levels):
    assert_equal_slopes(*gradients(fc.LKJ(1.7, sd), d, levels))
