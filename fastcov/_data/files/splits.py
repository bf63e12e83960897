"""Text columns that split the rows into groups whose means differ enough to change the covariance."""

from typing import NamedTuple

import numpy as np

from ..._linalg import standardise
from .source import Say, Source
from .spelling import Spelling

_MOST_COLUMNS = 50
_ROWS_FOR_EACH_GROUP = 3
_LEAST_CHANGE = 0.15  # of a correlation, or of a log sd
_FALSE_ALARMS = 1e-4


class _Split(NamedTuple):
    change: float
    name: str
    groups: int
    example: str


def remark_on_splits(source: Source, places: list[int], spelling: Spelling, say: Say) -> None:
    """Judged by the sample of first rows."""
    texts = [
        at
        for at, cells in enumerate(source.sample)
        if at not in places and at not in source.declared and any(map(spelling.is_word, cells[:20]))
    ]
    if not texts:
        return
    names = [source.names[at] for at in places[:_MOST_COLUMNS]]
    values = np.transpose([spelling.values(source.sample[at]) for at in places[:_MOST_COLUMNS]])
    values[np.isinf(values)] = np.nan
    found = [_split(source.names[at], np.array(source.sample[at]), values, names) for at in texts]
    if splits := sorted(filter(None, found), reverse=True):
        _, name, groups, example = splits[0]
        others = "".join(f"; {other.name!r} splits them too" for other in splits[1:3])
        say(
            f"column {name!r} splits the rows into {groups} groups: {example}. For the covariance within "
            f"groups, pass --groups {name if name.isidentifier() else repr(name)}{others}"
        )


def _split(name: str, labels: np.ndarray, values: np.ndarray, names: list[str]) -> _Split | None:
    distinct, codes = np.unique(labels, return_inverse=True)
    if not 1 < len(distinct) <= len(labels) / _ROWS_FOR_EACH_GROUP:
        return None
    seen, sums = ~np.isnan(values), np.zeros((2, len(distinct), values.shape[1]))
    with np.errstate(all="ignore"):  # a constant or empty column shows nothing
        pooled = np.nan_to_num(values - np.nansum(values, 0) / seen.sum(0))
        np.add.at(sums[0], codes, pooled)
        np.add.at(sums[1], codes, seen)
        within = np.nan_to_num(pooled - (sums[0] / sums[1])[codes]) * seen
        (sds, before), (inner_sds, after) = (standardise(x.T @ x) for x in (pooled, within))
        between, rest = (sums[1] > 0).sum(0) - 1, seen.sum(0) - (sums[1] > 0).sum(0)
        # Chernoff's bound on the chance of so small a share within groups, which has a beta distribution.
        share, usual = (inner_sds / sds) ** 2, rest / (rest + between)
        surprise = (rest * np.log(usual / share) + between * np.log((1 - usual) / (1 - share))) / 2
        is_real = (share < usual) & (surprise > np.log(len(names) / _FALSE_ALARMS))
        changes = np.abs(after - before) + np.diag(np.log(usual / share).clip(0, 1) / 2)
    changes = np.nan_to_num(changes) * (is_real | is_real[:, None])
    if changes.max() < _LEAST_CHANGE:
        return None
    i, j = np.unravel_index(changes.argmax(), changes.shape)
    example = (
        f"{names[i]!r} and {names[j]!r} correlate at {before[i, j]:+.2f} pooled and {after[i, j]:+.2f} within"
        if i != j
        else f"they make {1 - share[i]:.0%} of the variance of {names[i]!r}"
    )
    return _Split(float(changes.max()), name, len(distinct), example)
