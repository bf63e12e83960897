"""Measure the coverage and the interval score of empirical_bayes, for each target and beside those of fit.

    python scripts/calibrate_empirical_bayes.py [tuned|held-out] [EFFORT] [fit]

A cell is one truth, d and n, and its Gaussian data sets are fitted as one batch. For sds, correlations,
partial correlations and covariances, it prints the coverage of 95% intervals, and of the strongest entry.
With `fit`, it also prints the width and the interval score over those of fit, on the first few data sets.
EFFORT scales the number of data sets in each cell. At 0.5 a suite takes six minutes, and its widest cells
have only four data sets, so their own coverage is mostly noise.
"""

import sys
from collections import defaultdict

import numpy as np
from calibrate_default_prior import SUITES, blocks, lags
from sklearn.datasets import load_breast_cancer

import fastcov as fc
from fastcov.posterior.quantities import QUANTITIES

COVERED = ["sd", "correlation", "partial_correlation", "covariance"]
TARGETS = ["diagonal", "identity", "constant_correlation", "sample"]


def one_link(d, rng):
    return np.eye(d) + 0.7 * np.pad([[0, 1], [1, 0]], (0, d - 2))


def tumours(d, rng):
    """The correlations of a real table, in which some columns are almost collinear."""
    return np.corrcoef(load_breast_cancer().data[:, rng.permutation(30)[:d]].T)


# name: (dimensions, rows for each column, truths)
TRUTHS = {
    "tuned": (
        [2, 10, 50],
        [0.7, 2, 10],
        SUITES["tuned"][2] | {"one link": one_link, "AR 0.95": lambda d, rng: 0.95 ** lags(d)},
    ),
    "held-out": (
        [3, 7, 30],
        [0.7, 1.5, 30],
        SUITES["held-out"][2]
        | {
            name: truth
            for name, truth in SUITES["hard"][2].items()
            if "95" not in name and "t(5)" not in name
        }
        | {"equicorrelated, 0.9": blocks(lambda d: d, 0.9), "breast cancer": tumours},
    ),
}


def figures(post, truths):
    """Shape (data set, quantity, 4): coverage, that of the strongest entry, width and interval score."""
    rows, sds = [], QUANTITIES["sd"].of_covariance(truths)
    for quantity in map(QUANTITIES.get, COVERED):
        values = quantity.of_covariance(truths), *post.interval(0.95, quantity.name)
        value, low, high = ((each / quantity.unit(sds))[:, *quantity.distinct(post.dim)] for each in values)
        miss = (low - value).clip(0) + (value - high).clip(0)
        strongest = np.where(np.isclose(value, 1, atol=1e-12), 0, np.abs(value)).argmax(1)
        hits = miss == 0
        columns = hits.mean(1), hits[range(len(hits)), strongest], (high - low).mean(1)
        rows.append([*columns, columns[2] + 40 * miss.mean(1)])
    return np.moveaxis(rows, -1, 0)


def cell(make_truth, d, n, sets, with_fit, rng):
    """For each target, shape (quantity, 4): the two coverages, and width and score over those of fit."""
    # Standard deviations that differ a little are the hardest for the identity target.
    scales = np.exp(rng.normal(0, 0.2, (sets, d, 1)))
    truths = np.array([make_truth(d, rng) for _ in range(sets)])
    truths = QUANTITIES["correlation"].of_covariance(truths) * scales * scales.mT
    X = rng.normal(size=(sets, n, d)) @ np.linalg.cholesky(truths).mT
    few = max(2, sets // 5)
    rival = np.full((len(COVERED), 4), np.nan)
    if with_fit:
        fits = (fc.fit(X[[item]], fc.FactorShrinkage(), rng=rng, progress=False) for item in range(few))
        rival = np.mean([figures(post, truths[[item]])[0] for item, post in enumerate(fits)], 0)
    results = {"fit": np.column_stack([rival[:, :2], np.ones((len(COVERED), 2))])} if with_fit else {}
    for target in TARGETS if n > d else TARGETS[:-1]:
        own = figures(fc.empirical_bayes(X, target=target), truths)
        results[target] = np.column_stack([own.mean(0)[:, :2], (own[:few].mean(0) / rival)[:, 2:]])
    return results


def main(suite, effort, with_fit):
    dimensions, ratios, truths = TRUTHS[suite]
    cells = defaultdict(list)
    print("truth, d, n, data sets, target; for each quantity: coverage, strongest entry, width, score")
    for number, (name, make_truth) in enumerate(truths.items()):
        for d in dimensions:
            for n in sorted({max(3, round(ratio * d)) for ratio in ratios}):
                rng, sets = np.random.default_rng([number, d, n]), max(2, round(effort * 400 / d**1.15))
                for target, result in cell(make_truth, d, n, sets, with_fit, rng).items():
                    cells[target].append(result)
                    if name == "identity":
                        cells[f"{target}, independent columns"].append(result)
                    text = " |".join("".join(f"{value:6.2f}" for value in row) for row in result)
                    print(f"{name:<20}{d:>3}{n:>5}{sets:>5} {target:<21}{text}", flush=True)
    print("\nmean coverage (worst cell), mean for the strongest entry, geometric means of width and score")
    for target, results in sorted(cells.items()):
        print(target)
        for of, (share, strongest, *prices) in zip(COVERED, np.moveaxis(results, 0, -1), strict=True):
            width, score = np.exp(np.log(prices).mean(1))
            coverage = f"{share.mean():.3f} ({share.min():.3f})  {strongest.mean():.3f}"
            print(f"  {of:<20}{coverage}  {width:.2f}  {score:.2f}")


if __name__ == "__main__":
    suite = sys.argv[1] if len(sys.argv) > 1 else "tuned"
    main(suite, float(sys.argv[2]) if len(sys.argv) > 2 else 1, "fit" in sys.argv)
