"""The pairs of columns that are linked given all the others, as a table."""

from __future__ import annotations

import functools
import html
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _checks as checks
from .._extras import require
from .._likelihoods.pair_scores import PairScores
from .discoveries import q_values
from .summary import aligned, printable

if TYPE_CHECKING:
    from .base import Posterior

_ROWS_SHOWN = 80


class Edges:
    """What `Posterior.edges` returns. Print it, take its `len`, or call `to_pandas`.

    Attributes
    ----------
    fdr : float
        The share of the listed edges that may be false, on average.
    names : list of str
        The columns.
    pairs : ndarray of int, shape (m, 2)
        The positions of each edge's two columns, the surest edge first.
    q_values : ndarray, shape (m,)
        For each edge, the least `fdr` at which it is listed.
    """

    def __init__(self, posterior: Posterior, tests: PairScores, fdr: float) -> None:
        self._posterior, self._allowances = posterior, tests.allowances
        self.fdr, self.names = fdr, posterior.names
        rates = q_values(tests.scores, tests.hints)
        listed = np.flatnonzero(rates <= fdr)
        listed = listed[np.lexsort([-np.abs(tests.scores[listed]), rates[listed]])]
        self.pairs = checks.read_only(np.transpose(np.triu_indices(posterior.dim, 1))[listed])
        self.q_values = checks.read_only(rates[listed])

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def adjacency(self) -> np.ndarray:
        """Whether each pair is an edge, of shape (d, d). It is symmetric, and False on the diagonal."""
        matrix = np.zeros((len(self.names),) * 2, bool)
        matrix[*self.pairs.T] = True
        return matrix | matrix.T

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each edge.

        `source` and `target` name its columns; `mean`, `low` and `high` are the posterior mean and the 95%
        interval of their partial correlation; `q_value` is as in `q_values`.
        """
        sources, targets = np.array(self.names, object)[self.pairs.T]
        mean, low, high = self._estimates
        columns = {"source": sources, "target": targets, "mean": mean, "low": low, "high": high}
        return require("pandas", "pandas").DataFrame(columns | {"q_value": self.q_values})

    def to_string(self, max_rows: int | None = None) -> str:
        """The table as text.

        Parameters
        ----------
        max_rows : int, optional
            The most edges to show; by default all.
        """
        count = len(self) if max_rows is None else checks.count(max_rows, "max_rows", 0)
        lines = self._remarks()
        if len(self):
            names = list(map(printable, self.names))
            table = [["partial correlation", "mean", "2.5%", "97.5%", "q-value"]]
            for (i, j), estimates, rate in zip(
                self.pairs[:count], self._estimates.T, self.q_values, strict=False
            ):
                shown = f"{rate:.4f}" if rate >= 1e-4 else "<0.0001"
                table.append([f"{names[i]}, {names[j]}", *(f"{value:z.3f}" for value in estimates), shown])
            lines += ["", *aligned(table)]
        if count < len(self):
            lines.append(f"... {len(self) - count} more; see to_string()")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.to_string(_ROWS_SHOWN)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    @functools.cached_property
    def _estimates(self) -> np.ndarray:
        """Made when first shown, since on a wide table they cost far more than the tests."""
        if not len(self):
            return np.zeros((3, 0))
        post = self._posterior
        matrices = post.mean("partial_correlation"), *post.interval(of="partial_correlation")
        return np.array([matrix[*self.pairs.T] for matrix in matrices])

    def _remarks(self) -> list[str]:
        d = len(self.names)
        count = f"{len(self):,} of {d * (d - 1) // 2:,} pairs"
        lines = [f"Edges at a false discovery rate of {100 * self.fdr:g}%: {count}"]
        if self._allowances:
            lines.append(f"The tests allow for {' and '.join(self._allowances)}.")
        return lines + [f"Warning: {problem}" for problem in self._posterior.problems]
