"""All that a sampler needs from a prior."""

import abc
import copy
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from .. import _checks as checks
from .._kernels.base.blocks import BlockKernel
from .._kernels.chains import conditional
from .._likelihoods.gaussian import Likelihood, Statistics, likelihood_of
from .target import Tails, Target


class ChainStep(NamedTuple):
    """A step of the chain kernel, for some data. Arrays lead with the axes of the batch, and are in `units`.

    All but `units` have their columns in the order that was asked for.
    """

    kernel: ModuleType
    parameters: Any  # the kernel's `Parameters`
    starts: np.ndarray  # (chain, position)
    units: np.ndarray
    tails: Tails
    leapfrog_steps: int = 0
    acceptance: float = 0.8
    scatter: np.ndarray | None = None  # if not simply the likelihood's
    first_run: tuple[int, int, int] | None = None  # as `ChainRun.first_run`, if not the usual one
    has_exact_gradient: bool = True
    has_modes_apart: bool = False
    has_walls: bool = False
    has_graphs: bool = False  # among which chains move too slowly ever to agree closely
    nanoseconds: float = 0  # of a move of one chain, apart from any leapfrog steps


def usual_draws(likelihood: Likelihood) -> int:
    """For each chain of a first run; fewer where they would take much memory."""
    return 500 if likelihood.dim <= 30 and not likelihood.n.ndim else 252


class Component(Protocol):
    """An inverse-Wishart prior, as one draw of a prior's own parameters gives it."""

    @property
    def df(self) -> float: ...

    def scale(self) -> np.ndarray:
        """A new array."""

    def reweighed(self, rows: np.ndarray, counts: np.ndarray, changes: np.ndarray) -> "Component":
        """As it would be if the count of each of these centred rows gained its change."""


class Mixture(NamedTuple):
    """Chains of components, for one complete data set in `units`.

    The kernel takes a key, the parameters, the root, the positions, and room for them after each sweep.
    """

    kernel: BlockKernel
    parameters: Any
    starts: np.ndarray  # (chain, position)
    components: Callable[[np.ndarray], Sequence[Component]]  # from a block's (position, lane)
    scatter: np.ndarray
    root: np.ndarray  # of the scatter, with no more rows than it needs
    n: float
    units: np.ndarray
    tails: Tails
    nanoseconds: float  # of one chain's sweep


class Hierarchy(NamedTuple):
    """In `units`: Sigma | b ~ IW(df, scatter + diag b); b_k | Sigma = chi2(state_df) / (P_kk + offset_k)."""

    name: str
    df: np.ndarray
    state_df: float
    scatter: np.ndarray
    offsets: np.ndarray
    scales: np.ndarray  # the prior's, in the units of the data
    units: np.ndarray
    tails: Tails

    def starts(self, chains: int, rng: np.random.Generator) -> np.ndarray:
        """States (*batch, chain, d), far apart so that R-hat can show a failure to mix."""
        typical = self.state_df / (1 + self.offsets[..., None, :])
        return typical * np.exp(rng.uniform(-2, 2, (*self.df.shape, chains, self.offsets.shape[-1])))


class Prior(abc.ABC):
    """A prior is a `SteppedPrior` or a `DensityPrior`, so that chains can sample it."""

    is_normalised: ClassVar[bool] = True
    labels: list[str] | None = None  # of the columns, if its parameters came with any
    _is_size_loose = False

    @property
    def name(self) -> str:
        """For titles and messages."""
        return type(self).__name__

    def likelihood(self, statistics: Statistics) -> Likelihood:
        """With the mean integrated out."""
        checks.refuse_other_order(self.labels, statistics.names, "the prior")
        return likelihood_of(statistics)

    def for_weighted_rows(self) -> Self:
        """A copy for rows with hidden weights, which tell the covariance's overall size as n numbers would,
        and not n d. Whatever a prior takes from the data must then be neutral about that size."""
        prior = copy.copy(self)
        object.__setattr__(prior, "_is_size_loose", True)  # some priors are frozen
        return prior

    @abc.abstractmethod
    def target(self, likelihood: Likelihood) -> Target:
        """The posterior's density, for one data set."""

    def as_proposal(self, likelihood: Likelihood) -> Any:
        """An `InverseWishart`, or anything with ``rvs(size, dim=, rng=)``."""
        return self


class SteppedPrior(Prior):
    """A prior with a chain step of its own."""

    has_cheap_levels: ClassVar[bool] = False  # whether a level of monotone gaps adds little to its cost

    @abc.abstractmethod
    def chain_step(
        self, likelihood: Likelihood, order: np.ndarray, chains: int, rng: np.random.Generator
    ) -> ChainStep:
        """With starts for so many chains."""


class MixturePrior(SteppedPrior):
    """A mixture of inverse Wisharts, whose own parameters can be sampled without the covariance."""

    @abc.abstractmethod
    def mixture(self, likelihood: Likelihood, chains: int, rng: np.random.Generator) -> Mixture:
        """With starts for so many chains."""


class HierarchicalPrior(SteppedPrior):
    """An inverse Wishart whose diagonal scale has a conjugate prior of its own."""

    has_cheap_levels = True

    @abc.abstractmethod
    def hierarchy(self, likelihood: Likelihood) -> Hierarchy:
        """The posterior's two conditional distributions."""

    def chain_step(
        self, likelihood: Likelihood, order: np.ndarray, chains: int, rng: np.random.Generator
    ) -> ChainStep:
        model, scale = self.hierarchy(likelihood), np.zeros_like(likelihood.scatter)
        state_df, starts = np.full(likelihood.n.shape, model.state_df), model.starts(chains, rng)[..., order]
        parameters = conditional.Parameters(
            model.df - likelihood.n, scale, state_df, model.offsets[..., order]
        )
        return ChainStep(conditional, parameters, starts, model.units, model.tails)
