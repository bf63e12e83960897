"""Importance sampling: choosing what to draw from, and judging the weights."""

import functools
import math
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
import scipy

from .._integration.accumulation import NO_WEIGHT, WeightedSums, run
from .._integration.sampler import Entries, Sampler
from .._integration.sobol import Points, uses_sobol
from .._likelihoods.gaussian import Likelihood
from .._linalg import upper_factor
from .._models.target import Target, likelihood_alone
from .._runtime.seeds import new_key
from ..distributions import InverseWishart
from .diagnostics import pareto_tail_size
from .modes import Modes, modes_of
from .proposals import Mixture, adapted, has_mirror_modes
from .weighted_draws import BlockSampler, SobolMixtureSampler, fused_sampler
from .weighted_sample import WeightedSample

_SMALLEST_WEIGHTS_ESS = 100
_LARGEST_PARETO_K = 0.7
_NEARLY_ALL = 0.9  # of the draws; with an ESS above it, a heavy tail among the weights does no harm
_COLLAPSED_SHARE = 0.02
_SMALLEST_ESS_OVER_MODES = 50
_DRAWS_OVER_MODES = 4000
_LARGEST_MEAN = 1e100  # in units in which the posterior is near 1

# For `sample_if_it_suits`.
_MOST_COLUMNS_TO_TRY = 30
_GOOD_SHARE = 0.1
_LAST_RESORT_SHARE = 0.002
_MOST_DRAWS = 2**20
_WANTED_ESS = 30_000


class Options(NamedTuple):
    """As `importance` takes them."""

    draws: int | None
    rtol: float | None = None
    points: Points = None
    executor: Executor | None = None
    workers: int | None = None
    progress: bool | None = None


def weighted_sample(
    likelihood: Likelihood,
    target: Target,
    source: Any,
    is_prior: bool,
    options: Options,
    rng: np.random.Generator,
) -> WeightedSample:
    """From inverse Wisharts, from a prior's `rvs`, or if `source` is None from an adapted proposal."""
    modes, is_adaptive = modes_of(target, rng), source is None
    if isinstance(source, InverseWishart | Mixture):
        source = (source if isinstance(source, Mixture) else Mixture.of([source])).in_units(target.units)
    elif is_adaptive and _misses_modes(target, modes, source := _adapted(target, modes, rng)[0], rng):
        raise RuntimeError(
            "the posterior has modes with correlations of opposite signs, or others, which no inverse "
            "Wishart covers. Check that the prior is in the units of the data, or use fit(data, prior)"
        )
    weighed = target if isinstance(source, Mixture) else likelihood_alone(likelihood, target.units)
    if is_prior and options.points is None:
        options = options._replace(points="random")
    sample = _judged(_run(weighed, source, modes, options, rng), is_adaptive)
    problems, draws, rtol = sample.problems, sample.sums.draws, options.rtol
    if problems and is_adaptive and sample.sums.ess < _COLLAPSED_SHARE * draws:
        raise RuntimeError(f"no inverse Wishart is close enough to this posterior. {problems[0]}")
    is_unchecked = not (is_adaptive or is_prior or problems)  # a given proposal, whose weights look good
    if is_unchecked and not any(_has_finite_variance(target, each) for each in source.components):
        problems.append(
            "The proposal has lighter tails than the posterior, so the estimates have infinite variance and "
            'mcse is too small. Use proposal="adaptive", or lower the proposal\'s df and scale.'
        )
    elif is_unchecked and _ess_over_modes(target, modes, source, draws, rng) < _SMALLEST_ESS_OVER_MODES:
        problems.append(
            "The posterior has several modes and the proposal hardly reaches one of them, so the estimates "
            'are wrong by more than mcse. Use proposal="adaptive".'
        )
    if rtol and not _is_accurate(sample.entries.centre, rtol, sample.sums):
        problems.append(f"The run did not reach rtol={rtol:g} in {draws:,} draws. Allow more.")
    return sample


def sample_if_it_suits(
    target: Target, modes: Modes, rng: np.random.Generator, progress: bool | None
) -> WeightedSample | None:
    """A run with an adapted proposal, or None unless its weights are good by a wide margin.

    The margin is narrower where chains do badly: between modes that are apart, and at the edge of a support.
    """
    if len(target.units) > _MOST_COLUMNS_TO_TRY:
        return None
    (source, share), is_hard = _adapted(target, modes, rng), modes.are_apart or modes.have_walls
    least_share, largest_k = (_LAST_RESORT_SHARE, _LARGEST_PARETO_K) if is_hard else (_GOOD_SHARE, 0.5)
    if share < least_share or _misses_modes(target, modes, source, rng):
        return None
    draws = 2 ** math.ceil(math.log2(min(_MOST_DRAWS, _WANTED_ESS / share)))
    sample = _run(target, source, modes, Options(draws, progress=progress), rng)
    is_good = sample.pareto_k < largest_k or sample.sums.ess > _NEARLY_ALL * draws
    return sample if is_good and sample.sums.ess > least_share / 2 * draws else None


def _adapted(target: Target, modes: Modes, rng: np.random.Generator) -> tuple[Mixture, float]:
    return adapted(target, modes.fits, modes.have_walls, rng)


def _misses_modes(target: Target, modes: Modes, proposal: Mixture, rng: np.random.Generator) -> bool:
    return not modes.are_all or (target.prior is not None and has_mirror_modes(target, proposal, rng))


def _run(
    target: Target, source: Any, modes: Modes, options: Options, rng: np.random.Generator
) -> WeightedSample:
    entries = Entries(target.units, modes.fits[0].scale / modes.fits[0].df)
    sampler, rtol = _sampler(target, source, entries, options, new_key(rng)), options.rtol
    is_enough = None if rtol is None else functools.partial(_is_accurate, entries.centre, rtol)
    draws = options.draws or sampler.default_draws(rtol)
    workers, executor, progress = options.workers, options.executor, options.progress
    sums, tail = run(sampler, draws, is_enough, workers, executor, progress, pareto_tail_size)
    if not (np.isfinite(sums.mcse).all() and np.abs(sums.mean).max() < _LARGEST_MEAN):
        raise ValueError(NO_WEIGHT)
    if isinstance(source, Mixture) and sampler.is_sobol:
        source = Mixture.of(source.components)
    return WeightedSample(sampler, entries, source, sums, tail)


def _sampler(target: Target, source: Any, entries: Entries, options: Options, key: np.ndarray) -> Sampler:
    if not isinstance(source, Mixture):
        if options.points == "sobol":
            raise ValueError('points="sobol" cannot sample this prior; use proposal="adaptive"')
        return BlockSampler(target, source, entries, key)
    first, *others = source.components
    is_sobol = uses_sobol(options.points, first.dim, first.df, options.draws)
    if not others:
        return fused_sampler(target, first, entries, is_sobol, key)
    # Sobol points need equal shares, and gain little across the edge of a support.
    return (SobolMixtureSampler if options.points == "sobol" else BlockSampler)(target, source, entries, key)


def _judged(sample: WeightedSample, is_adaptive: bool) -> WeightedSample:
    ess, k, draws = sample.sums.ess, sample.pareto_k, sample.sums.draws
    if ess < _SMALLEST_WEIGHTS_ESS or (k > _LARGEST_PARETO_K and ess < _NEARLY_ALL * draws):
        advice = "Use fit(data, prior)" if is_adaptive else 'Use proposal="adaptive"'
        sample.problems.append(
            f"The importance weights cannot be trusted: the ESS of {draws:,} draws is {ess:.1f} "
            f"(wanted: {_SMALLEST_WEIGHTS_ESS}), and Pareto k is {k:.2f} (wanted: under "
            f"{_LARGEST_PARETO_K}). {advice}, or many more draws."
        )
    return sample


def _is_accurate(centre: np.ndarray, rtol: float, sums: WeightedSums) -> bool:
    rows, columns = np.triu_indices(len(centre))
    sds = np.sqrt(centre.diagonal() + sums.mean[rows == columns])
    return sums.ess >= _SMALLEST_WEIGHTS_ESS and bool((sums.mcse <= rtol * sds[rows] * sds[columns]).all())


def _has_finite_variance(target: Target, proposal: InverseWishart) -> bool:
    """Known only under a conjugate prior: the squared weights are then an inverse-Wishart kernel."""
    if target.power or target.prior:
        return True
    df, scale = 2 * target.df - proposal.df, 2 * target.scale - proposal.scale
    return bool(df > proposal.dim - 1) and upper_factor(scale) is not None


def _ess_over_modes(
    target: Target, modes: Modes, source: Mixture, draws: int, rng: np.random.Generator
) -> float:
    """What a proposal's ESS would be if it had met every mode, judged from draws that do meet them."""
    if not modes.fits[1:]:
        return math.inf
    pilot = (cover := _adapted(target, modes, rng)[0]).rvs(_DRAWS_OVER_MODES, rng=rng)
    log_weights = target.log_weights(cover, pilot)
    pilot, log_weights = pilot[log_weights > -np.inf], log_weights[log_weights > -np.inf]
    squares = scipy.special.logsumexp(2 * log_weights + cover.logpdf(pilot) - source.logpdf(pilot))
    return draws * math.exp(2 * scipy.special.logsumexp(log_weights) - squares) / _DRAWS_OVER_MODES
