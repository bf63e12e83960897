"""Choosing the columns that hold measurements."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from .source import CELLS_IN_SAMPLE, FEWEST_ROWS, Say, Source
from .spelling import Spelling, is_number

_FEWEST_ROW_NUMBERS = 10  # a shorter run of 1, 2, 3, ... could well be data
_IDENTIFIER = re.compile(r"#|no\.?|row ?(names?|number)?|(.+ )?id")
_INDEX = re.compile(r"unnamed: 0|index level \d+|null dask index")
_TIME_STAMP = re.compile(r"(.+ )?(date|datetime|timestamp)")
_PARTS_OF_DATE = {"year": (1000, 2999), "yr": (1000, 2999), "month": (1, 12), "day": (1, 31)}
_DATE = re.compile(r"\d{1,4}([-/. ])\w{1,9}\1\d{1,4}([T ].*)?|\d\d?:\d\d.*")
_DATE_IN_DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d)?")
_WITH_UNIT = re.compile(r"[-+]?([$€£¥] ?[-\d.,]+|[\d.,]*\d\s?[^\d\s.,:/-][^\d]{0,7}[23]?)")


def choose_columns(
    source: Source, wanted: Sequence[str] | None, known: list[str], spelling: Spelling, say: Say
) -> tuple[list[int], dict[str, str]]:
    """The places of the wanted columns, or else of all measurements, and why each other one is set aside.

    The places of the `known` columns, which are no measurements, come last.
    """
    names, counts, set_aside = source.names, Counter(source.names), {}
    if not wanted:
        wanted, sample = [], _with_late_cells(source, spelling)
        for place, (name, cells) in enumerate(zip(names, sample, strict=True)):
            if name in known:
                continue
            if (reason := source.declared.get(place, _reason_to_set_aside(name, cells, spelling))) is None:
                wanted.append(name)
            elif reason and (any(cells) or name != f"x{place}"):
                is_partial = "text" in reason and len(cells) * len(names) > CELLS_IN_SAMPLE // 2
                set_aside[name] = reason + (f" (judged by {len(cells):,} rows)" if is_partial else "")
                say(f"set aside column {name!r}: {set_aside[name]}")
        if not wanted:
            raise ValueError("no column of measurements was found; see --columns and --delimiter")
    wanted = [*wanted, *known]
    for name, times in Counter(wanted).items():
        if not counts[name]:
            raise ValueError(f"no column is named {name!r}; the names are {names}")
        if counts[name] > 1:
            raise ValueError(f"{counts[name]} columns are named {name!r}; give each its own name")
        if times > 1:
            raise ValueError(f"{'the options name' if name in known else '--columns lists'} {name!r} twice")
    return [names.index(name) for name in wanted], set_aside


def _with_late_cells(source: Source, spelling: Spelling) -> list[Sequence[str]]:
    """The sample, in which a column that starts further down has its first cells from there."""
    sample = list(source.sample)
    empty = {at for at, cells in enumerate(sample) if spelling.missing >= set(cells)} - set(source.declared)
    while places := sorted(empty):
        for block in source.blocks(places, None, lambda _: None):
            values = block.values
            for at in np.flatnonzero(~np.isnan(values).all(0)).tolist():
                if places[at] in empty:
                    empty.remove(places[at])
                    rows = np.flatnonzero(~np.isnan(values[:, at])).tolist()
                    sample[places[at]] = [spelling.cell(block, row, at) for row in rows[:FEWEST_ROWS]]
            if not empty or np.isinf(values).any():  # text is slow to read, so start again without it
                break
        if len(empty) == len(places) or not np.isinf(values).any():
            break
    return sample


def _reason_to_set_aside(name: str, cells: Sequence[str], spelling: Spelling) -> str | None:
    present = [cell for cell in cells if cell.lower() not in spelling.missing]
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
    title = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_]+|\.(?=\w)", " ", name).lower().strip()
    numbers = list(filter(is_number, present)) if words else present  # a footer has no say
    is_in_digits = title in _PARTS_OF_DATE and all(map(_DATE_IN_DIGITS.fullmatch, numbers))
    if _TIME_STAMP.fullmatch(title) or is_in_digits:
        return "it holds dates or times"
    if _INDEX.fullmatch(title):
        return "it labels the rows"
    values = spelling.values(numbers)
    if not numbers or not (np.isfinite(values) & (values == values.round())).all():
        return None
    low, high = _PARTS_OF_DATE.get(title, (1, 0))
    if low <= values.min() and values.max() <= high:
        return "it is part of a date"
    is_count = values[0] in (0, 1) and (np.diff(values) == 1).all()
    if is_count and (len(values) >= _FEWEST_ROW_NUMBERS or title in ("x0", "index")):
        return "it numbers the rows"
    return "it labels the rows" if _IDENTIFIER.fullmatch(title) else None
