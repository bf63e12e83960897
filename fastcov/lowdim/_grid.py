"""The posterior of any log density in a few parameters."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import real_array
from ._axes import ORDER, Axis, FixedAxis, PanelAxis, moments
from ._checks import count, finite_number, tail_probability
from ._density import LogDensity
from ._peaks import climb, edges_around
from ._quadrature import MAX_CELLS, Quadrature, check_size, integrate

# Panels on each axis of the first scan, for 1, 2, ... parameters.
SCAN_PANELS = (1024, 64, 6, 2, 1)
POINTWISE_SCAN_PANELS = (128, 8, 2, 1, 1)

Range = tuple[float, float]
Summary = float | np.ndarray


class GridPosterior:
    """The result of `grid`. Summaries are floats for one parameter, and otherwise of shape (parameters,).

    Attributes
    ----------
    axes : tuple of ndarray
        The increasing grid points of each parameter. The default grid spaces them unevenly.
    marginals : tuple of ndarray
        The normalised marginal density of each parameter at those points.
    log_evidence : float
        Log of the integral of ``exp(log_density)`` over the grid.
    resolution : float or ndarray
        For each parameter, the widest gap between the points that searched the whole range. A mode much
        narrower than this can be missed, unless `grid` is pointed at it with `modes`.
    """

    def __init__(self, quadrature: Quadrature, mode: np.ndarray, scan: Sequence[Axis]) -> None:
        self.resolution = _summary([np.diff(axis.points).max() for axis in scan])
        self.axes = tuple(axis.points for axis in quadrature.axes)
        self.marginals = tuple(quadrature.marginals)
        self.log_evidence = quadrature.log_mass
        self._rules = list(zip(quadrature.axes, self.marginals, strict=True))
        self._means, self._stds = np.transpose([moments(a.points, a.weights * m) for a, m in self._rules])
        self._mode = mode

    def mean(self) -> Summary:
        """Posterior mean of each parameter."""
        return _summary(self._means)

    def std(self) -> Summary:
        """Posterior standard deviation of each parameter."""
        return _summary(self._stds)

    def mode(self) -> Summary:
        """Joint maximum of the density. Along a fixed axis it is one of the given points."""
        return _summary(self._mode)

    def interval(self, level: float = 0.95) -> tuple[Summary, Summary]:
        """Equal-tailed credible interval ``(low, high)`` of each parameter."""
        tail = tail_probability(level)
        low, high = ([axis.quantile(m, p) for axis, m in self._rules] for p in (tail, 1 - tail))
        return _summary(low), _summary(high)

    def __repr__(self) -> str:
        mean, std = (", ".join(f"{x:.6g}" for x in values) for values in (self._means, self._stds))
        gaps = ", ".join(f"{gap:.2g}" for gap in np.atleast_1d(self.resolution))
        points = " x ".join(str(axis.size) for axis in self.axes)
        return (
            f"GridPosterior(mean=[{mean}], std=[{std}], log_evidence={self.log_evidence:.6g}, {points=!s})\n"
            f"Searched at resolution [{gaps}]. A much narrower mode can be missed: point at it with "
            "grid(..., modes=[point])."
        )


def _summary(values: ArrayLike) -> Summary:
    array = np.array(values)
    return array.item() if array.size == 1 else array


def grid(
    log_density: Callable[..., Any],
    *axes: Range | ArrayLike,
    step: float | Sequence[float | None] | None = None,
    modes: ArrayLike | None = None,
    max_cells: int = MAX_CELLS,
) -> GridPosterior:
    """Integrate an unnormalised posterior in a few parameters on a grid.

    Parameters
    ----------
    log_density : callable
        Log prior plus log likelihood, with one argument for each parameter; ``-inf`` is zero density.
        If it maps 1-D arrays of points to one value for each point, it is called that way. Otherwise it
        is called with floats, one point at a time, which is much slower.
    *axes : (low, high) tuple or array_like
        One for each parameter. A tuple is a finite range in which the grid follows the posterior.
        An array or list holds increasing points, which are used as given with the trapezoid rule.
        The density counts as zero outside the axes.
    step : float or sequence, optional
        Put fixed points this far apart on the ``(low, high)`` axes. A sequence has a step or None
        for every axis.
    modes : array_like, shape (k, parameters), optional
        Points at or near modes that may be narrower than the result's `resolution`. The grid starts fine
        around each, and still searches the rest. Every axis must be a ``(low, high)`` with no step.
    max_cells : int, optional
        Largest grid allowed. A cell takes about 11 bytes.

    Returns
    -------
    GridPosterior

    Raises
    ------
    ValueError
        If the grid is too large, the default grid cannot resolve the density, or `log_density` raises
        or returns NaN or ``+inf``.

    Warns
    -----
    CoarseGridWarning
        If the grid is too coarse for the posterior.
    """
    if not callable(log_density):
        raise TypeError(f"log_density must be callable, got {type(log_density).__name__}")
    if not axes:
        raise TypeError("axes is empty: give a (low, high) tuple or an array of points for each parameter")
    max_cells = count(max_cells, "max_cells")
    specs = [_parse_axis(axis, f"axes[{i}]") for i, axis in enumerate(axes)]
    plan = list(zip(specs, _parse_steps(step, specs), strict=True))
    sizes = [axis_size(*item) for item in plan]
    check_size(sizes, max_cells)
    points = _parse_modes(modes, plan)

    density = LogDensity(log_density, [(spec[0], spec[-1]) for spec in specs])
    choices = SCAN_PANELS if density.vectorized else POINTWISE_SCAN_PANELS
    panels = choices[min(len(axes), len(choices)) - 1]
    adaptive = sum(isinstance(spec, tuple) and spacing is None for spec, spacing in plan)
    while panels > 1 and math.prod(sizes) * (2 * panels) ** adaptive > max_cells:
        panels //= 2  # leave room for refinement
    scan = [build_axis(*item, panels) for item in plan]
    first = [_graded(axis, i, density, points) for i, axis in enumerate(scan)]
    check_size([axis.points.size for axis in first], max_cells)
    quadrature = integrate(density, first, max_cells)
    return GridPosterior(quadrature, climb(density, quadrature.axes, quadrature.best), scan)


def _graded(axis: Axis, along: int, density: LogDensity, modes: np.ndarray) -> Axis:
    if not isinstance(axis, PanelAxis):
        return axis
    edges = (edges_around(density, mode, along, axis) for mode in modes)
    return PanelAxis(np.unique(np.concatenate([axis.edges, *edges])))


def _parse_modes(modes: ArrayLike | None, plan: list[tuple[Range | np.ndarray, float | None]]) -> np.ndarray:
    given = real_array([] if modes is None else modes, "modes")
    points = given.reshape(-1, len(plan)) if len(plan) == 1 or not given.size else np.atleast_2d(given)
    if points.shape[1:] != (len(plan),) or (given.ndim > 1 and given.shape != points.shape):
        raise ValueError(f"modes must list points of {len(plan)} coordinates, got shape {given.shape}")
    for point in points:
        for i, (spec, step) in enumerate(plan):
            if not isinstance(spec, tuple) or step is not None:
                raise ValueError(f"modes needs the default grid, but the points of axes[{i}] are fixed")
            if not spec[0] < point[i] < spec[1]:
                raise ValueError(f"modes has {point.tolist()}, which is not inside axes[{i}], {spec}")
    return points


def _parse_axis(axis: Any, name: str) -> Range | np.ndarray:
    if isinstance(axis, tuple):
        if len(axis) != 2:
            raise ValueError(f"{name} is a tuple, so it must be (low, high); pass points as a list or array")
        low, high = (finite_number(end, f"each end of {name}") for end in axis)
        if not 0 < high - low < math.inf:
            raise ValueError(f"{name} must have low < high and a finite width, got {axis}")
        return low, high
    try:
        points = np.asarray(axis).astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a (low, high) tuple or an array of real numbers") from error
    if points.ndim != 1 or points.size < 3:
        raise ValueError(
            f"{name} must be a (low, high) tuple or a 1-D array of 3 or more points, got shape {points.shape}"
        )
    if not (np.isfinite(points).all() and (points[1:] > points[:-1]).all()):
        raise ValueError(f"the points of {name} must be finite and strictly increasing")
    return points


def _parse_steps(step: Any, specs: list[Range | np.ndarray]) -> list[float | None]:
    is_range = [isinstance(spec, tuple) for spec in specs]
    if np.ndim(step) == 0:
        steps = [step if ranged or not any(is_range) else None for ranged in is_range]
    else:
        steps = list(step)
    if len(steps) != len(specs):
        raise ValueError(f"step must be one number or have an entry for each of the {len(specs)} axes")
    if any(spacing is not None and not ranged for spacing, ranged in zip(steps, is_range, strict=True)):
        raise ValueError("step applies only to (low, high) axes, not to an array of points")
    return steps


def axis_size(spec: Range | np.ndarray, step: float | None) -> int:
    """The number of points (the fewest, on a default axis), found without allocating them."""
    if not isinstance(spec, tuple):
        return spec.size
    if step is None:
        return ORDER
    width = spec[1] - spec[0]
    if not 0 < finite_number(step, "step") <= width / 2:
        raise ValueError(f"step must be positive and at most half the range {spec}, got {step}")
    # Fractions cannot overflow; the allowance stops rounding from adding a sliver of a step.
    return math.ceil(Fraction(width) / Fraction(float(step)) - Fraction(1, 10**6)) + 1


def build_axis(spec: Range | np.ndarray, step: float | None, panels: int = 1) -> Axis:
    if not isinstance(spec, tuple):
        return FixedAxis(spec.copy())
    if step is None:
        return PanelAxis(np.unique(np.linspace(*spec, panels + 1)))
    points = np.append(spec[0] + float(step) * np.arange(axis_size(spec, step) - 1), spec[1])
    return FixedAxis(np.unique(points))
