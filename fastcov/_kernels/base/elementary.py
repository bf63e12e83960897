"""log, exp and log gamma for vectors, where the C library would be called lane by lane.

The first two are within two ulp. Their coefficients come from scripts/fit_polynomials.py.
"""

import math

import numpy as np

from .compilation import as_written, inline, subroutine
from .simd import Real, at_least, at_most, fma, from_bits, polynomial, to_bits

# fmt: off
_LOG = (0.14616449685043406, 0.15331721600556042, 0.18182889125261723, 0.2222221113479508,
        0.28571428625975487, 0.39999999999899505, 0.666666666666667)
_EXP = (2.5100375832561234e-08, 2.7620075879983367e-07, 2.7557268480310024e-06, 2.4801521322368692e-05,
        0.00019841269863040545, 0.0013888888917196719, 0.008333333333330065, 0.041666666666624164,
        0.16666666666666669, 0.5000000000000001)
# fmt: on

_LN2 = math.log(2)
_LN2_HIGH = math.floor(_LN2 * 2**32) / 2**32  # short, so that its product with an exponent is exact
_LN2_LOW = 1.9082149292705877e-10
_MANTISSA_BITS = np.uint64(52)
_MANTISSA = np.uint64(2**52 - 1)
_ROOT_HALF = np.float64(math.sqrt(0.5)).view(np.uint64)
_ROOT_HALF_TO_ONE = np.float64(1).view(np.uint64) - _ROOT_HALF
_TWO_TO_52 = np.float64(2.0**52).view(np.uint64)
_EXPONENT_BIAS = 1023.0
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@inline
def log(x: Real) -> Real:
    """The logarithm of a positive normal number, from x = 2^k (1 + f) and log(1 + f) = 2 atanh(s)."""
    bits = to_bits(x) + _ROOT_HALF_TO_ONE
    k = from_bits((bits >> _MANTISSA_BITS) | _TWO_TO_52) - (2.0**52 + _EXPONENT_BIAS)
    f = from_bits((bits & _MANTISSA) + _ROOT_HALF) - 1.0
    s = f / (2.0 + f)
    square = s * s
    return fma(k, _LN2, fma(s, fma(square, polynomial(square, _LOG), -f), f))


@inline
def log1p(x: Real) -> Real:
    """log(1 + x), with what the sum rounds away put back."""
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1.0)) / rounded


@inline
def _power_of_two(k: Real) -> Real:
    return from_bits(to_bits(k + (_ROUNDER + _EXPONENT_BIAS)) << _MANTISSA_BITS)


@inline
def _exp_in_parts(x: Real) -> tuple[Real, Real]:
    """e^r and k, where x = k log 2 + r."""
    k = fma(x, 1 / _LN2, _ROUNDER) - _ROUNDER
    r = fma(k, -_LN2_LOW, fma(k, -_LN2_HIGH, x))
    return 1.0 + fma(r * r, polynomial(r, _EXP), r), k


@inline
def moderate_exp(x: Real) -> Real:
    """e^x for |x| up to 700."""
    mantissa, k = _exp_in_parts(x)
    return mantissa * _power_of_two(k)


@inline
def exp(x: Real) -> Real:
    """e^x for any x. 2^k is applied in two steps, so that it underflows and overflows where it should."""
    mantissa, k = _exp_in_parts(at_most(at_least(x, -746.0), 710.0))
    half = fma(k, 0.5, _ROUNDER) - _ROUNDER
    return mantissa * _power_of_two(half) * _power_of_two(k - half)


@subroutine
def log_gamma(x: Real) -> Real:
    """From Stirling's series at x + 8."""
    as_written()
    rising = x
    for k in range(1, 8):
        rising *= x + float(k)
    y = x + 8.0
    series = polynomial(1.0 / (y * y), _STIRLING) / y
    return (y - 0.5) * log(y) - y + _LOG_ROOT_TWO_PI + series - log(rising)
