"""Delimited text. NumPy's C parser reads each block that it can, and the csv module the others."""

import contextlib
import csv
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from .._moments import CELLS_IN_SMALL_TABLE
from .layout import Layout, filled_rows, first_rows, layout_of
from .source import FEWEST_ROWS_IN_SAMPLE, Block, Options, Row, Say, Source, rows_in
from .spelling import Spelling, is_number


def text_source(path: Path, options: Options, spelling: Spelling, say: Say) -> Source:
    with _opened(path, options.skip) as stream:
        head = list(itertools.islice(filter(str.strip, stream), FEWEST_ROWS_IN_SAMPLE))
    delimiter = options.delimiter or _delimiter_of(head)
    with _opened(path, options.skip) as stream:
        layout = layout_of(first_rows(_rows(stream, delimiter, options.skip)), options.header, spelling, say)
    spelling.learn(layout.sample, delimiter, say)
    return Source(
        layout.names, layout.sample, lambda places: _blocks(path, delimiter, layout, spelling, places)
    )


@contextlib.contextmanager
def _opened(path: Path, skipped: int) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as stream:
            next(itertools.islice(stream, skipped, skipped), None)
            yield stream
    except UnicodeDecodeError:
        raise ValueError("this is not UTF-8 text, Parquet, xlsx or .npy; save it as CSV UTF-8") from None


def _reader(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _rows(lines: Iterable[str], delimiter: str, above: int) -> Iterator[Row]:
    """Each row with the line it starts on. There are `above` lines before the first."""
    reader, line = _reader(lines, delimiter), above + 1
    try:
        for cells in reader:
            following = above + reader.line_num + 1  # type: ignore[attr-defined]
            if following > line + 1 and any(_holds_rows(cell, delimiter, len(cells)) for cell in cells):
                raise csv.Error
            yield Row(line, cells)
            line = following
    except csv.Error:
        raise ValueError(
            f'line {line} opens a quote (") that runs on over the rows below; close or remove it'
        ) from None


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    pieces = cell.replace("\n", delimiter).split(delimiter)
    return "\n" in cell and len(pieces) > width and any(is_number(piece.strip()) for piece in pieces)


def _delimiter_of(lines: list[str]) -> str:
    def split(delimiter: str) -> list[list[str]]:
        return [[cell.strip() for cell in next(_reader([line], delimiter))] for line in lines]

    def separates(delimiter: str) -> bool:
        rows = [cells for cells in split(delimiter)[len(lines) // 2 :] if any(cells)]  # below any title
        return 2 * sum(len(cells) > 1 and any(map(is_number, cells)) for cells in rows) > len(rows)

    if found := next(filter(separates, "\t;|"), None):
        return found
    are_commas_in_numbers = all(is_number(cell) for cells in split(" ") for cell in cells if "," in cell)
    if separates(" ") and (are_commas_in_numbers or not separates(",")):
        return " "
    return max(",\t;|", key=lambda delimiter: (separates(delimiter), sum(delimiter in x for x in lines)))


def _blocks(
    path: Path, delimiter: str, layout: Layout, spelling: Spelling, places: list[int]
) -> Iterator[Block]:
    width, above = len(layout.names), layout.sample[0].line - 1
    # Naming every column, unlike `usecols`, makes the parser refuse a row of another length.
    record = np.dtype([(f"f{place}", float if place in places else "U1") for place in range(width)])
    seen = {row.cells[place] for row in layout.sample for place in places}
    markers = {"", "NA", *filter(spelling.is_missing, seen)} - ({""} if delimiter == " " else set())

    def parsed(lines: list[str]) -> np.ndarray | None:
        if (values := _plain_values(lines, delimiter, record, spelling, places)) is not None:
            return values
        values = _plain_values(_with_nan(lines, delimiter, markers), delimiter, record, spelling, places)
        # Only the slower reader can tell an empty row from a row of missing cells.
        return None if values is None or np.isnan(values).all(1).any() else values

    with _opened(path, above) as stream:
        # Parsing is most of the work, so blocks stay too small to load a kernel for their scatter.
        while lines := list(itertools.islice(stream, rows_in(CELLS_IN_SMALL_TABLE, width))):
            if (values := parsed(lines)) is not None:
                yield Block(range(above + 1, above + 1 + len(lines)), values)
            else:
                rows = _rows(_with_open_cell(lines, stream, delimiter), delimiter, above)
                yield layout.block(filled_rows(rows), places, spelling)
            above += len(lines)


def _with_nan(lines: list[str], delimiter: str, markers: set[str]) -> list[str]:
    """The lines with "nan", which the C parser knows, in place of these cells."""
    text = "\n" + "".join(lines).removesuffix("\n") + "\n"
    # Twice between delimiters, since neighbouring cells share one.
    surroundings = [(delimiter, delimiter)] * 2 + [("\n", delimiter), (delimiter, "\n")]
    for marker in filter(text.__contains__, markers):
        for before, after in surroundings:
            text = text.replace(before + marker + after, f"{before}nan{after}")
    return text[1:-1].split("\n")


def _with_open_cell(lines: list[str], stream: TextIO, delimiter: str) -> list[str]:
    """Add to `lines` the rest of a quoted cell that their end cuts in two."""

    def extended() -> Iterator[str]:
        yield from lines[:]
        for line in stream:
            lines.append(line)
            yield line

    if '"' in "".join(lines):
        reader = _reader(extended(), delimiter)
        with contextlib.suppress(csv.Error):  # `_rows` reports it, with its line
            any(reader.line_num == len(lines) for _ in reader)  # type: ignore[attr-defined]
    return lines


def _plain_values(
    lines: list[str], delimiter: str, record: np.dtype, spelling: Spelling, places: list[int]
) -> np.ndarray | None:
    """None unless each line is one row, whose chosen cells are all plain numbers."""
    if lines[-1].count('"') % 2 or not lines[0].strip() or (delimiter == spelling.decimal):
        return None
    text = lines if spelling.decimal == "." else spelling.with_points("\0".join(lines)).split("\0")
    try:
        table = np.loadtxt(
            text, record, comments=None, delimiter=delimiter.strip(" ") or None, quotechar='"', ndmin=1
        )
    except ValueError:
        return None
    values = np.stack([table[f"f{place}"] for place in places], 1)
    return values if len(values) == len(lines) and not np.isinf(values).any() else None
