"""Wishart or inverse-Wishart draws that the fused kernel makes, weighs and sums."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from .._kernels.base.stages import stage_address
from .._kernels.random.bartlett import nanoseconds_per_draw
from .._kernels.weights.importance import importance_blocks, importance_kernel, stages_of
from .._kernels.weights.logsumexp import record_length
from .._kernels.weights.rounds import Numbers
from .._runtime.memory import kernel_input
from .._runtime.threads import run_blocks
from .sampler import Layout, Sampler, Values
from .sobol import SCRAMBLINGS, point_table

_NANOSECONDS_IN_USERS_BLOCK = 5e4  # at least, so that threads share even a few


class Density(Protocol):
    """What the kernel needs of a `DensityPrior`."""

    @property
    def is_thread_safe(self) -> bool: ...

    def compiled(self) -> Any: ...

    def logpdf(self, x: np.ndarray) -> Any: ...


class Weighting(NamedTuple):
    """The target over the proposal, in the terms of the kernel, and times a prior of any other form."""

    df_gap: float
    target: np.ndarray
    inverse: np.ndarray
    power: float
    offsets: np.ndarray
    log_constant: float = 0.0
    terms: np.ndarray | None = None
    prior: Density | None = None


class Source(NamedTuple):
    """A distribution whose scale is factor' factor."""

    df: float
    factor: np.ndarray
    is_inverse: bool = True


class FusedSampler(Sampler):
    """Whatever the kernel cannot call is applied afterwards, to draws that it has stored."""

    def __init__(
        self, source: Source, weighting: Weighting | None, values: Values, is_sobol: bool, key: np.ndarray
    ) -> None:
        d, self._source, self._is_weighed = len(source.factor), source, weighting is not None
        self._weighting = own = weighting or Weighting(0.0, np.eye(d), np.eye(d), 0.0, np.zeros(d))
        self._groups, _, block_size = importance_blocks(d, is_sobol)
        super().__init__(d, Layout(block_size, SCRAMBLINGS if is_sobol else 1), values, own.log_constant, key)
        self._matrices = np.array([source.factor, own.target, own.inverse])
        self._columns = own.offsets if own.terms is None else np.append(own.offsets, own.terms)
        dfs = source.df - (np.arange(d)[::-1] if source.is_inverse else np.arange(d))
        self._table = point_table(dfs) if is_sobol else np.zeros((0, 0))

    @property
    def _prior_address(self) -> int | None:
        """As `Values.address`."""
        if (prior := self._weighting.prior) is None:
            return 0
        return prior.compiled().address if prior.is_thread_safe else None

    @property
    def is_compiled(self) -> bool:
        return self._prior_address is not None and self.values.address is not None

    @property
    def calls_user(self) -> bool:
        return self._weighting.prior is not None or self.values.address != 0

    def weigh(
        self, blocks: range, draws: int, threshold: float, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        if not self.is_compiled:
            return super().weigh(blocks, draws, threshold, threads)
        records, tails, sizes = self._run(blocks, draws, threshold, threads, self._prior_address or 0, None)
        # Python can tell a draw that is singular to rounding, or overflowed, from a fault in the user's code.
        for k in np.flatnonzero(~np.isfinite(records).all(1)):
            (records[k],), tail = super().weigh(blocks[k : k + 1], draws, threshold, threads)
            tails[k, : tail.size], sizes[k] = tail, tail.size
        return records, _ragged(tails, sizes)

    def draws_of(self, blocks: range, draws: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
        out = np.empty((len(blocks), self.layout.block_size, self.dim, self.dim))
        _, tails, sizes = self._run(blocks, draws, -np.inf, threads, 0, out)
        matrices, log_weights = _ragged(out, sizes), _ragged(tails, sizes)
        if self._is_weighed:
            log_weights[np.isnan(log_weights)] = -np.inf  # of a draw that overflowed
        if (prior := self._weighting.prior) is not None:
            is_inside = log_weights > -np.inf
            log_weights[is_inside] += prior.logpdf(matrices[is_inside])
        return matrices, log_weights

    def _run(
        self, blocks: range, draws: int, threshold: float, threads: int, prior: int, out: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The blocks' records, or else their draws in `out`; and their tails, and the sizes of those."""
        d, count, source, own = self.dim, len(blocks), self._source, self._weighting
        function = (self.values.address or 0) if out is None else 0
        scaling = self.values.scaling if out is None else np.zeros((2, 0))
        needs_matrices = bool(prior or function) or out is not None
        stages = stages_of(d, self.is_sobol, self._is_weighed, own.terms is not None, needs_matrices)
        shapes = float(source.df), source.is_inverse, self._is_weighed, float(own.df_gap), float(own.power)
        numbers = Numbers(*shapes, float(self.values.floor), prior, function)
        records, sizes = np.empty((count, record_length(scaling.shape[1]))), np.empty(count, np.int64)
        tails = np.empty((count, self.layout.block_size))
        rows = np.zeros(0) if out is None else out.reshape(-1)
        # Arrays that came to a worker by pickle may be read-only, which would be a second signature.
        inputs = map(kernel_input, (self._columns, self._matrices, self._table, scaling))
        run = self.key.copy(), self._groups, self.layout.describe(blocks, draws)
        addresses = np.array([stage_address(stage) for stage in stages])
        arguments = *run, addresses, numbers, *inputs, float(threshold), records, tails, sizes, rows
        cost = min(self.layout.block_size, draws / self.layout.sequences) * nanoseconds_per_draw(d)
        cost = max(cost, _NANOSECONDS_IN_USERS_BLOCK) if prior or function else cost
        run_blocks(importance_kernel(d), range(count), arguments, threads, cost)
        return records, tails, sizes


def _ragged(rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The first so many of each row, joined."""
    if (sizes[:-1] == rows.shape[1]).all():
        return rows.reshape(-1, *rows.shape[2:])[: sizes.sum()]
    longest = sizes.max()
    return rows[:, :longest][np.arange(longest) < sizes[:, None]]
