"""The empirical-Bayes search for the prior weight k in IW(k + d + 1, k T), by the marginal likelihood."""

import math

import numpy as np

from ..base.blocks import BlockKernel
from ..base.compilation import as_written, subroutine

_GRID_STEP = 0.5  # in log k
_GOLDEN = (math.sqrt(5) - 1) / 2


@subroutine
def _stirling_remainder(x: float) -> float:
    """log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2."""
    if x < 30:
        return math.lgamma(x) - (x - 0.5) * math.log(x) + x - 0.5 * math.log(2 * math.pi)
    z = 1 / (x * x)
    return (1 / 12 - z * (1 / 360 - z * (1 / 1260 - z / 1680))) / x


@subroutine
def _gain(log_k: float, n: float, eigenvalues: np.ndarray) -> float:
    """The log evidence at k, up to a constant that makes its limit at k = infinity -sum(eigenvalues) / 2.

    The terms that grow with k are cancelled by hand. Left to rounding, they fake an optimum at large k.
    """
    as_written()
    k, d, half = math.exp(log_k), eigenvalues.size, n / 2
    total = 0.0
    for j in range(d):
        x = (k + d + 1 - j) / 2
        total += (x + half - 0.5) * math.log1p(half / x) - half + half * math.log1p((d + 1 - j) / k)
        total += _stirling_remainder(x + half) - _stirling_remainder(x)
        total -= (k + d + 1 + n) / 2 * math.log1p(eigenvalues[j] / k)
    return total


def _search(first: int, last: int, counts: np.ndarray, eigenvalues: np.ndarray, out: np.ndarray) -> None:
    """out[i] is the best k for the eigenvalues of T^-1 S, or inf if no k beats the limit."""
    as_written()
    for item in range(first, last):
        n, values = counts[item], eigenvalues[item]
        smallest, total = n, 0.0
        for value in values:
            total += value
            if value > 0:
                smallest = min(smallest, value)
        # A coarse scan first, because the evidence can have a peak and still rise at large k.
        best = log_k = math.log(smallest / (n + values.size) / 100)
        best_gain = -np.inf
        while log_k < math.log(1e9 * (n + values.size)):
            gain = _gain(log_k, n, values)
            if gain > best_gain:
                best, best_gain = log_k, gain
            log_k += _GRID_STEP
        near, far = best - _GRID_STEP, best + _GRID_STEP
        best = near + _GOLDEN * (far - near)
        best_gain = _gain(best, n, values)
        while abs(far - near) > 1e-8:
            trial = near + _GOLDEN * (best - near)
            gain = _gain(trial, n, values)
            if gain > best_gain:
                far, best, best_gain = best, trial, gain
            else:
                near, far = far, trial
        rounding = 1e-14 * (total + n * values.size)
        out[item] = math.exp(best) if best_gain + total / 2 > rounding else np.inf


best_weight_kernel = BlockKernel(_search)
