"""Maximum likelihood."""

import numpy as np

from .. import _checks as checks
from .._data.incomplete import Incomplete
from .._data.scatter import Data, moments_in
from .._likelihoods.gaussian import summarise
from .._likelihoods.maximum import maximum_by_em
from .._linalg import per_matrix


def mle(data: Data, *, assume_centered: bool = False) -> np.ndarray:
    """The maximum-likelihood estimate S / n, which is singular unless rows outnumber columns.

    With missing cells it is found by EM, taking them to be missing at random.

    Parameters
    ----------
    data, assume_centered
        See `fastcov`.

    Returns
    -------
    ndarray, shape (d, d) or (k, d, d)

    Raises
    ------
    ValueError
        If incomplete rows do not fix it, as when two columns share fewer than three rows; use `fit`.
    """
    summary = summarise(data, assume_centered, 0)
    summary = summary.without_empty_rows() if isinstance(summary, Incomplete) else summary
    if isinstance(summary, Incomplete):
        return maximum_by_em(summary)
    n, _, _, matrix = moments_in(summary)
    if np.count_nonzero(n) < n.size:
        raise ValueError(f"the data{checks.batch_item(checks.first_index(n == 0))} have no rows")
    return matrix / per_matrix(n)
