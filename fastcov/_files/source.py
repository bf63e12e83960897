"""What every format gives: a sample of its first rows, and then the chosen columns in blocks."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

CELLS_IN_SAMPLE = 2**15
FEWEST_ROWS_IN_SAMPLE = 100

Say = Callable[[str], None]  # tells the user what was set aside or assumed


class Options(NamedTuple):
    """None leaves a choice to the file."""

    columns: Sequence[str] | None = None
    na_values: Sequence[str] = ()
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int = 0
    sheet: str | None = None


class Row(NamedTuple):
    line: int
    cells: Sequence[str]


class Block(NamedTuple):
    lines: Sequence[int]
    values: np.ndarray  # NaN where a cell is missing


class Source(NamedTuple):
    names: list[str]
    sample: list[Row]  # the first rows of data, with one cell for each name
    blocks: Callable[[list[int]], Iterator[Block]]  # of the columns at these places, from the top each time
    row_word: str = "line"


def rows_in(cells: int, width: int) -> int:
    return max(FEWEST_ROWS_IN_SAMPLE, cells // max(1, width))
