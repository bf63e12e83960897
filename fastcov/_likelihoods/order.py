"""Whether the order of the rows is time, judged by how neighbours resemble each other.

Sorting makes neighbours alike too, but only through a level that changes slowly: rows a few places apart are
then as alike as adjacent ones. In time, the likeness fades with distance.
"""

from typing import Literal, NamedTuple

import numpy as np
import scipy

from .._data.sketch import Sketch, Standardised
from .dependence import alternates

FEWEST_ROWS = 12

_FALSE_ALARMS = 1e-3
_COARSE_ROWS = 1024
_COARSE_SCORE = 5.0  # a false alarm at the scale of a long table would cost far more
_FADING = 1.25  # the least mean step over `_LAG` rows, relative to that over one
_LAG = 4
_MOST_GROUPS = 12  # more levels than this are clusters, and cost precision as time does


class Order(NamedTuple):
    kind: Literal["none", "sorted", "grouped", "time"]
    series: tuple[Standardised, ...] = ()  # in time, the runs of rows that show how they depend
    key: int | None = None  # the column that they are sorted by
    trending: tuple[int, ...] = ()
    spans: tuple[float, ...] = ()  # the share of the table that each of the series spans


class _Keys(NamedTuple):
    """Which columns follow the order of the rows, and how."""

    clocks: np.ndarray  # they advance in even steps, so they may count time or only rows
    labels: np.ndarray  # they hold one value for many rows
    measures: np.ndarray  # any others that are in order, or nearly so as a second key is

    @classmethod
    def of(cls, rows: np.ndarray) -> "_Keys":
        steps = np.diff(np.ascontiguousarray(rows.T))
        rises, falls, ties = (test.sum(1) for test in (steps > 0, steps < 0, steps == 0))
        changes, clocks = rises + falls, np.zeros(len(steps), bool)
        is_long = changes + ties >= FEWEST_ROWS - 1
        is_in_order = is_long & (np.minimum(rises, falls) <= changes // FEWEST_ROWS)
        labels = (changes > 0) & (changes * (FEWEST_ROWS - 1) <= ties)
        for column in np.flatnonzero((is_in_order | labels) & (changes > 0)):
            values, moves = rows[:, column], np.abs(steps[column])
            _, sizes = np.unique(values[~np.isnan(values)], return_counts=True)
            # Rare values are in order by chance, and a column that is mostly one value seldom changes.
            uncommon = sizes.sum() - sizes.max()
            is_plain = uncommon > 3
            is_in_order[column] &= is_plain
            labels[column] &= is_plain & (is_in_order[column] | (4 * changes[column] < uncommon))
            usual = np.nanmedian(moves)
            clocks[column] = not ties[column] and np.mean(np.abs(moves - usual) < 0.1 * usual) > 0.5
        return cls(clocks, labels, is_in_order & (changes > 0) & ~clocks & ~labels)

    @property
    def any(self) -> np.ndarray:
        return self.clocks | self.labels | self.measures


def order_of(sketch: Sketch, ordered: bool | None) -> Order:
    """Of one data set. A long table is judged on its first rows, and on rows spread evenly over all of it."""
    if ordered is False or len(sketch.rows) < FEWEST_ROWS:
        return Order("none")
    raw = sketch.measured.rows if sketch.measured and not ordered else None
    if raw is not None and (key := _sort_key(raw, _Keys.of(raw))) is not None:
        return Order("sorted", key=key)
    runs = [(sketch.head, 0.0)]
    if not sketch.is_whole:
        grid = np.linspace(sketch.places[0], sketch.places[-1], min(_COARSE_ROWS, len(sketch.rows) // 2))
        runs.append((sketch.rows[np.unique(sketch.places.searchsorted(grid))], _COARSE_SCORE))
    runs = [run for run in runs if len(run[0]) >= FEWEST_ROWS]
    keys = [_Keys.of(rows) for rows, _ in runs]
    if len(runs) > 1:  # only the first rows show the steps, and only the others the whole range
        clocks = keys[0].clocks & keys[1].any
        keys = [_Keys(clocks, each.labels & ~clocks, keys[1].measures & ~clocks) for each in keys]
    if keys and not ordered and (key := _sort_key(runs[-1][0], keys[-1])) is not None:
        return Order("sorted", key=key)
    series, spans, is_grouped = [], [], False
    trending: tuple[int, ...] = ()
    for (rows, least_score), own in zip(runs, keys, strict=True):
        standard = Standardised.of(rows, np.ones(len(rows)))
        values = _without_outliers(standard)
        stretches = np.append(0, (np.abs(np.diff(rows[:, own.labels], axis=0)) > 0).any(1).cumsum())
        kind = _kind(values[~own.any], standard.seen.T[~own.any], stretches, least_score)
        is_grouped |= kind == "grouped"
        if kind == "time" or (ordered and (kind == "grouped" or not least_score)):
            series.append(standard)
            spans.append(1.0 if sketch.is_whole or least_score else min(1.0, len(rows) / sketch.counted))
            if rows is runs[-1][0]:
                trending = _trending(values * ~(own.clocks | own.labels)[:, None])
    if series:
        return Order("time", tuple(series), None, trending, tuple(spans))
    if keys and keys[-1].labels.any():
        return Order("sorted", key=int(keys[-1].labels.argmax()))
    return Order("grouped" if is_grouped else "none")


def _sort_key(rows: np.ndarray, keys: _Keys) -> int | None:
    """The measurement that the rows are sorted by.

    One may also just grow with time, as a population does. The others then stray from it for long stretches.
    """
    if not keys.measures.any():
        return None
    key = int(keys.measures.argmax())
    rows = rows[~np.isnan(rows[:, key])]
    standard, n = Standardised.of(rows, np.ones(len(rows))), len(rows)
    level, others = standard.values[:, key], _without_outliers(standard)[~keys.any]
    if not len(others) or (np.diff(level) == 0).mean() > 0.1:  # ties keep the order that they had before
        return key
    knots = np.quantile(level, np.linspace(0, 1, min(6, n // 8) + 1)[:-1])
    bends = (level[:, None] - knots).clip(0)
    basis = np.linalg.qr(np.column_stack([np.ones(n), level, bends**2])).Q
    rest = others - others @ basis @ basis.T
    strays = rest.std(1) > 0.02
    strays &= _lagged(_normalised(rest, standard.seen.T[~keys.any]), 1) > max(0.6, 4 / np.sqrt(n))
    return None if strays.sum() >= max(2, len(others) / 2) else key


def _within(values: np.ndarray, seen: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """Less the mean of each stretch."""
    starts = np.flatnonzero(np.diff(stretches, prepend=-1))
    means = np.add.reduceat(values, starts, 1) / np.add.reduceat(seen, starts, 1, int).clip(1)
    return _normalised(values - means[:, stretches], seen)


def _without_outliers(rows: Standardised) -> np.ndarray:
    """As (column, row), clipped at its 1st and 99th percentiles, and standardised again."""
    values, ends = rows.values.T.copy(), 1 + len(rows.counts) // 100
    low, high = np.sort(values)[:, [ends, -1 - ends]].T[..., None]
    return _normalised(values.clip(low, high, out=values), rows.seen.T)


def _normalised(values: np.ndarray, seen: np.ndarray | None = None) -> np.ndarray:
    if seen is None or seen.all():
        values -= values.mean(1, keepdims=True)
    else:
        values -= (values * seen).sum(1, keepdims=True) / seen.sum(1, keepdims=True).clip(1)
        values *= seen
    sds = np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1])[:, None]
    values /= np.where(sds > 1e-12, sds, np.inf)
    return values


def _kind(values: np.ndarray, seen: np.ndarray, stretches: np.ndarray, least_score: float) -> str:
    """The rows of a stretch share their labels."""
    d, n = values.shape
    if not d:
        return "none"
    if is_within_groups := stretches[-1] > 0:
        values = _within(values, seen, stretches)
    threshold = max(least_score, -scipy.special.ndtri(_FALSE_ALARMS / 2 / (d + 1)))
    # Pooling finds what is weak in each column but common to all.
    overlap = np.sqrt(np.square(values @ values.T / n).sum()).clip(1)
    likeness = _lagged(values, 1)
    scores = likeness * n / np.sqrt(_lagged(np.square(values), 1) * n).clip(np.sqrt(n))
    scores[alternates(values)] = 0
    if is_within_groups:  # taking out their means makes the rows a little unlike
        if max(scores.max(), scores.sum() / overlap) > threshold:
            return "time"
        scores[:] = 0
    is_alike = np.abs(scores) > threshold
    if abs(scores.sum()) / overlap > threshold:
        is_alike |= scores * np.sign(scores.sum()) >= np.median(scores * np.sign(scores.sum()))
    if is_alike.any():
        alike = values[is_alike]
        is_slow = (likeness[is_alike] > 0) & (_levels(alike) < _MOST_GROUPS)
        fading, noise = _fading(alike), 1.5 / np.sqrt(n)
        by_jumps = min(_FADING, 1 + 30 / n)  # what a few changes of level can add
        fades = (
            fading.mean() > by_jumps + noise / np.sqrt(len(alike)) * (n > 120)
            or fading.max() > by_jumps + 2 * noise
        )
        return "grouped" if is_slow.all() and not fades else "time"
    sizes = _within(_sizes(values, seen), np.ones((1, n), bool), stretches)
    score = sum(_lagged(sizes, lag)[0] for lag in range(1, _LAG + 1)) * np.sqrt(n / _LAG)
    if score <= threshold:
        return "none"
    # Sorting by a column that was left out can make the sizes drift too.
    return "grouped" if least_score and _levels(sizes)[0] < _MOST_GROUPS else "time"


def _sizes(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Of the rows, in logs. Each common pattern of gaps has its own level, so a run of it is no spell."""
    sizes = np.log(0.1 + seen.mean(1) @ np.square(values) / seen.sum(0).clip(1))
    if not seen.all():
        hashes = np.cos(np.arange(len(seen))) @ seen
        _, patterns, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        patterns = np.where(counts[patterns] < FEWEST_ROWS, 0, patterns + 1)
        sizes -= (np.bincount(patterns, sizes) / np.bincount(patterns).clip(1))[patterns]
    return _normalised(sizes[None])


def _lagged(values: np.ndarray, lag: int) -> np.ndarray:
    return np.einsum("ij,ij->i", values[:, lag:], values[:, :-lag]) / values.shape[1]


def _fading(values: np.ndarray) -> np.ndarray:
    """How much further rows move in `_LAG` steps than in one. A few jumps between levels hardly count."""
    near, far = np.abs(np.diff(values)), np.abs(values[:, _LAG:] - values[:, :-_LAG])
    most = 3 * near.mean(1, keepdims=True)
    return np.minimum(far, most).mean(1) / np.minimum(near, most).mean(1).clip(1e-300)


def _levels(values: np.ndarray) -> np.ndarray:
    """About how many stretches of one level would make neighbours as alike as they are, at growing lags."""
    n = values.shape[1]
    near, lag = (_lagged(values, 1) + _lagged(values, 2)) / 2, max(3, n // (2 * _MOST_GROUPS))
    far = (_lagged(values, lag) + _lagged(values, lag + 1)) / 2
    return (1 - (far + 1.5 / np.sqrt(n)) / near.clip(1e-9)) * n / lag


def _trending(values: np.ndarray) -> tuple[int, ...]:
    """The columns whose steps are so small beside their range that they could be a random walk."""
    n, steps = values.shape[1], np.square(np.diff(values)).mean(1) / 2
    is_free = (np.diff(values) != 0).mean(1) > 0.4  # a few jumps between levels are no walk
    wanders = is_free & (steps < min(0.12, 20 / n))
    is_sure = 2 * wanders.sum() > is_free.sum() or (steps[wanders] < min(0.03, 10 / n)).any()
    return tuple(np.flatnonzero(wanders).tolist()) if is_sure else ()
