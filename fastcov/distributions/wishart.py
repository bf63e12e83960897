"""The Wishart distribution."""

import numpy as np

from .._linalg import outer, per_matrix, standardise
from .base import MatrixDistribution


class Wishart(MatrixDistribution):
    """The Wishart distribution: that of a scatter matrix, or of the inverse of an inverse-Wishart draw.

    Its density is proportional to ``|x|^(df - d - 1)/2 exp(-tr(scale^-1 x) / 2)``.

    Parameters
    ----------
    df : array_like
        Degrees of freedom: any real number above d - 1.
    scale : array_like, shape (..., d, d)
        Symmetric and positive definite. Its leading axes broadcast with `df`, making a batch.

    Raises
    ------
    ValueError
        If a parameter is outside its range, or `mode` is called where there is none.
    """

    _is_inverse = False

    def mean(self) -> np.ndarray:
        """The mean, ``df * scale``."""
        return self._parameters.scale * per_matrix(self._parameters.df)

    def mode(self) -> np.ndarray:
        """The mode, ``(df - d - 1) * scale``, for df >= d + 1. Below that the density is unbounded."""
        self._require_df(1, "mode", or_equal=True)
        return self._parameters.scale * per_matrix(self._parameters.df - self.dim - 1)

    def std(self) -> np.ndarray:
        """The standard deviation of each entry."""
        roots, correlation = standardise(self._parameters.scale)
        return outer(roots) * np.sqrt(per_matrix(self._parameters.df) * (1 + correlation**2))
