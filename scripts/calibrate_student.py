"""Simulation-based calibration of the Student's t fit: truths from the prior have uniform ranks in it.

    python scripts/calibrate_student.py [DATA_SETS] [WORD]

WORD picks the cases whose names hold it. The df's prior is made heavier in its tails than the fit's own,
under which most data sets would be nearly Gaussian.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numba
import numpy as np
from scipy import special, stats

import fastcov as fc
from fastcov._likelihoods.gaussian import Likelihood
from fastcov._likelihoods.student import student_data
from fastcov._methods.common import as_prior
from fastcov._samplers.student import StudentRun

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import DefaultPrior

DF_RATE = 0.6
STATISTICS = "first variance", "last variance", "correlation", "log det", "df", "mean", "log likelihood"


def no_gaps(rows, rng):
    return np.zeros(rows.shape, bool)


def scattered(rows, rng):
    """At random: where the first column is large, and by chance."""
    is_missing = rng.random(rows.shape) < np.where(rows[:, :1] > np.median(rows[:, 0]), 0.4, 0.1)
    is_missing[:, 0], is_missing[:3], is_missing[-1, -1] = False, False, True
    return is_missing


def dropping_out(rows, rng):
    """The first column has a third of the rows, and so a level of its own."""
    is_missing = rng.random(rows.shape) < 0.1
    is_missing[:3], is_missing[:, -1], is_missing[len(rows) // 3 :, 0] = False, False, True
    return is_missing


def never_together(rows, rng):
    is_missing = np.zeros(rows.shape, bool)
    is_missing[::2, 0] = is_missing[1::2, -1] = True
    return is_missing


class Case(NamedTuple):
    prior: str
    n: int
    d: int
    gaps: Callable[..., np.ndarray] = no_gaps
    is_centred: bool = False
    thin: int = 3

    def __str__(self):
        return f"{self.prior}, {self.n} x {self.d}, {self.gaps.__name__}" + ", centred" * self.is_centred


@numba.njit
def lkj_density(x):
    log_sds = np.log(np.diag(x)) / 2
    return np.linalg.slogdet(x)[1] - (log_sds**2 / 2 + (len(x) + 3) * log_sds).sum()


def fixed_units(likelihood):
    return np.ones(likelihood.scatter.shape[:-1])


def default_prior_draw(d, rows, rng):
    """In fixed units, which `ranks` gives it in place of the sample's, and with Student's loose size."""
    return DefaultPrior(d, rows, 1, rng).covariances(rng)[0] * rng.lognormal()


def prior_and_truth(case: Case, rng) -> tuple[Any, np.ndarray, np.ndarray]:
    """With a flat prior on the mean, any fixed one will do."""
    d, scale = case.d, (np.eye(case.d) + 0.5) * np.outer(*[np.linspace(1, 3, case.d)] * 2)
    mean, lkj = np.full(d, 0.0 if case.is_centred else 5.0), fc.LKJ(2)
    if case.prior == "default":
        return fc.FactorShrinkage(), mean, default_prior_draw(d, case.n - (not case.is_centred), rng)
    if case.prior in ("LKJ", "HuangWand"):
        prior = lkj if case.prior == "LKJ" else fc.HuangWand(3, 2.0)
        return prior, mean, prior.rvs(dim=d, rng=rng)
    if case.prior == "CustomPrior":
        prior = fc.CustomPrior(lkj_density)
        prior.is_unimodal = True  # or the searches would take far longer than the chains
        return prior, mean, lkj.rvs(dim=d, rng=rng)
    truth = stats.invwishart.rvs(d + 2, scale, random_state=rng)
    if case.prior == "InverseWishart":
        return fc.InverseWishart(d + 2, scale), mean, truth
    return fc.NormalInverseWishart(mean, 2, d + 2, scale), rng.multivariate_normal(mean, truth / 2), truth


def scale_of(covariances, dfs):
    return covariances * (1 - 2 / np.maximum(dfs, 2.5))[..., None, None]


def statistics(rows, covariances, means, dfs):
    """The likelihood, of the complete rows if any, shows a sampler that ignores the data."""
    d, complete = rows.shape[1], rows[~np.isnan(rows).any(1)]
    scales, residuals = (
        scale_of(covariances, dfs),
        (complete if complete.size else np.nan_to_num(rows)) - means[:, None],
    )
    distances = (residuals @ np.linalg.inv(scales) * residuals).sum(-1)
    of_row = special.gammaln((dfs + d) / 2) - special.gammaln(dfs / 2) - d / 2 * np.log(dfs)
    fit = of_row - np.linalg.slogdet(scales)[1] / 2 - (dfs + d) / 2 * np.log1p(distances.T / dfs).mean(0)
    first, last = covariances[:, 0, 0], covariances[:, -1, -1]
    correlation = covariances[:, 0, -1] / np.sqrt(first * last)
    return np.array([first, last, correlation, np.linalg.slogdet(covariances)[1], dfs, means[:, 0], fit])


@mock.patch.object(Likelihood, "sample_sds", fixed_units)
@mock.patch("fastcov._likelihoods.student._DF_RATE", DF_RATE)
def ranks(case: Case, count: int, rng) -> np.ndarray:
    """Of each data set and statistic, between 0 and 1. Ties, as of a known mean, are broken at random."""
    found = []
    for _ in range(count):
        (prior, mean, covariance), df = prior_and_truth(case, rng), np.array([1 + rng.gamma(2, 1 / DF_RATE)])
        rows = stats.multivariate_t.rvs(mean, scale_of(covariance, df[0]), df[0], case.n, random_state=rng)
        rows[case.gaps(rows, rng)] = np.nan
        data, prior = student_data(rows, case.is_centred), as_prior(prior).for_weighted_rows()
        run = StudentRun(data, prior.likelihood(data.typical), prior, 8, rng, False).restart(
            30, 100, case.thin
        )
        drawn = statistics(rows, run.matrices, run.means[:, :, 1].reshape(-1, case.d), run.dfs.ravel())
        true = statistics(rows, covariance[None], mean[None], df)
        found.append(
            ((drawn < true).sum(1) + rng.random(len(true)) * ((drawn == true).sum(1) + 1)) / (run.count + 1)
        )
    return np.array(found)


CASES = [
    *(
        Case(prior, n, d, gaps, is_centred)
        for prior in ("InverseWishart", "NormalInverseWishart", "HuangWand", "LKJ", "CustomPrior")
        for n, d, gaps, is_centred in (
            (25, 3, no_gaps, False),
            (5, 6, no_gaps, prior != "NormalInverseWishart"),
            (25, 5, scattered, False),
            (30, 3, dropping_out, prior == "HuangWand"),
            (60, 3, never_together, False),
        )
    ),
    Case("default", 25, 3),
    Case("default", 200, 10, is_centred=True),
    Case("default", 6, 10),
]

if __name__ == "__main__":
    count, word = int(sys.argv[1]) if sys.argv[1:] else 400, "".join(sys.argv[2:])
    print(f"{count} data sets a case. The least Kolmogorov-Smirnov p-value of {len(STATISTICS)} statistics:")
    for seed, case in enumerate(CASES):
        if word in str(case):
            found = ranks(case, count, np.random.default_rng(seed))
            values, covered = stats.kstest(found, "uniform").pvalue, (abs(found - 0.5) < 0.475).mean()
            worst = f"{values.min():.3f} ({STATISTICS[values.argmin()]})"
            print(f"{case!s:54}{worst:24}95% intervals cover {covered:.3f}", flush=True)
