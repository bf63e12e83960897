"""What the chain kernel needs to know about missing cells, and how much work to spend on them."""

from typing import NamedTuple

import numpy as np

from .._incomplete import Incomplete
from .._kernels.chains.imputation import Gaps
from .._kernels.chains.rare_pairs import RarePairs
from .._runtime.memory import kernel_input
from ..priors import NormalInverseWishart, Prior
from .staircase import Staircase

_SLOWNESS_OF_MOVES = 3.0  # in sweeps, as `Staircase.slowness`
_MOST_ENTRIES_IN_TERMS = 2**19  # each takes 136 bytes for each thread
_PRODUCTS_IN_NANOSECOND = 1.5


class Augmentation(NamedTuple):
    gaps: Gaps
    rare_pairs: RarePairs
    slowness: float  # the sweeps that it takes to forget the imputed cells
    nanoseconds: float  # of one sweep, for a block of chains


def augmentation_of(data: Incomplete, stairs: Staircase, prior: Prior, units: np.ndarray) -> Augmentation:
    """In `units` and the order of the staircase."""
    d, patterns, order = data.dim, stairs.patterns, stairs.order
    ratios = np.append((data.units / units)[order], 1)
    of_prior = np.zeros((d + 1, d + 1))
    if isinstance(prior, NormalInverseWishart):  # it counts as rows at loc
        row = np.append(((prior.loc - data.origin) / units)[order], 1)
        of_prior = prior.mean_precision * np.outer(row, row)
    weights = np.full(len(stairs.ends), np.inf) if data.is_mean_known else stairs.counts + of_prior[d, d]

    counts = stairs.to_fill.sum(1)
    chosen = np.flatnonzero(counts)
    part, counts = patterns.take(chosen), counts[chosen]
    replaced = part.sizes - part.lengths
    columns = np.argsort(~stairs.to_fill[chosen], 1, kind="stable")[:, : counts.max(initial=0)]
    dfs = (replaced[:, None] - np.arange(columns.shape[1]))[
        (replaced[:, None] > 0) & (np.arange(columns.shape[1]) < counts[:, None])
    ]
    gaps = Gaps(
        kernel_input(part.rows * ratios),
        _table(stairs.levels[chosen], part.stops, replaced, counts, columns),
        kernel_input(stairs.products * np.outer(ratios, ratios) + of_prior),
        kernel_input(weights),
        kernel_input(dfs),
    )
    sweep = (
        300 + (stairs.ends**3).sum() + (counts**3 / 6 + counts * part.lengths * (2 * d + counts + 20)).sum()
    )
    pairs, slowness, moves = _pairs_worth_moving(data, stairs, sweep)
    rare_pairs = _rare_pairs(stairs, pairs, ratios, of_prior)
    return Augmentation(gaps, rare_pairs, slowness, (sweep + moves) / _PRODUCTS_IN_NANOSECOND)


def _table(*columns: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.column_stack(columns), np.int64)


def _pairs_worth_moving(data: Incomplete, stairs: Staircase, sweep: float) -> tuple[np.ndarray, float, float]:
    """The slowest pairs, as many as make the time to forget shortest; that time in sweeps; and their cost.

    Costs are in products. The prior counts as d + 1 shared rows.
    """
    d, seen = data.dim, stairs.patterns.seen
    pairs = np.transpose(np.triu_indices(d, 1))
    slowness = stairs.slowness(data.overlaps + d + 1)[*pairs.T]
    ranks = np.argsort(-slowness, kind="stable")
    pairs, slowness = pairs[ranks], np.append(slowness[ranks], 1.0).clip(1)
    widths, is_term = seen.sum(1), np.zeros(len(seen), bool)
    best, cost = (slowness[0], 0, 0.0), 2.0 * d**3
    for count, (j, k) in enumerate(pairs[slowness[:-1] > _SLOWNESS_OF_MOVES], 1):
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


def _rare_pairs(stairs: Staircase, pairs: np.ndarray, ratios: np.ndarray, of_prior: np.ndarray) -> RarePairs:
    patterns, d = stairs.patterns, len(stairs.order)
    part = patterns.take(np.flatnonzero(patterns.seen[:, pairs].all(-1).any(-1)))
    seen = np.vstack([np.ones(d, bool), part.seen])
    products = [of_prior]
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
