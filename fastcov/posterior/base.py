"""The interface that every posterior shares."""

import abc
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from .. import _checks as checks
from .._integration.expectation import Estimate, Request
from .._integration.sobol import Points
from .._likelihoods.gaussian import Observed
from .._likelihoods.pair_scores import pair_scores
from .._linalg import standardise
from .._models.target import Tails
from .._runtime.memory import allocate
from .._runtime.seeds import Seed, generator
from .._runtime.workers import KeepsWorkers, honours_workers
from .._samplers.draws import Draws, RemadeDraws
from .edges import Edges
from .estimates import draws_for_tails, require_tails
from .export import arviz_data
from .functions import FunctionOfDraws
from .predictive import RowMixture, log_densities
from .quantities import QUANTITIES, AnyOf, Quantity, quantity_named
from .remarks import gaussian_remarks
from .summary import Section, Summary

IMPROPER_PRIOR = "the log evidence exists only for a proper prior, and a Jeffreys prior is improper"

# For a posterior that keeps no draws: it makes the usual number, or as few as the least if they are large.
_USUAL_DRAWS, _FEWEST_DRAWS, _FLOATS_IN_DRAWS = 40_000, 1000, 2**25


class Posterior(KeepsWorkers, abc.ABC):
    """The posterior distribution of a covariance matrix. For a batch, every result gains an axis of k.

    Attributes
    ----------
    problems : list of str
        Why the run cannot be trusted, and what to do. Empty if it passed its diagnostics.
    """

    def __init__(self, observed: Observed, method: str, tails: Tails) -> None:
        self._observed, self._method, self._tails = observed, method, tails
        self.problems: list[str] = []

    @property
    def n(self) -> Any:
        """The number of rows of data."""
        return self._observed.n

    @property
    def n_missing(self) -> int:
        """The number of missing cells in them."""
        return self._observed.n_missing

    @property
    def dim(self) -> int:
        """The number of columns of data."""
        return self._observed.location.shape[-1]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """(k,) for a batch of k data sets, and otherwise ()."""
        return self._observed.location.shape[:-1]

    @property
    def names(self) -> list[str]:
        """The names of the columns; x0, x1, ... if the data had none."""
        return list(map(str, self._observed.names or (f"x{column}" for column in range(self.dim))))

    @property
    def location(self) -> np.ndarray:
        """The centre of the posterior of the mean, of shape (d,); zero if that was assumed."""
        if (self._observed.mean_precision == 0).any():
            raise ValueError("the mean is unknown and there are no rows; use a NormalInverseWishart prior")
        return self._observed.location.copy()

    def mean(self, of: AnyOf = "covariance") -> Any:
        """The posterior mean of each entry; `ValueError` if the rows are too few for it to exist."""
        if callable(of):
            return self._of_function(of, self._draws()).moment(1)
        return self._mean(self._with_moment(of, 1))

    def std(self, of: AnyOf = "covariance") -> Any:
        """The posterior standard deviation of each entry; `ValueError` if it does not exist."""
        if callable(of):
            return self._of_function(of, self._draws()).moment(2)
        return self._std(self._with_moment(of, 2))

    def interval(self, level: float = 0.95, of: AnyOf = "covariance") -> tuple[Any, Any]:
        """The ends (low, high) of each entry's equal-tailed credible interval.

        A sampled posterior raises `ValueError` for a level that leaves less than one draw in each tail.
        """
        probabilities = tail_probabilities(level)
        if callable(of):
            return self._of_function(of, self._draws_for(probabilities)).interval(probabilities)
        low, high = self._quantiles(self._named(of), probabilities)
        return low, high

    def rvs(self, size: int | tuple[int, ...] | None = None, *, rng: Seed = None) -> np.ndarray:
        """Covariance matrices, of shape ``(*size, d, d)``. A sampled posterior resamples its own draws."""
        shape = checks.shape_of(size) + self.batch_shape
        out = allocate((*shape, self.dim, self.dim), "lower size")
        if out.size:
            self._fill_draws(out.reshape(-1, *self.batch_shape, self.dim, self.dim), generator(rng))
        return out

    def predict(self, size: int | tuple[int, ...] | None = None, *, rng: Seed = None) -> np.ndarray:
        """New rows, of shape ``(*size, d)``, each from its own draw of the mean and the covariance."""
        location = self.location
        out = allocate(checks.shape_of(size) + location.shape, "lower size")
        if out.size:
            spread = np.sqrt(1 + 1 / self._observed.mean_precision)[..., None]
            self._fill_deviations(out.reshape(-1, *location.shape), spread, generator(rng))
        out += location
        return out

    def log_predictive(self, rows: Any) -> Any:
        """The log density of each new row, averaged over the posterior. Sum it to compare fits.

        A missing cell is integrated out, so an empty row scores 0. Each row is scored alone.

        Parameters
        ----------
        rows : array_like of shape (n, d) or (d,), or DataFrame
            Rows that the fit has not seen. Named columns are matched by name. A batch also takes (k, n, d).

        Returns
        -------
        ndarray of shape (n,), or float for one row
        """
        if self._observed.terms > 1:
            raise ValueError(
                "log_predictive cannot tell a new row's mean, since this fit has groups or covariates; take "
                "the means off all the rows first, and fit those residuals"
            )
        location, mixture = self.location, self._row_mixture()
        mixture = mixture._replace(sizes=mixture.sizes * (1 + 1 / self._observed.mean_precision))
        return log_densities(rows, self._observed.names, location, mixture)

    def edges(self, fdr: float = 0.05) -> Edges:
        """The pairs of columns whose partial correlation can be called real.

        They are tested on the data, so that no prior can make or hide one. The tests allow for missing cells,
        heavy tails and time order, and need no more rows than columns.

        Parameters
        ----------
        fdr : float
            The false discovery rate: the share of the listed pairs that may be false, on average.
        """
        if (fdr := checks.number_above(fdr, "fdr", 0)) >= 1:
            raise ValueError(f"fdr must be below 1, as in 0.05, not {fdr:g}")
        if self.batch_shape:
            raise ValueError(
                f"edges takes one data set, not a batch of {self.batch_shape[0]}; fit one at a time"
            )
        return Edges(self, pair_scores(self._observed, self._test_inflation()), fdr)

    @honours_workers
    def expect(
        self,
        func: Callable[[np.ndarray], Any],
        *,
        draws: int | None = None,
        rtol: float | None = None,
        points: Points = None,
        vectorized: bool = False,
        return_mcse: bool = False,
        executor: Executor | None = None,
        rng: Seed = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """The posterior mean of ``func(covariance)``.

        An exact posterior makes fresh draws. An `ImportancePosterior` makes those of its run again, or as
        many as `draws` or `rtol` ask, or new ones if it is given `rng`. Any other averages over the draws
        that it has: it refuses `draws` and `points`, and warns if they fall short of `rtol`.

        Parameters
        ----------
        draws, rtol, points, return_mcse, executor
            See `InverseWishart.expect`.
        """
        request = Request(
            func, draws, rtol, points, vectorized, return_mcse, executor, rng, workers, progress
        ).checked()
        return request.answer(self._expectation(request))

    def summary(
        self, level: float = 0.95, of: AnyOf | Sequence[AnyOf] = ("sd", "correlation", "covariance")
    ) -> Summary:
        """A `Summary`: a labelled table of means, standard deviations and intervals, with the diagnostics.

        Parameters
        ----------
        of : str, function, or a sequence of them
            The quantities to show, each as for `mean`.
        """
        probabilities, sections, notes = tail_probabilities(level), [], self._notes()
        names: Any = of if isinstance(of, list | tuple) else [of]
        for name in names:
            if callable(name):
                function = self._of_function(name, self._draws_for(probabilities))
                sections.append(function.section(probabilities))
                continue
            quantity = self._named(name)
            sections.append(self._section(quantity, probabilities))
            if not self._has_moment(quantity, 2).all():
                notes.append(f"With so few rows, some moments of the {name} do not exist and are left blank.")
        title = f"{self._method}; {self._size_text()}"
        return Summary(title, self.names, level, sections, self._diagnostics(), self.problems, notes)

    def to_arviz(self, *, draws: int = 4000, rng: Seed = None) -> Any:
        """Covariance, correlation and sd for ArviZ: an InferenceData before ArviZ 1, and a DataTree since.

        Parameters
        ----------
        draws : int
            How many to take from `rvs`, as four chains. A `ChainPosterior` gives its own chains instead.
        """
        return arviz_data(self._chains(checks.count(draws, "draws", 4), rng), self.names)

    def _chains(self, draws: int, rng: Seed) -> np.ndarray:
        return self.rvs((4, draws // 4), rng=rng)

    def __repr__(self) -> str:
        verdict = "; failed its diagnostics" if self.problems else ""
        return f"<{type(self).__name__}: {self._method}; {self._size_text()}{verdict}>"

    def _draws(self, fewest: int = 0) -> Draws:
        """For what has no closed form; the same every time. Only fresh draws can heed `fewest`."""
        shape = *self.batch_shape, self.dim, self.dim
        count = max(fewest, _FEWEST_DRAWS, min(_USUAL_DRAWS, _FLOATS_IN_DRAWS // math.prod(shape)))
        return RemadeDraws(self._fill_draws, shape, count)

    def _draws_for(self, probabilities: np.ndarray) -> Draws:
        draws = self._draws(draws_for_tails(probabilities))
        if not self.problems:
            require_tails(draws, probabilities)
        return draws

    def _of_function(self, func: Callable[[np.ndarray], Any], draws: Draws) -> FunctionOfDraws:
        both = QUANTITIES["covariance"], QUANTITIES["precision"]
        sure_order = sum(all(self._has_moment(each, order).all() for each in both) for order in (1, 2))
        return FunctionOfDraws(func, draws, sure_order)

    def _row_mixture(self) -> RowMixture:
        """Of rows about `location`, before the spread that `mean_precision` adds."""
        return RowMixture(self._draws())

    def _test_inflation(self) -> float:
        """The variance of a correlation of the observed scatter, over that of Gaussian rows."""
        return 1.0

    def _named(self, of: Any) -> Quantity:
        return quantity_named(of)

    def _size_text(self) -> str:
        if self.batch_shape:
            return f"{math.prod(self.batch_shape)} data sets, d = {self.dim}"
        missing = f", {self.n_missing:,} of {self.n * self.dim:,} cells missing" if self.n_missing else ""
        return f"n = {self.n:.12g}, d = {self.dim}{missing}"

    def _section(self, quantity: Quantity, probabilities: np.ndarray) -> Section:
        low, high = self._quantiles(quantity, probabilities)
        moments = []
        shape = self.batch_shape + (1,) * (1 + quantity.is_matrix)
        for order, moment in (1, self._mean), (2, self._std):
            exists = self._has_moment(quantity, order).reshape(shape)
            with np.errstate(all="ignore"):  # in a batch, the items that lack the moment
                moments.append(np.where(exists, moment(quantity) if exists.any() else low, np.nan))
        entries = quantity.distinct(self.dim)
        return Section(
            quantity.name, entries, np.stack([each[..., *entries] for each in (*moments, low, high)], -1)
        )

    def _has_moment(self, quantity: Quantity, order: int) -> np.ndarray:
        if quantity.power < 0:
            return np.broadcast_to(order < self._tails.precision_order, self.batch_shape)
        least_df = self._observed.location.shape[-1] - 1 + 2 * order * quantity.power
        return np.asarray(self._tails.df > (least_df if quantity.power else -np.inf))

    def _with_moment(self, of: AnyOf, order: int) -> Quantity:
        quantity = self._named(of)
        if np.count_nonzero(exists := self._has_moment(quantity, order)) < exists.size:  # quicker than `all`
            item = checks.first_index(~exists)
            condition = self._moment_condition(quantity, order, item)
            raise ValueError(
                f"the posterior {'mean' if order == 1 else 'variance'} of the {of}{checks.batch_item(item)} "
                f"{condition}; use interval(), more rows or a stronger prior"
            )
        return quantity

    def _moment_condition(self, quantity: Quantity, order: int, item: tuple[int, ...]) -> str:
        if quantity.power < 0:
            return "exists only with more rows, under this prior"
        excess, df = 2 * order * quantity.power - 1, self._tails.df[item]
        return f"exists only for posterior df > d + {excess:g} = {self.dim + excess:g}, and df is {df:g}"

    def _notes(self) -> list[str]:
        return [*self._observed.notes, *self._row_remarks()]

    def _row_remarks(self) -> list[str]:
        return gaussian_remarks(self._observed)

    @abc.abstractmethod
    def _expectation(self, request: Request) -> Estimate: ...

    @abc.abstractmethod
    def _diagnostics(self) -> dict[str, float]: ...

    @abc.abstractmethod
    def _mean(self, quantity: Quantity) -> np.ndarray: ...

    @abc.abstractmethod
    def _std(self, quantity: Quantity) -> np.ndarray: ...

    @abc.abstractmethod
    def _quantiles(self, quantity: Quantity, probabilities: np.ndarray) -> np.ndarray:
        """One result for each of two probabilities, p and 1 - p, on a new first axis."""

    @abc.abstractmethod
    def _fill_draws(self, out: np.ndarray, rng: np.random.Generator) -> None: ...

    @abc.abstractmethod
    def _fill_deviations(self, out: np.ndarray, spread: np.ndarray, rng: np.random.Generator) -> None:
        """Draws of N(0, spread^2 Sigma), each with its own Sigma from the posterior."""


class Innards(NamedTuple):
    """Of a posterior, for one that is made from it."""

    method: str
    tails: Tails
    draws: Draws
    notes: Callable[[], list[str]]
    diagnostics: Callable[[], dict[str, float]]


def innards_of(post: Posterior) -> Innards:
    return Innards(post._method, post._tails, post._draws(), post._notes, post._diagnostics)


def quantity_and_draws(post: Posterior, of: AnyOf, probabilities: np.ndarray) -> tuple[Quantity, Draws]:
    """All that it takes to find these quantiles of a quantity, or of its difference from another's."""
    draws = post._draws_for(probabilities)
    return post._of_function(of, draws).quantity if callable(of) else post._named(of), draws


def tail_probabilities(level: float) -> np.ndarray:
    if isinstance(level, str):
        raise TypeError(f"level must be a number such as 0.95; did you mean of={level!r}?")
    if checks.number_above(level, "level", 0) > 1 - 1e-12:
        raise ValueError(f"level must be below 1, as in 0.95, not {level}")
    return np.array([(1 - level) / 2, (1 + level) / 2])


def matrix_root(covariances: np.ndarray) -> np.ndarray:
    """B with B B' = covariance. Unlike a Cholesky factor, it exists for a draw singular to rounding.

    It is symmetric but for the units, so it changes smoothly with the covariance.
    """
    roots, correlations = standardise(covariances)
    values, vectors = np.linalg.eigh(correlations)
    return roots[..., None] * vectors * np.sqrt(values.clip(0))[..., None, :] @ vectors.mT
