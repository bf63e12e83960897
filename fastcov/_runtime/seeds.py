"""From the caller's `rng` to the key of the kernels' streams."""

from typing import Any, TypeAlias

import numpy as np

Seed: TypeAlias = Any  # whatever np.random.default_rng takes


def generator(rng: Seed) -> np.random.Generator:
    if type(rng) is np.random.Generator:
        return rng
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be None, a seed or a NumPy Generator, not {rng!r}: {error}") from None


def new_key(rng: Seed) -> np.ndarray:
    """Four words from the generator, which moves on so that the next call gives new draws."""
    return generator(rng).bit_generator.random_raw(4)
