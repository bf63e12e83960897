"""Matrices spread over scales and signs, from which to look for a prior's support and a posterior's modes."""

import numpy as np

from .._linalg import outer, standardise
from .._models.target import Target
from ..distributions import Wishart
from ..distributions.base import unchecked

_SCALES = 2.0 ** np.concatenate([np.arange(-24, -6, 2), np.arange(-6, 6, 0.5), np.arange(6, 25, 2)])
_PATH = np.array([0, 0.03, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.97, 1])
_FLOATS_IN_SHAPES = 2**15
_PRIOR_DRAWS = 500


def heights(target: Target, matrices: np.ndarray) -> np.ndarray:
    """The log density in the measure that no change of scale alters, at any stack of matrices.

    It is -inf where the prior fails, which it may well do far from the data.
    """
    d = matrices.shape[-1]
    stack = matrices.reshape(-1, d, d)
    try:
        with np.errstate(all="ignore"):
            values = target.log_density(stack) + (d + 1) / 2 * np.linalg.slogdet(stack)[1]
    except ValueError:
        halves = np.array_split(stack, 2) if len(stack) > 1 else []
        values = np.concatenate([heights(target, half) for half in halves] or [np.array([-np.inf])])
    return np.where(values < np.inf, values, -np.inf).reshape(matrices.shape[:-2])


def candidates(target: Target, centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The peaks along many lines through zero and through the centre, and the prior's own best draws."""
    d = len(centre)
    shapes = _shapes(target, centre, rng)
    peaks = [_peaks(target, group[:, None] * _SCALES[:, None, None]) for group in _groups(shapes)]
    for columns in _groups(np.eye(d)[rng.permutation(d)[: len(shapes)]]):
        peaks.append(_peaks(target, centre * outer(_SCALES[:, None] ** (columns[:, None] / 2))))
    if target.prior and target.prior.has_rvs:
        draws = target.prior.rvs(_PRIOR_DRAWS, dim=d, rng=rng) / outer(target.units)
        peaks.append(draws[np.argsort(-heights(target, draws))[: _PRIOR_DRAWS // 5]])
    return np.concatenate(peaks)


def mirror_images(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With the sign of each column turned, and then those of some random sets."""
    d = matrix.shape[-1]
    signs = np.concatenate([1 - 2 * np.eye(d), rng.choice([-1, 1], (8, d))])
    return matrix * np.expand_dims(outer(signs), tuple(range(1, matrix.ndim - 1)))


def valley_depths(
    target: Target, starts: np.ndarray, end: np.ndarray, path: np.ndarray = _PATH
) -> np.ndarray:
    """How far the density dips on the way from each start."""
    values = _profiles(target, starts, end, path)
    rims = np.minimum(np.maximum.accumulate(values, 1), np.maximum.accumulate(values[:, ::-1], 1)[:, ::-1])
    return np.subtract(rims, values, out=np.zeros_like(rims), where=rims > values).max(1)


def sags(target: Target, starts: np.ndarray, end: np.ndarray) -> np.ndarray:
    """How far the log density falls below a chord on the way, as where one mode takes over from another."""
    values = _profiles(target, starts, end, _PATH)
    share = (_PATH[1:-1] - _PATH[:-2]) / (_PATH[2:] - _PATH[:-2])
    with np.errstate(invalid="ignore"):
        return np.nan_to_num((1 - share) * values[:, :-2] + share * values[:, 2:] - values[:, 1:-1]).max(1)


def _profiles(target: Target, starts: np.ndarray, end: np.ndarray, path: np.ndarray) -> np.ndarray:
    """The heights along paths that are straight in log sds and correlations."""
    (sds, correlations), (its_sds, its_correlation) = standardise(starts), standardise(end)
    values, path = np.empty((len(starts), len(path))), path[:, None]
    for chunk in np.array_split(np.arange(len(starts)), 1 + starts.size // 2**16):
        between = (1 - path[..., None]) * correlations[chunk, None] + path[..., None] * its_correlation
        values[chunk] = heights(target, between * outer(sds[chunk, None] ** (1 - path) * its_sds**path))
    return values


def _groups(items: np.ndarray) -> list[np.ndarray]:
    """That fit in memory at every scale."""
    return np.array_split(items, min(len(items), 1 + len(items) * items.shape[-1] ** 2 // 2**12))


def _shapes(target: Target, centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A prior knows the units of the data, not their spreads, so each shape comes in both."""
    d, count = len(centre), np.clip(_FLOATS_IN_SHAPES // centre.size, 4, 16 if len(centre) > 4 else 40)
    rhos = [0, 0.3, 0.6, 0.8, 0.95, *np.array([-0.6, -0.8, -0.95]) / max(1, d - 1)]
    random = standardise(unchecked(Wishart, d + 1, np.eye(d)).rvs(2 * count, rng=rng))[1]
    ramps = np.exp(np.outer([-0.5, -0.05, 0.05, 0.5], np.linspace(-1, 1, d)))
    plain = np.concatenate(
        [
            [rho + (1 - rho) * np.eye(d) for rho in rhos],
            random[:count],
            random[count:] * outer(rng.lognormal(size=(count, d))),
            (0.7 * np.eye(d) + 0.3) * outer(ramps),
        ]
    )
    in_data_units = plain / outer(target.units / np.exp(np.log(target.units).mean()))
    return np.concatenate([[centre], plain, in_data_units])


def _peaks(target: Target, lines: np.ndarray) -> np.ndarray:
    """The matrices, of an array (line, step, d, d), that stand above their neighbours."""
    values = np.pad(heights(target, lines), [(0, 0), (1, 1)], constant_values=-np.inf)
    return lines[(values[:, 1:-1] > values[:, :-2]) & (values[:, 1:-1] >= values[:, 2:])]


def feasible_start(target: Target, centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The best matrix of a wide search."""
    d, found = len(centre), candidates(target, centre, rng)
    for spread in 0.1, 1.0, 0.3, 3.0:  # a narrow support, such as variances in some order, takes more tries
        if (heights(target, found) > -np.inf).any():
            break
        count = 2**19 // d**2 // 4 + 1
        random = standardise(unchecked(Wishart, d + 1, np.eye(d)).rvs(count, rng=rng))[1]
        shares, sds = rng.random((count, 1, 1)), rng.lognormal(0, spread, (count, d))
        found = (shares * random + (1 - shares) * np.eye(d)) * outer(sds * target.units.mean() / target.units)
    if (values := heights(target, found)).max(initial=-np.inf) == -np.inf:
        raise ValueError(
            "the prior is zero at every matrix tried; check its logpdf, or give CustomPrior an rvs"
        )
    return found[values.argmax()]
