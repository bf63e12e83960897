"""How far one misplaced decimal point moves the Student's t fit, and how well that fit's intervals cover.

python scripts/student_on_outliers.py [outlier|coverage] [DATA_SETS]
"""

import re
import sys

import numpy as np

import fastcov as fc


def correlations(d, rho):
    return rho + (1 - rho) * np.eye(d)


def outlier(count):
    """150 Gaussian rows with sd 1 about a level, before and after a random cell is multiplied by ten."""
    print("d, correlation, level: row named; largest move (median, worst); moves under 0.03; the sample's")
    for d, rho, level in (2, 0.7, 0), (2, 0.7, 5), (2, 0, 5), (4, 0.7, 5), (4, 0.3, 5), (10, 0.5, 5):
        rng, moves, named = np.random.default_rng(d), [], 0
        for _ in range(count):
            clean = rng.multivariate_normal(np.full(d, level), correlations(d, rho), 150)
            spoilt, row = clean.copy(), rng.integers(150)
            spoilt[row, rng.integers(d)] *= 10
            before, after = (fc.fit(rows, likelihood="student", rng=rng) for rows in (clean, spoilt))
            named += bool(re.search(rf"row {row}\b", " ".join(after.summary(of="sd").notes)))
            change = after.mean("correlation") - before.mean("correlation")
            moves.append(
                abs(np.array([change, np.corrcoef(spoilt.T) - np.corrcoef(clean.T)]))[
                    :, *np.triu_indices(d, 1)
                ]
            )
        student, sample = np.swapaxes(moves, 0, 1)
        print(
            f"{d:2}, {rho}, {level}: {named / count:.2f}; {np.quantile(student.max(1), [0.5, 1]).round(3)}; "
            f"{(student < 0.03).mean():.2f}; {np.median(sample.max(1)):.2f}",
            flush=True,
        )


def coverage(count):
    print("prior, n, d, df: 95% intervals cover the sds, the correlations; the mean sd over the truth")
    for prior in fc.FactorShrinkage(), fc.HuangWand():
        for n, d in (30, 3), (300, 3), (100, 12):
            for df in 3, 5, np.inf:
                rng, truth, found = np.random.default_rng(n), correlations(d, 0.4), []
                for _ in range(count):
                    rows = rng.multivariate_normal(np.zeros(d), truth, n)
                    rows *= np.sqrt((df - 2) / rng.chisquare(df, (n, 1))) if df < np.inf else 1
                    post = fc.fit(rows, prior, likelihood="student", rng=rng)
                    (low, high), (lower, upper) = post.interval(of="sd"), post.interval(of="correlation")
                    is_inside = ((lower < truth) & (truth < upper))[np.triu_indices(d, 1)]
                    found.append([((low < 1) & (high > 1)).mean(), is_inside.mean(), post.mean("sd").mean()])
                print(f"{prior.name}, {n}, {d}, {df}: {np.mean(found, 0).round(2)}", flush=True)


if __name__ == "__main__":
    {"outlier": outlier, "coverage": coverage}[sys.argv[1] if sys.argv[1:] else "outlier"](
        int(sys.argv[2]) if sys.argv[2:] else 40
    )
