"""Priors for a covariance matrix."""

from typing import TypeAlias

from ..distributions import InverseWishart
from .conjugate import IndependenceJeffreys, Jeffreys, NormalInverseWishart
from .custom import CustomPrior
from .huang_wand import HuangWand
from .lkj import LKJ
from .shrinkage import FactorShrinkage

ConjugatePrior: TypeAlias = InverseWishart | NormalInverseWishart | Jeffreys | IndependenceJeffreys
Prior: TypeAlias = ConjugatePrior | HuangWand | LKJ | CustomPrior | FactorShrinkage

__all__ = [
    "LKJ",
    "ConjugatePrior",
    "CustomPrior",
    "FactorShrinkage",
    "HuangWand",
    "IndependenceJeffreys",
    "Jeffreys",
    "NormalInverseWishart",
    "Prior",
]
