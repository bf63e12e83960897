"""The formats whose cells have types: xlsx, Parquet and .npy."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._extras import require
from .layout import filled_rows, first_rows, layout_of
from .source import CELLS_IN_SAMPLE, Block, Options, Row, Say, Source, rows_in
from .spelling import Spelling

_CELLS_IN_BLOCK = 2**16

# From the places of some columns and a number of rows, to batches that hold one array for each column.
Batches = Callable[[list[int], int], Iterator[list[np.ndarray]]]


def xlsx_source(path: Path, options: Options, spelling: Spelling, say: Say) -> Source:
    openpyxl = require("openpyxl", "files")

    def rows() -> Iterator[Row]:
        with path.open("rb") as file:
            try:
                with warnings.catch_warnings(action="ignore"):  # of styles, which do not concern us
                    book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            except Exception as error:  # a damaged archive raises a dozen kinds
                raise ValueError(f"this is not a readable xlsx workbook: {error}") from None
            titles = [sheet.title for sheet in book.worksheets]
            if options.sheet is None and titles[1:]:
                say(f"read the first of the sheets {titles}; choose another with --sheet")
            if options.sheet not in (None, *titles):
                raise ValueError(f"no sheet is named {options.sheet!r}; the sheets are {titles}")
            sheet = book[options.sheet or titles[0]]
            sheet.reset_dimensions()  # some programs record too small a size, which would cut the table
            for line, cells in enumerate(sheet.iter_rows(values_only=True), 1):
                if line > options.skip:
                    yield Row(line, [_as_text(cell, spelling) for cell in cells])

    sample = first_rows(rows())
    width = max((len(row.cells) for row in sample), default=0)
    padded = [Row(line, [*cells, *[""] * (width - len(cells))]) for line, cells in sample]
    layout = layout_of(padded, options.header, spelling, say)._replace(fewest_cells=0)

    def blocks(places: list[int]) -> Iterator[Block]:
        data = (row for row in filled_rows(rows()) if row.line >= layout.sample[0].line)
        while batch := list(itertools.islice(data, rows_in(_CELLS_IN_BLOCK, width))):
            yield layout.block(batch, places, spelling)

    return Source(layout.names, layout.sample, blocks)


def parquet_source(path: Path, options: Options, spelling: Spelling, say: Say) -> Source:
    parquet = require("pyarrow.parquet", "files")
    names = parquet.read_schema(path).names

    def batches(places: list[int], size: int) -> Iterator[list[np.ndarray]]:
        chosen = [names[place] for place in places]
        with contextlib.closing(parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20)) as file:
            for batch in file.iter_batches(size, columns=chosen, use_threads=False):
                yield [batch[name].to_numpy(zero_copy_only=False) for name in chosen]

    return _columnar_source(names, batches, spelling)


def npy_source(path: Path, options: Options, spelling: Spelling, say: Say) -> Source:
    array = np.load(path, mmap_mode="r")
    shape, fields = array.shape, array.dtype.names
    if array.ndim not in ((1,) if fields else (1, 2)):
        raise ValueError(f"the array must be a table of shape (n, d), not {shape}")
    names = list(fields or (f"x{place}" for place in range(shape[1] if shape[1:] else 1)))

    def batches(places: list[int], size: int) -> Iterator[list[np.ndarray]]:
        for start in range(0, shape[0], size):
            # Mapped afresh, so that the pages already read leave the process's memory.
            part = np.load(path, mmap_mode="r")[start : start + size]
            yield [part[names[at]] if fields else part.reshape(len(part), -1)[:, at] for at in places]

    return _columnar_source(names, batches, spelling)


def _columnar_source(names: list[str], batches: Batches, spelling: Spelling) -> Source:
    width = len(names)
    first = next(batches(list(range(width)), rows_in(CELLS_IN_SAMPLE, width)), [])
    cells = zip(*(_texts(column, spelling) for column in first), strict=True)
    if not (sample := list(itertools.starmap(Row, enumerate(cells, 1)))):
        raise ValueError("the table is empty")

    def blocks(places: list[int]) -> Iterator[Block]:
        top = 1
        for columns in batches(places, rows_in(_CELLS_IN_BLOCK, len(places))):
            lines = range(top, top + len(columns[0]))
            values = [
                column if column.dtype.kind in "biuf" else spelling.values(_texts(column, spelling))
                for column in columns
            ]
            block = Block(lines, np.stack(values, 1, dtype=float))
            for row, at in np.argwhere(np.isinf(block.values))[:1]:
                cell = _as_text(columns[at][row], spelling)
                raise ValueError(
                    f"row {lines[row]}, column {names[places[at]]!r} is {cell!r}, {spelling.fault(cell)}"
                )
            yield block
            top = lines.stop

    return Source(names, sample, blocks, "row")


def _texts(column: np.ndarray, spelling: Spelling) -> list[str]:
    return [_as_text(cell, spelling) for cell in column]


def _as_text(cell: Any, spelling: Spelling) -> str:
    if isinstance(cell, float | np.floating):
        return str(cell).replace(".", spelling.decimal)
    return "" if cell is None else str(cell).strip()
