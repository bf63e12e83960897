"""Rows of noise, each times one of many triangular factors."""

import numpy as np

from ..base.compilation import kernel
from ..base.memory import grid_of, part
from ..base.simd import fma


@kernel
def colour(
    factors: np.ndarray, places: np.ndarray, rows: np.ndarray, noise: np.ndarray, out: np.ndarray
) -> None:
    """out[rows[t], item] = noise[rows[t], item] @ factors[places[t], item], whose lower triangle is zero."""
    _, items, d = noise.shape
    for t in range(rows.size):
        for item in range(items):
            factor = part(grid_of(factors), (places[t] * items + item) * d * d, d, d)
            z = part(grid_of(noise), (rows[t] * items + item) * d, 1, d)
            y = part(grid_of(out), (rows[t] * items + item) * d, 1, d)
            for j in range(d):
                y[j] = 0.0
            for k in range(d):
                weight = z[k]
                for j in range(k & -4, d):
                    y[j] = fma(weight, factor[k, j], y[j])
