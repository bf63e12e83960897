"""Write examples/seedlings.csv: simulated measurements whose true covariance is known."""

from pathlib import Path

import numpy as np

MEAN = [42.0, 3.1, 118.0]
SD = np.array([6.0, 0.4, 25.0])
CORRELATION = np.array([[1.0, 0.7, 0.4], [0.7, 1.0, 0.0], [0.4, 0.0, 1.0]])

if __name__ == "__main__":
    rows = np.random.default_rng(1).multivariate_normal(MEAN, CORRELATION * np.outer(SD, SD), 60)
    path = Path(__file__).parents[1] / "examples" / "seedlings.csv"
    np.savetxt(path, rows, ["%.1f", "%.2f", "%.0f"], ",", header="height_cm,stem_mm,leaf_cm2", comments="")
