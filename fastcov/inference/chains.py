"""Running the chain kernel, for general priors and for incomplete data."""

import math
import time
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

import numpy as np

from .. import _checks as checks
from .._kernels.bartlett import nanoseconds_per_draw
from .._kernels.chains.custom import has_run_off
from .._kernels.chains.driver import Draws, Schedule, States, Tables, chain_kernel
from .._kernels.simd import LANES
from .._linalg import outer
from .._runtime.memory import allocate, kernel_input
from .._runtime.progress import Progress
from .._runtime.seeds import new_key
from .._runtime.threads import batches, run_blocks, thread_count
from ..posterior import ChainPosterior
from ..posterior.base import Tails
from ..priors import CustomPrior, Prior
from ..priors.custom import Callback
from .augmentation import augmentation_of
from .likelihood import Likelihood
from .regression import RUNAWAY
from .staircase import Staircase

_FIRST_STEP_SIZE = 0.2
_SECONDS_IN_BATCH = 0.05


class Model(NamedTuple):
    """Arrays lead with the axes of the batch, and are in `units`.

    With missing cells, all but `units` have the columns in the order of the `staircase`.
    """

    steps_of: ModuleType
    numbers: np.ndarray
    constants: np.ndarray  # (4, d, d)
    starts: np.ndarray  # (chain, position)
    units: np.ndarray
    tails: Tails
    leapfrog_steps: int = 0
    acceptance: float = 0.8
    rank: int = 0
    scatter: np.ndarray | None = None  # if not simply the likelihood's
    position_is_covariance: bool = False
    has_modes_apart: bool = False
    staircase: Staircase | None = None


class ChainRun:
    """Chains that can go on from where they stopped, with room for so many `draws` from each."""

    def __init__(
        self,
        likelihood: Likelihood,
        prior: Prior,
        model: Model,
        draws: int,
        rng: np.random.Generator,
        progress: bool | None,
    ) -> None:
        self._likelihood, self._prior, self._model, self._rng = likelihood, prior, model, rng
        self._progress, self.leapfrog_steps = progress, model.leapfrog_steps
        d, batch, gaps, stairs = likelihood.dim, likelihood.n.shape, likelihood.gaps, model.staircase
        sets, (chains, size) = math.prod(batch), model.starts.shape[-2:]
        blocks = sets * chains // LANES
        self._shape = (*batch, chains, draws)
        matrices = allocate((*self._shape, d, d), "use empirical_bayes, or fewer data sets at a time")
        means = np.empty((chains, draws if gaps else 0, 2, d))
        self._out = Draws(matrices.reshape(-1, draws, d, d), np.empty((sets * chains, draws, d)), means)

        self._order = order = np.arange(d) if stairs is None else stairs.order
        units, bounds = model.units[..., order], np.append(0, d if stairs is None else stairs.ends)
        scatter = model.scatter
        if scatter is None:
            scatter = likelihood.scatter[..., order[:, None], order] / outer(units)
        counts, centre, shares = np.repeat(likelihood.n[..., None], d, -1), np.zeros(d), np.ones(1)
        self._augmentation = None
        if gaps and stairs:
            self._augmentation = augmentation_of(gaps, stairs, prior, model.units)
            counts = counts - stairs.of_columns(stairs.counts[0] - stairs.counts)
            centre = (likelihood.observed.location - gaps.origin)[order] / units
            shares = stairs.counts / stairs.counts[0]
        scatters = np.empty((sets, chains // LANES, len(shares), d, d, LANES))
        inside = np.sqrt(shares)[:, None] * (np.arange(d) < bounds[1:, None])
        scatters[...] = scatter.reshape(sets, 1, 1, d, d, 1) * outer(inside)[..., None]
        curvatures = np.ones((blocks, size + 1, LANES))
        curvatures[:, -1] = math.log(_FIRST_STEP_SIZE)

        self._callback = Callback(prior if isinstance(prior, CustomPrior) else None, blocks, d)
        tables = [kernel_input(t.reshape(sets, -1)) for t in (counts, model.numbers, model.constants, units)]
        self._tables = Tables._make([*tables, bounds, model.rank, self._callback.address])
        self._states = States(
            model.starts.reshape(-1, LANES, size).mT.copy(),
            curvatures,
            scatters.reshape(blocks, -1),
            np.tile(np.repeat(centre, LANES), (blocks, len(shares))),
            self._callback.faults,
        )

    @property
    def positions(self) -> np.ndarray:
        """Where the chains stand, shaped like the model's starts."""
        return self._states.positions.mT.reshape(self._model.starts.shape)

    def _work(self) -> tuple[float, int]:
        """The nanoseconds of a block's iteration, and its sweeps of data augmentation."""
        plan, sweeps = self._augmentation, 1
        cost = LANES * (200 + 2 * self.leapfrog_steps * nanoseconds_per_draw(self._likelihood.dim))
        if plan is None:
            return cost, sweeps
        if self.leapfrog_steps and not self._model.position_is_covariance:
            # Sweeps that cost less than a move of the hyperparameters are worth repeating.
            sweeps = max(1, min(round(2 * plan.slowness - 1.5), round(cost / plan.nanoseconds)))
        return cost + sweeps * plan.nanoseconds, sweeps

    @property
    def seconds_on_rare_pairs(self) -> float:
        """Roughly, for a block's iteration; 0 unless some pairs of columns share hardly any rows."""
        return self._work()[0] / 1e9 if self._augmentation and self._augmentation.rare_pairs.pairs.size else 0

    def restart(self, warmup: int, thin: int) -> ChainPosterior:
        """Tune the chains, and then replace all their draws."""
        return self._sample(warmup, thin, 0)

    def extend(self, thin: int) -> ChainPosterior:
        """Keep every other draw, and make the rest anew. The posterior from before is spoilt."""
        half = self._shape[-1] // 2
        for chains in self._out:
            for chain in chains:
                chain[:half] = chain[1::2]
        return self._sample(0, thin, half)

    def _sample(self, warmup: int, thin: int, first_draw: int) -> ChainPosterior:
        likelihood, prior, model, plan = self._likelihood, self._prior, self._model, self._augmentation
        d, blocks, callback = likelihood.dim, range(len(self._states.positions)), self._callback
        cost, sweeps = self._work()
        settings = warmup, thin, first_draw, self.leapfrog_steps, model.acceptance, sweeps
        arguments = self._tables, self._states, plan[:2] if plan else (), self._out
        kernel, key = chain_kernel(model.steps_of, plan is not None), new_key(self._rng)
        threads = prior._threads(None) if isinstance(prior, CustomPrior) else thread_count(None)
        total = warmup + (self._shape[-1] - first_draw) * thin
        first_span = 1 if callback.address else 1e9 * _SECONDS_IN_BATCH / cost
        with Progress(len(blocks) * total, self._progress) as bar:
            for group in batches(blocks, cost * total / threads, threads):
                for span in _timed_spans(total, first_span):
                    schedule, nanoseconds = Schedule(span.start, span.stop, *settings), cost * len(span)
                    with callback:
                        run_blocks(kernel, group, (key, schedule, *arguments), threads, max(nanoseconds, 1e5))
                    bar.advance(len(group) * len(span))

        if callback.address and has_run_off(self._states.positions, d):
            raise ValueError(RUNAWAY)
        if (np.diff(places := self._order.argsort()) != 1).any():
            for matrices, means in zip(self._out.covariances, self._out.means, strict=True):
                matrices[first_draw:] = matrices[first_draw:, places[:, None], places]
                means[first_draw:] = means[first_draw:, :, places]
        return self._posterior()

    def _posterior(self) -> ChainPosterior:
        likelihood, model, d = self._likelihood, self._model, self._likelihood.dim
        pivots, observed, means = self._out.pivots.reshape(*self._shape, d), likelihood.observed, None
        refuse_breakdown(~(pivots > 0).all((-3, -2, -1)))
        if likelihood.gaps:
            centres, means = np.moveaxis(self._out.means * model.units + likelihood.gaps.origin, 2, 0)
            observed = observed._replace(location=centres.mean((0, 1)))
        sampler = "Data augmentation" if likelihood.gaps else "Hamiltonian Monte Carlo"
        method, draws = f"{sampler}, {type(self._prior).__name__} prior", self._out.covariances
        return ChainPosterior(
            observed, method, model.tails, model.units, draws.reshape(*self._shape, d, d), pivots, means
        )


def refuse_breakdown(has_failed: np.ndarray | np.bool_) -> None:
    if has_failed.any():
        raise ValueError(
            f"a chain{checks.batch_item(checks.first_index(has_failed))} reached a matrix that is singular "
            "to rounding: some of the columns are collinear or nearly so, or the prior's scale is far too "
            "small"
        )


def _timed_spans(total: int, length: float) -> Iterator[range]:
    """A user's prior may cost anything, so each span is sized by how long the last one took."""
    start = 0
    while start < total:
        span, began = range(start, min(total, start + math.ceil(length))), time.perf_counter()
        yield span
        start, length = span.stop, len(span) * min(8, _SECONDS_IN_BATCH / (time.perf_counter() - began))
