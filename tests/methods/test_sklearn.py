"""BayesianCovariance among scikit-learn's own tools."""

import numpy as np
import pytest
from helpers import random_rows
from numpy.testing import assert_allclose
from scipy import stats

import fastcov as fc

pytest.importorskip("sklearn")

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from fastcov.sklearn import BayesianCovariance


def test_it_passes_check_estimator():
    results = check_estimator(BayesianCovariance(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


def test_attributes_and_methods():
    X = random_rows(50, 3)
    model = BayesianCovariance(fc.IndependenceJeffreys()).fit(X)
    covariance, deviations = np.cov(X.T) * 49 / 45, X - X.mean(0)
    assert_allclose(model.covariance_, covariance)
    assert_allclose(model.get_precision(), np.linalg.inv(covariance))
    assert_allclose(model.mahalanobis(X), (deviations @ model.precision_ * deviations).sum(1))
    assert model.score(X) == pytest.approx(stats.multivariate_normal(X.mean(0), covariance).logpdf(X).mean())
    assert model.error_norm(covariance) < 1e-20
    assert model.posterior_.n == 50


def test_a_sample_weight_is_so_many_copies():
    X, weights, model = random_rows(20, 2), np.arange(20) % 3, BayesianCovariance(fc.Jeffreys())
    assert_allclose(
        model.fit(X, sample_weight=weights).covariance_, model.fit(X.repeat(weights, 0)).covariance_
    )


def test_it_lets_discriminant_analysis_work_with_few_rows():
    rng, d = np.random.default_rng(0), 20
    labels = np.arange(2024) % 2
    X = (
        rng.normal(size=(labels.size, d))
        + 2 * rng.normal(size=(labels.size, 1))
        + labels[:, None] * np.cos(np.arange(d))
    )
    plain, bayesian = (
        LinearDiscriminantAnalysis("lsqr", covariance_estimator=estimator)
        .fit(X[:24], labels[:24])
        .score(X[24:], labels[24:])
        for estimator in (None, BayesianCovariance(random_state=0))
    )
    assert bayesian > max(0.8, plain + 0.05)


def test_a_grid_search_finds_the_sensible_prior():
    priors = [fc.InverseWishart(50, 1e4 * np.eye(3)), None, fc.LKJ(2, stats.lognorm(0.01, scale=0.05))]
    search = GridSearchCV(BayesianCovariance(random_state=0), {"prior": priors}, cv=3).fit(random_rows(60, 3))
    assert search.best_params_ == {"prior": None}
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


def test_masks_and_dates_are_not_read_as_numbers():
    pl, X = pytest.importorskip("polars"), random_rows(30, 2)
    model = BayesianCovariance(fc.Jeffreys()).fit(X)
    dated = pl.DataFrame({"a": X[:, 0], "on": pl.Series(range(30)).cast(pl.Date)})
    for method in model.score, model.mahalanobis:
        with pytest.raises(ValueError, match="missing value"):
            method(np.ma.array(X, mask=np.eye(30, 2)))
    for method in model.score, model.mahalanobis, model.fit:
        with pytest.raises(ValueError, match="of type Date"):
            method(dated)
