"""The formats whose cells have types: xlsx, Parquet and .npy."""

import csv
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..._extras import require
from ..._warnings import silenced
from ..cells import REAL_KINDS
from ..frames import extension_of, index_columns
from .source import CELLS_IN_SAMPLE, FEWEST_ROWS, Block, Say, Source
from .spelling import Spelling

_CELLS_IN_BLOCK = 2**17

# From the places of some columns and a number of rows, to batches that hold one array for each column.
Batches = Callable[[list[int], int], Iterator[list[np.ndarray]]]


def sheet_as_text(path: Path, target: Path, title: str | None, spelling: Spelling, say: Say) -> None:
    """Write a sheet of an xlsx workbook with tabs, one line for each row."""
    load = require("openpyxl", "files").load_workbook
    with path.open("rb") as file, target.open("w", encoding="utf-8", newline="") as text:
        try:
            with silenced():  # of styles, which do not concern us
                books = [load(file, read_only=True, data_only=values) for values in (True, False)]
            # Libraries that cannot calculate store 0 for a formula, and ask the next program to do it.
            is_stale = re.search(b'fullCalcOnLoad="(1|true)"', zipfile.ZipFile(file).read("xl/workbook.xml"))
        except Exception as error:  # a damaged archive raises a dozen kinds
            raise ValueError(f"this is not a readable xlsx workbook: {error}") from None
        titles = [sheet.title for sheet in books[0].worksheets]
        if title is None and titles[1:]:
            say(f"read the first of the sheets {titles}; choose another with --sheet")
        if title not in (None, *titles):
            raise ValueError(f"no sheet is named {title!r}; the sheets are {titles}")
        sheet, as_typed = (book[title or titles[0]] for book in books)
        width, writer = sheet.max_column or 0, csv.writer(text, delimiter="\t")
        for each in sheet, as_typed:
            each.reset_dimensions()  # some programs record too small a size, which would cut the table
        formulas = enumerate(as_typed.iter_rows())  # read only as far as some cell is in doubt
        for line, cells in enumerate(sheet.iter_rows()):
            doubts = [x.data_type == "n" and (x.value is None or (is_stale and x.value == 0)) for x in cells]
            typed = next(row for at, row in formulas if at == line) if any(doubts) else ()
            for cell in (x for x, doubt in zip(typed, doubts, strict=False) if doubt and x.data_type == "f"):
                raise ValueError(
                    f"cell {cell.coordinate} is a formula with no stored value; recalculate the workbook in "
                    "a spreadsheet program and save it"
                )
            width = max(width, len(cells))
            texts = [re.sub(r"[\r\n]+", " ", spelling.text(x.value)) for x in cells]
            writer.writerow(texts + [""] * (width - len(texts)))


def parquet_source(path: Path, spelling: Spelling, say: Say) -> Source:
    import pyarrow as pa
    import pyarrow.parquet as parquet

    if (path / "_delta_log").exists():
        raise ValueError("a Delta table keeps the files of deleted rows; export it to Parquet first")
    if not (files := parquet.ParquetDataset(path, partitioning=None).files if path.is_dir() else [path]):
        raise ValueError("the folder holds no Parquet files")
    schema = parquet.read_schema(files[0])
    for key in re.findall(r"([^/]+)=[^/]*/", Path(files[0]).relative_to(path).as_posix()):
        say(f"set aside column {key!r}: it names the folders")

    def cells(column: Any) -> np.ndarray:
        if not re.match("bool|u?int|(half)?float|double|decimal|null", str(column.type)):
            return np.fromiter(column.to_pylist(), object)
        floats = pa.RecordBatch.from_arrays([column.cast(pa.float64(), safe=False)], ["x"])
        return floats.to_tensor(null_to_nan=True).to_numpy()[:, 0]  # the column's own would import pandas

    def batches(places: list[int], size: int) -> Iterator[list[np.ndarray]]:
        chosen = [schema.names[place] for place in places]
        for each in files:
            with parquet.ParquetFile(each, pre_buffer=False, buffer_size=2**20) as file:
                if set(found := file.schema_arrow.names) != set(schema.names):
                    raise ValueError(f"{each} has the columns {found}, but {files[0]} has {schema.names}")
                for batch in file.iter_batches(size, columns=chosen, use_threads=False):
                    yield [cells(batch[name]) for name in chosen]

    declared, index = {}, index_columns(schema)
    for place, field in enumerate(schema):
        extension = extension_of(field.type, field)
        if field.name in index:
            declared[place] = "it labels the rows"
        elif pa.types.is_temporal(field.type) or extension == "pandas.period":
            declared[place] = "it holds dates or times"
        elif pa.types.is_nested(field.type) or extension:
            declared[place] = f"it is of type {extension or field.type}"
    return _columnar_source(schema.names, declared, batches, spelling)


def npy_source(path: Path, spelling: Spelling) -> Source:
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

    return _columnar_source(names, {}, batches, spelling)


def _columnar_source(
    names: list[str], declared: dict[int, str], batches: Batches, spelling: Spelling
) -> Source:
    def texts(column: np.ndarray) -> list[str]:
        return list(map(spelling.text, column.astype(int) if column.dtype == bool else column))

    undecided = [place for place in range(len(names)) if place not in declared]
    if (first := next(batches(undecided, max(FEWEST_ROWS, CELLS_IN_SAMPLE // len(names))), None)) is None:
        raise ValueError("the table is empty")
    sample = dict(zip(undecided, map(texts, first), strict=True))

    def blocks(places: list[int], labelled: int | None, say: Say) -> Iterator[Block]:
        top, wanted = 1, places if labelled is None else [*places, labelled]
        for columns in batches(wanted, max(10 * FEWEST_ROWS, _CELLS_IN_BLOCK // len(places))):
            labels = () if labelled is None else texts(columns.pop())
            numbers = [x if x.dtype.kind in REAL_KINDS else spelling.values(texts(x)) for x in columns]
            lines = np.arange(top, top := top + len(columns[0]))
            yield Block(lines, np.array(numbers, float).T, columns, labels)

    return Source(names, [sample.get(place, []) for place in range(len(names))], declared, blocks, "row")
