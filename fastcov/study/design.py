"""The settings of the study, and its random streams."""

import zlib
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import fastcov as fc

DEFAULT_SEED = 1
DEFAULT_REPLICATES = 2000

Row: TypeAlias = dict[str, Any]
Results: TypeAlias = dict[str, list[Row]]

LEVEL = 0.95
TRUTH = np.diag([1.0, 2.0])
SAMPLE_SIZES = (10, 100, 1000)
PRIORS = {"a": fc.InverseWishart(5, np.diag([4.0, 5.0])), "b": fc.InverseWishart(5, np.diag([2.0, 4.0]))}
MONTE_CARLO_DRAWS = (1000, 10_000, 100_000)
SWEEPS = 1000
HALF_T_SCALE = 0.05
HALF_T_DFS = (2, 5)

DIMENSIONS = (2, 5, 10, 20)
ROWS_AT_HIGHER_D = 15
# The correlation of neighbouring columns. Shrinking toward a diagonal flatters the first truth only.
NEIGHBOUR_CORRELATIONS = {"independent": 0.0, "correlated": 0.7}


class Scenario(NamedTuple):
    """A true covariance and a sample size. The family is "classroom" or a key of NEIGHBOUR_CORRELATIONS."""

    family: str
    d: int
    n: int

    @property
    def truth(self) -> np.ndarray:
        """Variances from 1 to 2 and autoregressive correlations, so diag(1, 2) at its simplest."""
        lags = np.abs(np.subtract.outer(np.arange(self.d), np.arange(self.d)))
        variances = np.linspace(1, 2, self.d)
        return NEIGHBOUR_CORRELATIONS.get(self.family, 0.0) ** lags * np.sqrt(np.outer(variances, variances))

    def simulate(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Data sets with zero mean, of shape (count, n, d)."""
        return rng.standard_normal((count, self.n, self.d)) @ np.linalg.cholesky(self.truth).T

    def typical_data(self) -> fc.Scatter:
        """The data set whose sample covariance is exactly the truth."""
        return fc.Scatter(self.n * self.truth, self.n)


CLASSROOM = {n: Scenario("classroom", 2, n) for n in SAMPLE_SIZES}
HIGHER_D = [Scenario(family, d, ROWS_AT_HIGHER_D) for family in NEIGHBOUR_CORRELATIONS for d in DIMENSIONS]


def stream(seed: int, *purpose: object) -> np.random.Generator:
    """A generator for each purpose, so that changing one experiment leaves the others' numbers alone."""
    return np.random.default_rng([zlib.crc32(repr(purpose).encode()), seed])


def observed_rows(seed: int, n: int) -> np.ndarray:
    """The study's one data set of n rows. A larger one starts with the rows of a smaller."""
    return CLASSROOM[n].simulate(1, stream(seed, "observed"))[0]


def observed_data(seed: int, n: int) -> fc.Scatter:
    """The scatter of `observed_rows`."""
    return fc.Scatter.from_data(observed_rows(seed, n), assume_centered=True, names=["y1", "y2"])


def select(rows: list[Row], **wanted: object) -> list[Row]:
    """The rows that have these values."""
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]


def only(rows: list[Row], **wanted: object) -> Row:
    """The one row that has these values."""
    (row,) = select(rows, **wanted)
    return row


def mean_and_error(name: str, values: np.ndarray) -> Row:
    """The mean of independent values under `name`, and its standard error under `name`_se."""
    return {name: float(values.mean()), f"{name}_se": float(values.std(ddof=1) / np.sqrt(values.size))}
