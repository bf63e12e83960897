"""Fast Bayesian estimation of a covariance matrix. Start with `fit`.

These parameters mean the same wherever they appear, unless a docstring says otherwise.

Parameters
----------
data : array_like of shape (n, d) or (k, n, d), DataFrame or Scatter
    One row for each observation. A leading axis makes a batch of k data sets, and every result gains it.
assume_centered : bool
    Whether the mean is known to be zero. Otherwise it is estimated.
weights : array_like of shape (n,), optional
    How many times each row counts, so do not normalise them. A row of weight 0 is ignored, whatever it holds.
groups : array_like of shape (n,), str or list of str, optional
    Each row's label, or its columns' names. Each group has its own mean, and all share the covariance.
covariates : array_like of shape (n, c), DataFrame or list of str, optional
    Numbers that the mean depends on linearly, or their columns' names. The covariance is that of the rest.
rng : optional
    Anything that `numpy.random.default_rng` takes, such as an integer seed.
workers : int, optional
    The most threads to use; all cores by default. No result depends on it.
progress : bool, optional
    Whether to show a progress bar; by default only for a long run on a terminal.
of : str or callable
    "covariance", "precision", "correlation" or "partial_correlation", of shape (d, d); "sd", (d,); or a
    function from a covariance matrix to a number or an array, which runs compiled if it is ``@njit``.
level : float
    The probability of each equal-tailed credible interval, between 0 and 1.
size : int or tuple of int, optional
    The leading axes of the result; by default one draw, with no such axis.
x : array_like, shape (..., d, d)
    Symmetric matrices. If they and the parameters are both labelled, they must be in one order.
dim : int
    The number of columns, d.
func : callable
    From a (d, d) covariance matrix to a number or an array.
vectorized : bool
    Whether the function takes a stack (m, d, d) and returns m results, which is far faster.
"""

import importlib
from types import ModuleType

from ._data.scatter import Scatter
from ._methods.conjugate import conjugate
from ._methods.empirical_bayes import empirical_bayes
from ._methods.fit import fit
from ._methods.gibbs import gibbs
from ._methods.importance import importance
from ._methods.mle import mle
from ._models.conjugate import IndependenceJeffreys, Jeffreys, NormalInverseWishart
from ._models.custom import CustomPrior
from ._models.factor_shrinkage import FactorShrinkage
from ._models.huang_wand import HuangWand
from ._models.lkj import LKJ
from .distributions import InverseWishart, Wishart
from .posterior import (
    ChainPosterior,
    Difference,
    Edges,
    EmpiricalBayesPosterior,
    ExactPosterior,
    ImportancePosterior,
    Posterior,
    RobustPosterior,
    SingularPosterior,
    StudentPosterior,
    Summary,
    TrendWarning,
    UnreliableRunWarning,
    WidePosterior,
    difference,
)

__version__ = "0.1.0"

__all__ = [
    "LKJ",
    "ChainPosterior",
    "CustomPrior",
    "Difference",
    "Edges",
    "EmpiricalBayesPosterior",
    "ExactPosterior",
    "FactorShrinkage",
    "HuangWand",
    "ImportancePosterior",
    "IndependenceJeffreys",
    "InverseWishart",
    "Jeffreys",
    "NormalInverseWishart",
    "Posterior",
    "RobustPosterior",
    "Scatter",
    "SingularPosterior",
    "StudentPosterior",
    "Summary",
    "TrendWarning",
    "UnreliableRunWarning",
    "WidePosterior",
    "Wishart",
    "conjugate",
    "difference",
    "empirical_bayes",
    "fit",
    "gibbs",
    "importance",
    "mle",
]


def __getattr__(name: str) -> ModuleType:
    """The optional parts load on first use, so that ``import fastcov`` does not pay for them."""
    if name in ("jit", "lowdim", "plot", "reference", "sklearn"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
