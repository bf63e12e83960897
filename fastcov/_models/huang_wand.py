"""The hierarchical prior of Huang and Wand."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._likelihoods.degeneracy import refuse_constant_columns, require_proper_posterior, require_rows
from .._likelihoods.gaussian import Likelihood
from .._linalg import diagonal, diagonal_matrix, inverse, log_multigamma, outer
from .._runtime.seeds import Seed, generator
from ..distributions import InverseWishart
from ..distributions.density import log_det_power
from .base import HierarchicalPrior, Hierarchy
from .target import Tails, Target, likelihood_alone

_ROUNDS_FOR_SCALES = 20


class HuangWand(HierarchicalPrior):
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
        self.labels = checks.labels_of(scale)
        self.df = checks.number_above(df, "df", 0)
        self.scale = None if scale is None else checks.read_only(checks.above(scale, "scale", 0))
        if self.scale is not None and self.scale.ndim > 1:
            raise ValueError(
                f"scale must be one number or one for each column, not of shape {self.scale.shape}"
            )

    def __repr__(self) -> str:
        return f"HuangWand(df={self.df:g}, scale={None if self.scale is None else self.scale.tolist()})"

    def logpdf(self, x: ArrayLike) -> Any:
        """The log density at each matrix, with a integrated out; `ValueError` if the prior has no `scale`."""
        x = checks.square_matrices(x, "x", self.labels)
        d, scales = x.shape[-1], self._scales(x.shape[-1])
        density = self._log_constant(scales) + log_det_power(x, -(self.df + 2 * d) / 2)
        is_inside = density > -np.inf
        precision = diagonal(inverse(np.where(is_inside[..., None, None], x, np.eye(d))))
        return checks.plain(density - (self.df + d) / 2 * np.log(precision + scales**-2.0 / self.df).sum(-1))

    def rvs(self, size: int | tuple[int, ...] | None = None, *, dim: int, rng: Seed = None) -> np.ndarray:
        """Covariance matrices, of shape ``(*size, dim, dim)``; `ValueError` if the prior has no `scale`."""
        rng, scales = generator(rng), self._scales(checks.count(dim, "dim", 1))
        draws = InverseWishart(self.df + dim - 1, np.eye(dim)).rvs(size, rng=rng)
        return draws * outer(np.abs(rng.normal(0, math.sqrt(self.df), draws.shape[:-1])) * scales)

    def hierarchy(self, likelihood: Likelihood) -> Hierarchy:
        d, method, weight = likelihood.dim, "the HuangWand prior", self.df + likelihood.dim
        if self.scale is None:
            require_rows(
                likelihood, 0, f"{method}, to take its scale from the data,", "give HuangWand a scale"
            )
        refuse_constant_columns(likelihood, method)
        require_proper_posterior(likelihood, weight, method)
        scales = likelihood.sample_sds() if self.scale is None else self._scales(d)
        if self.scale is None and self._is_size_loose:
            scales = scales * self._neutral_scales(
                likelihood.scatter / outer(scales), likelihood.n[..., None]
            )
        units = np.where(likelihood.n[..., None] > 0, likelihood.sample_sds(), scales)
        # Beyond these limits the prior is flat, or a power law, to within rounding.
        with np.errstate(over="ignore"):
            offsets = ((units / scales) ** 2 / self.df).clip(1e-200, 1e200)
        # With too few rows, the margin by which the posterior is proper limits the precision's moments.
        n = likelihood.fewest_rows()
        margin = np.where(n < d, n * (weight + n - 1) - np.where(n > 0, d, 1) * (n - 1), np.inf)
        tails = Tails(np.asarray(n + weight - 1), margin / 2)
        return Hierarchy(
            f"HuangWand(df={self.df:g})",
            np.asarray(likelihood.n + weight - 1),
            weight,
            likelihood.scatter / outer(units),
            offsets,
            scales,
            units,
            tails,
        )

    def target(self, likelihood: Likelihood) -> Target:
        model = self.hierarchy(likelihood)
        plain = likelihood_alone(likelihood, model.units)
        constant = plain.log_constant + self._log_constant(model.scales / model.units)
        return plain._replace(
            df=float(model.df),
            power=model.state_df / 2,
            offsets=model.offsets,
            log_constant=constant,
            tails=model.tails,
        )

    def as_proposal(self, likelihood: Likelihood) -> "HuangWand":
        return HuangWand(self.df, self.hierarchy(likelihood).scales)

    def _neutral_scales(self, scatter: np.ndarray, n: np.ndarray) -> np.ndarray:
        """Those that pull the overall size neither way, where the precision P has its posterior mean.

        They are sqrt(b / df), for the state b = (df + d - 1) / P_kk. For one column that is its sd.
        """
        df = self.df + scatter.shape[-1] - 1
        state = np.full(scatter.shape[:-1], df)
        for _ in range(_ROUNDS_FOR_SCALES):
            state = df / ((n + df) * diagonal(inverse(scatter + diagonal_matrix(state))))
        return np.sqrt(state / self.df)

    def _scales(self, d: int) -> np.ndarray:
        if self.scale is None:
            raise ValueError("this HuangWand takes its scale from the data, so give it one to use it alone")
        return checks.per_column(self.scale, "the prior's scale", d)

    def _log_constant(self, scales: np.ndarray) -> float:
        """Of the density |x|^-(df + 2d)/2 prod_k (P_kk + 1 / (df scale_k^2))^-(df + d)/2."""
        d = scales.size
        of_column = math.lgamma((self.df + d) / 2) - math.log(math.pi * self.df) / 2
        return float(d * of_column - log_multigamma(self.df + d - 1, d) - np.log(scales).sum())
