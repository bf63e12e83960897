"""Integration rules along one parameter: fixed points, or Gauss-Legendre panels that can be split."""

import numpy as np
from numpy.polynomial import legendre
from scipy.optimize import brentq

ORDER = 12
NODES, WEIGHTS = legendre.leggauss(ORDER)
TO_LEGENDRE = np.linalg.inv(legendre.legvander(NODES, ORDER - 1)).T
TO_ENDS = TO_LEGENDRE @ legendre.legvander(np.array([-1.0, 1.0]), ORDER - 1).T
END_GAP = (1 + NODES[0]) / 2  # share of a panel that lies outside its first node
MIN_PANEL_ULPS = 512  # the nodes of a narrower panel's halves would round onto their ends
MIN_PANEL_SHARE = 1e-100  # stops the descent towards a pole at zero


def _trapezoid_weights(points: np.ndarray) -> np.ndarray:
    return np.convolve(np.diff(points), [0.5, 0.5])


class FixedAxis:
    """The trapezoid rule on given points."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self.weights = _trapezoid_weights(points)
        self.bounds = float(points[0]), float(points[-1])

    def errors(self, lines: np.ndarray) -> np.ndarray:
        """Mass by which each inner point departs from the chord of its neighbours, for each row."""
        gaps = np.diff(self.points)
        chord = (lines[:, :-2] * gaps[1:] + lines[:, 2:] * gaps[:-1]) / (gaps[1:] + gaps[:-1])
        return np.abs(lines[:, 1:-1] - chord) * self.weights[1:-1]

    def mass_error(self, marginal: np.ndarray) -> float:
        """Richardson's estimate of the relative error of the integral, from every other point."""
        kept = np.r_[0 : self.points.size - 1 : 2, -1]
        return abs(_trapezoid_weights(self.points[kept]) @ marginal[kept] - 1) / 3

    def quantile(self, marginal: np.ndarray, probability: float) -> float:
        """Invert the integral of the piecewise linear density."""
        gaps = np.diff(self.points)
        cell, share = _locate(gaps * (marginal[:-1] + marginal[1:]), probability)
        return _invert(marginal[cell : cell + 2] @ [[1, -1], [1, 1]], share, *self.points[cell : cell + 2])


class PanelAxis:
    """Gauss-Legendre rules on the panels between `edges`. Panels that are not `active` hold no points.

    No node lies on an edge, so the density may have a pole or be undefined at the ends of the range.
    Panels are not split below the width `resolution`.
    """

    def __init__(self, edges: np.ndarray, active: np.ndarray | None = None, resolution: float = 0.0) -> None:
        self.edges = edges
        self.resolution = resolution
        self.bounds = float(edges[0]), float(edges[-1])
        self.panels = np.arange(edges.size - 1) if active is None else np.flatnonzero(active)
        self.starts = edges[self.panels]
        self.widths = np.diff(edges)[self.panels]
        self.points = (self.starts[:, None] + np.outer(self.widths, (1 + NODES) / 2)).ravel()
        self.weights = np.outer(self.widths, WEIGHTS / 2).ravel()

    def errors(self, lines: np.ndarray) -> np.ndarray:
        """Mass that each panel's polynomial fails to describe, for each row."""
        values = lines.reshape(-1, ORDER)
        errors = np.abs(values @ TO_LEGENDRE[:, -2:]).sum(axis=1).reshape(len(lines), -1)
        # A jump between one panel's last node and the next one's first shows only as a mismatch.
        ends = (values @ TO_ENDS).reshape(len(lines), -1, 2)
        mismatch = END_GAP * np.abs(ends[:, :-1, 1] - ends[:, 1:, 0])
        errors[:, :-1] += mismatch
        errors[:, 1:] += mismatch
        return errors * self.widths

    def masses(self, marginal: np.ndarray) -> np.ndarray:
        return (marginal * self.weights).reshape(-1, ORDER).sum(axis=1)

    def divisible(self) -> np.ndarray:
        rounding = MIN_PANEL_ULPS * np.spacing(np.abs(self.starts) + self.widths)
        return self.widths > np.maximum(rounding, max(self.resolution, MIN_PANEL_SHARE * np.ptp(self.edges)))

    def refined(self, split: np.ndarray, keep: np.ndarray, needed: np.ndarray) -> "PanelAxis":
        """Halve the `split` panels; drop the rest unless in `keep`, or at or beside a `needed` point."""
        needed = needed.reshape(-1, ORDER)
        padded = np.zeros(self.edges.size + 1, dtype=bool)
        padded[self.panels[needed[:, 0]]] = True
        padded[self.panels[needed.any(axis=1) | split | keep] + 1] = True
        padded[self.panels[needed[:, -1]] + 2] = True
        after = self.panels[split] + 1
        edges = np.insert(self.edges, after, (self.starts + self.widths / 2)[split])
        return PanelAxis(edges, np.insert(padded[1:-1], after, True), self.resolution)

    def quantile(self, marginal: np.ndarray, probability: float) -> float:
        """Invert the integral of the piecewise polynomial density."""
        panel, share = _locate(self.masses(marginal), probability)
        start = self.starts[panel]
        coefficients = marginal.reshape(-1, ORDER)[panel] @ TO_LEGENDRE
        return _invert(coefficients, share, start, start + self.widths[panel])


Axis = FixedAxis | PanelAxis


def _locate(masses: np.ndarray, probability: float) -> tuple[int, float]:
    """The cell that holds a quantile, and the share of its mass below the quantile."""
    cumulative = np.cumsum(masses)
    target = probability * cumulative[-1]
    cell = int(np.searchsorted(cumulative, target))
    return cell, float(np.clip(1 - (cumulative[cell] - target) / masses[cell], 0, 1))


def _invert(coefficients: np.ndarray, share: float, low: float, high: float) -> float:
    """The point below which a Legendre series on [low, high] has `share` of its integral."""
    integral = legendre.Legendre(coefficients).integ()
    start, total = integral(-1), integral(1) - integral(-1)
    root = brentq(lambda t: (integral(t) - start) / total - share, -1, 1, xtol=1e-15)
    return float(low + (high - low) * (root + 1) / 2)


def moments(points: np.ndarray, masses: np.ndarray) -> tuple[float, float]:
    """Mean and standard deviation, taken about the heaviest point so that a sharp peak keeps its digits."""
    centre = points[np.argmax(masses)]
    offsets = points - centre
    shift = masses @ offsets
    return float(centre + shift), float(np.sqrt(masses @ (offsets - shift) ** 2))
