"""Where the table starts and ends in rows of text cells, and what its columns are called."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from .source import CELLS_IN_SAMPLE, FEWEST_ROWS, Block, Row, Say
from .spelling import Spelling, is_number

SUMMARY_LABEL = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
_LIKE_NUMBER = re.compile(r"(^|[\s(<>~=+$€£])-?(\.?\d++(?![/^])|[iI]nf)")  # unlike m2, 1/s or 10^3
_MOST_ROWS_OF_UNITS = 2
_MOST_ROWS_OF_NOTES = 10


def first_rows(rows: Iterable[Row]) -> list[Row]:
    """Enough rows to judge the file by, with their cells stripped."""
    sample, count = [], 0
    for line, cells in rows:
        sample.append(Row(line, [cell.strip() for cell in cells]))
        if (count := count + len(cells)) >= CELLS_IN_SAMPLE and len(sample) >= FEWEST_ROWS:
            break
    return sample


class Layout:
    """Judged from the first rows that are not blank. A row may leave out the empty columns at its end."""

    def __init__(self, rows: list[Row], has_header: bool | None, spelling: Spelling, say: Say) -> None:
        if not rows:
            raise ValueError("the file is empty")
        self._spelling, head = spelling, _above_any_footer(rows)
        lengths = Counter(len(row.cells) for row in head if any(map(is_number, row.cells)))
        self._width = lengths.most_common(1)[0][0] if lengths else len(head[-1].cells)
        columns = zip(*(row.cells for row in head if len(row.cells) == self._width), strict=True)
        used = [place for place, cells in enumerate(columns) if any(cells)]
        self._fewest = used[-1] + 1
        start = self._first_in_table(head, len(used))
        above, line = head[:start], head[start].line
        self.sample = [Row(row.line, self._padded(row)) for row in head[start:] if self._fits(row)]
        if self._is_header(above) if has_header is None else has_header:
            header = self.sample.pop(0).cells
            self._pass_over_units(say)
        else:
            is_adjacent = has_header is None and above and above[-1].line == line - 1
            header = self._names_from_above(above) if is_adjacent else [""] * self._width
            if has_header is None and not any(header):
                say(f"line {line} holds numbers, so it is read as data; pass --header if they are names")
        _pass_over(above, say)
        if not self.sample:
            raise ValueError("there are no rows below the header")
        self.top = next(x.line for x in head[start:] if x.line >= self.sample[0].line or not self._fits(x))
        self.names = [name or f"x{place}" for place, name in enumerate(header)]
        self.columns = list(zip(*(row.cells for row in self.sample), strict=True))
        # A separator that ends each line makes no column, and needs no note.
        self.declared = dict.fromkeys(range(self._fewest, self._width) if any(header) else [], "")
        if not header[0] and any(header) and any(map(is_number, self.columns[0])):
            self.declared[0] = "it has no name, so it is taken to label the rows"

    def _fits(self, row: Row) -> bool:
        return len(row.cells) >= self._fewest and not "".join(row.cells[self._width :]).strip()

    def _padded(self, row: Row) -> Sequence[str]:
        width = self._width
        return row.cells if len(row.cells) == width else [*row.cells, *[""] * width][:width]

    def _are_names(self, row: Row, used: int) -> bool:
        filled = list(filter(None, row.cells))
        return self._fits(row) and len(filled) >= used and all(map(self._spelling.is_word, filled))

    def _first_in_table(self, rows: list[Row], used: int) -> int:
        """The index of the first row below any title, comments and details of the export."""
        start = None
        for index, row in enumerate(rows):
            is_comment = re.match("#.|sep=", row.cells[0]) and self._spelling.is_word(row.cells[0])
            filled, (line, cells) = list(filter(None, row.cells)), rows[min(index + 1, len(rows) - 1)]
            # A full row is a title too if names follow a blank line, or if it repeats the names of groups.
            is_apart = line > row.line + 1 or (line > row.line and len(set(filled)) < len(filled))
            is_title = is_apart and self._are_names(Row(line, cells), used) and not _holds_numbers(row)
            if is_comment or is_title or not self._fits(row):
                continue
            if len(filled) >= used:  # a full row of names outranks the partly filled rows above it
                return index if start is None or self._are_names(row, used) else start
            lacks_index_name = not row.cells[0] and len(filled) == used - 1
            if start is None and (2 * len(filled) > used or lacks_index_name or all(map(is_number, filled))):
                start = index
        return start or 0

    def _over_numbers(self) -> list[str]:
        """The first row's cells in the columns that have numbers below it."""
        columns = zip(*(row.cells for row in self.sample[:FEWEST_ROWS]), strict=True)
        tops = [top for top, *cells in columns if any(map(is_number, cells))]
        return [top for top in tops if top.lower() not in self._spelling.missing]

    def _is_header(self, above: list[Row]) -> bool:
        numbers = list(filter(is_number, tops := self._over_numbers()))
        # A file with comments keeps any names in them, so there 1 2 3 is data if such numbers recur below.
        below = {cell for row in self.sample[1:FEWEST_ROWS] for cell in row.cells}
        is_like_data = above and above[-1].cells[0].startswith("#") and below.issuperset(numbers)
        if numbers and (len(numbers) < len(tops) or (_are_labels(numbers) and not is_like_data)):
            raise ValueError(
                f"line {self.sample[0].line} may be a header or data, as it has "
                f"{', '.join(map(repr, tops[:4]))} above the numbers; pass --header or --no-header"
            )
        return not numbers

    def _pass_over_units(self, say: Say) -> None:
        for _ in range(_MOST_ROWS_OF_UNITS):
            tops = self._over_numbers()
            if tops and not any(map(_LIKE_NUMBER.search, tops)):
                say(f"skipped {_quoted(self.sample.pop(0))}, taking it for units")

    def _names_from_above(self, above: list[Row]) -> Sequence[str]:
        """A header as NumPy or R writes it, which is then taken off `above`."""
        line, cells = above[-1]
        if cells[0].startswith("#"):
            names = list(filter(None, [cells[0].lstrip("# "), *cells[1:]]))
            if len(names) != self._width or any(map(is_number, names)):
                return [""] * self._width
        else:
            names, labels = ["", *cells], [row.cells[0] for row in self.sample]
            are_row_names = len(set(labels)) == len(labels) and not any("." in label for label in labels)
            if not (len(names) == self._width > 2 and are_row_names and not any(map(is_number, cells))):
                raise ValueError(
                    f"line {line} has {sum(map(bool, cells))} cells but the rows below have {self._width}; "
                    f"correct it, or see --delimiter, or pass --skip {line} if it is not in the table"
                )
        above.pop()
        return names

    def _parsed(self, rows: list[Row], places: list[int]) -> Block:
        """A row of another length is infinite throughout."""
        cells = [self._padded(row) for row in rows]
        texts = [[row[place] for row in cells] for place in places]
        values = np.array(list(map(self._spelling.values, texts))).T
        values[[len(row.cells) != self._width and not self._fits(row) for row in rows]] = np.inf
        return Block(np.array([row.line for row in rows], int), values, texts)

    def _summary_label(self, row: Row, others: list[Row]) -> str:
        for place, cell in enumerate(map(str.strip, row.cells)):
            if SUMMARY_LABEL.fullmatch(cell):
                lines = {line for line, cells in self.sample + others if cell in cells[place : place + 1]}
                return "" if lines - {row.line} else cell
        return ""

    def _is_comment(self, row: Row, say: Say) -> bool:
        """Unlike a row of data that starts with a label such as #7, or an error such as #REF!."""
        cells = [cell.strip() for cell in row.cells]
        is_data = self._fits(row) and (any(map(is_number, cells)) or not self._spelling.is_word(cells[0]))
        if not is_data:
            say(f"skipped {_quoted(row)}")
        return not is_data

    def block(
        self, rows: list[Row], below: list[Row], line_above: int, places: list[int], say: Say
    ) -> tuple[Block, bool]:
        """The numbers in the columns at those places, and whether the table ends among these rows."""
        rows = [row for row in rows if not (row.cells[0][:1] == "#" and self._is_comment(row, say))]
        lines, values, texts, _ = block = self._parsed(rows, places)
        follows_blank, is_bad = np.diff(lines, prepend=line_above) > 1, np.isinf(values).any(1)
        is_last = np.arange(len(rows)) >= len(rows) + len(below) - 3
        for at in np.flatnonzero(follows_blank | is_bad | is_last):
            row, label = rows[at], self._summary_label(rows[at], rows[at:][:FEWEST_ROWS])
            is_unlike = is_number(self.sample[0].cells[0]) and self._spelling.is_word(row.cells[0].strip())
            if label or is_bad[at] or is_unlike or np.isnan(values[at]).all():
                rest = first_rows((rows[at : at + FEWEST_ROWS] + below)[:FEWEST_ROWS])
                if self._is_beyond_table(rest, places, follows_blank[at], bool(label)):
                    say(f"the table ends above {_quoted(row)}; the rest of the file is not read")
                    return Block(lines[:at], values[:at], texts), True
            if label and (is_last[at] or is_bad[at]):
                raise ValueError(f"line {row.line} is labelled {label!r}, so is not data; remove it")
            if is_bad[at] and not (self._fits(row) and set(map(str.strip, row.cells)).isdisjoint(self.names)):
                fault = (
                    "repeats the header"
                    if self._fits(row)
                    else f"has {len(row.cells)} cells, not {self._width}"
                )
                raise ValueError(
                    f"line {row.line} {fault}; correct it, or put a blank line and a title above it if a "
                    "second table starts there"
                )
            if is_bad[at]:
                return block, True  # to be refused for the word among its numbers
        return block, False

    def _is_beyond_table(
        self, rest: list[Row], places: list[int], follows_blank: bool, is_summary: bool
    ) -> bool:
        """Whether these rows are notes or another table, and not a fault among the data."""
        filled, is_short = list(filter(None, rest[0].cells)), len(rest) <= _MOST_ROWS_OF_NOTES
        if not follows_blank:
            is_remark = not self._fits(rest[0]) or len(filled) == 1 < len(places)
            return is_remark and is_short and not any(is_number(x) for row in rest for x in row.cells)
        if is_summary or _holds_numbers(rest[0]) or not self._spelling.is_word(filled[0]):
            return is_summary and is_short
        values = self._parsed(rest, places).values
        is_data = ~np.isinf(values).any(1) & (np.isfinite(values).mean(1) > (0.5 if is_short else 0))
        if not is_data.any():  # a longer table of other columns may be the one that is meant
            return len(rest) <= max(_MOST_ROWS_OF_NOTES, len(self.sample)) or not _holds_numbers(rest[1])
        header = list(filter(None, rest[is_data.argmax() - 1].cells))
        are_names = len(set(header)) == len(header) >= len(places) and not any(map(is_number, header))
        return are_names and is_data.argmax() > 1


def _holds_numbers(row: Row) -> bool:
    numbers = sum(map(is_number, row.cells))
    return numbers > 1 and 2 * numbers >= sum(map(bool, row.cells)) and not row.cells[0].startswith("#")


def _above_any_footer(rows: list[Row]) -> list[Row]:
    """So that notes or a second table have no say in what the first one looks like."""
    for at in range(3, len(rows)):
        if rows[at].line > rows[at - 1].line + 1 and all(map(_holds_numbers, rows[at - 2 : at])):
            pairs = itertools.zip_longest(rows[at - 1].cells, rows[at].cells, fillvalue="")
            if not any(is_number(over) and is_number(under) for over, under in pairs):
                return rows[:at]
    return rows


def _are_labels(cells: Sequence[str]) -> bool:
    """Such as 0, 1, 2, or years."""
    if not all(map(str.isdecimal, cells)):
        return False
    steps = {later - earlier for earlier, later in itertools.pairwise(map(int, cells))}
    return steps == {1} or (len(cells) > 2 and len(steps) == 1 and min(steps) > 0)


def _quoted(row: Row) -> str:
    return f"line {row.line}, {' '.join(filter(None, row.cells))[:60]!r}"


def _pass_over(above: list[Row], say: Say) -> None:
    for row in filter(_holds_numbers, above):
        raise ValueError(
            f"line {row.line} holds numbers but is not part of the table below it; the file must hold one "
            f"table, or pass --skip {above[-1].line}"
        )
    if above:
        lines = f"lines {above[0].line} to {above[-1].line}" if above[1:] else f"line {above[0].line}"
        say(f"skipped {lines}, above the table: {' '.join(filter(None, above[0].cells))[:60]!r}")
