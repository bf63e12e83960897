"""What the plots share: axes, checks, labels and colours."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from .._extras import require
from ..posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = BLUE, ORANGE, GREEN, PINK, SKY, RED = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
)
_LONGEST_NAME = 24


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """Call it after the checks, so that an error leaves no empty figure behind."""
    if ax is not None:
        if not hasattr(ax, "set_xlabel"):
            raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
        return ax
    plt = require("matplotlib.pyplot", "plot")
    return plt.subplots(figsize=size, layout="constrained")[1]


def require_one(post: Any, kind: type[Posterior] = Posterior, source: str = "fit") -> None:
    if not isinstance(post, kind):
        raise TypeError(
            f"post must be the {kind.__name__} that {source}() returns, not {type(post).__name__}"
        )
    if post.batch_shape:
        raise ValueError(f"post holds a batch of {post.batch_shape[0]} data sets; fit and plot one at a time")


def column_pair(post: Posterior, pair: Any, argument: str) -> tuple[int, int]:
    """The positions of two columns, each given by its name or position."""
    if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError(f"{argument} must be a pair of column names or positions, not {pair!r}")
    first, second = pair
    return _position(post, first, argument), _position(post, second, argument)


def _position(post: Posterior, column: Any, argument: str) -> int:
    if isinstance(column, str):
        if column not in post.names:
            raise ValueError(f"{argument} names {column!r}, but the columns are {post.names}")
        if post.names.count(column) > 1:
            raise ValueError(f"{argument} has {column!r}, the name of several columns; give a position")
        return post.names.index(column)
    return index_below(column, post.dim, argument)


def index_below(value: Any, count: int, argument: str) -> int:
    try:
        return range(count)[operator.index(value)]
    except TypeError:
        raise TypeError(f"{argument} has {value!r} where a position must be an integer") from None
    except IndexError:
        raise ValueError(f"{argument} has position {value}, but the last is {count - 1}") from None


def labels(post: Posterior) -> list[str]:
    """The names as matplotlib should show them: never as mathtext, and with room left for the plot."""
    half = _LONGEST_NAME // 2
    short = (
        name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}" for name in post.names
    )
    return [name.replace("$", r"\$") for name in short]


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def set_title(ax: Axes, post: Posterior, *lines: str) -> None:
    verdict = ["this run failed its diagnostics"] if post.problems else []
    ax.set_title("\n".join([*lines, *verdict]), fontsize="medium")
