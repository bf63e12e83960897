"""What the methods return."""

from .._warnings import UnreliableRunWarning
from .base import Posterior
from .chain import ChainPosterior
from .difference import Difference, difference
from .edges import Edges
from .empirical import EmpiricalBayesPosterior
from .exact import ExactPosterior
from .gibbs import GibbsPosterior
from .importance import ImportancePosterior
from .robust import RobustPosterior, TrendWarning
from .singular import SingularPosterior
from .student import StudentPosterior
from .summary import Summary
from .wide import WidePosterior

__all__ = [
    "ChainPosterior",
    "Difference",
    "Edges",
    "EmpiricalBayesPosterior",
    "ExactPosterior",
    "GibbsPosterior",
    "ImportancePosterior",
    "Posterior",
    "RobustPosterior",
    "SingularPosterior",
    "StudentPosterior",
    "Summary",
    "TrendWarning",
    "UnreliableRunWarning",
    "WidePosterior",
    "difference",
]
