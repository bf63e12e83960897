"""Importance sampling: weighted Monte Carlo from the prior, a given proposal or an adapted one."""

from concurrent.futures import Executor
from typing import Literal

from .. import _checks as checks
from .._data.scatter import Data, as_scatter
from .._integration.sobol import Points, check_points
from .._likelihoods.gaussian import Likelihood
from .._models.base import Prior
from .._models.target import Target
from .._runtime.seeds import Seed, generator
from .._runtime.workers import honours_workers
from .._samplers.importance import Options, weighted_sample
from .._samplers.proposals import Mixture
from .._samplers.weighted_sample import WeightedSample
from ..distributions import InverseWishart
from ..distributions.base import parameters_of
from ..posterior import ImportancePosterior
from .common import as_prior, warned


@honours_workers
def importance(
    data: Data,
    prior: Prior | InverseWishart,
    *,
    draws: int | None = None,
    proposal: Literal["adaptive", "prior"] | InverseWishart = "adaptive",
    rtol: float | None = None,
    points: Points = None,
    executor: Executor | None = None,
    assume_centered: bool = False,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> ImportancePosterior:
    """Weighted Monte Carlo, in constant memory however many draws it makes.

    Parameters
    ----------
    data : array_like of shape (n, d), DataFrame or Scatter
        One data set, with no missing cells.
    prior : any but FactorShrinkage
        Only a proper one gives a log evidence.
    draws : int, optional
        The number of draws: by default 100,000, or 131,072 Sobol points, which do best in a power of two.
        With `rtol` it is the most that may be made, by default about half a minute's worth.
    proposal : "adaptive", "prior" or InverseWishart
        "adaptive" fits an inverse Wishart to each mode of the posterior. "prior" is the textbook method,
        which needs a proper prior and fails beyond two or three columns.
    rtol : float, optional
        Stop once every ``mcse[i, j]`` is at most ``rtol * sqrt(mean[i, i] * mean[j, j])``.
    points : "sobol" or "random", optional
        Scrambled Sobol points, or independent draws. By default whichever gives less error for the time;
        ``proposal="prior"`` keeps to independent draws.
    executor : concurrent.futures.Executor, optional
        Run the draws there, as with a Dask ``client.get_executor()``, on one thread in each task unless
        `workers` is given. The result does not depend on it.
    assume_centered, rng, workers, progress
        See `fastcov`.

    Returns
    -------
    ImportancePosterior
        With an `UnreliableRunWarning` if its weights cannot be trusted.

    Raises
    ------
    RuntimeError
        If even the adaptive proposal collapses, as it can for many columns and few rows; use `fit`.
    """
    model, rng = as_prior(prior), generator(rng)
    check_points(points)
    draws = None if draws is None else checks.count(draws, "draws", 1)
    rtol = None if rtol is None else checks.number_above(rtol, "rtol", 0)
    likelihood = model.likelihood(as_scatter(data, assume_centered))
    if likelihood.n.ndim:
        raise ValueError("importance takes one data set and one prior, not a batch; use fit, or a loop")
    kind, target = _kind_of(proposal, likelihood), model.target(likelihood)
    source = None if kind == "adaptive" else model.as_proposal(likelihood) if kind == "prior" else proposal
    options = Options(draws, rtol, points, executor, workers, progress)
    sample = weighted_sample(likelihood, target, source, kind == "prior", options, rng)
    return warned(weighted_posterior(likelihood, model, kind, target, sample))


def weighted_posterior(
    likelihood: Likelihood, prior: Prior, kind: str, target: Target, sample: WeightedSample
) -> ImportancePosterior:
    is_certain = likelihood.n == 0 and prior.is_normalised
    log_evidence = 0.0 if is_certain else sample.sums.log_mean_weight + sample.sampler.log_constant
    method = f"Importance sampling, {prior.name} prior, {kind} proposal"
    return ImportancePosterior(likelihood.observed, method, target.tails, sample, log_evidence)


def _kind_of(proposal: object, likelihood: Likelihood) -> str:
    if isinstance(proposal, InverseWishart | Mixture):  # the latter is another run's `proposal`
        first = proposal.components[0] if isinstance(proposal, Mixture) else proposal
        if first.dim != (d := likelihood.dim) or first.batch_shape:
            raise ValueError(
                f"proposal must be one {d} x {d} InverseWishart to match the data, not {proposal!r}"
            )
        checks.refuse_other_order(parameters_of(first).labels, likelihood.observed.names, "proposal")
        return "given"
    if not isinstance(proposal, str) or proposal not in ("adaptive", "prior"):
        error = ValueError if isinstance(proposal, str) else TypeError
        raise error(f'proposal must be "adaptive", "prior" or an InverseWishart, not {proposal!r}')
    return proposal
