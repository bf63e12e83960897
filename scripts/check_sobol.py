"""Check that the true errors of Sobol points are one mcse in size, against closed forms and the oracle.

    python scripts/check_sobol.py [functions] [oracle] [rtol]  # all three take a few minutes

z is the error over the mcse. With 32 scramblings its root mean square should be 1.03, 5% should pass 2.04,
and one in 2,700 should pass 4. The gain is the variance of as many independent draws over the true one.
"""

import json
import sys
from pathlib import Path

import numba
import numpy as np
from scipy import special, stats

import fastcov as fc

SEEDS = 400
CASES = json.loads((Path(__file__).parents[1] / "tests" / "oracle.json").read_text())["cases"]
PRIORS = {
    "inverse_wishart": lambda p: fc.InverseWishart(p["df"], p["scale"]),
    "jeffreys": lambda p: fc.Jeffreys(),
    "independence_jeffreys": lambda p: fc.IndependenceJeffreys(),
    "lkj_lognormal": lambda p: fc.LKJ(
        p["eta"], stats.lognorm(p["log_sd_sd"], scale=np.exp(p["log_sd_mean"]))
    ),
    "huang_wand": lambda p: fc.HuangWand(p["nu"], p["A"]),
}
FUNCTIONS = ["log first", "log last", "first > 1", "last > 1", "last > 2", "last > 4", "covariance > 0"]


@numba.njit
def functions(x):
    """The first variance depends on one coordinate of the points, and the last on many."""
    first, last = x[0, 0], x[-1, -1]
    steps = 1.0 * (first > 1), 1.0 * (last > 1), 1.0 * (last > 2), 1.0 * (last > 4)
    return (np.log(first), np.log(last), *steps, 1.0 * (x[0, -1] > 0))


def report(name, scores, note=""):
    scores = np.abs(scores)
    rms, beyond = np.sqrt(np.mean(scores**2)), np.mean(scores > 2.04)
    print(
        f"{name:58} rms z {rms:5.2f}, beyond 2.04 {beyond:5.1%}, largest {scores.max():4.1f}{note}",
        flush=True,
    )


def check_functions():
    for d, excess, draws in [
        (1, 30, 2**14), (2, 0.3, 2**14), (2, 1, 4096), (2, 4, 2**17), (2, 30, 10_007), (3, 8, 2**15),
        (5, 2, 2**14), (5, 30, 2**15), (12, 1, 4096), (12, 30, 2**13),
    ]:  # fmt: skip
        # Each variance is its scale over a chi-square with `excess` degrees of freedom.
        distribution, chi = fc.InverseWishart(d - 1 + excess, excess * np.eye(d)), stats.chi2(excess)
        of_log, steps = (
            np.log(excess / 2) - special.digamma(excess / 2),
            chi.cdf(excess / np.array([1, 1, 2, 4])),
        )
        truth = np.array([of_log, of_log, *steps, 0.5])
        variances = np.append([special.polygamma(1, excess / 2)] * 2, truth[2:] * (1 - truth[2:]))
        options = {"draws": draws, "points": "sobol", "return_mcse": True}
        means, errors = np.moveaxis(
            [distribution.expect(functions, rng=s, **options) for s in range(SEEDS)], 1, 0
        )
        for k, name in enumerate(FUNCTIONS[: 7 if d > 1 else 6]):
            if variances[k] * draws > 20:  # no method can judge an event that it hardly sees
                gain = variances[k] / draws / np.mean((means[:, k] - truth[k]) ** 2)
                title = f"d = {d}, df = {distribution.df:g}, {draws:,} draws, {name}"
                report(title, (means[:, k] - truth[k]) / errors[:, k], f", gain {gain:,.1f}")


def oracle_scores(case, seeds, **options):
    data, prior = fc.Scatter(case["scatter"], case["n"]), PRIORS[case["prior"]["name"]](case["prior"])
    expected, scores = case["expected"], []
    for seed in range(seeds):
        post = fc.importance(data, prior, points="sobol", rng=seed, **options)
        scores += list(((post.mean() - expected["mean"]) / post.mcse)[np.triu_indices(2)])
        if "log_evidence" in expected:
            scores.append((post.log_evidence - expected["log_evidence"]) / post.log_evidence_mcse)
    return f"{case['prior']['name']}, n = {case['n']}, S11 = {case['scatter'][0][0]}", scores, post.n_draws


def check_oracle():
    for case in CASES:
        report(*oracle_scores(case, SEEDS // 2)[:2])


def check_rtol():
    for case in CASES:
        name, scores, draws = oracle_scores(case, 10, rtol=1e-6)
        report(f"{name}, rtol = 1e-6", scores, f", {draws:,} draws")


if __name__ == "__main__":
    for check in sys.argv[1:] or ["functions", "oracle", "rtol"]:
        {"functions": check_functions, "oracle": check_oracle, "rtol": check_rtol}[check]()
