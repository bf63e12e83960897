"""The scatter that is left once the groups' means and the covariates are taken out, from one pass."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from .._kernels.chains.imputation import ALIASED
from .._linalg import gram, standardise, upper_root
from .cells import refuse_cells
from .design import Block, Design, distinct, indicators
from .moments import Moments
from .sketch import Sketch, joined

ROUNDING = 1e-13  # what is left of a column that the mean explains, relative to its size before
_COLLINEAR = 1e-10
_CELLS_IN_FACTORISATION = 2**15


class Fitted(NamedTuple):
    """A row's expected measurements are its group's, plus the slopes times its covariates' excess."""

    slopes: np.ndarray  # (covariate, d)
    centres: np.ndarray  # (group, d + covariates)
    counts: np.ndarray  # of each group's rows

    def sketch(self, sketch: Sketch, location: np.ndarray, terms: int) -> Sketch:
        """From `Block.sketched`, to rows that all have the mean `location`.

        Each counts for what the mean leaves of it: a half in a pair, whose residuals mirror each other.
        """
        d, sketch = len(location), sketch.item(0)
        sketch = sketch._replace(counts=sketch.counts * ~np.isnan(sketch.rows[:, :d]).all(1)).item(0)
        measured = sketch._replace(rows=sketch.rows[:, :d], head=sketch.head[:, :d])
        if terms == 1:
            return measured
        of_covariates = (terms - np.count_nonzero(self.counts)) / self.counts.sum()
        left = (1 - 1 / self.counts[sketch.rows[:, -1].astype(int)].clip(1)) * max(0.01, 1 - of_covariates)
        is_kept, head = left > 0, _innovations(self._residuals(sketch.head), sketch.head[:, -1])
        return sketch._replace(
            rows=(self._residuals(sketch.rows)[is_kept] / np.sqrt(left[is_kept, None])) + location,
            counts=(sketch.counts * left)[is_kept],
            places=sketch.places[is_kept],
            head=head + location,
            counted=max(1, sketch.counted - terms + 1),
            measured=measured._replace(rows=measured.rows[is_kept]),
        )

    def _residuals(self, rows: np.ndarray) -> np.ndarray:
        deviations, d = rows[:, :-2] - self.centres[rows[:, -1].astype(int)], self.slopes.shape[1]
        return deviations[:, :d] - deviations[:, d:] @ self.slopes


def _innovations(residuals: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Helmert's contrasts with the earlier rows of each group. Plain residuals would look anticorrelated."""
    order = groups.argsort(kind="stable")
    values, firsts = residuals[order], groups[order].searchsorted(groups[order])
    terms = np.stack([np.nan_to_num(values), ~np.isnan(values)])
    before = terms.cumsum(1) - terms
    sums, counts = before - before[:, firsts]
    contrasts = np.where(
        counts > 0, (values - sums / counts.clip(1)) * np.sqrt(counts / (counts + 1)), np.nan
    )
    return contrasts[order.argsort()]


class Groups(NamedTuple):
    """Of the measurements and then the covariates. As in `Moments`, a group's mean is origin + offset."""

    counts: np.ndarray
    origins: np.ndarray
    offsets: np.ndarray
    root: np.ndarray  # root' root is the scatter within groups; a regression on it loses half the digits

    @classmethod
    def of(cls, block: Block, has_covariates: bool) -> tuple["Groups", np.ndarray]:
        """Also which groups they are."""
        rows, groups, weights = block
        if weights is not None and not (counts := weights > 0).all():
            rows, groups, weights = rows[counts], groups[counts], weights[counts]
        n, (present, groups) = len(rows), distinct(groups)
        members = np.zeros(len(present), np.intp)
        members[groups] = np.arange(n)
        origins = rows[members]
        rows = rows - origins.take(groups, 0)
        sums = indicators(groups, weights)
        counts = np.bincount(groups, weights, len(present)).astype(float)
        rows -= (offsets := sums @ rows / counts[:, None]).take(groups, 0)
        if weights is not None:
            rows *= np.sqrt(weights)[:, None]
        if not has_covariates and n > rows.shape[1] and np.isfinite(scatter := gram(rows)).all():
            sds, correlation = standardise(scatter)
            rows = upper_root(correlation) * sds
        return cls(counts, origins, offsets, _triangle(rows)), present

    def merged(self, other: "Groups", places: np.ndarray) -> "Groups":
        """With the other's groups at these places, which may be new."""
        more = max(0, places.max(initial=-1) + 1 - len(self.counts))
        counts, origins, offsets = (np.pad(x, [(0, more)] + [(0, 0)] * (x.ndim - 1)) for x in self[:3])
        is_new = counts[places] == 0
        origins[places[is_new]] = other.origins[is_new]
        gaps = (other.origins - origins[places]) + (other.offsets - offsets[places])
        shares = other.counts / (counts[places] + other.counts).clip(1e-300)
        between = gaps[~is_new] * np.sqrt(counts[places] * shares)[~is_new, None]
        offsets[places] += gaps * shares[:, None]
        counts[places] += other.counts
        return Groups(counts, origins, offsets, _triangle(np.vstack([self.root, other.root, between])))


def _triangle(rows: np.ndarray) -> np.ndarray:
    """R of their QR factorisation, by pieces that stay in the cache."""
    width = rows.shape[1]
    if len(rows) <= width or not width:
        return rows[:width]
    if len(rows) > 2 * (step := max(_CELLS_IN_FACTORISATION // width, 8 * width)):
        return _triangle(np.vstack([_triangle(rows[at : at + step]) for at in range(0, len(rows), step)]))
    return np.triu(scipy.linalg.lapack.dgeqrt(min(32, width), rows)[0][:width])


def independent_basis(columns: np.ndarray) -> np.ndarray:
    """B such that columns @ B is orthonormal, and spans what they do beyond rounding."""
    peaks = np.abs(columns).max(0, initial=0)
    peaks[peaks == 0] = np.inf
    _, values, vectors = np.linalg.svd(_triangle(columns / peaks), full_matrices=False)
    is_kept = values > _COLLINEAR * values.max(initial=0)
    return vectors[is_kept].T / values[is_kept] / peaks[:, None]


def least_squares(terms: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, int]:
    """The coefficients and the terms' rank, where the first term is 1 and the others are of its size."""
    root = inverse_root(terms.T @ terms)
    return root @ (root.T @ (terms.T @ values)), root.shape[1]


def inverse_root(products: np.ndarray) -> np.ndarray:
    """W (terms, rank), where W W' inverts the products of some rows' terms as far as those rows fix them."""
    values, vectors = np.linalg.eigh(products)
    is_kept = values > ALIASED * products[0, 0]
    return vectors[:, is_kept] / np.sqrt(values[is_kept])


class Regression(NamedTuple):
    dim: int
    covariates: list[str]
    labels: dict[Any, int]
    groups: Groups
    sketch: Sketch | None  # from `Block.sketched`

    @classmethod
    def of(cls, design: Design, budget: int) -> "Regression":
        """Raises `MissingCellError` for a row that has some of its measurements only."""
        d, width, first_row, sketch = design.dim, design.dim + len(design.covariates), 0, None
        total = Groups(np.zeros(0), *np.zeros((3, 0, width)))
        for block in design.blocks():
            if (is_missing := np.isnan(block.cells)).any():
                is_missing &= True if block.weights is None else block.weights[:, None] > 0
                refuse_cells(is_missing, block.cells, design.names, first_row)
            with np.errstate(all="ignore"):  # the result is checked
                total, first_row = total.merged(*Groups.of(block, width > d)), first_row + len(block.cells)
            sketch = block.sketched(d, budget, sketch)
        return cls(d, design.covariates, design.labels, total, sketch)

    def merged(self, other: "Regression") -> "Regression":
        if self.covariates != other.covariates:
            raise ValueError(
                f"cannot merge scatters whose covariates differ: {self.covariates} and {other.covariates}"
            )
        if self.groups.counts.any() and other.groups.counts.any() and bool(self.labels) != bool(other.labels):
            raise ValueError("cannot merge a scatter that has groups with one that has none")
        labels = dict(self.labels if self.groups.counts.any() else {})
        places = np.array([labels.setdefault(label, len(labels)) for label in other.labels] or [0])
        groups, sketch = self.groups.merged(other.groups, places[: len(other.groups.counts)]), self.sketch
        if not self.groups.counts.any():
            sketch = other.sketch
        elif self.sketch and other.sketch:
            rows, head = (  # with their groups renumbered; the last term keeps a NaN
                np.column_stack([x[:, :-1], places[np.nan_to_num(x[:, -1]).astype(int)] + 0 * x[:, -1]])
                for x in (other.sketch.rows, other.sketch.head)
            )
            sketch = joined(self.sketch, other.sketch._replace(rows=rows, head=head))
        return self._replace(labels=labels, groups=groups, sketch=sketch)

    def solved(self) -> tuple[Moments, int, Sketch | None]:
        """The residuals' scatter with the overall mean, the mean's independent terms, and a sketch."""
        d, (counts, origins, offsets, root) = self.dim, self.groups
        if not counts.any():
            return Moments(np.array(0.0), np.zeros(d), np.zeros(d), np.zeros((d, d))), 1, None
        if not np.isfinite(root).all():
            raise ValueError("the squares of the data are outside the range of float64; change their units")
        basis = independent_basis(root[:, d:])
        slopes = basis @ ((root[:, d:] @ basis).T @ root[:, :d])
        residuals = root[:, :d] - root[:, d:] @ slopes
        residuals *= np.abs(residuals).max(0) > ROUNDING * np.abs(root[:, :d]).max(0)
        n, origin, terms = counts.sum(), origins[counts.argmax()], np.count_nonzero(counts) + basis.shape[1]
        offset = counts @ (origins - origin + offsets) / n
        with np.errstate(all="ignore"):
            moments = Moments(np.asarray(n), origin[:d], offset[:d], gram(residuals))
        fitted, location = Fitted(slopes, origins + offsets, counts), (origin + offset)[:d]
        return moments, int(terms), self.sketch and fitted.sketch(self.sketch, location, terms)
