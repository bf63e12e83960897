"""Log densities of the Wishart form, for stacks of matrices that broadcast."""

import numpy as np

from .. import _checks as checks
from .._kernels.linalg.density import density_kernel
from .._linalg import joint_shape
from .._runtime.memory import allocate, kernel_input
from .._runtime.threads import run_on_matrices


def log_densities(terms: np.ndarray, factors: np.ndarray, inverse: bool, points: np.ndarray) -> np.ndarray:
    """terms[0] + terms[1] log|x| - tr(F'F x^-1) / 2, or with tr(F F' x) if not `inverse`.

    It is -inf unless x is finite and positive definite. F is upper triangular, and stacked like `terms`.
    """
    d = points.shape[-1]
    try:
        shape = joint_shape(points.shape[:-2], terms.shape[:-1])
    except ValueError:
        raise ValueError(
            f"the leading axes of x, {points.shape[:-2]}, do not broadcast with the batch, {terms.shape[:-1]}"
        ) from None
    result = allocate(shape, "evaluate fewer matrices at a time")
    has_nan = np.zeros(1, bool)
    if result.size:
        parameters = cycle(terms, shape, 1), cycle(factors, shape, 2), inverse, checks.SYMMETRY_TOLERANCE
        arguments = *parameters, cycle(points, shape, 2), result.reshape(-1, 1), has_nan
        run_on_matrices(density_kernel(d), result.size, d, arguments)
    if has_nan[0]:
        checks.refuse_entries(np.isnan(points), points, "x", "free of NaN")
        with np.errstate(invalid="ignore"):
            checks.refuse_asymmetry(points, "x")
        result[np.isnan(result)] = -np.inf  # what is left has an infinite entry
    return result


def log_det_power(points: np.ndarray, power: float) -> np.ndarray:
    """power log|x|, or -inf unless x is positive definite."""
    return log_densities(np.array([0.0, power]), np.zeros(points.shape[-2:]), False, points)


def cycle(array: np.ndarray, shape: tuple[int, ...], core_axes: int) -> np.ndarray:
    """The shortest stack that, repeated in order, equals `array` broadcast to the leading `shape`."""
    leading, core = array.shape[:-core_axes], array.shape[-core_axes:]
    while leading[:1] == (1,):
        leading = leading[1:]
    varying = shape[len(shape) - len(leading) :]
    if leading != varying:
        array = np.broadcast_to(array.reshape(leading + core), varying + core)
    return kernel_input(array.reshape(-1, *core))
