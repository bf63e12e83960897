"""The chain step of a prior that is given by its density, in coordinates that a fit has whitened."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._kernels.chains import black_box, separable
from .._likelihoods.gaussian import Likelihood
from .._linalg import diagonal, outer
from .._models.base import ChainStep, usual_draws
from .._models.density import DensityPrior
from .._models.target import Tails, Target
from .modes import Modes, modes_of
from .proposals import Mixture, has_mirror_modes
from .variational import stand_in


def cholesky_step(
    likelihood: Likelihood,
    prior: DensityPrior,
    modes: Modes | None,
    order: np.ndarray,
    chains: int,
    rng: np.random.Generator,
) -> ChainStep:
    batch = likelihood.n.shape
    prior.check(likelihood)  # for the whole batch, so that an error names the item
    targets = [prior.target(likelihood.item(index)) for index in np.ndindex(batch)]
    found = [(target, modes or modes_of(target, rng)) for target in targets]
    parameters, starts = zip(*(_whitened(prior, *each, order, chains, rng) for each in found), strict=True)

    def stacked(items: Iterable[Any]) -> np.ndarray:
        return np.reshape(items := list(items), batch + np.shape(items[0]))

    has_gradient = prior.separable_form(targets[0].units) is not None
    d, is_complete = likelihood.dim, likelihood.incomplete is None
    # Such a posterior is nearly normal, and a longer trajectory would come back to its mirror image.
    is_round = has_gradient and is_complete and bool((likelihood.n >= 2.5 * d).all())
    return ChainStep(
        separable if has_gradient else black_box,
        separable.Parameters._make(map(stacked, zip(*parameters, strict=True))),
        stacked(starts),
        likelihood.sample_sds(),
        Tails._make(map(stacked, zip(*(target.tails for target in targets), strict=True))),
        leapfrog_steps=max(3, round(1.1 * math.sqrt(d))) if is_round else 8 if d < 16 else 16,
        first_run=(usual_draws(likelihood), 100, 2) if is_round else None,
        acceptance=0.8 if has_gradient else 0.4,
        has_exact_gradient=has_gradient,
        has_modes_apart=any(each.are_apart for _, each in found),
        has_walls=any(each.have_walls for _, each in found),
    )


def _whitened(
    prior: DensityPrior,
    target: Target,
    modes: Modes,
    order: np.ndarray,
    chains: int,
    rng: np.random.Generator,
) -> tuple[separable.Parameters, np.ndarray]:
    """The parameters and starts of one data set."""
    fit, d, form = modes.fits[0], len(target.scale), prior.separable_form(target.units)
    power, added, terms = stand_in(target, fit, rng) if form is None else (form[0], np.zeros((d, d)), form[1])
    # Mirror modes need coordinates that favour none.
    has_modes = has_mirror_modes(target, Mixture.of([fit]), rng)
    block = order[:, None], order
    centre = (fit.scale / fit.df)[block]
    root = np.diag(np.sqrt(diagonal(centre))) if has_modes else np.linalg.cholesky(centre, upper=True)
    whitener, draws = np.triu(np.linalg.inv(root)), _feasible_draws(target, modes, chains, has_modes, rng)
    inverses = np.linalg.inv(np.linalg.cholesky(draws[:, *block], upper=True) @ whitener)
    starts = inverses / diagonal(inverses)[:, None, :]
    starts[:, range(d), range(d)] = -np.log(diagonal(inverses))
    parameters = separable.Parameters(
        np.array(power),
        np.transpose(np.broadcast_arrays(*terms))[order],
        np.array(has_modes),
        root,
        whitener,
        whitener.T @ added[block] @ whitener,
        order,
        target.units[order],
    )
    return parameters, starts.mT[:, *np.tril_indices(d)]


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
