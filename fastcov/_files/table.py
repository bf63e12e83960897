"""From a file of any format to the data that the methods take."""

import contextlib
import functools
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..scatter import Scatter
from .binary import npy_source, parquet_source, xlsx_source
from .columns import choose_columns
from .source import Block, Options, Say, Source
from .spelling import Spelling
from .text import text_source

_BY_SIGNATURE = {b"PAR1\x15": parquet_source, b"PK\x03\x04": xlsx_source, b"\x93NUMP": npy_source}
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
_COMMON_CODES = ("-99", "-999", "-9999", "-999.0", "-9999.0")


class Frame:
    """Rows with the names of their columns: as much of a DataFrame as the methods need."""

    def __init__(self, values: np.ndarray, columns: list[str]) -> None:
        self.values, self.columns = values, columns

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)


class Table(NamedTuple):
    names: list[str]
    n: int
    n_missing: int
    data: Scatter | Frame  # the rows are kept only if cells are missing


def read_table(file: str, options: Options, assume_centered: bool, say: Say) -> Table:
    """Read a path, or standard input for "-"."""
    say = functools.cache(say)  # a file with missing cells is read twice
    with _rereadable(file) as path:
        with path.open("rb") as stream:
            head = stream.read(5)
        open_source = next((of for mark, of in _BY_SIGNATURE.items() if head.startswith(mark)), text_source)
        if options.sheet is not None and open_source is not xlsx_source:
            raise ValueError("--sheet is for xlsx files")
        spelling = Spelling(options)
        source = open_source(path, options, spelling, say)
        places = choose_columns(source, options.columns, spelling, say)
        _check_sample(source, places, spelling, say)
        names = [source.names[place] for place in places]
        rows = functools.partial(_rows_with_values, source, places, spelling.missing_numbers, say)

        scatter: Any = 0
        for values in rows():
            if np.isnan(values).any():
                cells = np.concatenate(list(rows()))
                return Table(names, len(cells), int(np.isnan(cells).sum()), Frame(cells, names))
            scatter += Scatter.from_data(values, assume_centered=assume_centered, names=names)
        return Table(names, scatter.n, 0, scatter)


@contextlib.contextmanager
def _rereadable(file: str) -> Iterator[Path]:
    """The file itself, or a copy on disk of what comes through a pipe."""
    if file != "-" and Path(file).is_file():
        yield Path(file)
        return
    with tempfile.TemporaryDirectory(prefix="fastcov-") as folder:
        with (
            contextlib.nullcontext(sys.stdin.buffer) if file == "-" else open(file, "rb") as pipe,
            open(path := Path(folder, "input"), "wb") as copy,
        ):
            shutil.copyfileobj(pipe, copy)
        yield path


def _check_sample(source: Source, places: list[int], spelling: Spelling, say: Say) -> None:
    """Look for numbers that are not data: a labelled summary row, and codes for a missing cell."""
    for line, cells in source.sample[-3:]:
        for place, cell in enumerate(cells):
            if _TOTAL.fullmatch(cell) and sum(row.cells[place] == cell for row in source.sample) == 1:
                raise ValueError(f"{source.row_word} {line} is labelled {cell!r}, so is not data; remove it")
    seen = {row.cells[place] for row in source.sample for place in places}
    for code in _COMMON_CODES:
        if code in seen and float(code) not in spelling.missing_numbers:
            say(f"read {code} as a number; pass --na-values={code} if it means missing")


def _rows_with_values(
    source: Source, places: list[int], codes: list[float], say: Say
) -> Iterator[np.ndarray]:
    """Blocks of rows, without those in which every cell is missing."""
    blank_count, first_blank, count, sums, last = 0, 0, 0, np.zeros(len(places)), None
    for lines, values in source.blocks(places):
        if codes:
            values[np.isin(values, codes)] = np.nan
        filled = values
        if (is_missing := np.isnan(values)).any():
            is_blank, filled = is_missing.all(1), np.where(is_missing, 0, values)
            if is_blank.any():
                first_blank = first_blank or lines[is_blank.argmax()]
                blank_count = blank_count + is_blank.sum()
                lines, values = np.array(lines)[~is_blank].tolist(), values[~is_blank]
        if len(values):
            count, sums, last = count + len(values), sums + np.einsum("ij->j", filled), Block(lines, values)
            yield values
    if last is None:
        raise ValueError("every cell of the chosen columns is missing")
    if count > 5 and _is_total(last.values, sums):
        raise ValueError(f"{source.row_word} {last.lines[-1]} is the total of the rows above it; remove it")
    if blank_count:
        rows = "1 row" if blank_count == 1 else f"{blank_count:,} rows"
        say(f"left out {rows} with no value in the chosen columns, first at {source.row_word} {first_blank}")


def _is_total(values: np.ndarray, sums: np.ndarray) -> bool:
    """Whether the last row adds up all the others, which makes it half of the `sums`."""
    last = values[-1]
    is_sum = np.isnan(last) | np.isclose(2 * last, sums, rtol=1e-4, atol=0)
    # Among a few small counts, an ordinary row can equal the sum by chance.
    stands_out = abs(last) > 2 * abs(np.nan_to_num(values[:-1])).max(0, initial=0)
    return bool(is_sum.all() and stands_out.any())
