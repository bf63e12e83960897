"""The quantities that a posterior reports, as functions of a covariance matrix."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .._linalg import diagonal, inverse, outer, standardise

Of: TypeAlias = Literal["covariance", "precision", "correlation", "partial_correlation", "sd"]
AnyOf: TypeAlias = Of | Callable[[np.ndarray], Any]


class Quantity(NamedTuple):
    name: str
    of_covariance: Callable[[np.ndarray], np.ndarray]
    # It scales as the columns' units to this power. Positive powers have heavy tails.
    power: float
    is_matrix: bool = True
    shape: tuple[int, ...] | None = None  # of a user's function, whose values `of_covariance` gives flat

    def unit(self, column_units: np.ndarray) -> np.ndarray:
        return outer(column_units**self.power) if self.is_matrix else column_units

    def distinct(self, d: int) -> tuple[Any, ...]:
        """The indices of the entries that are neither mirror images nor always 1."""
        if not self.is_matrix:
            return (np.arange(d if self.shape is None else math.prod(self.shape)),)
        return np.triu_indices(d, 0 if self.power else 1)

    def assemble(self, entries: np.ndarray, d: int, fixed: float) -> np.ndarray:
        """From the distinct entries on the last axis; `fixed` stands for those that are always 1."""
        if not self.is_matrix:
            return entries if self.shape is None else entries.reshape(entries.shape[:-1] + self.shape)
        rows, columns = self.distinct(d)
        matrix = np.full((*entries.shape[:-1], d, d), fixed)
        matrix[..., rows, columns] = matrix[..., columns, rows] = entries
        return matrix


def _unit_diagonal(matrices: np.ndarray) -> np.ndarray:
    return np.where(np.eye(matrices.shape[-1], dtype=bool), 1.0, np.clip(matrices, -1, 1))


def correlation(covariance: np.ndarray) -> np.ndarray:
    return _unit_diagonal(standardise(covariance)[1])


def partial_correlation(covariance: np.ndarray) -> np.ndarray:
    return _unit_diagonal(0.0 - standardise(inverse(correlation(covariance)))[1])


def _sd(covariance: np.ndarray) -> np.ndarray:
    return np.sqrt(diagonal(covariance))


QUANTITIES = {
    quantity.name: quantity
    for quantity in (
        Quantity("covariance", np.array, 1),
        Quantity("precision", inverse, -1),
        Quantity("correlation", correlation, 0),
        Quantity("partial_correlation", partial_correlation, 0),
        Quantity("sd", _sd, 0.5, is_matrix=False),
    )
}


def quantity_named(of: Any) -> Quantity:
    if not isinstance(of, str) or of not in QUANTITIES:
        raise ValueError(f"of must be one of {', '.join(map(repr, QUANTITIES))}, or a function, not {of!r}")
    return QUANTITIES[of]
