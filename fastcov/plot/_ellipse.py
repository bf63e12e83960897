"""The covariance ellipse of two columns, and its uncertainty."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from ..posterior import Posterior
from ._common import BLUE, axes_or_new, column_pair, labels, percent, require_one, set_title

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWS = 4000
_FLOATS_IN_BLOCK = 2**22
_ANGLES = np.linspace(0, 2 * np.pi, 241)


def ellipse(
    post: Posterior,
    columns: tuple[int | str, int | str] = (0, 1),
    *,
    mass: float = 0.95,
    level: float = 0.95,
    truth: ArrayLike | None = None,
    color: Any = BLUE,
    label: str = "posterior",
    rng: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """The ellipse that holds `mass` of the rows, in a band that shows how well it is known.

    Along each ray from ``post.location``, the line is the posterior median of the distance to the ellipse,
    and the band is its credible interval, from 4,000 draws. It leaves out the uncertainty of the centre.

    Parameters
    ----------
    columns : pair of int or str
        Two different columns, for the x and y axes.
    mass : float
        The share of the normal distribution inside the ellipse.
    truth : array_like, shape (d, d), optional
        A covariance whose ellipse is dashed, for comparison.
    color, label : matplotlib colour, and str
        Set these to draw several posteriors on the same axes.
    rng : optional
        Anything that `numpy.random.default_rng` takes. It is fixed by default, so the plot repeats.
    """
    require_one(post)
    if post.dim < 2:
        raise ValueError('an ellipse needs two columns, and post has one; use intervals(post, "sd")')
    pair = list(column_pair(post, columns, "columns"))
    if pair[0] == pair[1]:
        raise ValueError(f"columns must be two different columns, not {columns!r}")
    for argument, value in ("mass", mass), ("level", level):
        if not isinstance(value, numbers.Real) or not 0 < value < 1:
            raise ValueError(f"{argument} must be a number between 0 and 1, not {value!r}")
    centre, reach = post.location[pair], np.sqrt(-2 * np.log1p(-mass))
    true_block = None if truth is None else _checked_block(truth, post.names, pair)
    blocks = _draw_blocks(post, pair, rng)

    # The rays are spread evenly around a typical ellipse, so that a thin one is as smooth as a round one.
    units = np.sqrt(np.median(blocks[:, [0, 1], [0, 1]], axis=0))
    if not units.all():
        raise ValueError(f"column {post.names[pair[units.argmin()]]!r} is constant, so there is no ellipse")
    blocks = blocks / units / units[:, None]
    rays = _unit_ellipse(np.median(blocks, axis=0))
    low, high, median = (
        centre + reach * units * rays * distance[:, None]
        for distance in np.quantile(_distances(blocks, rays), [(1 - level) / 2, (1 + level) / 2, 0.5], axis=0)
    )

    ax = axes_or_new(ax, (5.6, 5.0))
    ax.plot(*median.T, color=color, label=label)
    ring = np.concatenate([high, low[::-1]])
    ax.fill(*ring.T, color=color, alpha=0.25, linewidth=0, label=f"{percent(level)} credible band")
    if true_block is not None:
        ax.plot(*(centre + reach * _unit_ellipse(true_block)).T, "k--", linewidth=1.2, label="truth")
    ax.set(xlabel=labels(post)[pair[0]], ylabel=labels(post)[pair[1]])
    ax.legend(loc="best", fontsize="small")
    set_title(ax, post, f"The ellipse that holds {percent(mass)} of rows")
    return ax


def _checked_block(truth: ArrayLike, names: list[str], pair: list[int]) -> np.ndarray:
    checks.refuse_other_order(checks.labels_of(truth, "truth"), names, "truth")
    matrix, d = np.asarray(truth, float), len(names)
    if matrix.shape != (d, d):
        raise ValueError(f"truth must have shape ({d}, {d}) to match post, not {matrix.shape}")
    block = matrix[np.ix_(pair, pair)]
    if not np.isfinite(block).all() or np.linalg.eigvalsh(block)[0] <= 0:
        raise ValueError("truth must be finite and positive definite")
    return block


def _draw_blocks(post: Posterior, pair: list[int], rng: Any) -> np.ndarray:
    """Draws of the 2 x 2 block, made a few at a time because whole matrices may be large."""
    rng, step = np.random.default_rng(rng), max(1, _FLOATS_IN_BLOCK // post.dim**2)
    sizes = (min(step, _DRAWS - start) for start in range(0, _DRAWS, step))
    blocks = np.concatenate([post.rvs(size, rng=rng)[:, pair][..., pair] for size in sizes])
    if not np.isfinite(blocks).all():
        raise ValueError("the posterior is too wide to draw; use more rows or a prior with a larger df")
    return blocks


def _unit_ellipse(covariance: np.ndarray) -> np.ndarray:
    """The points at Mahalanobis distance 1, of shape (angles, 2)."""
    sds = np.sqrt(covariance.diagonal())
    turn = np.arccos((covariance[0, 1] / sds.prod()).clip(-1, 1)) / 2
    return sds * np.cos(_ANGLES[:, None] + [turn, -turn])


def _distances(blocks: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """The multiple of each ray at which each block's unit ellipse lies, of shape (blocks, rays)."""
    (xx, xy), (_, yy) = np.moveaxis(blocks, 0, -1)[..., None]
    x, y = rays.T
    # In conditional form, which stays positive for a block that is singular to rounding.
    residual_variance = np.maximum(yy - xy * (xy / xx), np.finfo(float).eps * yy)
    return (x**2 / xx + (y - xy / xx * x) ** 2 / residual_variance) ** -0.5
