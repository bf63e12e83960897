"""A prior on a probability, seen on the logit scale of its support.

On that scale a pole at an edge becomes an exponential tail, and points within rounding of an edge stay apart.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit, log_expit

from ._axes import PanelAxis
from ._density import LogDensity
from ._quadrature import integrate

LOGIT_LIMIT = 2.0**24  # wide enough for the tail of a pole p^-0.99999
LOGIT_RESOLUTION = 1e-13  # narrower panels would map onto too few distinct probabilities
POLE_ULPS = 4096  # nearer to a pole than this, rounding inside logpdf spoils its value
LOG_UNDERFLOW = -700.0


def check_prior(prior: Any) -> tuple[float, float]:
    """The part of the prior's support inside [0, 1]."""
    if not isinstance(getattr(prior, "dist", None), stats.rv_continuous):
        raise TypeError(
            "prior must be a frozen continuous SciPy distribution such as scipy.stats.beta(1, 9), "
            f"got {type(prior).__name__}"
        )
    parameters = [*prior.args, *prior.kwds.values()]
    if any(np.ndim(parameter) for parameter in parameters):
        raise ValueError("prior must be a single distribution, but its parameters are arrays")
    with np.errstate(invalid="ignore"):
        low, high = map(float, prior.support())
    if not low < high:
        raise ValueError(f"prior has invalid parameters: {prior.dist.name} with {parameters}")
    if high <= 0 or low >= 1:
        raise ValueError(f"prior has no mass in [0, 1]: its support is [{low}, {high}]")
    return max(low, 0.0), min(high, 1.0)


def beta_shapes(prior: Any) -> tuple[float, float] | None:
    """The shapes of a Beta distribution on [0, 1]; None for any other prior."""
    if type(prior.dist) is not type(stats.beta) or prior.support() != (0, 1):
        return None
    named = dict(zip("ab", prior.args, strict=False)) | prior.kwds
    a, b = float(named["a"]), float(named["b"])
    if not np.isfinite(a + b):
        raise ValueError(f"prior must have finite shapes, got a={a}, b={b}")
    return a, b


def _edge_safe_logpdf(prior: Any, p: np.ndarray) -> np.ndarray:
    """Some SciPy densities overflow to NaN as they vanish at 0. The check against the cdf covers this."""
    values = prior.logpdf(p)
    return np.where(np.isnan(values) & (p < 1e-16), -np.inf, values)


class LogitPrior:
    """The prior as a function of ``u``, where ``p = low + (high - low) * expit(u)``.

    Attributes
    ----------
    log_mass : float
        Log of the prior's mass in [0, 1].
    axis : PanelAxis
        Panels in ``u`` that resolve the prior.
    """

    def __init__(self, prior: Any, low: float, high: float) -> None:
        self.low, self.high, self.width = low, high, high - low
        self._logpdf = LogDensity(partial(_edge_safe_logpdf, prior), [(low, high)], "prior.logpdf")
        self._gaps, self._powers = np.transpose([self._edge_law(low, 1), self._edge_law(high, -1)])

        # The quantiles reveal a prior, or a part of one, that is too narrow for a scan to find.
        with np.errstate(all="ignore"):
            below, above = prior.cdf([low, high])
            quantiles = prior.ppf(np.linspace(below, above, 17)[1:-1])
            seeds = np.log((quantiles - low) / (high - quantiles)).round(12)
        tail = np.geomspace(40, LOGIT_LIMIT, 20)
        edges = np.unique(np.r_[-tail, -40:40:0.5, -4:4:0.03125, tail, seeds[np.isfinite(seeds)]])
        density = LogDensity(lambda u: self.logpdf(u) + self.log_jacobian(u), [(-1, 1)], "prior")
        result = integrate(density, [PanelAxis(edges, resolution=LOGIT_RESOLUTION)])
        self.axis, self.log_mass = result.axes[0], result.log_mass
        if abs(np.exp(self.log_mass) - (above - below)) > 1e-4:
            raise ValueError(
                f"prior has mass {above - below:.6g} in [0, 1] by its cdf, but its density integrates to "
                f"{np.exp(self.log_mass):.6g}; it may have a spike too narrow to find"
            )

    def probabilities(self, u: Any) -> tuple[np.ndarray, np.ndarray]:
        """``p`` and ``1 - p``, each to full precision."""
        above_low, below_high = self.width * expit(u), self.width * expit(-u)
        return np.where(u < 0, self.low + above_low, self.high - below_high), (1 - self.high) + below_high

    def log_jacobian(self, u: np.ndarray) -> np.ndarray:
        return np.log(self.width) + log_expit(u) + log_expit(-u)

    def logpdf(self, u: np.ndarray) -> np.ndarray:
        """Log density of ``p``, carried by the edge's power law from the nearest usable float."""
        p = np.clip(self.probabilities(u)[0], self.low + self._gaps[0], self.high - self._gaps[1])
        lower = u < 0
        rounded_gap = np.where(lower, p - self.low, self.high - p)
        log_ratio = np.log(self.width / rounded_gap) + log_expit(-np.abs(u))
        return self._logpdf(p) + np.where(lower, *self._powers) * log_ratio

    def check_underflow(self, u: np.ndarray, masses: np.ndarray) -> None:
        """Refuse a posterior piled against the point where ``log(pdf)`` underflows."""
        values = self.logpdf(u)
        beside_zero = np.convolve(np.isinf(values), [1, 0, 1], "same") > 0
        if masses[values < LOG_UNDERFLOW].sum() > 1e-6 and masses[beside_zero].sum() > 1e-20:
            raise ValueError(
                "prior.logpdf underflows to -inf where the data put the posterior; "
                "use a prior that computes its density in logs"
            )

    def _edge_law(self, edge: float, inward: int) -> tuple[float, float]:
        """The closest usable distance to an edge, and the power of that distance in the density."""
        ulp = np.spacing(edge) if edge else 1e-100
        gap = min(POLE_ULPS * ulp, self.width / 16)
        near, middle, far = self._logpdf(edge + inward * gap * np.array([1.0, 2.0, 4.0])).tolist()
        # This combination cancels the constant and linear terms of the log density.
        power = (3 * middle - 2 * near - far) / np.log(2)
        if not (power > -1 and 1e-3 < abs(power) < 1e3):
            power = 0.0  # rounding noise, or a density such as exp(-1/p) that follows no power law
        return (gap if power < 0 else min(gap, 2 * ulp)), power
