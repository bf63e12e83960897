"""Lengthening chains until they pass their checks."""

import math
from collections.abc import Callable

import numpy as np

from .chain_sample import LARGEST_RHAT, SMALLEST_CHAIN_ESS, ChainSample
from .chains import ChainRun

_WANTED_ESS = 800
_MOST_EFFORT = 1000  # times the first run
_MOST_EFFORT_BETWEEN_MODES = 20
_MOST_SECONDS_ON_RARE_PAIRS = 15  # as estimated, not measured, so that a seed fixes the outcome
_RHAT_OF_ENOUGH_DRAWS = 1.05  # about what the smallest ESS implies, with 16 chains
_RHAT_OF_CHAINS_APART = 5.0  # more than that of any chains that move at all
_USUAL_CAUSE = "The prior may conflict with the data or be nearly improper, or too many cells may be missing"


def until_mixed(
    run: Callable[[int, bool], ChainSample],
    most_effort: float | None = None,
    cause: str = _USUAL_CAUSE,
    patience: dict[int, float] | None = None,
) -> ChainSample:
    """`run` takes a multiple of the first run's effort, and whether to go on from the last run's draws.

    With `patience`, the chains need not agree closely: it is the R-hat that will do after each effort.
    """
    effort, goes_on, most = 1, False, most_effort or _MOST_EFFORT
    while True:
        sample = run(effort, goes_on)
        bulk, tail, rhat = sample.worst
        ess, rhat = min(bulk.min(), 2 * tail.min()), rhat.max()
        if not sample.problems and (ess >= _WANTED_ESS or effort > 8 or sample.units.shape[-1] > 30):
            return sample
        if patience:
            is_enough = min(bulk.min(), tail.min()) >= SMALLEST_CHAIN_ESS and rhat <= _RHAT_OF_ENOUGH_DRAWS
            if is_enough or any(effort >= min(key, most) and rhat <= patience[key] for key in patience):
                sample.settle()
                return sample
            if effort < min(max(patience), most):
                effort, goes_on = 2 * effort, True
                continue
        # Both fall in proportion to the effort, so a hopeless run can be given up early.
        shortfall = max(_WANTED_ESS / ess, (rhat - 1) / (LARGEST_RHAT - 1))
        if sample.problems and (effort >= most or (effort >= most / 20 and effort * shortfall > 3 * most)):
            raise RuntimeError(
                f"the chains did not mix in {effort} times their usual length (ESS {bulk.min():.0f}, R-hat "
                f"{rhat:.3f}). {cause}"
            )
        goes_on = shortfall < 4
        effort = math.ceil(effort * (2 if goes_on or effort == 1 else min(shortfall, 8)))
        del sample  # its draws may fill most of the memory


def mixed(chains: ChainRun, most_seconds: float = math.inf) -> ChainSample:
    """A block's run is lengthened to about `most_seconds` at most, unless that is under four times."""
    step, table, stretch = chains.step, chains.likelihood.incomplete, 1
    draws, warmup, least_thin = chains.first_run

    def run(effort: int, goes_on: bool) -> ChainSample:
        nonlocal stretch
        if goes_on:
            return chains.extend(least_thin * math.ceil(effort / stretch))
        # With a true gradient, a longer trajectory gains more than several short ones.
        is_alone = step.leapfrog_steps and step.has_exact_gradient and not chains.problem.latent
        stretch = min(effort, 4) if is_alone else 1
        thin, chains.leapfrog_steps = least_thin * math.ceil(effort / stretch), stretch * step.leapfrog_steps
        return chains.restart(draws, warmup * thin, thin)

    def effort_in(seconds: float) -> float:
        return np.clip(seconds / (chains.seconds * (warmup + draws) * least_thin), 4, _MOST_EFFORT)

    most, patience = effort_in(most_seconds), None
    if step.has_graphs:
        least = 4 if chains.likelihood.dim <= 20 else 2
        if chains.problem.latent:  # a longer run may then be all that is lacking
            patience = {least: 1.1, 4 * least: 1.5}
        else:  # chains that keep to different graphs would do so for any length of run
            patience = {least: 1.5, 2 * least: _RHAT_OF_CHAINS_APART}
    if step.has_modes_apart:
        cause = "The posterior has modes far apart, too many or too rough to weigh; fit a prior for each"
        return until_mixed(run, min(most, _MOST_EFFORT_BETWEEN_MODES), cause)
    if step.has_walls:
        cause = "The data press against the edge of the prior's support; widen it, or soften its edge"
        return until_mixed(run, most, cause)
    if table and chains.has_rare_pairs:
        rarest = ", ".join(map(table.label, np.argsort(np.median(table.overlaps, 1))[:3]))
        cause = (
            f"Too few rows have some columns together with the others, above all {rarest}. Drop those, or "
            "call gibbs with a large thin"
        )
        return until_mixed(run, effort_in(_MOST_SECONDS_ON_RARE_PAIRS), cause, patience)
    return until_mixed(run, most, patience=patience)
