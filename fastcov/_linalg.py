"""Small operations on stacks of symmetric matrices, which stay in range whatever the units."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ._kernels.linalg.gram import TILE, gram_kernel
from ._kernels.linalg.inversion import inversion_kernel
from ._runtime.memory import kernel_input
from ._runtime.threads import run_in_batches, run_on_matrices
from ._runtime.workers import current_workers, thread_count

_FEWEST_FLOATS_FOR_KERNEL = 2**13  # fewer are not worth compiling or loading it
_FEWEST_PRODUCTS_FOR_KERNEL = 2**26


def diagonal(matrices: np.ndarray) -> np.ndarray:
    return matrices.diagonal(0, -2, -1)


def broadcast(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """NumPy takes microseconds over this even when there is nothing to do."""
    return array if array.shape == shape else np.broadcast_to(array, shape)


def joint_shape(shape: tuple[int, ...], batch: tuple[int, ...]) -> tuple[int, ...]:
    """The two broadcast together, likewise at no cost outside a batch."""
    return np.broadcast_shapes(shape, batch) if batch else shape


def diagonal_matrix(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., None] * np.eye(vectors.shape[-1])


def outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., :, None] * vectors[..., None, :]


def per_matrix(values: ArrayLike) -> np.ndarray:
    """One number for each matrix of a stack, ready to broadcast against it."""
    return np.asarray(values)[..., None, None]


def standardise(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The roots of the diagonal, and the matrix divided by them. A zero on the diagonal stays zero."""
    roots = np.sqrt(diagonal(matrices))
    return roots, matrices / outer(np.where(roots > 0, roots, 1.0))


def gram(rows: np.ndarray) -> np.ndarray:
    """rows' rows. Where `workers` holds BLAS to one thread, a wide table's is spread over ours."""
    n, d = rows.shape[-2:]
    if d <= 2 * TILE or n * d * d < _FEWEST_PRODUCTS_FOR_KERNEL or rows.ndim > 2 or not current_workers():
        return rows.mT @ rows
    corners, out = TILE * np.column_stack(np.triu_indices(-(-d // TILE))), np.empty((d, d))
    arguments = kernel_input(rows), corners, out
    run_in_batches(gram_kernel, range(len(corners)), arguments, thread_count(None), n * TILE**2 / 32)
    return out


def inverse(matrices: np.ndarray) -> np.ndarray:
    """The inverse of positive definite matrices, symmetric to the bit."""
    d = matrices.shape[-1]
    if matrices.size < max(_FEWEST_FLOATS_FOR_KERNEL, 2 * d * d):
        return _inverse_by_lapack(matrices)
    stack = kernel_input(matrices.reshape(-1, d, d))
    out = np.empty_like(stack)
    run_on_matrices(inversion_kernel(d), len(stack), d, (stack, out))
    if (is_singular := ~np.isfinite(out[:, -1, -1])).any():
        out[is_singular] = _inverse_by_lapack(stack[is_singular])
    return out.reshape(matrices.shape)


def _inverse_by_lapack(matrices: np.ndarray) -> np.ndarray:
    roots, correlation = standardise(matrices)
    try:
        inverted = np.linalg.inv(correlation)
    except np.linalg.LinAlgError:  # a heavy-tailed draw can be singular to rounding
        inverted = np.linalg.inv(correlation + 1e-15 * correlation.shape[-1] * np.eye(correlation.shape[-1]))
    return (inverted + inverted.mT) / 2 / outer(roots)


def log_det(factors: np.ndarray) -> np.ndarray:
    """The log determinant of a matrix, from its Cholesky factor."""
    return 2 * np.log(diagonal(factors)).sum(-1)


def half_dfs(df: ArrayLike, d: int) -> np.ndarray:
    """(df - j) / 2 for j below d: the arguments in the multivariate gamma function of df / 2."""
    return (np.asarray(df)[..., None] - np.arange(d)) / 2


def log_multigamma(df: ArrayLike, d: int) -> np.ndarray:
    """log Gamma_d(df / 2)."""
    return d * (d - 1) / 4 * np.log(np.pi) + scipy.special.gammaln(half_dfs(df, d)).sum(-1)


def upper_factor(matrices: np.ndarray) -> np.ndarray | None:
    """R with R'R = matrix, or None unless it is positive definite, to rounding.

    As a test of that, it leaves BLAS's threads asleep; an eigenvalue routine sets them spinning beside ours.
    """
    try:
        return np.linalg.cholesky(matrices, upper=True)
    except np.linalg.LinAlgError:
        return None


def upper_root(matrix: np.ndarray) -> np.ndarray:
    """An upper triangular F with F'F = matrix, which may be singular."""
    if (factor := upper_factor(matrix)) is not None:
        return factor
    values, vectors = np.linalg.eigh(matrix)
    return np.linalg.qr(np.sqrt(values.clip(0))[:, None] * vectors.T).R
