"""Importance sampling: weighted Monte Carlo from the prior, a given proposal or an adapted one."""

import functools
import math
from concurrent.futures import Executor
from typing import Literal

import numpy as np
import scipy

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
from .modes import Modes, modes_of
from .proposals import Mixture, adapted, has_mirror_modes
from .samplers import BlockSampler, FusedSampler, Source
from .targets import Target, likelihood_alone, target_of
from .weighing import Sampler, run

_SMALLEST_WEIGHTS_ESS = 100
_LARGEST_PARETO_K = 0.7

# For `fit`.
_MOST_COLUMNS_TO_TRY = 30
_GOOD_SHARE = 0.1
_LAST_RESORT_SHARE = 0.002
_MOST_DRAWS = 1_000_000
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
        "adaptive" fits an inverse Wishart to each mode of the posterior. "prior" is the textbook method,
        which needs a proper prior and fails beyond two or three columns.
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
    checks.refuse_other_order(getattr(proposal, "_labels", None), likelihood.observed.names, "proposal")
    target = target_of(likelihood, prior)
    modes = modes_of(target, rng)
    if kind != "adaptive":
        source = _source(proposal, prior, likelihood, target)
    elif _misses_modes(target, modes, source := adapted(target, modes.fits, modes.have_walls, rng)[0], rng):
        raise RuntimeError(
            "the posterior has modes with correlations of opposite signs, or others, which no inverse "
            "Wishart covers. Check that the prior is in the units of the data, or use fit(data, prior)"
        )
    weighed = (
        target if isinstance(source, Mixture) else likelihood_alone(likelihood, target.units, target.tails)
    )
    sampler = _sampler(weighed, source, modes.fits[0], rng)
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
    if (
        kind != "adaptive"
        and not posterior.problems
        and _ess_over_modes(target, modes, source, draws, rng) < 50
    ):
        posterior.problems.append(
            "The posterior has several modes and the proposal hardly reaches one of them, so the estimates "
            'are wrong by more than mcse. Use proposal="adaptive".'
        )
    if is_enough and not is_enough(sums):
        posterior.problems.append(f"The run did not reach rtol={rtol:g} in {draws:,} draws. Allow more.")
    posterior._warn_of_problems()
    return posterior


def importance_if_it_suits(
    likelihood: Likelihood, target: Target, modes: Modes, rng: np.random.Generator, progress: bool | None
) -> ImportancePosterior | None:
    """A run with an adapted proposal, or None unless its weights are good by a wide margin.

    The margin is narrower where chains do badly: between modes that are apart, and at the edge of a support.
    """
    if likelihood.dim > _MOST_COLUMNS_TO_TRY:
        return None
    source, share = adapted(target, modes.fits, modes.have_walls, rng)
    is_hard = modes.are_apart or modes.have_walls
    least_share, largest_k = (_LAST_RESORT_SHARE, _LARGEST_PARETO_K) if is_hard else (_GOOD_SHARE, 0.5)
    if share < least_share or _misses_modes(target, modes, source, rng):
        return None
    sampler = _sampler(target, source, modes.fits[0], rng)
    draws = math.ceil(min(_MOST_DRAWS, _WANTED_ESS / share) / sampler.block_size) * sampler.block_size
    sums, tail = run(sampler, draws, None, None, None, progress)
    posterior = _posterior(likelihood, target.prior, "adaptive", target, sampler, sums, tail)
    is_good = posterior.pareto_k < largest_k or posterior.ess > 0.9 * draws
    return posterior if is_good and posterior.ess > least_share / 2 * draws else None


def _misses_modes(target: Target, modes: Modes, proposal: Mixture, rng: np.random.Generator) -> bool:
    return not modes.are_all or (target.prior is not None and has_mirror_modes(target, proposal, rng))


def _ess_over_modes(
    target: Target, modes: Modes, source: Source, draws: int, rng: np.random.Generator
) -> float:
    """What a proposal's ESS would be if it had met every mode, judged from draws that do meet them."""
    if not (modes.fits[1:] and isinstance(source, Mixture)):  # draws from the prior favour none of its modes
        return math.inf
    pilot = (cover := adapted(target, modes.fits, modes.have_walls, rng)[0]).rvs(4000, rng=rng)
    log_weights = target.log_weights(cover, pilot)
    pilot, log_weights = pilot[log_weights > -np.inf], log_weights[log_weights > -np.inf]
    squares = scipy.special.logsumexp(2 * log_weights + cover.logpdf(pilot) - source.logpdf(pilot))
    return draws * math.exp(2 * scipy.special.logsumexp(log_weights) - squares) / 4000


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
    return Mixture.of([InverseWishart._unchecked(proper.df, proper.scale / outer(target.units))])


def _sampler(target: Target, source: Source, guess: InverseWishart, rng: np.random.Generator) -> Sampler:
    centre, key = guess.scale / guess.df, new_key(rng)
    if isinstance(source, Mixture) and target.prior is None:
        return FusedSampler(target, source.components[0], centre, key)
    return BlockSampler(target, source, centre, key)


def _posterior(
    likelihood: Likelihood,
    prior: Prior | None,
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


def _has_finite_variance(target: Target, source: Source) -> bool:
    """Known only under a conjugate prior: the squared weights are then an inverse-Wishart kernel."""
    if target.power or target.prior or not isinstance(source, Mixture):
        return True
    proposal = source.components[0]
    df, scale = 2 * target.df - proposal.df, 2 * target.scale - proposal.scale
    return bool(df > proposal.dim - 1) and upper_factor(scale) is not None
