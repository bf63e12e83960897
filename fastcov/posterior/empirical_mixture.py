"""What stays unknown once a prior is fitted to the data: a mixture over its strength and its target.

With T the target's correlations and R the rows', the correlations of a draw are those of
IW(k + n + d - 1, k T + n R). As k falls to 0, each pair of columns gets its own Jeffreys posterior. The
target's variances are not taken on trust, so each variance is its scatter over a chi-square on n.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy

from .._linalg import outer, per_matrix
from .._runtime.normals import standard_normal
from ..distributions import InverseWishart
from ..distributions.base import unchecked

_LOG_RANGE = -27.0, 9.0  # of k / n
_GRID_POINTS = 96
_NEGLIGIBLE = 12.0  # in log density
_QUANTILES = 64  # stand for a posterior of k
_RIDGE = 1e-14  # for each column, so that a scale that is singular to rounding has a factor


class Mixture(NamedTuple):
    """In units of the sample standard deviations. Arrays lead with the axes of the batch."""

    n: np.ndarray
    sample: np.ndarray
    target: np.ndarray  # the identity, if `average` stands for it
    strengths: np.ndarray  # equally likely values of k, on the last axis
    average: np.ndarray | None  # the rows' average correlation, if the target is fitted to it
    columns: int  # of the data
    extra_df: float

    def item(self, index: tuple[int, ...]) -> "Mixture":
        fields: list[Any] = [field[index] if isinstance(field, np.ndarray) else field for field in self]
        return Mixture(*fields)

    def pairs(self, correlations: np.ndarray) -> "Mixture":
        """A batch of one item's 2 x 2 blocks, at these sample correlations and a target of zero."""
        ones, eye = np.ones(correlations.size), np.eye(2)
        return self._replace(
            n=self.n * ones,
            sample=eye + per_matrix(correlations) * (1 - eye),
            target=eye,
            strengths=self.strengths * ones[:, None],
        )

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        d, (k, common, spreads) = self.sample.shape[-1], self._priors(count, rng)
        scale = per_matrix(k * (1 - common)) * self.target + per_matrix(self.n) * self.sample
        scale += per_matrix(k * common)
        scale[..., range(d), range(d)] *= 1 + _RIDGE * d
        matrices = unchecked(InverseWishart, k + self.n + self.extra_df + d - 1, scale).rvs(rng=rng)
        matrices *= outer(spreads)
        return matrices

    def rows(self, count: int, roots: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One from each of so many draws, as a multivariate t; `roots` are of the sample and the target."""
        k, common, spreads = self._priors(count, rng)
        of_sample, of_target = (
            np.moveaxis(np.moveaxis(standard_normal(spreads.shape, rng), 0, -2) @ root.mT, -2, 0)
            for root in roots
        )
        level, rest = of_target.mean(-1, keepdims=True), np.sqrt(k * (1 - common))[..., None]
        along = np.sqrt(k * (1 + (self.columns - 1) * common).clip(0))[..., None]
        normals = np.sqrt(self.n)[..., None] * of_sample + rest * (of_target - level) + along * level
        return normals * spreads / np.sqrt(rng.chisquare(k + self.n + self.extra_df))[..., None]

    def _priors(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each draw: k, the target's common correlation, and the factors that free the sds."""
        n, d = np.asarray(self.n), self.columns
        picks = rng.integers(self.strengths.shape[-1], size=(*n.shape, count))
        k = np.moveaxis(np.take_along_axis(self.strengths, picks, -1), -1, 0)
        common = np.zeros(k.shape)
        if self.average is not None:
            # The ratio of the two eigenvalues of a constant correlation has an exact F pivot.
            along = (1 + (d - 1) * self.average) * rng.chisquare(n * (d - 1), k.shape) / (d - 1)
            across = (1 - self.average) * rng.chisquare(n, k.shape)
            common = (along - across) / (along + (d - 1) * across)
            common[np.moveaxis(picks, -1, 0) >= _QUANTILES] = 0  # the farthest pair is judged against zero
        # A chi-square on k + n, times this beta, is one on n.
        shape = (*k.shape, self.sample.shape[-1])
        shares = rng.beta(n[..., None] / 2, (k[..., None] + self.extra_df) / 2, shape)
        return k, common, np.sqrt((n / (k + n))[..., None] / shares)


def mixture_of(
    n: np.ndarray, sample: np.ndarray, target: np.ndarray, *, is_average: bool, strength: float | None
) -> Mixture:
    """From the two correlation matrices. A given `strength` is the k of IW(k + d + 1, k T)."""
    d = sample.shape[-1]
    average = target[..., 0, 1] if is_average and d > 1 else None
    fixed = target if average is None else np.broadcast_to(np.eye(d), target.shape)
    if strength is not None or d == 1:
        return Mixture(n, sample, fixed, np.full((*n.shape, 1), strength or 1.0), average, d, 2.0)
    # The evidence of all columns finds the k that suits a typical entry of the precision. That k is far too
    # large for strong correlations, so half of the draws take the k that the farthest pair alone supports.
    whitener = np.linalg.inv(np.linalg.cholesky(target))
    spectra = np.linalg.eigvalsh(whitener @ sample @ whitener.mT), _farthest_pair(sample, fixed)
    strengths = np.concatenate([_strengths(n, values.clip(0)) for values in spectra], -1)
    return Mixture(n, sample, fixed, strengths, average, d, 0.0)


def _farthest_pair(sample: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The eigenvalues of T^-1 R, for the two columns whose correlation is farthest from T's in Fisher's z."""
    pairs = np.triu_indices(sample.shape[-1], 1)
    r, t = sample[..., *pairs], target[..., *pairs]
    farthest = (np.abs(r - t) / (1 - r * t)).argmax(-1, keepdims=True)
    r, t = (np.take_along_axis(values, farthest, -1) for values in (r, t))
    return np.concatenate([(1 + r) / (1 + t), (1 - r) / (1 - t)], -1)


def _strengths(n: np.ndarray, eigenvalues: np.ndarray) -> np.ndarray:
    """Evenly spaced quantiles of the posterior of k, from a grid that a coarser one places."""
    low, high = (np.full(n.shape, end) for end in _LOG_RANGE)
    n = n[..., None]
    for _ in range(2):
        logs = np.linspace(low, high, _GRID_POINTS, axis=-1)
        density = _log_posterior(n * np.exp(logs), n, eigenvalues)
        density -= density.max(-1, keepdims=True)
        matters, step = density > -_NEGLIGIBLE, (high - low) / (_GRID_POINTS - 1)
        low = np.where(matters, logs, np.inf).min(-1) - step
        high = np.where(matters, logs, -np.inf).max(-1) + step
    cumulative = np.exp(density).cumsum(-1)
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES * cumulative[..., -1:]
    places = sum(cumulative[..., [point]] < levels for point in range(_GRID_POINTS))
    return n * np.exp(np.take_along_axis(logs, np.asarray(places), -1))


def _log_posterior(k: np.ndarray, n: np.ndarray, eigenvalues: np.ndarray) -> np.ndarray:
    """Of log k, up to a constant, under IW(k + d - 1, k T) and a prior a^(-3/2) on a = k / (k + n)."""
    d = eigenvalues.shape[-1]
    # Laplace's method integrates out the target's d variances.
    total = d / 2 * np.log1p(n / (k + 1)) + np.log1p(n / k) / 2 - np.log1p(k / n) - n * d / 2 * np.log(k / n)
    for j in range(d):
        total -= scipy.special.betaln((k + j) / 2, n / 2)
        total -= (k + n + d - 1) / 2 * np.log1p(n * eigenvalues[..., [j]] / k)
    return total
