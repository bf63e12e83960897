"""Your own Gibbs sampler, compiled: group means with an unknown covariance between groups.

row ~ N(effect[group], within),  effect ~ N(0, between),  within ~ IW(4, I),  between ~ HuangWand(2, 10)
"""

import numba
import numpy as np

from fastcov import jit


@numba.njit
def run_chain(state, rows, between_draws):
    """Fill `between_draws` for rows of shape (group, row, d), and return a status."""
    groups, size, d = rows.shape
    effects, totals = np.zeros((groups, d)), rows.sum(axis=1)
    within, between, identity = np.eye(d), np.eye(d), np.eye(d)
    scatter, factor, work = np.empty((d, d)), np.empty((d, d)), np.empty((d, d))
    scale, a = np.full(d, 10.0), np.ones(d)
    for sweep in range(len(between_draws)):
        within_precision = np.linalg.inv(within)
        spread = np.linalg.inv(size * within_precision + np.linalg.inv(between))
        centres = totals @ within_precision @ spread
        status = jit.cholesky(spread, factor)
        for group in range(groups):
            status = status or jit.multivariate_normal(state, centres[group], factor, effects[group])

        scatter[:] = 0
        for residual in (rows - effects.reshape(groups, 1, d)).reshape(-1, d):
            status = status or jit.scatter_update(scatter, residual)
        df, update_status = jit.conjugate_update(4.0, identity, scatter, groups * size, factor)
        status = status or update_status or jit.invwishart(state, df, factor, within)

        status = status or jit.gibbs_sweep(state, effects.T @ effects, groups, 2.0, scale, a, between, work)
        if status != jit.OK:
            return status
        between_draws[sweep] = between
    return jit.OK


if __name__ == "__main__":
    rng, truth = np.random.default_rng(0), np.array([[4.0, 1.5], [1.5, 2.0]])
    rows = rng.multivariate_normal([0, 0], truth, (200, 1)) + rng.normal(size=(200, 5, 2))
    draws = np.empty((3000, 2, 2))
    if (status := run_chain(jit.stream(1, 0), rows, draws)) != jit.OK:
        raise SystemExit(jit.explain(status))
    for i, j in (0, 0), (0, 1), (1, 1):
        low, high = np.quantile(draws[500:, i, j], [0.025, 0.975])
        print(f"between[{i}, {j}]: 95% interval {low:.2f} to {high:.2f}, truth {truth[i, j]}")
