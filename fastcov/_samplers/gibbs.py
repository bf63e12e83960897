"""The Gibbs sampler for a hierarchy, on complete rows."""

import math

import numpy as np

from .._kernels.chains.gibbs import chains_in_block, gibbs_kernel, sweeps_in_segment
from .._kernels.random.bartlett import nanoseconds_per_draw
from .._models.base import Hierarchy
from .._runtime.memory import allocate, kernel_input
from .._runtime.progress import Progress
from .._runtime.seeds import new_key
from .._runtime.threads import batches, run_blocks, thread_count
from .chain_sample import LARGEST_RHAT, SMALLEST_CHAIN_ESS, ChainSample, refuse_breakdown
from .diagnostics import Convergence, SplitChains, convergence


class GibbsSample(ChainSample):
    """With the states b, of shape (*batch, chain, d, draw).

    `mean_states` averages each kept state with those that were thinned out before it.
    """

    _subject = "The chains of the prior's hidden scales"

    def __init__(
        self, model: Hierarchy, chains: np.ndarray, states: np.ndarray, mean_states: np.ndarray
    ) -> None:
        self.scatter, self.states, self.mean_state = model.scatter, states, mean_states.mean((-3, -1))
        kept = SplitChains.of(states.swapaxes(-3, -2))
        means = kept if mean_states is states else SplitChains.of(mean_states.swapaxes(-3, -2))
        self.state_mcse, self._plain_convergence = means.mcse, (kept.ess, kept.rhat)
        super().__init__("Gibbs sampler", chains, model.units, model.tails, None)

    def _monitored(self, pivots: np.ndarray | None) -> Convergence:
        """The draws are independent given the state, so the run has mixed if its state has.

        Ranking would take longer than the sweeps, and the state has light tails. So it is left out where
        the plain figures pass by a wide margin.
        """
        ess, rhat = self._plain_convergence
        figures = np.array([ess, ess, rhat])
        if (is_close := ~((ess > 3 * SMALLEST_CHAIN_ESS) & (rhat < (1 + LARGEST_RHAT) / 2))).any():
            figures[:, is_close] = convergence(self.states.swapaxes(-3, -2)[is_close])
        return Convergence(*figures)


def run_gibbs(
    model: Hierarchy,
    chains: int,
    draws: int,
    warmup: int,
    thin: int,
    rng: np.random.Generator,
    progress: bool | None,
) -> GibbsSample:
    d, batch = model.units.shape[-1], model.df.shape
    total = math.prod(batch) * chains
    advice = "call gibbs with fewer draws or chains, and a larger thin, or use empirical_bayes"
    matrices = allocate((*batch, chains, draws, d, d), advice)
    trace = allocate((*batch, chains, d if thin == 1 else 2 * d, draws), advice)
    key, states = new_key(rng), np.zeros((*batch, chains, 2 * d))
    states[..., :d] = model.starts(chains, rng)

    tables = [
        kernel_input(np.reshape(table, (total // chains, -1)))
        for table in (model.df, model.scatter, model.offsets, model.units)
    ]
    outputs = states.reshape(total, -1), trace.reshape(total, -1, draws), matrices.reshape(total, draws, d, d)
    kernel, segment, width = gibbs_kernel(d, total), sweeps_in_segment(d, total), chains_in_block(d, total)
    settings, threads = (warmup, thin, model.state_df), thread_count(None)
    blocks, sweeps = range(-(-total // width)), range(warmup + draws * thin)
    cost, cores = 20 + 1.5 * width * nanoseconds_per_draw(d), min(threads, thread_count(-1))
    with Progress(len(blocks) * len(sweeps), progress) as bar:
        for group in batches(blocks, cost * len(sweeps) / cores, cores):
            for span in batches(sweeps, cost * math.ceil(len(group) / cores), segment):
                arguments = key, segment, span.start, span.stop, *settings, *tables, *outputs
                run_blocks(kernel, group, arguments, threads, cost * len(span))
                bar.advance(len(group) * len(span))
    refuse_breakdown(~(states[..., :d] > 0).all((-2, -1)))
    kept_states = trace[..., :d, :]
    return GibbsSample(model, matrices, kept_states, kept_states if thin == 1 else trace[..., d:, :] / thin)
