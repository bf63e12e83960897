"""Importance sampling: weighted Monte Carlo from the prior, a given proposal or an adapted one."""

import functools
import math
from concurrent.futures import Executor
from typing import Literal

import numpy as np

from .. import _checks as checks
from .._linalg import outer, upper_factor
from .._runtime.seeds import Seed, generator, new_key
from .._runtime.workers import honours_workers
from ..distributions import InverseWishart
from ..posterior import ImportancePosterior
from ..posterior.importance import WeightedSums
from ..priors import LKJ, ConjugatePrior, CustomPrior, FactorShrinkage, HuangWand, Prior
from ..scatter import Data
from .conjugate import proper_part
from .huang_wand import hierarchy_of
from .likelihood import Likelihood, check_prior, likelihood_of
from .proposals import adapted, approximation, has_mirror_modes
from .samplers import BlockSampler, FusedSampler, Source
from .targets import Target, likelihood_alone, target_of
from .weighing import Sampler, run

_SMALLEST_WEIGHTS_ESS = 100
_LARGEST_PARETO_K = 0.7

# For `fit`.
_MOST_COLUMNS_TO_TRY = 30
_GOOD_SHARE = 0.1
_WANTED_ESS = 30_000


@honours_workers
def importance(
    data: Data,
    prior: Prior,
    *,
    draws: int = 100_000,
    proposal: Literal["adaptive", "prior"] | InverseWishart = "adaptive",
    rtol: float | None = None,
    executor: Executor | None = None,
    assume_centered: bool = False,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> ImportancePosterior:
    """Weighted Monte Carlo, in constant memory however many draws it makes.

    A run whose weights cannot be trusted gives an `UnreliableRunWarning`. If even the adaptive proposal
    collapses, as it can for many columns and few rows, that is an error; use `fit`.

    Parameters
    ----------
    data : array_like of shape (n, d), DataFrame or Scatter
    prior : any but FactorShrinkage
    draws : int
        The number of draws; with `rtol`, the most that may be made.
    proposal : "adaptive", "prior" or InverseWishart
        "adaptive" fits an inverse Wishart to the posterior. "prior" is the textbook method, which needs a
        proper prior and fails beyond two or three columns.
    rtol : float, optional
        Stop once every ``mcse[i, j]`` is at most ``rtol * sqrt(mean[i, i] * mean[j, j])``.
    executor : concurrent.futures.Executor, optional
        Run the draws there, as with a Dask ``client.get_executor()``. The result does not depend on it.
    assume_centered : bool
        Whether the mean is known to be zero.
    rng : optional
        Anything that `numpy.random.default_rng` takes.
    workers : int, optional
        The most threads to use: by default all cores, or one in each task of an executor.
    progress : bool, optional
        Whether to show a progress bar; by default only for a long run on a terminal.
    """
    check_prior(prior)
    if isinstance(prior, FactorShrinkage):
        raise TypeError("FactorShrinkage has no density in closed form to weigh by; use fit(data, prior)")
    draws, rng = checks.count(draws, "draws", 1), generator(rng)
    rtol = None if rtol is None else checks.number_above(rtol, "rtol", 0)
    likelihood = likelihood_of(data, assume_centered, prior)
    if likelihood.n.ndim:
        raise ValueError("importance takes one data set and one prior, not a batch; use fit, or a loop")
    kind = _kind_of(proposal, likelihood.dim)
    target = target_of(likelihood, prior)
    guess = approximation(target, rng)
    source = (
        adapted(target, guess, rng)[0] if kind == "adaptive" else _source(proposal, prior, likelihood, target)
    )
    if (
        kind == "adaptive"
        and target.prior
        and isinstance(source, InverseWishart)
        and has_mirror_modes(target, source, rng)
    ):
        raise RuntimeError(
            "the posterior has modes with correlations of opposite signs, which no inverse Wishart covers. "
            "Check that the prior is in the units of the data, or use fit(data, prior)"
        )
    if not isinstance(source, InverseWishart):
        target = likelihood_alone(likelihood, target.units, target.tails)
    sampler = _sampler(target, source, guess, rng)
    is_enough = None if rtol is None else functools.partial(_is_accurate, sampler.centre, rtol)
    sums, tail = run(sampler, draws, is_enough, workers, executor, progress)
    posterior = _posterior(likelihood, prior, kind, target, sampler, sums, tail)
    if posterior.problems and kind == "adaptive" and posterior.ess < 0.02 * draws:
        raise RuntimeError(f"no inverse Wishart is close enough to this posterior. {posterior.problems[0]}")
    if kind == "given" and not posterior.problems and not _has_finite_variance(target, source):
        posterior.problems.append(
            "The proposal has lighter tails than the posterior, so the estimates have infinite variance and "
            'mcse is too small. Use proposal="adaptive", or lower the proposal\'s df and scale.'
        )
    if is_enough and not is_enough(sums):
        posterior.problems.append(f"The run did not reach rtol={rtol:g} in {draws:,} draws. Allow more.")
    posterior._warn_of_problems()
    return posterior


def importance_if_it_suits(
    likelihood: Likelihood,
    prior: LKJ | CustomPrior,
    rng: np.random.Generator,
    workers: int | None,
    progress: bool | None,
) -> ImportancePosterior | None:
    """A run with an adapted proposal, or None unless its weights are good by a wide margin."""
    if likelihood.dim > _MOST_COLUMNS_TO_TRY:
        return None
    target = target_of(likelihood, prior)
    guess = approximation(target, rng)
    source, share = adapted(target, guess, rng)
    if share < _GOOD_SHARE or has_mirror_modes(target, source, rng):
        return None
    sampler = _sampler(target, source, guess, rng)
    draws = math.ceil(_WANTED_ESS / share / sampler.block_size) * sampler.block_size
    posterior = _posterior(
        likelihood, prior, "adaptive", target, sampler, *run(sampler, draws, None, workers, None, progress)
    )
    is_good = posterior.ess > _GOOD_SHARE / 2 * draws and (
        posterior.pareto_k < 0.5 or posterior.ess > 0.9 * draws
    )
    return posterior if is_good else None


def _kind_of(proposal: object, d: int) -> str:
    if isinstance(proposal, InverseWishart):
        if proposal.dim != d or proposal.batch_shape:
            raise ValueError(
                f"proposal must be one {d} x {d} InverseWishart to match the data, not {proposal!r}"
            )
        return "given"
    if not isinstance(proposal, str) or proposal not in ("adaptive", "prior"):
        error = ValueError if isinstance(proposal, str) else TypeError
        raise error(f'proposal must be "adaptive", "prior" or an InverseWishart, not {proposal!r}')
    return proposal


def _source(proposal: object, prior: Prior, likelihood: Likelihood, target: Target) -> Source:
    """The given proposal or the prior; an inverse Wishart is put in the target's units."""
    chosen = proposal if isinstance(proposal, InverseWishart) else prior
    if isinstance(chosen, HuangWand):
        return HuangWand(chosen.df, hierarchy_of(likelihood, chosen).scales)
    if isinstance(chosen, LKJ | CustomPrior):
        return chosen
    assert isinstance(chosen, ConjugatePrior)
    if (proper := proper_part(chosen)) is None:
        raise ValueError(f'proposal="prior" cannot sample {chosen!r}, which is improper; use "adaptive"')
    return InverseWishart._unchecked(proper.df, proper.scale / outer(target.units))


def _sampler(target: Target, source: Source, guess: InverseWishart, rng: np.random.Generator) -> Sampler:
    centre, key = guess.scale / guess.df, new_key(rng)
    if isinstance(source, InverseWishart) and target.prior is None:
        return FusedSampler(target, source, centre, key)
    return BlockSampler(target, source, centre, key)


def _posterior(
    likelihood: Likelihood,
    prior: Prior,
    kind: str,
    target: Target,
    sampler: Sampler,
    sums: WeightedSums,
    tail: np.ndarray,
) -> ImportancePosterior:
    method = f"Importance sampling, {type(prior).__name__} prior, {kind} proposal"
    is_certain = likelihood.n == 0 and not isinstance(prior, CustomPrior)
    log_evidence = 0.0 if is_certain else sums.log_mean_weight + sampler.log_constant
    posterior = ImportancePosterior(
        likelihood.observed, method, target.tails, sampler, sums, tail, log_evidence
    )
    ess, k = posterior.ess, posterior.pareto_k
    # A heavy tail among weights that are nearly equal does no harm.
    if ess < _SMALLEST_WEIGHTS_ESS or (k > _LARGEST_PARETO_K and ess < 0.9 * sums.draws):
        advice = "Use fit(data, prior)" if kind == "adaptive" else 'Use proposal="adaptive"'
        posterior.problems.append(
            f"The importance weights cannot be trusted: the ESS of {sums.draws:,} draws is {ess:.1f} "
            f"(wanted: {_SMALLEST_WEIGHTS_ESS}), and Pareto k is {k:.2f} (wanted: under "
            f"{_LARGEST_PARETO_K}). {advice}, or many more draws."
        )
    return posterior


def _is_accurate(centre: np.ndarray, rtol: float, sums: WeightedSums) -> bool:
    rows, columns = np.triu_indices(len(centre))
    sds = np.sqrt(centre.diagonal() + sums.mean[rows == columns])
    return sums.ess >= _SMALLEST_WEIGHTS_ESS and bool((sums.mcse <= rtol * sds[rows] * sds[columns]).all())


def _has_finite_variance(target: Target, proposal: Source) -> bool:
    """Known only under a conjugate prior: the squared weights are then an inverse-Wishart kernel."""
    if target.power or target.prior or not isinstance(proposal, InverseWishart):
        return True
    df, scale = 2 * target.df - proposal.df, 2 * target.scale - proposal.scale
    return bool(df > proposal.dim - 1) and upper_factor(scale) is not None
