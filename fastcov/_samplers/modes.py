"""Finding the modes of a posterior, each as an inverse Wishart that fits it."""

import contextlib
from typing import NamedTuple

import numpy as np
import scipy

from .._linalg import diagonal, diagonal_matrix, inverse
from .._models.target import Target
from ..distributions import InverseWishart
from ..distributions.base import unchecked
from .proposals import fitted_to_support
from .search import candidates, heights, mirror_images, sags, valley_depths
from .variational import fit_by_regression

_MEAN_FIELD_STEPS = 20
_MOST_CLIMBS = 40
_MOST_COLUMNS_FITTED_IN_FULL = 20
_NEGLIGIBLE = 15.0  # a mode is dropped if its log mass, and that times its size, are this far below the best
_DRAWS_IN_PILOT = 256
_SHALLOW, _DEEP = 1, 5  # dips in the log density: one that parts no modes, and one that chains hardly cross


class Modes(NamedTuple):
    fits: list[InverseWishart]  # the heaviest first
    are_apart: bool = False  # whether a deep valley lies between any two
    are_all: bool = True  # False if there were too many to visit
    have_walls: bool = False  # whether the prior is zero close to any


class _Mode(NamedTuple):
    fit: InverseWishart
    summit: np.ndarray
    log_mass: float
    has_wall: bool


def modes_of(target: Target, rng: np.random.Generator) -> Modes:
    """The posterior itself under a conjugate prior, and otherwise variational fits to it.

    Only a rough one is searched.
    """
    if target.is_rough:
        return _search(target, fit_by_regression(target, rng), rng)
    if target.prior is not None:
        return Modes([fit_by_regression(target, rng)])
    state = 2 * target.power / (1 + target.offsets)
    for _ in range(_MEAN_FIELD_STEPS if target.power else 0):
        precision = target.df * diagonal(inverse(target.scale + diagonal_matrix(state)))
        state = 2 * target.power / (precision + target.offsets)
    return Modes([unchecked(InverseWishart, target.df, target.scale + diagonal_matrix(state))])


def _search(target: Target, fit: InverseWishart, rng: np.random.Generator) -> Modes:
    """Climb from each candidate that a valley parts from every known mode, and from a few beyond a sag."""
    modes = [first := _surveyed(target, fit, rng)]
    starts = np.concatenate([candidates(target, first.summit, rng), mirror_images(first.summit, rng)])
    starts = starts[heights(target, starts) > -np.inf]
    blind = _surprising(target, first, starts[sags(target, starts, first.summit) > _SHALLOW])
    starts = starts[valley_depths(target, starts, first.summit) > _SHALLOW]
    for _ in range(_MOST_CLIMBS):
        if not blind and not len(starts):
            break
        start = starts[heights(target, starts).argmax()] if len(starts) else blind.pop()
        starts = starts[valley_depths(target, starts, start) > _SHALLOW]
        with contextlib.suppress(ValueError):  # the prior may fail, or be improper, far from the data
            guess = _local(target, start, fit.df)
            if fit.dim > _MOST_COLUMNS_FITTED_IN_FULL:  # the details cost d^2 draws, and few starts need them
                guess = fit_by_regression(target, rng, guess, is_coarse=True)
                if any(_leads_to(target, guess, known) for known in modes):
                    continue
            mode = _climbed(target, guess, rng)
            if any(_is_same(target, mode, known) for known in modes):
                continue
            images = mirror_images(mode.summit, rng)
            starts = np.concatenate([starts, images[heights(target, images) > -np.inf]])
            for known in modes:
                starts = starts[valley_depths(target, starts, known.summit) > _SHALLOW]
            starts = starts[valley_depths(target, starts, mode.summit) > _SHALLOW]
            modes.append(mode)
    best, *others = sorted(modes, key=lambda mode: -mode.log_mass)
    others = [mode for mode in others if _matters(target, mode, best)]
    are_apart = any(valley_depths(target, mode.summit[None], best.summit)[0] > _DEEP for mode in others)
    fits, _, _, walls = zip(best, *others, strict=True)
    return Modes(list(fits), are_apart, not (len(starts) and others), any(walls))


def _climbed(target: Target, start: InverseWishart, rng: np.random.Generator) -> _Mode:
    """A regression may leap over a gap in the support, and then the start's own side has yet to be fitted."""
    centre = start.scale / start.df
    mode = _surveyed(target, fit_by_regression(target, rng, start), rng)
    if valley_depths(target, centre[None], mode.summit)[0] < np.inf:
        return mode
    return _surveyed(target, start, rng, centre)


def _surveyed(
    target: Target, fit: InverseWishart, rng: np.random.Generator, anchor: np.ndarray | None = None
) -> _Mode:
    has_wall = anchor is not None or bool((target.log_density(fit.rvs(64, rng=rng)) == -np.inf).mean() > 0.1)
    if has_wall:
        fit = fitted_to_support(target, fit, anchor, rng)
    draws = np.concatenate([fit.rvs(_DRAWS_IN_PILOT, rng=rng), [fit.scale / fit.df]])
    log_weights = target.log_weights(fit, draws)
    log_mass = scipy.special.logsumexp(log_weights[:-1]) - np.log(_DRAWS_IN_PILOT)
    log_mass = log_mass if log_mass > -np.inf else log_weights[-1] - np.log(_DRAWS_IN_PILOT)
    return _Mode(fit, draws[heights(target, draws).argmax()], float(log_mass), has_wall)


def _surprising(target: Target, mode: _Mode, starts: np.ndarray) -> list[np.ndarray]:
    """Where the posterior most exceeds the fit, near and far. Another mode need not show as a valley."""
    with np.errstate(all="ignore"):
        of_fit = mode.fit.logpdf(starts) + (mode.fit.dim + 1) / 2 * np.linalg.slogdet(starts)[1]
        values = heights(target, starts)
        surprises = np.nan_to_num(values - of_fit - mode.log_mass, posinf=0)
    ranked = np.argsort(-values)
    ranked = ranked[surprises[ranked] > 5]
    parts = np.split(ranked, [1, 5, 25])
    return [starts[part[surprises[part].argmax()]] for part in parts if part.size]


def _local(target: Target, start: np.ndarray, df: float) -> InverseWishart:
    """About the start, and narrower than `df` if the density is sharper there, as on a spike."""
    step = 1e-3
    below, middle, above = heights(target, start * np.exp([-step, 0, step])[:, None, None])
    if below > -np.inf and above > -np.inf:
        df = np.clip(2 * (2 * middle - below - above) / (step**2 * len(start)), df, 1e8)
    return unchecked(InverseWishart, df, df * start)


def _leads_to(target: Target, coarse: InverseWishart, known: _Mode) -> bool:
    centre = coarse.scale[None] / coarse.df
    is_as_wide = 0.5 < coarse.df / known.fit.df < 2
    return (
        is_as_wide
        and heights(target, centre)[0] > -np.inf
        and valley_depths(target, centre, known.summit)[0] <= _SHALLOW
    )


def _is_same(target: Target, mode: _Mode, known: _Mode) -> bool:
    """Whether their fits are within the noise of fitting, with no valley between them."""
    d, ratio = mode.fit.dim, mode.fit.df / known.fit.df
    values = scipy.linalg.eigvalsh(known.fit.scale / known.fit.df, mode.fit.scale / mode.fit.df)
    of_centre = known.fit.df / 2 * (values - 1 - np.log(values)).sum()
    divergence = of_centre + d * (d + 1) / 4 * (1 / ratio - 1 + np.log(ratio))
    is_close = divergence < 1 + d * d / 50
    return is_close and valley_depths(target, mode.summit[None], known.summit)[0] <= _SHALLOW


def _matters(target: Target, mode: _Mode, best: _Mode) -> bool:
    """A light mode can still carry the mean of a variance or of a precision."""
    size = np.abs(np.log(diagonal(mode.summit) / diagonal(best.summit))).max()
    return (best.log_mass - mode.log_mass) * target.least_share_seen < _NEGLIGIBLE + size
