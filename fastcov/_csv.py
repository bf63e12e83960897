"""Reading the numeric columns of a CSV file. Nothing is dropped or guessed at in silence."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

_MISSING = {"", "na", "n/a", "nan", "null", "none", "#n/a", "."}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_DIGIT_GROUPS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_FEWEST_ROW_NUMBERS = 10  # a shorter run of 1, 2, 3, ... could well be data


class Table(NamedTuple):
    names: list[str]
    values: np.ndarray
    notes: list[str]  # what was set aside or assumed


def read_table(path: Path, wanted: Sequence[str] | None = None) -> Table:
    """The wanted columns, or else all but those of text and of row numbers."""
    lines, rows, delimiter = _rows(path)
    notes = []
    if all(_NUMBER.fullmatch(cell) or _is_missing(cell) for cell in rows[0]) and all(rows[0]):
        names = [f"x{column}" for column in range(len(rows[0]))]
        notes.append("the first line holds no names, so it is read as data")
    else:
        names, lines, rows = rows[0], lines[1:], rows[1:]
    if not rows:
        raise ValueError("there are no rows below the header")
    columns = list(zip(*rows, strict=True))
    chosen = [_place_of(name, names) for name in wanted or ()]
    for place, (name, cells) in enumerate(zip(names, columns, strict=True) if not wanted else ()):
        if reason := _reason_to_set_aside(name, cells):
            notes.append(f"set aside column {name!r}: {reason}")
        else:
            chosen.append(place)
    if not chosen:
        raise ValueError("no column holds numbers; separate them with commas, semicolons or tabs")
    values = [_numbers(names[place], columns[place], lines, delimiter) for place in chosen]
    return Table([names[place] or f"x{place}" for place in chosen], np.array(values).T, notes)


def _rows(path: Path) -> tuple[list[int], list[list[str]], str]:
    """The line numbers and cells of the rows that are not blank, and the delimiter."""
    try:
        text = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise ValueError("this is not UTF-8 text; save it as CSV UTF-8") from None
    sample = [line for line in text[:50] if line.strip()]
    if not sample:
        raise ValueError("the file is empty")

    def splits(delimiter: str) -> bool:
        return 2 * sum(
            len(row) > 1 for row in csv.reader(sample, delimiter=delimiter, skipinitialspace=True)
        ) > len(sample)

    # The comma comes last, since it may be a decimal comma.
    delimiter = next(filter(splits, "\t;|"), ",")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    lines: list[int] = []
    rows: list[list[str]] = []
    for row in reader:
        cells = [cell.strip() for cell in row]
        if not any(cells):
            continue
        if rows and len(cells) != len(rows[0]):
            raise ValueError(
                f"line {reader.line_num} has {len(cells)} cells but line {lines[0]} has {len(rows[0])}; "
                "the file must hold one table, with nothing above or below it"
            )
        lines.append(reader.line_num)
        rows.append(cells)
    if not rows:
        raise ValueError("every cell is empty")
    return lines, rows, delimiter


def _is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def _place_of(name: str, names: list[str]) -> int:
    if names.count(name) != 1:
        raise ValueError(f"{names.count(name) or 'no'} columns are named {name!r}; the names are {names}")
    return names.index(name)


def _reason_to_set_aside(name: str, cells: Sequence[str]) -> str | None:
    if not any(map(_NUMBER.fullmatch, cells)):
        return "it holds no numbers"
    if cells[0] in ("0", "1") and (len(cells) >= _FEWEST_ROW_NUMBERS or not name):
        counted = map(str, range(int(cells[0]), int(cells[0]) + len(cells)))
        if all(map(str.__eq__, cells, counted)):
            return "it numbers the rows"
    return None


def _numbers(name: str, cells: Sequence[str], lines: list[int], delimiter: str) -> list[float]:
    with_commas = [cell for cell in cells if "," in cell]
    is_decimal_comma = not any("." in cell for cell in cells) and (
        delimiter == ";" or not all(map(_DIGIT_GROUPS.fullmatch, with_commas))
    )
    values = []
    for line, cell in zip(lines, cells, strict=True):
        value = float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan
        if _is_missing(cell):
            fault = "is missing, and missing cells are not supported; remove the incomplete rows"
        elif not math.isfinite(value):
            fault = f"is {cell!r}, which is not a finite number; correct it"
        elif "," in cell and not is_decimal_comma:
            fault = f"is {cell!r}, whose comma may mark decimals or thousands; write it without"
        else:
            values.append(value)
            continue
        raise ValueError(f"line {line}, column {name!r} {fault}, or choose other columns with --columns")
    return values
