"""The unnormalised posteriors that importance sampling aims at."""

import math
from typing import NamedTuple

import numpy as np

from .._linalg import diagonal, diagonal_matrix, inverse, log_multigamma, outer
from ..distributions import InverseWishart
from ..priors import HuangWand, Prior, per_column
from .conjugate import proper_part, updated
from .huang_wand import hierarchy_of
from .likelihood import Likelihood

_MEAN_FIELD_STEPS = 20


class Target(NamedTuple):
    """Prior times likelihood, for a covariance in `units`, with P its inverse:

    exp(log_constant) |Sigma|^-(df + d + 1)/2 exp(-tr(scale P) / 2) prod_k (P_kk + offsets_k)^-power
    """

    df: float
    scale: np.ndarray
    power: float
    offsets: np.ndarray
    log_constant: float  # NaN for an improper prior
    units: np.ndarray

    def approximation(self) -> InverseWishart:
        """The target itself under a conjugate prior, and otherwise its mean-field approximation."""
        state = 2 * self.power / (1 + self.offsets)
        for _ in range(_MEAN_FIELD_STEPS if self.power else 0):
            precision = self.df * diagonal(inverse(self.scale + diagonal_matrix(state)))
            state = 2 * self.power / (precision + self.offsets)
        return InverseWishart._unchecked(self.df, self.scale + diagonal_matrix(state))


def target_of(likelihood: Likelihood, prior: Prior) -> Target:
    d, n = likelihood.dim, float(likelihood.n)
    constant = float(likelihood.log_factor) - n * d / 2 * math.log(2 * math.pi)
    if isinstance(prior, HuangWand):
        model = hierarchy_of(likelihood, prior)
        df, scale, power, offsets, units = (
            float(model.df),
            model.scatter,
            model.state_df / 2,
            model.offsets,
            model.units,
        )
        scales = units if prior.scale is None else per_column(prior.scale, "the prior's scale", d)
        constant += d * (math.lgamma(power) - math.log(math.pi * prior.df) / 2) - log_multigamma(
            prior.df + d - 1, d
        )
        constant -= (np.log(scales) + (n - 1) * np.log(units)).sum()
    else:
        posterior, proper = updated(likelihood, prior), proper_part(prior)
        df, power, offsets = posterior.df, 0.0, np.zeros(d)
        units = np.sqrt(diagonal(posterior.scale) / df)
        scale = posterior.scale / outer(units)
        constant -= math.nan if proper is None else proper._log_normaliser + df * np.log(units).sum()
    return Target(df, scale, power, offsets, float(constant), units)
