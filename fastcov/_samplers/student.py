"""Chains for Student's t rows, under any prior."""

import functools
from typing import Any

import numpy as np

from .._kernels.base.blocks import BlockKernel
from .._kernels.base.simd import LANES
from .._kernels.chains.driver import student_kernel
from .._kernels.chains.rare_pairs import FIRST_COLUMN, WIDTH, RarePairs
from .._kernels.chains.student.rows import SEEN, START, STOP, StudentRows
from .._kernels.chains.student.sweep import WeightedPairs
from .._likelihoods.gaussian import Likelihood
from .._likelihoods.monotone import Levels
from .._likelihoods.student import StudentData
from .._linalg import standardise
from .._models.base import Prior
from .._models.target import Tails
from .._runtime.memory import kernel_input
from .chain_sample import ChainSample
from .chains import ChainRun
from .diagnostics import Convergence, convergence

_SLOWNESS = 1.75  # the sweeps that it takes to forget the weights
_ROWS_FOR_SHORT_RUN = 1000  # with more, the posterior is nearly normal and the start is good


class StudentSample(ChainSample):
    """With `dfs` (*batch, chain, draw), and each row's mean weight."""

    def __init__(self, *arguments: Any, dfs: np.ndarray, row_weights: np.ndarray, watches_mean: bool) -> None:
        self.dfs, self.row_weights, self._watches_mean = dfs, row_weights, watches_mean
        super().__init__(*arguments)

    @functools.cached_property
    def latent_convergence(self) -> Convergence:
        """Of the df, and then of the mean if that is one unknown vector."""
        assert self.means is not None
        series = [self.dfs[..., None]] + [self.means[..., 1, :]] * self._watches_mean
        return convergence(np.moveaxis(np.concatenate(series, -1), -1, -3))

    def _monitored(self, pivots: np.ndarray | None) -> Convergence:
        return Convergence.joined([super()._monitored(pivots), self.latent_convergence])


class StudentRun(ChainRun):
    """The `likelihood` is that of the data's typical statistics."""

    def __init__(
        self,
        data: StudentData,
        likelihood: Likelihood,
        prior: Prior,
        chains: int,
        rng: np.random.Generator,
        progress: bool | None,
    ) -> None:
        self._data, self._kept_draws = data, 0
        super().__init__(likelihood, prior, chains, rng, progress)

    @property
    def first_run(self) -> tuple[int, int, int]:
        is_long = self._places.size > _ROWS_FOR_SHORT_RUN
        return (252, 100, 1) if is_long and not self.step.first_run else super().first_run

    def restart(self, draws: int, warmup: int, thin: int) -> ChainSample:
        self._rows.weight_sums[:], self._kept_draws = 0, draws
        return super().restart(draws, warmup, thin)

    def extend(self, thin: int) -> ChainSample:
        assert self._out is not None
        self._kept_draws += self._out.pivots.shape[1] // 2
        return super().extend(thin)

    def _latent(self, levels: Levels | None) -> tuple[Any, ...]:
        likelihood, data, order, units = self.likelihood, self._data, self._order, self.step.units
        batch, d, blocks = likelihood.n.shape, likelihood.dim, self._chains // LANES
        is_seen = ~np.isnan(data.rows.reshape(-1, *data.rows.shape[-2:])[0][:, order])
        self._places, runs, gaps = _runs(is_seen, np.array([d]) if levels is None else levels.ends)
        scores = (data.rows[..., self._places, :] - self._origin[..., None, :]) / units[..., None, :]
        scores = np.nan_to_num(scores[..., order])
        if self.step.scatter is not None:
            scores = _without_rounding_noise(scores, self.step.scatter)
        weight, loc = likelihood.mean.as_rows()
        loc = np.broadcast_to((loc - self._origin) / units * (weight > 0), (*batch, d))
        least_dfs, dfs = (np.broadcast_to(each, batch).ravel() for each in (data.least_dfs, data.typical_dfs))
        totals = np.array([self._places.size]) if levels is None else levels.counts
        roots = np.multiply.outer(totals**-0.5, np.eye(likelihood.observed.terms)) * (not data.is_mean_known)
        terms = np.broadcast_to(data.terms[self._places], (*scores.shape[:-1], data.terms.shape[1]))
        scores = np.concatenate([scores, terms], -1)
        self._rows = StudentRows(
            kernel_input(scores.reshape(likelihood.n.size, *scores.shape[-2:])),
            runs,
            gaps,
            kernel_input(np.insert(loc[..., order], d, weight, -1).reshape(-1, d + 1)),
            data.is_mean_known,
            np.array(np.broadcast_to(data.df_priors(), (*batch, 3)), order="C").reshape(-1, 3),
            _first_tuning(np.repeat(dfs - least_dfs, blocks), self._places.size, d, self._rng),
            np.tile(np.repeat(roots, LANES), (dfs.size * blocks, 1)),
            np.zeros((dfs.size * blocks, self._places.size)),
        )
        if not self.has_rare_pairs:
            return self._rows, ()
        assert self._augmentation is not None
        pairs = self._augmentation.rare_pairs
        return self._rows, WeightedPairs(pairs, _spans(pairs, is_seen[self._places]))

    @property
    def _kernel(self) -> BlockKernel:
        return student_kernel(self.step.kernel, self.has_rare_pairs)

    @property
    def _record_size(self) -> int:
        return 2 * self.likelihood.dim + 1

    def _sweep_work(self) -> tuple[float, float]:
        d, runs, plan = self.likelihood.dim, self._rows.runs, self._augmentation
        rows, gaps = runs[:, STOP] - runs[:, START], d - runs[:, SEEN]
        cost = 3000 + 300 * len(runs) + rows @ (30 + d * (3 + 0.3 * d) + gaps * (d + gaps * gaps / 4))
        terms = self._data.terms.shape[1]
        cost += rows.sum() * terms * (d + terms / 4) + terms**3 / 3
        cost += plan.nanoseconds if plan and self.has_rare_pairs else 0
        return cost, _SLOWNESS * (plan.slowness if plan else 1)

    def _sample_of(self, covariances: np.ndarray, pivots: np.ndarray, records: np.ndarray) -> ChainSample:
        batch, data = self.likelihood.n.shape, self._data
        weights = np.ones((*batch, data.rows.shape[-2]))  # which an empty row keeps
        sums = self._rows.weight_sums.reshape(*batch, -1, self._places.size).sum(-2)
        weights[..., self._places] = sums / (self._chains * self._kept_draws)
        return StudentSample(
            "Student's t rows",
            covariances,
            self.step.units,
            self._tails(),
            pivots,
            self._means(records),
            dfs=records[..., -1].copy(),
            row_weights=weights[..., : data.length],
            watches_mean=not data.is_mean_known and not data.terms.size,
        )

    def _tails(self) -> Tails:
        """Large variances are as unlikely as for Gaussian rows, but small ones only polynomially."""
        data, tails = self._data, self.step.tails
        of_ties = [
            min((tie.precision_order(df) for tie in ties), default=np.inf)
            for ties, df in zip(data.ties, data.least_dfs.flat, strict=True)
        ]
        of_rows = self.likelihood.fewest_rows() * data.least_dfs / 2
        order = np.minimum(of_rows, np.reshape(of_ties, data.least_dfs.shape))
        return Tails(tails.df, np.minimum(tails.precision_order, order))


def _runs(is_seen: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that have a value, in the kernel's order and grouped by pattern; their runs; their gaps."""
    d, seen = is_seen.shape[1], is_seen.sum(1)
    levels = ends.searchsorted(d - is_seen[:, ::-1].argmax(1))
    places = np.lexsort([*np.packbits(is_seen, 1).T, -seen, -levels])
    places = places[seen[places] > 0]
    seen, levels = seen[places], levels[places]
    starts = np.flatnonzero(np.diff(levels * (d + 1) + seen, prepend=-1))
    widths = ends[levels] - seen
    runs = [starts, np.append(starts[1:], len(places)), levels[starts], seen[starts]]
    gaps = (~is_seen[places] & (np.arange(d) < ends[levels, None])).nonzero()[1]
    return places, np.column_stack([*runs, (widths.cumsum() - widths)[starts]]), gaps.copy()


def _spans(pairs: RarePairs, is_seen: np.ndarray) -> np.ndarray:
    """Where the rows of each term start and stop. The prior's has none."""
    starts = np.flatnonzero(np.append(True, (is_seen[1:] != is_seen[:-1]).any(1)))
    spans = {
        tuple(np.flatnonzero(is_seen[start])): (start, stop)
        for start, stop in zip(starts, [*starts[1:], len(is_seen)], strict=True)
    }
    return np.array([(0, 0), *(spans[tuple(term[FIRST_COLUMN:][: term[WIDTH]])] for term in pairs.terms[1:])])


def _first_tuning(excesses: np.ndarray, n: int, d: int, rng: np.random.Generator) -> np.ndarray:
    """For each block. The dfs start apart, so that R-hat can show a failure to mix."""
    tuning, step = np.empty((len(excesses), 4, LANES)), min(1.5, 10 / np.sqrt(n))
    tuning[:, 0] = np.log(excesses).round(3)[:, None] + step * rng.uniform(-1, 1, tuning[:, 0].shape)
    tuning[:, 1:] = np.log([[step], [3 * np.sqrt((0.2 + 1 / d) / n)], [step]])
    return tuning.reshape(len(excesses), -1)


def _without_rounding_noise(scores: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """To a billionth of the thinnest spread, for a step that rounds its scatter so as to be free of units."""
    values = np.linalg.eigvalsh(standardise(scatter)[1])
    smallest = np.where(values > 1e-13, values, 1).min(-1)[..., None, None]
    grid = np.exp2(np.round(np.log2(smallest) / 2) - 30)
    return np.round(scores / grid) * grid
