"""Scatter matrices, the MLE and the reading of cells."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from helpers import P, random_rows
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastcov as fc


# Small tables go to BLAS in one chunk, tall ones to the kernel, and wide ones to BLAS in several.
@pytest.mark.parametrize(
    ("n", "d"), [(1, 2), (7, 1), (30, 4), (20_003, 3), (5001, 12), (9001, 20), (1_500_001, 3)]
)
def test_mle_agrees_with_numpy(n, d):
    X = random_rows(n, d)
    original = X.copy()
    assert_allclose(fc.mle(X), np.atleast_2d(np.cov(X, rowvar=False, bias=True)) if n > 1 else 0, rtol=1e-10)
    assert_allclose(fc.mle(X, assume_centered=True), X.T @ X / n, rtol=1e-11)
    assert_allclose(fc.mle(fc.Scatter.from_data(X), assume_centered=True), X.T @ X / n, rtol=1e-11)
    assert_allclose(fc.Scatter.from_data(X).mean, X.mean(0), rtol=1e-12)
    assert_array_equal(fc.mle(X), fc.mle(X).T)
    assert_array_equal(X, original)


@pytest.mark.parametrize("repeats", [1, 10_000])
def test_a_large_level_costs_no_digits(repeats):
    column = np.tile(1e9 + np.arange(1.0, 5.0), repeats)[:, None]
    assert fc.mle(column)[0, 0] == pytest.approx(1.25, rel=1e-14)
    merged = fc.Scatter.from_data(column[:3]) + fc.Scatter.from_data(column[3:])
    assert fc.mle(merged)[0, 0] == pytest.approx(1.25, rel=1e-14)


def test_integers_beyond_float64_keep_their_digits():
    for kind in np.int64, np.uint64:
        assert fc.mle(np.array([2, 1, 3, 4], kind) + kind(17 * 10**17))[0, 0] == 1.25


@given(st.lists(st.integers(0, 40), max_size=6), st.sampled_from([0.0, 1e12]), st.booleans())
def test_merging_matches_exact_arithmetic(cuts, level, centered):
    X = random_rows(40, 2) + level
    merged = sum(fc.Scatter.from_data(part, assume_centered=centered) for part in np.split(X, sorted(cuts)))
    exact = np.vectorize(Fraction)(X)
    exact = exact if centered else exact - exact.sum(0) / 40
    assert merged.n == 40
    assert_allclose(merged.matrix, (exact.T @ exact).astype(float), rtol=1e-12)


@given(st.lists(st.integers(0, 4), min_size=9, max_size=9).filter(any), st.booleans())
def test_weights_count_rows(weights, centered):
    X = random_rows(9, 3)
    weighted = fc.Scatter.from_data(X, weights=weights, assume_centered=centered)
    repeated = fc.Scatter.from_data(np.repeat(X, weights, 0), assume_centered=centered)
    assert weighted.n == repeated.n
    assert_allclose(weighted.matrix, repeated.matrix, atol=1e-12)


@pytest.mark.parametrize("cell", [np.nan, np.inf, -1.7e308])
@pytest.mark.parametrize("centered", [False, True])
def test_a_row_of_weight_zero_is_ignored(cell, centered):
    X, weights = random_rows(70_000, 2), np.arange(70_000) % 3
    expected = fc.Scatter.from_data(np.repeat(X, weights, 0), assume_centered=centered)
    X[[0, 69_999], 1] = cell
    for data in X, [X, X]:
        scatter = fc.Scatter.from_data(data, weights=weights, assume_centered=centered)
        assert_allclose(scatter.matrix / expected.matrix, 1, rtol=1e-11)
    X[69_998, 0] = np.nan
    with pytest.raises(ValueError, match="row 69998, column 0"):
        fc.Scatter.from_data(X, weights=weights)


def test_a_constant_column_has_no_variance_at_all():
    for n in 3, 30_001:
        X = np.column_stack([np.full(n, 0.1), np.arange(n)])
        for scatter in fc.Scatter.from_data(X), fc.Scatter.from_data(X[:2]) + fc.Scatter.from_data(X[2:]):
            assert not scatter.matrix[0].any()


def test_forms_of_a_table_agree():
    X = np.round(10 * random_rows(20, 2))
    forms = (
        X.tolist(),
        X.astype(int),
        X.astype(np.float32),
        np.asfortranarray(X),
        X.astype(object),
        np.ma.array(X),
        sparse.coo_array(X),
        sparse.csc_matrix(X),
        np.rec.fromarrays(X.T),
    )
    for form in forms:
        assert_allclose(fc.mle(form), fc.mle(X), rtol=1e-14)
    assert_array_equal(fc.mle(X[:, 0]), fc.mle(X[:, :1]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[1, 2], [3, np.inf]], "has inf at row 1, column 1"),
        ([[1, 2], [3 + 1j, 4]], r"has \(3\+1j\) at row 1, column 0"),
        ([[1, 2], [3, 4], [5, "six"]], "has 'six' at row 2, column 1"),
        (np.array([["1", "2"], ["x", "4"]]), "has 'x' at row 1, column 0"),
        (np.array([["2020-01-01"]], "datetime64[ns]"), "2020-01-01.* at row 0, column 0"),
        ([[1], [-1], [np.nan], [np.nan]], "missing value .* at row 2, column 0"),
        (
            np.ma.array([[1], [-1], [0], [0]], mask=[[0], [0], [1], [1]]),
            "missing value .* at row 2, column 0",
        ),
        ([[1, 1, np.nan], [np.nan, 1, 1], [1, np.nan, -1]], "missing value .* at row 0, column 2"),
        (np.append(np.ones(99_999), np.nan), "missing value .* at row 99999, column 0"),
        (
            [[[1, 2], [3, 4]], [[1, np.nan], [3, 4]]],
            r"\(batch item 1\) has a missing value .* row 0, column 1",
        ),
        ([[1, 1e200], [2, -1e200]], "column 1 .* outside the range of float64"),
        ([[1, 1e-170], [2, -1e-170]], "column 1 .* outside the range of float64"),
        ([np.ma.array([[1.0], [0]], mask=[0, 1])] * 2, r"\(batch item 0\) has a missing value"),
        ([[17 * 10**17, 0.5], [17 * 10**17 + 1, 2]], "column 0 .* subtract a constant"),
        ([[1, 2], [3]], "equally long"),
        (np.ones((3, 0)), "d at least 1"),
        (np.ones((0, 2)), "no rows"),
        ("data.csv", "data must be an array"),
    ],
)
def test_bad_data_are_refused_by_place(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fc.mle(fc.Scatter.from_data(data))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fc.Scatter([[1, 2], [2, 1]], 5), "positive semidefinite"),
        (lambda: fc.Scatter([[0, 1e-9], [1e-9, 1]], 5), "positive semidefinite"),
        (lambda: fc.Scatter(P, -1), "n must be finite and at least 0"),
        (lambda: fc.Scatter(P, 0), "matrix must be zero"),
        (lambda: fc.Scatter(P, [1, 2]), "with one n"),
        (lambda: fc.Scatter(P, 3, names=["a"]), "one name for each"),
        (lambda: fc.Scatter(P, 3) + fc.Scatter(np.eye(3), 3), "shapes"),
        (lambda: fc.Scatter(P, 3) + fc.Scatter.from_data(P), "same assume_centered"),
        (lambda: fc.Scatter(P, 3, names=["a", "b"]) + fc.Scatter(P, 3, names=["b", "a"]), "columns differ"),
        (lambda: fc.Scatter.from_data(P, weights=[1, -1]), r"weights\[1\] must"),
        (lambda: fc.Scatter.from_data(P, weights=[1, 1, 1]), "one value for each row"),
        (lambda: fc.fit(fc.Scatter.from_data(P, weights=[0.5, 0.5])), "do not normalise"),
    ],
)
def test_bad_scatters_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("shape", [(-1, 4), (40, -1, 4)])
def test_a_memory_map_is_read_in_bounded_memory(tmp_path, shape):
    block = random_rows(250_000, 4).astype(np.float32)
    mapped = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", np.float32, (40, *block.shape))
    mapped[:] = block
    expected = fc.mle(block)
    tracemalloc.start()
    estimate = fc.mle(np.load(tmp_path / "rows.npy", mmap_mode="r").reshape(shape))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(estimate / expected, 1, rtol=1e-11)
    assert peak < mapped.nbytes / 4


def test_a_dask_array_gives_the_same_scatter():
    da = pytest.importorskip("dask.array")
    X, weights = random_rows(1000, 3) + 1e6, np.arange(1000) % 3
    lazy = da.from_array(X, chunks=(37, 2))
    assert_allclose(fc.mle(lazy), fc.mle(X), rtol=1e-12)
    assert_allclose(fc.mle(lazy[lazy[:, 0] > 1e6 + 3]), fc.mle(X[X[:, 0] > 1e6 + 3]), rtol=1e-12)
    for given_weights in weights, da.from_array(weights, chunks=300):
        weighted = fc.Scatter.from_data(lazy, weights=given_weights)
        assert_allclose(weighted.matrix, fc.Scatter.from_data(X, weights=weights).matrix, rtol=1e-12)
    X[500, 2] = np.nan
    with pytest.raises(ValueError, match="row 500, column 2"):
        fc.Scatter.from_data(da.from_array(X, chunks=(37, 2)))


@pytest.mark.parametrize("chunks", [(37, 2), -1])
@pytest.mark.parametrize("dtype", [float, int])
def test_a_dask_array_keeps_its_gaps(chunks, dtype):
    da = pytest.importorskip("dask.array")
    masked = np.ma.array((10 * random_rows(200, 3)).astype(dtype), mask=np.eye(200, 3, -100))
    gappy = masked.astype(float).filled(np.nan)
    for data in masked, gappy:
        assert_allclose(fc.mle(da.from_array(data, chunks)), fc.mle(gappy), rtol=1e-9)
    posterior = fc.fit(da.from_array(masked, chunks), fc.Jeffreys(), rng=0)
    assert_allclose(posterior.mean(), fc.fit(gappy, fc.Jeffreys(), rng=0).mean(), rtol=1e-6)


@pytest.mark.parametrize("d", [3, 17])
def test_a_long_weighted_table(d):
    rows, weights = random_rows(9001, d), np.random.default_rng(0).exponential(size=9001)
    rows[:600], weights[:600] = 1e12, 0  # a whole block that does not count
    expected = np.cov(rows[600:].T, aweights=weights[600:], bias=True) * weights.sum()
    assert_allclose(fc.Scatter.from_data(rows, weights=weights).matrix, expected, rtol=1e-10)
