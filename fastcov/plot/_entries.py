"""Plots of a matrix's entries: a heat map and intervals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from ..posterior import Posterior
from ._common import BLUE, axes_or_new, labels, percent, require_one, set_title

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..posterior.quantities import Of

_CORRELATIONS = ("correlation", "partial_correlation")
_MOST_COLUMNS_WITH_NUMBERS = 10
_MOST_TICKS = 40
_DARK_CELL = 0.6


def correlations(
    post: Posterior,
    of: Literal["correlation", "partial_correlation"] = "correlation",
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A heat map of the posterior mean correlations, with a dot wherever the interval excludes zero.

    Each interval is taken alone, so among many pairs a few dots appear by chance.

    Parameters
    ----------
    of : str
        "correlation" or "partial_correlation". The cells show their numbers up to d = 10.
    """
    if of not in _CORRELATIONS:
        raise ValueError(f"of must be 'correlation' or 'partial_correlation', not {of!r}")
    _require_entries(post, of)
    mean, d, names = post.mean(of), post.dim, labels(post)
    rows, columns = np.tril_indices(d, -1)
    values = mean[rows, columns]
    inks = np.where(np.abs(values) > _DARK_CELL, "white", "black")
    ends = post.interval(level, of)

    side = min(4 + 0.15 * d, 9)
    ax = axes_or_new(ax, (side + 1.2, side))
    # The first row and the last column would be empty.
    triangle = np.ma.masked_where(~np.tri(d, k=-1, dtype=bool), mean)[1:, :-1]
    image = ax.imshow(triangle, cmap="RdBu_r", vmin=-1, vmax=1, extent=(-0.5, d - 1.5, d - 0.5, 0.5))
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label=f"{_noun(of)}, posterior mean")
    has_numbers = d <= _MOST_COLUMNS_WITH_NUMBERS
    if has_numbers:
        for row, column, value, ink in zip(rows.tolist(), columns.tolist(), values, inks, strict=True):
            ax.text(column, row, f"{value:z.2f}", color=ink, ha="center", va="center", fontsize="small")
    is_clear = ((ends[0] > 0) | (ends[1] < 0))[rows, columns]
    below_number = min(0.3, 0.06 * d) * has_numbers
    size = min(20, (120 / d) ** 2)
    ax.scatter(columns[is_clear], rows[is_clear] + below_number, size, inks[is_clear], linewidths=0)
    step = -(-d // _MOST_TICKS)
    ax.set_xticks(range(0, d - 1, step), names[:-1:step], rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(1, d, step), names[1::step])
    ax.tick_params(labelsize="small", length=0)
    ax.spines[:].set_visible(False)
    key = f"a dot: the {percent(level)} interval excludes zero"
    set_title(ax, post, f"{_noun(of).capitalize()}s", key)
    return ax


def intervals(
    post: Posterior,
    of: Of = "correlation",
    *,
    level: float = 0.95,
    limit: int | None = 30,
    ax: Axes | None = None,
) -> Axes:
    """The posterior mean, where it exists, and the credible interval of each distinct entry, one to a row.

    Parameters
    ----------
    of : str
        "correlation", "partial_correlation", "covariance", "precision" or "sd".
    limit : int or None
        The most rows. If there are more entries, the largest in magnitude are shown, and the title says so.
    """
    entries = _require_entries(post, of)
    if limit is not None and (not isinstance(limit, int | np.integer) or limit < 1):
        raise ValueError(f"limit must be a positive integer or None, not {limit!r}")
    ends = np.stack([end[entries] for end in post.interval(level, of)])
    try:
        mean = post.mean(of)[entries]
        sizes = np.abs(mean)
    except ValueError:  # the tails are too heavy for a mean
        mean, sizes = None, np.abs(ends).sum(0)
    shown, title = np.arange(sizes.size), f"{_noun(of).capitalize()}s"
    if limit is not None and sizes.size > limit:
        shown = np.argsort(-sizes, kind="stable")[:limit]
        title += f": the {limit} largest of {sizes.size}"

    ax = axes_or_new(ax, (6.4, 1.8 + 0.2 * shown.size))
    rows, names = np.arange(shown.size), labels(post)
    ax.hlines(rows, *ends[:, shown], color=BLUE, linewidth=2)
    if mean is not None:
        ax.plot(mean[shown], rows, "o", color="black", markersize=4)
    if of != "sd":
        ax.axvline(0, color="0.6", linewidth=0.8, zorder=0)
    ax.set_yticks(rows, [", ".join(names[axis[entry]] for axis in entries) for entry in shown], size="small")
    ax.set(xlabel=_noun(of), ylim=(shown.size - 0.4, -0.6))
    key = f"{percent(level)} interval" + (
        "; the mean does not exist" if mean is None else " and posterior mean"
    )
    set_title(ax, post, title, key)
    return ax


def _require_entries(post: Posterior, of: str) -> tuple[np.ndarray, ...]:
    require_one(post)
    if callable(of):
        raise TypeError("of must be the name of a quantity here; for a function, use post.summary(of=func)")
    if of == "sd":
        return (np.arange(post.dim),)
    entries = np.triu_indices(post.dim, 1 if of in _CORRELATIONS else 0)
    if not entries[0].size:
        raise ValueError(f'a {_noun(of)} needs two columns, and post has one; use intervals(post, "sd")')
    return entries


def _noun(of: str) -> str:
    return "standard deviation" if of == "sd" else of.replace("_", " ")
