"""When to use Sobol points, and the table from which the kernel makes them."""

import functools
import math
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import scipy

from .._kernels.base.simd import LANES
from .._kernels.random import sobol
from .._kernels.random.bartlett import group_width

Points: TypeAlias = Literal["sobol", "random"] | None

SCRAMBLINGS = 32  # their spread gives the error, with 31 degrees of freedom

# Joe and Kuo's (2008). SciPy's public interface gives number k only after 2^k points.
_DIRECTION_FILE = Path(scipy.__file__).parent / "stats" / "_sobol_direction_numbers.npz"

_MOST_COLUMNS_BY_DEFAULT = 16
_FEWEST_DRAWS_BY_DEFAULT = 4096
_LEAST_DF_BY_DEFAULT = 1.0  # of the first chi variate


def check_points(points: object) -> None:
    if not (points is None or (isinstance(points, str) and points in ("sobol", "random"))):
        error = ValueError if isinstance(points, str) else TypeError
        raise error(f'points must be "sobol", "random" or None, not {points!r}')


def uses_sobol(points: Points, d: int, df: float, draws: int | None) -> bool:
    """By default, where they give less error for the time."""
    if points is None:
        is_long = draws is None or draws >= _FEWEST_DRAWS_BY_DEFAULT
        is_smooth = d <= _MOST_COLUMNS_BY_DEFAULT and df - d + 1 >= _LEAST_DF_BY_DEFAULT
        return is_long and is_smooth and _DIRECTION_FILE.exists()
    if points == "sobol" and group_width(d) == 1:
        raise ValueError(f'points="sobol" takes at most 64 columns, not {d}; it would gain nothing')
    return points == "sobol"


@functools.cache
def _initial_numbers(count: int) -> tuple[np.ndarray, np.ndarray]:
    with np.load(_DIRECTION_FILE) as file:
        return file["poly"][:count].astype(np.int64), file["vinit"][:count].astype(np.int64)


@functools.lru_cache(16)
def direction_numbers(count: int) -> np.ndarray:
    """Of so many coordinates, as integers (bit, coordinate), by the recurrence of Bratley and Fox (1988)."""
    polynomials, initial = (each[:count] for each in _initial_numbers(max(256, count)))
    degrees, columns = np.frexp(polynomials)[1] - 1, np.arange(count)
    lags = np.arange(1, degrees.max() + 1)[:, None]
    taps = np.where(lags <= degrees, polynomials >> (degrees - lags).clip(0) & 1, 0)
    numbers = np.zeros((sobol.BITS, count), np.int64)
    numbers[: initial.shape[1]] = initial.T
    numbers[:, 0] = 1
    for i in range(1, sobol.BITS):
        terms = np.bitwise_xor.reduce(taps * numbers[i - lags[:, 0]] << lags, initial=0)
        later = terms ^ numbers[i - degrees, columns]
        numbers[i, 1:] = np.where(i >= degrees, later, numbers[i])[1:]
    return numbers << np.arange(sobol.BITS - 1, -1, -1)[:, None]


def point_table(dfs: np.ndarray) -> np.ndarray:
    """For Bartlett matrices with these degrees of freedom on the diagonal."""
    d, shapes = len(dfs), dfs / 2
    count = d * (d + 1) // 2
    table = np.zeros((sobol.DIRECTIONS + sobol.BITS, -(-count // LANES) * LANES))
    table[sobol.DIRECTIONS :, :count] = direction_numbers(count).view(np.float64)
    # Below a shape of 1 the cube's density would not vanish at zero. A higher power keeps its form there.
    powers = 3 / shapes.clip(max=1)
    centres, spreads = shapes - 1 / powers, 1 / np.sqrt(9 * shapes.clip(1) - 3)
    table[[sobol.CENTRE, sobol.SPREAD, sobol.POWER], :d] = centres, spreads, powers
    of_chis = np.log(powers * spreads) + _log_gamma_peak(shapes, centres)
    of_normals = -(count - d) * math.log(2 * math.pi) / 2
    constants = table[sobol.CONSTANTS]
    constants[[sobol.SLOPE, sobol.BEND]] = _map_of(count, min(0.6, d / dfs.max()))
    constants[sobol.LARGEST_SHIFT] = 0.1 / math.sqrt(count)
    constants[sobol.LOG_CONSTANT] = of_chis.sum() + of_normals + count * math.log(2)
    return table


def _map_of(count: int, skew: float) -> tuple[float, float]:
    """The slope and the bend, tuned for the error of means.

    A wider map than the normal quantile tames the integrand's tails, which a low df makes heavy. But its
    weights multiply, so many coordinates can afford little of it.
    """
    widening = min(1, 3 / count) ** 1.5
    return math.sqrt(math.pi / 2) + 0.1 * widening, 0.333 + 0.06 * widening + 0.15 * skew * min(1, 15 / count)


def _log_gamma_peak(shapes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """log(centre^shape e^-centre / Gamma(shape)), by Stirling's series where its terms would cancel."""
    plain = shapes * np.log(centres) - centres - scipy.special.gammaln(shapes)
    large = shapes.clip(1000)
    series = large * np.log1p(-1 / (3 * large)) + 1 / 3 + np.log(large / (2 * math.pi)) / 2 - 1 / (12 * large)
    return np.where(shapes < 1000, plain, series)
