"""Importance sampling: weighted Monte Carlo from the prior, a given proposal or an adapted one."""

import functools
import math
from concurrent.futures import Executor
from typing import Literal

import numpy as np
import scipy

from .. import _checks as checks
from .._linalg import half_dfs, inverse, outer
from .._runtime.seeds import Seed, generator, new_key
from ..distributions import InverseWishart
from ..posterior import ImportancePosterior
from ..posterior.importance import WeightedSums
from ..priors import HuangWand, Prior
from ..scatter import Data
from .conjugate import proper_part
from .likelihood import check_prior, likelihood_of
from .targets import Target, target_of
from .weighing import FusedSampler, run

_SMALLEST_ESS = 100
_LARGEST_PARETO_K = 0.7
_PILOT_ROUNDS = 2
_FLOATS_IN_PILOT = 2**22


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
    prior : InverseWishart, NormalInverseWishart, Jeffreys, IndependenceJeffreys or HuangWand
    draws : int
        The number of draws; with `rtol`, the most that may be made.
    proposal : "adaptive", "prior" or InverseWishart
        "adaptive" fits an inverse Wishart to the posterior. "prior" is the textbook method, which needs an
        inverse-Wishart prior and fails beyond two or three columns.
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
    draws, rng = checks.count(draws, "draws", 1), generator(rng)
    rtol = None if rtol is None else checks.number_above(rtol, "rtol", 0)
    likelihood = likelihood_of(data, assume_centered, prior)
    if likelihood.n.ndim:
        raise ValueError(
            "importance takes one data set and one prior, not a batch; use fit, or call it in a loop"
        )
    target = target_of(likelihood, prior)
    guess = target.approximation()
    centre = guess.scale / guess.df
    kind = proposal if isinstance(proposal, str) else "given"
    if proposal == "adaptive":
        sampled = _adapted(target, guess, rng)
    else:
        chosen = _chosen_proposal(proposal, prior, likelihood.dim)
        sampled = InverseWishart._unchecked(chosen.df, chosen.scale / outer(target.units))
    sampler = FusedSampler(target, sampled, centre, new_key(rng))
    is_enough = None if rtol is None else functools.partial(_is_accurate, centre, rtol)
    sums, tail = run(sampler, draws, is_enough, workers, executor, progress)
    method = f"Importance sampling, {type(prior).__name__} prior, {kind} proposal"
    log_evidence = sums.log_mean_weight + sampler.log_constant if likelihood.n else 0.0
    posterior = ImportancePosterior(
        likelihood.observed, method, np.asarray(target.df), sampler, sums, tail, log_evidence
    )
    _judge(posterior, target, sampled, kind)
    if is_enough and not is_enough(sums):
        posterior.problems.append(
            f"The run did not reach rtol={rtol:g} in {draws:,} draws. Allow more draws."
        )
    posterior._warn_of_problems()
    return posterior


def _chosen_proposal(proposal: object, prior: Prior, d: int) -> InverseWishart:
    if isinstance(proposal, InverseWishart):
        if proposal.dim != d or proposal.batch_shape:
            raise ValueError(
                f"proposal must be one {d} x {d} InverseWishart to match the data, not {proposal!r}"
            )
        return proposal
    if not isinstance(proposal, str) or proposal != "prior":
        error = ValueError if isinstance(proposal, str) else TypeError
        raise error(f'proposal must be "adaptive", "prior" or an InverseWishart, not {proposal!r}')
    if isinstance(prior, HuangWand) or (proper := proper_part(prior)) is None:
        fault = "not an inverse Wishart" if isinstance(prior, HuangWand) else "improper"
        raise ValueError(
            f'proposal="prior" cannot sample {type(prior).__name__}, which is {fault}; use "adaptive"'
        )
    return proper


def _adapted(target: Target, guess: InverseWishart, rng: np.random.Generator) -> InverseWishart:
    """The inverse Wishart that matches the posterior's E[P] and E[log |P|] in pilot runs, then widened."""
    d = guess.dim
    pilot = min(max(2000, 30 * d * d), _FLOATS_IN_PILOT // d**2)
    for _ in range(_PILOT_ROUNDS if target.power and pilot > d * d else 0):
        sampler = FusedSampler(target, _widened(guess), guess.scale / guess.df, new_key(rng))
        draws, log_weights = map(np.concatenate, zip(*sampler.replay(pilot), strict=True))
        weights = np.exp(log_weights - log_weights.max())
        draws, weights = draws[weights > 1e-9], weights[weights > 1e-9] / weights.sum()
        if 1 / (weights**2).sum() < d * d + 10:  # too noisy to improve on the guess
            break
        precision = np.einsum("m,mij", weights, inverse(draws))
        spread = -np.linalg.slogdet(precision)[1] - weights @ np.linalg.slogdet(draws)[1]
        df = _df_with_spread(spread, d, target.df)
        guess = InverseWishart._unchecked(df, df * inverse(precision))
    return _widened(guess)


def _df_with_spread(spread: float, d: int, largest: float) -> float:
    """The df of the Wishart whose E[log |P|] - log |E[P]| is `spread`, within what the posterior's can be."""

    def excess(df: float) -> float:
        return (scipy.special.digamma(half_dfs(df, d)) - math.log(df / 2)).sum() - spread

    smallest = max(largest - 2 * d - 20, (largest + 3 * (d - 1)) / 4)
    if excess(largest) <= 0 or excess(smallest) >= 0:
        return largest if excess(largest) <= 0 else smallest
    return scipy.optimize.brentq(excess, smallest, largest)


def _widened(guess: InverseWishart) -> InverseWishart:
    """Heavier tails bound the weights. This much costs about a twentieth of the effective sample size."""
    d = guess.dim
    df = d - 1 + (guess.df - d + 1) * (1 - 0.3 / math.sqrt(d * (d + 1) / 2))
    return InverseWishart._unchecked(df, guess.scale * (df / guess.df))


def _is_accurate(centre: np.ndarray, rtol: float, sums: WeightedSums) -> bool:
    rows, columns = np.triu_indices(len(centre))
    sds = np.sqrt(centre.diagonal() + sums.mean[rows == columns])
    return sums.ess >= _SMALLEST_ESS and bool((sums.mcse <= rtol * sds[rows] * sds[columns]).all())


def _judge(posterior: ImportancePosterior, target: Target, proposal: InverseWishart, kind: str) -> None:
    ess, draws, k = posterior.ess, posterior.n_draws, posterior.pareto_k
    state = (
        f"the ESS of {draws:,} draws is {ess:.1f} (wanted: {_SMALLEST_ESS}), "
        f"and Pareto k is {k:.2f} (wanted: under {_LARGEST_PARETO_K})"
    )
    # A heavy tail among weights that are nearly equal does no harm.
    is_poor = ess < _SMALLEST_ESS or (k > _LARGEST_PARETO_K and ess < 0.9 * draws)
    if kind == "adaptive":
        if is_poor and ess < 0.02 * draws:
            raise RuntimeError(
                f"no inverse Wishart is close enough to this posterior: {state}. Use fit(data, prior)."
            )
        advice = "Use more draws, or fit(data, prior)."
    else:
        advice = 'Use proposal="adaptive", or many more draws.'
    if is_poor:
        posterior.problems.append(f"The importance weights cannot be trusted: {state}. {advice}")
    elif kind == "given" and not target.power and not _has_finite_variance(target, proposal):
        posterior.problems.append(
            "The proposal has lighter tails than the posterior, so the estimates have infinite variance and "
            'mcse is too small. Use proposal="adaptive", or lower the proposal\'s df and scale.'
        )


def _has_finite_variance(target: Target, proposal: InverseWishart) -> bool:
    """The squared weights are the kernel of an inverse Wishart, which must be proper."""
    lowest = np.linalg.eigvalsh(2 * target.scale - proposal.scale)[0]
    return bool(lowest > 0 and 2 * target.df - proposal.df > proposal.dim - 1)
