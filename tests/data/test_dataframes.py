"""Frames of every library go in wherever an array does, and their names come out."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from helpers import P, random_rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastcov as fc

pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")

X, NAMES = np.round(10 * random_rows(40, 3)), ["a", "b", "c"]
FRAMES = {
    "pandas": lambda values: pd.DataFrame(values, columns=NAMES),
    "pandas nullable": lambda values: pd.DataFrame(values, columns=NAMES).astype("Int64"),
    "polars": lambda values: pl.DataFrame(values, schema=NAMES).fill_nan(None).cast(pl.Int64),
}
every_frame = pytest.mark.parametrize("frame_of", FRAMES.values(), ids=FRAMES)


@every_frame
def test_a_frame_is_an_array_with_names(frame_of):
    assert_allclose(fc.mle(frame_of(X)), fc.mle(X), rtol=1e-14)
    for method in (
        lambda data: fc.fit(data, rng=0),
        lambda data: fc.gibbs(data, rng=0),
        lambda data: fc.importance(data, fc.Jeffreys(), rng=0),
        lambda data: fc.conjugate([data, data], fc.Jeffreys()),
        fc.empirical_bayes,
    ):
        post = method(frame_of(X))
        assert_allclose(post.mean(), method(X).mean(), rtol=1e-6)
        assert post.names == NAMES
        assert "a, c" in str(post.summary())


@every_frame
def test_missing_cells_of_a_frame(frame_of):
    gappy = X.copy()
    gappy[5, 1] = np.nan
    assert_allclose(fc.mle(frame_of(gappy)), fc.mle(gappy), rtol=1e-12)
    assert fc.fit(frame_of(gappy), fc.Jeffreys(), rng=0).names == NAMES
    with pytest.raises(ValueError, match=r"missing value .* row 5, column 1 \('b'\)"):
        fc.empirical_bayes(frame_of(gappy))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_text_is_refused_by_name(make):
    with pytest.raises(ValueError, match=r"'n.d.' at row 2, column 1 \('b'\)"):
        fc.mle(make({"a": [1, 2, 3], "b": ["4", "5", "n.d."]}))


def test_a_batch_of_frames_must_agree():
    with pytest.raises(ValueError, match="same columns, in the same order"):
        fc.mle([pd.DataFrame(P, columns=list(names)) for names in ("ab", "ba")])


def test_labels_in_another_order_are_refused():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    flipped = frame[["c", "b", "a"]]
    for method in (
        lambda: fc.empirical_bayes(frame, target=flipped.cov()),
        lambda: fc.fit(frame, fc.InverseWishart(5, flipped.cov())),
        lambda: fc.fit(frame, fc.LKJ(1, stats.expon(scale=flipped.std()))),
        lambda: fc.gibbs(frame, fc.HuangWand(2, flipped.std())),
    ):
        with pytest.raises(ValueError, match="put it in their order"):
            method()


def test_a_summary_becomes_a_frame():
    post = fc.conjugate(pd.DataFrame(X, columns=NAMES), fc.Jeffreys())
    row = post.summary(0.8).to_pandas().loc["correlation", "a", "c"]
    expected = post.mean("correlation"), post.std("correlation"), *post.interval(0.8, "correlation")
    assert_array_equal(row[["mean", "std", "low", "high"]], np.array(expected)[:, 0, 2])
    batch = fc.conjugate([X, 2 * X], fc.Jeffreys())
    assert batch.summary().to_pandas().loc["sd", 1, "x2", "x2"]["mean"] == batch.mean("sd")[1, 2]


A, B = [1, 2, None, 4, 3, 1], [1, 3, 2, 5, 3, 2]
GAPPY = np.array([A, B], float).T
DECIMALS = [None if a is None else Decimal(a) for a in A]
COLUMNS = {
    "categorical": lambda: pd.Categorical(A),
    "nullable": lambda: pd.array(A, "UInt8"),
    "nullable float": lambda: pd.array(A, "Float32"),
    "Arrow-backed": lambda: pd.array(A, "int64[pyarrow]"),
    "Arrow-backed decimals": lambda: pd.array(DECIMALS, pd.ArrowDtype(pa.decimal128(5, 2))),
    "Arrow-backed dictionary": lambda: pd.arrays.ArrowExtensionArray(pa.array(A).dictionary_encode()),
    "sparse": lambda: pd.arrays.SparseArray(GAPPY[:, 0]),
    "sparse about 1": lambda: pd.arrays.SparseArray(GAPPY[:, 0], fill_value=1),
    "objects": lambda: np.array([Decimal(1), 2.0, pd.NA, np.int8(4), 3, True], object),
    "polars decimals": lambda: pl.Series(DECIMALS),
    "polars Int128": lambda: pl.Series(A, dtype=pl.Int128),
    "polars Int8": lambda: pl.Series(A, dtype=pl.Int8),
    "polars objects": lambda: pl.Series(A, dtype=pl.Object),
    "Arrow integers": lambda: pa.array(A),
    "Arrow decimals": lambda: pa.array(DECIMALS),
    "Arrow dictionary": lambda: pa.array(A).dictionary_encode(),
    "Arrow half floats": lambda: pa.array(GAPPY[:, 0].astype(np.float16)),
}
DAYS = [datetime.datetime(2020, 1, b) for b in B]
NOT_NUMBERS = {
    "dates": lambda: pd.to_datetime(DAYS),
    "zoned dates": lambda: pd.to_datetime(DAYS, utc=True),
    "categorical dates": lambda: pd.Categorical(DAYS),
    "timedeltas": lambda: pd.to_timedelta(B),
    "boxed timedeltas": lambda: pd.Series([np.timedelta64(b, "ns") for b in B], dtype=object),
    "periods": lambda: pd.period_range("2020", periods=6),
    "intervals": lambda: pd.interval_range(0, 6),
    "complex": lambda: np.array(B, complex),
    "categorical text": lambda: pd.Categorical(map(str, B)),
    "polars Date": lambda: pl.Series(DAYS).dt.date(),
    "polars Datetime": lambda: pl.Series(DAYS),
    "polars Duration": lambda: pl.Series(DAYS).diff(),
    "polars Time": lambda: pl.Series([datetime.time(b) for b in B]),
    "polars Enum": lambda: pl.Series(list("xyxyyx"), dtype=pl.Enum(["x", "y"])),
    "polars Categorical": lambda: pl.Series(list("121221"), dtype=pl.Categorical),
    "polars Array": lambda: pl.Series(GAPPY),
    "Arrow-backed periods": lambda: pd.arrays.ArrowExtensionArray(NOT_NUMBERS["Arrow periods"]()),
    "Arrow dates": lambda: pa.array(B, pa.date32()),
    "Arrow periods": lambda: pa.array(pd.period_range("2020", periods=6).array),
}


def beside_b(column):
    make = (
        pl.DataFrame
        if isinstance(column, pl.Series)
        else pa.table
        if isinstance(column, pa.Array)
        else pd.DataFrame
    )
    return make({"a": column, "b": B})


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_is_read_by_its_declared_type(kind):
    estimate = fc.mle(beside_b(COLUMNS[kind]()))
    assert estimate[0, 0] == pytest.approx(1.2231, abs=1e-4)
    assert_allclose(estimate, fc.mle(GAPPY), rtol=1e-9)


@pytest.mark.parametrize("kind", NOT_NUMBERS)
def test_a_column_of_another_type_is_refused_by_name(kind):
    with pytest.raises(ValueError, match=r"column 0 \('a'\).* finite real number"):
        fc.mle(beside_b(NOT_NUMBERS[kind]()))


def test_nullable_booleans_are_zeros_and_ones():
    flags = [True, False, None, True, True, False]
    for column in pd.array(flags), pl.Series(flags), pa.array(flags):
        assert_allclose(fc.mle(beside_b(column)), fc.mle(np.array([flags, B], float).T), rtol=1e-9)


CONTAINERS = {
    "Arrow table": pa.Table.from_pandas,
    "Arrow table with an index": lambda frame: pa.Table.from_pandas(
        frame.set_index(frame.a / 7)[NAMES].rename_axis("t")
    ),
    "Arrow batch": pa.RecordBatch.from_pandas,
    "Arrow reader": lambda frame: pa.Table.from_pandas(frame).to_reader(7),
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "mixed types": lambda frame: frame.astype({"a": np.int16, "c": np.float32}),
    "Dask": lambda frame: pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=4),
    "records": lambda frame: frame.to_records(index=False),
    "xarray": lambda frame: pytest.importorskip("xarray").DataArray(frame),
    "rows": lambda frame: [row for _, row in frame.iterrows()],
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_container_gives_its_names_rows_and_places(kind, monkeypatch):
    monkeypatch.setattr("fastcov._data.table._FEWEST_ROWS", 1)
    monkeypatch.setattr("fastcov._data.table._CELLS_IN_PART", 1)
    values = X.copy()

    def container():
        return CONTAINERS[kind](pd.DataFrame(values, columns=NAMES))

    scatter = fc.Scatter.from_data(container())
    assert scatter.names == NAMES
    assert_allclose(scatter.matrix, 39 * np.cov(X.T), rtol=1e-12)
    values[33, 1] = np.nan
    assert_allclose(fc.mle(container()), fc.mle(values), rtol=1e-9)
    with pytest.raises(ValueError, match=r"missing value .* row 33, column 1 \('b'\)"):
        fc.Scatter.from_data(container())
    values[38, 2] = np.inf
    with pytest.raises(ValueError, match=r"inf at row 38, column 2 \('c'\)"):
        fc.mle(container())


def test_a_series_is_one_column():
    for series in pd.Series(A, name="a"), pd.Series(pd.Categorical(A)), pl.Series("a", A), pa.array(A):
        assert_allclose(fc.mle(series), [[1.36]])
    with pytest.raises(ValueError, match="of type Date"):
        fc.mle(pl.Series(DAYS))


@pytest.mark.parametrize("dtype", [float, "Int64"])
@pytest.mark.parametrize("labels", [["a", "a", "b"], [3, 1.5, "x"], [("a", 1), ("a", 2), ("b", 1)]])
def test_any_labels_become_names(labels, dtype):
    scatter = fc.Scatter.from_data(pd.DataFrame(X, columns=pd.Index(labels)).astype(dtype))
    assert scatter.names == list(map(str, labels))
    assert_allclose(scatter.matrix, 39 * np.cov(X.T), rtol=1e-12)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_integers_beyond_float64_are_exact_or_refused(make):
    stamps = 17 * 10**17 + np.array([2, 1, 3, 4])
    assert fc.mle(make({"t": stamps, "k": [1, 5, 2, 2]}))[0, 0] == 1.25
    for other in [0.5, 1, 3, 2], [1, None, 3, 2]:
        with pytest.raises(ValueError, match=r"column 0 \('t'\) .* subtract a constant"):
            fc.mle(make({"t": stamps, "y": other}))
    seconds = stamps[0] + 10**9 * (stamps - stamps[0])
    assert fc.mle(make({"t": seconds, "y": [0.5, 1, 3, 2]}))[0, 0] == pytest.approx(1.25e18, rel=1e-6)


def test_weights_with_another_index_are_refused():
    frame, weights = pd.DataFrame(X), pd.Series(np.arange(40) % 3)
    expected = fc.Scatter.from_data(X, weights=weights.to_numpy()).matrix
    for data in frame, frame.set_axis(pd.date_range("2020", periods=40)):
        assert_allclose(fc.Scatter.from_data(data, weights=weights).matrix, expected, rtol=1e-12)
    for data in frame, frame[0], [frame, frame]:
        with pytest.raises(ValueError, match="weights has another index"):
            fc.Scatter.from_data(data, weights=weights[::-1])
