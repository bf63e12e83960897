"""Each prior in the form that the chain kernel takes, with its starting points."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from .._kernels.chains import conditional, custom, lkj, shrinkage
from .._kernels.simd import LANES
from .._linalg import diagonal, outer, standardise
from ..distributions import InverseWishart
from ..posterior.base import Tails
from ..priors import LKJ, ConjugatePrior, CustomPrior, FactorShrinkage, HuangWand, Prior
from .conjugate import proper_part, updated
from .degeneracy import refuse_constant_columns, require_proper_posterior, require_rows
from .huang_wand import hierarchy_of
from .likelihood import Likelihood
from .proposals import approximation, has_mirror_modes
from .regression import stand_in
from .targets import Target, refuse_degenerate, target_of

# The hyperpriors of FactorShrinkage; see docs/default-prior.md.
_LARGEST_SHARE = 0.9
_LOG_TAU_SPREAD = 1.0
_CUT_POWER = 10.0


class Model(NamedTuple):
    """Arrays lead with the axes of the batch, and are in `units`."""

    steps_of: ModuleType
    numbers: np.ndarray
    constants: np.ndarray  # (4, d, d)
    starts: np.ndarray  # (chain, position); a run leaves its ends here, for a longer one to go on from
    units: np.ndarray
    tails: Tails
    leapfrog_steps: int = 1
    acceptance: float = 0.8
    rank: int = 0
    scatter: np.ndarray | None = None  # if not simply the likelihood's, in `units`


def model_of(likelihood: Likelihood, prior: Prior, chains: int, rng: np.random.Generator) -> Model:
    assert chains % LANES == 0
    if isinstance(prior, FactorShrinkage):
        return _shrinkage(likelihood, prior, chains, rng)
    if not isinstance(prior, LKJ | CustomPrior):
        return _conditional(likelihood, prior, chains, rng)
    batch = likelihood.n.shape
    refuse_degenerate(likelihood, prior)  # for the whole batch, so that an error names the item
    targets = [target_of(likelihood.item(index), prior) for index in np.ndindex(batch)]
    items = zip(*((*_whitened(target, chains, rng), *target.tails) for target in targets), strict=True)
    numbers, constants, starts, *tails = (np.reshape(item, batch + np.shape(item[0])) for item in items)
    steps_of, acceptance = (lkj, 0.8) if isinstance(prior, LKJ) else (custom, 0.4)
    steps = 8 if likelihood.dim < 16 else 16
    return Model(
        steps_of, numbers, constants, starts, likelihood.sample_sds(), Tails(*tails), steps, acceptance
    )


def _shrinkage(
    likelihood: Likelihood, prior: FactorShrinkage, chains: int, rng: np.random.Generator
) -> Model:
    d, batch, method = likelihood.dim, likelihood.n.shape, "the FactorShrinkage prior"
    require_rows(likelihood, 0, method, "use conjugate(data, InverseWishart(df, scale))")
    refuse_constant_columns(likelihood, method)
    require_proper_posterior(likelihood, d + 1, method)
    rank = min(prior.factors, d - 1)
    centres = -0.5 - np.log(d) / 2 - np.arange(rank) / 4
    cut = 1 + 14 / likelihood.fewest_rows().clip(1) ** 1.5
    numbers = np.stack(
        np.broadcast_arrays(0.6 * d * d, _LARGEST_SHARE, _LOG_TAU_SPREAD, cut, _CUT_POWER, *centres), -1
    )

    n = likelihood.n[..., None]
    correlation = _without_rounding_noise(standardise(likelihood.scatter)[1])
    centre = _shrinkage_start(correlation, n, centres)
    spreads = np.concatenate([[1.0], np.full(d + rank + rank * d, 0.2)])
    starts = centre[..., None, :] + spreads * rng.standard_normal((*batch, chains, spreads.size))
    rows = likelihood.fewest_rows()
    tails = Tails(rows + d + 1, np.where(rows < d, rows * (rows + 1) / 2, np.inf))
    constants = np.zeros((*batch, 4, d, d))
    steps, scatter = 16 if d < 16 else 24, correlation * n[..., None]
    return Model(
        shrinkage,
        numbers,
        constants,
        starts,
        likelihood.sample_sds(),
        tails,
        steps,
        rank=rank,
        scatter=scatter,
    )


def _shrinkage_start(correlation: np.ndarray, n: np.ndarray, log_taus: np.ndarray) -> np.ndarray:
    """A position from the principal components that stand above the noise (Marchenko and Pastur).

    If the data are far thinner in some direction than that target allows, the chains would take very long to
    find out. They then start from weak shrinkage toward the partial variances, which always fits.
    """
    d, rank = correlation.shape[-1], log_taus.size
    values, vectors = np.linalg.eigh(correlation)
    strengths = (values[..., : -rank - 1 : -1] - (1 + np.sqrt(d / n)) ** 2 / 2).clip(0)
    loadings = vectors[..., : -rank - 1 : -1] * np.sqrt(strengths)[..., None, :]
    unique = (1 - (loadings**2).sum(-1)).clip(0.01)
    precisions = (vectors**2 / values.clip(1e-13)[..., None, :]).sum(-1) * (1 - d / n).clip(1e-300)
    is_thin = (n > d + 2) & ((unique * precisions).mean(-1, keepdims=True) > 3)
    unique = np.where(is_thin, np.minimum(1, 1 / precisions), unique)
    relative = loadings / np.sqrt(unique)[..., None] * ~is_thin[..., None]
    taus = np.maximum(np.sqrt((relative**2).mean(-2)), np.exp(log_taus) / np.sqrt(n).clip(1, 10))
    z = (relative / taus[..., None, :]).mT.reshape(*n.shape[:-1], -1)
    return np.concatenate([-np.log(d) * np.where(is_thin, 2, 0.5), np.log(unique) / 2, np.log(taus), z], -1)


def _without_rounding_noise(correlation: np.ndarray) -> np.ndarray:
    """Rounded to a billionth of the smallest eigenvalue, far below any Monte Carlo error.

    Hamiltonian chains are chaotic. Without this, the last bits that a change of units leaves in the
    correlations would give other draws for the same seed.
    """
    smallest = np.linalg.eigvalsh(correlation)[..., :1, None]
    grid = np.where(smallest > 1e-13, np.exp2(np.round(np.log2(smallest.clip(1e-13))) - 30), 2.0**-40)
    return np.round(correlation / grid) * grid


def _whitened(
    target: Target, chains: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbers, constants and starts of one data set, in coordinates from an inverse-Wishart fit."""
    fit, d = approximation(target, rng), len(target.scale)
    if isinstance(target.prior, LKJ):
        power, added, terms = target.prior.eta - 1, np.zeros((d, d)), target.prior._terms(d, target.units)
    else:
        power, added, terms = stand_in(target, fit, rng)
    # Several modes need coordinates that favour none, and starts in all, so that R-hat can tell.
    has_modes = has_mirror_modes(target, fit, rng)
    root = np.diag(np.sqrt(diagonal(fit.scale) / fit.df)) if has_modes else fit._factor / np.sqrt(fit.df)
    whitener = np.triu(np.linalg.inv(root))
    triangles = (
        np.linalg.cholesky(_feasible_draws(target, fit, chains, has_modes, rng), upper=True) @ whitener
    )
    starts = triangles / diagonal(triangles)[:, None, :]
    starts[:, range(d), range(d)] = np.log(diagonal(triangles))
    numbers = np.concatenate(
        [[power, has_modes], np.transpose(np.broadcast_arrays(*terms)).ravel(), target.units]
    )
    constants = np.array([root, root.T, whitener, whitener.T @ added @ whitener])
    return numbers, constants, starts.mT[:, *np.tril_indices(d)]


def _feasible_draws(
    target: Target, fit: InverseWishart, chains: int, flip: bool, rng: np.random.Generator
) -> np.ndarray:
    """Draws of the fit at which the prior is not zero, or failing those its centre."""
    for size in chains, 64 * chains:
        draws = fit.rvs(size, rng=rng) * outer(rng.choice([-1, 1] if flip else [1], (size, fit.dim)))
        draws = np.concatenate([draws, [fit.scale / fit.df]])
        feasible = draws[target.log_density(draws) > -np.inf]
        if len(feasible) >= chains:
            break
    if not len(feasible):
        raise ValueError("the prior is zero at every matrix tried near the data, so the chains cannot start")
    return np.resize(feasible, (chains, fit.dim, fit.dim))


def _conditional(
    likelihood: Likelihood, prior: ConjugatePrior | HuangWand, chains: int, rng: np.random.Generator
) -> Model:
    d = likelihood.dim
    constants, starts = np.zeros((4, d, d)), np.zeros((chains, d))
    if isinstance(prior, HuangWand):
        model = hierarchy_of(likelihood, prior)
        numbers, starts = np.array([model.df, model.state_df, *model.offsets]), model.starts(chains, rng)
        return Model(conditional, numbers, constants, starts, model.units, model.tails)
    posterior, proper = updated(likelihood, prior), proper_part(prior)
    units = np.sqrt(diagonal(posterior.scale) / posterior.df)
    if proper is not None:
        constants[0] = proper.scale / outer(units)
    assert likelihood.gaps is not None
    # An improper prior is held down by the complete rows alone.
    rows = likelihood.fewest_rows() if proper else likelihood.n - len(likelihood.gaps.rows)
    return Model(
        conditional,
        np.array([posterior.df, 0.0]),
        constants,
        starts,
        units,
        Tails(posterior.df - likelihood.n + rows),
    )
