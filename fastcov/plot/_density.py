"""The posterior density of one parameter."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ._common import BLUE, GREEN, ORANGE, axes_or_new, index_below, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..lowdim import BinomialPosterior, GridPosterior

_POINTS = 800
_LEVEL_IN_VIEW = 0.999


def density(
    post: BinomialPosterior | GridPosterior,
    parameter: int = 0,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The posterior of one parameter with its credible interval; for `binomial`, also prior and likelihood.

    The view follows the posterior, however sharp that is. The likelihood is scaled to unit area.

    Parameters
    ----------
    post : BinomialPosterior or GridPosterior
        From `fastcov.lowdim`.
    parameter : int
        Which marginal of a grid in several parameters.
    """
    from ..lowdim import BinomialPosterior, GridPosterior  # here, because scipy.stats is slow to import

    if not isinstance(post, BinomialPosterior | GridPosterior):
        raise TypeError(
            f"post must come from lowdim.binomial or lowdim.grid, not be a {type(post).__name__}; "
            "for a covariance use intervals(post)"
        )
    parameter = index_below(parameter, len(post.axes) if isinstance(post, GridPosterior) else 1, "parameter")
    low, high, start, stop = (
        np.atleast_1d(end)[parameter] for end in (*post.interval(level), *post.interval(_LEVEL_IN_VIEW))
    )
    start, stop = min(low, start - (stop - start) / 2), max(high, stop + (stop - start) / 2)

    ax = axes_or_new(ax)
    if isinstance(post, BinomialPosterior):
        points = _midpoints(max(start, 0), min(stop, 1))
        heights = post.pdf(points)
        ax.plot(points, post.prior_pdf(points), "--", color=ORANGE, label="prior")
        ax.plot(
            points, post.likelihood(points) * (post.trials + 1), "-.", color=GREEN, label="likelihood, scaled"
        )
        ax.set_xlabel("success probability")
        title = f"{post.successes:,} of {post.trials:,} trials succeeded"
    else:
        grid = post.axes[parameter]
        points = _midpoints(max(start, grid[0]), min(stop, grid[-1]))
        # The grid's own points resolve peaks that an even spacing would step over.
        points = np.union1d(points, grid[(grid > points[0]) & (grid < points[-1])])
        heights = np.interp(points, grid, post.marginals[parameter])
        ax.set_xlabel(f"parameter {parameter}")
        title = "Marginal posterior" if len(post.axes) > 1 else "Posterior"
    ax.plot(points, heights, color=BLUE, linewidth=2, label="posterior")
    is_inside = (low <= points) & (points <= high)
    shading = f"{percent(level)} interval"
    ax.fill_between(points, heights, where=is_inside, color=BLUE, alpha=0.2, linewidth=0, label=shading)
    ax.margins(x=0)
    # A pole of the prior must not flatten the posterior.
    ax.set(ylabel="density", ylim=(0, min(ax.get_ylim()[1], 2 * heights.max())))
    ax.set_title(title, fontsize="medium")
    ax.legend(loc="best", fontsize="small")
    return ax


def _midpoints(start: float, stop: float) -> np.ndarray:
    """Evenly spaced, and clear of the ends, where a density may have a pole."""
    return start + (stop - start) * (np.arange(_POINTS) + 0.5) / _POINTS
