"""What the Wishart and the inverse Wishart share: parameters, densities and draws."""

import abc
import functools
import math
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._kernels.bartlett import Blocks, nanoseconds_per_draw
from .._kernels.blocks import BlockKernel
from .._kernels.draws import draw_blocks, draw_kernel
from .._linalg import broadcast, diagonal, half_dfs, log_det, log_multigamma
from .._runtime.memory import allocate
from .._runtime.seeds import Seed, new_key
from .._runtime.threads import run_in_batches, thread_count
from .density import cycle, log_densities

_FLOATS_IN_YIELDED_BLOCK = 2**20


class _DrawPlan(NamedTuple):
    """Worked out once, since it would be a large share of the time of a single draw."""

    member: tuple[int, ...]  # the shape of one draw of the batch
    kernel: BlockKernel
    layout: Blocks
    nanoseconds: float  # for each draw
    parameters: tuple[np.ndarray, np.ndarray, bool]


class MatrixDistribution(abc.ABC):
    _is_inverse: ClassVar[bool]

    # Construction

    def __init__(self, df: ArrayLike, scale: ArrayLike) -> None:
        self._scale = checks.symmetric_matrices(scale, "scale")
        self._labels = checks.labels_of(scale)
        self._df = checks.above(df, "df", self.dim - 1, "d - 1 = ")
        try:
            _ = self.batch_shape
        except ValueError:
            raise ValueError(
                f"df of shape {self._df.shape} does not broadcast with the leading axes of scale, "
                f"{self._scale.shape[:-2]}"
            ) from None
        _ = self._factor

    @classmethod
    def _unchecked(cls, df: ArrayLike, scale: np.ndarray, labels: list[str] | None = None) -> Self:
        """From parameters that are valid by construction; the scale is factored only if that is needed."""
        self = cls.__new__(cls)
        self._df, self._scale, self._labels = np.asarray(df, float), scale, labels
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._df, self._scale), {"_labels": self._labels}

    def __repr__(self) -> str:
        scale = np.array2string(self._scale, separator=", ", threshold=36).replace("\n", "")
        return f"{type(self).__name__}(df={self.df}, scale={' '.join(scale.split())})"

    # Properties

    @property
    def df(self) -> Any:
        """The degrees of freedom, as a float, or an array in a batch."""
        return checks.plain(checks.read_only(self._df))

    @property
    def scale(self) -> np.ndarray:
        """The scale matrix, of shape (..., d, d)."""
        return checks.read_only(self._scale)

    @property
    def dim(self) -> int:
        """The order d of the matrices."""
        return self._scale.shape[-1]

    @functools.cached_property
    def batch_shape(self) -> tuple[int, ...]:
        """The broadcast shape of df and the leading axes of scale."""
        return np.broadcast_shapes(self._df.shape, self._scale.shape[:-2])

    @functools.cached_property
    def _factor(self) -> np.ndarray:
        return checks.upper_cholesky(self._scale, "scale")

    @functools.cached_property
    def _least_correlation_det(self) -> float:
        """The determinant of the scale's correlation matrix; in a batch, the smallest."""
        return (diagonal(self._factor) ** 2 / diagonal(self._scale)).prod(-1).min()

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
        of_bartlett = scipy.special.digamma(half_dfs(self._df, d)).sum(-1) + d * math.log(2)
        mean_log_det = log_det(self._factor) + (-of_bartlett if self._is_inverse else of_bartlett)
        return checks.plain(self._log_normaliser - self._det_power * mean_log_det + self._df * d / 2)

    def _require_df(self, excess: int, moment: str, *, or_equal: bool = False) -> None:
        bound = self.dim + excess
        too_low = self._df < bound if or_equal else self._df <= bound
        if too_low.any():
            item = checks.first_index(too_low)
            raise ValueError(
                f"the {moment} of {type(self).__name__}{checks.batch_item(item)} exists only for "
                f"df {'>=' if or_equal else '>'} d + {excess} = {bound}, and df is {self._df[item]:g}"
            )

    # Evaluation

    @property
    def _det_power(self) -> np.ndarray:
        """The power of |x| in the density."""
        return ((-self._df if self._is_inverse else self._df) - self.dim - 1) / 2

    @functools.cached_property
    def _log_normaliser(self) -> np.ndarray:
        of_scale = -log_det(self._factor) if self._is_inverse else log_det(self._factor)
        return self._df / 2 * (self.dim * math.log(2) + of_scale) + log_multigamma(self._df, self.dim)

    @functools.cached_property
    def _density_parameters(self) -> tuple[np.ndarray, np.ndarray]:
        terms = np.stack(np.broadcast_arrays(-self._log_normaliser, self._det_power), axis=-1)
        factor = self._factor if self._is_inverse else np.triu(np.linalg.inv(self._factor))
        return terms, broadcast(factor, (*self.batch_shape, self.dim, self.dim))

    def logpdf(self, x: ArrayLike) -> Any:
        """The log density over the distinct entries of x; -inf unless x is positive definite.

        Returns
        -------
        float, or ndarray of shape (...)
            The leading axes of x broadcast with the batch.
        """
        d, points = self.dim, checks.square_matrices(x, "x", self._labels)
        if points.shape[-1] != d:
            raise ValueError(f"x must have shape (..., {d}, {d}) like the scale, not {points.shape}")
        return checks.plain(log_densities(*self._density_parameters, self._is_inverse, points))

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
        threads, member = thread_count(workers), self._draw_plan.member
        if out is None:
            out = allocate(checks.shape_of(size) + member, "lower size, or use iter_rvs to draw in blocks")
        else:
            _check_out(out, member, size)
        self._fill(out, 0, new_key(rng), threads, cholesky)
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
        member = self._draw_plan.member
        size, key, threads = checks.count(size, "size", 0), new_key(rng), thread_count(workers)
        if block_size is None:
            block_size = max(1, _FLOATS_IN_YIELDED_BLOCK // max(1, math.prod(member)))
        step = checks.count(block_size, "block_size", 1)

        def block(start: int) -> np.ndarray:
            out = allocate((min(step, size - start), *member), "lower block_size")
            self._fill(out, start * math.prod(self.batch_shape), key, threads, cholesky)
            return out

        return map(block, range(0, size, step))

    @functools.cached_property
    def _draw_plan(self) -> _DrawPlan:
        d, batch = self.dim, self.batch_shape
        parameters = cycle(self._df[..., None], batch, 1), cycle(self._factor, batch, 2), self._is_inverse
        return _DrawPlan((*batch, d, d), draw_kernel(d), draw_blocks(d), nanoseconds_per_draw(d), parameters)

    def _fill(
        self,
        out: np.ndarray,
        skipped: int,
        key: np.ndarray,
        threads: int,
        cholesky: bool,
        layout: Blocks | None = None,
    ) -> None:
        """Write the draws of `key` that follow the first `skipped`."""
        if out.size == 0:
            return
        plan = self._draw_plan
        rows = np.asarray(out).reshape(-1, plan.member[-1] ** 2)
        layout = layout or plan.layout
        block_size = layout.draws
        if lead := skipped % block_size:  # a block can only be drawn from its start
            head = np.empty((min(block_size, lead + len(rows)), rows.shape[1]))
            self._fill(head, skipped - lead, key, threads, cholesky, layout)
            rows[: len(head) - lead] = head[lead:]
            self._fill(rows[len(head) - lead :], skipped + len(head) - lead, key, threads, cholesky, layout)
            return
        blocks = range(skipped // block_size, -(-(skipped + len(rows)) // block_size))
        arguments = key, *layout, skipped, *plan.parameters, not cholesky, rows
        cost, new_bytes = block_size * plan.nanoseconds, block_size * rows.strides[0]
        run_in_batches(plan.kernel, blocks, arguments, threads, cost, None, new_bytes)


def _check_out(out: Any, member: tuple[int, ...], size: Any) -> None:
    if not isinstance(out, np.ndarray) or out.dtype != np.float64:
        raise TypeError(f"out must be a float64 array, not {getattr(out, 'dtype', type(out).__name__)}")
    if not out.flags.carray:
        raise ValueError("out must be writable, aligned and in C order")
    leading = out.shape[: -len(member)] if size is None else checks.shape_of(size)
    if out.shape != leading + member:
        raise ValueError(f"out must have shape {leading + member}, not {out.shape}")
