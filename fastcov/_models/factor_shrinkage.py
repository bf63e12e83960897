"""The default prior: its constants, and where its chains start."""

import numpy as np
import scipy

from .. import _checks as checks
from .._kernels.chains import factor_shrinkage
from .._likelihoods.degeneracy import refuse_constant_columns, require_proper_posterior, require_rows
from .._likelihoods.gaussian import Likelihood
from .._linalg import diagonal_matrix, half_dfs, standardise
from .base import ChainStep, SteppedPrior
from .target import Tails, Target

# The hyperpriors; see docs/default-prior.md.
_K0 = 0.6  # times d^2
_LARGEST_SHARE = 0.9
_LOG_TAU_SPREAD = 1.0
_CUT_POWER = 10.0


class FactorShrinkage(SteppedPrior):
    """Shrinkage toward a factor model, where the data choose both the model and the strength.

    ``Sigma ~ InverseWishart(df, df T)``, and ``T`` is a diagonal matrix plus a few factors. The `df`, the
    diagonal and the loadings are integrated over, so their uncertainty reaches the intervals.
    It does not depend on units, and works with fewer rows than columns.

    Parameters
    ----------
    factors : int
        The most factors that the target may use, and never more than d - 1. Unneeded ones shrink away.
    """

    def __init__(self, factors: int = 8) -> None:
        self.factors = checks.count(factors, "factors", 0)

    def __repr__(self) -> str:
        return f"FactorShrinkage(factors={self.factors})"

    def target(self, likelihood: Likelihood) -> Target:
        raise TypeError("FactorShrinkage has no density in closed form to weigh by; use fit(data, prior)")

    def chain_step(
        self, likelihood: Likelihood, order: np.ndarray, chains: int, rng: np.random.Generator
    ) -> ChainStep:
        d, batch, method = likelihood.dim, likelihood.n.shape, "the FactorShrinkage prior"
        require_rows(likelihood, 0, method, "use fit(data, InverseWishart(df, scale))")
        refuse_constant_columns(likelihood, method)
        require_proper_posterior(likelihood, d + 1, method)
        rank = min(self.factors, d - 1)
        # A few rows say so little that the prior must itself reach large variances and strong correlations.
        rows = likelihood.fewest_rows()
        cut, lift = 1 + 14 / rows.clip(1) ** 1.5, 2.2 / rows.clip(1)
        if self._is_size_loose:  # all d cut-offs press on it, so they recede until they weigh less than one
            cut = cut * 2 * np.sqrt(d)
        centres = -0.5 - np.log(d) / 2 - np.arange(rank) / 4 + lift[..., None] * (np.arange(rank) == 0)
        coupling = likelihood.n / (likelihood.n + 10)
        scalars = np.broadcast_arrays(_K0 * d * d, _LARGEST_SHARE, _LOG_TAU_SPREAD, cut, _CUT_POWER, coupling)
        parameters = factor_shrinkage.Parameters._make([*scalars, centres])

        n = likelihood.n[..., None]
        correlation = _without_rounding_noise(standardise(likelihood.scatter)[1][..., order[:, None], order])
        centre, spread = _start(correlation, n, centres, coupling[..., None])
        starts = centre[..., None, :] + spread[..., None, :] * rng.standard_normal(
            (*batch, chains, centre.shape[-1])
        )
        tails = Tails(rows + d + 1, np.where(rows < d, rows * (rows + 1) / 2, np.inf))
        units, scatter = likelihood.sample_sds(), correlation * n[..., None]
        step = ChainStep(
            factor_shrinkage, parameters, starts, units, tails, 16 if d < 16 else 36, scatter=scatter
        )
        # Memory for draws goes as d^2, so wide tables keep fewer and thin them.
        return step if d <= 50 else step._replace(leapfrog_steps=32, first_run=(200, 50, 2))


def _without_rounding_noise(correlation: np.ndarray) -> np.ndarray:
    """Rounded to a billionth of the smallest eigenvalue, far below any Monte Carlo error.

    Hamiltonian chains are chaotic. Without this, the last bits that a change of units leaves in the
    correlations would give other draws for the same seed.
    """
    smallest = np.linalg.eigvalsh(correlation)[..., :1, None]
    grid = np.where(smallest > 1e-13, np.exp2(np.round(np.log2(smallest.clip(1e-13))) - 30), 2.0**-40)
    return np.round(correlation / grid) * grid


def _start(
    correlation: np.ndarray, n: np.ndarray, log_taus: np.ndarray, coupling: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A position from the principal components that stand clear of the rest, and how far to scatter it.

    That is about one conditional standard deviation. From much further, a trajectory gathers so much speed
    that it flies off to a poor mode.

    If the data are far thinner in some direction than that target allows, the chains would take very long to
    find out. They then start from the partial variances, which always fit.
    """
    d, rank = correlation.shape[-1], log_taus.shape[-1]
    values, vectors = np.linalg.eigh(correlation)
    leading, bulk = values[..., : -rank - 1 : -1], values[..., [-rank - 1]].clip(0.5)
    strengths = np.where(leading > 1.5 * bulk, leading - bulk, 0)
    loadings = vectors[..., : -rank - 1 : -1] * np.sqrt(strengths)[..., None, :]
    unique = (1 - (loadings**2).sum(-1)).clip(0.01)
    precisions = (vectors**2 / values.clip(1e-13)[..., None, :]).sum(-1) * (1 - d / n).clip(1e-300)
    is_thin = (n > d + 2) & ((unique * precisions).mean(-1, keepdims=True) > 3)
    unique = np.where(is_thin, np.minimum(1, 1 / precisions), unique)
    loadings = loadings * ~is_thin[..., None]
    whitener = np.linalg.inv(np.linalg.cholesky(diagonal_matrix(unique) + loadings @ loadings.mT))
    t, size = _best_strength(n * np.linalg.eigvalsh(whitener @ correlation @ whitener.mT).clip(0), n)
    relative = loadings / np.sqrt(unique)[..., None]
    taus = np.maximum(np.sqrt((relative**2).mean(-2)), np.exp(log_taus) / np.sqrt(n).clip(1, 5))
    stretches = (size * unique)[..., None, :] ** (coupling[..., None] / 2)
    y = (relative.mT * stretches / taus[..., None]).reshape(*n.shape[:-1], -1)
    y_spread = (stretches / np.sqrt(1 + n * taus**2)[..., None]).reshape(y.shape)
    logs = np.concatenate([t, np.log(size * unique) / 2, np.log(taus)], -1)
    log_spread = np.broadcast_to((1 + 2 * n) ** -0.5, logs.shape)
    return np.concatenate([logs, y], -1), np.concatenate([log_spread, y_spread], -1)


def _best_strength(eigenvalues: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The most probable t, and multiple of the target, given the eigenvalues of target^-1 S.

    The two lie on a narrow ridge, along which the chains move slowly.
    """
    d, t = eigenvalues.shape[-1], np.arange(-12, 3, 0.25)
    share = scipy.special.expit(t)
    df = d + 1 + _K0 * d * d * _LARGEST_SHARE * share / (1 - _LARGEST_SHARE * share)
    scales = df * np.ones_like(n)  # df times the multiple
    for _ in range(30):
        explained = (scales[..., None] / (scales[..., None] + eigenvalues[..., None, :])).mean(-1)
        scales *= df / (df + n) / explained
    gain = (scipy.special.gammaln(half_dfs(df + n, d)) - scipy.special.gammaln(half_dfs(df, d))).sum(-1)
    log_det_ratio = np.log1p(eigenvalues[..., None, :] / scales[..., None]).sum(-1)
    misfit = n * d * np.log(scales) + (df + n) * log_det_ratio
    best = (gain - misfit / 2 + np.log(share * (1 - share))).argmax(-1, keepdims=True)
    return t[best], np.take_along_axis(scales / df, best, -1)
