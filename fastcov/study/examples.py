"""Every method on one data set for each n, and the one-parameter example."""

import math

import numpy as np
from scipy import stats

import fastcov as fc
from fastcov.lowdim import BinomialPosterior, binomial

from .design import (
    HALF_T_DFS,
    HALF_T_SCALE,
    LEVEL,
    MONTE_CARLO_DRAWS,
    PRIORS,
    SAMPLE_SIZES,
    SWEEPS,
    Row,
    observed_data,
    observed_rows,
    stream,
)
from .methods import Estimates, classroom_methods, table_entries

LONG_RUN_SWEEPS = 200_000


def entries(matrix: np.ndarray) -> list[float]:
    """Sigma_11, Sigma_12 and Sigma_22."""
    return matrix[np.triu_indices(2)].tolist()


def estimate_rows(seed: int) -> list[Row]:
    """Each method's estimate, and its interval for Sigma_11 if it gives one."""
    rows = []
    for n in SAMPLE_SIZES:
        for name, method in classroom_methods(dict.fromkeys(PRIORS, max(MONTE_CARLO_DRAWS))).items():
            answers = table_entries(name, method(observed_rows(seed, n)[None], stream(seed, name, n)))
            rows += [_estimate_row(n, *answer) for answer in answers.items()]
    return rows


def _estimate_row(n: int, method: str, estimates: Estimates) -> Row:
    ends = estimates.ends
    return {
        "n": n,
        "method": method,
        "estimate": entries(estimates.matrices[0]),
        "interval_11": None if ends is None else ends[0, :, 0].tolist(),
        "unreliable": estimates.unreliable,
    }


def classroom_gibbs(seed: int, n: int, df: float, sweeps: int, chains: int) -> fc.ChainPosterior:
    """Chains for the observed data set under the classroom prior."""
    prior, rng = fc.HuangWand(df, HALF_T_SCALE), stream(seed, "gibbs", n, df, sweeps, chains)
    return fc.gibbs(observed_data(seed, n), prior, draws=sweeps, chains=chains, rng=rng, progress=False)


def gibbs_rows(seed: int) -> list[Row]:
    """One short chain beside a long run."""
    rows = []
    for n in SAMPLE_SIZES:
        for df in HALF_T_DFS:
            short, long = (classroom_gibbs(seed, n, df, sweeps, 1) for sweeps in (SWEEPS, LONG_RUN_SWEEPS))
            rows.append(
                {
                    "n": n,
                    "nu": df,
                    "estimate": entries(short.mean()),
                    "mcse": entries(short.mcse),
                    "mean_of_draws": entries(short.draws.mean((0, 1))),
                    "long_run": entries(long.mean()),
                    "ess": float(short.ess.min()),
                    "rhat": float(short.rhat.max()),
                    "unreliable": bool(short.problems or long.problems),
                }
            )
    return rows


def one_parameter_posteriors() -> dict[str, BinomialPosterior]:
    """One success in five trials, under each of two priors."""
    return {
        "Beta(1, 9), exact": binomial(1, 5, stats.beta(1, 9)),
        "Normal(0.1, 0.1) on [0, 1], grid step 0.001": binomial(1, 5, stats.norm(0.1, 0.1), step=0.001),
    }


def one_parameter_rows() -> list[Row]:
    """The summaries of `one_parameter_posteriors`."""
    return [
        {
            "prior": name,
            "mle": post.mle,
            "mode": post.mode(),
            "mean": post.mean(),
            "sd": post.std(),
            "interval": list(post.interval(LEVEL)),
            "evidence": math.exp(post.log_evidence),
        }
        for name, post in one_parameter_posteriors().items()
    ]
