"""Groups, covariates and weights, against closed forms."""

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import P, assert_within_error, random_rows
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import fastcov as fc

PRIOR = fc.InverseWishart(5, P)


def study(n=60, groups=4, covariates=3, d=2, seed=0):
    """Rows, their groups, their covariates and the whole design matrix."""
    rng = np.random.default_rng(seed)
    labels, known = rng.permutation(n) % groups, rng.normal(size=(n, covariates)) + 3
    design = np.hstack([labels[:, None] == np.arange(groups), known])
    return random_rows(n, d, seed) + design @ rng.normal(0, 5, (design.shape[1], d)), labels, known, design


def residual_scatter(rows, design):
    residuals = rows - design @ np.linalg.lstsq(design, rows)[0]
    return residuals.T @ residuals


@given(st.integers(1, 30), st.integers(1, 4), st.integers(1, 6), st.booleans())
def test_the_conjugate_posterior_in_pieces(groups, covariates, pieces, is_weighted):
    rows, labels, known, design = study(80, groups, covariates, seed=groups)
    weights = np.random.default_rng(pieces).integers(0, 4, 80) if is_weighted else np.ones(80, int)
    parts = (
        fc.Scatter.from_data(
            rows[part] + 1e6, groups=labels[part].astype(str), covariates=known[part], weights=weights[part]
        )
        for part in np.array_split(np.arange(80), pieces)
    )
    posterior = fc.conjugate(sum(parts), PRIOR)
    rows, design = rows.repeat(weights, 0), design.repeat(weights, 0)
    assert posterior.distribution.df == 5 + len(rows) - np.linalg.matrix_rank(design)
    assert_allclose(posterior.distribution.scale, P + residual_scatter(rows, design), rtol=1e-7)
    assert_allclose(posterior.location, rows.mean(0) + 1e6)


def test_redundant_covariates_cost_no_rows_and_a_close_fit_no_digits():
    rows, labels, known, _ = study()
    expected = fc.fit(rows, PRIOR, groups=labels, covariates=known).distribution
    more = np.column_stack([known * [1e-9, 1, 1e9], known.sum(1), labels**2, np.full(60, 0.1)])
    found = fc.fit(rows + 1e8 * known[:, :2], PRIOR, groups=labels, covariates=more).distribution
    assert found.df == expected.df
    assert_allclose(found.scale, expected.scale, rtol=1e-5)
    assert not fc.Scatter.from_data(known @ [1, 2, 3.3], covariates=known).matrix.any()


@pytest.mark.parametrize("kind", ["pandas", "polars", "dask", "series"])
def test_columns_may_be_named(kind):
    rows, labels, known, design = study()
    frame = pd.DataFrame(np.hstack([rows, known]), columns=list("abxyz")).assign(g=[f"g{x}" for x in labels])
    data, options = frame, {"groups": "g", "covariates": ["x", "y", "z"]}
    if kind == "polars":
        data = pl.DataFrame(frame.to_dict("list"))
    elif kind == "dask":
        data, options = (
            dask.array.from_array(rows, (7, 2)),
            {"groups": dask.array.from_array(labels), "covariates": known},
        )
    elif kind == "series":
        data, options = (
            frame[["a", "b"]],
            {"groups": frame["g"].astype("category"), "covariates": frame[list("xyz")]},
        )
    assert_allclose(fc.Scatter.from_data(data, **options).matrix, residual_scatter(rows, design))


@pytest.mark.parametrize("likelihood", ["gaussian", "student"])
def test_the_terms_coefficients_do_not_matter(likelihood):
    rows, labels, known, design = study(200, 5, 20)
    rows[::7, 0] = rows[1::7, 1] = np.nan
    first, second = (
        fc.fit(
            rows + shift * design @ np.cos(np.arange(50)).reshape(25, 2),
            PRIOR,
            likelihood=likelihood,
            groups=labels,
            covariates=known,
            rng=shift,
        )
        for shift in (0, 100)
    )
    assert_within_error(first.mean(), second.mean(), np.hypot(first.mcse, second.mcse))


@pytest.mark.parametrize("gaps", [3, 30], ids=["imputed", "a level of their own"])
def test_monotone_gaps_match_two_regressions(gaps, monkeypatch):
    """One group lacks the second column, whose regression then has a term less."""
    monkeypatch.setattr("fastcov._likelihoods.monotone._MOST_EXACT_LEVELS", 0)
    rows, labels, known, design = study(70, 7, 4)
    rows[labels == 0, 1] = rows[:gaps, 1] = np.nan
    posterior = fc.fit(rows, fc.IndependenceJeffreys(), groups=labels, covariates=known, rng=1)
    has_both = ~np.isnan(rows[:, 1])
    both = residual_scatter(rows[has_both], design[has_both])
    variance = residual_scatter(rows[:, :1], design).item() / (70 - 11 - 1 - 2)
    slope, df = both[0, 1] / both[0, 0], has_both.sum() - np.linalg.matrix_rank(design[has_both])
    rest = (both[1, 1] - slope * both[0, 1]) / (df - 2)
    second = rest + variance * (slope**2 + rest / both[0, 0])
    assert_within_error(
        posterior.mean(), [[variance, slope * variance], [slope * variance, second]], posterior.mcse
    )


def test_student_in_one_column_against_quadrature():
    """Given the df and the variance, each group's mean is one integral."""
    rows, labels, _, _ = study(24, 6, 0, d=1)
    rows[3] += 6
    posterior = fc.fit(rows, fc.IndependenceJeffreys(), likelihood="student", groups=labels, rng=1)
    excesses, variances = np.geomspace(0.02, 150, 40)[:, None], np.geomspace(0.05, 200, 80)
    dfs = 1 + excesses
    sds = np.sqrt(variances * (1 - 2 / np.maximum(dfs, 2.5)))
    masses = stats.gamma.pdf(excesses, 2, scale=10) * excesses
    for group in range(6):
        values = rows[labels == group]
        deviations = values - np.median(values) - np.linspace(-12, 12, 161)
        masses = masses * stats.t.pdf(deviations, dfs[..., None, None], 0, sds[..., None, None]).prod(-2).sum(
            -1
        )
    low, high = posterior.interval(0.5)
    shares = np.interp(
        np.log([low.item(), high.item()]),
        np.log(variances) + np.log(4000) / 158,
        masses.sum(0).cumsum() / masses.sum(),
    )
    assert_within_error(shares, [0.25, 0.75], np.sqrt(3 / 16 / posterior.ess.item()))


@pytest.mark.parametrize(
    ("likelihood", "has_gaps"), [("robust", False), ("gaussian", True), ("student", True)]
)
def test_a_weight_is_so_many_copies(likelihood, has_gaps):
    rows, weights = random_rows(30, 3), np.tile([0, 1, 2, 3, 9], 6)
    rows[0] = np.inf
    if has_gaps:
        rows[1:15, 0] = rows[7:20:2, 1] = np.nan
    weighted = fc.fit(rows, fc.Jeffreys(), likelihood=likelihood, weights=weights, rng=1)
    copied = fc.fit(rows.repeat(weights, 0), fc.Jeffreys(), likelihood=likelihood, ordered=False, rng=2)
    assert (weighted.n, weighted.n_missing) == (copied.n, copied.n_missing)
    assert_within_error(weighted.mean(), copied.mean(), np.hypot(weighted.mcse, copied.mcse))
    assert_allclose(weighted.std(), copied.std(), rtol=0.15)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_the_default_judges_the_residuals(has_gaps):
    """Pairs of neighbours share a level, and two rare groups lie far off. Neither is time or a tail."""
    noise, labels = random_rows(120, 2), np.arange(120) // 2
    rows = noise + np.random.default_rng(0).standard_cauchy((60, 2))[labels]
    rows[5::40, 1] = np.nan if has_gaps else rows[5::40, 1]
    for order in np.arange(120), rows[:, 0].argsort():
        posterior = fc.fit(rows[order], groups=labels[order], rng=1)
        assert not posterior.ordered
        assert posterior.widening.max() < 1.3
        assert_within_error(posterior.mean(), np.cov(noise.T), posterior.std())
    rows[77, 0] += 100
    assert f"row 77, with {rows[77, 0]:g}" in str(fc.fit(rows, groups=labels, rng=1).summary())


def robust(data, **options):
    return fc.fit(data, fc.Jeffreys(), likelihood="robust", rng=1, **options)


def test_a_pair_is_one_contrast_and_a_lone_row_is_none():
    rows = np.random.default_rng(0).exponential(size=(6000, 2))
    contrasts = (rows[:4000:2, 0] - rows[1:4000:2, 0]) / np.sqrt(2)
    posterior = robust(rows, groups=np.append(np.arange(4000) // 2, np.arange(2000, 4000)))
    assert posterior.std()[0, 0] == pytest.approx(np.std(contrasts**2) / np.sqrt(2000), rel=0.15)


def test_a_long_table_keeps_the_outliers_within_groups():
    labels = np.arange(60_000) % 5
    rows = random_rows(60_000, 2) + 100 * labels[:, None]
    rows[40_000, 0] += 150
    pieces = [fc.Scatter.from_data(rows[at], groups=labels[at]) for at in (slice(0), slice(None), slice(0))]
    assert "row 40000," in str(robust(sum(pieces)).summary())


def test_a_day_is_one_label_in_any_unit_and_factors_cross():
    rows, labels, _, _ = study(groups=3)
    days = np.datetime64("2020-01-01") + labels
    kinds = days, days.astype("M8[ns]"), days.tolist(), pd.Series(days).tolist()
    assert (
        fc.conjugate(sum(fc.Scatter.from_data(rows, groups=each) for each in kinds), PRIOR).distribution.df
        == 5 + 240 - 3
    )
    frame = pd.DataFrame(rows, columns=["a", "b"]).assign(day=days, half=np.arange(60) % 2)
    assert fc.fit(frame, PRIOR, groups=["day", "half"]).distribution.df == 5 + 60 - 6


ROWS, LABELS, KNOWN, _ = study(12, 2, 1)
GAPPY = np.where(np.eye(12, 2), np.nan, ROWS)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (ROWS, {"groups": LABELS[1:]}, "one label for each row"),
        (ROWS, {"groups": [*"aaabbbaaab", None, "b"]}, "no label at row 10"),
        (ROWS, {"groups": np.where(np.arange(12) == 3, np.nan, LABELS)}, "no label at row 3"),
        (ROWS, {"groups": KNOWN[:, 0]}, "none are left"),
        (GAPPY, {"groups": KNOWN[:, 0]}, "none are left"),
        (ROWS, {"groups": "g"}, "must be a DataFrame"),
        (pd.DataFrame(ROWS, columns=["a", "b"]), {"covariates": ["c"]}, "no column of the data is named 'c'"),
        (pd.DataFrame(ROWS), {"groups": pd.Series(LABELS)[::-1]}, "another index"),
        (ROWS, {"covariates": GAPPY}, "'z0' is nan at row 0"),
        (ROWS, {"covariates": np.array(list("ab") * 6)}, "Categories go in groups"),
        (ROWS, {"groups": LABELS, "assume_centered": True}, "cannot depend on groups"),
        (ROWS[None], {"groups": LABELS}, "not a batch"),
        (fc.Scatter(P, 5), {"weights": LABELS}, "a Scatter has no rows"),
        (GAPPY, {"weights": np.full(12, 1.5)}, "must be a whole number"),
        (ROWS, {"weights": np.full(12, 1.5), "likelihood": "student"}, "must be a whole number"),
        (np.tile(GAPPY, (50, 1)), {"groups": np.arange(600) // 2}, "may number 256"),
        (P, {}, r"Scatter\(\(n - 1\) \* matrix, n - 1\)"),
        (P, {"likelihood": "student"}, "look like a covariance"),
        (P, {"weights": [1, 1]}, "look like a covariance"),
        (np.corrcoef(random_rows(5, 9).T).round(2), {}, "look like a covariance"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fc.fit(data, **options)


def test_square_rows_can_still_be_fitted():
    assert fc.conjugate(fc.Scatter.from_data(P), PRIOR).n == fc.conjugate(P[::-1], PRIOR).n == 2


def test_unlike_parts_do_not_merge():
    grouped = fc.Scatter.from_data(ROWS, groups=LABELS)
    for other in fc.Scatter.from_data(ROWS), fc.Scatter.from_data(ROWS, groups=LABELS, covariates=KNOWN):
        with pytest.raises(ValueError, match="cannot merge"):
            grouped + other
