"""Measure the coverage and the loss of fit(X), over dimensions, sample sizes and true covariances.

    python scripts/calibrate_default_prior.py [tuned|pairs|held-out|held-out-sizes|hard] [EFFORT]

A cell is one truth, d and n. It prints each cell's coverage of 95% intervals, and the Stein loss over that of
Ledoit-Wolf on standardised columns; then the averages and the worst cells. The loss is that of the posterior
mean, and of the Bayes estimate under this loss, which is the inverse of the mean precision.
EFFORT scales the number of data sets in each cell.
"""

import sys
from collections import defaultdict

import numpy as np
from scipy import linalg
from sklearn.covariance import ledoit_wolf

import fastcov as fc
from fastcov.posterior.quantities import QUANTITIES

COVERED = ["sd", "correlation", "partial_correlation"]


def lags(d):
    return np.abs(np.subtract.outer(np.arange(d), np.arange(d)))


def factors(count, strength):
    def truth(d, rng):
        loadings = strength * rng.normal(size=(d, count))
        return loadings @ loadings.T + np.diag(rng.uniform(0.5, 1.5, d))

    return truth


def blocks(size_of, rho):
    def truth(d, rng):
        labels = np.arange(d) // max(2, size_of(d))
        return np.where(np.eye(d) > 0, 1, rho * np.equal.outer(labels, labels))

    return truth


def sparse_precision(d, rng):
    edges = np.triu(rng.choice([-1, 1], (d, d)) * (rng.random((d, d)) < 3 / d), 1)
    return np.linalg.inv(edges + edges.T + (0.5 - np.linalg.eigvalsh(edges + edges.T)[0]) * np.eye(d))


def decaying_spectrum(d, rng):
    rotation = np.linalg.qr(rng.normal(size=(d, d))).Q
    return rotation / np.arange(1, d + 1) ** 1.5 @ rotation.T


# name: (dimensions, rows for each column, truths)
SUITES = {
    "tuned": (
        [2, 5, 10, 20, 50],
        [0.7, 2, 10],
        {
            "identity": lambda d, rng: np.eye(d),
            "banded, AR 0.7": lambda d, rng: 0.7 ** lags(d),
            "banded, width 1": lambda d, rng: np.eye(d) + 0.4 * (lags(d) == 1),
            "one factor": factors(1, 1.5),
            "three factors": factors(3, 0.8),
            "blocks of 5": blocks(lambda d: 5, 0.6),
        },
    ),
    "pairs": (
        [2],
        [1, 1.5, 2, 3, 5],
        {
            f"correlation {rho}": blocks(lambda d: 2, rho)
            for rho in (0, 0.4, 0.7, 0.8, 0.86, 0.92, 0.97, 0.99)
        },
    ),
    "held-out-sizes": (
        [3, 7, 15, 33],
        [0.8, 1.3, 5],
        {
            "identity": lambda d, rng: np.eye(d),
            "banded, AR 0.5": lambda d, rng: 0.5 ** lags(d),
            "banded, width 3": lambda d, rng: np.clip(1 - lags(d) / 4, 0, 1) + 0.3 * np.eye(d),
            "two factors": factors(2, 1.0),
            "five factors": factors(5, 0.5),
            "three blocks": blocks(lambda d: -(-d // 3), 0.8),
            "equicorrelated": blocks(lambda d: d, 0.4),
        },
    ),
    "hard": (
        [10, 40],
        [0.7, 2, 10],
        {
            "AR 0.95": lambda d, rng: 0.95 ** lags(d),
            "pairs at 0.9": blocks(lambda d: 2, 0.9),
            "sparse precision": sparse_precision,
            "decaying spectrum": decaying_spectrum,
            "weak, AR 0.2": lambda d, rng: 0.2 ** lags(d),
            "heavy tails, t(5)": factors(2, 1.0),
        },
    ),
}
SUITES["held-out"] = *SUITES["tuned"][:2], SUITES["held-out-sizes"][2]


def stein_loss(estimate, truth):
    ratios = linalg.eigvalsh(estimate, truth)
    return (ratios - np.log(ratios) - 1).sum() if ratios[0] > 1e-12 else np.inf


def replicate(name, make_truth, d, n, rng):
    scales = np.exp(rng.normal(0, 2, d))
    truth = make_truth(d, rng) * np.outer(scales, scales)
    X = rng.normal(size=(n, d)) @ np.linalg.cholesky(truth).T
    if "t(5)" in name:
        X *= np.sqrt(3 / rng.chisquare(5, (n, 1)))
    post, sds = fc.fit(X, rng=rng), X.std(0)
    shares = []
    for of in COVERED:
        (low, high), value = post.interval(0.95, of), QUANTITIES[of].of_covariance(truth)
        shares.append(((low <= value) & (value <= high))[QUANTITIES[of].distinct(d)].mean())
    rival = ledoit_wolf(X / sds)[0] * np.outer(sds, sds)
    # With two rows the precision has no mean, and Ledoit-Wolf is singular.
    estimates = post.mean(), np.linalg.inv(post.mean("precision")) if n > 2 else np.zeros((d, d)), rival
    return *shares, *(stein_loss(estimate, truth) for estimate in estimates)


def main(suite, effort):
    dimensions, ratios, truths = SUITES[suite]
    cells = defaultdict(list)
    print(
        f"{'truth':<20}{'d':>4}{'n':>5}{'sets':>6}{'sd':>7}{'corr':>7}{'partial':>8}{'mean':>7}{'Bayes':>7}"
    )
    for number, (name, make_truth) in enumerate(truths.items()):
        for d in dimensions:
            for n in (max(2, int(np.ceil(ratio * d))) for ratio in ratios):
                rng, sets = np.random.default_rng([number, d, n]), max(2, round(effort * 200 / d**1.2))
                means = np.mean([replicate(name, make_truth, d, n, rng) for _ in range(sets)], 0)
                cells[name].append(
                    [*means[:3], *(means[3:5] / means[5] if means[5] < np.inf else [np.nan] * 2)]
                )
                figures = "{:7.3f}{:7.3f}{:8.3f}{:7.2f}{:7.2f}".format(*cells[name][-1])
                print(f"{name:<20}{d:>4}{n:>5}{sets:>6}{figures}", flush=True)
    print("\nmean coverage (worst cell), and geometric mean loss ratios where Ledoit-Wolf's loss is finite")
    cells["all"] = [row for rows in cells.values() for row in rows]
    cells["all but identity"] = [row for name in truths if name != "identity" for row in cells[name]]
    for name, rows in cells.items():
        columns = np.transpose(rows)
        shares = (f"{share.mean():.3f} ({share.min():.3f})" for share in columns[:3])
        losses = (f"{np.exp(np.nanmean(np.log(loss))):.2f}" for loss in columns[3:])
        print(f"{name:<20}" + "  ".join([*shares, *losses]))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "tuned", float(sys.argv[2]) if len(sys.argv) > 2 else 2.5)
