"""From a Gaussian posterior to one that holds for the rows as they are."""

import numpy as np

from .._likelihoods.gaussian import Observed
from .._likelihoods.order import order_of
from .._linalg import diagonal
from .._models.target import Tails
from .._samplers.bagging import widen
from .._samplers.chain_sample import ChainSample, IndependentSample
from .._warnings import warn_caller
from ..posterior import Posterior, RobustPosterior, TrendWarning
from ..posterior.remarks import for_batch, trend_remarks


def draws_of(posterior: Posterior, sampler: str, tails: Tails, rng: np.random.Generator) -> ChainSample:
    """For a posterior that keeps no chains."""
    draws = posterior.rvs((16, 500 if posterior.dim <= 30 and not posterior.batch_shape else 250), rng=rng)
    units = np.sqrt(np.median(diagonal(draws[0]), 0))
    return IndependentSample(
        sampler, np.ascontiguousarray(np.moveaxis(draws, (0, 1), (-4, -3))), units, tails
    )


def robust_posterior(
    observed: Observed, prior_name: str, sample: ChainSample, rng: np.random.Generator
) -> RobustPosterior:
    """The sample's draws are changed in place."""
    assert observed.sketch is not None
    d, _ = sample.units.shape[-1], sample.convergence  # judged now, and kept
    draws, locations = sample.chains.reshape(-1, sample.count, d, d), observed.location.reshape(-1, d)
    if sample.means is not None and observed.terms == 1:
        locations = sample.means[..., 0, :].mean((0, 1))[None]
    bagged, orders = [], []
    for item, (matrices, location) in enumerate(zip(draws, locations, strict=True)):
        order = order_of(sketch := observed.sketch.item(item), observed.ordered)
        bagged.append(widen(matrices, sketch, order, location, observed.is_mean_known, rng))
        orders.append(order._replace(series=()))
    for remark in for_batch([trend_remarks(order, observed.names) for order in orders], observed):
        warn_caller(remark, TrendWarning)
    return RobustPosterior(observed, prior_name, sample, bagged, orders)
