"""Weighted draws from the prior: their error, and how their effective sample size collapses."""

import itertools
import math

import numpy as np

import fastcov as fc

from .design import (
    CLASSROOM,
    MONTE_CARLO_DRAWS,
    PRIORS,
    SAMPLE_SIZES,
    TRUTH,
    Row,
    Scenario,
    mean_and_error,
    observed_data,
    stream,
)
from .examples import entries

COLLAPSE_DIMENSIONS = (2, 3, 5, 10)
COLLAPSE_SAMPLE_SIZES = (3, 10, 30, 100, 300, 1000)
COLLAPSE_DRAWS = 100_000


def limiting_ess_fraction(data: fc.Scatter, prior: fc.InverseWishart) -> float:
    """The limit of ESS / m. It is E[w]^2 / E[w^2], and w^2 is the likelihood of the data taken twice."""
    once, twice = (fc.conjugate(each, prior).log_evidence for each in (data, data + data))
    return math.exp(2 * once - twice)


def _sample_prior(
    data: fc.Scatter, prior: fc.InverseWishart, draws: int, rng: np.random.Generator
) -> fc.ImportancePosterior:
    return fc.importance(data, prior, draws=draws, proposal="prior", rng=rng, progress=False)


def table_run(seed: int, n: int, prior: str, draws: int) -> fc.ImportancePosterior:
    """The run behind one row of `table_rows`."""
    return _sample_prior(observed_data(seed, n), PRIORS[prior], draws, stream(seed, "table", n, prior, draws))


def table_rows(seed: int) -> list[Row]:
    """One run for each n, m and prior on the observed data, beside the exact answer."""
    rows = []
    for n, (name, prior), draws in itertools.product(SAMPLE_SIZES, PRIORS.items(), MONTE_CARLO_DRAWS):
        post, exact = table_run(seed, n, name, draws), fc.conjugate(observed_data(seed, n), prior).mean()
        rows.append(
            {
                "n": n,
                "prior": name,
                "m": draws,
                "estimate": entries(post.mean()),
                "exact": entries(exact),
                "mcse": entries(post.mcse),
                "relative_error": float(np.linalg.norm(post.mean() - exact) / np.linalg.norm(exact)),
                "ess": post.ess,
                "unreliable": bool(post.problems),
            }
        )
    return rows


def error_rows(seed: int, repeats: int) -> list[Row]:
    """The relative root-mean-square error of Sigma_11 over repeated runs on the typical data."""
    rows = []
    for n, (name, prior), draws in itertools.product(SAMPLE_SIZES, PRIORS.items(), MONTE_CARLO_DRAWS):
        data, rng = CLASSROOM[n].typical_data(), stream(seed, "error", n, name, draws)
        runs = [_sample_prior(data, prior, draws, rng) for _ in range(repeats)]
        errors = np.array([run.mean()[0, 0] for run in runs]) / fc.conjugate(data, prior).mean()[0, 0] - 1
        square, square_error = mean_and_error("square", errors**2).values()
        rows.append(
            {
                "n": n,
                "prior": name,
                "m": draws,
                "repeats": repeats,
                "rmse": math.sqrt(square),
                "rmse_se": square_error / (2 * math.sqrt(square)),
                **mean_and_error("ess_fraction", np.array([run.ess / draws for run in runs])),
                "unreliable_runs": sum(bool(run.problems) for run in runs),
            }
        )
    return rows


def prior_rows() -> list[Row]:
    """How well each prior suits the typical data, in closed form."""
    rows = []
    for n, (name, prior) in itertools.product(SAMPLE_SIZES, PRIORS.items()):
        data = CLASSROOM[n].typical_data()
        post = fc.conjugate(data, prior)
        rows.append(
            {
                "n": n,
                "prior": name,
                "density_at_truth": float(prior.pdf(TRUTH)),
                "log_evidence": post.log_evidence,
                "ess_fraction": limiting_ess_fraction(data, prior),
                # The estimate is linear in S, so at the typical data it equals its own expectation.
                "bias_11": float(post.mean()[0, 0] - TRUTH[0, 0]),
            }
        )
    return rows


def collapse_rows(seed: int) -> list[Row]:
    """ESS / m on the typical data, under the prior that extends (a) to d columns."""
    rows, (first, last) = [], PRIORS["a"].scale.diagonal()
    for d, n in itertools.product(COLLAPSE_DIMENSIONS, COLLAPSE_SAMPLE_SIZES):
        data, rng = Scenario("independent", d, n).typical_data(), stream(seed, "collapse", d, n)
        prior = fc.InverseWishart(d + 3, np.diag(np.linspace(first, last, d)))
        runs = {
            "prior": _sample_prior(data, prior, COLLAPSE_DRAWS, rng),
            "adaptive": fc.importance(
                data, prior, draws=COLLAPSE_DRAWS, points="random", rng=rng, progress=False
            ),
        }
        row: Row = {"d": d, "n": n, "limit": limiting_ess_fraction(data, prior)}
        for proposal, run in runs.items():
            row |= {proposal: run.ess / COLLAPSE_DRAWS, f"{proposal}_unreliable": bool(run.problems)}
        rows.append(row)
    return rows
