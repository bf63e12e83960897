"""A posterior as a labelled table, for a terminal, a notebook or pandas."""

import html
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._extras import require

_ROWS_SHOWN = 80


class Section(NamedTuple):
    quantity: str
    entries: tuple[np.ndarray, ...]  # the columns of the data that each row is about, or its label
    values: np.ndarray  # (*batch, entries, 4): mean, standard deviation, low, high


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Print it, show it in a notebook, or call `to_pandas`. A value that does not exist is NaN.

    Attributes
    ----------
    title, names, level : str, list of str, and float
        The method and the size of the data, the columns, and the probability of the intervals.
    sections : list
        The numbers, for each quantity; `to_pandas` labels them.
    diagnostics : dict
        The method's figures, such as "lowest ESS".
    problems, notes : list of str
        Why the run cannot be trusted, if so, and any other remarks.
    """

    title: str
    names: list[str]
    level: float
    sections: list[Section]
    diagnostics: dict[str, float]
    problems: list[str]
    notes: list[str]

    def to_pandas(self) -> Any:
        """A DataFrame of mean, std, low and high, by quantity, row and column (and item, in a batch)."""
        pd = require("pandas", "pandas")
        is_batch = any(section.values.ndim > 2 for section in self.sections)
        index = ["quantity", "item", "row", "column"]
        rows = [
            (section.quantity, item, labels[0], labels[-1], *values)
            for section in self.sections
            for item, labels, values in self._rows(section)
        ]
        frame = pd.DataFrame(rows, columns=[*index, "mean", "std", "low", "high"]).set_index(index)
        return frame if is_batch else frame.droplevel("item")

    def to_string(self, max_rows: int | None = None) -> str:
        """The table as text.

        Parameters
        ----------
        max_rows : int, optional
            The most rows for each quantity; by default all.
        """
        blocks = ["\n".join([self.title, *self._remarks()])]
        for section in self.sections:
            if table := self._table(section, max_rows):
                blocks.append("\n".join(aligned(table)))
        return "\n\n".join(blocks)

    def __repr__(self) -> str:
        return self.to_string(_ROWS_SHOWN)

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        parts = [f"<p>{html.escape(line)}</p>" for line in (self.title, *self._remarks())]
        for section in self.sections:
            if table := self._table(section, _ROWS_SHOWN):
                body = "".join(row(cells, "td") for cells in table[1:])
                parts.append(f"<table><thead>{row(table[0], 'th')}</thead><tbody>{body}</tbody></table>")
        # The class names stop Jupyter from typesetting a column name with dollar signs.
        return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(parts) + "</div>"

    def _remarks(self) -> list[str]:
        figures = ", ".join(f"{name} {_figure(value)}" for name, value in self.diagnostics.items())
        return [*filter(None, [figures]), *(f"Warning: {problem}" for problem in self.problems), *self.notes]

    def _rows(self, section: Section) -> Iterator[tuple[int, list[str], list[float]]]:
        entries = [each.tolist() for each in section.entries]  # NumPy's scalars are slow to format
        for item, index in enumerate(np.ndindex(section.values.shape[:-2])):
            for *columns, values in zip(*entries, section.values[index].tolist(), strict=True):
                yield item, [each if isinstance(each, str) else self.names[each] for each in columns], values

    def _table(self, section: Section, max_rows: int | None) -> list[list[str]]:
        tail = 100 * (1 - self.level) / 2
        table = [[section.quantity.replace("_", " "), "mean", "std", f"{tail:g}%", f"{100 - tail:.10g}%"]]
        for item, labels, values in self._rows(section):
            if max_rows is not None and len(table) > max_rows:
                rest = math.prod(section.values.shape[:-1]) - max_rows
                return [*table, [f"... {rest} more; see to_string()", "", "", "", ""]]
            prefix = f"[{item}] " if section.values.ndim > 2 else ""
            table.append([prefix + ", ".join(map(printable, labels)), *_estimates(values)])
        return table if len(table) > 1 else []


def aligned(table: list[list[str]]) -> list[str]:
    """Lines with a label on the left, and figures flush right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for label, *cells in table
    ]


def printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


def _estimates(values: list[float]) -> list[str]:
    """Four significant digits, or as many more as it takes to show two digits of the standard deviation."""
    mean, std = values[:2]
    digits = 4 if not abs(mean) > 100 * std > 0 else min(15, 3 + int(math.log10(abs(mean) / std)))
    shown = zip(values, (digits, 3, digits, digits), strict=True)
    return ["-" if math.isnan(value) else f"{value:#.{count}g}".rstrip(".") for value, count in shown]
