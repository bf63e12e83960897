"""Priors whose posterior is an inverse Wishart. `InverseWishart` is one too."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from ..distributions import InverseWishart


@dataclass(frozen=True)
class Jeffreys:
    """The improper prior ``|Sigma|^-(d + 2)/2``. It needs more rows than columns."""


@dataclass(frozen=True)
class IndependenceJeffreys:
    """The improper prior ``|Sigma|^-(d + 1)/2``. It needs more rows than columns."""


class NormalInverseWishart:
    """The conjugate prior for an unknown mean and covariance.

    ``Sigma ~ InverseWishart(df, scale)`` and ``mean | Sigma ~ N(loc, Sigma / mean_precision)``.

    Parameters
    ----------
    loc : array_like, shape (d,)
        The prior mean of the mean. One number serves for every column.
    mean_precision : float
        How many rows `loc` is worth; positive.
    df, scale
        As for `InverseWishart`.
    """

    def __init__(self, loc: ArrayLike, mean_precision: float, df: ArrayLike, scale: ArrayLike) -> None:
        self.covariance = InverseWishart(df, scale)
        self._labels = checks.shared_labels({"scale": checks.labels_of(scale), "loc": checks.labels_of(loc)})
        self.mean_precision = checks.number_above(mean_precision, "mean_precision", 0)
        self.loc = checks.per_column(checks.above(loc, "loc", -np.inf), "loc", self.covariance.dim)

    @property
    def df(self) -> float:
        return self.covariance.df

    @property
    def scale(self) -> np.ndarray:
        return self.covariance.scale

    def __repr__(self) -> str:
        rest = repr(self.covariance).removeprefix("InverseWishart(")
        return f"NormalInverseWishart(loc={self.loc.tolist()}, mean_precision={self.mean_precision}, {rest}"
