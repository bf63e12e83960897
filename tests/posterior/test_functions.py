"""`of=` as a function, and differences of posteriors."""

import numba
import numpy as np
import pytest
from helpers import P, assert_within_error, derived, random_rows
from scipy import stats

import fastcov as fc
from fastcov.posterior import estimates

W = np.array([0.7, -0.4])
PRIOR = fc.InverseWishart(4, P)
ROWS, OTHER_ROWS = random_rows(30, 2), random_rows(20, 2, seed=1)
TAILS = np.array([0.025, 0.975])


def variance(matrix):
    return W @ matrix @ W


@numba.njit
def compiled_variance(matrix):
    return 0.49 * matrix[0, 0] - 0.56 * matrix[0, 1] + 0.16 * matrix[1, 1]


def law_of_variance(rows):
    """Under PRIOR, with a flat prior on the mean."""
    scale = P + np.cov(rows.T) * (len(rows) - 1)
    return stats.invgamma((4 + len(rows) - 2) / 2, scale=W @ scale @ W / 2)


def assert_tails(probabilities, count):
    assert_within_error(probabilities, TAILS, np.sqrt(TAILS.prod() / count))


def exact(rows):
    return fc.conjugate(rows, PRIOR), 40_000


def weighted(rows):
    post = fc.importance(rows, PRIOR, proposal="prior", draws=100_000, rng=0)
    return post, post.ess


@pytest.mark.parametrize("method", [exact, weighted])
def test_a_quadratic_form_has_its_inverse_gamma(method):
    (post, count), law = method(ROWS), law_of_variance(ROWS)
    assert_tails(law.cdf(ends := post.interval(of=compiled_variance)), count)
    assert_within_error(mean := post.mean(compiled_variance), law.mean(), law.std() / np.sqrt(count))
    error = law.std() * np.sqrt((law.stats("k") + 2) / 4 / count)
    assert_within_error(std := post.std(compiled_variance), law.std(), error)
    assert {type(each) for each in (mean, std, *ends)} == {float}
    (section,) = post.summary(of=variance).sections
    np.testing.assert_allclose(section.values, [[mean, std, *ends]])


def test_a_compiled_function_is_not_called_from_python_at_every_draw(monkeypatch):
    from fastcov._integration import functions

    sizes, evaluate = [], functions.evaluate
    monkeypatch.setattr(functions, "evaluate", lambda *given: sizes.append(len(given[2])) or evaluate(*given))
    exact(ROWS)[0].interval(of=compiled_variance)
    assert 0 < sum(sizes) < 10


def test_an_array_keeps_its_shape_in_a_batch_and_over_several_passes(monkeypatch):
    post = fc.gibbs(np.stack([ROWS, 1e100 * ROWS[::-1]]), fc.HuangWand(), draws=300, rng=0)
    monkeypatch.setattr(estimates, "_FLOATS_IN_PASS", 1)
    np.testing.assert_allclose(post.interval(of=np.array), post.interval())
    np.testing.assert_allclose(post.std(np.array)[1] / 1e200, (post.draws[1] / 1e200).std((0, 1)))
    np.testing.assert_allclose(
        post.mean(lambda x: x[0] ** 2 if x[0, 0] < 1e9 else x[0])[1], post.draws[1, ..., 0, :].mean((0, 1))
    )


def test_the_summary_labels_a_function_s_values():
    pd = pytest.importorskip("pandas")
    post = fc.gibbs(ROWS, fc.HuangWand(), draws=300, rng=0)
    table = post.summary(of=["sd", variance, np.diag, lambda x: pd.Series(x[0], ["u", "v"])]).to_pandas()
    assert [index[:2] for index in table.index][2:] == [
        ("variance", "value"), ("diag", "[0]"), ("diag", "[1]"), ("function", "u"), ("function", "v"),
    ]  # fmt: skip


def test_a_moment_that_does_not_exist_is_refused_and_a_bounded_one_is_not():
    post = fc.conjugate(ROWS[:2], fc.InverseWishart(2, P))  # a variance is 1 / chi2(2)
    with pytest.raises(ValueError, match="too heavy for a mean"):
        post.mean(compiled_variance)
    assert np.isnan(post.summary(of=compiled_variance).sections[0].values).tolist() == [
        [True, True, False, False]
    ]
    assert_within_error(
        post.mean(lambda x: x[0, 1] / (x[0, 0] * x[1, 1]) ** 0.5), post.mean("correlation")[0, 1], 1 / 200
    )
    assert 0 < post.std(lambda x: x[0, 1] > 0) <= 0.5


@pytest.mark.parametrize(
    ("func", "message"),
    [(lambda x: np.nan, "NaN"), (lambda x: np.inf, "inf"), (lambda x: "a", "real numbers")],
)
def test_a_bad_function_is_refused(func, message):
    with pytest.raises((ValueError, TypeError), match=message):
        exact(ROWS)[0].interval(of=func)


@pytest.mark.parametrize("method", [exact, weighted])
def test_a_difference_has_the_law_of_two_independent_inverse_gammas(method):
    (a, count), (b, _) = method(ROWS), exact(OTHER_ROWS)
    change, first, second = fc.difference(a, b), law_of_variance(ROWS), law_of_variance(OTHER_ROWS)
    nodes = second.ppf((np.arange(4000) + 0.5) / 4000)
    ends = change.interval(of=compiled_variance)
    assert_tails([first.cdf(end + nodes).mean() for end in ends], count)
    mean, std = change.mean(compiled_variance), change.std(compiled_variance)
    assert_within_error(mean, first.mean() - second.mean(), std / np.sqrt(count))
    assert_within_error(std, np.hypot(first.std(), second.std()), 2 * std / np.sqrt(count))
    np.testing.assert_allclose(change.summary(of=compiled_variance).sections[0].values, [[mean, std, *ends]])


@pytest.mark.parametrize("of", ["correlation", "sd", "precision"])
def test_equal_seeds_do_not_narrow_a_difference(of):
    a, b = (fc.gibbs(rows, fc.HuangWand(), rng=0) for rows in (ROWS, ROWS * 1.01))
    first, second = (derived(post.draws.reshape(-1, 2, 2), of) for post in (a, b))
    assert (first - second).std() < 0.05 * first.std()
    index = (1,) if of == "sd" else (0, 1)
    pairs = np.subtract.outer(first[::2, *index], second[1::2, *index])
    assert_tails([(pairs < end[index]).mean() for end in fc.difference(a, b).interval(of=of)], 2000)


def test_a_difference_takes_a_batch_and_has_zeros_where_both_are_one():
    batch, one = fc.conjugate(np.stack([ROWS, 3 * ROWS]), PRIOR), exact(ROWS)[0]
    change = fc.difference(batch, one)
    assert (change.interval(of="sd")[0] > 0).tolist() == [[False, False], [True, True]]
    for result in change.mean("correlation"), change.std("correlation"), *change.interval(of="correlation"):
        assert not result.diagonal(0, 1, 2).any()
    assert "2 of 4 intervals exclude zero" in str(change.summary(of="sd"))


def test_unlike_posteriors_are_refused():
    a, b = (fc.conjugate(fc.Scatter.from_data(ROWS, names=list(names)), PRIOR) for names in ("uv", "vu"))
    for other, message in (
        (b, "their order"),
        (P, "b must be a posterior"),
        (fc.conjugate(ROWS[:, :1], fc.Jeffreys()), "same columns"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            fc.difference(a, other)
