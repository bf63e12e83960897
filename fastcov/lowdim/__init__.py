"""Posteriors in one or a few parameters, in closed form or on a grid."""

from ._binomial import BinomialPosterior, binomial
from ._grid import GridPosterior, grid
from ._quadrature import CoarseGridWarning

__all__ = ["BinomialPosterior", "CoarseGridWarning", "GridPosterior", "binomial", "grid"]
