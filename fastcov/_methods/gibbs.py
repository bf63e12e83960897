"""The Gibbs sampler for the hierarchical prior of Huang and Wand."""

from .. import _checks as checks
from .._data.scatter import Data
from .._likelihoods.gaussian import summarise
from .._models.base import HierarchicalPrior
from .._models.huang_wand import HuangWand
from .._runtime.seeds import Seed, generator
from .._runtime.workers import honours_workers
from .._samplers.chains import ChainRun
from .._samplers.gibbs import run_gibbs
from ..posterior import ChainPosterior, GibbsPosterior
from .common import as_prior, warned


@honours_workers
def gibbs(
    data: Data,
    prior: HuangWand | None = None,
    *,
    draws: int = 1000,
    warmup: int | None = None,
    chains: int = 4,
    thin: int = 1,
    assume_centered: bool = False,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> ChainPosterior:
    """Sample the posterior under the Huang-Wand prior. It takes missing cells, and fewer rows than columns.

    Parameters
    ----------
    prior : HuangWand, optional
        By default ``HuangWand()``, whose scales come from the data.
    draws : int
        The draws to keep from each chain; at least 4. They take ``8 chains draws d^2`` bytes.
    warmup : int, optional
        The sweeps to discard first; by default 200 times `thin`.
    chains : int
        The number of chains. With missing cells it is rounded up to a multiple of 8.
    thin : int
        Keep one sweep in so many, to run longer in the same memory. The others are kept only as a
        summary: ``mean()`` and ``mcse`` rest on every sweep.
    data, assume_centered, rng, workers, progress
        See `fastcov`.

    Returns
    -------
    ChainPosterior
        With an `UnreliableRunWarning` if it has not mixed. `fit` lengthens the run by itself instead.

    Raises
    ------
    ValueError
        If constant or collinear columns leave no posterior.
    """
    if not isinstance(model := as_prior(HuangWand() if prior is None else prior), HierarchicalPrior):
        raise TypeError(f"gibbs needs a HuangWand prior; for {model.name} use fit(data, prior)")
    draws, chains = checks.count(draws, "draws", 4), checks.count(chains, "chains", 1)
    thin, rng = checks.count(thin, "thin", 1), generator(rng)
    warmup = 200 * thin if warmup is None else checks.count(warmup, "warmup", 0)
    likelihood = model.likelihood(summarise(data, assume_centered))
    if likelihood.incomplete:
        sample = ChainRun(likelihood, model, chains, rng, progress).restart(draws, warmup, thin)
        return warned(ChainPosterior(likelihood.observed, model.name, sample))
    hierarchy = model.hierarchy(likelihood)
    sample = run_gibbs(hierarchy, chains, draws, warmup, thin, rng, progress)
    return warned(GibbsPosterior(likelihood.observed, hierarchy.name, sample))
