"""Fast Bayesian estimation of a Gaussian covariance matrix."""

import importlib
from types import ModuleType

from .distributions import InverseWishart, Wishart
from .inference.conjugate import conjugate
from .inference.empirical_bayes import empirical_bayes
from .inference.fit import fit
from .inference.gibbs import gibbs
from .inference.importance import importance
from .inference.mle import mle
from .posterior import (
    ChainPosterior,
    EmpiricalBayesPosterior,
    ExactPosterior,
    ImportancePosterior,
    Posterior,
    Summary,
    UnreliableRunWarning,
)
from .priors import (
    LKJ,
    CustomPrior,
    FactorShrinkage,
    HuangWand,
    IndependenceJeffreys,
    Jeffreys,
    NormalInverseWishart,
)
from .scatter import Scatter

__version__ = "0.1.0"

__all__ = [
    "LKJ",
    "ChainPosterior",
    "CustomPrior",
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
    "Scatter",
    "Summary",
    "UnreliableRunWarning",
    "Wishart",
    "conjugate",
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
