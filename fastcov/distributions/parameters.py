"""The parameters of a Wishart or inverse Wishart, and what its densities and draws need of them."""

import functools
import math
from typing import NamedTuple

import numpy as np

from .. import _checks as checks
from .._kernels.base.blocks import BlockKernel
from .._kernels.random.bartlett import Blocks, nanoseconds_per_draw
from .._kernels.random.draws import draw_blocks, draw_kernel
from .._linalg import broadcast, diagonal, log_det, log_multigamma
from .._runtime.threads import run_in_batches
from .density import cycle


class _DrawPlan(NamedTuple):
    """Worked out once, since it would be a large share of the time of a single draw."""

    member: tuple[int, ...]  # the shape of one draw of the batch
    kernel: BlockKernel
    layout: Blocks
    nanoseconds: float  # for each draw
    parameters: tuple[np.ndarray, np.ndarray, bool]


class Parameters:
    """Nothing is checked here, and the scale is factored only if that is needed."""

    def __init__(self, df: np.ndarray, scale: np.ndarray, labels: list[str] | None, is_inverse: bool) -> None:
        self.df, self.scale, self.labels, self.is_inverse = df, scale, labels, is_inverse
        self.dim = scale.shape[-1]

    @functools.cached_property
    def batch_shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.df.shape, self.scale.shape[:-2])

    @functools.cached_property
    def factor(self) -> np.ndarray:
        return checks.upper_cholesky(self.scale, "scale")

    @functools.cached_property
    def least_correlation_det(self) -> float:
        """The determinant of the scale's correlation matrix; in a batch, the smallest."""
        return (diagonal(self.factor) ** 2 / diagonal(self.scale)).prod(-1).min()

    @property
    def det_power(self) -> np.ndarray:
        """The power of |x| in the density."""
        return ((-self.df if self.is_inverse else self.df) - self.dim - 1) / 2

    @functools.cached_property
    def log_normaliser(self) -> np.ndarray:
        of_scale = -log_det(self.factor) if self.is_inverse else log_det(self.factor)
        return self.df / 2 * (self.dim * math.log(2) + of_scale) + log_multigamma(self.df, self.dim)

    @functools.cached_property
    def density_parameters(self) -> tuple[np.ndarray, np.ndarray]:
        terms = np.stack(np.broadcast_arrays(-self.log_normaliser, self.det_power), axis=-1)
        factor = self.factor if self.is_inverse else np.triu(np.linalg.inv(self.factor))
        return terms, broadcast(factor, (*self.batch_shape, self.dim, self.dim))

    @functools.cached_property
    def draw_plan(self) -> _DrawPlan:
        d, batch = self.dim, self.batch_shape
        parameters = cycle(self.df[..., None], batch, 1), cycle(self.factor, batch, 2), self.is_inverse
        return _DrawPlan((*batch, d, d), draw_kernel(d), draw_blocks(d), nanoseconds_per_draw(d), parameters)

    def fill(self, out: np.ndarray, skipped: int, key: np.ndarray, threads: int, cholesky: bool) -> None:
        """Write the draws of `key` that follow the first `skipped`."""
        if out.size == 0:
            return
        plan = self.draw_plan
        rows = np.asarray(out).reshape(-1, plan.member[-1] ** 2)
        block_size = plan.layout.draws
        if lead := skipped % block_size:  # a block can only be drawn from its start
            head = np.empty((min(block_size, lead + len(rows)), rows.shape[1]))
            self.fill(head, skipped - lead, key, threads, cholesky)
            rows[: len(head) - lead] = head[lead:]
            self.fill(rows[len(head) - lead :], skipped + len(head) - lead, key, threads, cholesky)
            return
        blocks = range(skipped // block_size, -(-(skipped + len(rows)) // block_size))
        arguments = key, *plan.layout, skipped, *plan.parameters, not cholesky, rows
        cost, new_bytes = block_size * plan.nanoseconds, block_size * rows.strides[0]
        run_in_batches(plan.kernel, blocks, arguments, threads, cost, None, new_bytes)
