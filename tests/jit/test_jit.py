"""fastcov.jit, from users' compiled code and from Python."""

import copy
import itertools
import pickle

import numba
import numpy as np
import pytest
from helpers import (
    P,
    assert_distributed,
    assert_inverse_wishart,
    assert_mean,
    assert_wishart,
    assert_within_error,
    random_rows,
    random_scale,
)
from numba.core.errors import TypingError
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastcov as fc
from fastcov import jit
from fastcov.jit.status import overlaps

SOURCES = {"stream": lambda: jit.stream(1, 2), "generator": lambda: np.random.default_rng(1)}
every_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
FACTOR = np.linalg.cholesky(P)


@numba.njit(fastmath=True)
def draws_of_each_kind(state, df, factor, size):
    out = np.full((4, size, *factor.shape), 7.0)
    for i in range(size):
        jit.invwishart(state, df, factor, out[0, i])
        jit.invwishart_cholesky(state, df, factor, out[1, i])
        out[2, i] = factor
        jit.wishart(state, df, out[2, i], out[2, i])
        jit.wishart_cholesky(state, df, factor, out[3, i])
    return out


@every_source
@pytest.mark.parametrize(
    ("d", "excess"), [(1, 0.5), (2, 1.4), (2, 6.5), (3, 1.4), (6, 2.5), (8, 1.4), (11, 4.5), (33, 9)]
)
def test_matrix_draws_have_the_exact_distribution(source, d, excess):
    scale, df = random_scale(d), d - 1 + excess
    inverse, inverse_factors, plain, factors = draws_of_each_kind(
        source(), df, np.linalg.cholesky(scale), 100_000 // d**2
    )
    for draws in inverse, inverse_factors @ inverse_factors.mT:
        assert_inverse_wishart(draws, df, scale)
    for draws in plain, factors @ factors.mT:
        assert_wishart(draws, df, scale)
    assert_array_equal(inverse, inverse.mT)
    assert not np.triu([factors, inverse_factors], 1).any()


@pytest.mark.parametrize("d", [2, 3, 9])
def test_df_just_above_its_limit_gives_no_nan(d):
    draws = draws_of_each_kind(jit.stream(0, 0), d - 0.999, np.linalg.cholesky(random_scale(d)), 5000)
    assert np.isinf(draws[0]).any()
    assert not np.isnan(draws).any()


@numba.njit(fastmath=True)
def scalars_and_rows(state, mean, factor, size):
    out = np.empty((size, 4 + mean.size))
    for row in out:
        row[:4] = jit.uniform(state), jit.normal(state), jit.gamma(state, 0.3)[0], jit.gamma(state, 4)[0]
        jit.multivariate_normal(state, mean, factor, row[4:])
    return out


@every_source
def test_scalars_and_normal_rows(source):
    mean, scale = np.arange(3.0), random_scale(3)
    columns = scalars_and_rows(source(), mean, np.linalg.cholesky(scale), 100_000)
    for column, law in zip(
        columns.T, [stats.uniform(), stats.norm(), stats.gamma(0.3), stats.gamma(4)], strict=False
    ):
        assert_distributed(column, law)
    deviations = columns[:, 4:] - mean
    assert_mean(deviations[:, :, None] * deviations[:, None, :], scale)
    assert_distributed(((deviations @ np.linalg.inv(scale)) * deviations).sum(1), stats.chi2(3))


def test_a_normal_draw_from_its_precision():
    precision, shift, state = random_scale(3), np.array([1.0, -2, 3]), jit.stream(0, 0)
    rows, factor = np.empty((20_000, 3)), np.linalg.cholesky(precision)
    assert {jit.multivariate_normal_from_precision(state, shift, factor, row) for row in rows} == {jit.OK}
    deviations = rows - np.linalg.solve(precision, shift)
    assert_mean(deviations, 0)
    assert_mean(deviations[:, :, None] * deviations[:, None, :], np.linalg.inv(precision))
    assert jit.multivariate_normal_from_precision(state, shift, precision, rows[0]) == jit.BAD_FACTOR


@numba.njit(parallel=True, fastmath=True)
def one_stream_for_each_task(seed, dfs, factor):
    out, statuses = np.zeros((dfs.size, 2, 2)), np.empty(dfs.size, np.int64)
    for task in numba.prange(dfs.size):
        statuses[task] = jit.invwishart(jit.stream(seed, task), dfs[task], factor, out[task])
    return out, statuses


def test_streams_in_prange_are_independent_and_repeatable():
    dfs = np.full(30_000, 4.5)
    dfs[:3] = np.nan, np.inf, 1  # the caller's fastmath must not remove the checks
    draws, statuses = one_stream_for_each_task(9, dfs, FACTOR)
    assert statuses.tolist() == [jit.BAD_NUMBER] * 3 + [jit.OK] * 29_997
    assert_inverse_wishart(draws[3:], 4.5, P)
    state, out = jit.stream(0, 0), np.empty((2, 2))
    jit.reseed(state, 9, 12_345)
    assert jit.invwishart(pickle.loads(pickle.dumps(state)), 4.5, FACTOR, out) == jit.OK
    assert_array_equal(out, draws[12_345])
    firsts = {
        jit.normal(jit.stream(seed, index)) for seed in (0, 1, 2**32, -1) for index in (0, 1, 2**32, 2**62)
    }
    assert len(firsts) == 16


@pytest.mark.parametrize("d", [1, 2, 6])
def test_densities_agree_with_scipy(d):
    x, scale, rows, work = random_scale(d, 1), random_scale(d), random_rows(9, d), np.empty((d, d))
    factor, normal = np.linalg.cholesky(scale), stats.multivariate_normal(rows[0], scale)
    scatter = (rows - rows[0]).T @ (rows - rows[0])
    for (value, status), expected in [
        (jit.invwishart_logpdf(x, d - 0.3, factor, work), stats.invwishart.logpdf(x, d - 0.3, scale)),
        (jit.wishart_logpdf(x, d - 0.3, factor, work), stats.wishart.logpdf(x, d - 0.3, scale)),
        (jit.wishart_logpdf(-x, d - 0.3, factor, work), -np.inf),
        (jit.multivariate_normal_logpdf(rows[1], rows[0], factor, work), normal.logpdf(rows[1])),
        (jit.log_likelihood(scatter, 9.0, factor, work), normal.logpdf(rows).sum()),
    ]:
        assert status == jit.OK
        assert value == pytest.approx(expected, rel=1e-10)


def test_running_scatters_and_the_conjugate_update():
    rows, prior = random_rows(20, 3), fc.InverseWishart(5, random_scale(3))
    about_zero, about_mean, mean, n = np.zeros((3, 3)), np.zeros((3, 3)), np.zeros(3), 0.0
    for row, weight in [*((row, 1.0) for row in rows), (rows[0], -1.0)]:
        assert jit.scatter_update(about_zero, row, weight) == jit.OK
        n, _ = jit.scatter_update_about_mean(about_mean, mean, n, row, weight)
    assert_allclose(about_zero, rows[1:].T @ rows[1:])
    assert_allclose(about_mean, 18 * np.cov(rows[1:].T))
    assert_allclose(mean, rows[1:].mean(0))
    out, exact = np.empty((3, 3)), fc.conjugate(rows[1:], prior).distribution
    assert jit.conjugate_update(5.0, prior.scale.copy(), about_mean, n - 1, out) == (exact.df, jit.OK)
    assert_allclose(out, np.linalg.cholesky(exact.scale))
    assert jit.cholesky(about_zero, about_zero) == jit.OK
    assert_allclose(about_zero, np.linalg.cholesky(rows[1:].T @ rows[1:]))


@numba.njit
def sweeps(state, scatter, n, scale, count):
    out, work, a = np.empty((count, *scatter.shape)), np.empty_like(scatter), 1 / scale**2
    for i in range(count):
        jit.gibbs_sweep(state, scatter, n, 2.0, scale, a, out[i], work)
    return out


@pytest.mark.parametrize("d", [2, 4])
def test_gibbs_sweeps_agree_with_the_sampler(d):
    scatter, scale = 15 * random_scale(d), np.linspace(0.5, 25, d)
    means = sweeps(jit.stream(0, 0), scatter, 15.0, scale, 101_000)[1000:].reshape(100, -1, d, d).mean(1)
    post = fc.gibbs(fc.Scatter(scatter, 15), fc.HuangWand(2, scale), draws=50_000, rng=0)
    assert_within_error(means.mean(0), post.mean(), np.hypot(means.std(0) / 10, post.mcse))


def test_faults_come_back_as_statuses():
    state, out, work, ones = jit.stream(0, 0), np.full((2, 2), 7.0), np.empty((2, 2)), np.ones(2)
    for status, expected in [
        (jit.invwishart(state, 4.5, P, out), jit.BAD_FACTOR),
        (jit.invwishart(state, 4.5, FACTOR.T.copy(), out), jit.BAD_FACTOR),
        (jit.invwishart(state, 4.5, FACTOR * np.nan, out), jit.BAD_FACTOR),
        (jit.invwishart(state, 4.5, random_scale(3), np.empty((3, 3))), jit.BAD_FACTOR),
        (jit.invwishart(state, 4.5, np.eye(3), out), jit.BAD_SHAPE),
        (jit.invwishart(state, 4.5, FACTOR, np.empty((2, 3))), jit.BAD_SHAPE),
        (jit.cholesky(FACTOR, out), jit.BAD_MATRIX),
        (jit.cholesky(P * np.inf, out), jit.BAD_MATRIX),
        (jit.cholesky(np.ones((2, 2)), work), jit.NOT_POSITIVE_DEFINITE),
        (jit.scatter_update(out, ones * np.nan, 1.0), jit.BAD_NUMBER),
        (jit.scatter_update(out, np.ones(3), 1.0), jit.BAD_SHAPE),
        (jit.wishart_logpdf(P, 1.0, FACTOR, work)[1], jit.BAD_NUMBER),
        (jit.conjugate_update(0.0, 0 * P, P, 1.0, out)[1], jit.BAD_NUMBER),
        (jit.gibbs_sweep(state, P, 3.0, 2.0, ones, 0 * ones, out, work), jit.BAD_NUMBER),
    ]:
        assert jit.explain(status) == jit.explain(expected)
    assert (out == 7).all()


def test_wrong_types_do_not_compile():
    with pytest.raises(TypingError, match="writable float64"):
        jit.cholesky(P, np.empty((2, 2), int))
    with pytest.raises(TypingError, match=r"state must come from fastcov\.jit\.stream"):
        jit.normal(np.zeros(500))
    state = jit.stream(0, 0)
    with pytest.raises(TypingError, match="passed as an argument"):
        numba.njit(lambda: jit.normal(state))()
    with pytest.raises(TypingError):
        jit.stream(0.5, 0)
    with pytest.raises(TypingError, match="two axes"):
        jit.cholesky(P, np.empty((2, 2, 2)))
    with pytest.raises(TypingError, match="one axis"):
        jit.scatter_update(np.zeros((2, 2)), P, 1.0)


def test_a_state_is_exactly_one_seeded_stream():
    states = np.concatenate([jit.stream(0, index) for index in range(3)])
    before, out, work, ones = states.tobytes(), np.full((2, 2), 7.0), np.empty((2, 2)), np.ones(2)
    unseeded = np.zeros_like(states[:1]), np.full(states.itemsize, 0x41, np.uint8).view(states.dtype)
    for state in states[1:1], states, *unseeded:
        assert np.isnan([jit.normal(state), jit.uniform(state)]).all()
        assert jit.gamma(state, 2.0)[1] == jit.invwishart(state, 4.5, FACTOR, out) == jit.BAD_STATE
        assert jit.multivariate_normal(state, ones, FACTOR, out[0]) == jit.BAD_STATE
        assert jit.gibbs_sweep(state, P, 3.0, 2.0, ones, ones.copy(), out, work) == jit.BAD_STATE
    assert jit.reseed(states[1:1], 1, 2) == jit.reseed(states, 1, 2) == jit.BAD_STATE
    assert np.isnan(jit.normal(states[::2]))
    assert jit.invwishart(states[:1], 4.5, FACTOR, states.view(float)[40:44].reshape(2, 2)) == jit.BAD_OVERLAP
    assert states.tobytes() == before
    assert (out == 7).all()
    assert jit.normal(states[1, ...]) == jit.normal(jit.stream(0, 1))
    assert jit.reseed(unseeded[1], 0, 2) == jit.OK
    assert jit.normal(unseeded[1]) == jit.normal(states[2:])


def test_overflow_has_a_status():
    state, out, work, ones = jit.stream(0, 0), np.empty((2, 2)), np.empty((2, 2)), np.ones(2)
    for status in [
        jit.wishart(state, 4.5, 1e200 * FACTOR, out),
        jit.invwishart(state, 4.5, 1e200 * np.eye(3), np.empty((3, 3))),
        max(jit.multivariate_normal(state, 1.7e308 * ones, 1e307 * FACTOR, out[0]) for _ in range(50)),
        jit.scatter_update(np.zeros((2, 2)), 1e200 * ones, 1.0),
        jit.scatter_update(P * np.nan, ones, 1.0),
        jit.scatter_update_about_mean(np.zeros((2, 2)), ones * np.nan, 1.0, ones, 1.0)[1],
        jit.wishart_logpdf(P, 4.5, 1e-200 * FACTOR, work)[1],
        jit.invwishart_logpdf(P, 1e308, FACTOR, work)[1],
        jit.log_likelihood(P, 3.0, 1e-200 * FACTOR, work)[1],
        jit.multivariate_normal_logpdf(1e308 * ones, -1e308 * ones, 1e307 * FACTOR, work)[1],
        jit.gibbs_sweep(state, P, 3.0, 2.0, 1e-200 * ones, ones.copy(), out, work),
    ]:
        assert jit.explain(status) == jit.explain(jit.NOT_FINITE)


def test_float32_input_is_computed_in_float64():
    narrow, work = FACTOR.astype(np.float32), np.empty((2, 2))
    assert jit.log_likelihood(P, 9.0, narrow, work) == jit.log_likelihood(P, 9.0, narrow.astype(float), work)


def random_view(buffer, shape, rng):
    """Contiguous, transposed, reversed, or with gaps in which another view can lie."""
    step = rng.choice([1, 1, 2, 3])
    strides = rng.permutation([step, step * shape[0] + rng.choice([0, 0, 3])][: len(shape)])
    start = rng.integers(buffer.size - strides.sum() * (shape[0] - 1))
    view = as_strided(buffer[start:], shape, 8 * strides)
    return view[tuple(slice(None, None, rng.choice([1, 1, 1, -1])) for _ in shape)]


def test_overlap_is_judged_as_numpy_does():
    rng, verdicts = np.random.default_rng(0), []
    judge = numba.njit(lambda out, other: overlaps(out, other))
    judge.compile((numba.float64[:, :],) * 2), judge.compile((numba.float64[:, :], numba.float32[:]))
    judge.disable_compile()
    for d, is_vector in itertools.product(rng.integers(1, 5, 500), (False, True)):
        out = random_view(buffer := np.zeros(5 * d * d + 8), (d, d), rng)
        narrow = buffer.view(np.float32)[rng.integers(buffer.size) :: rng.integers(1, 9)][:d]
        other = narrow if is_vector else random_view(buffer, (d, d), rng)
        assert judge(out, other) == np.shares_memory(out, other)
        verdicts.append((np.may_share_memory(out, other), np.shares_memory(out, other)))
    assert set(verdicts) == {(False, False), (True, False), (True, True)}
    for strides in (0, 8), (8, 0), (8, 8), (0, 0):
        assert judge(as_strided(np.zeros(4), (2, 2), strides), P)


# Each function's arguments. A capital is written to, and a pair in the last place may be one array.
CALLS = {
    "invwishart": ("state df factor Matrix", [(2, 3)]),
    "multivariate_normal_from_precision": ("state vector factor Vector", [(1, 3)]),
    "multivariate_normal": ("state vector factor Vector", [(1, 3)]),
    "wishart_logpdf": ("matrix df factor Matrix", []),
    "log_likelihood": ("matrix df factor Matrix", []),
    "multivariate_normal_logpdf": ("vector vector factor Matrix", []),
    "cholesky": ("matrix Matrix", [(0, 1)]),
    "scatter_update": ("Matrix vector df", []),
    "scatter_update_about_mean": ("Matrix Vector df vector df", [(1, 3)]),
    "conjugate_update": ("df matrix matrix df Matrix", [(1, 4), (2, 4)]),
    "gibbs_sweep": ("state matrix df df vector Vector Matrix Matrix", [(1, 6)]),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("d", [2, 3])
def test_shared_memory_is_refused_or_harmless(name, d):
    """Every pair of arguments, at every offset in one buffer, against the same call on copies."""
    function, kinds, may_be_same = getattr(jit, name), CALLS[name][0].split(), CALLS[name][1]
    values = {"matrix": np.eye(d) * 3, "factor": np.eye(d) * 3, "vector": np.full(d, 3.0), "df": 4.5}
    arrays = [i for i, kind in enumerate(kinds) if kind not in ("state", "df")]
    statuses = set()
    for (i, j), offset in itertools.product(itertools.permutations(arrays, 2), range(d * d + 1)):
        arguments = [jit.stream(0, 0) if k == "state" else copy.copy(values[k.lower()]) for k in kinds]
        buffer = np.zeros(2 * d * d)
        for place, start in (i, 0), (j, offset):
            view = buffer[start : start + arguments[place].size].reshape(arguments[place].shape)
            view[:], arguments[place] = arguments[place], view
        copies, before = [copy.copy(argument) for argument in arguments], buffer.copy()
        expected, result = function(*copies), function(*arguments)
        is_written = kinds[i].istitle() or kinds[j].istitle()
        is_allowed = offset == 0 and (min(i, j), max(i, j)) in may_be_same
        statuses.add(status := np.ravel(result)[-1])
        if is_written and not is_allowed and np.shares_memory(arguments[i], arguments[j]):
            assert status != jit.OK
            assert_array_equal(buffer, before)
        else:
            assert_array_equal(result, expected)
            for place in (k for k in arrays if kinds[k].istitle()):
                assert_array_equal(arguments[place], copies[place])
    assert {jit.OK, jit.BAD_OVERLAP} <= statuses


def test_strided_and_transposed_arrays():
    both, expected = np.stack([FACTOR, FACTOR], -1), np.empty((2, 2))
    jit.invwishart(jit.stream(0, 0), 4.5, FACTOR, expected)
    assert jit.invwishart(jit.stream(0, 0), 4.5, both[..., 0], both[..., 0].T) == jit.BAD_OVERLAP
    for out in both[::-1, :, 1].T, both[..., 0]:
        assert jit.invwishart(jit.stream(0, 0), 4.5, both[..., 0], out) == jit.OK
        assert_array_equal(out, expected)
