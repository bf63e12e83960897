"""Intervals on rows with heavy tails, outliers or an order. scripts/coverage_on_real_rows.py goes further."""

import pickle
import tracemalloc

import dask.array
import numpy as np
import pytest
from helpers import P, assert_within_error, random_rows
from scipy import signal, stats

import fastcov as fc
from fastcov._data.scatter import sketch_in
from fastcov._data.sketch import FULL, sketch_of
from fastcov._likelihoods.order import order_of

ROOT = np.linalg.cholesky(P).T


def laplace(n, seed=0):
    """Kurtosis 6 in the first column, so its variance has 2.5 times the Gaussian sampling variance."""
    return np.random.default_rng(seed).laplace(size=(n, 2)) / np.sqrt(2) @ ROOT


def autoregressive(n, rho, seed=0):
    shocks = np.random.default_rng(seed).normal(size=(n + 100, 2))
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks, 0)[100:] @ ROOT


def robust(data, **options):
    return fc.fit(data, fc.Jeffreys(), likelihood="robust", rng=1, **options)


def sandwich(rows):
    """The standard error of the first variance, from the fourth moment."""
    values = rows[~np.isnan(rows[:, 0]), 0]
    return np.square(values - values.mean()).std() / np.sqrt(len(values))


def notes(posterior):
    return " ".join(posterior.summary(of="sd").notes)


def test_the_default_is_robust_unless_a_prior_is_named():
    rows = laplace(400)
    default, named = fc.fit(rows, rng=1), fc.fit(rows, fc.FactorShrinkage(), rng=1)
    assert isinstance(default, fc.RobustPosterior)
    assert not isinstance(named, fc.RobustPosterior)
    np.testing.assert_array_equal(named.draws, fc.fit(rows, likelihood="gaussian", rng=1).draws)
    assert_within_error(default.mean(), named.mean(), named.mcse)
    assert default.std()[0, 0] > 1.3 * named.std()[0, 0]
    assert default.rvs(4000, rng=1)[:, 0, 0].std() == pytest.approx(default.std()[0, 0], rel=0.1)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(default)).std(), default.std())
    assert "not Gaussian" in notes(named)
    assert not notes(default)


@pytest.mark.parametrize("prior", [None, fc.HuangWand(), fc.LKJ(), fc.InverseWishart(4, P)], ids=repr)
@pytest.mark.parametrize("has_gaps", [False, True])
def test_the_width_is_that_of_the_fourth_moment(prior, has_gaps):
    rows = laplace(4000)
    rows[: 1500 * has_gaps, 1] = np.nan
    posterior = fc.fit(rows, prior, likelihood="robust", rng=1)
    assert posterior.std()[0, 0] == pytest.approx(sandwich(rows), rel=0.15)
    assert (np.linalg.eigvalsh(posterior.draws) > 0).all()


@pytest.mark.parametrize("kind", ["array", "pieces", "dask", "weights", "batch", "sparse column"])
def test_long_tables_are_judged_from_a_sketch(kind):
    rows = laplace(120_000)
    if kind == "sparse column":
        rows[3000:, 0] = np.nan
    data = {
        "pieces": lambda: sum(map(fc.Scatter.from_data, np.array_split(rows, 13))),
        "dask": lambda: dask.array.from_array(rows, (25_000, 2)),
        "weights": lambda: fc.Scatter.from_data(rows.repeat(2, 0), weights=np.tile([1, 0], len(rows))),
        "batch": lambda: np.stack([rows, random_rows(len(rows), 2)]),
    }.get(kind, lambda: rows)()
    posterior = robust(data)
    assert posterior.std().flat[0] == pytest.approx(sandwich(rows), rel=0.2)
    if kind == "batch":
        np.testing.assert_allclose(posterior.widening[1], 1, atol=0.1)


def test_a_weight_counts_as_so_many_rows():
    rows, weights = laplace(1000), np.random.default_rng(0).integers(0, 5, 1000)
    posterior = robust(fc.Scatter.from_data(rows, weights=weights))
    assert posterior.std()[0, 0] == pytest.approx(sandwich(rows.repeat(weights, 0)), rel=0.15)


def test_merged_pieces_take_constant_memory():
    total, piece = 0, fc.Scatter.from_data(laplace(10_000))
    tracemalloc.start()
    for _ in range(100):
        total += piece
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6  # the rows would take 16e6
    assert sketch_in(total).counts.sum() == pytest.approx(total.n, rel=0.01)


@pytest.mark.parametrize(
    ("draw", "least"),
    [(laplace, 0.92), (lambda n, seed: autoregressive(n, 0.8, seed), 0.9)],
    ids=["tails", "time"],
)
def test_coverage(draw, least):
    count = 150
    batch = np.stack([draw(200, seed) for seed in range(count)])

    def covered(posterior):
        low, high = posterior.interval()
        return ((low < P) & (high > P))[:, 0, 0].sum()

    fewest = stats.binom.ppf(1e-3, count, least)
    assert covered(robust(batch)) >= fewest > covered(fc.conjugate(batch, fc.Jeffreys()))


def test_gaussian_rows_pay_little():
    batch = np.stack([random_rows(100, 3, seed) for seed in range(30)])
    ratios = robust(batch).std() / fc.conjugate(batch, fc.Jeffreys()).std()
    assert 0.97 < ratios.mean() < 1.05


def test_units_and_fewer_rows_than_columns():
    rows, units = np.random.default_rng(0).standard_t(4, (10, 12)), np.geomspace(1e-100, 1e100, 12)
    plain, scaled = (fc.fit(each, rng=1).interval(0.5, "sd") for each in (rows, rows * units))
    np.testing.assert_allclose(scaled / units, plain, rtol=0.05)


def test_predictions_keep_the_tails_and_the_skew():
    rows = np.random.default_rng(0).exponential(size=(3000, 2)) @ ROOT
    new = robust(rows).predict(100_000, rng=1)
    np.testing.assert_allclose(np.cov(new.T), np.cov(rows.T), rtol=0.07)
    assert stats.skew(new[:, 0]) == pytest.approx(stats.skew(rows[:, 0]), rel=0.15)
    assert stats.kurtosis(new[:, 0]) == pytest.approx(stats.kurtosis(rows[:, 0]), rel=0.3)


def test_time_order_is_allowed_for_unless_it_is_denied():
    rows = autoregressive(5000, 0.8)
    found, denied = robust(rows), robust(rows, ordered=False)
    assert (found.ordered, denied.ordered) == (True, False)
    errors = robust(np.stack([autoregressive(5000, 0.8, seed) for seed in range(8)])).std()[:, 0, 0]
    assert errors.mean() == pytest.approx(P[0, 0] * np.sqrt(2 / 5000 * 1.64 / 0.36), rel=0.1)  # Bartlett's
    assert denied.widening.max() < 1.1
    assert "allow for time order" in notes(found)
    assert "not independent" in notes(fc.conjugate(rows, fc.Jeffreys()))
    assert robust(random_rows(100, 2), ordered=True).ordered


@pytest.mark.parametrize("n", [40, 500, 50_000])
def test_sorting_is_not_time(n):
    for seed in range(5):
        rows = random_rows(n, 4, seed)
        for table in rows, rows.round(0):
            assert order_of(sketch_of(table, None, FULL).item(0), None).kind == "none"
            table = table[table[:, seed % 4].argsort(kind="stable")[:: (-1) ** seed]]
            assert order_of(sketch_of(table, None, FULL).item(0), None).kind == "sorted"
    assert robust(rows[rows[:, 1].argsort()]).widening.mean() < 1.2


@pytest.mark.parametrize("ignored", [0, 50_000])
def test_a_long_series_is_widened_as_a_short_one_is(ignored):
    rows = autoregressive(100_000, 0.5)
    posterior = robust(rows, weights=np.arange(len(rows)) >= ignored if ignored else None)
    np.testing.assert_allclose(posterior.widening, np.sqrt(1.25 / 0.75), rtol=0.15)


def test_a_column_that_grows_with_time_is_no_sort_key():
    rng = np.random.default_rng(0)
    population, rates = rng.exponential(size=300).cumsum(), rng.normal(size=(300, 3)).cumsum(0)
    with pytest.warns(fc.TrendWarning):
        assert robust(np.column_stack([population, rates])).ordered


def test_a_table_of_frequencies_is_its_rows():
    rows, counts = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [9700, 140, 140, 20]
    assert robust(rows, weights=counts).std()[0, 0] == pytest.approx(
        sandwich(rows.repeat(counts, 0) * 1.0), rel=0.2
    )


def test_rows_that_take_turns_are_not_time():
    rows = random_rows(400, 2) + 3 * (np.arange(400) % 2)[:, None]
    assert robust(rows).widening.max() < 1.1
    assert robust(autoregressive(400, -0.7)).ordered


def test_prices_have_no_stable_covariance():
    with pytest.warns(fc.TrendWarning, match="no stable covariance"):
        posterior = robust(100 + laplace(500).cumsum(0))
    assert "no stable covariance" in notes(posterior)


@pytest.mark.parametrize(("n", "factor"), [(150, 10), (100_000, 1000)])
def test_every_summary_names_a_misplaced_point(n, factor):
    rows = random_rows(n, 3)
    assert not notes(robust(rows)) + notes(fc.conjugate(rows, fc.Jeffreys()))
    rows[n - 33, 2] = 5 * factor
    for posterior in robust(rows), fc.conjugate(rows, fc.Jeffreys()), fc.empirical_bayes(rows):
        assert f"row {n - 33}, with {5 * factor}," in notes(posterior)


def test_a_bare_scatter_is_gaussian_and_says_so():
    posterior = fc.fit(
        fc.Scatter(20 * P, 20) + fc.Scatter.from_data(laplace(30), assume_centered=True), rng=1
    )
    assert not isinstance(posterior, fc.RobustPosterior)
    assert "no rows to check" in notes(posterior)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (laplace(20), {"likelihood": "normal"}, "likelihood must be one of"),
        (laplace(20), {"ordered": "yes"}, "ordered must be"),
        (laplace(20), {"ordered": True, "prior": fc.LKJ()}, 'needs likelihood="robust"'),
        (fc.Scatter(P, 5), {"ordered": True}, "needs the rows"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fc.fit(data, **options)
