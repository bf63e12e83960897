"""Cells that are not data: words, codes for a missing cell, and a last row of totals."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ..._checks import first_index
from .source import Block, Options, Say, Source
from .spelling import Spelling

_MOST_CODES = 2  # at each end of a column
_NINES = re.compile(r"-?99+\.[09]+")


def screened(
    source: Source, places: list[int], labelled: int | None, options: Options, spelling: Spelling, say: Say
) -> Iterator[Block]:
    """Blocks of rows, without those in which every cell is missing."""
    # Compared as numbers too, since -999 may be written -999.0 or stored in binary.
    codes = [float(code) for code in options.na_values if re.fullmatch(r"-?\d+\.?\d*([eE][-+]?\d+)?", code)]
    codes += [float(np.float32(code)) for code in codes if abs(code) < 1e38]
    measured = len(places) - bool(options.weights)  # counts may well be far apart
    names, extremes, sums = [source.names[at] for at in places], _Extremes(measured), np.zeros(len(places))
    count, empty_count, first_empty, last, last_line = 0, 0, 0, None, 0
    for block in source.blocks(places, labelled, say):
        lines, values, _, labels = block
        if (is_bad := np.isinf(values)).any():
            row, at = first_index(is_bad)
            place = f"{source.row_word} {lines[row]}, column {names[at]!r}"
            text = spelling.cell(block, row, at)
            raise ValueError(f"{place} is {text!r}, {spelling.fault(text)}")
        if codes:
            values = np.where(np.isin(values, codes), np.nan, values)
        is_missing = np.isnan(values)
        sums += (np.where(is_missing, 0, values) if is_missing.any() else values).sum(0)
        if (is_empty := is_missing.all(1)).any():
            first_empty, empty_count = first_empty or lines[is_empty.argmax()], empty_count + is_empty.sum()
            lines, values = lines[~is_empty], values[~is_empty]
            labels = list(itertools.compress(labels, ~is_empty))
        if len(values):
            count, last, last_line = count + len(values), values, lines[-1]
            extremes.add(values[:, :measured])
            yield Block(lines, values, None, labels)
    if last is None:
        raise ValueError("every cell of the chosen columns is missing")
    if count > 5 and _is_total(last, sums):
        raise ValueError(f"{source.row_word} {last_line} is the total of the rows above it; remove it")
    if suspects := {x: at for x, at in extremes.likely_codes().items() if x not in options.data_values}:
        listed, at = ",".join(repr(x).removesuffix(".0") for x in suspects), next(iter(suspects.values()))
        raise ValueError(
            f"{listed} lies far from all other values of column {names[at]!r}, as a code for a "
            f"missing cell would; pass --na-values={listed} if it means missing, or --data-values={listed} "
            "if it is data"
        )
    if empty_count:
        rows = "1 row" if empty_count == 1 else f"{empty_count:,} rows"
        say(f"left out {rows} with no value in the chosen columns, first at {source.row_word} {first_empty}")


def _is_total(values: np.ndarray, sums: np.ndarray) -> bool:
    """Whether the last row adds up all the others, which makes it half of the `sums`."""
    last = values[-1]
    is_sum = np.isnan(last) | np.isclose(2 * last, sums, rtol=1e-4, atol=0)
    # Among a few small counts, an ordinary row can equal the sum by chance.
    stands_out = abs(last) > 2 * abs(np.nan_to_num(values[:-1])).max(0, initial=0)
    return bool(is_sum.all() and stands_out.any())


class _Extremes:
    """The few lowest and highest distinct values of each column, and how often each occurs."""

    def __init__(self, width: int) -> None:
        self._counts: list[Counter[float]] = [Counter() for _ in range(width)]
        self._low, self._high = np.full(width, np.inf), np.full(width, -np.inf)

    def add(self, values: np.ndarray) -> None:
        kept = _MOST_CODES + 2
        is_outer = (values <= self._low) | (values >= self._high)
        for at in np.flatnonzero(is_outer.any(0)):
            found, counts = np.unique(values[is_outer[:, at], at], return_counts=True), self._counts[at]
            for end in slice(kept), slice(max(kept, len(found[0]) - kept), None):
                counts.update(dict(zip(found[0][end].tolist(), found[1][end].tolist(), strict=True)))
            if len(ordered := sorted(counts)) >= 2 * kept:
                self._low[at], self._high[at] = ordered[kept - 1], ordered[-kept]
                for value in ordered[kept:-kept]:
                    del counts[value]

    def likely_codes(self) -> dict[float, int]:
        """Each with a column in which it is far off. Only the best-known codes need not be repeated."""
        times: Counter[float] = Counter()
        columns: dict[float, int] = {}
        for at, counts in enumerate(self._counts):
            ordered = sorted(counts)
            for below, above in itertools.product(range(_MOST_CODES, -1, -1), repeat=2):
                core = ordered[below : max(0, len(ordered) - above)]
                outer = [value for value in ordered if value not in core]
                if core and outer and all(_is_far_code(value, core) for value in outer):
                    times.update({value: counts[value] for value in outer})
                    columns = dict.fromkeys(outer, at) | columns
                    break
        return {x: at for x, at in columns.items() if times[x] > 1 or (x < 0 and _is_nines(x))}


def _is_nines(value: float) -> bool:
    return bool(_NINES.fullmatch(f"{value:.2f}"))


def _is_far_code(value: float, core: list[float]) -> bool:
    """The more a value looks like a code, the nearer to the others it may lie. Zero is always data."""
    gap, spread = max(core[0] - value, value - core[-1]), core[-1] - core[0]
    if _is_nines(value):
        return gap > spread or core[0] >= 0 if value < 0 else gap > 3 * spread > 0
    if value == 0 or not value.is_integer() or spread == 0 or gap < 9:
        return False
    if value < 0 <= core[0]:
        return gap > spread / 2
    return len(core) > 2 and gap > (3 if value < 0 else 20) * spread
