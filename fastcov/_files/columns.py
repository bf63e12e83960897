"""Choosing the columns that hold measurements, from a sample of the rows."""

import re
from collections.abc import Sequence

import numpy as np

from .source import CELLS_IN_SAMPLE, Say, Source
from .spelling import Spelling, is_number

_FEWEST_ROW_NUMBERS = 10  # a shorter run of 1, 2, 3, ... could well be data
_IDENTIFIER = re.compile(r"#|no\.?|row ?(names?|number)?|(.+ )?id|unnamed: 0|index level \d+")
_TIME_STAMP = re.compile(r"(.+ )?(date|datetime|timestamp)")
_PARTS_OF_DATE = {"year": (1000, 2999), "yr": (1000, 2999), "month": (1, 12), "day": (1, 31)}
_DATE = re.compile(r"\d{1,4}([-/. ])\w{1,9}\1\d{1,4}([T ].*)?|\d\d?:\d\d.*")
_WITH_UNIT = re.compile(r"[-+]?([$€£¥] ?[-\d.,]+|[\d.,]*\d\s?[^\d\s.,:/-][^\d]{0,7}[23]?)")


def choose_columns(source: Source, wanted: Sequence[str] | None, spelling: Spelling, say: Say) -> list[int]:
    """The places of the wanted columns, or else of all but text, dates and row numbers."""
    names = source.names
    if not wanted:
        wanted, rows = [], len(source.sample)
        extent = f" (judged by the first {rows:,} rows)" if rows * len(names) > CELLS_IN_SAMPLE // 2 else ""
        for place, cells in enumerate(zip(*(row.cells for row in source.sample), strict=True)):
            is_unnamed = names[place] == f"x{place}"
            if not (reason := _reason_to_set_aside(names[place], cells, spelling)):
                wanted.append(names[place])
            elif any(cells) or extent or not is_unnamed:  # a separator that ends each line makes no column
                say(f"set aside column {names[place]!r}: {reason}{extent}")
        if not wanted:
            raise ValueError("no column of measurements was found; see --columns and --delimiter")
    for name in wanted:
        if name not in names:
            raise ValueError(f"no column is named {name!r}; the names are {names}")
        if names.count(name) > 1:
            raise ValueError(f"{names.count(name)} columns are named {name!r}; give each its own name")
        if wanted.count(name) > 1:
            raise ValueError(f"--columns lists {name!r} twice")
    return [names.index(name) for name in wanted]


def _reason_to_set_aside(name: str, cells: Sequence[str], spelling: Spelling) -> str | None:
    present = [cell for cell in cells if not spelling.is_missing(cell)]
    words = [cell for cell in present if not is_number(cell)]
    if not present:
        return "it has no values"
    # A column that stays although it has words is refused later, with the line of the first.
    if 2 * len(words) > len(present) and not all(is_number(word.strip("()<>~-")) for word in words):
        if all(map(_DATE.fullmatch, words)):
            return "it holds dates or times"
        if all(map(_WITH_UNIT.fullmatch, words)):
            return f"its cells have units, such as {words[0]!r}; remove them to use it"
        return f"it holds {'mostly ' if len(words) < len(present) else ''}text, such as {words[0][:30]!r}"
    values = spelling.values(present)
    title = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_]+|\.(?=\w)", " ", name).lower().strip()
    if _TIME_STAMP.fullmatch(title):
        return "it holds dates or times"
    if not (np.isfinite(values) & (values == values.round())).all():
        return None
    low, high = _PARTS_OF_DATE.get(title, (1, 0))
    if low <= values.min() and values.max() <= high:
        return "it is part of a date"
    is_count = values[0] in (0, 1) and (np.diff(values) == 1).all()
    if is_count and (len(values) >= _FEWEST_ROW_NUMBERS or title in ("x0", "index")):
        return "it numbers the rows"
    return "it labels the rows" if _IDENTIFIER.fullmatch(title) else None
