"""Calling a user's log density."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._warnings import silenced

# Small, because a likelihood usually makes temporaries of (observations x points).
POINTS_PER_CALL = 8192
PROBE_FRACTIONS = np.array([0.13, 0.31, 0.47, 0.71, 0.89])


class LogDensity:
    """A checked function of one array for each parameter, whether or not `function` takes arrays."""

    def __init__(
        self, function: Callable[..., Any], bounds: Sequence[tuple[float, float]], name: str = "log_density"
    ) -> None:
        self.function = function
        self.name = name
        probes = [low + (high - low) * np.roll(PROBE_FRACTIONS, i) for i, (low, high) in enumerate(bounds)]
        self.vectorized = self._acts_elementwise(probes)

    def __call__(self, *columns: np.ndarray) -> np.ndarray:
        if self.vectorized:
            values = self._call(columns)
        else:
            values = np.concatenate([self._call(point) for point in zip(*columns, strict=True)])
        invalid = np.flatnonzero(~(values < np.inf))
        if invalid.size:
            where = _describe([column[invalid[0]] for column in columns])
            if np.isnan(values[invalid[0]]):
                raise ValueError(f"{self.name} returned NaN {where}; only -inf stands for zero density")
            raise ValueError(
                f"{self.name} returned +inf {where}; a pole must lie at an end of the range, "
                "on the default grid (no step or array of points)"
            )
        return values

    def tabulate(self, axes: Sequence[np.ndarray]) -> np.ndarray:
        """Values on the product of `axes`."""
        shape = tuple(map(len, axes))
        table = np.empty(math.prod(shape))
        for start in range(0, table.size, POINTS_PER_CALL):
            stop = min(start + POINTS_PER_CALL, table.size)
            indices = np.unravel_index(np.arange(start, stop), shape)
            table[start:stop] = self(*(axis[index] for axis, index in zip(axes, indices, strict=True)))
        return table.reshape(shape)

    def _call(self, arguments: Sequence[Any]) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):
                result = self.function(*(argument.copy() for argument in arguments))
        except Exception as error:
            raise ValueError(
                f"{self.name} raised {type(error).__name__} {_describe(arguments)}: {error}"
            ) from error
        values = np.asarray(result)
        if values.dtype.kind not in "fiu":
            raise TypeError(f"{self.name} must return real numbers, got {result!r:.60}")
        if values.size != arguments[0].size:
            raise ValueError(
                f"{self.name} must return one value for each point, got shape {values.shape} "
                f"{_describe(arguments)}; sum the log likelihood over the observations"
            )
        return values.astype(float).ravel()

    def _acts_elementwise(self, probes: list[np.ndarray]) -> bool:
        """Compare values as well as shapes, since a sum over data can also swallow the points."""
        try:
            with silenced():
                together = self._call(probes)
                apart = [self._call(point) for point in np.transpose(probes)[..., None]]
        except (TypeError, ValueError):
            return False
        return np.allclose(together, np.concatenate(apart), rtol=1e-12, atol=1e-9, equal_nan=True)


def _describe(arguments: Sequence[Any]) -> str:
    if arguments[0].size > 1:
        return f"on a batch of {arguments[0].size} points"
    return f"at ({', '.join(str(argument.item()) for argument in arguments)})"
