"""One battery for the Wishart and the inverse Wishart."""

import pickle

import numpy as np
import pytest
from helpers import (
    X0,
    P,
    assert_distributed,
    assert_inverse_wishart,
    assert_mean,
    assert_wishart,
    random_scale,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastcov as fc

LAW = {fc.InverseWishart: assert_inverse_wishart, fc.Wishart: assert_wishart}
PEER = {fc.InverseWishart: stats.invwishart, fc.Wishart: stats.wishart}


@pytest.fixture(params=LAW)
def family(request):
    return request.param


# The hand-coded 2 x 2, unrolled sizes, tiles with each kind of padding, and one large draw at a time.
@pytest.mark.parametrize(
    ("d", "size"),
    [
        (1, 50_003),
        (2, 50_003),
        (3, 30_001),
        (4, 9001),
        (7, 9001),
        (11, 2001),
        (12, 2001),
        (17, 1001),
        (64, 101),
        (65, 101),
        (203, 31),
    ],
)
@pytest.mark.parametrize("excess", [1.3, 8.6])  # the first puts a gamma shape below 1
def test_draws_have_the_exact_distribution(family, d, size, excess):
    scale, df = random_scale(d), d - 1 + excess
    draws = family(df, scale).rvs(size, rng=1)
    LAW[family](draws, df, scale)
    assert_array_equal(draws, draws.mT)
    factors = family(df, scale).rvs(size, rng=1, cholesky=True)
    assert not np.triu(factors, 1).any()
    assert (factors.diagonal(0, 1, 2) > 0).all()
    sds = np.sqrt(draws.diagonal(0, 1, 2))
    assert (np.abs(factors @ factors.mT - draws) < 1e-13 * sds[:, :, None] * sds[:, None, :]).all()


def test_two_thousand_columns(family):
    scale = 0.6 ** np.abs(np.subtract.outer(np.arange(2001), np.arange(2001)))
    distribution = family(2040.5, scale)
    draw = distribution.rvs(rng=0)
    LAW[family](draw[None], 2040.5, scale)
    assert distribution.logpdf(draw) == pytest.approx(PEER[family].logpdf(draw, 2040.5, scale), rel=1e-9)


@pytest.mark.parametrize("d", [2, 3])
def test_successive_draws_are_independent(d):
    scores = stats.norm.ppf(stats.chi2.cdf(fc.Wishart(4.5, np.eye(d)).rvs(200_000, rng=2)[:, 0, 0], 4.5))
    for lag in 1, 8, 128, 256, 640, 672, 1024, 2560, 4096:
        assert_mean(scores[lag:] * scores[:-lag], 0)


@pytest.mark.parametrize(("d", "size"), [(1, 200_001), (2, 200_001), (5, 20_001), (70, 61)])
def test_bits_depend_on_the_seed_alone(family, d, size):
    distribution = family(d - 0.4, random_scale(d))
    draws = distribution.rvs(size, rng=7, workers=1)
    for workers in None, 2, 3, 16:
        assert_array_equal(distribution.rvs(size, rng=7, workers=workers), draws)
    for shorter in 1, 9, size // 3:
        assert_array_equal(distribution.rvs(shorter, rng=7), draws[:shorter])
    assert_array_equal(np.concatenate(list(distribution.iter_rvs(size, block_size=size // 7, rng=7))), draws)
    assert not (distribution.rvs(size, rng=8) == draws).any()


@pytest.mark.parametrize(
    "make", [np.random.default_rng, lambda seed: np.random.Generator(np.random.MT19937(seed))]
)
def test_a_generator_moves_on(make):
    rng, distribution = make(3), fc.InverseWishart(5, P)
    first = distribution.rvs(rng=rng)
    assert (first != distribution.rvs(rng=rng)).all()
    assert_array_equal(first, distribution.rvs(rng=make(3)))


@pytest.mark.parametrize(
    ("size", "shape"), [(None, ()), (1, (1,)), (0, (0,)), ((2, 3), (2, 3)), (1e2, (100,))]
)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_shapes(family, size, shape, d):
    distribution = family(5, random_scale(d))
    draws = distribution.rvs(size, rng=0)
    assert draws.shape == (*shape, d, d)
    assert np.shape(distribution.logpdf(draws)) == shape


def test_out_is_filled_and_nothing_beyond_it(family):
    for d in 1, 2, 3, 9, 66:
        distribution, room = family(d + 1, random_scale(d)), np.full((15, d, d), -1.0)
        assert distribution.rvs(rng=0, out=room[1:-1]).base is room
        assert_array_equal(room[1:-1], distribution.rvs(13, rng=0))
        assert (room[[0, -1]] == -1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": -1}, "size must be at least 0"),
        ({"size": 2.5}, "size must be a whole number"),
        ({"size": 10**12}, "32,000,000,000,000 bytes"),
        ({"workers": 0}, "workers must be at least 1"),
        ({"rng": "seed"}, "rng must be"),
        ({"size": 3, "out": np.empty((4, 2, 2))}, r"out must have shape \(3, 2, 2\)"),
        ({"out": np.empty((4, 2, 2), np.float32)}, "out must be a float64"),
        ({"out": np.empty((4, 2, 2), order="F")}, "C order"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fc.InverseWishart(5, P).rvs(**options)


@pytest.mark.parametrize(
    ("df", "scale", "message"),
    [
        (5, [[2, 100], [0, 2]], r"scale must be symmetric, but entry \[0, 1\] is 100"),
        (5, [[1, 2], [2, 1]], "scale must be positive definite"),
        (5, np.outer([0.1, 0.7], [0.1, 0.7]), "scale must be positive definite"),
        (5, [[1, np.nan], [np.nan, 1]], "scale must be finite"),
        (5, [1, 2], "scale must have shape"),
        (5, P + 1j, "scale must hold real numbers"),
        (5, [P, -P], r"scale \(batch item 1\) must be positive definite"),
        (np.nan, P, "df must be finite"),
        (np.inf, P, "df must be finite"),
        (1, P, "greater than d - 1 = 1, not 1"),
        ([4, 0.5], P, r"df\[1\] must"),
        ([4, 5, 6], [P, P], "does not broadcast"),
    ],
)
def test_bad_parameters_are_refused(family, df, scale, message):
    with pytest.raises((ValueError, TypeError), match=message):
        family(df, scale)


def test_harmless_forms_of_a_scale_are_accepted(family):
    frozen, nudged = 2 * P, 2 * P
    frozen.flags.writeable = False
    nudged[0, 1] = np.nextafter(3, 4)
    expected = family(5, 2 * P)
    for scale in frozen, nudged, (2 * P).astype(int), (2 * P).astype(np.float32), np.asfortranarray(2 * P):
        assert_allclose(family(5, scale).rvs(9, rng=0), expected.rvs(9, rng=0), rtol=1e-12)
        assert expected.logpdf(scale) == pytest.approx(expected.logpdf(2 * P))
    LAW[family](family(5, np.diag([1e6, 1e-6])).rvs(5000, rng=0), 5, np.diag([1e6, 1e-6]))


def test_parameters_are_copied_and_survive_pickling():
    scale = P.copy()
    distribution = fc.InverseWishart(5, scale)
    scale[:] = 0
    assert_array_equal(
        pickle.loads(pickle.dumps(distribution)).rvs(3, rng=1), fc.InverseWishart(5, P).rvs(3, rng=1)
    )


@pytest.mark.parametrize("d", [2, 3, 66])
@pytest.mark.parametrize("excess", [0.1, 0.001])
def test_df_just_above_its_limit(family, d, excess):
    distribution, size = family(d - 1 + excess, random_scale(d)), 200_000 // d**2
    assert not np.isnan(distribution.rvs(size, rng=0)).any()
    assert not np.isnan(distribution.logpdf(distribution.rvs(size, rng=0))).any()
    factors = distribution.rvs(size, rng=0, cholesky=True)
    assert not np.isnan(factors).any()
    # Redrawing the extremes would thin this tail, which reaches far beyond the range of the draws themselves.
    k = 0 if family is fc.InverseWishart else -1
    with np.errstate(divide="ignore"):
        log_chi = np.log(factors[:, k, k] / np.linalg.cholesky(distribution.scale)[k, k]) * (1 if k else -1)
    for bound in -10, -100, -600:
        probability = stats.loggamma.cdf(2 * bound - np.log(2), excess / 2)
        assert stats.binomtest(int((log_chi < bound).sum()), size, probability).pvalue > 1e-6


def test_stored_values():
    assert fc.InverseWishart(5, P).logpdf(X0) == pytest.approx(-4.920396000288, abs=1e-11)
    assert fc.InverseWishart(5, P).pdf(X0) == pytest.approx(np.exp(-4.920396000288))
    points = [[[2, 1], [1, 3]], [[1, 0.5], [0.5, 4]]]
    assert_allclose(fc.InverseWishart(5, np.eye(2)).logpdf(points), [-11.260535, -10.276474], atol=1e-6)
    assert fc.Wishart(0.01, [[1]]).logpdf([[0.5]]) == pytest.approx(-4.859236, abs=1e-6)
    assert_allclose(fc.InverseWishart(10, P).mean(), P / 7, rtol=1e-15)
    assert fc.InverseWishart(10, P).entropy() == pytest.approx(-2.068912, abs=1e-6)
    assert fc.InverseWishart(10, P).var()[0, 1] == pytest.approx(0.038903, abs=1e-6)


@given(
    st.sampled_from(list(LAW)),
    st.sampled_from([1, 2, 3, 5, 8, 13, 65]),
    st.floats(0.01, 300),
    st.integers(0, 99),
)
def test_logpdf_agrees_with_scipy(family, d, excess, seed):
    scale, points = random_scale(d, seed), np.array([random_scale(d, seed + k) for k in range(1, 12)])
    expected = [PEER[family].logpdf(x, d - 1 + excess, scale) for x in points]
    assert_allclose(family(d - 1 + excess, scale).logpdf(points), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("d", [2, 5, 13, 65])
def test_logpdf_is_the_same_whatever_stands_beside_a_point(family, d):
    distribution, points = family(d + 2, random_scale(d)), np.array([random_scale(d, k) for k in range(27)])
    points[3::5] *= 1 + 1e-13 * np.tri(d)  # as from an inversion
    points[4::7] *= 1e-60
    values = distribution.logpdf(points)
    assert_array_equal(values, [distribution.logpdf(x) for x in points])
    assert_allclose(values, [PEER[family].logpdf(x, d + 2, random_scale(d)) for x in points], rtol=1e-9)


@pytest.mark.parametrize("d", [1, 2, 3, 12, 65])
def test_logpdf_notices_one_bad_cell_among_many_points(family, d):
    distribution = family(d + 9, random_scale(d))
    points = distribution.rvs(301 if d < 20 else 19, rng=0)
    values, last = distribution.logpdf(points), len(points) - 2
    assert_allclose(values[::9], [PEER[family].logpdf(x, d + 9, random_scale(d)) for x in points[::9]])
    for i, j in {(0, 0), (d - 1, d - 1), (0, d - 1), (d - 1, 0)}:
        spoilt = points.copy()
        spoilt[last, i, j] = np.nan
        with pytest.raises(ValueError, match=rf"item {last}\) must be free of NaN"):
            distribution.logpdf(spoilt)
        for infinity in np.inf, -np.inf:
            spoilt[last, i, j] = spoilt[last, j, i] = infinity
            assert_array_equal(distribution.logpdf(spoilt), [*values[:last], -np.inf, values[-1]])


@pytest.mark.parametrize("units", [(1e-150, 1e-150), (1e150, 1e150), (1e-150, 1e150), (1e19, 1e-19)])
def test_the_density_of_a_pair_in_any_units(family, units):
    plain, scaled = family(9, P), family(9, P * np.outer(units, units))
    expected = plain.logpdf(X0) - 3 * np.log(units).sum()
    assert scaled.logpdf(X0 * np.outer(units, units)) == pytest.approx(expected, rel=1e-12)
    assert scaled.logpdf(np.full((2, 2), 0.1 * units[0] ** 2)) == -np.inf


def test_the_density_of_a_strongly_correlated_pair_keeps_its_digits(family):
    shear = np.array([[1, 0], [2.0**13, 1]])  # it keeps volumes, and these entries exact
    points = np.round(family(1e4, P).rvs(100, rng=0) / family(1e4, P).mean()[0, 0] * 2**12)
    scale = np.round(P * 2**12 / family(1e4, P).mean()[0, 0] * 2**10) / 2**10
    sheared = family(1e4, shear @ scale @ shear.T).logpdf(shear @ points @ shear.T)
    assert_allclose(sheared, family(1e4, scale).logpdf(points), atol=1e-5)


@pytest.mark.parametrize("d", [2, 5, 65])
def test_logpdf_outside_the_support(family, d):
    distribution, good = family(d + 2, random_scale(d)), random_scale(d, 1)
    indefinite, infinite = good - 1.01 * np.linalg.eigvalsh(good)[0] * np.eye(d), np.full((d, d), np.inf)
    values = distribution.logpdf([good, -good, np.ones((d, d)), 0 * good, indefinite, infinite] * 3)
    assert_array_equal(values, [distribution.logpdf(good), *[-np.inf] * 5] * 3)
    with pytest.raises(ValueError, match=r"x \(batch item 1\) must be symmetric"):
        distribution.logpdf([good, np.tril(good)])
    with pytest.raises(ValueError, match="NaN"):
        distribution.logpdf(good * np.nan)
    with pytest.raises(ValueError, match="x must have shape"):
        distribution.logpdf(np.eye(d + 1))


@pytest.mark.parametrize("c", [1e-150, 1e150])
def test_units_do_not_overflow(family, c):
    units = np.outer([c, c, 1], [c, c, 1])
    plain, scaled = family(9, random_scale(3)), family(9, random_scale(3) * units)
    assert_allclose(scaled.rvs(20, rng=0) / units, plain.rvs(20, rng=0), rtol=1e-9)
    assert_allclose(scaled.std() / units, plain.std(), rtol=1e-12)
    x = random_scale(3, 1)
    assert scaled.logpdf(x * units) == pytest.approx(plain.logpdf(x) - 8 * np.log(c), rel=1e-12)


def test_moments_and_entropy_match_the_draws(family):
    distribution = family(19.5, random_scale(3))
    draws = distribution.rvs(400_000, rng=4)
    assert_mean(draws, distribution.mean())
    assert_mean((draws - distribution.mean()) ** 2, distribution.var())
    assert_mean(-distribution.logpdf(draws), distribution.entropy())
    mode, nudges = distribution.mode(), np.random.default_rng(0).normal(size=(50, 3, 3))
    assert (distribution.logpdf(mode * (1 + 1e-4 * (nudges + nudges.mT))) < distribution.logpdf(mode)).all()


def test_one_column_is_the_gamma_or_its_inverse(family):
    distribution = family(7.4, [[3.0]])
    scalar = stats.invgamma(3.7, scale=1.5) if family is fc.InverseWishart else stats.gamma(3.7, scale=6)
    ours = (
        distribution.mean()[0, 0],
        distribution.std()[0, 0],
        distribution.entropy(),
        distribution.logpdf([[2.0]]),
    )
    assert_allclose(ours, [scalar.mean(), scalar.std(), scalar.entropy(), scalar.logpdf(2)], rtol=1e-13)
    assert_distributed(distribution.rvs(50_000, rng=0), scalar)


@pytest.mark.parametrize(
    ("moment", "condition"),
    [
        (fc.InverseWishart(3, P).mean, r"df > d \+ 1"),
        (fc.InverseWishart(5, P).var, r"df > d \+ 3"),
        (fc.Wishart(2.9, P).mode, r"df >= d \+ 1"),
    ],
)
def test_a_missing_moment_states_its_condition(moment, condition):
    with pytest.raises(ValueError, match=condition):
        moment()


@pytest.mark.parametrize(("d", "size"), [(2, 5001), (3, 5001), (66, 31)])
def test_parameters_broadcast(family, d, size):
    dfs, scales = np.array([[d + 1.4], [d + 9.0]]), np.array([random_scale(d, seed) for seed in range(3)])
    batch = family(dfs, scales)
    draws = batch.rvs(size, rng=0)
    assert draws.shape == (size, 2, 3, d, d)
    assert_array_equal(batch.rvs(size, rng=0, workers=1), draws)
    assert_array_equal(np.concatenate(list(batch.iter_rvs(size, block_size=700, rng=0))), draws)
    for i, j in np.ndindex(2, 3):
        member = family(dfs[i, 0], scales[j])
        LAW[family](draws[:, i, j], dfs[i, 0], scales[j])
        assert_allclose(batch.logpdf(draws[:9])[:, i, j], member.logpdf(draws[:9, i, j]), rtol=1e-12)
        assert_allclose(batch.logpdf(scales[:, None, None])[:, i, j], member.logpdf(scales), rtol=1e-12)
        assert_allclose(batch.mode()[i, j], member.mode())
        assert batch.entropy()[i, j] == pytest.approx(member.entropy())
