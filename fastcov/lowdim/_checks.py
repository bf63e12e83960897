"""Validation of scalar arguments."""

import math
from numbers import Real
from typing import Any


def finite_number(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {type(value).__name__}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}")
    return float(value)


def count(value: Any, name: str) -> int:
    if not finite_number(value, name).is_integer() or value < 0:
        raise ValueError(f"{name} must be a whole number, zero or more, got {value}")
    return int(value)


def tail_probability(level: float) -> float:
    """Mass on each side of an equal-tailed interval."""
    if not 0 < finite_number(level, "level") < 1:
        raise ValueError(f"level must lie strictly between 0 and 1, got {level}")
    return (1 - level) / 2
