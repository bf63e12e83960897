"""Predictive densities of held-out daily returns of 20 stocks. It needs skfolio, which ships the prices.

    python scripts/student_on_stocks.py [WINDOWS] [N ...]

Each fit sees n consecutive days, and is scored on the next 60. The windows are spread evenly over 2000 to
2022, and their held-out days do not overlap. Ledoit-Wolf is fitted to standardised columns. For a fair
comparison its matrix is also given t tails: as the covariance, with the df that fits the training days best;
and with both that df and the matrix's size fitted to them.
"""

import sys

import numpy as np
from scipy import optimize, stats
from skfolio.datasets import load_sp500_dataset
from sklearn.covariance import ledoit_wolf

import fastcov as fc

HELD_OUT = 60


def scores(train, test, rng):
    kinds = "student", "gaussian", "robust"
    fits = {kind: fc.fit(train, likelihood=kind, rng=rng).log_predictive(test).mean() for kind in kinds}
    mean, sds = train.mean(0), train.std(0)
    shrunk = ledoit_wolf(train / sds)[0] * np.outer(sds, sds)

    def with_tails(rows, df, size=None):
        return stats.multivariate_t.logpdf(rows, mean, shrunk * (size or 1 - 2 / df), df).mean()

    df = optimize.minimize_scalar(lambda df: -with_tails(train, df), bounds=(2.05, 200)).x
    both = optimize.minimize(
        lambda x: -with_tails(train, *x), [df, 1 - 2 / df], bounds=[(1, 200), (0.01, 5)]
    ).x
    return fits | {
        "Ledoit-Wolf": stats.multivariate_normal.logpdf(test, mean, shrunk).mean(),
        "Ledoit-Wolf, t tails": with_tails(test, df),
        "Ledoit-Wolf, t tails and size": with_tails(test, *both),
    }


if __name__ == "__main__":
    returns = np.diff(np.log(load_sp500_dataset().loc["2000":].to_numpy()), axis=0)
    windows, rng = int(sys.argv[1]) if sys.argv[1:] else 20, np.random.default_rng(0)
    print(
        "Student's gain in log density for a day, in nats; its standard error; and the windows that it wins"
    )
    for n in map(int, sys.argv[2:] or (60, 250)):
        ends = np.linspace(n, len(returns) - HELD_OUT, windows).astype(int)
        found = [scores(returns[end - n : end], returns[end : end + HELD_OUT], rng) for end in ends]
        for rival in list(found[0])[1:]:
            gains = np.array([each["student"] - each[rival] for each in found])
            print(
                f"n = {n:4}, over {rival:30} {gains.mean():5.2f} ({stats.sem(gains):.2f}), "
                f"{(gains > 0).sum()} of {windows}",
                flush=True,
            )
