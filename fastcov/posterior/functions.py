"""Summaries of a user's function of the matrix, from its values at a posterior's draws."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _checks as checks
from .._integration.functions import TYPICAL_DRAWS, Function, check_function
from .._samplers.diagnostics import pareto_k, pareto_tail_size
from .._samplers.draws import Draws
from . import estimates
from .quantities import Quantity
from .summary import Section

_HEAVIEST_TAIL = 0.8  # its Pareto shape times the order of a moment, which exists only below 1


class FunctionOfDraws:
    """`sure_order` is that of the highest moment that both the covariance and the precision have."""

    def __init__(self, func: Callable[[np.ndarray], Any], draws: Draws, sure_order: int) -> None:
        check_function(func)
        first = next(draws.blocks())[0]
        typical = first.reshape(-1, *first.shape[-2:])[:TYPICAL_DRAWS]
        self._function, self._draws, self._sure_order = Function(func, False, typical, 0.0), draws, sure_order
        self._func, self._example, self._units = func, typical[0], np.ones(first.shape[1:-1])
        name = getattr(func, "__name__", "")
        self.quantity = Quantity(
            name if name.isidentifier() else "function", self._values, 0, False, self._function.shape
        )

    def moment(self, order: int) -> Any:
        """The mean for order 1, and the standard deviation for 2."""
        moments = self._estimate(functools.partial(self._moment, order))
        if np.isnan(moments).any():
            raise ValueError(
                f"with so few rows, the draws of {self.quantity.name} have tails too heavy for a "
                f"{'mean' if order == 1 else 'variance'}; use interval(), more rows or a stronger prior"
            )
        return checks.plain(self.quantity.assemble(moments, 0, 0))

    def interval(self, probabilities: np.ndarray) -> tuple[Any, Any]:
        ends = self._estimate(functools.partial(estimates.quantiles, probabilities))
        low, high = self.quantity.assemble(ends, 0, 0)
        return checks.plain(low), checks.plain(high)

    def section(self, probabilities: np.ndarray) -> Section:
        def columns(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
            moments = [self._moment(order, values, weights) for order in (1, 2)]
            return np.stack([*moments, *estimates.quantiles(probabilities, values, weights)])

        shape = self._function.shape
        labels = checks.labels_of(self._func(self._example.copy())) if len(shape) == 1 else None
        labels = labels or [str(list(index)) if index else "value" for index in np.ndindex(shape)]
        values = np.moveaxis(self._estimate(columns), 0, -1)
        return Section(self.quantity.name, (np.array(labels, object),), values)

    def _values(self, matrices: np.ndarray) -> np.ndarray:
        stack = matrices.reshape(-1, *matrices.shape[-2:])
        if np.isinf(values := self._function(stack)).any():
            raise ValueError(
                f"func returned inf for the matrix {stack[np.isinf(values).any(1).argmax()].tolist()}"
            )
        return values.reshape(*matrices.shape[:-2], math.prod(self._function.shape))

    def _estimate(self, statistic: estimates.Statistic) -> np.ndarray:
        return estimates.for_each_entry(statistic, self._draws, self.quantity, self._units)

    def _moment(self, order: int, values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """NaN where it seems not to exist. The values are scaled, so that no square overflows."""
        sizes = np.ldexp(0.5, np.frexp(np.abs(values).max(-1))[1])
        moments = (estimates.mean, estimates.std)[order - 1](values / sizes[..., None], weights) * sizes
        for index in np.ndindex(moments.shape) if order > self._sure_order else ():
            if _HEAVIEST_TAIL < order * _tail_shape(values[index], weights) < math.inf:
                moments[index] = np.nan
        return moments


def _tail_shape(values: np.ndarray, weights: np.ndarray | None) -> float:
    """Of the terms of their mean. It is not finite for values that repeat, as an indicator's do."""
    terms = np.abs(values - np.median(values)) * (1 if weights is None else weights)
    return pareto_k(np.log(np.sort(terms)[-pareto_tail_size(terms.size) :].clip(1e-320)))
