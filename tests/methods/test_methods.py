"""What holds for every method and every kind of posterior."""

import pickle

import numpy as np
import pytest
from helpers import QUANTITIES, P, assert_mean, assert_within_error, random_rows
from numpy.testing import assert_allclose, assert_array_equal

import fastcov as fc

METHODS = {
    "fit": lambda data, **options: fc.fit(data, rng=0, **options),
    "gibbs": lambda data, **options: fc.gibbs(data, rng=0, **options),
    "jeffreys": lambda data, **options: fc.conjugate(data, fc.Jeffreys(), **options),
    "importance": lambda data, **options: fc.importance(data, fc.HuangWand(), draws=5000, rng=0, **options),
    "empirical_bayes": fc.empirical_bayes,
}
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
every_method_but_the_default = pytest.mark.parametrize("method", [*METHODS.values()][1:], ids=[*METHODS][1:])
X = random_rows(40, 3)


@every_method
@pytest.mark.parametrize("factors", [(1e150, 1, 1), (1, 1e-150, 1), (1e150, 1e-150, 1e150), (7, 1, 1)])
def test_the_units_of_a_column_change_only_its_entries(method, factors):
    plain, scaled, c = method(X), method(X * factors), np.array(factors, float)
    units = {"covariance": np.outer(c, c), "precision": np.outer(1 / c, 1 / c), "sd": c}
    for of in QUANTITIES:
        ours = np.array([scaled.mean(of), scaled.std(of), *scaled.interval(0.9, of)]) / units.get(of, 1)
        assert_allclose(ours, [plain.mean(of), plain.std(of), *plain.interval(0.9, of)], rtol=1e-5, atol=1e-7)
    assert_allclose(fc.mle(X * factors) / units["covariance"], fc.mle(X), rtol=1e-12)
    assert np.isfinite(scaled.predict(5, rng=0)).all()


def test_units_shift_the_evidence_by_their_jacobian():
    for method in METHODS["importance"], METHODS["empirical_bayes"]:
        shift = method(X * [1e150, 1e150, 1]).log_evidence - method(X).log_evidence
        assert shift == pytest.approx(-39 * 2 * np.log(1e150), abs=1e-6)


@every_method
def test_the_mean_is_unknown_by_default(method):
    assert_allclose(method(X + 100).mean(), method(X).mean(), rtol=1e-5)
    assert_allclose(method(X).location, X.mean(0))
    assert (method(X, assume_centered=True).mean().diagonal() > X.mean(0) ** 2).all()


@every_method_but_the_default
def test_a_constant_column_is_named(method):
    with pytest.raises(ValueError, match=r"column 1 \('flat'\) of the data is constant.*conjugate"):
        method(fc.Scatter.from_data(np.where([1, 0, 1], X, 0.1), names=["a", "flat", "b"]))


@every_method_but_the_default
@pytest.mark.parametrize("seed", range(8))  # a Cholesky factorisation succeeds for some of these
def test_collinear_columns_are_named(method, seed):
    rows = random_rows(60, 3, seed)
    for extra, named in (rows[:, 1], "1, 3"), (0.3 * rows[:, 0] - 7 * rows[:, 2] + 1, "0, 2, 3"):
        with pytest.raises(ValueError, match=f"columns {named} of the data are collinear.*conjugate"):
            method(np.column_stack([rows, extra]))


def test_the_advice_in_those_errors_works():
    degenerate = np.column_stack([X, X[:, 0], np.full(40, 0.1)])
    assert np.isfinite(fc.conjugate(degenerate, fc.InverseWishart(7, np.eye(5))).interval()).all()
    wide = random_rows(4, 4)
    for prior in fc.Jeffreys(), fc.IndependenceJeffreys():
        with pytest.raises(
            ValueError, match=r"too few rows.*n > 4 for d = 4.*fit\(data\) or empirical_bayes"
        ):
            fc.conjugate(wide, prior)
        assert fc.conjugate(wide, prior, assume_centered=True).distribution.df >= 4
    for method in METHODS["fit"], fc.empirical_bayes:
        assert np.linalg.eigvalsh(method(wide).mean())[0] > 0


def test_copies_among_many_columns_are_found():
    wide = random_rows(12, 14)
    with pytest.raises(ValueError, match="columns 0, 14, 15, 16, 17 of the data are collinear"):
        fc.gibbs(np.column_stack([wide, *[wide[:, 0]] * 4]))


@every_method
def test_too_few_rows_are_refused(method):
    for n in 0, 1:
        with pytest.raises(ValueError, match="too few rows"):
            method(X[:n])


@every_method
@pytest.mark.parametrize("d", [1, 3])
def test_the_shared_interface(method, d):
    frame = fc.Scatter.from_data(X[:, :d], names=["<b>a</b>", "b", "c"][:d])
    post = method(frame, **({"df": 4} if method is fc.empirical_bayes and d == 1 else {}))
    assert (post.names, post.n, post.dim) == (frame.names, 40, d)
    assert post.rvs((2, 5), rng=0).shape == (2, 5, d, d)
    assert (post.rvs().shape, post.rvs(0).shape, post.predict().shape) == ((d, d), (0, d, d), (d,))
    error, mean = post.std() / np.sqrt(2000), post.mean()
    if method is fc.empirical_bayes:  # its estimate takes the fitted prior as known, and its draws do not
        mean = post.rvs(100_000, rng=1).mean(0)
        assert (np.abs(mean - post.mean()) < post.std() / 2).all()
    assert_within_error(post.rvs(20_000, rng=0).mean(0), mean, error)
    options = {"draws": 5000, "rng": 0} if isinstance(post, fc.ExactPosterior) else {}
    assert_within_error(post.expect(lambda x: x[-1], **options), mean[-1], error[-1])
    deviations = post.predict(20_000, rng=0) - post.location
    assert_mean(deviations, 0)
    assert_mean(deviations[:, :, None] * deviations[:, None, :], mean * (1 + 1 / 40))

    summary = post.summary(0.8, of=QUANTITIES)
    row = summary.sections[1].values[d - 1]
    expected = post.mean("precision"), post.std("precision"), *post.interval(0.8, "precision")
    assert_allclose(row, np.array(expected)[:, 0, -1])
    assert "10%" in str(summary)
    assert "&lt;b&gt;a" in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()
    assert str(pickle.loads(pickle.dumps(post)).summary(0.8, of=QUANTITIES)) == str(summary)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda post: post.mean("variance"), "of must be one of 'covariance'"),
        (lambda post: post.interval(95), "level must be below 1"),
        (lambda post: post.interval("correlation"), "did you mean of='correlation'"),
        (lambda post: post.interval(0.99999), "less than one of the"),
        (lambda post: post.expect(lambda x: np.nan), "func returned NaN"),
        (lambda post: post.expect(np.sum, vectorized=True), "a vectorized func must return"),
        (lambda post: post.rvs(10**12), "bytes"),
    ],
)
def test_bad_questions_are_refused(ask, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ask(METHODS["fit"](X))


def test_fit_picks_the_method():
    assert isinstance(fc.fit(X, fc.HuangWand(3, 10)), fc.ChainPosterior)
    post = fc.fit(X, fc.IndependenceJeffreys())
    assert isinstance(post, fc.ExactPosterior)
    assert_allclose(post.mean(), np.cov(X.T) * 39 / 35, rtol=1e-12)
    for prior, message in (
        (fc.InverseWishart(5, P), "prior is for 2 columns"),
        ("jeffreys", "prior must be one of"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            fc.fit(X, prior)


def test_a_summary_shows_the_digits_that_matter():
    text = str(fc.conjugate(fc.Scatter([[1.23456789e-2]], 1e12), fc.Jeffreys()).summary(of="covariance"))
    assert "1.234567" in text.splitlines()[-1].split()[2]
    wide = fc.conjugate(random_rows(40, 20), fc.Jeffreys()).summary(of="correlation")
    assert "110 more" in str(wide)
    assert len(wide.to_string().splitlines()) == 193


BATCH = np.array([random_rows(40, 3, seed) for seed in range(5)])


@pytest.mark.parametrize("name", ["jeffreys", "empirical_bayes", "gibbs", "fit"])
@pytest.mark.parametrize("d", [2, 3])
def test_a_batch_equals_its_items(name, d):
    whole = METHODS[name](BATCH[..., :d])
    assert whole.rvs(7, rng=0).shape == (7, 5, d, d)
    assert whole.predict(7, rng=0).shape == (7, 5, d)
    assert str(whole.summary(of="sd")).count("] x") == 5 * d
    for item, data in enumerate(BATCH[..., :d]):
        alone = METHODS[name](data)
        assert_allclose(whole.location[item], alone.location)
        for of in QUANTITIES:
            error = whole.std(of)[item] * np.sqrt(2 / 3000) if name in ("gibbs", "fit") else 1e-7
            assert_within_error(whole.mean(of)[item], alone.mean(of), error)
            ends = np.array(whole.interval(0.5, of))[:, item]
            assert_within_error(ends, alone.interval(0.5, of), 1.5 * error)


def test_batches_of_scatters_and_priors():
    assert_allclose(fc.mle(np.tile(BATCH, (400, 1, 1)))[-5:], [fc.mle(data) for data in BATCH], rtol=1e-12)
    counts, dfs = np.array([3, 30]), np.array([4.0, 9.0])
    post = fc.conjugate(fc.Scatter([P, 2 * P], counts), fc.InverseWishart(dfs, P))
    for item in 0, 1:
        alone = fc.conjugate(fc.Scatter((1 + item) * P, counts[item]), fc.InverseWishart(dfs[item], P))
        assert_array_equal(post.interval()[0][item], alone.interval()[0])
        assert post.log_evidence[item] == pytest.approx(alone.log_evidence)
    assert fc.conjugate(X[:, :2], fc.InverseWishart(dfs, P)).mean().shape == (2, 2, 2)


@pytest.mark.parametrize("name", ["jeffreys", "empirical_bayes", "gibbs", "fit"])
def test_a_bad_item_is_named_by_its_index(name):
    for column in BATCH[3, :, 0], 5.0:
        data = BATCH.copy()
        data[3, :, 1] = column
        with pytest.raises(ValueError, match=r"\(batch item 3\)"):
            METHODS[name](data)


def test_one_short_item_blanks_only_its_own_moments():
    post = fc.conjugate(fc.Scatter([P, P], [50, 2]), fc.IndependenceJeffreys())
    assert np.isnan(post.summary(of="sd").sections[0].values[..., 0]).tolist() == [
        [False, False],
        [True, True],
    ]


def test_a_prior_that_is_lost_in_rounding_is_refused():
    for data, prior in [
        (1e9 * random_rows(4, 8), fc.InverseWishart(10, np.eye(8))),
        (X + 1e9, fc.NormalInverseWishart(0, 1, 5, np.eye(3))),
    ]:
        with pytest.raises(ValueError, match=r"singular to rounding.*units of the data"):
            fc.conjugate(data, prior)


def test_shares_that_sum_to_one_are_collinear_however_few():
    for prior in fc.HuangWand(), fc.LKJ():
        with pytest.raises(ValueError, match="collinear"):
            fc.fit(np.random.default_rng(0).dirichlet(np.ones(5), 8), prior)


def test_the_precision_may_have_no_moments():
    for prior in None, fc.HuangWand():
        with pytest.raises(ValueError, match="variance of the precision exists only with more rows"):
            fc.fit([[0, 1], [1, 3]], prior, rng=0).std("precision")


def test_a_prior_scale_far_below_the_data_is_still_checked():
    assert np.isfinite(fc.gibbs(X * 1e90, fc.HuangWand(2, 1), rng=0).mcse).all()
