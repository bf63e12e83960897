"""The prior that contributing.md adds in one file works everywhere, with no other change."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_within_error, random_rows
from scipy import special

import fastcov as fc
from fastcov._models.base import Prior


@pytest.fixture(scope="module")
def prior(tmp_path_factory):
    page = (Path(__file__).parents[2] / "docs" / "contributing.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    (path := tmp_path_factory.mktemp("models") / "matrix_f.py").write_text(code, encoding="utf-8")
    return runpy.run_path(str(path))["MatrixF"](9, 6)


def weighted_prior_draws(prior, X):
    """The posterior mean and its error, for a known mean of zero and gaps in the first column only."""
    draws, is_whole = prior.rvs(200_000, dim=2, rng=np.random.default_rng(0)), ~np.isnan(X[:, 0])
    whole, alone = X[is_whole], X[~is_whole, 1]
    misfit = len(whole) * np.linalg.slogdet(draws)[1] + (np.linalg.inv(draws) * (whole.T @ whole)).sum((1, 2))
    misfit += len(alone) * np.log(draws[:, 1, 1]) + alone @ alone / draws[:, 1, 1]
    weights = special.softmax(-misfit / 2)[:, None, None]
    mean = (weights * draws).sum(0)
    return mean, np.sqrt((weights**2 * (draws - mean) ** 2).sum(0))


@pytest.mark.parametrize(
    ("method", "options", "gaps"),
    [(fc.fit, {}, 0), (fc.fit, {}, 3), (fc.importance, {}, 0), (fc.importance, {"proposal": "prior"}, 0)],
)
def test_it_is_sampled_rightly(prior, method, options, gaps):
    X = (random_rows(9, 2) - [3, 4]) / 1.5
    X[:gaps, 0] = np.nan
    post, (mean, error) = (
        method(X, prior, assume_centered=True, rng=0, **options),
        weighted_prior_draws(prior, X),
    )
    assert "MatrixF prior" in repr(post)
    assert_within_error(post.mean(), mean, np.hypot(post.mcse, error))


def test_importance_asks_for_complete_rows_as_under_any_prior(prior):
    with pytest.raises(ValueError, match=r"missing value .* use fit\(data\)"):
        fc.importance([[1, 2], [np.nan, 1], [0, 3]], prior)


def test_a_prior_of_no_known_kind_is_an_error():
    class Vague(Prior):
        def target(self, likelihood):
            raise NotImplementedError

    with pytest.raises(TypeError, match="the Vague prior has neither a chain step nor a density"):
        fc.fit(random_rows(9, 2), Vague())
