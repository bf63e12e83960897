"""How a file spells its numbers and its missing cells."""

import contextlib
import functools
import math
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .source import Block, Options, Row, Say

_MISSING = ["", "NA", "N/A", "#N/A", "<NA>", "NaN", "null", "None", "\\N", ".", "-", "--", "?"]
_TO_ASCII = str.maketrans("\N{MINUS SIGN}\uff0d\uff0e\xa0\u202f\u2009'\u2019", "--.     ")
_TO_SHAPE = _TO_ASCII | str.maketrans("23456789", "1" * 8)  # a file has few shapes, so each is judged once
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(decimal: str, thousands: str = "") -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([ {thousands}]\d{{3}})+)"
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)" if decimal else whole
    return re.compile(rf"[-+]?{digits}([eE][-+]?\d+)?")


_GROUPED = {decimal: _pattern(decimal, thousands) for decimal, thousands in _OTHER_MARK.items()}


def _marks_of(cell: str) -> str:
    """The decimal marks under which a cell is a number."""
    return _marks_of_shape(cell.translate(_TO_SHAPE))


@functools.lru_cache(2**12)
def _marks_of_shape(shape: str) -> str:
    return "".join(mark for mark, pattern in _GROUPED.items() if pattern.fullmatch(shape))


def is_number(cell: str) -> bool:
    return bool(_GROUPED["."].fullmatch(cell) or _marks_of(cell))


class Spelling:
    """`decimal` is ".", "," or, where the file does not show which, "": then only whole numbers are read."""

    def __init__(self, options: Options) -> None:
        words = [*_MISSING, *map(str.strip, options.na_values)]
        self.missing = {form for word in words for form in (word, word.lower(), word.upper(), word.title())}
        self._adopt(options.decimal or ".", has_thousands=options.decimal is not None)

    def _adopt(self, decimal: str, has_thousands: bool) -> None:
        self.decimal, self._pattern = decimal, _GROUPED[decimal] if has_thousands else _pattern(decimal)
        self._to_python = str.maketrans({",": "."} | dict.fromkeys(" " + _OTHER_MARK.get(decimal, "")))

    def learn(self, sample: Sequence[Row], delimiter: str, say: Say) -> None:
        """Take the decimal mark from the numbers that only one of the two marks can explain."""
        marked = [(_marks_of(x), x, line) for line, cells in sample for x in cells if "." in x or "," in x]
        votes = Counter(marks for marks, _, _ in marked)
        decimal = "," if votes[","] > votes["."] else "." if votes["."] or delimiter != ";" else ""
        other = _OTHER_MARK.get(decimal, "")
        proof = next((x for marks, x, _ in marked if decimal and marks == decimal and other in x), "")
        self._adopt(decimal, has_thousands=bool(proof))
        if proof:
            say(f"read {other!r} as a thousands mark, as in {proof!r}")
        elif not votes[decimal] and delimiter not in ",;":
            for _, cell, line in [each for each in marked if each[0] and "." in each[1]][:1]:
                say(f"read the point in {cell!r} (line {line}) as a decimal point; see --decimal")

    def is_word(self, cell: str) -> bool:
        return cell.lower() not in self.missing and not is_number(cell)

    def text(self, cell: Any) -> str:
        """A typed cell, as this file would spell it."""
        if isinstance(cell, float | np.floating | Decimal):
            return str(cell).replace(".", self.decimal or ".")
        return "" if cell is None else str(cell).strip()

    def cell(self, block: Block, row: int, at: int) -> str:
        return self.text(block.values[row, at] if block.texts is None else block.texts[at][row])

    def values(self, cells: Sequence[str]) -> np.ndarray:
        """NaN for a missing cell, and infinity for one that is not a finite number."""
        if self.decimal == "." and "_" not in "".join(cells):  # float() would read 2024_01 as 202401
            with contextlib.suppress(ValueError):
                return np.array([math.nan if cell in self.missing else float(cell) for cell in cells])
        return np.array([self._value(cell.strip()) for cell in cells])

    def _value(self, cell: str) -> float:
        if cell.lower() in self.missing:
            return math.nan
        cell = cell if cell.isascii() and "'" not in cell else cell.translate(_TO_ASCII)
        return float(cell.translate(self._to_python)) if self._pattern.fullmatch(cell) else math.inf

    def fault(self, cell: str) -> str:
        """Why a cell has no value, and the fix."""
        if not (marks := _marks_of(cell)) or self._pattern.fullmatch(cell):
            return (
                "which is not a finite number; correct it, list it in --na-values if it means missing, or "
                "choose other columns with --columns"
            )
        if self.decimal in marks:
            return "whose mark may stand for decimals or thousands; pass --decimal . or --decimal ,"
        return f"but the decimal mark is taken to be {self.decimal!r}; use one throughout, or see --decimal"
