"""The EM algorithm for missing cells: exact for monotone gaps, and accelerated for the others."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._data.incomplete import Incomplete
from .._data.regression import inverse_root
from .._linalg import outer
from .monotone import monotone_order

_FLOATS_IN_CHUNK = 2**20
_ILL_CONDITIONED = 1e6
_SINGULAR = 1e-14
_MEMORY = 20
_ROUNDING = 1e-12  # of the log likelihood, which must not veto an extrapolation


class Estimate(NamedTuple):
    """In the units of the table, and the order of its levels."""

    mean: np.ndarray  # (terms, d)
    whitener: np.ndarray  # upper triangular; times its transpose it is the precision

    @classmethod
    def of(cls, mean: np.ndarray, covariance: np.ndarray) -> "Estimate":
        return cls(mean, _whitener(covariance))

    @property
    def covariance(self) -> np.ndarray:
        root = np.linalg.inv(self.whitener)
        return root.T @ root

    def change_to(self, other: "Estimate") -> np.ndarray:
        """Whitened, so that an eigenvalue on its way to zero does not look settled."""
        ratio = np.linalg.solve(other.whitener, self.whitener)
        return np.vstack([ratio.T @ ratio - np.eye(len(ratio)), (other.mean - self.mean) @ self.whitener])

    def changed_by(self, change: np.ndarray) -> "Estimate":
        d = len(self.whitener)
        mean = self.mean + np.linalg.solve(self.whitener.T, change[d:].T).T
        return Estimate(mean, self.whitener @ _whitener(change[:d] + np.eye(d)))


class Progress(NamedTuple):
    estimate: Estimate
    log_likelihood: float  # up to a constant, and from one step before
    change: float  # the size of one plain step
    distance: float  # how far it may still be from the maximum


class _Run(NamedTuple):
    """Pseudo-rows of one level that have equally many cells to fill."""

    rows: np.ndarray
    pattern: np.ndarray  # of each row, counted from the run's first
    columns: np.ndarray  # to fill, for each pattern
    sizes: np.ndarray


class EM:
    """A `ridge` counts as so many more rows, with the identity as their covariance.

    Steps raise `LinAlgError` if they reach a singular matrix.
    """

    def __init__(self, data: Incomplete, ridge: float) -> None:
        self._data, self._ridge = data, ridge
        self.levels = levels = monotone_order(data, levels_are_cheap=True)
        self.slowness = float(levels.slowness(data.overlaps + ridge).max())
        self._roots = [inverse_root(each[data.dim :, data.dim :]) for each in levels.products]
        self._runs: list[list[_Run]] = [[] for _ in levels.ends]
        gaps = levels.to_fill.sum(1)
        kinds = np.where(gaps > 0, levels.of_patterns * data.dim + gaps, 0)
        for kind in np.unique(kinds[kinds > 0]):
            (level, count), alike = divmod(kind, data.dim), np.flatnonzero(kinds == kind)
            floats = levels.patterns.lengths[alike].sum() * (count * count + data.dim)
            for chosen in np.array_split(alike, min(alike.size, 1 + floats // _FLOATS_IN_CHUNK)):
                part, columns = levels.patterns.take(chosen), levels.to_fill[chosen].nonzero()[1]
                pattern = np.repeat(np.arange(chosen.size), part.lengths)
                self._runs[level].append(_Run(part.rows, pattern, columns.reshape(-1, count), part.sizes))

    def start(self, signs: np.ndarray | float = 1.0, strength: float = 0.01) -> Estimate:
        """Not the identity, which symmetric data can make a saddle point that EM never leaves."""
        d = self._data.dim
        return Estimate.of(
            np.zeros((self._data.terms, d)), (1 - strength) * np.eye(d) + strength * outer(signs * np.ones(d))
        )

    def in_order(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        """The mean at the average design, and the covariance, in the order of the table."""
        places = self.levels.order.argsort()
        return estimate.mean[0, places], estimate.covariance[np.ix_(places, places)]

    def climb(self, estimate: Estimate) -> Iterator[Progress]:
        """Steps without end, each extrapolated from those before it (Anderson 1965)."""
        stepped, height = self._step(estimate)
        while True:
            origin, ends, moves = estimate, [], []
            for _ in range(_MEMORY):
                ends.append(end := origin.change_to(stepped))
                moves.append(move := end - origin.change_to(estimate))
                differences = np.diff(moves, axis=0).reshape(-1, move.size).T
                norms = np.linalg.norm(differences, axis=0) + 1e-300
                weights = np.linalg.lstsq(differences / norms, move.ravel(), rcond=1e-10)[0] / norms
                leap = -np.tensordot(weights, np.diff(ends, axis=0), 1)
                change = np.abs(estimate.change_to(stepped)).max()
                yield Progress(stepped, height, change, max(np.abs(leap).max(), change * self.slowness))
                # Where the likelihood is not concave, the leap points downhill.
                leap *= np.sign((leap * move).sum()) / max(1, 2 * np.linalg.norm(leap))
                for share in 1, 1 / 4, 1 / 16, 0:
                    try:
                        estimate = origin.changed_by(end + share * leap)
                        stepped, new_height = self._step(estimate)
                    except np.linalg.LinAlgError:
                        if share == 0:
                            raise
                        continue
                    if new_height > height - _ROUNDING * (abs(height) + 1e6):
                        break
                height = new_height
                if share < 1:
                    break

    def _step(self, estimate: Estimate) -> tuple[Estimate, float]:
        """The next estimate, and the penalised log likelihood of this one."""
        levels, d, (mean, whitener) = self.levels, self._data.dim, estimate
        added, height = np.zeros(levels.products.shape[1:]), 0.0
        new_whitener, intercepts = np.zeros((d, d)), np.zeros(mean.shape)
        for level in reversed(range(len(levels.ends))):
            start, end, n = levels.starts[level], levels.ends[level], levels.counts[level]
            precision = whitener[:, :end] @ whitener[:, :end].T
            for run in self._runs[level]:
                height += _add_expectations(run, mean, precision, added)
            products = levels.products[level] + added
            explained = (root := self._roots[level]).T @ products[d:, :end]
            scatter = products[:end, :end] - explained.T @ explained + self._ridge * np.eye(end)
            centre = root @ explained
            own = whitener[:end, start:end]
            shifts = (centre - mean[:, :end]) @ own
            misfit = (own * (scatter @ own)).sum() + (shifts * (products[d:, d:] @ shifts)).sum()
            height += (n + self._ridge) * np.log(whitener.diagonal()[start:end]).sum() - misfit / 2
            new_whitener[:end, start:end] = _whitener(scatter / (n + self._ridge))[:, start:]
            intercepts[:, start:end] = centre @ new_whitener[:end, start:end]
        return Estimate(np.linalg.solve(new_whitener.T, intercepts.T).T, new_whitener), height


def _whitener(covariance: np.ndarray) -> np.ndarray:
    factor = np.linalg.cholesky(covariance, upper=True)
    if factor.diagonal().min() ** 2 < _SINGULAR:  # a singular matrix often factors, by luck
        raise np.linalg.LinAlgError
    return np.triu(np.linalg.inv(factor))


def _add_expectations(run: _Run, mean: np.ndarray, precision: np.ndarray, products: np.ndarray) -> float:
    """Add what the missing cells are expected to bring to the products, and return their entropy."""
    block = run.columns[:, :, None], run.columns[:, None, :]
    spreads, filled = np.linalg.inv(precision[block]), np.zeros_like(run.rows)
    gaps = np.arange(len(filled))[:, None], run.columns[run.pattern]
    d = len(precision)
    deviations = run.rows[:, d:] @ mean - run.rows[:, :d]
    # With nearly collinear columns, a second pass removes the rounding error of the first.
    for _ in range(2 if precision.max() > _ILL_CONDITIONED else 1):
        pulls = ((deviations - filled[:, :d]) @ precision)[gaps]
        filled[gaps] += np.einsum("rab,rb->ra", spreads[run.pattern], pulls)
    cross = filled.T @ (run.rows + filled / 2)
    products += cross + cross.T
    np.add.at(products, block, spreads * run.sizes[:, None, None])
    return run.sizes @ np.linalg.slogdet(spreads)[1] / 2
