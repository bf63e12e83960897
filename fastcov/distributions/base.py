"""What the Wishart and the inverse Wishart share: parameters, densities and draws."""

import abc
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import Any, ClassVar, TypeVar

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._integration.expectation import Estimate, Request, distribution_mean, stream_mean
from .._integration.fused import Source
from .._integration.sobol import Points
from .._linalg import broadcast, half_dfs, log_det
from .._runtime.memory import allocate
from .._runtime.seeds import Seed, new_key
from .._runtime.threads import thread_count
from .._runtime.workers import honours_workers
from .density import log_densities
from .parameters import Parameters

_FLOATS_IN_YIELDED_BLOCK = 2**20
_DRAWS_WORTH_A_RUN = 2**16  # for each member of a batch; fewer are drawn for all members together


class MatrixDistribution(abc.ABC):
    _is_inverse: ClassVar[bool]

    # Construction

    def __init__(self, df: ArrayLike, scale: ArrayLike) -> None:
        matrices, labels = checks.symmetric_matrices(scale, "scale"), checks.labels_of(scale)
        dfs = checks.above(df, "df", matrices.shape[-1] - 1, "d - 1 = ")
        self._parameters = Parameters(dfs, matrices, labels, self._is_inverse)
        try:
            _ = self.batch_shape
        except ValueError:
            raise ValueError(
                f"df of shape {dfs.shape} does not broadcast with the leading axes of scale, "
                f"{matrices.shape[:-2]}"
            ) from None
        _ = self._parameters.factor

    def __reduce__(self) -> tuple[Any, ...]:
        return unchecked, (type(self), np.array(self.df), np.array(self.scale), self._parameters.labels)

    def __repr__(self) -> str:
        scale = np.array2string(self._parameters.scale, separator=", ", threshold=36).replace("\n", "")
        return f"{type(self).__name__}(df={self.df}, scale={' '.join(scale.split())})"

    # Properties

    @property
    def df(self) -> Any:
        """The degrees of freedom, as a float, or an array in a batch."""
        return checks.plain(checks.read_only(self._parameters.df))

    @property
    def scale(self) -> np.ndarray:
        """The scale matrix, of shape (..., d, d)."""
        return checks.read_only(self._parameters.scale)

    @property
    def dim(self) -> int:
        """The order d of the matrices."""
        return self._parameters.dim

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The broadcast shape of df and the leading axes of scale."""
        return self._parameters.batch_shape

    @abc.abstractmethod
    def std(self) -> np.ndarray:
        """The standard deviation of each entry."""

    def var(self) -> np.ndarray:
        """The variance of each entry, where `std` exists."""
        with np.errstate(over="ignore"):
            return self.std() ** 2

    def entropy(self) -> Any:
        """The differential entropy, in nats, over the distinct entries."""
        d = self.dim
        of_bartlett = scipy.special.digamma(half_dfs(self._parameters.df, d)).sum(-1) + d * math.log(2)
        mean_log_det = log_det(self._parameters.factor) + (-of_bartlett if self._is_inverse else of_bartlett)
        return checks.plain(
            self._parameters.log_normaliser
            - self._parameters.det_power * mean_log_det
            + self._parameters.df * d / 2
        )

    def _require_df(self, excess: int, moment: str, *, or_equal: bool = False) -> None:
        bound = self.dim + excess
        too_low = self._parameters.df < bound if or_equal else self._parameters.df <= bound
        if too_low.any():
            item = checks.first_index(too_low)
            raise ValueError(
                f"the {moment} of {type(self).__name__}{checks.batch_item(item)} exists only for "
                f"df {'>=' if or_equal else '>'} d + {excess} = {bound}, and df is "
                f"{self._parameters.df[item]:g}"
            )

    # Evaluation

    def logpdf(self, x: ArrayLike) -> Any:
        """The log density over the distinct entries of x; -inf unless x is positive definite.

        Returns
        -------
        float, or ndarray of shape (...)
            The leading axes of x broadcast with the batch.
        """
        d, points = self.dim, checks.square_matrices(x, "x", self._parameters.labels)
        if points.shape[-1] != d:
            raise ValueError(f"x must have shape (..., {d}, {d}) like the scale, not {points.shape}")
        return checks.plain(log_densities(*self._parameters.density_parameters, self._is_inverse, points))

    def pdf(self, x: ArrayLike) -> Any:
        """The density, ``exp(logpdf(x))``."""
        with np.errstate(over="ignore"):
            return checks.plain(np.exp(self.logpdf(x)))

    # Sampling

    def rvs(
        self,
        size: int | tuple[int, ...] | None = None,
        *,
        rng: Seed = None,
        workers: int | None = None,
        cholesky: bool = False,
        out: np.ndarray | None = None,
    ) -> np.ndarray:
        """Random draws. With the same seed, a longer run starts with a shorter one's draws.

        Parameters
        ----------
        size : int or tuple of int, optional
            How many draws to make for each member of the batch. By default one, or what fits `out`.
        cholesky : bool
            Return each draw's lower Cholesky factor. Use this when df is near d - 1, where the
            matrices themselves are often singular to rounding.
        out : ndarray, optional
            A C-ordered float64 array to fill, which saves the time of clearing new memory.

        Returns
        -------
        ndarray
            Of shape ``(*size, *batch_shape, d, d)``. From 32 MB on it is a view, and cannot be resized.

        Raises
        ------
        MemoryError
            If the result would not fit in memory; use `iter_rvs`.
        """
        threads, member = thread_count(workers), self._parameters.draw_plan.member
        if out is None:
            out = allocate(checks.shape_of(size) + member, "lower size, or use iter_rvs to draw in blocks")
        else:
            _check_out(out, member, size)
        self._parameters.fill(out, 0, new_key(rng), threads, cholesky)
        return out

    def iter_rvs(
        self,
        size: int,
        *,
        block_size: int | None = None,
        rng: Seed = None,
        workers: int | None = None,
        cholesky: bool = False,
    ) -> Iterator[np.ndarray]:
        """The draws of ``rvs(size)``, bit for bit, a block at a time.

        Parameters
        ----------
        size : int
            The number of draws in all.
        block_size : int, optional
            The draws in each block but the last; by default 8 MB of them.
        cholesky : bool
            As for `rvs`.

        Yields
        ------
        ndarray, shape (block_size, ..., d, d)
        """
        member = self._parameters.draw_plan.member
        size, key, threads = checks.count(size, "size", 0), new_key(rng), thread_count(workers)
        if block_size is None:
            block_size = max(1, _FLOATS_IN_YIELDED_BLOCK // max(1, math.prod(member)))
        step = checks.count(block_size, "block_size", 1)

        def block(start: int) -> np.ndarray:
            out = allocate((min(step, size - start), *member), "lower block_size")
            self._parameters.fill(out, start * math.prod(self.batch_shape), key, threads, cholesky)
            return out

        return map(block, range(0, size, step))

    @honours_workers
    def expect(
        self,
        func: Callable[[np.ndarray], Any],
        *,
        draws: int | None = None,
        rtol: float | None = None,
        points: Points = None,
        vectorized: bool = False,
        return_mcse: bool = False,
        executor: Executor | None = None,
        rng: Seed = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """The mean of a function of the matrix, by Monte Carlo in constant memory.

        Parameters
        ----------
        func : callable
            From a (d, d) matrix to a number or an array. An ``@njit`` function runs inside the kernel, on
            all threads. NaN raises `ValueError`.
        draws, points, executor
            As for `importance`, and for each member of a batch.
        rtol : float, optional
            Stop once the largest Monte Carlo error is at most `rtol` times the largest absolute value in the
            result. A run that ends short of that gives an `UnreliableRunWarning`.
        vectorized : bool
            Whether `func` takes a stack (m, d, d) and returns m results.
        return_mcse : bool
            Return the pair of the mean and its Monte Carlo standard error.

        Returns
        -------
        float or ndarray
            The axes of the batch, and then those of the function's result.
        """
        request = Request(
            func, draws, rtol, points, vectorized, return_mcse, executor, rng, workers, progress
        ).checked()
        return request.answer(expectation(self, request))


Distribution = TypeVar("Distribution", bound=MatrixDistribution)


def unchecked(
    kind: type[Distribution], df: ArrayLike, scale: np.ndarray, labels: list[str] | None = None
) -> Distribution:
    """From parameters that are valid by construction."""
    distribution = kind.__new__(kind)
    distribution._parameters = Parameters(np.asarray(df, float), scale, labels, kind._is_inverse)
    return distribution


def parameters_of(distribution: MatrixDistribution) -> Parameters:
    return distribution._parameters


def expectation(distribution: MatrixDistribution, request: Request) -> Estimate:
    own, batch = distribution._parameters, distribution.batch_shape
    if not math.prod(batch):
        raise ValueError("expect needs at least one distribution, and the batch is empty")
    is_plain = not request.wants_mcse and request.points != "sobol" and request.executor is None
    if batch and is_plain and request.draws and request.draws < _DRAWS_WORTH_A_RUN:
        blocks = ((block, None) for block in distribution.iter_rvs(request.draws, rng=request.rng))
        return Estimate(stream_mean(request, blocks), np.array(np.nan))
    dfs, factors = broadcast(own.df, batch), broadcast(own.factor, (*batch, own.dim, own.dim))
    sources = (Source(float(dfs[item]), factors[item], own.is_inverse) for item in np.ndindex(batch))
    means, errors, shortfalls = zip(*(distribution_mean(request, source) for source in sources), strict=True)
    shape = batch + means[0].shape
    return Estimate(np.reshape(means, shape), np.reshape(errors, shape), max(shortfalls))


def _check_out(out: Any, member: tuple[int, ...], size: Any) -> None:
    if not isinstance(out, np.ndarray) or out.dtype != np.float64:
        raise TypeError(f"out must be a float64 array, not {getattr(out, 'dtype', type(out).__name__)}")
    if not out.flags.carray:
        raise ValueError("out must be writable, aligned and in C order")
    leading = out.shape[: -len(member)] if size is None else checks.shape_of(size)
    if out.shape != leading + member:
        raise ValueError(f"out must have shape {leading + member}, not {out.shape}")
