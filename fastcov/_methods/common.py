"""What several methods share."""

from typing import TypeVar

from .._models.base import Prior
from .._models.conjugate import InverseWishartPrior
from .._warnings import warn_caller
from ..distributions import InverseWishart
from ..posterior import Posterior, UnreliableRunWarning

Result = TypeVar("Result", bound=Posterior)


def as_prior(prior: object) -> Prior:
    if isinstance(prior, InverseWishart):
        return InverseWishartPrior(prior)
    if not isinstance(prior, Prior):
        hint = f"; did you mean {prior.__name__}()?" if isinstance(prior, type) else ""
        raise TypeError(
            f"prior must be one of fastcov's, such as LKJ() or an InverseWishart, not {prior!r}{hint}"
        )
    return prior


def warned(posterior: Result) -> Result:
    for problem in posterior.problems:
        warn_caller(problem, UnreliableRunWarning)
    return posterior
