"""The inverse-Wishart distribution."""

import numpy as np

from .._linalg import outer, per_matrix, standardise
from .base import MatrixDistribution
from .parameters import Parameters


class InverseWishart(MatrixDistribution):
    """The inverse-Wishart distribution, and the conjugate prior for a covariance matrix.

    Its density is proportional to ``|x|^-(df + d + 1)/2 exp(-tr(scale x^-1) / 2)``.

    Parameters
    ----------
    df : array_like
        Degrees of freedom: any real number above d - 1.
    scale : array_like, shape (..., d, d)
        Symmetric and positive definite. Its leading axes broadcast with `df`, making a batch.

    Raises
    ------
    ValueError
        If a parameter is outside its range, or a method is asked for a moment that does not exist.
    """

    _is_inverse = True

    def mean(self) -> np.ndarray:
        """The mean, ``scale / (df - d - 1)``, for df > d + 1."""
        self._require_df(1, "mean")
        return mean_of(self._parameters)

    def mode(self) -> np.ndarray:
        """The mode, ``scale / (df + d + 1)``."""
        return self._parameters.scale / per_matrix(self._parameters.df + self.dim + 1)

    def std(self) -> np.ndarray:
        """The standard deviation of each entry, for df > d + 3."""
        self._require_df(3, "variance")
        return std_of(self._parameters)


def mean_of(own: Parameters) -> np.ndarray:
    """Like `std_of`, it is meaningless for those of a batch that lack the moment."""
    return own.scale / per_matrix(own.df - own.dim - 1)


def std_of(own: Parameters) -> np.ndarray:
    roots, correlation = standardise(own.scale)
    return outer(roots) * np.sqrt(entry_variance(per_matrix(own.df - own.dim), correlation**2, 1.0))


def entry_variance(
    excess: np.ndarray, squares: np.ndarray, diagonal_products: np.ndarray | float
) -> np.ndarray:
    """The variance of entry (i, j) from df - d, scale_ij^2 and scale_ii scale_jj."""
    return ((excess + 1) / (excess - 1) * squares + diagonal_products) / excess / (excess - 1) / (excess - 3)
