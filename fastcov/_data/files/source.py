"""What every format gives: a sample of its first rows, and then the chosen columns in blocks."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

CELLS_IN_SAMPLE = 2**15
FEWEST_ROWS = 100

Say = Callable[[str], None]  # tells the user what was set aside or assumed


class Options(NamedTuple):
    """None leaves a choice to the file."""

    columns: Sequence[str] | None = None
    na_values: Sequence[str] = ()
    data_values: Sequence[float] = ()
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int = 0
    sheet: str | None = None
    groups: str | None = None
    covariates: Sequence[str] = ()
    weights: str | None = None


class Row(NamedTuple):
    line: int
    cells: Sequence[str]


class Block(NamedTuple):
    lines: np.ndarray
    values: np.ndarray  # NaN where a cell is missing, and infinite where it is not a number
    texts: Sequence[Any] | None = None  # the cells of each column, unless they are all numbers
    labels: Sequence[str] = ()  # the cells of the column of labels, if one was asked for


class Source(NamedTuple):
    names: list[str]
    sample: Sequence[Sequence[str]]  # the first cells of each column
    declared: dict[int, str]  # the columns that the file itself shows not to be measurements, and why
    # Of the columns at some places, and perhaps one of labels, from the top.
    blocks: Callable[[list[int], int | None, Say], Iterator[Block]]
    row_word: str = "line"
