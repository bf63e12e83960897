"""Maximum likelihood."""

import itertools

import numpy as np

from .. import _checks as checks
from .._linalg import outer, per_matrix
from ..scatter import Data
from .incomplete import Incomplete
from .likelihood import summarise

_MOST_EM_STEPS = 20_000


def mle(data: Data, *, assume_centered: bool = False) -> np.ndarray:
    """The maximum-likelihood estimate S / n, which is singular unless rows outnumber columns.

    With missing cells it is found by EM, taking them to be missing at random.

    Parameters
    ----------
    data : array_like of shape (n, d) or (k, n, d), DataFrame or Scatter
    assume_centered : bool
        Whether the mean is known to be zero.

    Returns
    -------
    ndarray, shape (d, d) or (k, d, d)
    """
    summary = summarise(data, assume_centered)
    if isinstance(summary, Incomplete):
        return _by_em(summary)
    n, _, _, matrix = summary._moments
    if np.count_nonzero(n) < n.size:
        raise ValueError(f"the data{checks.batch_item(checks.first_index(n == 0))} have no rows")
    return matrix / per_matrix(n)


def _by_em(data: Incomplete) -> np.ndarray:
    is_seen = ~np.isnan(data.cells)
    if (is_apart := is_seen.T.astype(np.float32) @ is_seen == 0).any():
        first, second = map(data.label, checks.first_index(is_apart))
        raise ValueError(
            f"no row has both columns {first} and {second}, so the data do not fix their covariance"
        )
    if (is_constant := data.sds == 0).any():
        raise ValueError(f"column {data.label(is_constant.argmax())} of the data is constant; drop it")
    previous, last_change = np.eye(data.dim), np.inf
    for _, covariance in itertools.islice(data.em_steps(0), _MOST_EM_STEPS):
        eigenvalues, vectors = np.linalg.eigh(covariance)
        if eigenvalues[0] < 1e-12 * eigenvalues[-1]:
            raise ValueError(
                "the likelihood of these incomplete rows has no maximum, as it grows toward a singular "
                "matrix: the complete rows are too few or their columns are collinear. Use fit(data)"
            )
        # Whitened, so that an eigenvalue on its way to zero does not look settled.
        change = np.abs(vectors.T @ (covariance - previous) @ vectors / outer(np.sqrt(eigenvalues))).max()
        rounding = min(1e-4, 1e-13 * eigenvalues[-1] / eigenvalues[0])
        if change < max(1e-10 * (1 - change / last_change), rounding):  # the steps shrink geometrically
            return covariance * outer(data.units)
        previous, last_change = covariance, change
    raise ValueError(
        f"EM did not converge in {_MOST_EM_STEPS:,} steps, as too much is missing or the best matrix is "
        "singular. Use fit(data)"
    )
