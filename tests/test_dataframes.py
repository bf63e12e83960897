"""pandas and polars DataFrames go in wherever an array does, and their names come out."""

import numpy as np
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
