"""The posterior under a prior that was fitted to the data."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _checks as checks
from .._integration.expectation import Estimate, Request, independent_mean
from .._likelihoods.gaussian import Likelihood
from .._linalg import diagonal, outer, per_matrix, standardise
from .._runtime.seeds import Seed, generator
from .._samplers.draws import Block, Draws, chunks
from ..distributions import InverseWishart
from . import estimates
from .base import matrix_root
from .empirical_mixture import Mixture, mixture_of
from .exact import ExactPosterior
from .predictive import RowMixture
from .quantities import Quantity, correlation

_DRAWS = 2000
_FEWEST_DRAWS, _FLOATS_IN_DRAWS = 400, 2**26  # wide matrices get fewer
_FEWEST_COLUMNS_TO_INTERPOLATE = 33


class FittedPrior(NamedTuple):
    """InverseWishart(df, weight * target), of which the weight and the target may come from the data."""

    name: str  # of the target, or "given"
    target: np.ndarray
    weight: np.ndarray
    df: np.ndarray
    is_df_given: bool


class MixtureDraws(Draws):
    """Made again from a seed. They are in units of the sample standard deviations."""

    def __init__(self, mixture: Mixture, count: int, seed: Seed = 0) -> None:
        self._mixture, self.count, self._seed = mixture, count, seed

    def blocks(self) -> Iterator[Block]:
        rng = generator(self._seed)
        for chunk in chunks(self.count, self._mixture.sample.size):
            yield self._mixture.draws(chunk.stop - chunk.start, rng), None


class EmpiricalBayesPosterior(ExactPosterior):
    """A point estimate from a prior that was fitted to the data, and uncertainty that allows for the fit.

    `mean`, `mode`, `distribution` and `log_evidence` take the fitted prior as known. All else comes from
    draws over its strength and its target, with a fixed seed where there is no `rng`. `std` is their root
    mean square distance from `mean`, and `interval` is stretched, if need be, to hold `mean`.

    Attributes
    ----------
    df : float
        The prior's degrees of freedom; inf at the boundary.
    shrinkage : float
        The weight of the target in the estimate; 1 at the boundary.
    at_boundary : bool
        Whether the evidence is largest at df = infinity, so that the estimate is the target.
    target : ndarray, shape (d, d)
        The matrix that the estimate is shrunk toward.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        prior: FittedPrior,
        distribution: InverseWishart,
        evidence: Callable[[], Any],
    ) -> None:
        """Where df is infinite, `distribution` holds a stand-in with every moment, never reported."""
        super().__init__(likelihood.observed, f"Empirical Bayes, {prior.name} target", distribution, evidence)
        self._likelihood, self._prior, self._is_point = likelihood, prior, np.isinf(prior.df)
        self._is_exact = prior.name == "given" and prior.is_df_given
        self.target = checks.read_only(prior.target)
        self.df = checks.plain(prior.df)
        self.shrinkage = checks.plain(1 / (1 + likelihood.n / prior.weight))
        self.at_boundary = checks.plain(self._is_point.copy())

    @property
    def distribution(self) -> InverseWishart:
        """The posterior if the fitted prior were known, which is too narrow; `ValueError` at the boundary."""
        if self._is_point.any():
            raise ValueError(
                f"at the boundary{checks.batch_item(checks.first_index(self._is_point))}, the fitted prior "
                "is a point and no inverse Wishart; use rvs() or interval(), which allow for its uncertainty"
            )
        return self._distribution

    def mode(self) -> np.ndarray:
        """The MAP estimate of the covariance."""
        return np.where(per_matrix(self._is_point), self.target, super().mode())

    @functools.cached_property
    def _units(self) -> np.ndarray:
        """The sample standard deviations. A constant column has only its estimate to go by."""
        variances = diagonal(self._likelihood.scatter) / self._likelihood.n[..., None]
        return np.sqrt(np.where(variances > 0, variances, diagonal(self.mode())))

    @functools.cached_property
    def _mixture(self) -> Mixture:
        prior, sample = self._prior, correlation(self._likelihood.scatter)
        # The sample target says nothing that the rows do not.
        is_sample = prior.name == "sample"
        return mixture_of(
            np.asarray(self._likelihood.n, float),
            sample,
            np.broadcast_to(np.eye(self.dim), sample.shape) if is_sample else standardise(prior.target)[1],
            is_average=prior.name == "constant_correlation",
            strength=float(prior.weight.flat[0]) if prior.is_df_given and not is_sample else None,
        )

    def _has_moment(self, quantity: Quantity, order: int) -> np.ndarray:
        if order == 1 or self._is_exact:
            return super()._has_moment(quantity, order)
        return np.asarray(self._likelihood.n > 2 * order * quantity.power)

    def _moment_condition(self, quantity: Quantity, order: int, item: tuple[int, ...]) -> str:
        if order == 1 or self._is_exact:
            return super()._moment_condition(quantity, order, item)
        rows = np.asarray(self.n)[item]
        return (
            f"exists only for n > {4 * quantity.power + rows - self._likelihood.n[item]:g}, and n is {rows:g}"
        )

    def _mean(self, quantity: Quantity) -> np.ndarray:
        is_point = per_matrix(self._is_point) if quantity.is_matrix else self._is_point[..., None]
        return np.where(is_point, quantity.of_covariance(self.target), super()._mean(quantity))

    def _std(self, quantity: Quantity) -> np.ndarray:
        if self._is_exact:
            return super()._std(quantity)
        mean, std = self._estimate(_mean_and_std, quantity, 0)
        return np.hypot(std, mean - self._mean(quantity)) * (1 if quantity.power else 1 - np.eye(self.dim))

    def _quantiles(self, quantity: Quantity, probabilities: np.ndarray) -> np.ndarray:
        if self._is_exact:
            return super()._quantiles(quantity, probabilities)
        if probabilities[0] * (most := estimates.MOST_FRESH_DRAWS) < 1:
            raise ValueError(
                f"level {1 - 2 * probabilities[0]:.12g} leaves less than one of {most:,} draws in "
                "each tail; lower it"
            )
        fewest = estimates.draws_for_tails(probabilities)
        low, high = self._estimate(functools.partial(estimates.quantiles, probabilities), quantity, fewest)
        if not self._has_moment(quantity, 1).all():
            return np.stack([low, high])
        mean = self._mean(quantity)
        return np.stack([np.minimum(low, mean), np.maximum(high, mean)])

    def _estimate(self, statistic: estimates.Statistic, quantity: Quantity, fewest: int) -> np.ndarray:
        """Two figures for each entry. Each item of a batch gets the draws that it would get alone."""
        d, items = self.dim, []
        for index in np.ndindex(self.batch_shape):
            mixture = self._mixture.item(index)
            is_marginal = quantity.power > 0 or quantity.name == "correlation"
            if is_marginal and d >= _FEWEST_COLUMNS_TO_INTERPOLATE and np.count_nonzero(mixture.target) == d:
                items.append(_from_pairs(statistic, quantity, mixture, max(fewest, _DRAWS)))
            else:
                count = max(fewest, _FEWEST_DRAWS, min(_DRAWS, _FLOATS_IN_DRAWS // d**2))
                draws = MixtureDraws(mixture, count)
                items.append(estimates.for_each_entry(statistic, draws, quantity, np.ones(d)))
        entries = np.stack(items, 1).reshape(2, *self.batch_shape, items[0].shape[-1])
        with np.errstate(over="ignore"):
            return quantity.assemble(entries, d, 1.0) * quantity.unit(self._units)

    def _expectation(self, request: Request) -> Estimate:
        if self._is_exact:
            return super()._expectation(request)
        return independent_mean(request, self._fresh_draws)

    def _fresh_draws(self, count: int, rng: Seed) -> Iterator[np.ndarray]:
        units = outer(self._units)
        return (matrices * units for matrices, _ in MixtureDraws(self._mixture, count, rng).blocks())

    def _row_mixture(self) -> RowMixture:
        return super()._row_mixture() if self._is_exact else RowMixture(self._draws())

    def _fill_draws(self, out: np.ndarray, rng: np.random.Generator) -> None:
        if self._is_exact:
            super()._fill_draws(out, rng)
            return
        start = 0
        for matrices in self._fresh_draws(len(out), rng):
            out[start : (start := start + len(matrices))] = matrices

    def _fill_deviations(self, out: np.ndarray, spread: np.ndarray, rng: np.random.Generator) -> None:
        if self._is_exact:
            super()._fill_deviations(out, spread, rng)
            return
        roots = matrix_root(np.stack([self._mixture.sample, self._mixture.target]))
        for chunk in chunks(len(out), out[0].size):
            out[chunk] = self._mixture.rows(len(out[chunk]), roots, rng) * (spread * self._units)

    def _diagnostics(self) -> dict[str, float]:
        if self.batch_shape:
            return {"at the boundary": int(self._is_point.sum())}
        return {"prior df": self.df, "shrinkage": self.shrinkage} | super()._diagnostics()

    def _notes(self) -> list[str]:
        note = "At the boundary: the evidence is largest at df = infinity, so the estimate is the target."
        return super()._notes() + [note] * bool(self._is_point.any())


def _mean_and_std(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return np.stack([estimates.mean(values, weights), estimates.std(values, weights)])


def _from_pairs(
    statistic: estimates.Statistic, quantity: Quantity, mixture: Mixture, count: int
) -> np.ndarray:
    """Where pairs differ only in their sample correlation, interpolate in that: it costs d^2, not d^3."""
    d = mixture.columns
    values = mixture.sample[np.triu_indices(d, 1)]
    evenly = np.sin(np.linspace(np.arcsin(values.min()), np.arcsin(values.max()), 24))
    nodes = np.unique(np.concatenate([evenly, np.quantile(values, np.linspace(0, 1, 24))]))
    at_nodes = estimates.for_each_entry(
        statistic, MixtureDraws(mixture.pairs(nodes), count), quantity, np.ones((nodes.size, 2))
    )
    at_nodes = quantity.assemble(at_nodes, 2, 1.0)
    if not quantity.is_matrix:
        return at_nodes.mean((1, 2))[:, None] * np.ones(d)
    rows, columns = quantity.distinct(d)
    between = np.stack([np.interp(mixture.sample[rows, columns], nodes, end[:, 0, 1]) for end in at_nodes])
    return np.where(rows == columns, diagonal(at_nodes).mean((1, 2))[:, None], between)
