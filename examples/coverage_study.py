"""How often do 95% intervals hold the truth? Ten thousand data sets, fitted as one batch for each prior."""

import numpy as np

import fastcov as fc

SETS, ROWS = 10_000, 12

if __name__ == "__main__":
    sds, correlation = np.array([2.0, 0.5]), 0.6
    truth = np.outer(sds, sds) * [[1, correlation], [correlation, 1]]
    data = np.random.default_rng(0).multivariate_normal([10, 20], truth, (SETS, ROWS))
    print(f"coverage with {ROWS} rows, to within {2 * np.sqrt(0.95 * 0.05 / SETS):.1%}")
    for prior in fc.Jeffreys(), fc.IndependenceJeffreys(), fc.InverseWishart(3, np.eye(2)):
        post = fc.conjugate(data, prior)
        low, high = post.interval(0.95, of="sd")
        first, second = np.mean((low < sds) & (sds < high), axis=0)
        low, high = post.interval(0.95, of="correlation")
        third = np.mean((low[:, 0, 1] < correlation) & (correlation < high[:, 0, 1]))
        print(f"{type(prior).__name__:<21} sds {first:.1%} and {second:.1%}, correlation {third:.1%}")
