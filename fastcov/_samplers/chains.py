"""Running the chain kernel, under any prior, with or without missing cells."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._kernels.base.blocks import BlockKernel
from .._kernels.base.simd import LANES
from .._kernels.chains import black_box
from .._kernels.chains.driver import Outputs, Problem, Schedule, States, chain_kernel
from .._kernels.random.bartlett import nanoseconds_per_draw
from .._likelihoods.augmentation import augmentation_of
from .._likelihoods.gaussian import Likelihood
from .._likelihoods.monotone import Levels, monotone_order
from .._linalg import outer
from .._models.base import Prior, SteppedPrior, usual_draws
from .._models.density import DensityPrior
from .._runtime.memory import allocate
from .._runtime.progress import Progress
from .._runtime.seeds import new_key
from .._runtime.threads import batches, run_blocks, thread_count
from .callback import Callback
from .chain_sample import ChainSample, refuse_breakdown
from .cholesky_chains import cholesky_step
from .modes import Modes
from .variational import RUNAWAY

_FIRST_STEP_SIZE = 0.2
_SECONDS_IN_BATCH = 0.05


class ChainRun:
    """Chains, in whole blocks of eight, that can go on from where they stopped.

    `modes` saves a second search for those of one data set.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        prior: Prior,
        chains: int,
        rng: np.random.Generator,
        progress: bool | None,
        modes: Modes | None = None,
    ) -> None:
        d, table, chains = likelihood.dim, likelihood.incomplete, math.ceil(chains / LANES) * LANES
        is_cheap = isinstance(prior, SteppedPrior) and prior.has_cheap_levels
        levels = None if table is None else monotone_order(table, levels_are_cheap=is_cheap)
        self._order = order = np.arange(d) if levels is None else levels.order
        if isinstance(prior, SteppedPrior):
            step = prior.chain_step(likelihood, order, chains, rng)
        elif isinstance(prior, DensityPrior):
            step = cholesky_step(likelihood, prior, modes, order, chains, rng)
        else:
            raise TypeError(f"the {prior.name} prior has neither a chain step nor a density")
        self.likelihood, self.step, self.leapfrog_steps = likelihood, step, step.leapfrog_steps
        self._rng, self._progress, self._chains = rng, progress, chains
        sets, size = likelihood.n.size, step.starts.shape[-1]
        blocks, units = sets * chains // LANES, step.units[..., order]

        scatter = step.scatter
        if scatter is None:
            scatter = likelihood.scatter[..., order[:, None], order] / outer(units)
        counts, bounds = np.repeat(likelihood.n[..., None], d, -1), np.array([0, d])
        self._origin = table.origin if table else likelihood.observed.location  # of what the kernel sees
        centre, shares, self._augmentation = np.zeros(d), np.ones(1), None
        if table and levels:  # each level starts from its share of the typical scatter
            self._augmentation = augmentation_of(table, levels, likelihood.mean, step.units)
            own = self._augmentation.counts
            counts, bounds = counts - levels.of_columns(own[0] - own), np.append(0, levels.ends)
            centre = (likelihood.observed.location - table.origin)[order] / units
            shares = levels.counts / levels.counts[0]
        scatters = np.empty((sets, chains // LANES, len(shares), d, d, LANES))
        inside = np.sqrt(shares)[:, None] * (np.arange(d) < bounds[1:, None])
        scatters[...] = scatter.reshape(sets, 1, 1, d, d, 1) * outer(inside)[..., None]

        def by_data_set(array: np.ndarray) -> np.ndarray:
            return np.array(array, float, order="C").reshape(sets, np.size(array) // sets)

        latent = self._latent(levels)
        centre = np.pad(centre, (0, d * (likelihood.observed.terms - 1) if latent else 0))
        called = prior if isinstance(prior, DensityPrior) and step.kernel is black_box else None
        self._callback = Callback(called, blocks, d)
        self.problem = Problem(
            by_data_set(counts),
            by_data_set(units),
            bounds,
            self._callback.address,
            step.parameters._make(map(by_data_set, step.parameters)),
            latent,
        )
        self.states = States(
            step.starts.reshape(-1, LANES, size).mT.copy(),
            np.full((blocks, LANES), math.log(_FIRST_STEP_SIZE)),
            np.ones((blocks, size * LANES)),
            scatters.reshape(blocks, -1),
            np.tile(np.repeat(centre, LANES), (blocks, len(shares))),
            self._callback.faults,
        )
        self._out: Outputs | None = None

    @property
    def first_run(self) -> tuple[int, int, int]:
        """Each chain's draws and warm-up, in kept iterations, and its thinning."""
        return self.step.first_run or (usual_draws(self.likelihood), 200, 1)

    @property
    def seconds(self) -> float:
        """Roughly, for a block's iteration."""
        return self._work()[0] / 1e9

    @property
    def has_rare_pairs(self) -> bool:
        """Whether some pairs of columns share hardly any rows."""
        return bool(self._augmentation and self._augmentation.rare_pairs.pairs.size)

    def restart(self, draws: int, warmup: int, thin: int) -> ChainSample:
        """Tune the chains, and then make so many draws from each."""
        d, self._out = self.likelihood.dim, None
        shape = *self.likelihood.n.shape, self._chains, draws, d, d
        advice = "use empirical_bayes, or fewer data sets at a time"
        matrices = allocate(shape, advice).reshape(-1, draws, d, d)
        records = np.empty((*matrices.shape[:2], self._record_size))
        self._out = Outputs(matrices, np.empty(matrices.shape[:-1]), records)
        return self._sample(self._out, warmup, thin, 0)

    def extend(self, thin: int) -> ChainSample:
        """Keep every other draw, and make the rest anew. The sample from before is spoilt."""
        assert self._out is not None
        half = self._out.pivots.shape[1] // 2
        for chains in self._out:
            for chain in chains:
                chain[:half] = chain[1::2]
        return self._sample(self._out, 0, thin, half)

    def _latent(self, levels: Levels | None) -> tuple[Any, ...]:
        """What the kernel's augmenter takes. This and the next four members are all that depend on that."""
        return self._augmentation[:2] if self._augmentation else ()

    @property
    def _kernel(self) -> BlockKernel:
        return chain_kernel(self.step.kernel, self._augmentation is not None)

    @property
    def _record_size(self) -> int:
        return 2 * self.likelihood.dim if self._augmentation else 0

    def _sweep_work(self) -> tuple[float, float]:
        """The nanoseconds of a sweep of data augmentation, and how many it takes to forget one."""
        return (plan.nanoseconds, plan.slowness) if (plan := self._augmentation) else (0, 0)

    def _sample_of(self, covariances: np.ndarray, pivots: np.ndarray, records: np.ndarray) -> ChainSample:
        step, means = self.step, self._means(records) if self._augmentation else None
        name = "Hamiltonian Monte Carlo" if step.leapfrog_steps else "Gibbs sampling"
        name = name if means is None else "Data augmentation"
        return ChainSample(name, covariances, step.units, step.tails, pivots, means)

    def _means(self, records: np.ndarray) -> np.ndarray:
        d, spread = self.likelihood.dim, (..., None, None, None, slice(None))
        means = records[..., : 2 * d].reshape(*records.shape[:-1], 2, d)[..., self._order.argsort()]
        return means * self.step.units[spread] + self._origin[spread]

    def _work(self) -> tuple[float, int]:
        """The nanoseconds of a block's iteration, and its sweeps of data augmentation."""
        (of_sweep, slowness), sweeps = self._sweep_work(), 1
        step, of_draw = self.step, nanoseconds_per_draw(self.likelihood.dim)
        cost = LANES * (200 + step.nanoseconds + 2 * self.leapfrog_steps * of_draw)
        if of_sweep and step.nanoseconds:
            # Sweeps that cost less than a move of the hyperparameters are worth repeating.
            sweeps = max(1, min(round(2 * slowness - 1.5), round(cost / of_sweep)))
        return cost + sweeps * of_sweep, sweeps

    def _sample(self, out: Outputs, warmup: int, thin: int, first_draw: int) -> ChainSample:
        step, callback, (cost, sweeps) = self.step, self._callback, self._work()
        (_, draws, d), blocks = out.pivots.shape, range(len(self.states.positions))
        settings = warmup, thin, first_draw, self.leapfrog_steps, step.acceptance, sweeps
        kernel, key = self._kernel, new_key(self._rng)
        threads = thread_count(None) if callback.is_thread_safe else 1
        total = warmup + (draws - first_draw) * thin
        first_span = 1 if callback.address else 1e9 * _SECONDS_IN_BATCH / cost
        with Progress(len(blocks) * total, self._progress) as bar:
            for group in batches(blocks, cost * total / threads, threads):
                for span in _timed_spans(total, first_span):
                    schedule = Schedule(span.start, span.stop, *settings)
                    arguments = key, schedule, self.problem, self.states, out
                    with callback:
                        run_blocks(kernel, group, arguments, threads, max(cost * len(span), 1e5))
                    bar.advance(len(group) * len(span))

        if callback.address and black_box.has_run_off(self.states.positions, d):
            raise ValueError(RUNAWAY)
        if (np.diff(places := self._order.argsort()) != 1).any():
            for matrices in out.covariances:
                matrices[first_draw:] = matrices[first_draw:, places[:, None], places]
        pivots = out.pivots.reshape(*self.likelihood.n.shape, self._chains, draws, d)
        refuse_breakdown(~(pivots > 0).all((-3, -2, -1)))
        records = out.records.reshape(*pivots.shape[:-1], self._record_size)
        return self._sample_of(out.covariances.reshape(*pivots.shape, d), pivots, records)


def _timed_spans(total: int, length: float) -> Iterator[range]:
    """A user's prior may cost anything, so each span is sized by how long the last one took."""
    start = 0
    while start < total:
        span, began = range(start, min(total, start + math.ceil(length))), time.perf_counter()
        yield span
        start, length = span.stop, len(span) * min(8, _SECONDS_IN_BATCH / (time.perf_counter() - began))
