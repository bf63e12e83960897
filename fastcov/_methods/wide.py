"""`fit` for a wide table."""

import numpy as np

from .._likelihoods.gaussian import Likelihood
from .._likelihoods.order import order_of
from .._models.base import MixturePrior
from .._samplers.wide import mixed_sample
from .._samplers.wide_bagging import bag
from .._warnings import warn_caller
from ..posterior import TrendWarning, WidePosterior
from ..posterior.remarks import trend_remarks
from ..posterior.wide import RobustWidePosterior

MOST_STORED_COLUMNS = 100  # with more, complete rows give a `WidePosterior`


def wide_posterior(
    likelihood: Likelihood,
    prior: MixturePrior,
    is_robust: bool,
    rng: np.random.Generator,
    progress: bool | None,
) -> WidePosterior:
    observed, sample = likelihood.observed, mixed_sample(likelihood, prior, rng, progress)
    if not is_robust:
        return WidePosterior(observed, prior.name, sample)
    assert observed.sketch is not None
    order = order_of(sketch := observed.sketch.item(0), observed.ordered)
    bagged = bag(sample, sketch, order, observed.location, rng)
    for remark in trend_remarks(order, observed.names):
        warn_caller(remark, TrendWarning)
    return RobustWidePosterior(observed, prior.name, sample, [bagged], [order._replace(series=())])
