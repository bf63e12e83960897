"""The edges of a posterior, as a graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import scipy

from ..posterior import Posterior
from ._common import BLUE, RED, axes_or_new, labels, percent, require_one, set_title

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMES = 60
_ROUNDS = 300


def network(post: Posterior, *, fdr: float = 0.05, ax: Axes | None = None) -> Axes:
    """The `Posterior.edges` as lines between the columns, the wider the larger the partial correlation.

    Of more than 60 columns, only those with an edge are drawn, and only the 60 with most edges are named.

    Parameters
    ----------
    fdr : float
        The share of the edges that may be false, on average.
    """
    require_one(post)
    edges = post.edges(fdr)
    adjacency, names = edges.adjacency, labels(post)
    values = post.mean("partial_correlation")[*edges.pairs.T] if len(edges) else np.zeros(0)
    degrees = adjacency.sum(1)
    shown = np.flatnonzero((degrees > 0) | (post.dim <= _MOST_NAMES))
    places = np.zeros((post.dim, 2))
    places[shown] = _layout(adjacency[np.ix_(shown, shown)])

    side = min(4.5 + 0.12 * shown.size, 11)
    ax = axes_or_new(ax, (1.25 * side, side))
    from matplotlib.collections import LineCollection

    for is_kept, colour, style, label in (
        (values >= 0, RED, "-", "positive"),
        (values < 0, BLUE, "--", "negative"),
    ):
        if is_kept.any():
            widths = 0.6 + 6 * np.abs(values[is_kept])
            lines = LineCollection(list(places[edges.pairs[is_kept]]), colors=colour, linewidths=widths)
            lines.set(linestyle=style, alpha=0.8, zorder=1)
            ax.add_collection(lines)
            ax.plot([], [], style, color=colour, label=label)
    ax.scatter(places[shown, 0], places[shown, 1], 12, "0.3", zorder=2)
    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": "0.7"}
    for column in shown[np.argsort(-degrees[shown], kind="stable")[:_MOST_NAMES]]:
        x, y = places[column]
        ax.text(x, y, names[column], ha="center", va="center", size="small", bbox=box, zorder=3)
    if len(edges):
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False, fontsize="small")
    ax.margins(0.1, 0.06)
    ax.set_axis_off()
    left_out = f"; {post.dim - shown.size:,} columns have none" if shown.size < post.dim else ""
    count = f"{len(edges):,} edge{'s' * (len(edges) != 1)}"
    set_title(
        ax, post, "Partial correlations", f"{count} at a false discovery rate of {percent(fdr)}{left_out}"
    )
    return ax


def _layout(adjacency: np.ndarray) -> np.ndarray:
    """Points (m, 2) about as far apart as the graph says, by stress majorisation (Gansner et al. 2004)."""
    m = len(adjacency)
    if m < 3:
        return np.eye(m, 2)
    lengths = scipy.sparse.csgraph.shortest_path(adjacency, unweighted=True)
    is_apart = np.isinf(lengths)
    lengths[is_apart] = max(1.5, 0.6 * lengths[~is_apart].max(), 0.5 * np.sqrt(m))
    centred = lengths**2 - (lengths**2).mean(0)
    values, vectors = np.linalg.eigh((centred.mean(1, keepdims=True) - centred) / 2)
    # The jitter parts columns that have the same neighbours.
    points = vectors[:, -2:] * np.sqrt(values[-2:].clip(0)) + np.random.default_rng(0).normal(0, 0.1, (m, 2))
    weights = 1 / (lengths + np.eye(m)) ** 2 - np.eye(m)
    solver = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1 / m)
    for _ in range(_ROUNDS):
        pulls = weights * lengths / scipy.spatial.distance.cdist(points, points).clip(1e-9)
        points = solver @ (pulls.sum(1, keepdims=True) * points - pulls @ points)
    return points @ np.linalg.svd(points, full_matrices=False)[2].T
