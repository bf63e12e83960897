"""Follow a correlation that changes with time, by discounting old rows and drawing at every step."""

import numba
import numpy as np

from fastcov import jit

MEMORY = 0.98  # the weight that the past keeps at each step


@numba.njit
def correlation_draws(state, rows, draws):
    """Draws of the correlation after each row, or NaN from the first step that fails."""
    out = np.full((len(rows), draws), np.nan)
    prior_scale, scatter, n = np.eye(2), np.zeros((2, 2)), 0.0
    factor, covariance = np.empty((2, 2)), np.empty((2, 2))
    for step, row in enumerate(rows):
        scatter *= MEMORY
        n = MEMORY * n + 1
        row_status = jit.scatter_update(scatter, row)
        df, status = jit.conjugate_update(4.0, prior_scale, scatter, n, factor)
        if row_status != jit.OK or status != jit.OK:
            break
        for k in range(draws):
            jit.invwishart(state, df, factor, covariance)
            out[step, k] = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    return out


if __name__ == "__main__":
    truth = 0.8 * np.sin(np.linspace(0, 2 * np.pi, 3000))
    x, noise = np.random.default_rng(0).normal(size=(2, truth.size))
    rows = np.column_stack([x, truth * x + np.sqrt(1 - truth**2) * noise])
    low, high = np.quantile(correlation_draws(jit.stream(1, 0), rows, 1000), [0.025, 0.975], axis=1)
    for step in range(250, truth.size, 500):
        print(f"step {step:4}: 95% interval {low[step]:5.2f} to {high[step]:5.2f}, truth {truth[step]:5.2f}")
    print(f"the interval holds the truth at {np.mean((low < truth) & (truth < high)):.0%} of the steps")
