"""Plots that show whether a Monte Carlo run can be trusted."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from ..posterior import ChainPosterior, ImportancePosterior, SingularPosterior
from ._common import BLUE, COLOURS, RED, axes_or_new, column_pair, labels, require_one, set_title

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS_ON_CURVE = 400


def traces(
    post: ChainPosterior, entry: tuple[int | str, int | str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """The draws of one entry of the covariance, with a line for each chain, its ESS and its R-hat.

    Parameters
    ----------
    post : ChainPosterior
        Of one data set. With more than six chains the colours repeat, and there is no legend.
    entry : pair of int or str, optional
        The row and column; by default the entry with the lowest effective sample size.
    """
    if isinstance(post, SingularPosterior):
        raise TypeError("post has constant or collinear columns, which have no chains; pass post.reduced")
    require_one(post, ChainPosterior, "gibbs")
    ess, names = post.ess, labels(post)
    row, column = divmod(int(ess.argmin()), post.dim) if entry is None else column_pair(post, entry, "entry")
    chains = post.draws[..., row, column]

    ax = axes_or_new(ax, (7.0, 3.6))
    for number, (chain, colour) in enumerate(zip(chains, itertools.cycle(COLOURS)), 1):
        ax.plot(np.arange(1, chain.size + 1), chain, color=colour, lw=0.5, alpha=0.8, label=f"chain {number}")
    if row == column:
        ax.set_ylabel(f"variance of {names[row]}")
        if chains.max() > 10 * chains.min():
            ax.set_yscale("log")
    else:
        ax.set_ylabel(f"covariance of\n{names[row]} and {names[column]}")
    ax.set_xlabel("draw")
    ax.margins(x=0, y=0.2)
    if 1 < len(chains) <= len(COLOURS):
        legend = ax.legend(loc="upper center", ncols=len(chains), fontsize="small", handlelength=1)
        for line in legend.get_lines():
            line.set_linewidth(2)
    count = "1 chain" if len(chains) == 1 else f"{len(chains)} chains"
    set_title(ax, post, f"{count}: ESS {ess[row, column]:,.0f}, R-hat {post.rhat[row, column]:.3f}")
    return ax


def weights(post: ImportancePosterior, *, ax: Axes | None = None) -> Axes:
    """The share of the total weight that the heaviest draws carry, beside that of equal weights.

    Parameters
    ----------
    post : ImportancePosterior
        The curve is of its ``weighted_draws()``. The title has the diagnostics of the whole run.
    """
    require_one(post, ImportancePosterior, "importance")
    shares = np.sort(post.weighted_draws()[1])[::-1].cumsum()
    counts = np.unique(np.geomspace(1, shares.size, _POINTS_ON_CURVE).round().astype(int))

    ax = axes_or_new(ax)
    marker = "o" if counts.size < 30 else None  # a few draws may carry everything
    ax.plot(counts, shares[counts - 1], color=BLUE, marker=marker, label="importance weights")
    ax.plot(counts, counts / shares.size, "--", color=RED, label="if the kept draws weighed the same")
    ax.set(
        xscale="log",
        xlabel=f"heaviest draws, of the {shares.size:,} kept",
        ylabel="share of the total weight",
    )
    ax.set_ylim(-0.03, 1.03)
    ax.legend(loc="best", fontsize="small")
    diagnostics = f"ESS {post.ess:,.0f} of {post.n_draws:,} draws, Pareto k {post.pareto_k:.2f}"
    set_title(ax, post, diagnostics)
    return ax
