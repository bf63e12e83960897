"""Fitting simple forms to any posterior, by regressing log weights (Salimans and Knowles 2013).

It needs no weights that are even roughly equal, so it works from far away and for many columns.
"""

from typing import NamedTuple

import numpy as np

from .._kernels.weights.separable import Terms
from .._linalg import diagonal, outer, standardise
from .._models.target import Target
from ..distributions import InverseWishart, Wishart
from ..distributions.base import parameters_of, unchecked
from .search import feasible_start

RUNAWAY = "the posterior runs off toward zero or infinity, so under this prior it seems to be improper"

_MOST_STEPS = 200
_MOST_RETREATS = 6
_FULL_STEPS = 3  # they are Newton's, so after these mostly noise is left
_MOST_FLOATS = 2**24


class _Step(NamedTuple):
    """What to add to the log density of the inverse Wishart that was sampled."""

    df: float
    scale: np.ndarray  # whitened by the old scale
    of_log_sds: np.ndarray  # the coefficients of log s, then of log(s)^2
    detail: float  # the variance of the log weights that more draws could remove


def fit_by_regression(
    target: Target, rng: np.random.Generator, start: InverseWishart | None = None, *, is_coarse: bool = False
) -> InverseWishart:
    d = len(target.scale)
    guess = previous = start or _start(target, rng)
    size, full_steps, retreats = max(400, 6 * d), 0, 0
    for _ in range(_MOST_STEPS):
        step = _regress(target, guess, size, False, rng)
        if step is None:  # beyond the edge of the prior's support, so come half of the way back
            if guess is previous or (retreats := retreats + 1) > _MOST_RETREATS:
                return previous
            guess = unchecked(
                InverseWishart, (guess.df + previous.df) / 2, (guess.scale + previous.scale) / 2
            )
            continue
        # Neither the df above its limit nor the scale in any direction may more than halve or triple.
        changes = np.append(np.linalg.eigvalsh(step.scale), step.df / (guess.df - d + 1))
        damping = 1 / max(1, -2 * changes.min(), changes.max() / 2)
        df, root = guess.df + damping * step.df, parameters_of(guess).factor
        scale = root.T @ (np.eye(d) + damping * step.scale) @ root * max(1, (d + 1) / df)
        previous, guess = guess, unchecked(InverseWishart, max(df, d + 1), (scale + scale.T) / 2)
        if np.linalg.eigvalsh(standardise(guess.scale)[1])[0] < 1e-14:
            break
        full_steps += damping > 0.7
        # Chains with no gradient have only this fit to steer by, so it is worth the last details.
        if target.is_rough and not is_coarse and step.detail > 1 and full_steps < 4 * _FULL_STEPS:
            size = max(size, min(d * d, _MOST_FLOATS // d**2)) if full_steps else size
        elif full_steps >= _FULL_STEPS or np.abs(changes).max() < 0.05:
            return guess
    raise ValueError(RUNAWAY)


def stand_in(
    target: Target, fit: InverseWishart, rng: np.random.Generator
) -> tuple[float, np.ndarray, Terms]:
    """The prior near the posterior, as |Sigma|^power exp(-tr(added P) / 2) times a log-normal in each sd."""
    d = fit.dim
    step = _regress(target, fit, max(1000, 20 * d), True, rng)
    step = step or _Step(0, np.zeros((d, d)), np.zeros(2 * d), 0)
    added = fit.scale + parameters_of(fit).factor.T @ step.scale @ parameters_of(fit).factor - target.scale
    return (
        (target.df - fit.df - step.df) / 2,
        added,
        Terms(power=step.of_log_sds[:d], log_square=-step.of_log_sds[d:]),
    )


def _regress(
    target: Target, guess: InverseWishart, size: int, with_sds: bool, rng: np.random.Generator
) -> _Step | None:
    """None if the prior is zero at most of the draws.

    A few natural directions of the precision get least squares. The rest of it gets its share of what is
    left, shrunk by how much of that share is noise (James and Stein).
    """
    d, whitener = guess.dim, np.linalg.inv(parameters_of(guess).factor)
    roots = unchecked(Wishart, guess.df, np.eye(d)).rvs(size, rng=rng, cholesky=True)
    factors = np.linalg.inv(roots) @ parameters_of(guess).factor
    log_weights = target.log_weights(guess, draws := factors.mT @ factors)
    is_inside = log_weights > -np.inf
    if (count := is_inside.sum()) < max(size / (20 if with_sds else 4), 2 * (d + 3) * (3 if with_sds else 1)):
        return None
    roots, log_sds = roots[is_inside], np.log(diagonal(draws)[is_inside]) / 2
    precisions = (roots @ roots.mT).reshape(count, -1)
    directions = np.array([np.eye(d), whitener.T @ target.scale @ whitener, *outer(whitener)])
    columns = [np.log(diagonal(roots)).sum(1), precisions @ directions.reshape(d + 2, -1).T / -2]
    features = np.column_stack(columns + [log_sds, log_sds**2] * with_sds)
    features -= features.mean(0)
    spreads, residuals = features.std(0) + 1e-300, log_weights[is_inside] - log_weights[is_inside].mean()
    coefficients = np.linalg.lstsq(features / spreads, residuals, rcond=1e-7)[0] / spreads
    residuals -= features @ coefficients
    rest = -(residuals @ precisions).reshape(d, d) / (count * guess.df)
    noise = residuals.var() * d * (d + 1) / (count * guess.df)
    signal = (rest**2).sum() - noise
    signal = signal if signal > 4 * noise / d else 0.0  # twice the standard error of the noise
    scale = np.tensordot(coefficients[1 : d + 3], directions, 1) + rest * signal / (signal + noise + 1e-300)
    return _Step(coefficients[0], scale, coefficients[d + 3 :], signal * guess.df / 2)


def _start(target: Target, rng: np.random.Generator) -> InverseWishart:
    """Near the sample covariance or, if the prior is zero there, at the best of a wide search."""
    d, n = len(target.scale), target.df + len(target.scale) + 1
    ridge = np.clip(np.linalg.eigvalsh(target.scale)[0], 1e-9, 1.0) if n > 2 * d else 1.0
    guess = unchecked(InverseWishart, n + d + 1, target.scale + (d + 1) * ridge * np.eye(d))
    if (target.log_density(guess.rvs(32, rng=rng)) > -np.inf).mean() > 0.25:
        return guess
    return unchecked(InverseWishart, guess.df, guess.df * feasible_start(target, guess.scale / guess.df, rng))
