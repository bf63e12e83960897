"""One entry point that picks the method."""

import math

from .._runtime.seeds import Seed, generator
from .._runtime.threads import thread_count
from ..posterior import Posterior
from ..posterior.chain import SMALLEST_ESS
from ..priors import HuangWand, Prior
from ..scatter import Data
from .conjugate import conjugate
from .gibbs import run_chains
from .likelihood import likelihood_of

_DRAWS, _CHAINS = 1000, 4
_MOST_THINNING = 1000


def fit(
    data: Data,
    prior: Prior | None = None,
    *,
    assume_centered: bool = False,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Posterior:
    """The posterior of the covariance matrix, by the method that suits the prior.

    A conjugate prior gives an `ExactPosterior`. `HuangWand` gives a `ChainPosterior` of 4,000 draws, from
    chains that are lengthened until they pass their diagnostics.

    Parameters
    ----------
    data : array_like of shape (n, d) or (k, n, d), DataFrame or Scatter
    prior : optional
        By default ``HuangWand()``, which does not depend on units and works with fewer rows than columns.
    assume_centered : bool
        Whether the mean is known to be zero.
    rng, workers, progress
        As for `gibbs`.
    """
    prior, rng = HuangWand() if prior is None else prior, generator(rng)
    thread_count(workers)  # a bad value is an error whichever method runs
    if not isinstance(prior, HuangWand):
        return conjugate(data, prior, assume_centered=assume_centered)
    likelihood, thin = likelihood_of(data, assume_centered), 1
    while True:
        posterior = run_chains(likelihood, prior, _DRAWS, None, _CHAINS, thin, rng, workers, progress)
        if not posterior.problems:
            return posterior
        if thin == _MOST_THINNING:
            raise RuntimeError(f"fit gave up after {thin * _DRAWS:,} sweeps a chain. {posterior.problems[0]}")
        shortfall = max(1.0, SMALLEST_ESS / posterior._state_ess.min())
        thin = min(_MOST_THINNING, math.ceil(2.5 * shortfall * thin))
        del posterior  # its draws may fill most of the memory
