"""Each prior in the form that the chain kernel takes, with its starting points."""

import functools
from typing import Any

import numpy as np

from .._kernels.chains import conditional, custom, lkj
from .._kernels.simd import LANES
from .._linalg import diagonal, outer
from ..posterior.base import Tails
from ..priors import LKJ, ConjugatePrior, CustomPrior, FactorShrinkage, HuangWand, Prior
from .chains import Model
from .conjugate import proper_part, updated
from .huang_wand import hierarchy_of
from .likelihood import Likelihood
from .modes import Modes, modes_of
from .proposals import Mixture, has_mirror_modes
from .regression import stand_in
from .shrinkage import shrinkage_model
from .staircase import staircase_of
from .targets import Target, refuse_degenerate, target_of


def model_of(
    likelihood: Likelihood, prior: Prior, chains: int, rng: np.random.Generator, modes: Modes | None = None
) -> Model:
    """`modes` saves a second search for those of one data set."""
    assert chains % LANES == 0
    build: Any = (
        functools.partial(_hamiltonian, modes) if isinstance(prior, LKJ | CustomPrior) else _conditional
    )
    build = shrinkage_model if isinstance(prior, FactorShrinkage) else build
    if likelihood.gaps is None:
        return build(likelihood, prior, np.arange(likelihood.dim), chains, rng)
    stairs = staircase_of(likelihood.gaps, levels_are_cheap=build is _conditional)
    return build(likelihood, prior, stairs.order, chains, rng)._replace(staircase=stairs)


def _hamiltonian(
    modes: Modes | None,
    likelihood: Likelihood,
    prior: LKJ | CustomPrior,
    order: np.ndarray,
    chains: int,
    rng: np.random.Generator,
) -> Model:
    batch = likelihood.n.shape
    refuse_degenerate(likelihood, prior)  # for the whole batch, so that an error names the item
    targets = [target_of(likelihood.item(index), prior) for index in np.ndindex(batch)]
    found = [(target, modes or modes_of(target, rng)) for target in targets]
    items = zip(*((*_whitened(*each, order, chains, rng), *each[0].tails) for each in found), strict=True)
    numbers, constants, starts, *tails = (np.reshape(item, batch + np.shape(item[0])) for item in items)
    steps_of, acceptance = (lkj, 0.8) if isinstance(prior, LKJ) else (custom, 0.4)
    steps = 8 if likelihood.dim < 16 else 16
    parts = steps_of, numbers, constants, starts, likelihood.sample_sds(), Tails(*tails)
    return Model(
        *parts,
        steps,
        acceptance,
        position_is_covariance=True,
        has_modes_apart=any(each.are_apart for _, each in found),
    )


def _whitened(
    target: Target, modes: Modes, order: np.ndarray, chains: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbers, constants and starts of one data set, in coordinates from an inverse-Wishart fit."""
    fit, d = modes.fits[0], len(target.scale)
    if isinstance(target.prior, LKJ):
        power, added, terms = target.prior.eta - 1, np.zeros((d, d)), target.prior._terms(d, target.units)
    else:
        power, added, terms = stand_in(target, fit, rng)
    # Mirror modes need coordinates that favour none.
    has_modes = has_mirror_modes(target, Mixture.of([fit]), rng)
    block = order[:, None], order
    centre = (fit.scale / fit.df)[block]
    root = np.diag(np.sqrt(diagonal(centre))) if has_modes else np.linalg.cholesky(centre, upper=True)
    whitener, draws = np.triu(np.linalg.inv(root)), _feasible_draws(target, modes, chains, has_modes, rng)
    triangles = np.linalg.cholesky(draws[:, *block], upper=True) @ whitener
    starts = triangles / diagonal(triangles)[:, None, :]
    starts[:, range(d), range(d)] = np.log(diagonal(triangles))
    of_columns = np.transpose(np.broadcast_arrays(*terms))[order].ravel()
    numbers = np.concatenate([[power, has_modes], of_columns, order, target.units[order]])
    constants = np.array([root, root.T, whitener, whitener.T @ added[block] @ whitener])
    return numbers, constants, starts.mT[:, *np.tril_indices(d)]


def _feasible_draws(
    target: Target, modes: Modes, chains: int, flip: bool, rng: np.random.Generator
) -> np.ndarray:
    """Draws at which the prior is not zero, from every mode, so that R-hat can tell if chains stay put."""
    groups = []
    for fit in modes.fits[:chains]:
        for size in chains, 64 * chains:
            signs = rng.choice([-1, 1] if flip and not modes.fits[1:] else [1], (size, fit.dim))
            draws = np.concatenate([fit.rvs(size, rng=rng) * outer(signs), [fit.scale / fit.df]])
            feasible = draws[target.log_density(draws) > -np.inf]
            if len(feasible) >= chains:
                break
        groups += [np.resize(feasible, (chains, fit.dim, fit.dim))] if len(feasible) else []
    if not groups:
        raise ValueError("the prior is zero at every matrix tried near the data, so the chains cannot start")
    return np.stack(groups, 1).reshape(-1, *groups[0].shape[1:])[:chains]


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
