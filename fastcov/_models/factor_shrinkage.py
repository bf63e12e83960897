"""The default prior, and its constants. docs/default-prior.md defines it."""

import functools

import numpy as np

from .. import _checks as checks
from .._kernels.chains.factor_shrinkage import step
from .._kernels.chains.factor_shrinkage.model import Numbers, Parameters
from .._kernels.chains.factor_shrinkage.wide import wide_kernel
from .._likelihoods.degeneracy import refuse_constant_columns, require_proper_posterior, require_rows
from .._likelihoods.gaussian import Likelihood
from .._linalg import outer
from .base import ChainStep, Mixture, MixturePrior
from .factor_starts import first_positions, without_rounding_noise
from .factor_target import FactorTarget
from .target import Tails, Target

_TYPICAL_EXCESS = 0.4  # times d^2
_LARGEST_EXCESS = 3.6
_SIZE_SPREAD = 1.3
_FLOOR, _LOW_POWER = 0.03, 1.0
_LEAST_VARIANCE = 1e-4
_CUT, _HIGH_POWER = 2.0, 5.0
_SLAB = 0.25
_LINK_SHAPE = 0.3  # times d
_LINK_RATE = 1.25  # times d^2
_MOST_PARENTS = 10
_MOST_COLUMNS, _MOST_COLUMNS_WITH_DRAWS = 2000, 250


def refuse_width(d: int, has_draws: bool) -> None:
    """`has_draws` if the chains must draw the covariance itself, as they must where anything is hidden."""
    if d > (most := _MOST_COLUMNS_WITH_DRAWS if has_draws and d <= _MOST_COLUMNS else _MOST_COLUMNS):
        where = ' with missing cells, in a batch or under likelihood="student"' * (most < _MOST_COLUMNS)
        raise ValueError(
            f"the default prior takes at most {most:,} columns{where}, and the data have {d:,}. Choose fewer "
            "columns or, for complete rows, use empirical_bayes. If the table is on its side, transpose it"
        )


class FactorShrinkage(MixturePrior):
    """Shrinkage toward a few factors and a few strong links, where the data choose both and the strength.

    ``Sigma ~ InverseWishart(df, df T)``. In ``T``, a column may depend directly on a few others, and what is
    left follows a factor model. The `df`, the links and the loadings are integrated over, so their
    uncertainty reaches the intervals. It does not depend on units, and works with fewer rows than columns.

    Parameters
    ----------
    factors : int
        The most factors that the target may use, and never more than d / 2. Unneeded ones shrink away.
    """

    def __init__(self, factors: int = 8) -> None:
        self.factors = checks.count(factors, "factors", 0)

    def __repr__(self) -> str:
        return f"FactorShrinkage(factors={self.factors})"

    def target(self, likelihood: Likelihood) -> Target:
        raise TypeError("FactorShrinkage has no density in closed form to weigh by; use fit(data, prior)")

    def chain_step(
        self, likelihood: Likelihood, order: np.ndarray, chains: int, rng: np.random.Generator
    ) -> ChainStep:
        refuse_width(likelihood.dim, True)
        return self._step(likelihood, order, chains, rng)

    def _step(
        self, likelihood: Likelihood, order: np.ndarray, chains: int, rng: np.random.Generator
    ) -> ChainStep:
        d, n, method = likelihood.dim, likelihood.n, "the FactorShrinkage prior"
        require_rows(likelihood, 0, method, "use fit(data, InverseWishart(df, scale))")
        refuse_constant_columns(likelihood, method)
        require_proper_posterior(likelihood, d + 1, method)
        units, rows, count = likelihood.sample_sds(), likelihood.fewest_rows().clip(1), n[..., None, None]
        correlation = (likelihood.scatter / outer(units) / count)[..., order[:, None], order]
        correlation, ranks = without_rounding_noise(correlation)
        rank = min(self.factors, d // 2)
        # With as many parents as the rows have dimensions, any column would be fitted exactly.
        most = int(np.clip(np.where(ranks < d, ranks - 2, d - 1).min(), 0, _MOST_PARENTS))
        relay = _relay_rows(likelihood)
        numbers = Numbers(
            n=relay or n,
            rows=np.minimum(d, np.maximum(np.ceil(n), ranks)),
            most_parents=most,
            sweeps=2 if d <= 50 else 1,
            typical_excess=_TYPICAL_EXCESS * d * d,
            largest_excess=_LARGEST_EXCESS * d * d,
            size_spread=_SIZE_SPREAD,
            wall=np.where(ranks < d, n / 2 * _least_variance(correlation), 0.0),
            floor=_FLOOR,
            low_power=_LOW_POWER,
            # A few rows say so little that the prior must itself reach large variances and correlations.
            ceiling=(_CUT + 14 / rows**1.5) ** 2,
            high_power=_HIGH_POWER,
            slab=_SLAB,
            link_shape=0.5 + _LINK_SHAPE * d,
            link_rate=_LINK_RATE * d * d,
        )
        centres = np.append(-0.8 - np.arange(rank) / 4, -0.3) - np.log(d) / 2
        centres = centres + 2.2 / rows[..., None] * (np.arange(rank + 1) == rank)
        dfs = d + 1 + np.minimum(numbers.n, 2 * numbers.typical_excess)
        starts = first_positions(correlation, np.asarray(numbers.n), dfs, centres, most, chains, rng)
        if relay:
            starts = np.hstack([starts, np.tile(correlation.ravel(), (chains, 1))])
        return ChainStep(
            step,
            Parameters(np.stack(np.broadcast_arrays(*numbers), -1), centres),
            starts,
            units,
            Tails(rows + d + 1, np.where(rows < d, rows * (rows + 1) / 2, np.inf)),
            scatter=correlation * count,
            first_run=(500, 100, 1) if d <= 30 and not n.ndim else (252, 100, 1) if d <= 50 else (200, 50, 2),
            nanoseconds=numbers.sweeps * d * (300 + d * (15 + d / 4)),
            has_graphs=True,
        )

    def mixture(self, likelihood: Likelihood, chains: int, rng: np.random.Generator) -> Mixture:
        d, n = likelihood.dim, float(likelihood.n)
        first = self._step(likelihood, np.arange(d), chains, rng)
        assert first.scatter is not None
        (values, vectors), rows = np.linalg.eigh(first.scatter), int(Numbers(*first.parameters.numbers).rows)
        rank = first.parameters.size_centres.size - 1
        return Mixture(
            wide_kernel,
            Parameters._make(each[None] for each in first.parameters),
            first.starts,
            functools.partial(FactorTarget.of_block, d=d, rank=rank, unseen=max(0.0, d - n)),
            first.scatter,
            np.ascontiguousarray((vectors * np.sqrt(values.clip(0))).T[-rows:]),
            n,
            first.units,
            first.tails,
            first.nanoseconds * (rows / d) ** 1.5,
        )


def _least_variance(correlation: np.ndarray) -> np.ndarray:
    """That is left of a column, if the rows are too few for exact relations to have been set aside.

    Such a relation would take its variance to zero. The bound stays well below what the closest pair shows.
    """
    closest = np.square(np.triu(correlation, 1)).max((-2, -1))
    return np.clip((1 - closest) / 100, 0, _LEAST_VARIANCE)


def _relay_rows(likelihood: Likelihood) -> float:
    """The df of the relay that the kernel describes, if gaps leave some pair far fewer rows than n; or 0."""
    if not likelihood.incomplete:
        return 0.0
    rows = max(likelihood.dim**2 / 2 + 10, 2 * likelihood.incomplete.overlaps.min())
    return rows if likelihood.n > 2 * rows else 0.0
