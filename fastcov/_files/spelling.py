"""How a file spells its numbers and its missing cells."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from .source import Options, Row, Say

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", ".", "-", "--", "?"}
_CODE = re.compile(r"-?\d+\.?\d*([eE][-+]?\d+)?")
_MINUS = "\N{MINUS SIGN}"
_SPACES_IN_NUMBER = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(decimal: str, thousands: str = "") -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_SPACES_IN_NUMBER}{thousands}]\d{{3}})+)"
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)" if decimal else whole
    return re.compile(rf"[-+{_MINUS}]?{digits}([eE][-+]?\d+)?")


_PLAIN = {decimal: _pattern(decimal) for decimal in (".", ",", "")}
_GROUPED = {decimal: _pattern(decimal, thousands) for decimal, thousands in _OTHER_MARK.items()}


def is_number(cell: str) -> bool:
    """Under either decimal mark."""
    return bool(_GROUPED["."].fullmatch(cell) or _GROUPED[","].fullmatch(cell))


class Spelling:
    """`decimal` is ".", "," or, where the file does not show which, "": then only whole numbers are read."""

    def __init__(self, options: Options) -> None:
        self._missing = _MISSING | {value.strip().lower() for value in options.na_values}
        # Compared as numbers too, since -999 may be written -999.0 or stored in binary.
        self.missing_numbers = [float(code) for code in options.na_values if _CODE.fullmatch(code)]
        self._is_given = options.decimal is not None
        self._adopt(options.decimal or ".", has_thousands=self._is_given)

    def _adopt(self, decimal: str, has_thousands: bool) -> None:
        self.decimal = decimal
        self._pattern = (_GROUPED if has_thousands else _PLAIN)[decimal]
        dropped = _SPACES_IN_NUMBER + _OTHER_MARK.get(decimal, "")
        self._to_python = str.maketrans({_MINUS: "-", ",": "."} | dict.fromkeys(dropped))
        common = {form for word in self._missing for form in (word, word.upper(), word.title())}
        self._to_nan = dict.fromkeys(map(self.with_points, common), "nan")

    def learn(self, sample: Sequence[Row], delimiter: str, say: Say) -> None:
        """Take the decimal mark from the numbers that only one of the two marks can explain."""
        if self._is_given:
            return
        marked = [(line, cell) for line, cells in sample for cell in cells if "." in cell or "," in cell]
        marks = [
            "".join(mark for mark, pattern in _GROUPED.items() if pattern.fullmatch(cell))
            for _, cell in marked
        ]
        votes = Counter(marks)
        if not votes["."] and not votes[","]:
            self._adopt("" if delimiter == ";" else ".", has_thousands=False)
            if votes[".,"] and delimiter not in ",;":
                line, cell = marked[marks.index(".,")]
                if "." in cell:
                    say(f"read the point in {cell!r} (line {line}) as a decimal point; see --decimal")
            return
        decimal = "," if votes[","] > votes["."] else "."
        pairs = zip(marked, marks, strict=True)
        proof = next(
            (cell for (_, cell), mark in pairs if mark == decimal and _OTHER_MARK[decimal] in cell), None
        )
        if proof:
            say(f"read {_OTHER_MARK[decimal]!r} as a thousands mark, as in {proof!r}")
        self._adopt(decimal, has_thousands=bool(proof))

    def is_missing(self, cell: str) -> bool:
        return cell.lower() in self._missing

    def with_points(self, text: str) -> str:
        """For a parser that knows only decimal points. Any other point is spoilt, so that it fails there."""
        if self.decimal == ".":
            return text
        text = text.replace(".", "!")
        return text.replace(",", ".") if self.decimal else text

    def value(self, cell: str) -> float:
        """NaN for a missing cell, and infinity for one that is not a finite number."""
        if self.is_missing(cell):
            return math.nan
        return float(cell.translate(self._to_python)) if self._pattern.fullmatch(cell) else math.inf

    def values(self, cells: Sequence[str]) -> np.ndarray:
        """The `value` of each cell, without a Python call for each where they are spelt plainly."""
        text = "\0".join(cells)
        plain = self.with_points(text).split("\0")
        if "_" not in text and len(plain) == len(cells):  # float() would read 2024_01 as 202401
            with contextlib.suppress(ValueError):
                return np.fromiter(map(float, map(self._to_nan.get, plain, plain)), float, len(plain))
        return np.array([self.value(cell.strip()) for cell in cells])

    def fault(self, cell: str) -> str:
        """Why a cell has no value, and the fix."""
        if not is_number(cell) or self._pattern.fullmatch(cell):
            return (
                "which is not a finite number; correct it, list it in --na-values if it means missing, or "
                "choose other columns with --columns"
            )
        if not self.decimal or (_GROUPED[self.decimal].fullmatch(cell)):
            return "whose mark may stand for decimals or thousands; pass --decimal . or --decimal ,"
        return f"but the decimal mark is taken to be {self.decimal!r}; use one throughout, or see --decimal"
