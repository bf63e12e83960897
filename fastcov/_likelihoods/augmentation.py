"""What the chain kernel needs to know about missing cells, and how much work to spend on them."""

from typing import NamedTuple

import numpy as np

from .._data.incomplete import Incomplete
from .._data.regression import inverse_root
from .._kernels.chains.imputation import MissingCells
from .._kernels.chains.rare_pairs import RarePairs
from .._runtime.memory import kernel_input
from .mean import MeanModel
from .monotone import Levels

_SLOWNESS_OF_MOVES = 3.0  # in sweeps, as `Levels.slowness`
_MOST_ENTRIES_IN_TERMS = 2**19  # each takes 136 bytes for each thread
_PRODUCTS_IN_NANOSECOND = 1.5


class Augmentation(NamedTuple):
    cells: MissingCells
    rare_pairs: RarePairs
    counts: np.ndarray  # of each level's rows, less the terms of the mean that they fix
    slowness: float  # the sweeps that it takes to forget the imputed cells
    nanoseconds: float  # of one sweep, for a block of chains


def augmentation_of(data: Incomplete, levels: Levels, mean: MeanModel, units: np.ndarray) -> Augmentation:
    """In `units` and the order of the levels."""
    d, patterns, order = data.dim, levels.patterns, levels.order
    ratios = np.append((data.units / units)[order], np.ones(data.terms))
    prior_rows, loc = mean.as_rows()
    row = np.append(((loc - data.origin) / units)[order], np.arange(data.terms) == 0)
    of_prior = prior_rows * np.outer(row, row) if prior_rows else np.zeros((len(row), len(row)))
    products = levels.products * np.outer(ratios, ratios) + of_prior
    roots = [inverse_root(each[d:, d:]) for each in products]
    ranks = np.array([root.shape[1] for root in roots])

    counts = levels.to_fill.sum(1)
    chosen = np.flatnonzero(counts)
    part, counts = patterns.take(chosen), counts[chosen]
    replaced = part.sizes - part.lengths
    columns = np.argsort(~levels.to_fill[chosen], 1, kind="stable")[:, : counts.max(initial=0)]
    places = np.arange(columns.shape[1])
    dfs = (replaced[:, None] - places)[(replaced[:, None] > 0) & (places < counts[:, None])]
    cells = MissingCells(
        kernel_input(part.rows * ratios),
        _table(levels.of_patterns[chosen], part.stops, replaced, counts, columns),
        kernel_input(products),
        kernel_input(np.array([np.pad(root, [(0, 0), (0, data.terms - root.shape[1])]) for root in roots])),
        kernel_input(dfs),
    )
    sweep = (
        300 + (levels.ends**3).sum() + (counts**3 / 6 + counts * part.lengths * (2 * d + counts + 20)).sum()
    )
    sweep += 2 * (data.terms - 1) * (counts @ part.lengths + levels.ends.sum() * (d + 2 * data.terms))
    pairs, slowness, moves = _pairs_worth_moving(data, levels, sweep)
    rare_pairs = _rare_pairs(levels, pairs, ratios, of_prior)
    return Augmentation(
        cells, rare_pairs, levels.counts - ranks, slowness, (sweep + moves) / _PRODUCTS_IN_NANOSECOND
    )


def _table(*columns: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.column_stack(columns), np.int64)


def _pairs_worth_moving(data: Incomplete, levels: Levels, sweep: float) -> tuple[np.ndarray, float, float]:
    """The slowest pairs, as many as make the time to forget shortest; that time in sweeps; and their cost.

    Costs are in products. The prior counts as d + 1 shared rows.
    """
    d, seen = data.dim, levels.patterns.seen
    pairs = np.transpose(np.triu_indices(d, 1))
    slowness = levels.slowness(data.overlaps + d + 1)[*pairs.T]
    ranks = np.argsort(-slowness, kind="stable")
    pairs, slowness = pairs[ranks], np.append(slowness[ranks], 1.0).clip(1)
    widths, is_term = seen.sum(1), np.zeros(len(seen), bool)
    best, cost = (slowness[0], 0, 0.0), 2.0 * d**3
    is_candidate = (slowness[:-1] > _SLOWNESS_OF_MOVES) & (data.terms == 1)  # the moves know one mean only
    for count, (j, k) in enumerate(pairs[is_candidate], 1):
        has_both = seen[:, j] & seen[:, k]
        cost += (widths[has_both & ~is_term] ** 3).sum() + (4 * widths[has_both] ** 2 + 150).sum()
        cost += 4 * d * d + 300
        is_term |= has_both
        least = best[0] * (sweep + best[2])
        if _SLOWNESS_OF_MOVES * cost > least or (widths[is_term] ** 2).sum() > _MOST_ENTRIES_IN_TERMS:
            break
        if (left := max(slowness[count], _SLOWNESS_OF_MOVES)) * (sweep + cost) < least:
            best = left, count, cost
    return pairs[: best[1]], float(best[0]), best[2]


def _rare_pairs(levels: Levels, pairs: np.ndarray, ratios: np.ndarray, of_prior: np.ndarray) -> RarePairs:
    patterns, d = levels.patterns, len(levels.order)
    part = patterns.take(np.flatnonzero(patterns.seen[:, pairs].all(-1).any(-1)))
    seen = np.vstack([np.ones(d, bool), part.seen])
    products = [of_prior[: d + 1, : d + 1]]
    for rows, is_seen in zip(np.split(part.rows * ratios, part.stops), part.seen, strict=False):
        products.append((kept := rows[:, np.append(is_seen, True)]).T @ kept)
    sizes, has_both = np.array([each.size for each in products]), seen[:, pairs[:, 0]] & seen[:, pairs[:, 1]]
    pair, term = has_both.T.nonzero()
    link_counts = has_both.sum(0)
    return RarePairs(
        _table(sizes.cumsum() - sizes, seen.sum(1), np.argsort(~seen, 1, kind="stable")),
        np.append(float(of_prior.any()), part.sizes),
        np.concatenate(products, None),
        _table(link_counts.cumsum() - link_counts, link_counts, part.sizes @ has_both[1:]),
        _table(term, (seen.cumsum(1) - 1)[term[:, None], pairs[pair]]),
    )
