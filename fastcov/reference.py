"""The methods in plain NumPy, with no validation.

This module shares no code with the rest of the package, so it is an independent check. It is also the
baseline of the benchmarks, so it is NumPy at its best: vectorised over draws in chunks that stay in the
cache, and in closed form at d = 2.

Parameters
----------
S, n : ndarray of shape (d, d), and float
    The scatter about zero and the number of rows; for an unknown mean, the centred scatter and n - 1.
df, scale : float, and ndarray of shape (d, d)
    The parameters of the distribution, or of the inverse-Wishart prior.
size, draws : int
    The number of draws.
rng : optional
    Anything that `numpy.random.default_rng` takes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, special

_FLOATS_IN_CHUNK = 2**16
_LARGEST_ENTRYWISE_D = 24  # beyond this, LAPACK on each draw beats NumPy across draws


class Weighted(NamedTuple):
    """The result of `importance`: the `mean` and its `mcse`, each (d, d), the `ess` and `log_evidence`."""

    mean: np.ndarray
    mcse: np.ndarray
    ess: float
    log_evidence: float


def scatter(X: np.ndarray, assume_centered: bool = False) -> np.ndarray:
    """The scatter matrix, of shape (..., d, d).

    Parameters
    ----------
    X : ndarray, shape (..., n, d)
        One row for each observation.
    assume_centered : bool
        Whether to take it about zero, and not about the mean.
    """
    if not assume_centered:
        X = X - (np.ones(X.shape[-2]) @ X)[..., None, :] / X.shape[-2]
    return X.mT @ X


def mle(S: np.ndarray, n: float) -> np.ndarray:
    """The maximum-likelihood estimate, S / n."""
    return S / n


def conjugate(S: np.ndarray, n: float, df: float, scale: np.ndarray | float) -> tuple[float, np.ndarray]:
    """The posterior's df and scale. Jeffreys is df = 1 and independence Jeffreys df = 0, with scale 0."""
    return df + n, scale + S


def log_evidence(S: np.ndarray, n: float, df: float, scale: np.ndarray) -> float:
    """The log density of the rows under the prior IW(df, scale)."""
    return (
        _log_normaliser(df + n, scale + S) - _log_normaliser(df, scale) - n * len(S) / 2 * np.log(2 * np.pi)
    )


def _log_normaliser(df: float, scale: np.ndarray) -> float:
    return special.multigammaln(df / 2, len(scale)) - df / 2 * np.linalg.slogdet(scale / 2)[1]


def invwishart_logpdf(df: float, scale: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The inverse-Wishart log density, of shape (...).

    Parameters
    ----------
    x : ndarray, shape (..., d, d)
        Positive definite matrices.
    """
    d, points = len(scale), x.reshape(-1, *scale.shape)
    out = np.empty(len(points))
    for chunk in _chunks(len(points), d):
        log_det, trace = _log_det_and_trace(scale, points[chunk])
        out[chunk] = -(df + d + 1) / 2 * log_det - trace / 2
    out -= _log_normaliser(df, scale)
    return out.reshape(x.shape[:-2])


def _log_det_and_trace(scale: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log|x| and tr(scale x^-1)."""
    d = len(scale)
    if d == 2:
        a, b, c = x[:, 0, 0], x[:, 0, 1], x[:, 1, 1]
        det = a * c - b * b
        return np.log(det), (scale[0, 0] * c - 2 * scale[0, 1] * b + scale[1, 1] * a) / det
    if d > _LARGEST_ENTRYWISE_D or len(x) < 100:
        return np.linalg.slogdet(x)[1], np.einsum("mij,ij", np.linalg.inv(x), scale)
    # Cholesky's method across draws. The same steps turn the scale's factor F into F inverse(X).
    rows, factor = x.transpose(1, 2, 0).copy(), np.linalg.cholesky(scale)
    solved = np.zeros_like(rows)
    for i in range(d):
        solved[i, : i + 1] = factor[i, : i + 1, None]
        if i:
            rows[i, i:] -= np.einsum("km,kjm->jm", rows[:i, i], rows[:i, i:])
            solved[i, :i] -= np.einsum("km,kjm->jm", rows[:i, i], solved[:i, :i])
        reciprocal = 1 / np.sqrt(rows[i, i])
        rows[i, i:] *= reciprocal
        solved[i, : i + 1] *= reciprocal
    return 2 * np.log(rows.diagonal()).sum(-1), np.einsum("ijm,ijm->m", solved, solved)


def _chunks(size: int, d: int) -> Iterator[slice]:
    step = max(_FLOATS_IN_CHUNK // d**2, 1024 if d <= _LARGEST_ENTRYWISE_D else 1)
    return (slice(start, min(start + step, size)) for start in range(0, size, step))


def _bartlett(dfs: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Lower triangular matrices with the draws on the last axis."""
    a = np.zeros((dfs.size, dfs.size, count))
    for i, df in enumerate(dfs):
        rng.standard_normal(out=a[i, :i])
        np.sqrt(2 * rng.standard_gamma(df / 2, count), out=a[i, i])
    return a


def _inverse_draws(a: np.ndarray, cholesky: np.ndarray) -> np.ndarray:
    """The lower triangles of L L', where L A is the Cholesky factor of the scale."""
    d = len(a)
    if d == 2:
        last = cholesky[1, 1] / a[1, 1]
        first, below = cholesky[0, 0] / a[0, 0], (cholesky[1, 0] - last * a[1, 0]) / a[0, 0]
        draws = np.zeros_like(a)
        draws[0, 0], draws[1, 0], draws[1, 1] = first * first, first * below, below * below + last * last
        return draws
    return _lower_product(_divide(cholesky[..., None], a))


def _divide(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ inverse(right), for lower triangular matrices."""
    quotient = np.zeros(np.broadcast_shapes(left.shape, right.shape))
    for j in reversed(range(len(right))):
        known = np.einsum("ikm,km->im", quotient[j:, j + 1 :], right[j + 1 :, j])
        np.divide(left[j:, j] - known, right[j, j], out=quotient[j:, j])
    return quotient


def _mirror(lower: np.ndarray) -> None:
    for j in range(len(lower) - 1):
        lower[j, j + 1 :] = lower[j + 1 :, j]


def _lower_product(factor: np.ndarray) -> np.ndarray:
    product = np.zeros_like(factor)
    for j in range(len(factor)):
        np.einsum("ikm,km->im", factor[j:, : j + 1], factor[j, : j + 1], out=product[j:, j])
    return product


def _rvs(dfs: np.ndarray, scale: np.ndarray, size: int, rng: Any, inverse: bool) -> np.ndarray:
    rng, d, cholesky = np.random.default_rng(rng), len(scale), np.linalg.cholesky(scale)
    out = np.empty((size, d, d))
    if d > _LARGEST_ENTRYWISE_D:
        a, below = np.zeros((d, d), order="F"), np.tri(d, k=-1, dtype=bool).T
        for draw in out:
            a.T[below] = rng.standard_normal(d * (d - 1) // 2)
            np.fill_diagonal(a, np.sqrt(rng.chisquare(dfs)))
            factor = (linalg.blas.dtrsm if inverse else linalg.blas.dtrmm)(1.0, a, cholesky, side=1, lower=1)
            product = linalg.blas.dsyrk(1.0, factor)
            np.add(product, product.T, out=draw)
            np.fill_diagonal(draw, product.diagonal())
        return out
    for chunk in _chunks(size, d):
        a = _bartlett(dfs, chunk.stop - chunk.start, rng)
        draws = _inverse_draws(a, cholesky) if inverse else _lower_product(np.tensordot(cholesky, a, 1))
        _mirror(draws)
        if d == 2:  # four strided copies are quicker than one transposition
            for i, j in np.ndindex(2, 2):
                out[chunk, i, j] = draws[i, j]
        else:
            out[chunk] = draws.transpose(2, 0, 1)
    return out


def invwishart_rvs(df: float, scale: np.ndarray, size: int, rng: Any = None) -> np.ndarray:
    """Inverse-Wishart draws, of shape (size, d, d)."""
    return _rvs(df - np.arange(len(scale))[::-1], scale, size, rng, True)


def wishart_rvs(df: float, scale: np.ndarray, size: int, rng: Any = None) -> np.ndarray:
    """Wishart draws, of shape (size, d, d)."""
    return _rvs(df - np.arange(len(scale)), scale, size, rng, False)


def importance(
    S: np.ndarray,
    n: float,
    df: float,
    scale: np.ndarray,
    draws: int,
    rng: Any = None,
    proposal: tuple[float, np.ndarray] | None = None,
) -> Weighted:
    """Weighted Monte Carlo under the prior IW(df, scale), as a `Weighted`.

    Parameters
    ----------
    proposal : (df, scale), optional
        The inverse Wishart to draw from; by default the prior.
    """
    rng, d = np.random.default_rng(rng), len(S)
    proposal_df, proposal_scale = proposal or (df, scale)
    cholesky, df_gap = np.linalg.cholesky(proposal_scale), df + n - proposal_df
    whitener = np.linalg.inv(cholesky)
    excess = whitener @ (S + scale - proposal_scale) @ whitener.T
    shift, sums, square_sums = -np.inf, np.zeros(1 + d * d), np.zeros(1 + 2 * d * d)
    for chunk in _chunks(draws, d):
        a = _bartlett(proposal_df - np.arange(d)[::-1], chunk.stop - chunk.start, rng)
        if d == 2:
            first, below, last = a[0, 0], a[1, 0], a[1, 1]
            trace = excess[0, 0] * (first * first + below * below) + last * (
                2 * excess[0, 1] * below + excess[1, 1] * last
            )
        else:
            trace = np.einsum("ijm,ijm->m", excess @ a, a)
        log_weights = df_gap * np.log(a.diagonal().prod(-1)) - trace / 2
        previous, shift = shift, max(shift, log_weights.max())
        weights, values = np.exp(log_weights - shift), _inverse_draws(a, cholesky).reshape(d * d, -1)
        squares, decay = weights * weights, np.exp(previous - shift)
        sums = decay * sums + np.append(weights.sum(), values @ weights)
        square_sums = decay**2 * square_sums + np.concatenate(
            [[squares.sum()], values @ squares, values**2 @ squares]
        )
    mean, (cross, second) = sums[1:] / sums[0], square_sums[1:].reshape(2, -1)
    mcse = np.sqrt(second - 2 * mean * cross + mean**2 * square_sums[0]) / sums[0]
    constant = _log_normaliser(proposal_df, proposal_scale) - _log_normaliser(df, scale)
    constant -= df_gap * np.log(cholesky.diagonal()).sum() + n * d / 2 * np.log(2 * np.pi)
    mean, mcse = (lower + np.tril(lower, -1).T for lower in (mean.reshape(d, d), mcse.reshape(d, d)))
    return Weighted(mean, mcse, sums[0] ** 2 / square_sums[0], shift + np.log(sums[0] / draws) + constant)


def gibbs(
    S: np.ndarray,
    n: float,
    df: float,
    scale: np.ndarray,
    draws: int,
    chains: int = 4,
    warmup: int = 200,
    rng: Any = None,
) -> np.ndarray:
    """Draws of shape (chains, draws, d, d) under the Huang-Wand prior.

    Parameters
    ----------
    df, scale : float, and ndarray of shape (d,)
        The parameters of each half-t standard deviation.
    chains, warmup : int
        The number of chains, quickest in the thousands, and the sweeps that each discards first.
    """
    rng, d = np.random.default_rng(rng), len(S)
    dfs, floor = df + n + np.arange(d), (1 / np.square(scale) * np.ones(d))[:, None]
    out, inverse_a = np.empty((warmup + draws, d, d, chains)), 1 / floor
    for draw in out:
        a, diagonal = _bartlett(dfs, chains, rng), S.diagonal()[:, None] + 2 * df * inverse_a
        if d == 2:
            root = np.sqrt(diagonal[0])
            lean = S[1, 0] / root
            last = np.sqrt(diagonal[1] - lean * lean) / a[1, 1]
            first, below = root / a[0, 0], (lean - last * a[1, 0]) / a[0, 0]
            draw[0, 0], draw[1, 0], draw[1, 1] = first * first, first * below, below * below + last * last
            precisions = draw[(1, 0), (1, 0)] / (first * last) ** 2
        else:
            cholesky = _cholesky(S, diagonal)
            draw[:], inverse = _lower_product(_divide(cholesky, a)), _divide(a, cholesky)
            precisions = np.einsum("ikm,ikm->km", inverse, inverse)
        _mirror(draw)
        inverse_a = rng.standard_gamma((df + d) / 2, (d, chains)) / (df * precisions + floor)
    return out[warmup:].transpose(3, 0, 1, 2)


def _cholesky(matrix: np.ndarray, diagonals: np.ndarray) -> np.ndarray:
    """The lower factors of a matrix with each of the diagonals (d, m) in place of its own."""
    factor = np.zeros((len(matrix), *diagonals.shape))
    for j in range(len(matrix)):
        known = np.einsum("ikm,km->im", factor[j:, :j], factor[j, :j])
        np.sqrt(diagonals[j] - known[0], out=factor[j, j])
        np.divide(matrix[j + 1 :, j, None] - known[1:], factor[j, j], out=factor[j + 1 :, j])
    return factor


def empirical_bayes(S: np.ndarray, n: float, target: np.ndarray) -> tuple[float, np.ndarray]:
    """The shrinkage that maximises the evidence, up to 1 - 1e-6, and the posterior mean (d, d).

    Parameters
    ----------
    target : ndarray, shape (d, d)
        The prior mean.
    """
    d, eigenvalues = len(S), linalg.eigvalsh(S, target)

    def cost(shrinkage: float) -> float:
        k = n * shrinkage / (1 - shrinkage)
        gain = special.multigammaln((k + d + 1 + n) / 2, d) - special.multigammaln((k + d + 1) / 2, d)
        return n * d / 2 * np.log(k) + (k + d + 1 + n) / 2 * np.log1p(eigenvalues / k).sum() - gain

    shrinkage = optimize.minimize_scalar(cost, bounds=(1e-12, 1 - 1e-6), options={"xatol": 1e-10}).x
    return shrinkage, shrinkage * target + (1 - shrinkage) * S / n
