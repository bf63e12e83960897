"""The maximum of the likelihood of incomplete rows, and the tables that have none."""

import contextlib

import numpy as np

from .. import _checks as checks
from .._data.incomplete import Incomplete
from .._linalg import outer
from .em import EM, Estimate, Progress

_MOST_STEPS = 1000
_ENOUGH_FOR_ONE_MAXIMUM = 30  # rows that have both columns of a pair


def maximum_by_em(data: Incomplete) -> np.ndarray:
    _refuse_unfixed(data)
    em = EM(data, 0)
    best = _maximum(em, em.start())
    # A few shared rows can leave a maximum on each side of what the other rows suggest.
    if em.slowness > 1.5 and data.overlaps.min() < _ENOUGH_FOR_ONE_MAXIMUM:
        for signs in _sign_patterns(data.dim):
            with contextlib.suppress(ValueError):
                best = max(best, _maximum(em, em.start(signs, 0.9)), key=lambda end: end.log_likelihood)
    return em.in_order(best.estimate)[1] * outer(data.units)


def _sign_patterns(d: int) -> np.ndarray:
    """So that every pair of columns starts once with each sign."""
    return 1 - 2 * (np.arange(d) >> np.arange((d - 1).bit_length() + 1)[:, None] & 1)


def _refuse_unfixed(data: Incomplete) -> None:
    if (is_constant := data.sds == 0).any():
        raise ValueError(f"column {data.label(is_constant.argmax())} of the data is constant; drop it")
    overlaps = np.where(np.eye(data.dim), np.inf, data.overlaps)
    correlations = np.where(np.eye(data.dim), 0, data.pair_correlations())
    is_nested = overlaps == np.minimum.outer(data.counts, data.counts)
    for is_unfixed, message in (
        (overlaps == 0, "no row has both columns {}, so the data do not fix their covariance"),
        (
            (overlaps <= 2 - data.is_mean_known) | (np.abs(correlations) > 1 - 1e-13),
            "a line passes through the rows that have both columns {} ({:,.0f} in all), so the likelihood "
            "has no maximum: it grows toward a singular matrix",
        ),
        (
            np.isnan(correlations) & is_nested,
            "one of columns {} is constant wherever the other has a value, so the data do not fix their "
            "covariance",
        ),
    ):
        if is_unfixed.any():
            pair = checks.first_index(is_unfixed)
            cause = message.format(" and ".join(map(data.label, pair)), overlaps[pair])
            raise ValueError(f"{cause}. Use fit(data), or drop one of the two")


def _maximum(em: EM, start: Estimate) -> Progress:
    with contextlib.suppress(np.linalg.LinAlgError):
        for step, progress in enumerate(em.climb(start)):
            lowest, highest = np.linalg.eigvalsh(progress.estimate.covariance)[[0, -1]]
            if lowest < 1e-12 * highest:
                break
            if progress.distance < 1e-10 or progress.change < min(1e-4, 1e-13 * highest / lowest):
                return progress
            if step == _MOST_STEPS:
                raise ValueError(
                    f"EM did not converge in {_MOST_STEPS:,} accelerated steps, as too much is missing "
                    "or the best matrix is singular. Use fit(data)"
                )
    raise ValueError(
        "the likelihood of these incomplete rows has no maximum, as it grows toward a singular matrix: the "
        "complete rows are too few or their columns are collinear. Use fit(data)"
    )
