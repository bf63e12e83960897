"""One draw of the default prior's df and target, small enough to keep for a table of any width."""

from typing import NamedTuple, Self

import numpy as np
import scipy

from .._kernels.base.simd import LANES
from .._kernels.chains.factor_shrinkage.model import DF


class FactorTarget(NamedTuple):
    """Given it, Sigma ~ IW(df, multiple L^-1 (V + B B') L^-T), where L is the identity less the links."""

    df: float
    multiple: float
    variances: np.ndarray
    loadings: np.ndarray  # (d, rank), in the units of the columns
    spreads: np.ndarray  # of each factor's prior
    children: np.ndarray  # these three are for each link, and parents come before their children
    parents: np.ndarray
    weights: np.ndarray

    @classmethod
    def of_block(cls, positions: np.ndarray, d: int, rank: int, unseen: float) -> list[Self]:
        """From the kernel's (position, lane). The multiple is the df less `unseen`."""
        scalars, variances, _, log_sizes, loadings, graphs = np.split(
            positions, np.cumsum([3, d, d, rank + 1, rank * d])
        )
        targets = []
        for lane, graph in enumerate(graphs.reshape(LANES, -1)):
            order, counts = graph[: 2 * d].reshape(2, d).astype(int)
            parents, weights = graph[2 * d :].reshape(2, d, -1)
            places, slots = (np.arange(parents.shape[1]) < counts[order, None]).nonzero()
            links, df, own = (order[places], slots), float(scalars[DF, lane]), variances[:, lane].copy()
            absolute = loadings[:, lane].reshape(rank, d).T * np.sqrt(own)[:, None]
            spreads = np.exp(log_sizes[:rank, lane])
            targets.append(
                cls(
                    df,
                    df - unseen,
                    own,
                    absolute,
                    spreads,
                    links[0],
                    parents[links].astype(int),
                    weights[links],
                )
            )
        return targets

    def scale(self) -> np.ndarray:
        d = len(self.variances)
        links = list(zip(self.children.tolist(), self.parents.tolist(), self.weights.tolist(), strict=True))
        matrix = (self.multiple * self.loadings) @ self.loadings.T
        matrix[range(d), range(d)] += self.multiple * self.variances
        for _ in range(2):
            for child, parent, weight in links:
                matrix[child] += weight * matrix[parent]
            matrix = matrix.T.copy()
        return matrix

    def reweighed(self, rows: np.ndarray, counts: np.ndarray, changes: np.ndarray) -> Self:
        """As one step of EM moves it when each row's count gains its change.

        The residuals of the fit are orthogonal to what it regresses on, so the changes alone have a say.
        """
        (d, rank), n, sds = self.loadings.shape, counts.sum(), np.sqrt(self.variances)
        links = scipy.sparse.csr_array((self.weights, (self.children, self.parents)), (d, d))
        innovations, relative = rows - (links @ rows.T).T, self.loadings / sds[:, None]
        uncertainty = np.linalg.inv(np.eye(rank) + relative.T @ relative)
        scores = innovations @ (relative / sds[:, None] @ uncertainty)
        residuals = innovations - scores @ self.loadings.T
        squares = (scores.T * counts) @ scores + n * uncertainty
        regression = np.linalg.solve(squares, (scores.T * counts) @ rows[:, self.parents])
        regressors = rows[:, self.parents] - scores @ regression
        steps = changes @ (regressors * residuals[:, self.children]) / (counts @ regressors**2).clip(1e-300)
        pulls = (scores.T * changes) @ residuals
        loadings = self.loadings + np.linalg.solve(squares + np.diag(self.spreads**-2.0), pulls).T
        np.subtract.at(loadings, self.children, (regression * steps).T)
        turn = np.linalg.cholesky(squares + (scores.T * changes) @ scores) @ np.linalg.inv(
            np.linalg.cholesky(squares)
        )
        unique = np.square(residuals, out=residuals)
        stretches = 1 + changes @ unique / (counts @ unique).clip(1e-300)
        return self._replace(
            variances=self.variances * stretches.clip(1e-3),
            loadings=loadings @ turn,
            weights=self.weights + steps,
        )
