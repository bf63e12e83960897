"""The posterior under the Huang-Wand prior, in the form that both of its samplers use."""

from typing import NamedTuple

import numpy as np

from .._linalg import diagonal, outer
from ..priors import HuangWand, per_column
from .degeneracy import collinear_error, deficiencies, refuse_constant_columns, require_rows
from .likelihood import Likelihood


class Hierarchy(NamedTuple):
    """In `units`: Sigma | b ~ IW(df, scatter + diag b); b_k | Sigma = chi2(state_df) / (P_kk + offset_k)."""

    df: np.ndarray
    state_df: float
    scatter: np.ndarray
    offsets: np.ndarray
    units: np.ndarray

    def typical_state(self) -> np.ndarray:
        """In these units each variance is near 1."""
        return self.state_df / (1 + self.offsets)


def hierarchy_of(likelihood: Likelihood, prior: HuangWand) -> Hierarchy:
    d, n, method = likelihood.dim, likelihood.n[..., None], "the HuangWand prior"
    if prior.scale is None:
        require_rows(likelihood, 0, f"{method}, to take its scale from the data,", "give HuangWand a scale")
    refuse_constant_columns(likelihood, method)
    _require_proper_posterior(likelihood, prior)
    sample_sd = np.sqrt(diagonal(likelihood.scatter) / np.where(n > 0, n, 1))
    scale = sample_sd if prior.scale is None else per_column(prior.scale, "the prior's scale", d)
    units = np.where(n > 0, sample_sd, scale)
    # Beyond these limits the prior is flat, or a power law, to within rounding.
    with np.errstate(over="ignore"):
        offsets = ((units / scale) ** 2 / prior.df).clip(1e-200, 1e200)
    return Hierarchy(
        likelihood.n + prior.df + d - 1, prior.df + d, likelihood.scatter / outer(units), offsets, units
    )


def _require_proper_posterior(likelihood: Likelihood, prior: HuangWand) -> None:
    """The evidence is infinite if s columns obey q relations with s (df + d) <= q (df + d + n - 1)."""
    weight = prior.df + likelihood.dim
    for item, nullity, columns, correlation in deficiencies(likelihood):
        # With few rows every column is in some relation, which could hide a group of copies.
        is_copy = np.abs(correlation) > 1 - 1e-13
        copies = np.flatnonzero(is_copy[is_copy.sum(1).argmax()])
        for group, relations in (copies, copies.size - 1), (columns, nullity):
            if group.size * weight <= relations * (weight + likelihood.n[item] - 1):
                raise collinear_error(likelihood, item, group, "the HuangWand prior has no posterior")
