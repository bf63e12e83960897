"""Maxima of a log density: those a grid has only glimpsed, and the precise position of the highest."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize

from ._axes import MIN_PANEL_ULPS, Axis, PanelAxis

RESOLVED_DROP = 1.0  # largest fall in log density from a resolved peak to a neighbouring point
NEGLIGIBLE_DEPTH = 50.0
GRADING = 8.0  # how much wider each panel around a given mode is than the last


def unresolved_peaks(table: np.ndarray, along: Sequence[int]) -> tuple[np.ndarray, ...]:
    """Indices of local maxima so steep, along the given axes, that a mode may hide between the points.

    Such a point can carry no mass at all on the grid, so no estimate of the integration error sees it.
    """
    if not along:
        return (np.empty(0, dtype=int),) * table.ndim
    is_peak = table > -np.inf
    for axis in range(table.ndim):
        values, flags = np.moveaxis(table, axis, 0), np.moveaxis(is_peak, axis, 0)
        rising = values[1:] > values[:-1]
        flags[1:] &= rising
        flags[:-1] &= ~rising
    peaks = np.nonzero(is_peak)
    heights = table[peaks]

    drops = np.zeros((table.ndim, heights.size))
    isolated = np.ones(heights.size, dtype=bool)
    for axis in along:
        for side in (-1, 1):
            index = np.clip(peaks[axis] + side, 0, table.shape[axis] - 1)
            drop = heights - table[(*peaks[:axis], index, *peaks[axis + 1 :])]
            isolated &= np.isinf(drop)
            # A fall to -inf on one side is the edge of the support, and says nothing about steepness.
            drops[axis] = np.maximum(drops[axis], np.where(np.isinf(drop), 0, drop))
    drops[:, isolated] = np.inf

    suspect = drops.max(axis=0) > RESOLVED_DROP + 1e-12 * np.abs(heights)
    if table.ndim > 1:
        # Following every peak is affordable only on a line. A concave peak rises less than it drops.
        suspect &= heights + 2 * drops.sum(axis=0) > table.max() - NEGLIGIBLE_DEPTH
    return tuple(index[suspect] for index in peaks)


def edges_around(
    log_density: Callable[..., np.ndarray], mode: np.ndarray, along: int, axis: PanelAxis
) -> np.ndarray:
    """Edges of panels that narrow towards a point, until the density is about level across the middle one."""
    centre, (low, high) = mode[along], axis.bounds
    reaches = axis.widths.max() / GRADING ** np.arange(1, 20)
    reaches = reaches[reaches > MIN_PANEL_ULPS * np.spacing(abs(centre))]
    edges = centre + np.outer(reaches, [-1, 1])
    is_inside = (low < edges) & (edges < high)
    probes = np.tile(mode[:, None], 1 + edges.size)
    probes[along, 1:] = np.where(is_inside, edges, centre).ravel()
    heights = log_density(*probes)
    is_steep = ~np.isclose(heights[1:], heights[0], rtol=1e-12, atol=RESOLVED_DROP).reshape(-1, 2).all(axis=1)
    levels = 1 + np.flatnonzero(is_steep).max(initial=0)
    return edges[:levels][is_inside[:levels]]


def climb(log_density: Callable[..., np.ndarray], axes: Sequence[Axis], best: Sequence[int]) -> np.ndarray:
    """Move from the grid point `best` to the maximum beside it. Coordinates on fixed axes stay put."""
    start = np.array([axis.points[index] for axis, index in zip(axes, best, strict=True)])
    free = [i for i, axis in enumerate(axes) if isinstance(axis, PanelAxis)]
    if not free:
        return start
    scale = np.array([axes[i].weights[best[i]] for i in free])
    low, high = np.transpose([axes[i].bounds for i in free])
    # The density may be undefined on the boundary itself.
    inner_low = np.maximum(low + 1e-9 * scale, np.nextafter(low, high))
    inner_high = np.minimum(high - 1e-9 * scale, np.nextafter(high, low))

    def depth(offset: np.ndarray) -> float:
        target = start[free] + scale * offset
        point = start.copy()
        point[free] = np.clip(target, inner_low, inner_high)
        # Without a slope outside the range, the simplex would stall there.
        return float(np.sum(np.abs(target - point[free]) / scale) - log_density(*point[:, None])[0])

    simplex = np.vstack([np.zeros(len(free)), np.eye(len(free))])
    options = {"initial_simplex": simplex, "xatol": 1e-8, "fatol": np.inf, "maxfev": 500 * len(free)}
    summit = start[free] + scale * minimize(depth, simplex[0], method="Nelder-Mead", options=options).x
    margin = 1e-6 * scale
    start[free] = np.select([summit < inner_low + margin, summit > inner_high - margin], [low, high], summit)
    return start
