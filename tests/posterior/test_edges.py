"""`edges`, against least squares and on sparse truths. scripts/false_discoveries.py has the long checks."""

import numpy as np
import pytest
from helpers import Z
from scipy import linalg, signal, stats

import fastcov as fc
from fastcov._likelihoods.gaussian import likelihood_of, summarise
from fastcov._likelihoods.independence import partials_of
from fastcov._likelihoods.pair_scores import pair_scores
from fastcov.posterior.discoveries import q_values


def chain(n, d, rng, rho=0.5):
    return rng.normal(size=(n, d)) @ np.linalg.cholesky(rho ** linalg.toeplitz(range(d))).T


def scores_of(rows):
    return pair_scores(likelihood_of(summarise(rows, False)).observed, 1.0)


def is_link(d):
    return linalg.toeplitz(range(d))[np.triu_indices(d, 1)] == 1


def test_with_many_gaussian_rows_a_score_is_that_of_a_regression_s_t_test():
    rows = chain(40, 5, np.random.default_rng(0))
    design = np.c_[rows[:, 1:], np.ones(40)]
    slopes, (squares,), *_ = np.linalg.lstsq(design, rows[:, 0])
    t = slopes / np.sqrt(squares / 35 * np.linalg.inv(design.T @ design).diagonal())
    np.testing.assert_allclose(scores_of(rows).scores[:4], stats.norm.ppf(stats.t.cdf(t[:4], 35)))


def test_with_few_rows_a_column_s_predictors_are_those_of_forward_selection():
    rows = chain(31, 40, np.random.default_rng(0))
    rows, chosen = (rows - rows.mean(0)) / rows.std(0), []
    filters = partials_of(np.corrcoef(rows.T), 30).filters
    for _ in range(np.count_nonzero(filters[0]) - 1):
        fits = {
            k: np.linalg.lstsq(rows[:, [*chosen, k]], rows[:, 0]) for k in range(1, 40) if k not in chosen
        }
        chosen.append(best := min(fits, key=lambda k: fits[k][1]))
    np.testing.assert_allclose(-filters[0, chosen], fits[best][0])


def one_outlier(rows, rng):
    return rows * np.where(np.arange(len(rows)) == 9, 8, 1)[:, None]


SPOILERS = {
    "gaussian": lambda rows, rng: rows,
    "heavy tails": lambda rows, rng: rows / np.sqrt(rng.chisquare(5, (len(rows), 1))),
    "one outlier": one_outlier,
    "time order": lambda rows, rng: signal.lfilter([1], [1, -0.7], rows, 0),
    "gaps": lambda rows, rng: np.where(rng.random(rows.shape) < 0.1, np.nan, rows),
    "a rare column": lambda rows, rng: np.where(
        np.outer(np.arange(len(rows)) > 60, np.arange(12) == 5), np.nan, rows
    ),
}


@pytest.mark.parametrize(("name", "n", "d"), [*((name, 300, 12) for name in SPOILERS), ("gaussian", 40, 50)])
def test_few_listed_edges_are_false_and_most_are_found(name, n, d):
    rng, shares, found = np.random.default_rng(0), [], []
    for _ in range(40 if n > d else 10):
        scores, hints, _ = scores_of(SPOILERS[name](chain(n, d, rng, 0.5 if n > d else 0.75), rng))
        is_listed = q_values(scores, hints) <= 0.05
        shares.append((is_listed & ~is_link(d)).sum() / max(1, is_listed.sum()))
        found.append(is_listed[is_link(d)].mean())
    assert np.mean(shares) < 0.05 + Z * stats.sem(shares)
    assert np.mean(found) > 0.5


def test_it_finds_more_than_benjamini_and_hochberg_and_nothing_in_noise():
    rng, gains, alarms = np.random.default_rng(0), [], []
    for _ in range(40):
        scores, hints, _ = scores_of(chain(90, 20, rng, 0.35))
        plain = stats.false_discovery_control(2 * stats.norm.sf(abs(scores))) <= 0.05
        gains.append(((q_values(scores, hints) <= 0.05) * 1 - plain)[is_link(20)].sum())
    assert np.mean(gains) > 3 * stats.sem(gains)
    alarms = [(q_values(*rng.normal(size=(2, 45))) <= 0.05).any() for _ in range(300)]
    assert stats.binomtest(int(sum(alarms)), 300, 0.05, "greater").pvalue > 1e-3


def test_the_table_is_the_same_for_any_prior_units_or_order_of_columns():
    pytest.importorskip("pandas")
    rows, order = chain(400, 3, np.random.default_rng(1)), [2, 0, 1]
    post = fc.conjugate(fc.Scatter.from_data(rows, names=["a", "b", "<c>"]), fc.Jeffreys())
    edges = post.edges()
    assert edges.adjacency.tolist() == (linalg.toeplitz(range(3)) == 1).tolist()
    other = fc.conjugate(rows[:, order] * [1e100, 1, 1e-100], fc.InverseWishart(1e4, np.eye(3))).edges()
    np.testing.assert_array_equal(other.adjacency, edges.adjacency[np.ix_(order, order)])
    np.testing.assert_allclose(other.q_values, edges.q_values, 1e-6)
    table = edges.to_pandas().set_index(["source", "target"])
    truths = post.mean("partial_correlation"), *post.interval(of="partial_correlation")
    assert table.loc["b", "<c>"].tolist()[:3] == [truth[1, 2] for truth in truths]
    assert "2 of 3 pairs" in str(edges)
    assert "b, &lt;c&gt;" in edges._repr_html_()
    assert "1 more" in edges.to_string(1)


@pytest.mark.parametrize(("n", "d"), [(0, 3), (1, 3), (3, 3), (4, 2), (5, 9), (30, 1)])
def test_too_little_data_has_no_edges(n, d):
    rows = np.random.default_rng(0).normal(size=(n, d))
    edges = fc.conjugate(rows, fc.InverseWishart(d + 2, np.eye(d))).edges(0.001)
    assert len(edges) == 0
    assert edges.adjacency.shape == (d, d)
    assert ": 0 of" in str(edges)


def test_a_constant_column_has_no_edge_and_a_copy_has_one():
    rows = chain(200, 3, np.random.default_rng(0))
    edges = fc.conjugate(np.c_[rows, rows[:, 2], np.ones(200)], fc.InverseWishart(7, np.eye(5))).edges()
    assert edges.pairs.tolist() == [[2, 3], [0, 1]]


def test_groups_are_taken_out_before_the_tests():
    rows, groups = chain(600, 3, np.random.default_rng(1)), np.arange(600) % 3
    within = fc.Scatter.from_data(rows + np.outer(groups, [9, 0, 9]), groups=groups)
    edges = fc.conjugate(within, fc.Jeffreys()).edges()
    assert sorted(edges.pairs.tolist()) == [[0, 1], [1, 2]]
    assert "allow for" not in str(edges)


def test_bad_arguments_are_refused():
    rows = chain(20, 2, np.random.default_rng(0))
    for fdr in 0, 5, np.nan:
        with pytest.raises(ValueError, match="fdr"):
            fc.conjugate(rows, fc.Jeffreys()).edges(fdr)
    with pytest.raises(ValueError, match="not a batch"):
        fc.conjugate(rows[None], fc.Jeffreys()).edges()
