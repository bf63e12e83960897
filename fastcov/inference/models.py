"""Each prior in the form that the chain kernel takes, with its starting points."""

from typing import Any

import numpy as np

from .._kernels.chains import conditional, custom, lkj
from .._kernels.simd import LANES
from .._linalg import diagonal, outer
from ..distributions import InverseWishart
from ..posterior.base import Tails
from ..priors import LKJ, ConjugatePrior, CustomPrior, FactorShrinkage, HuangWand, Prior
from .chains import Model
from .conjugate import proper_part, updated
from .huang_wand import hierarchy_of
from .likelihood import Likelihood
from .proposals import approximation, has_mirror_modes
from .regression import stand_in
from .shrinkage import shrinkage_model
from .staircase import staircase_of
from .targets import Target, refuse_degenerate, target_of


def model_of(likelihood: Likelihood, prior: Prior, chains: int, rng: np.random.Generator) -> Model:
    assert chains % LANES == 0
    build: Any = _hamiltonian if isinstance(prior, LKJ | CustomPrior) else _conditional
    build = shrinkage_model if isinstance(prior, FactorShrinkage) else build
    if likelihood.gaps is None:
        return build(likelihood, prior, np.arange(likelihood.dim), chains, rng)
    stairs = staircase_of(likelihood.gaps, levels_are_cheap=build is _conditional)
    return build(likelihood, prior, stairs.order, chains, rng)._replace(staircase=stairs)


def _hamiltonian(
    likelihood: Likelihood, prior: LKJ | CustomPrior, order: np.ndarray, chains: int, rng: np.random.Generator
) -> Model:
    batch = likelihood.n.shape
    refuse_degenerate(likelihood, prior)  # for the whole batch, so that an error names the item
    targets = [target_of(likelihood.item(index), prior) for index in np.ndindex(batch)]
    items = zip(*((*_whitened(target, order, chains, rng), *target.tails) for target in targets), strict=True)
    numbers, constants, starts, *tails = (np.reshape(item, batch + np.shape(item[0])) for item in items)
    steps_of, acceptance = (lkj, 0.8) if isinstance(prior, LKJ) else (custom, 0.4)
    steps = 8 if likelihood.dim < 16 else 16
    parts = steps_of, numbers, constants, starts, likelihood.sample_sds(), Tails(*tails)
    return Model(*parts, steps, acceptance, position_is_covariance=True)


def _whitened(
    target: Target, order: np.ndarray, chains: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbers, constants and starts of one data set, in coordinates from an inverse-Wishart fit."""
    fit, d = approximation(target, rng), len(target.scale)
    if isinstance(target.prior, LKJ):
        power, added, terms = target.prior.eta - 1, np.zeros((d, d)), target.prior._terms(d, target.units)
    else:
        power, added, terms = stand_in(target, fit, rng)
    # Several modes need coordinates that favour none, and starts in all, so that R-hat can tell.
    has_modes = has_mirror_modes(target, fit, rng)
    block = order[:, None], order
    centre = (fit.scale / fit.df)[block]
    root = np.diag(np.sqrt(diagonal(centre))) if has_modes else np.linalg.cholesky(centre, upper=True)
    whitener, draws = np.triu(np.linalg.inv(root)), _feasible_draws(target, fit, chains, has_modes, rng)
    triangles = np.linalg.cholesky(draws[:, *block], upper=True) @ whitener
    starts = triangles / diagonal(triangles)[:, None, :]
    starts[:, range(d), range(d)] = np.log(diagonal(triangles))
    of_columns = np.transpose(np.broadcast_arrays(*terms))[order].ravel()
    numbers = np.concatenate([[power, has_modes], of_columns, order, target.units[order]])
    constants = np.array([root, root.T, whitener, whitener.T @ added[block] @ whitener])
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
    likelihood: Likelihood,
    prior: ConjugatePrior | HuangWand,
    order: np.ndarray,
    chains: int,
    rng: np.random.Generator,
) -> Model:
    d = likelihood.dim
    constants, starts = np.zeros((4, d, d)), np.zeros((chains, d))
    if isinstance(prior, HuangWand):
        model = hierarchy_of(likelihood, prior)
        numbers = np.array([model.df - likelihood.n, model.state_df, *model.offsets[order]])
        starts = model.starts(chains, rng)[:, order]
        return Model(conditional, numbers, constants, starts, model.units, model.tails)
    posterior, proper = updated(likelihood, prior), proper_part(prior)
    units = np.sqrt(diagonal(posterior.scale) / posterior.df)
    if proper is not None:
        constants[0] = (proper.scale / outer(units))[order[:, None], order]
    # An improper prior is held down by the complete rows alone.
    rows, df = (
        likelihood.fewest_rows() if proper else likelihood.complete_rows().n,
        posterior.df - likelihood.n,
    )
    return Model(conditional, np.array([df, 0.0]), constants, starts, units, Tails(df + rows))
