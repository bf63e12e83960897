"""Priors for a covariance matrix. `InverseWishart` is one too."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as checks
from .distributions import InverseWishart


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
        self.mean_precision = checks.number_above(mean_precision, "mean_precision", 0)
        self.loc = per_column(checks.above(loc, "loc", -np.inf), "loc", self.covariance.dim)

    @property
    def df(self) -> float:
        return self.covariance.df

    @property
    def scale(self) -> np.ndarray:
        return self.covariance.scale

    def __repr__(self) -> str:
        rest = repr(self.covariance).removeprefix("InverseWishart(")
        return f"NormalInverseWishart(loc={self.loc.tolist()}, mean_precision={self.mean_precision}, {rest}"


class HuangWand:
    """Huang and Wand's (2013) hierarchical prior: each standard deviation is half-t(df, scale).

    ``Sigma | a ~ InverseWishart(df + d - 1, 2 df diag(1/a))`` and ``a_k ~ InvGamma(1/2, 1/scale_k^2)``.

    Parameters
    ----------
    df : float
        Positive. At 2 each correlation is uniform on (-1, 1); larger values favour zero.
    scale : array_like, shape () or (d,), optional
        The half-t scales, in the units of the data. By default each column's sample standard deviation,
        so that the result does not depend on the units.
    """

    def __init__(self, df: float = 2, scale: ArrayLike | None = None) -> None:
        self.df = checks.number_above(df, "df", 0)
        self.scale = None if scale is None else checks.read_only(checks.above(scale, "scale", 0))
        if self.scale is not None and self.scale.ndim > 1:
            raise ValueError(
                f"scale must be one number or one for each column, not of shape {self.scale.shape}"
            )

    def __repr__(self) -> str:
        return f"HuangWand(df={self.df:g}, scale={None if self.scale is None else self.scale.tolist()})"


ConjugatePrior: TypeAlias = InverseWishart | NormalInverseWishart | Jeffreys | IndependenceJeffreys
Prior: TypeAlias = ConjugatePrior | HuangWand


def per_column(values: np.ndarray, name: str, d: int) -> np.ndarray:
    if values.shape not in ((), (d,)):
        raise ValueError(
            f"{name} must be one number or one for each of the {d} columns, not of shape {values.shape}"
        )
    return np.broadcast_to(values, d)
