"""Wide tables: chains of the prior's own parameters, and draws of the covariance that are made when needed.

Given those parameters the posterior is an inverse Wishart, so they and a seed stand for the draws.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._kernels.base.simd import LANES
from .._likelihoods.gaussian import Likelihood
from .._linalg import diagonal, gram, outer, standardise
from .._models.base import Component, Mixture, MixturePrior
from .._runtime.memory import allocate
from .._runtime.progress import Progress
from .._runtime.seeds import new_key
from .._runtime.threads import run_blocks, thread_count
from ..distributions import InverseWishart
from ..distributions.base import unchecked
from .chain_sample import ChainDraws, ChainSample, disagreement
from .draws import Block, chunks

_CHAINS = 2 * LANES  # a block for each of two threads
_WARMUP, _KEPT = 48, 64  # sweeps of each chain
_DRAWS_FOR_COMPONENT = 2
_MOST_COLUMNS_FOR_LONG_RUN = 250
_SECONDS_IN_CALL = 1.5
_MONITORED_COLUMNS = 24
_QUIET_RHAT, _TOLERATED_RHAT = 1.1, 1.5
_FLOATS_IN_PASS = 2**25


class Bags(NamedTuple):
    """Random weights on the rows, one set for each component."""

    rows: np.ndarray  # (m, d), centred and in the mixture's units
    counts: np.ndarray
    changes: np.ndarray  # (component, m): in each row's count
    sizes: np.ndarray  # (component,): a factor on the whole matrix
    rest: np.ndarray  # the scatter, less that of these rows


def _run_chains(
    mixture: Mixture, length: int, thin: int, rng: np.random.Generator, progress: bool | None
) -> list[list[Component]]:
    """So many of each chain."""
    chains, size = mixture.starts.shape
    positions, blocks = mixture.starts.reshape(-1, LANES, size).mT.copy(), range(chains // LANES)
    total, cost = (_WARMUP + length) * thin, LANES * mixture.nanoseconds
    span = int(np.clip(1e9 * _SECONDS_IN_CALL / cost, 2, 32))
    kept: list[list[Component]] = []
    with Progress(total, progress) as bar:
        for start in range(0, total, span):
            records = np.empty((len(blocks), min(span, total - start), size, LANES))
            arguments = new_key(rng), mixture.parameters, mixture.root, positions, records
            run_blocks(mixture.kernel, blocks, arguments, thread_count(None), cost * span)
            for sweep, record in enumerate(records.swapaxes(0, 1), start + 1):
                if sweep > _WARMUP * thin and sweep % thin == 0:
                    kept.append([each for block in record for each in mixture.components(block)])
            bar.advance(records.shape[1])
    return [list(chain) for chain in zip(*kept, strict=True)]


class WideSample(ChainDraws):
    """It holds the mixture's exact `mean`, the variance of each log variance, and draws of a few columns."""

    sampler = "Gibbs sampling"
    bags: Bags | None = None

    def __init__(
        self,
        mixture: Mixture,
        components: list[list[Component]],
        rng: np.random.Generator,
        progress: bool | None,
    ) -> None:
        self.units, self.tails, self.progress = mixture.units, mixture.tails, progress
        self.components = [each for chain in components for each in chain]
        self.count, self.problems, self.notes = _DRAWS_FOR_COMPONENT * len(self.components), [], []
        self.scatter, self._n, self._seed = mixture.scatter, mixture.n, rng.integers(2**63)
        d = len(self.units)
        # The columns with the strongest links are those that the chains could disagree about most.
        closeness = np.abs(standardise(self.scatter)[1] - np.eye(d))
        firsts = np.argsort(-closeness.max(1), kind="stable")[:: -(-2 * d // _MONITORED_COLUMNS)]
        chosen = np.union1d(firsts, closeness[firsts].argmax(1))
        total, dfs, corners, variances = np.zeros((d, d)), [], [], []
        with Progress(len(self.components), progress) as bar:
            for index in range(len(self.components)):
                df, scale = self._conditional(index)
                scale /= df - d - 1
                total += scale
                dfs.append(df - d)
                corners.append(scale[np.ix_(chosen, chosen)] * (df - d - 1))
                variances.append(diagonal(scale).copy())
                bar.advance(1)
        total /= 2 * len(self.components)
        self.mean = (total + total.T) * outer(self.units)
        self.spreads = np.log(variances).var(0) + np.mean(2 / np.array(dfs))
        corner = np.array(corners)
        block = InverseWishart(np.add(dfs, len(chosen)), (corner + corner.mT) / 2)
        roots = block.rvs(_DRAWS_FOR_COMPONENT, rng=rng, cholesky=True).swapaxes(0, 1)
        roots = roots.reshape(len(components), -1, *roots.shape[2:])
        self.monitor = ChainSample("", roots @ roots.mT, np.ones(len(chosen)), self.tails, diagonal(roots))

    @property
    def chains(self) -> np.ndarray:  # type: ignore[override]
        out = allocate((self.count, *self.mean.shape), "use mean, interval, rvs or expect")
        for chunk, (matrices, _) in zip(
            chunks(self.count, 1, _DRAWS_FOR_COMPONENT), self.blocks(), strict=True
        ):
            out[chunk] = matrices
        return out.reshape(*self.monitor.chains.shape[:2], *self.mean.shape)

    def _entry_chains(self) -> Iterator[np.ndarray]:
        rows, columns = np.triu_indices(len(self.units))
        for part in chunks(rows.size, self.count, _FLOATS_IN_PASS):
            values = np.concatenate([block[:, rows[part], columns[part]] for block, _ in self.blocks()])
            values /= self.units[rows[part]] * self.units[columns[part]]
            yield values.T.reshape(-1, *self.monitor.chains.shape[:2])

    def blocks(self) -> Iterator[Block]:
        with Progress(len(self.components), self.progress) as bar:
            for index in range(len(self.components)):
                yield self._draws(index), None
                bar.advance(1)

    def take(self, picks: np.ndarray) -> np.ndarray:
        indices, places = np.divmod(picks, _DRAWS_FOR_COMPONENT)
        out = np.empty((len(picks), *self.mean.shape))
        for index in np.unique(indices):
            out[indices == index] = self._draws(index)[places[indices == index]]
        return out

    def _conditional(self, index: int) -> tuple[float, np.ndarray]:
        component = self.components[index]
        if self.bags is None:
            scale = component.scale()
            scale += self.scatter
        else:
            rows, counts, changes, sizes, rest = self.bags
            scale = component.reweighed(rows, counts, changes[index]).scale()
            scale += rest
            scale += gram(rows * np.sqrt((counts + changes[index]).clip(0))[:, None])
            scale *= sizes[index]
        return component.df + self._n, scale

    def _draws(self, index: int) -> np.ndarray:
        df, scale = self._conditional(index)
        scale *= outer(self.units)  # only one triangle is read, so it need not be symmetric to the bit
        return unchecked(InverseWishart, df, scale).rvs(_DRAWS_FOR_COMPONENT, rng=[self._seed, index])


def mixed_sample(
    likelihood: Likelihood, prior: MixturePrior, rng: np.random.Generator, progress: bool | None
) -> WideSample:
    """Chains among graphs never agree closely, so only a wide gap between them is worth a longer run."""
    is_cheap = likelihood.dim <= _MOST_COLUMNS_FOR_LONG_RUN
    mixture, length = prior.mixture(likelihood, _CHAINS, rng), _KEPT if is_cheap else _KEPT // 2
    for thin in (2, 8) if is_cheap else (1, 3):
        sample = WideSample(mixture, _run_chains(mixture, length, thin, rng, progress), rng, progress)
        ess, _, rhat = (each.item() for each in sample.monitor.worst)
        if rhat <= _TOLERATED_RHAT:
            break
    if not rhat <= _QUIET_RHAT:
        sample.notes.append(disagreement(ess, rhat))
    return sample
