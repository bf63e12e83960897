"""Random bits, vector mathematics and variates."""

import mpmath
import numpy as np
import probes
import pytest
from helpers import Z, assert_distributed, assert_within_error
from scipy import stats

from fastcov._kernels.random import ziggurat
from fastcov._linalg import inverse

KEY = np.array([1, 2, 3, 4], np.uint64)


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("243f6a88 85a308d3 13198a2e 03707344", "a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
    ],
)
def test_philox_gives_the_published_answers(counter, key, expected):
    counter, key, expected = (
        np.array([int(w, 16) for w in text.split()], np.uint64) for text in (counter, key, expected)
    )
    assert (probes.philox(np.repeat(counter, 8).view(float), key) == expected[:, None]).all()


def test_the_bits_are_those_of_numpys_sfc64():
    generator = np.random.SFC64(1)
    start = generator.state["state"]["state"].copy()
    np.testing.assert_array_equal(probes.random_bits(start, 1000), generator.random_raw(1000))


def test_the_ziggurats_layers_have_equal_areas_and_follow_the_curve():
    edges, heights = map(np.array, ziggurat.layers())
    areas = edges[:-1] * np.diff(heights)
    np.testing.assert_allclose(areas, areas[0], rtol=1e-9)
    np.testing.assert_allclose(heights[1:], np.exp(-(edges[1:] ** 2) / 2), rtol=1e-14)


_rng = np.random.default_rng(0)
_SMALL = _rng.choice([-1, 1], 1000) * 10 ** _rng.uniform(-15, -1, 1000)


@pytest.mark.parametrize(
    ("row", "exact", "points"),
    [
        (0, mpmath.log, [10 ** _rng.uniform(-307, 308, 2000), _rng.uniform(0.25, 4, 5000), 1 + _SMALL]),
        (1, mpmath.exp, [_rng.uniform(-745, 709.7, 4000), _rng.uniform(-2, 2, 3000), _SMALL]),
    ],
    ids=["log", "exp"],
)
def test_elementary_functions_are_within_two_ulp(row, exact, points):
    x = np.concatenate(points)
    values = probes.elementary_functions(x)[row]
    with mpmath.workdps(40):
        errors = [abs(exact(a) - value) / np.spacing(abs(value)) for a, value in zip(x, values, strict=True)]
    assert max(errors) < 2


def test_exp_at_the_ends_of_its_range():
    x = np.array([-np.inf, -1e300, -746, 0, 710, 1e300, np.inf, np.nan])
    np.testing.assert_array_equal(probes.elementary_functions(x)[1], [0, 0, 0, 1, *[np.inf] * 3, np.nan])


def variates(df, block=0, size=2**21):
    out = np.empty(size)
    probes.fill_variates(KEY, block, float(df), out)
    return out


@pytest.mark.parametrize("df", [0, 0.03, 0.7, 1.999, 2, 2.6, 7.3, 150, 1e9])
def test_variates_are_right_in_the_body_and_the_tails(df):
    sample, distribution = variates(df), stats.chi(df) if df else stats.norm()
    assert_distributed(sample[: 2**18].clip(1e-150 if df else -np.inf), distribution)
    for tail in 1e-2, 1e-4:
        counts = (sample < distribution.ppf(tail)).sum(), (sample > distribution.isf(tail)).sum()
        assert_within_error(counts, tail * sample.size, np.sqrt(tail * sample.size))


@pytest.mark.parametrize("df", [0, 2, 4])
def test_rejections_leave_no_trace_in_the_density(df):
    """A fault in the few candidates that are settled apart would be too slight for the test above."""
    distribution = stats.chi(df) if df else stats.norm()
    edges = distribution.ppf(np.linspace(0, 1, 101)[1:-1])
    counts = sum(np.bincount(edges.searchsorted(variates(df, block)), minlength=100) for block in range(8))
    assert stats.chisquare(counts).pvalue > 1e-6


def test_normals_beyond_the_ziggurats_box_follow_the_tail():
    edge = ziggurat.layers()[0][1]
    far = np.concatenate([(x := variates(0, block))[np.abs(x) > edge] for block in range(100)])
    expected = 2 * stats.norm.sf(edge) * 100 * 2**21
    assert_within_error([(far < 0).sum(), (far > 0).sum()], expected / 2, np.sqrt(expected / 2))
    assert_distributed(np.abs(far), stats.truncnorm(edge, np.inf))


def test_lanes_pairs_and_blocks_are_uncorrelated():
    columns = np.hstack([variates(0, block, 2**18).reshape(-1, 32) for block in (0, 1, 2**40)])
    for values in columns, columns**2:
        correlations = np.corrcoef(values.T)[np.triu_indices(96, 1)]
        assert np.abs(correlations).max() < (Z + 1) / np.sqrt(len(columns))


@pytest.mark.parametrize(("d", "count"), [(1, 9001), (2, 3001), (5, 403), (18, 35), (67, 5)])
def test_inverses_of_a_stack_agree_with_lapack(d, count):
    units = 10.0 ** np.random.default_rng(d).uniform(-70, 70, d)
    plain = stats.wishart(d + 3, np.eye(d) + 1).rvs(count, random_state=0).reshape(count, d, d)
    plain[count // 2] *= -1  # a failure to factor must not spread to its neighbours
    plain[count // 2, range(d), range(d)] *= -1
    inverses = inverse(plain * np.outer(units, units))
    np.testing.assert_array_equal(inverses, inverses.mT)
    np.testing.assert_allclose(inverses * np.outer(units, units) @ plain, np.eye(d) + 0 * plain, atol=1e-10)
