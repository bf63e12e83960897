"""The links, given the products of the columns of `regress_on_scores`.

Each column is a regression on its parents, with weights N(0, slab) that are integrated out while the graph
moves. A graph with E links has a prior proportional to Gamma(shape + E) / rate^E. The chains take turns, and
the lanes hold one chain's candidates for a parent.
"""

import math
from typing import NamedTuple

import numpy as np

from ...base.compilation import as_written, inline, subroutine
from ...base.elementary import exp, log
from ...base.memory import Arena, Grid, part, seen_as, zeros
from ...base.simd import LANES, Real, at_least, fma, lane_max, lane_of, lane_sum, sqrt, where, zero_lanes
from ...linalg.transfer import entry_places, store_matrices
from ...linalg.triangular import rectangle
from ...random.bits import State, next_uniform
from ...random.ziggurat import fill_normal
from .model import NUGGET, Graph, Numbers, Position, gather_descendants, graph_of, log_prior_of_variance

_CHANCE_OF_TRADE = 0.3
_CHANCE_OF_REASSIGNING = 0.35


class Links(NamedTuple):
    products: Grid  # in lanes
    places: Grid
    by_lane: Grid  # the same, with a row for each lane
    marks: Grid  # the rest is scratch
    diagonal: Grid
    solved: Grid  # in vectors of candidates
    lower: Grid
    trial: Grid  # the parents of two columns
    random: Grid


class Chain(NamedTuple):
    """What one lane's links depend on. The floats of the last two stand `LANES` apart."""

    products: Grid
    common: float
    signs: Grid
    variances: Grid


@subroutine
def new_links(arena: Arena, d: int, most: int) -> Links:
    as_written()
    zero, vectors = zero_lanes(LANES), (d + LANES - 1) // LANES
    products = rectangle(arena, d + 1, d + 1, zero)
    return Links(
        products,
        entry_places(arena, products, d + 1, d > 0),
        part(zeros(arena, 1, LANES * ((d + 1) ** 2 + 1), 0.0), 0, LANES, (d + 1) ** 2),
        zeros(arena, 2, vectors * LANES, 0.0),
        zeros(arena, 1, vectors * LANES, 0.0),
        zeros(arena, most + 2, vectors, zero),
        zeros(arena, most + 1, most + 1, 0.0),
        zeros(arena, 2, 2 * most + 1, 0.0),
        zeros(arena, 1, most // LANES + 1, zero),
    )


@subroutine
def _regress(
    products: Grid, parents: Grid, j: int, shift: float, ridge: float, lower: Grid
) -> tuple[float, float]:
    """The least sum of squares, with a ridge, and the weights' posterior variances over their prior ones.

    The response is column j less `shift` times the last. `lower` becomes the Cholesky factor, with
    reciprocals on its diagonal, and below it the whitened products with the response.
    """
    as_written()
    count, last, ratio, rest = parents.size, products.rows - 1, 1.0, 0.0
    for a in range(count + 1):
        k, own = (int(parents[a]), 0.0) if a < count else (j, shift)
        rest = products[k, k] + own * (own * products[last, last] - 2.0 * products[last, k])
        for b in range(a):
            total = products[k, int(parents[b])] - own * products[last, int(parents[b])]
            for c in range(b):
                total -= lower[a, c] * lower[b, c]
            lower[a, b] = total * lower[b, b]
            rest -= lower[a, b] * lower[a, b]
        rest = max(rest, 0.5 * NUGGET * products[k, k])
        if a < count:
            lower[a, a] = 1.0 / np.sqrt(rest + ridge)
            ratio *= ridge * lower[a, a] * lower[a, a]
    return rest, ratio


@inline
def _shift(chain: Chain, j: int, variance: float) -> float:
    """The mean of column j's first loading, in the units of the data."""
    return chain.common * chain.signs[j * LANES] * np.sqrt(variance)


@inline
def _parents_of(graph: Graph, j: int) -> Grid:
    return part(graph.parents, j * graph.parents.columns, 1, int(graph.counts[j]))


@inline
def _vectors(products: Grid, row: int) -> Grid:
    """The last may run on into the next row."""
    return seen_as(part(products, row * products.columns, 1, LANES), zero_lanes(LANES))


@subroutine
def _redraw_parent(
    links: Links, chain: Chain, graph: Graph, numbers: Numbers, j: int, total: int, draw: Real
) -> int:
    """Take away one parent or none, and then add any column that keeps the graph acyclic, or none.

    Returns the new `total` of links.
    """
    as_written()
    count, most, d = int(graph.counts[j]), graph.parents.columns, graph.order.size
    products, variance = chain.products, chain.variances[j * LANES]
    shift = _shift(chain, j, variance)
    solved, lower, ridge = links.solved, links.lower, variance / numbers.slab
    slot = int(lane_of(draw, 0) * (count + 1 - 1e-9))
    if slot < count:
        count, total = count - 1, total - 1
        graph.parents[j, slot], graph.counts[j] = graph.parents[j, count], count
    elif count == most:
        return total
    gather_descendants(graph, j, links.marks)
    _regress(products, _parents_of(graph, j), j, shift, ridge, lower)
    for a in range(count):
        links.marks[int(graph.parents[j, a])] = 1.0
    for k in range(d, links.marks.columns):
        links.marks[k] = 1.0
    marks, diagonal = seen_as(links.marks, draw), seen_as(links.diagonal, draw)
    largest = zero_lanes(LANES)
    for v in range(solved.columns):
        cross, rest = fma(-shift, _vectors(products, d)[v], _vectors(products, j)[v]), diagonal[v]
        for a in range(count):
            value = _vectors(products, int(graph.parents[j, a]))[v]
            for b in range(a):
                value = fma(-lower[a, b], solved[b, v], value)
            value *= lower[a, a]
            solved[a, v], cross, rest = value, fma(-lower[count, a], value, cross), fma(-value, value, rest)
        share = 1.0 / (at_least(rest, 0.5 * NUGGET * diagonal[v]) + ridge)
        solved[most, v] = where(marks[v] > 0.0, 0.0, cross * cross * share * (0.5 / variance))
        solved[most + 1, v] = where(marks[v] > 0.0, 0.0, sqrt(ridge * share))
        largest = at_least(largest, solved[most, v])
    top, sums = lane_max(largest), zero_lanes(LANES)
    for v in range(solved.columns):
        solved[0, v] = solved[most + 1, v] * exp(at_least(solved[most, v] - top, -300.0))
        sums += solved[0, v]
    # The counts allow for the chance of having picked this slot, from either side.
    odds = (numbers.link_shape + total) / numbers.link_rate * (count + 1) / (count + 2)
    of_none = math.exp(-top) / odds
    left, weights = lane_of(draw, 1) * (lane_sum(sums) + of_none) - of_none, seen_as(solved, 0.0)
    for k in range(d if left > 0 else 0):
        left -= weights[k]
        if left <= 0:
            graph.parents[j, count], graph.counts[j] = k, count + 1
            return total + 1
    return total


@inline
def _place_of(parents: Grid, column: float) -> int:
    for slot in range(parents.size):
        if parents[slot] == column:
            return slot
    return -1


@subroutine
def _refit(chain: Chain, lower: Grid, old: Grid, new: Grid, j: int, numbers: Numbers) -> tuple[float, float]:
    """The variance that goes with new parents, in proportion to the sum of squares, and the log gain."""
    as_written()
    products, variance = chain.products, chain.variances[j * LANES]
    ridge = 1e3 * NUGGET * products[j, j]
    ratio = (
        _regress(products, new, j, 0.0, ridge, lower)[0] / _regress(products, old, j, 0.0, ridge, lower)[0]
    )
    moved, slab = variance * ratio, numbers.slab
    squares, narrowing = _regress(products, old, j, _shift(chain, j, variance), variance / slab, lower)
    new_squares, new_narrowing = _regress(products, new, j, _shift(chain, j, moved), moved / slab, lower)
    gain = squares / variance - new_squares / moved + log(new_narrowing / narrowing) - numbers.n * log(ratio)
    return moved, 0.5 * gain + log_prior_of_variance(numbers, moved) - log_prior_of_variance(
        numbers, variance
    )


@subroutine
def _reverse_link(links: Links, chain: Chain, graph: Graph, numbers: Numbers, total: int, draw: Real) -> int:
    """Propose to turn a link round. Its ends may trade their other parents, or share them differently."""
    as_written()
    k, trial = int(lane_of(draw, 2) * (graph.order.size - 1e-9)), links.trial
    if not graph.counts[k]:
        return total
    of_k = _parents_of(graph, k)
    j = int(of_k[int(lane_of(draw, 3) * (of_k.size - 1e-9))])
    of_j, trades = _parents_of(graph, j), lane_of(draw, 4) < _CHANCE_OF_TRADE
    others = of_j.size + of_k.size - 1
    for slot in range(of_j.size):
        others -= _place_of(of_k, of_j[slot]) >= 0
    # Each parent's digits in base 3 come from one uniform: whether it is reassigned, and which way.
    digits, to_j, to_k, trial[0, 0] = lane_of(draw, 5), 1, 0, k
    chance = min(2 * _CHANCE_OF_REASSIGNING, 1 / max(others, 1))
    for slot in range(of_j.size + of_k.size):
        parent = of_j[slot] if slot < of_j.size else of_k[slot - of_j.size]
        ends = (_place_of(of_j, parent) >= 0) + 2 * (_place_of(of_k, parent) >= 0)
        if parent == j or (slot >= of_j.size and ends == 3):
            continue
        ends = 3 - ends if trades and ends < 3 else ends
        if digits < chance:
            ends, digits = (ends + (digits < chance / 2)) % 3 + 1, 2 * digits / chance
            digits -= int(digits)
        else:
            digits = (digits - chance) / (1 - chance)
        trial[0, to_j], trial[1, to_k] = parent, parent
        to_j, to_k = to_j + (ends & 1), to_k + (ends >> 1)
    if max(to_j, to_k) > graph.parents.columns:
        return total
    new_j, new_k = part(trial, 0, 1, to_j), part(trial, trial.columns, 1, to_k)
    variance_j, gain_j = _refit(chain, links.lower, of_j, new_j, j, numbers)
    variance_k, gain_k = _refit(chain, links.lower, of_k, new_k, k, numbers)
    new_total, odds = total + to_j + to_k - of_j.size - of_k.size, of_k.size / to_j
    for count in range(min(total, new_total), max(total, new_total)):
        each = (numbers.link_shape + count) / numbers.link_rate
        odds *= each if new_total > total else 1 / each
    if not log(lane_of(draw, 6) / odds) < gain_j + gain_k:
        return total
    gather_descendants(graph, j, links.marks)
    for slot in range(of_k.size):
        if of_k[slot] != j and links.marks[int(of_k[slot])]:  # a longer path would close a cycle
            return total
    for slot in range(graph.parents.columns):
        graph.parents[k, slot] = trial[1, slot]
    graph.counts[k] = to_k
    gather_descendants(graph, j, links.marks)
    for slot in range(graph.parents.columns):
        graph.parents[j, slot] = trial[0, slot]
    graph.counts[j], chain.variances[j * LANES], chain.variances[k * LANES] = to_j, variance_j, variance_k
    return new_total


@inline
def _lane(grid: Grid, lane: int) -> Grid:
    return part(seen_as(grid, 0.0), lane, 1, 1)


@subroutine
def draw_links(state: State, links: Links, position: Position, numbers: Numbers) -> State:
    """The graph and its weights, given `links.products`."""
    as_written()
    d, lower, normals = position.variances.size, links.lower, seen_as(links.random, 0.0)
    for j in range(d):
        links.products[j, j] += NUGGET * numbers.n
    store_matrices(links.products, d + 1, d > 0, links.places, links.by_lane, d - d)
    for lane in range(LANES):
        graph, total = graph_of(position.graphs, lane, d), 0
        chain = Chain(
            part(links.by_lane, lane * links.by_lane.columns, d + 1, d + 1),
            math.exp(_lane(position.log_sizes, lane)[position.loadings.rows * LANES]),
            _lane(position.signs, lane),
            _lane(position.variances, lane),
        )
        for j in range(d):
            links.diagonal[j], total = chain.products[j, j], total + int(graph.counts[j])
        for j in range(d):
            state, draw = next_uniform(state)
            total = _redraw_parent(links, chain, graph, numbers, j, total, draw)
            total = _reverse_link(links, chain, graph, numbers, total, draw)
        for j in range(d):
            parents, variance = _parents_of(graph, j), chain.variances[j * LANES]
            count = parents.size
            if count:
                _regress(
                    chain.products, parents, j, _shift(chain, j, variance), variance / numbers.slab, lower
                )
                state = fill_normal(state, part(links.random, 0, 1, (count + LANES - 1) // LANES))
            for a in range(count - 1, -1, -1):
                value = lower[count, a] + normals[a] * np.sqrt(variance)
                for b in range(a + 1, count):
                    value -= lower[b, a] * graph.weights[j, b]
                graph.weights[j, a] = value * lower[a, a]
    return state
