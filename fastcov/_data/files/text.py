"""Delimited text. Arrow's parser reads each stretch of plain rows, and the csv module the rest."""

import contextlib
import csv
import functools
import io
import itertools
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np

from ..._runtime.workers import thread_count
from .layout import SUMMARY_LABEL, Layout, first_rows
from .source import FEWEST_ROWS, Block, Options, Row, Say, Source
from .spelling import Spelling, is_number

_FEWEST_BYTES_FOR_ARROW = 2**16  # a small file is read before Arrow could be imported
_BYTES_IN_STRETCH = 2**20
_MOST_THREADS = 6  # more would only wait for the one that reads and sums


def text_source(path: Path, options: Options, spelling: Spelling, say: Say, is_typed: bool = False) -> Source:
    """If the text was written from typed cells, its decimal mark is known."""
    with _opened(path, options.skip) as stream:
        head = list(itertools.islice(filter(str.strip, stream), FEWEST_ROWS))
    delimiter = options.delimiter or _delimiter_of([line for line in head if line[0] != "#"] or head)
    with _opened(path, options.skip) as stream:
        layout = Layout(first_rows(_rows(stream, delimiter, options.skip)), options.header, spelling, say)
    if not is_typed and options.decimal is None:
        spelling.learn(layout.sample, delimiter, say)
    width, threads = len(layout.names), min(_MOST_THREADS, thread_count(None))
    size = _BYTES_IN_STRETCH * min(16, 1 + width // 128)  # Arrow has a cost for each column

    def blocks(places: list[int], labelled: int | None, say: Say) -> Iterator[Block]:
        parse = functools.partial(_plain_block, delimiter, spelling, width, places, labelled)
        top = unread = layout.top  # the first line of the stretch, and the first that is in no block
        last_filled, has_ended = top - 1, False
        with _opened(path, 0, "utf-8") as stream:
            stream.buffer.seek(sum(len(line.encode()) for line in itertools.islice(stream, top - 1)))
            parsed = itertools.chain(_ahead(parse, _stretches(stream.buffer, size), threads), [(b"", None)])
            for (data, plain), (following, _) in itertools.pairwise(parsed):
                if plain is not None and top == unread == last_filled + 1:
                    block = plain._replace(lines=top + plain.lines)
                    top = unread = top + len(plain.lines)
                else:
                    text = io.StringIO((data + following).decode("utf-8-sig"), None)
                    lines = text.readlines()[unread - top :]
                    rows, top = _rows(lines, delimiter, unread - 1), top + len(data.splitlines())
                    inside, below = _split(rows, top)
                    block, has_ended = layout.block(inside, below, last_filled, places, say)
                    if labelled is not None:
                        cells = {row.line: "".join(row.cells[labelled : labelled + 1]) for row in inside}
                        block = block._replace(labels=[cells[line] for line in block.lines.tolist()])
                    unread = below[0].line if below else unread + len(lines)
                last_filled = block.lines.max(initial=last_filled)
                yield block
                if has_ended:
                    return

    return Source(layout.names, layout.columns, layout.declared, blocks)


@contextlib.contextmanager
def _opened(path: Path, skipped: int, encoding: str = "utf-8-sig") -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding, newline="") as stream:
            next(itertools.islice(stream, skipped, skipped), None)
            yield stream
    except UnicodeDecodeError:
        raise ValueError("this is not UTF-8 text, Parquet, xlsx or .npy; save it as CSV UTF-8") from None


def _reader(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":  # the mark of a comment is no cell
        lines = (re.sub("^# +", "#", line.replace("\t", " ").strip()) + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _rows(lines: Iterable[str], delimiter: str, above: int) -> Iterator[Row]:
    """Each row that is not blank or a rule, with the line it starts on, counted on from `above`."""
    reader, line = _reader(lines, delimiter), above + 1
    try:
        for cells in reader:
            following = above + reader.line_num + 1  # type: ignore[attr-defined]
            if following > line + 1 and any(_holds_rows(cell, delimiter, len(cells)) for cell in cells):
                raise csv.Error
            text = "".join(cells).strip()
            if text not in ("", "#") and (text.strip("-+: ") or not any("---" in cell for cell in cells)):
                yield Row(line, cells)
            line = following
    except csv.Error:
        raise ValueError(
            f'line {line} opens a quote (") that runs on over the rows below; close or remove it'
        ) from None


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    pieces = delimiter.join(lines := re.split("\r\n?|\n", cell)).split(delimiter)
    return len(lines) > 1 and len(pieces) > width and any(is_number(piece.strip()) for piece in pieces)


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


def _split(rows: Iterator[Row], line: int) -> tuple[list[Row], list[Row]]:
    """The rows that start above a line, and the first of the others."""
    above: list[Row] = []
    for row in rows:
        if row.line >= line:
            return above, [row, *itertools.islice(rows, FEWEST_ROWS)]
        above.append(row)
    return above, []


def _stretches(file: BinaryIO, size: int) -> Iterator[bytes]:
    """Of whole lines. Decoding them would take a third as long as parsing them."""
    rest = b""
    while data := file.read(size):
        if end := 1 + (data.rfind(b"\n") if b"\n" in data else data.rfind(b"\r", 0, -1)):
            yield rest + memoryview(data)[:end]
        rest = data[end:] if end else rest + data
    if rest:
        yield rest


def _ahead(
    parse: Callable[[bytes], Any], texts: Iterable[bytes], threads: int
) -> Iterator[tuple[bytes, Any]]:
    """Each text with its result, while threads work on the next few."""
    waiting: deque[Any] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for text in texts:
            waiting.append(pool.submit(lambda text: (text, parse(text)), text))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)


def _plain_block(
    delimiter: str, spelling: Spelling, width: int, places: list[int], labelled: int | None, data: bytes
) -> Block | None:
    """None unless each line is one row, whose chosen cells are all plain numbers or missing."""
    if len(data) < _FEWEST_BYTES_FOR_ARROW or not delimiter.isascii():
        return None
    import pyarrow as pa
    from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

    if delimiter == " " or b"\n" not in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if delimiter == " ":
        data = data.replace(b"\t", b" ")
        while b"  " in data:
            data = data.replace(b"  ", b" ")
        data = data.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")
    names, chosen = list(map(str, range(width))), list(map(str, places))
    types = dict.fromkeys(chosen, pa.float64()) | ({} if labelled is None else {str(labelled): pa.string()})
    conversion = ConvertOptions(
        include_columns=list(types),
        column_types=types,
        null_values=[pad + word for word in spelling.missing for pad in ("", " ")],
        decimal_point=spelling.decimal or "\x01",
    )
    try:
        reading = ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names)
        table = read_csv(pa.py_buffer(data), reading, ParseOptions(delimiter=delimiter), conversion)
    except pa.ArrowInvalid:
        return None
    last_lines = data[-100 * width - 1000 :].decode(errors="ignore").split("\n")[-4:]
    has_odd_end = any(SUMMARY_LABEL.search(line) or line.count('"') % 2 for line in last_lines)
    if has_odd_end or len(table) != 1 + np.count_nonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n")):
        return None
    labels = () if labelled is None else table[str(labelled)].to_pylist()
    batch = table.select(chosen).combine_chunks().to_batches()[0]
    values = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
    has_blank_row = np.isnan(values).all(1).any() and (delimiter * (width - 1)).encode() in data.splitlines()
    if has_blank_row or np.isinf(values).any():
        return None
    return Block(np.arange(len(values)), values, None, labels)
