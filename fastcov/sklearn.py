"""A scikit-learn covariance estimator.

Parameters
----------
X, X_test : array_like of shape (n, d), or DataFrame
    One row for each observation.
y : None
    Ignored.
sample_weight : array_like of shape (n,), optional
    How many times each row counts, as `weights` in `fastcov.fit`.
"""

from typing import Any, Self

import numpy as np

from . import fit
from ._data.scatter import Scatter
from ._extras import require
from ._linalg import inverse
from ._methods.fit import LikelihoodName
from ._models.base import Prior
from .distributions import InverseWishart
from .posterior import Posterior, SingularPosterior

require("sklearn", "sklearn")

from sklearn.covariance import EmpiricalCovariance, empirical_covariance, log_likelihood  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402


class BayesianCovariance(EmpiricalCovariance):
    """`fastcov.fit` as a covariance estimator, with the methods of `sklearn.covariance.EmpiricalCovariance`.

    Parameters
    ----------
    prior : optional
        Any prior that `fastcov.fit` takes; by default `fastcov.FactorShrinkage`.
    likelihood, ordered : optional
        As for `fastcov.fit`: by default the intervals allow for the rows' tails and order, unless a prior is
        named.
    store_precision : bool
        Whether to keep `precision_`.
    assume_centered : bool
        Whether the mean is known to be zero.
    random_state : int, RandomState or None
        The seed of the sampler.

    Attributes
    ----------
    covariance_ : ndarray, shape (d, d)
        The posterior mean.
    precision_ : ndarray, shape (d, d)
        Its inverse, as in scikit-learn's estimators. That is not the posterior mean of the precision.
        Constant and redundant columns get zeros.
    location_ : ndarray, shape (d,)
        The estimate of the mean.
    posterior_ : fastcov.Posterior
        For intervals, draws and diagnostics.
    """

    def __init__(
        self,
        prior: Prior | InverseWishart | None = None,
        *,
        likelihood: LikelihoodName | None = None,
        ordered: bool | None = None,
        store_precision: bool = True,
        assume_centered: bool = False,
        random_state: Any = None,
    ) -> None:
        super().__init__(store_precision=store_precision, assume_centered=assume_centered)
        self.prior = prior
        self.likelihood = likelihood
        self.ordered = ordered
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to rows, which may have missing cells, and return the estimator. Raises as `fastcov.fit`."""
        fewest = 1 if self.assume_centered else 2
        rows = validate_data(
            self, X, dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=fewest
        )
        if sample_weight is not None and not np.asarray(sample_weight).any():
            raise ValueError("every sample_weight is zero, so there are no rows to fit")
        seed = check_random_state(self.random_state).randint(2**31, size=4)
        data = X if _has_declared_types(X) else rows
        self.posterior_ = fit(
            data,
            self.prior,
            likelihood=self.likelihood,
            ordered=self.ordered,
            weights=sample_weight,
            assume_centered=self.assume_centered,
            rng=seed,
        )
        self.location_, self.covariance_ = self.posterior_.location, self.posterior_.mean()
        self.precision_ = _precision(self.posterior_, self.covariance_) if self.store_precision else None
        return self

    def score(self, X_test: Any, y: Any = None) -> float:
        """The mean Gaussian log density of complete rows, in the columns that are not redundant."""
        check_is_fitted(self)
        rows = validate_data(self, _checked(X_test), reset=False) - self.location_
        kept = self.posterior_.kept if isinstance(self.posterior_, SingularPosterior) else np.s_[:]
        scatter = empirical_covariance(rows[:, kept], assume_centered=True)
        return log_likelihood(scatter, inverse(self.covariance_[kept][:, kept]))

    def mahalanobis(self, X: Any) -> np.ndarray:
        """The squared distance of each complete row from `location_`, of shape (n,)."""
        return super().mahalanobis(_checked(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _precision(posterior: Posterior, covariance: np.ndarray) -> np.ndarray:
    if not isinstance(posterior, SingularPosterior):
        return inverse(covariance)
    precision, kept = np.zeros(covariance.shape), np.ix_(posterior.kept, posterior.kept)
    precision[kept] = inverse(covariance[kept])
    return precision


def _has_declared_types(X: Any) -> bool:
    """Or a mask. scikit-learn's conversion would drop it, and turn dates into numbers."""
    return hasattr(type(X), "columns") or np.ma.isMaskedArray(X)


def _checked(X: Any) -> Any:
    if _has_declared_types(X):
        Scatter.from_data(X)
    return X
