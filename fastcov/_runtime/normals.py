"""Standard normals, from the kernel if they are many."""

import math

import numpy as np

from .._kernels.base.simd import LANES
from .._kernels.random.ziggurat import fill_with_normals
from .seeds import new_key

_FEWEST_FOR_KERNEL = 2**14  # fewer are not worth compiling or loading it


def standard_normal(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    if (size := math.prod(shape)) < _FEWEST_FOR_KERNEL:
        return rng.standard_normal(shape)
    out = np.empty((-(-size // LANES), LANES))
    fill_with_normals(new_key(rng), out)
    return out.ravel()[:size].reshape(shape)
