"""Integration on a product grid, refined until it resolves the density."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce

import numpy as np

from .._warnings import warn_caller
from ._axes import ORDER, Axis, FixedAxis, PanelAxis, moments
from ._density import LogDensity
from ._peaks import unresolved_peaks

MAX_CELLS = 30_000_000
MAX_PANEL_POINTS = 200_000  # on one axis; only rounding noise in the density asks for more
BLOCK_CELLS = 1 << 16
# Share of the mass that one panel may misplace, for 1, 2, 3 and more parameters.
PANEL_TOLERANCES = (1e-10, 1e-6, 1e-5, 1e-4)
# The first grids on a plane split at the faintest blemish, since it may be the foot of a spike.
# A line's tolerance is strict already, and more axes cannot afford it.
SEARCH_TOLERANCES = (1e-14, 1e-10)
MAX_SEARCH_CELLS = 3_000_000
WARNING_ERROR = 1e-3
REFUSAL_ERROR = 1e-2
MAX_ROUGHNESS = 0.1  # a normal density reaches this at a step of about half its standard deviation
USE_SAMPLING = "use a sampling method (importance sampling or MCMC)"


class CoarseGridWarning(UserWarning):
    """The grid is too coarse for the posterior, so its summaries may be inaccurate."""


@dataclass
class Quadrature:
    """A density integrated on one grid. `marginals` and `errors` are normalised by the total mass."""

    axes: Sequence[Axis]
    log_mass: float
    marginals: list[np.ndarray]
    errors: list[np.ndarray]
    best: tuple[int, ...]
    peaks: tuple[np.ndarray, ...]  # unresolved along panel axes, which can follow them
    skips_peak: bool  # a fixed axis steps over a peak


def check_size(shape: Sequence[int], max_cells: int) -> None:
    cells = math.prod(shape)
    if cells > max_cells:
        size = f"{cells:,}" if cells < 10**15 else f"{Decimal(cells):.2e}"
        raise ValueError(
            f"the grid would have {size} cells, above the limit of {max_cells:,}; "
            f"use fewer points or parameters, or {USE_SAMPLING}"
        )


def integrate(density: LogDensity, axes: Sequence[Axis], max_cells: int = MAX_CELLS) -> Quadrature:
    """Refine the panel axes until they resolve `density`; warn or raise if the result is in doubt."""
    tolerance = PANEL_TOLERANCES[min(len(axes), len(PANEL_TOLERANCES)) - 1]
    searches = list(SEARCH_TOLERANCES) if len(axes) == 2 and density.vectorized else []
    while True:
        result = _measure(density, axes)
        finer = _refine(result, searches.pop(0)) if searches else None
        if finer is None or not _affordable(finer, min(max_cells, MAX_SEARCH_CELLS)):
            finer = _refine(result, tolerance)
        exhausted = finer is not None and not _affordable(finer, max_cells)
        if finer is None or exhausted:
            _judge(result, exhausted, density.name)
            return result
        axes = finer


def _affordable(axes: Sequence[Axis], max_cells: int) -> bool:
    return math.prod(axis.points.size for axis in axes) <= max_cells and all(
        axis.points.size <= MAX_PANEL_POINTS for axis in axes if isinstance(axis, PanelAxis)
    )


def _measure(density: LogDensity, axes: Sequence[Axis]) -> Quadrature:
    table = density.tabulate([axis.points for axis in axes])
    best = tuple(map(int, np.unravel_index(np.argmax(table), table.shape)))
    highest = table[best]
    if highest == -np.inf:
        raise ValueError(
            f"{density.name} is -inf at all {table.size:,} grid points; "
            "choose a range close to its support, and compute it in logs so that it cannot underflow"
        )
    peaks, skipped = (
        unresolved_peaks(table, [i for i, axis in enumerate(axes) if isinstance(axis, kind)])
        for kind in (PanelAxis, FixedAxis)
    )
    table -= highest
    np.exp(table, out=table)
    sums = [_sum_lines(table, axes, i) for i in range(len(axes))]
    mass = sums[0][0] @ axes[0].weights
    marginals = [marginal / mass for marginal, _ in sums]
    errors = [error / mass for _, error in sums]
    return Quadrature(
        axes, float(highest + np.log(mass)), marginals, errors, best, peaks, skipped[0].size > 0
    )


def _sum_lines(table: np.ndarray, axes: Sequence[Axis], along: int) -> tuple[np.ndarray, np.ndarray]:
    """Integrate the density, and its error along one axis, over the other axes.

    Errors are taken line by line: the marginals of a ridge look smooth even when the grid misses it.
    """
    size = table.shape[along]
    stacked = table.reshape(math.prod(table.shape[:along]), size, -1)
    others = [axis.weights for i, axis in enumerate(axes) if i != along]
    weights = reduce(np.multiply.outer, others, np.ones(1)).ravel()
    marginal = error = np.zeros(())
    for rows in np.array_split(np.arange(weights.size), min(weights.size, 1 + table.size // BLOCK_CELLS)):
        before, after = np.divmod(rows, stacked.shape[2])
        lines = stacked[before, :, after]
        marginal = marginal + weights[rows] @ lines
        error = error + weights[rows] @ axes[along].errors(lines)
    return marginal, error


def _refine(result: Quadrature, tolerance: float) -> list[Axis] | None:
    """The next grid, or None if this one needs no panel split or brought back."""
    finer = list(result.axes)
    changed = False
    # Once the bulk has settled, dropping faint panels would only have the search for peaks bring them back.
    settled = all(errors.max() <= tolerance for errors in result.errors)
    for i, axis in enumerate(result.axes):
        if isinstance(axis, FixedAxis):
            continue
        marginal = result.marginals[i]
        mean, std = moments(axis.points, marginal * axis.weights)
        # Far tails matter to the variance more than their mass suggests.
        leverage = 1 + ((axis.points - mean) / max(std, axis.weights[result.best[i]])) ** 2
        split = result.errors[i] * leverage.reshape(-1, ORDER).mean(axis=1) > tolerance
        near_peaks = np.clip(result.peaks[i][:, None] + np.arange(-2, 3), 0, axis.points.size - 1)
        split[near_peaks // ORDER] = True
        split &= axis.divisible()
        needed = marginal * leverage * np.repeat(axis.widths, ORDER) > 1e-4 * tolerance
        needed[near_peaks] = True
        # Dropping empty panels keeps a product grid small; a single axis can afford them all.
        keep = (len(finer) == 1) | (settled & (axis.masses(marginal) > 0))
        finer[i] = refined = axis.refined(split, keep, needed)
        changed |= not np.isin(refined.starts, axis.starts).all()
    return finer if changed else None


def _judge(result: Quadrature, exhausted: bool, name: str) -> None:
    """Raise if refinement ended far from convergence, and warn if the grid is merely coarse."""
    error = 0.0
    coarse = []
    for i, (axis, marginal, errors) in enumerate(
        zip(result.axes, result.marginals, result.errors, strict=True)
    ):
        if isinstance(axis, PanelAxis):
            # Most of a pole's mass can lie closer to it than floating point reaches.
            singular = ~axis.divisible() & (errors > REFUSAL_ERROR * axis.masses(marginal))
            error += errors.sum() + 100 * errors[singular].sum()
        elif errors.sum() > MAX_ROUGHNESS or axis.mass_error(marginal) > WARNING_ERROR:
            coarse.append(i)

    stray_peaks = any(peak != result.best for peak in zip(*result.peaks, strict=True))
    if exhausted and (stray_peaks or error > REFUSAL_ERROR):
        shape = " x ".join(str(axis.points.size) for axis in result.axes)
        raise ValueError(
            f"{name} is not resolved by {shape} points, and a finer grid would be too large. It may have "
            f"a thin ridge, many modes or rounding noise: reparametrise, narrow the ranges, or {USE_SAMPLING}"
        )
    if error > REFUSAL_ERROR:
        raise ValueError(
            f"{name} has a peak or pole too sharp to integrate in floating point; "
            "check that it is integrable, or reparametrise (take a log or logit, say)"
        )
    if coarse or result.skips_peak:
        where = f"along axis {', '.join(map(str, coarse))}" if coarse else "near a narrow peak"
        message = f"the fixed grid is too coarse {where}; use more points or the default grid"
    elif error > WARNING_ERROR:
        message = f"the grid could not be refined further and may misplace {error:.2%} of the mass"
    else:
        return
    warn_caller(message, CoarseGridWarning)
