"""The distributions of single entries of Wishart and inverse-Wishart matrices, by quadrature.

An off-diagonal entry depends on a 2 x 2 block only: on its degrees of freedom m and on the correlation
rho of its scale, taken to have a unit diagonal. Each entry is a function of two independent variables,
so its CDF is an average, over one of them, of the CDF of the other. The average is always taken over the
variable that matters less, which keeps the integrand smooth.
"""

import abc
import functools
import math
from collections.abc import Callable

import numpy as np
import scipy

# Tanh-sinh nodes in probability: the smaller tail beyond each node, and its weight.
_STEPS = np.linspace(-3.2, 3.2, 129)
_TAILS = 1 / (1 + np.exp(np.pi * np.sinh(np.abs(_STEPS))))
_WEIGHTS = np.cosh(_STEPS) * _TAILS * (1 - _TAILS)
_WEIGHTS /= _WEIGHTS.sum()

_STRONG_CORRELATION = 0.7
_INTERPOLATION_NODES = 33
_LARGEST_POSITION = 700.0  # sinh overflows soon after


def chi_square_quantile(df: np.ndarray | float, probability: np.ndarray) -> np.ndarray:
    return 2 * scipy.special.gammaincinv(df / 2, probability)


def _chi_square_cdf(df: float, x: np.ndarray) -> np.ndarray:
    return scipy.special.gammainc(df / 2, x.clip(0) / 2)


def _chi_square_nodes(df: float) -> np.ndarray:
    return np.where(_STEPS < 0, chi_square_quantile(df, _TAILS), scipy.special.chdtri(df, _TAILS))


def _student_nodes(df: float) -> np.ndarray:
    return np.copysign(scipy.special.stdtrit(df, _TAILS), _STEPS)


def _smoothly(function: Callable[[float], float], rho: np.ndarray) -> np.ndarray:
    """A function of correlations in [0, 1]. For many of them it is interpolated, so that d may be large."""
    distinct, places = np.unique(rho, return_inverse=True)
    if distinct.size <= _INTERPOLATION_NODES:
        return np.array([function(value) for value in distinct])[places]
    angles = np.arcsin(distinct)
    polynomial = np.polynomial.Chebyshev.interpolate(
        lambda nodes: np.array([function(math.sin(node)) for node in nodes]),
        _INTERPOLATION_NODES - 1,
        domain=[angles[0], max(angles[-1], angles[0] + 1e-6)],
    )
    return polynomial(angles)[places]


class Entry(abc.ABC):
    """A variable X whose bulk is within a few 1/sqrt(m) of rho, and that changes sign with rho."""

    def __init__(self, m: float) -> None:
        self.m = m

    @abc.abstractmethod
    def _conditional_cdf(self, x: float, rho: float) -> np.ndarray:
        """P(X <= x) at each node, for rho >= 0."""

    def _reported(self, x: np.ndarray, rho: np.ndarray) -> np.ndarray:
        return x

    def _position(self, probability: float, rho: float) -> float:
        """The quantile as rho + sinh(position) / sqrt(m), a scale on which heavy tails are near."""

        @functools.cache  # brentq asks again for the ends of its bracket
        def excess(position: float) -> float:
            """In normal scores, which are nearly straight in the position, so that few steps are needed."""
            x = rho + math.sinh(position) / math.sqrt(self.m)
            with np.errstate(over="ignore"):
                cdf = min(max(float(_WEIGHTS @ self._conditional_cdf(x, rho)), 1e-300), 1 - 2e-16)
            return math.asinh(scipy.special.ndtri(cdf)) - start

        start = math.asinh(scipy.special.ndtri(probability))
        reach = min(1.5 * abs(excess(start)) + 1e-6, 0.5)
        side = 1 if excess(start) < 0 else -1
        while side * excess(end := start + side * reach) < 0:
            if reach == _LARGEST_POSITION:
                return end
            reach = min(4 * reach, _LARGEST_POSITION)
        return scipy.optimize.brentq(excess, start, end, xtol=1e-11)

    def quantiles(self, probabilities: np.ndarray, rho: np.ndarray) -> np.ndarray:
        """At the probabilities p and 1 - p, on a new first axis."""
        size = np.abs(rho)
        positions = np.stack([_smoothly(functools.partial(self._position, p), size) for p in probabilities])
        values = self._reported(size + np.sinh(positions) / math.sqrt(self.m), size)
        return np.where(rho < 0, -values[::-1], values)


class WishartEntry(Entry):
    """W_12 / m = ((1 + rho) Q_1 - (1 - rho) Q_2) / (2 m), with Q_1 and Q_2 chi-square on m."""

    def __init__(self, m: float) -> None:
        super().__init__(m)
        self._chi_square = _chi_square_nodes(m)

    def _conditional_cdf(self, x: float, rho: float) -> np.ndarray:
        return _chi_square_cdf(self.m, (2 * self.m * x + (1 - rho) * self._chi_square) / (1 + rho))


class InverseWishartEntry(Entry):
    """m Sigma_12 = m (rho + T sqrt((1 - rho^2) / m)) / Q, with T Student on m and Q chi-square on m - 1."""

    def __init__(self, m: float) -> None:
        super().__init__(m)
        self._chi_square, self._student = _chi_square_nodes(m - 1), _student_nodes(m)

    def _conditional_cdf(self, x: float, rho: float) -> np.ndarray:
        spread = math.sqrt((1 - rho) * (1 + rho) / self.m)
        if rho < _STRONG_CORRELATION or (x <= 0 and spread > 0):
            return scipy.special.stdtr(self.m, (x / self.m * self._chi_square - rho) / spread)
        slope = rho + spread * self._student
        return 1 - _chi_square_cdf(self.m - 1, self.m * slope / max(x, 1e-300))


class Correlation(Entry):
    """The correlation r of a Wishart matrix, through X = sqrt(1 - rho^2) r / sqrt(1 - r^2).

    X cos(phi) = rho sin(phi) + tau sqrt(1 - rho^2), where sin(phi)^2 is Beta(m/2, (m - 1)/2) and
    tau sqrt(2m - 1) is Student on 2m - 1. This is Bartlett's decomposition in polar form.
    """

    def __init__(self, m: float) -> None:
        super().__init__(m)
        self._shapes = a, b = m / 2, (m - 1) / 2
        low, high = scipy.special.betaincinv(a, b, _TAILS), scipy.special.betaincinv(b, a, _TAILS)
        low, high = np.nan_to_num(low), np.nan_to_num(high)  # SciPy gives NaN for some roots near zero
        self._sin = np.sqrt(np.where(_STEPS < 0, low, 1 - high))
        self._cos = np.sqrt(np.where(_STEPS < 0, 1 - low, high))
        self._tau = _student_nodes(2 * m - 1) / math.sqrt(2 * m - 1)

    def _angle_cdf(self, angle: np.ndarray) -> np.ndarray:
        return scipy.special.betainc(*self._shapes, np.sin(angle.clip(0, np.pi / 2)) ** 2)

    def _conditional_cdf(self, x: float, rho: float) -> np.ndarray:
        rest, df = math.sqrt((1 - rho) * (1 + rho)), 2 * self.m - 1
        if rho < _STRONG_CORRELATION or (x <= 0 and rest > 0):
            return scipy.special.stdtr(df, math.sqrt(df) * (x * self._cos - rho * self._sin) / rest)
        # x cos(phi) - rho sin(phi) = hypot(x, rho) cos(phi + turn), which falls with phi when x > 0.
        turn = math.atan2(rho, x)
        return self._angle_cdf(np.arccos((self._tau * rest / math.hypot(x, rho)).clip(-1, 1)) - turn)

    def _reported(self, x: np.ndarray, rho: np.ndarray) -> np.ndarray:
        return x / np.hypot(x, np.sqrt((1 - rho) * (1 + rho)))

    def _at_nodes(self, rho: float) -> np.ndarray:
        rest = math.sqrt((1 - rho) * (1 + rho))
        numerator = rho * self._sin[:, None] + rest * self._tau
        return numerator / np.hypot(numerator, rest * self._cos[:, None] + 1e-300)

    def _mean(self, rho: float) -> float:
        return float(_WEIGHTS @ self._at_nodes(rho) @ _WEIGHTS)

    def _relative_std(self, rho: float) -> float:
        deviations = (self._at_nodes(rho) - self._mean(rho)) / max((1 - rho) * (1 + rho), 1e-300)
        return math.sqrt(_WEIGHTS @ deviations**2 @ _WEIGHTS)

    def mean(self, rho: np.ndarray) -> np.ndarray:
        return np.sign(rho) * _smoothly(self._mean, np.abs(rho))

    def std(self, rho: np.ndarray) -> np.ndarray:
        return (1 - rho) * (1 + rho) * _smoothly(self._relative_std, np.abs(rho))
