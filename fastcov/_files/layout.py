"""Finding the table in rows of text cells: what stands above it, its header, and its rows."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .source import CELLS_IN_SAMPLE, FEWEST_ROWS_IN_SAMPLE, Block, Row, Say
from .spelling import Spelling, is_number


class Layout(NamedTuple):
    names: list[str]
    sample: list[Row]
    fewest_cells: int  # a row may leave out the empty columns at its end

    def fitted(self, row: Row) -> Row:
        """The row with one cell for each name."""
        width = len(self.names)
        if not _fits(row, self.fewest_cells, width):
            raise ValueError(
                f"line {row.line} has {len(row.cells)} cells but the table has {width}; the file must hold "
                "one table, with no notes or second table below it"
            )
        return Row(row.line, [*row.cells, *[""] * width][:width])

    def block(self, rows: Iterable[Row], places: list[int], spelling: Spelling) -> Block:
        """The numbers in the columns at those places."""
        width = len(self.names)
        rows = [row if len(row.cells) == width else self.fitted(row) for row in rows]
        columns = [spelling.values([row.cells[place] for row in rows]) for place in places]
        values = np.stack(columns, 1)
        for row, column in np.argwhere(np.isinf(values))[:1]:
            (line, cells), place = rows[row], places[column]
            cell = cells[place].strip()
            if np.isinf(values[row]).sum() > 1 and not any(is_number(cells[at].strip()) for at in places):
                raise ValueError(
                    f"line {line} has words such as {cell!r} in place of numbers, like a row of units or the "
                    "header of a second table; remove it, or list the words in --na-values"
                )
            raise ValueError(f"line {line}, column {self.names[place]!r} is {cell!r}, {spelling.fault(cell)}")
        return Block([row.line for row in rows], values)


def filled_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if "".join(row.cells).strip())


def first_rows(rows: Iterable[Row]) -> list[Row]:
    """Enough rows that are not blank to judge the file by, with their cells stripped."""
    sample, count = [], 0
    for line, cells in filled_rows(rows):
        sample.append(Row(line, [cell.strip() for cell in cells]))
        count += len(cells)
        if count >= CELLS_IN_SAMPLE and len(sample) >= FEWEST_ROWS_IN_SAMPLE:
            break
    return sample


def layout_of(rows: list[Row], has_header: bool | None, spelling: Spelling, say: Say) -> Layout:
    if not rows:
        raise ValueError("the file is empty")
    lengths = Counter(len(row.cells) for row in rows if any(map(is_number, row.cells)))
    width = lengths.most_common(1)[0][0] if lengths else len(rows[-1].cells)
    columns = list(zip(*(row.cells for row in rows if len(row.cells) == width), strict=True))
    used = [place for place, cells in enumerate(columns) if any(cells)]
    fewest = used[-1] + 1
    start = _first_in_table(rows, used, width, spelling)
    above, first = rows[:start], rows[start]
    blank = Layout([""] * width, [], fewest)
    sample = [blank.fitted(row) for row in rows[start:]]
    if _is_header(sample, spelling) if has_header is None else has_header:
        names = list(sample.pop(0).cells)
    elif has_header is None and above and above[-1].line == first.line - 1:
        names = _names_from_above(above, sample)
    else:
        names = blank.names
    if not any(names) and has_header is None:
        say(f"line {first.line} holds numbers, so it is read as data; pass --header if they are names")
    _pass_over(above, say)
    if not sample:
        raise ValueError("there are no rows below the header")
    return Layout([name or f"x{place}" for place, name in enumerate(names)], sample, fewest)


def _first_in_table(rows: list[Row], used: list[int], width: int, spelling: Spelling) -> int:
    """The index of the first row below any title, comments and details of the export."""
    start = None
    for index, row in enumerate(rows):
        if not _fits(row, used[-1] + 1, width) or re.match("#.|sep=", row.cells[0]):
            continue
        filled = [cell for cell in row.cells if cell]
        if len(filled) >= len(used):
            # A full row of names outranks the partly filled rows above it.
            is_names = not any(is_number(cell) or spelling.is_missing(cell) for cell in filled)
            return index if start is None or is_names else start
        lacks_index_name = not row.cells[0] and len(filled) == len(used) - 1
        if start is None and (2 * len(filled) > len(used) or lacks_index_name or all(map(is_number, filled))):
            start = index
    return start or 0


def _fits(row: Row, fewest: int, width: int) -> bool:
    return len(row.cells) >= fewest and not "".join(row.cells[width:]).strip()


def _is_header(rows: list[Row], spelling: Spelling) -> bool:
    line, first = rows[0]
    below = zip(*(row.cells for row in rows[1:FEWEST_ROWS_IN_SAMPLE]), strict=True)
    tops = [
        top
        for top, cells in zip(first, below, strict=False)
        if not spelling.is_missing(top) and any(map(is_number, cells))
    ]
    numbers = list(filter(is_number, tops))
    if not numbers:
        return True
    if len(numbers) < len(tops) or _are_labels(numbers):
        raise ValueError(
            f"line {line} may be a header or data, as it has {', '.join(map(repr, tops[:4]))} above the "
            "numbers; pass --header or --no-header"
        )
    return False


def _are_labels(cells: Sequence[str]) -> bool:
    """Such as 0, 1, 2, or years."""
    if not all(map(str.isdecimal, cells)):
        return False
    steps = {later - earlier for earlier, later in itertools.pairwise(map(int, cells))}
    return steps == {1} or (len(cells) > 2 and len(steps) == 1 and min(steps) > 0)


def _names_from_above(above: list[Row], sample: list[Row]) -> list[str]:
    """A header as NumPy or R writes it, which is then taken off `above`."""
    (line, cells), width = above[-1], len(sample[0].cells)
    if cells[0].startswith("#"):
        names = list(filter(None, [cells[0].lstrip("# "), *cells[1:]]))
        if len(names) != width or any(map(is_number, names)):
            return [""] * width
    else:
        names, labels = ["", *cells], [row.cells[0] for row in sample]
        are_row_names = len(set(labels)) == len(labels) and not any("." in label for label in labels)
        if not (len(names) == width > 2 and are_row_names and not any(map(is_number, cells))):
            raise ValueError(
                f"line {line} has {sum(map(bool, cells))} cells but the rows below it have {width}; correct "
                f"it, name the separator with --delimiter, or pass --skip {line} if it is not in the table"
            )
    above.pop()
    return names


def _pass_over(above: list[Row], say: Say) -> None:
    for line, cells in above:
        numbers = sum(map(is_number, cells))
        if numbers > 1 and 2 * numbers >= sum(map(bool, cells)) and not cells[0].startswith("#"):
            raise ValueError(
                f"line {line} holds numbers but is not part of the table below it; the file must hold one "
                f"table, or pass --skip {above[-1].line}"
            )
    if above:
        lines = f"lines {above[0].line} to {above[-1].line}" if above[1:] else f"line {above[0].line}"
        say(f"skipped {lines}, above the table: {' '.join(filter(None, above[0].cells))[:60]!r}")
