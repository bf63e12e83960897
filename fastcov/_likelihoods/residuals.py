"""Rows measured against an estimate of their covariance."""

from typing import NamedTuple

import numpy as np

from .._linalg import upper_root

_FLOATS_AT_ONCE = 2**21


class Whitener(NamedTuple):
    """correlation = root root'. The root is lower triangular once its rows are in the given order."""

    root: np.ndarray
    inverse: np.ndarray

    @classmethod
    def of(cls, correlation: np.ndarray, order: np.ndarray) -> "Whitener":
        ridge = 1e-15 * len(order) * np.eye(len(order))
        root = upper_root(correlation[np.ix_(order, order)] + ridge).T[order.argsort()]
        return cls(root, np.linalg.inv(root))

    def completed(self, values: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows with their expected values in the gaps, and how much of each whitened cell they then show.

        The values come with 0 in their gaps.
        """
        if seen.all():
            return values, np.ones(values.shape)
        completed, shown, gaps = values.copy(), np.ones(values.shape), (~seen).sum(1)
        for count in np.unique(gaps[gaps > 0]):
            chosen = np.flatnonzero(gaps == count)
            for rows in np.array_split(chosen, 1 + len(chosen) * count * seen.shape[1] // _FLOATS_AT_ONCE):
                columns = (~seen[rows]).nonzero()[1].reshape(-1, count)
                # The filled cells make the whitened row as short as they can.
                span, triangle = np.linalg.qr(self.inverse.T[columns].mT)
                pulls = span.mT @ (values[rows] @ self.inverse.T)[..., None]
                completed[rows[:, None], columns] = -np.linalg.solve(triangle, pulls)[..., 0]
                shown[rows] -= np.square(span).sum(-1)
        return completed, shown
