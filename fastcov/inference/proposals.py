"""Fitting an inverse Wishart to a posterior, as a proposal and as the chains' coordinates."""

import math

import numpy as np
import scipy

from .._linalg import diagonal, diagonal_matrix, half_dfs, inverse, outer
from ..distributions import InverseWishart
from .regression import fit_by_regression
from .targets import Target

_MEAN_FIELD_STEPS = 20
_MATCHING_ROUNDS = 2
_FLOATS_IN_PILOT = 2**22


def approximation(target: Target, rng: np.random.Generator) -> InverseWishart:
    """The posterior itself under a conjugate prior, and otherwise a variational fit to it."""
    if target.prior is not None:
        return fit_by_regression(target, rng)
    state = 2 * target.power / (1 + target.offsets)
    for _ in range(_MEAN_FIELD_STEPS if target.power else 0):
        precision = target.df * diagonal(inverse(target.scale + diagonal_matrix(state)))
        state = 2 * target.power / (precision + target.offsets)
    return InverseWishart._unchecked(target.df, target.scale + diagonal_matrix(state))


def adapted(target: Target, guess: InverseWishart, rng: np.random.Generator) -> tuple[InverseWishart, float]:
    """A proposal, and the share of its draws that a pilot run found effective.

    The guess is improved by matching E[P] and E[log|P|] under the weights.
    """
    d, share = guess.dim, 1.0
    size = min(max(2000, 30 * d * d), _FLOATS_IN_PILOT // d**2)
    for _ in range(_MATCHING_ROUNDS if target.power or target.prior else 0):
        proposal = _widened(guess)
        draws = proposal.rvs(max(size, 200), rng=rng)
        log_weights = target.log_weights(proposal, draws)
        if log_weights.max() == -np.inf:
            return proposal, 0.0
        weights = scipy.special.softmax(log_weights)
        share = 1 / (weights**2).sum() / len(draws)
        if share > 0.85 or share * len(draws) < 2 * d * d + 10:  # too good, or too noisy, to improve
            break
        draws, weights = draws[weights > 1e-12], weights[weights > 1e-12]
        precision = np.einsum("m,mij", weights, inverse(draws))
        df = _df_with_spread(-np.linalg.slogdet(precision)[1] - weights @ np.linalg.slogdet(draws)[1], guess)
        guess = InverseWishart._unchecked(df, df * inverse(precision))
    return _widened(guess), share


def _df_with_spread(spread: float, guess: InverseWishart) -> float:
    """The df of the Wishart whose E[log|P|] - log|E[P]| is `spread`, within a factor of 4 of the guess."""
    d = guess.dim

    def excess(df: float) -> float:
        return (scipy.special.digamma(half_dfs(df, d)) - math.log(df / 2)).sum() - spread

    smallest, largest = (d - 1 + (guess.df - d + 1) * factor for factor in (0.25, 4))
    if guess.df > 1e9 or excess(smallest) * excess(largest) >= 0:  # the spread is lost in rounding or noise
        return guess.df
    return scipy.optimize.brentq(excess, smallest, largest)


def _widened(guess: InverseWishart) -> InverseWishart:
    """Heavier tails bound the weights. This much costs about a twentieth of the effective sample size."""
    d = guess.dim
    df = d - 1 + (guess.df - d + 1) * (1 - 0.3 / math.sqrt(d * (d + 1) / 2))
    return InverseWishart._unchecked(df, guess.scale * (df / guess.df))


def has_mirror_modes(target: Target, fit: InverseWishart, rng: np.random.Generator) -> bool:
    """Whether turning the signs of some columns leads to mass that the fit does not reach.

    That happens when the prior holds the variances so far above the data's that only correlations near
    +1 or -1 can explain them.
    """
    d = fit.dim
    signs = np.concatenate([1 - 2 * np.eye(d), rng.choice([-1, 1], (8, d))])
    draws = fit.rvs(8, rng=rng)
    mirrored = draws * outer(signs)[:, None]
    with np.errstate(invalid="ignore"):
        gains = target.log_density(mirrored) - target.log_density(draws)
        surprises = gains - (fit.logpdf(mirrored) - fit.logpdf(draws))
    return bool((((gains > -10) & (gains < np.inf) & (surprises > 6)).mean(1) >= 0.5).any())
