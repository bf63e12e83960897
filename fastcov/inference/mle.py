"""Maximum likelihood."""

import numpy as np

from .. import _checks as checks
from .._linalg import per_matrix
from ..scatter import Data, as_scatter


def mle(data: Data, *, assume_centered: bool = False) -> np.ndarray:
    """The maximum-likelihood estimate S / n, which is singular unless rows outnumber columns.

    Parameters
    ----------
    data : array_like of shape (n, d) or (k, n, d), DataFrame or Scatter
    assume_centered : bool
        Whether the mean is known to be zero.

    Returns
    -------
    ndarray, shape (d, d) or (k, d, d)
    """
    scatter = as_scatter(data, assume_centered)
    if np.any(is_empty := scatter.n == 0):
        raise ValueError(f"the data{checks.batch_item(checks.first_index(is_empty))} have no rows")
    return scatter.matrix / per_matrix(scatter.n)
