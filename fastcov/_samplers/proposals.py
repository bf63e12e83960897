"""Proposals for importance sampling: an inverse Wishart for each mode, adapted to the posterior."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from .. import _checks as checks
from .._linalg import half_dfs, inverse, outer
from .._models.target import Target
from .._runtime.seeds import Seed, generator
from ..distributions import InverseWishart
from ..distributions.base import unchecked
from .search import mirror_images, valley_depths

_FLOATS_IN_PILOT = 2**22
_MOST_TEMPERED_ROUNDS = 25
_LOSS = 0.3  # of df, over the root of the number of entries
_EVEN_SHARE = 0.2  # of the draws, which goes to the modes alike, in case a pilot misjudged them


class Mixture(NamedTuple):
    """Inverse Wisharts, and the probability of each."""

    components: list[InverseWishart]
    shares: np.ndarray

    @classmethod
    def of(cls, components: list[InverseWishart]) -> "Mixture":
        """In equal shares."""
        return cls(components, np.full(len(components), 1 / len(components)))

    def rvs(self, size: int | tuple[int, ...] | None = None, *, rng: Seed = None) -> np.ndarray:
        """Draws of shape (*size, d, d)."""
        rng, d = generator(rng), self.components[0].dim
        if len(self.components) == 1:
            return self.components[0].rvs(size, rng=rng)
        labels = rng.choice(len(self.shares), shape := checks.shape_of(size), p=self.shares)
        draws = np.empty((*shape, d, d))
        for label, component in enumerate(self.components):
            draws[labels == label] = component.rvs(np.sum(labels == label), rng=rng)
        return draws

    def in_units(self, units: np.ndarray) -> "Mixture":
        """Of the matrices divided by these on both sides."""
        scaled = [unchecked(InverseWishart, each.df, each.scale / outer(units)) for each in self.components]
        return self._replace(components=scaled)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        """The log density at matrices (..., d, d)."""
        return np.logaddexp.reduce(self.log_terms(x))

    def log_terms(self, x: np.ndarray) -> np.ndarray:
        """The log of each component's part in the density, on a new first axis."""
        pairs = zip(self.components, self.shares, strict=True)
        return np.array([component.logpdf(x) + math.log(share) for component, share in pairs])


def adapted(
    target: Target, fits: list[InverseWishart], has_walls: bool, rng: np.random.Generator
) -> tuple[Mixture, float]:
    """A proposal, and the share of its draws that a pilot run found effective.

    Each fit is improved by matching E[P] and E[log|P|] under its part of the weights (Cappé et al. 2008).
    """
    d, share, shares = fits[0].dim, 1.0, np.full(len(fits), 1 / len(fits))
    size = max(200, min(max(2000, 30 * d * d) * len(fits), _FLOATS_IN_PILOT // d**2))
    rounds = 4 if target.is_rough else 2 if target.power or target.prior else 0
    for _ in range(rounds):
        proposal = Mixture(list(map(_widened, fits)), shares)
        draws = proposal.rvs(size, rng=rng)
        log_weights = target.log_weights(proposal, draws)
        if log_weights.max() == -np.inf:
            return proposal, 0.0
        weights = scipy.special.softmax(log_weights)
        share = 1 / (weights**2).sum() / size
        if share > 0.85 or share * size < 2 * d * d + 10:  # too good, or too noisy, to improve
            break
        draws, weights = draws[weights > 1e-12], weights[weights > 1e-12]
        parts = weights * scipy.special.softmax(proposal.log_terms(draws), 0)
        precisions, log_dets = inverse(draws), np.linalg.slogdet(draws)[1]
        fits = [_matched(fit, part, precisions, log_dets) for fit, part in zip(fits, parts, strict=True)]
        shares = (1 - _EVEN_SHARE) * parts.sum(1) / parts.sum() + _EVEN_SHARE / len(fits)
    if not has_walls:
        # A poor fit has rarer and larger weights than a pilot meets. Many columns cannot afford the margin.
        loss = (_LOSS + min(0.6, 0.8 * (1 - share)) * min(1, 5 / d) ** 2) / math.sqrt(d * (d + 1) / 2)
        return Mixture([_widened(fit, min(loss, 0.5)) for fit in fits], shares), share
    # What the prior cuts off on one side narrows the fit on the other, where the tail is as long as ever.
    wide = [_widened(fit, 0.7) for fit in fits]
    return Mixture([*map(_widened, fits), *wide], np.outer([0.7, 0.3], shares).ravel()), share


def fitted_to_support(
    target: Target, fit: InverseWishart, anchor: np.ndarray | None, rng: np.random.Generator
) -> InverseWishart:
    """A regression cannot see where the prior is zero. Matching moments can, if the weights are tempered.

    It fits one piece of the support: that of the anchor, or else of the best of the first draws.
    """
    d, settled = fit.dim, 0
    size, needed = max(800, 40 * d * d), 4 * d * d + 20
    for _ in range(_MOST_TEMPERED_ROUNDS if size * d * d <= _FLOATS_IN_PILOT else 0):
        draws = (proposal := _widened(fit)).rvs(size, rng=rng)
        log_weights = target.log_weights(proposal, draws)
        draws, log_weights = draws[log_weights > -np.inf], log_weights[log_weights > -np.inf]
        if len(draws):
            anchor = draws[log_weights.argmax()] if anchor is None else anchor
            is_joined = valley_depths(target, draws, anchor, np.linspace(0, 1, 5)) < np.inf
            draws, log_weights = draws[is_joined], log_weights[is_joined]
        if len(draws) < needed:
            centre = draws[log_weights.argmax()] if len(draws) else fit.scale / fit.df
            fit = unchecked(InverseWishart, 2 * fit.df, 2 * fit.df * centre)
            continue
        for power in 0.6 ** np.arange(40):
            weights = scipy.special.softmax(power * log_weights)
            if (weights**2).sum() < 1 / max(0.7 * needed, len(draws) / 4):
                break
        fit = _matched(fit, weights, inverse(draws), np.linalg.slogdet(draws)[1])
        if (settled := settled + (power == 1)) == 3:
            break
    return fit


def _matched(
    fit: InverseWishart, weights: np.ndarray, precisions: np.ndarray, log_dets: np.ndarray
) -> InverseWishart:
    if not weights.sum() ** 2 > (2 * fit.dim**2 + 10) * (weights**2).sum():
        return fit
    weights = weights / weights.sum()
    precision = np.einsum("m,mij", weights, precisions)
    df = _df_with_spread(-np.linalg.slogdet(precision)[1] - weights @ log_dets, fit)
    return unchecked(InverseWishart, df, df * inverse(precision))


def _df_with_spread(spread: float, guess: InverseWishart) -> float:
    """The df of the Wishart whose E[log|P|] - log|E[P]| is `spread`, within a factor of 4 of the guess."""
    d = guess.dim

    def excess(df: float) -> float:
        return (scipy.special.digamma(half_dfs(df, d)) - math.log(df / 2)).sum() - spread

    smallest, largest = (d - 1 + (guess.df - d + 1) * factor for factor in (0.25, 4))
    if guess.df > 1e9 or excess(smallest) * excess(largest) >= 0:  # the spread is lost in rounding or noise
        return guess.df
    return scipy.optimize.brentq(excess, smallest, largest)


def _widened(guess: InverseWishart, loss: float | None = None) -> InverseWishart:
    """Heavier tails bound the weights. The default loss of df costs a twentieth of the ESS."""
    d = guess.dim
    df = d - 1 + (guess.df - d + 1) * (1 - (loss or _LOSS / math.sqrt(d * (d + 1) / 2)))
    return unchecked(InverseWishart, df, guess.scale * (df / guess.df))


def has_mirror_modes(target: Target, fit: Mixture, rng: np.random.Generator) -> bool:
    """Whether turning the signs of some columns leads to mass that the fit does not reach.

    That happens when the prior holds the variances so far above the data's that only correlations near
    +1 or -1 can explain them.
    """
    draws = fit.rvs(8, rng=rng)
    mirrored = mirror_images(draws, rng)
    with np.errstate(invalid="ignore"):
        gains = target.log_density(mirrored) - target.log_density(draws)
        surprises = gains - (fit.logpdf(mirrored) - fit.logpdf(draws))
    return bool((((gains > -10) & (gains < np.inf) & (surprises > 6)).mean(1) >= 0.5).any())
