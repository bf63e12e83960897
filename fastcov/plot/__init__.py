"""Plots of posteriors. Each function draws on `ax`, or on a new figure, and returns the axes.

Parameters
----------
post : Posterior
    Of one data set; a batch raises `ValueError`.
level : float
    The probability of the credible intervals.
ax : matplotlib.axes.Axes, optional
    Where to draw; by default on a new figure. It is returned.
"""

from ._common import COLOURS
from ._density import density
from ._diagnostics import traces, weights
from ._ellipse import ellipse
from ._entries import correlations, intervals
from ._network import network

__all__ = ["COLOURS", "correlations", "density", "ellipse", "intervals", "network", "traces", "weights"]
