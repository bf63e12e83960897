"""Constant, duplicated and collinear columns, and repeated rows, under the default prior."""

import re

import numpy as np
import pytest
from helpers import assert_within_error, random_rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import fastcov as fc
from fastcov.sklearn import BayesianCovariance

X = random_rows(40, 3)
LIFT = np.array([[1, 0, 0], [0, 0, 0], [0, 1, 0], [0, 0, 1], [-1.8, 0, 0], [0, 1, 1]])
OFFSETS = np.array([0, 0.1, 0, 0, 32, -5])


@pytest.mark.parametrize("has_gaps", [False, True])
def test_redundant_columns_follow_from_the_others(has_gaps):
    rows = X @ LIFT.T + OFFSETS
    if has_gaps:
        rows[::7, [0, 4]] = rows[3, 1] = np.nan
    post = fc.fit(rows, rng=0)
    assert isinstance(post, fc.SingularPosterior)
    lift = LIFT @ np.linalg.inv(LIFT[post.kept])
    alone = fc.fit(rows[:, post.kept], rng=1)
    assert (abs(post.reduced.mean() - alone.mean()) < 5 * np.hypot(post.reduced.mcse, alone.mcse)).all()
    assert_allclose(post.mean(), lift @ post.reduced.mean() @ lift.T, atol=1e-9)
    for points in post.location[None], post.predict(5, rng=0):
        assert_allclose(points - OFFSETS, (points - OFFSETS)[:, [0, 2, 3]] @ LIFT.T, atol=1e-9)
    low, high = post.interval(of="correlation")
    assert_allclose([low[0, 4], high[0, 4]], -1)
    assert_array_equal([low[1], high[1]], np.eye(6)[[1, 1]])
    assert post.mean("sd")[1] == post.std()[1].max() == 0
    text = str(post.summary())
    assert "Constant columns, with a variance of 0 and no correlations: 1." in text
    assert "Collinear columns" in text
    for refused in post.edges, lambda: post.mean("precision"), lambda: post.log_predictive(rows):
        with pytest.raises(ValueError, match=r"singular covariance has no .*post\.reduced"):
            refused()


@pytest.mark.parametrize("groups", [None, np.arange(90) % 3])
def test_a_redundant_column_fills_the_gaps_of_the_others(groups):
    """Each part is missing where the total is extreme, so the total's cells cannot be spared."""
    rows = random_rows(90, 3)
    rows = np.column_stack([rows, 2 * rows[:, 0] - rows[:, 1] + 7])
    gappy, order = rows.copy(), rows[:, 3].argsort()
    gappy[order[:20], 0] = gappy[order[-20:], 1] = gappy[order[30:51], 3] = np.nan
    post = fc.fit(gappy, likelihood="gaussian", groups=groups, rng=0)
    full = fc.fit(rows[:, post.kept], likelihood="gaussian", groups=groups, rng=1)
    assert_allclose(post.location, rows.mean(0))
    assert_within_error(post.reduced.mean(), full.mean(), np.hypot(post.reduced.mcse, full.mcse))
    assert "not used" not in str(post.summary())
    gappy[order[55:58], :2] = gappy[order[58:61], 1::2] = gappy[order[61:64], ::3] = np.nan
    assert "In 3 rows" in str(fc.fit(gappy, groups=groups, rng=0).summary())


def test_a_sum_that_skipped_the_gaps_is_refused_unless_zero_is_a_value():
    parts = np.where(np.eye(40, 3), np.nan, X)
    with pytest.raises(ValueError, match="counted the missing cells of column 0 as zeros"):
        fc.fit(np.column_stack([parts, np.nansum(parts, 1)]))
    parts[-1] = 0
    assert len(fc.fit(np.column_stack([parts, np.nansum(parts, 1)]), rng=0).kept) == 3


def test_a_relation_among_more_columns_than_rows_gets_an_answer():
    rows = np.column_stack([np.random.default_rng(0).normal(size=(15, 20)), np.eye(3)[np.arange(15) % 3]])
    post, total = fc.fit(rows, rng=0), np.arange(23) >= 20
    assert total @ post.mean() @ total < 0.1 * post.mean()[-1, -1]


def test_a_column_that_marks_the_gaps_is_not_taken_for_a_constant():
    is_gap = np.arange(40) % 4 == 0
    rows = np.column_stack([X[:, :2], X[:, 0] + X[:, 1], is_gap])
    rows[is_gap, :3] = np.nan
    post = fc.fit(rows, rng=0)
    low, high = post.interval(of="sd")
    assert len(post.kept) == 3
    assert low[3] < is_gap.std() < high[3]


@pytest.mark.parametrize("groups", [None, np.arange(40) % 2])
def test_notes_count_the_columns_as_the_table_does(groups):
    rows = np.column_stack([np.ones(40), X, -X[:, 0]])
    rows[5, 3] = 600
    text = str(fc.fit(rows, groups=groups, rng=0).summary())
    assert "worked out: 4, from 1." in text
    assert re.search(r"row 5, with 600, makes \d+% of the variance of column 3\.", text)


def test_weights_do_not_make_a_few_rows_prove_a_relation_except_among_codes():
    assert not isinstance(fc.fit(random_rows(5, 7), weights=np.full(5, 40), rng=0), fc.SingularPosterior)
    assert isinstance(fc.fit(np.eye(3)[::-1], weights=[30, 40, 50], rng=0), fc.SingularPosterior)


def test_copies_are_found_among_more_columns_than_rows():
    wide = random_rows(8, 10)
    post = fc.fit(np.column_stack([wide, -2 * wide[:, 3]]), rng=0)
    assert_array_equal(post.kept, range(10))
    assert post.mean("correlation")[3, 10] == pytest.approx(-1)


def test_repeated_rows_are_not_taken_for_collinear_columns():
    rows = random_rows(13, 12)
    rows[-1] = rows[0]
    post = fc.fit(rows, rng=0)
    assert np.linalg.eigvalsh(post.mean("correlation"))[0] > 0.01
    assert "only 12 count" in str(post.summary())
    with pytest.raises(ValueError, match="some rows of the data repeat or follow from others"):
        fc.conjugate(rows, fc.Jeffreys())


def test_a_row_that_follows_from_others_proves_nothing_about_more_columns_than_rows():
    rows = random_rows(8, 12)
    post = fc.fit(np.vstack([rows, rows[:2].mean(0)]), rng=0)
    assert not isinstance(post, fc.SingularPosterior)
    assert "only 8 count" in str(post.summary())


def test_discriminant_analysis_with_a_column_that_one_class_never_varies():
    rows, classes = np.column_stack([X, np.maximum(np.arange(40) - 20, 0)]), np.arange(40) >= 20
    estimator = BayesianCovariance(random_state=0)
    assert (
        LinearDiscriminantAnalysis("lsqr", covariance_estimator=estimator)
        .fit(rows, classes)
        .score(rows, classes)
        > 0.8
    )
    assert_allclose(
        (estimator.fit(rows[:20]).precision_ @ estimator.covariance_), np.diag([1, 1, 1, 0]), atol=1e-9
    )
    density = stats.multivariate_normal(estimator.location_[:3], estimator.covariance_[:3, :3])
    assert estimator.score(rows[:20]) == pytest.approx(density.logpdf(X[:20]).mean())
