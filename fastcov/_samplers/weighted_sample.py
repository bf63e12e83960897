"""A run of importance sampling, which keeps sums and makes its draws again from their seed."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._integration.accumulation import WeightedSums
from .._integration.sampler import Entries, Sampler
from .._runtime.seeds import generator
from .diagnostics import pareto_k, pareto_tail_size
from .draws import StoredDraws
from .proposals import Mixture

_FLOATS_IN_SAMPLE = 2**23
_SMALLEST_SAMPLE = 4000
_NEGLIGIBLE_WEIGHT = 1e-9  # of the mean weight


class WeightedSample:
    def __init__(
        self,
        sampler: Sampler,
        entries: Entries,
        source: Any,
        sums: WeightedSums,
        largest_log_weights: np.ndarray,
    ) -> None:
        self.sampler, self.entries, self._source, self.sums = sampler, entries, source, sums
        self.pareto_k = pareto_k(np.sort(largest_log_weights)[-pareto_tail_size(sums.draws) :])
        self.capacity = max(_SMALLEST_SAMPLE, _FLOATS_IN_SAMPLE // sampler.dim**2)
        self.problems: list[str] = []

    def proposal(self) -> Any:
        """In the units of the data."""
        if not isinstance(self._source, Mixture):
            return self._source
        mixture = self._source.in_units(1 / self.entries.units)
        return mixture if mixture.components[1:] else mixture.components[0]

    def blocks(
        self, count: int | None = None, floor: float = _NEGLIGIBLE_WEIGHT
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The draws, or the first, in the data's units, with weights of mean 1 thinned by rejection control.

        A weight w below the floor is raised to it with probability w / floor and else dropped, without bias.
        """
        rng = generator(0)  # so that a posterior gives the same answers every time
        for draws, log_weights in self.sampler.replay(count or self.sums.draws):
            weights = np.exp(log_weights - self.sums.log_mean_weight)
            if (is_kept := rng.random(weights.size) * floor < weights).any():
                yield draws[is_kept], weights[is_kept].clip(floor)

    @functools.cached_property
    def stored(self) -> StoredDraws:
        """About `capacity` of them. Draws beyond those worth so many independent ones would add little."""
        count = min(self.sums.draws, math.ceil(self.capacity * self.sums.draws / self.sums.ess))
        floor = count / self.capacity if count > self.capacity else _NEGLIGIBLE_WEIGHT
        draws, weights = map(np.concatenate, zip(*self.blocks(count, floor), strict=True))
        return StoredDraws(draws, weights / weights.sum())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "stored"}
