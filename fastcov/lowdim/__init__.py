"""Posteriors in one or a few parameters, in closed form or on a grid.

Parameters
----------
level : float
    The probability of the equal-tailed credible interval, between 0 and 1.
p : array_like
    Success probabilities, of any shape; the result has the same. It is zero outside [0, 1].
"""

from ._binomial import BinomialPosterior, binomial
from ._grid import GridPosterior, grid
from ._quadrature import CoarseGridWarning

__all__ = ["BinomialPosterior", "CoarseGridWarning", "GridPosterior", "binomial", "grid"]
