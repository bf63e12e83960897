"""The two ways to weigh draws toward a target: in the fused kernel, or a block at a time from any source."""

from typing import Any

import numpy as np

from .._integration.fused import FusedSampler, Source, Weighting
from .._integration.sampler import FLOATS_AT_A_TIME, Entries, Layout, Sampler
from .._linalg import log_det, outer, upper_root
from .._models.target import Target
from ..distributions import InverseWishart
from ..distributions.base import parameters_of
from .proposals import Mixture


def fused_sampler(
    target: Target, proposal: InverseWishart, entries: Entries, is_sobol: bool, key: np.ndarray
) -> FusedSampler:
    """The proposal is in the target's units."""
    own, terms = parameters_of(proposal), None
    prior, df, constant = target.prior, target.df, target.log_constant
    if prior is not None and (form := prior.separable_density(target.units)):
        prior, df, constant = None, df - 2 * form.power, constant + form.log_constant
        constant += 2 * form.power * np.log(target.units).sum()
        terms = np.column_stack([*form.terms, form.squared_units])
    inverse, gap = np.triu(np.linalg.inv(own.factor)), df - proposal.df
    constant = float(constant + own.log_normaliser - gap / 2 * log_det(own.factor))
    root = upper_root(target.scale) @ inverse
    weighting = Weighting(gap, root, inverse, target.power, target.offsets, constant, terms, prior)
    return FusedSampler(Source(proposal.df, own.factor * target.units), weighting, entries, is_sobol, key)


class BlockSampler(Sampler):
    """Independent draws from a mixture, or from a prior when the target is the likelihood alone."""

    def __init__(self, target: Target, source: Any, entries: Entries, key: np.ndarray) -> None:
        d, self._target, self._source = len(target.units), target, source
        layout = Layout(max(1, min(2**14, FLOATS_AT_A_TIME // d**2)))
        super().__init__(d, layout, entries, target.log_constant, key)

    def draws_of(self, blocks: range, draws: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
        parts = [self._block(block, count) for block, _, count in self.layout.describe(blocks, draws)]
        matrices, log_weights = map(np.concatenate, zip(*parts, strict=True)) if parts[1:] else parts[0]
        return matrices, log_weights

    def _block(self, block: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """A whole block is always drawn, so that a run's first draws do not depend on its length."""
        rng = np.random.default_rng([*self.key, block])
        size, unit = self.layout.block_size, outer(self._target.units)
        if isinstance(self._source, Mixture):
            matrices = self._source.rvs(size, rng=rng)[:count]
            log_weights = self._target.log_weights(self._source, matrices)
            with np.errstate(over="ignore"):
                return matrices * unit, log_weights
        with np.errstate(over="ignore"):
            matrices = self._source.rvs(size, dim=self.dim, rng=rng)[:count]
            scaled = matrices / unit
        return matrices, self._target.log_density(scaled)


class SobolMixtureSampler(Sampler):
    """Each component gives an equal part of every block, from Sobol points of its own."""

    def __init__(self, target: Target, source: Mixture, entries: Entries, key: np.ndarray) -> None:
        self._target, self._components = target, source.components
        sources = (Source(each.df, parameters_of(each).factor) for each in source.components)
        self._parts = [FusedSampler(source, None, entries, True, key) for source in sources]
        size, sequences = self._parts[0].layout
        layout = Layout(size * len(self._parts), sequences)
        super().__init__(len(target.units), layout, entries, target.log_constant, key)

    def draws_of(self, blocks: range, draws: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
        matrices, log_weights = [np.empty((0, self.dim, self.dim))], [np.empty(0)]
        for block, (_, first, count) in zip(blocks, self.layout.describe(blocks, draws), strict=True):
            counts = Layout(1, len(self._parts)).lengths(count)
            mixture = Mixture(self._components[:count], counts[:count] / max(1, count))
            for k, part in enumerate(self._parts[:count]):
                length = (first // len(self._parts) + counts[k]) * self.layout.sequences
                part = part.of(part.values, self.key + np.uint64(k))
                own, log_ratios = part.draws_of(range(block, block + 1), length, 1)
                log_weights.append(log_ratios + self._target.log_weights(mixture, own))
                with np.errstate(over="ignore"):
                    matrices.append(own * outer(self._target.units))
        return np.concatenate(matrices), np.concatenate(log_weights)
