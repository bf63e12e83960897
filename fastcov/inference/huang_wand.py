"""The posterior under the Huang-Wand prior, in the form that both of its samplers use."""

from typing import NamedTuple

import numpy as np

from .._linalg import outer
from ..posterior.base import Tails
from ..priors import HuangWand
from .degeneracy import refuse_constant_columns, require_proper_posterior, require_rows
from .likelihood import Likelihood


class Hierarchy(NamedTuple):
    """In `units`: Sigma | b ~ IW(df, scatter + diag b); b_k | Sigma = chi2(state_df) / (P_kk + offset_k)."""

    df: np.ndarray
    state_df: float
    scatter: np.ndarray
    offsets: np.ndarray
    scales: np.ndarray  # the prior's, in the units of the data
    units: np.ndarray
    tails: Tails

    def starts(self, chains: int, rng: np.random.Generator) -> np.ndarray:
        """States (*batch, chain, d), far apart so that R-hat can show a failure to mix."""
        typical = self.state_df / (1 + self.offsets[..., None, :])
        return typical * np.exp(rng.uniform(-2, 2, (*self.df.shape, chains, self.offsets.shape[-1])))


def hierarchy_of(likelihood: Likelihood, prior: HuangWand) -> Hierarchy:
    d, method, weight = likelihood.dim, "the HuangWand prior", prior.df + likelihood.dim
    if prior.scale is None:
        require_rows(likelihood, 0, f"{method}, to take its scale from the data,", "give HuangWand a scale")
    refuse_constant_columns(likelihood, method)
    require_proper_posterior(likelihood, weight, method)
    scales = likelihood.sample_sds() if prior.scale is None else prior._scales(d)
    units = np.where(likelihood.n[..., None] > 0, likelihood.sample_sds(), scales)
    # Beyond these limits the prior is flat, or a power law, to within rounding.
    with np.errstate(over="ignore"):
        offsets = ((units / scales) ** 2 / prior.df).clip(1e-200, 1e200)
    # With too few rows, the margin by which the posterior is proper limits the precision's moments.
    n = likelihood.fewest_rows()
    margin = np.where(n < d, n * (weight + n - 1) - np.where(n > 0, d, 1) * (n - 1), np.inf)
    tails = Tails(np.asarray(n + weight - 1), margin / 2)
    return Hierarchy(
        np.asarray(likelihood.n + weight - 1),
        weight,
        likelihood.scatter / outer(units),
        offsets,
        scales,
        units,
        tails,
    )
