"""The prior's parameters, the layout of a position, and the steps that all parts of a sweep share."""

from typing import Any, NamedTuple

import numpy as np

from ...base.compilation import as_written, inline, subroutine
from ...base.elementary import log
from ...base.memory import Grid, part, seen_as
from ...base.simd import LANES, Real, where, zero_lanes
from ...random.bits import State
from ...random.variates import ChiTable, normals_to_chis, set_chi_df
from ...random.ziggurat import fill_normal

# The places in `Position.scalars`.
AGE, DF, LOG_UNIT = range(3)

NUGGET = 1e-12  # a share of each variance that counts as unexplained, since rounding hides what is thinner


class Numbers(NamedTuple):
    """Of one data set, or in Python of a batch."""

    n: Any
    rows: Any  # of a root of the scatter
    most_parents: Any
    sweeps: Any  # for each move of the links
    typical_excess: Any  # of the df over d + 1, whose prior is 1 / (excess + typical)^2 up to the largest
    largest_excess: Any
    size_spread: Any  # of the normal prior on each log size
    wall: Any  # these five are for `log_prior_of_variance`
    floor: Any
    low_power: Any
    ceiling: Any
    high_power: Any
    slab: Any  # the prior variance of a link's weight
    link_shape: Any
    link_rate: Any


class Parameters(NamedTuple):
    numbers: np.ndarray  # the fields of `Numbers`
    size_centres: np.ndarray  # of `Position.log_sizes`


class Position(NamedTuple):
    """The parts of a position, in order."""

    scalars: Grid  # the sweeps so far, the df, and the log of a factor on T that only `resize` changes
    variances: Grid
    signs: Grid
    log_sizes: Grid  # each factor's spread, and then the first one's common size
    loadings: Grid  # B'
    graphs: Grid  # floats, with a row for each lane
    relay: Grid  # if it has any rows, a Wishart draw about T that stands in for T in the prior of Sigma


class Graph(NamedTuple):
    """The links of one chain, all as floats."""

    order: Grid  # parents come before their children
    counts: Grid  # of each column's parents
    parents: Grid
    weights: Grid


@inline
def numbers_of(row: Grid) -> Numbers:
    sizes = int(row[1]), int(row[2]), int(row[3])
    of_variance = row[7], row[8], row[9], row[10], row[11]
    return Numbers(row[0], *sizes, row[4], row[5], row[6], *of_variance, row[12], row[13], row[14])


@inline
def position_of(vector: Grid, d: int, rank: int, most_parents: int) -> Position:
    sizes, graph_size = 3 + 2 * d, 2 * d * (1 + most_parents)
    graphs = sizes + rank + 1 + rank * d
    return Position(
        part(vector, 0, 1, 3),
        part(vector, 3, 1, d),
        part(vector, 3 + d, 1, d),
        part(vector, sizes, 1, rank + 1),
        part(vector, sizes + rank + 1, rank, d),
        part(seen_as(part(vector, graphs, 1, 1), 0.0), 0, LANES, graph_size),
        part(vector, graphs + graph_size, (vector.size - graphs - graph_size) // d, d),
    )


@inline
def graph_of(graphs: Grid, lane: int, d: int) -> Graph:
    start, most = lane * graphs.columns, graphs.columns // (2 * d) - 1
    return Graph(
        part(graphs, start, 1, d),
        part(graphs, start + d, 1, d),
        part(graphs, start + 2 * d, d, most),
        part(graphs, start + (2 + most) * d, d, most),
    )


@subroutine
def gather_descendants(graph: Graph, j: int, marks: Grid) -> int:
    """Move column j and its descendants to the end of the order, and return the place of j.

    Row 0 of `marks` becomes 1 for them and 0 for the others. Row 1 is scratch.
    """
    as_written()
    order, d, kept, moved = graph.order, graph.order.size, 0, 0
    for place in range(d):
        k = int(order[place])
        mark = 1.0 * (k == j)
        for slot in range(int(graph.counts[k]) if moved else 0):
            mark = max(mark, marks[int(graph.parents[k, slot])])
        marks[k], marks[1, moved], order[kept] = mark, order[place], order[place]
        kept, moved = kept + 1 - int(mark), moved + int(mark)
    for place in range(moved):
        order[kept + place] = marks[1, place]
    return kept


@subroutine
def apply_links(graphs: Grid, d: int, matrix: Grid, width: int, is_inverse: bool) -> None:
    """Multiply so many columns of a matrix by L, or by its inverse, in place."""
    as_written()
    floats = seen_as(matrix, 0.0)
    for lane in range(LANES):
        graph = graph_of(graphs, lane, d)
        for place in range(d):
            j = int(graph.order[place if is_inverse else d - 1 - place])
            for slot in range(int(graph.counts[j])):
                k, weight = int(graph.parents[j, slot]), graph.weights[j, slot] * (1 if is_inverse else -1)
                for i in range(lane, width * LANES, LANES):
                    floats[j, i] += weight * floats[k, i]


@subroutine
def draw_chis(state: State, table: ChiTable, values: Grid) -> State:
    """Replace degrees of freedom with chi variates."""
    as_written()
    for k in range(values.size):
        set_chi_df(table, k, where(values[k] > 0.0, values[k], 1.0))  # a NaN would be redrawn for ever
    return normals_to_chis(fill_normal(state, values), table, values)


@subroutine
def draw_noise_rows(state: State, table: ChiTable, chis: Grid, count: float, rows: int, out: Grid) -> State:
    """Standard normal columns for `count` rows: the first `rows` as they are, and a triangle for the others.

    No such law exists for a small count that is not whole, or is below `rows`. The mean is then kept.
    """
    as_written()
    width, rest = out.columns, count - rows
    for a in range(width):
        chis[a] = zero_lanes(LANES) + (rest - a if rest - a > 1e-6 else 1.0)
    state = fill_normal(draw_chis(state, table, part(chis, 0, 1, width)), part(out, 0, rows + width, width))
    for i in range(rows * width if rest < 0 else 0):
        out[i] *= np.sqrt(count / rows)
    for a in range(width):
        share = np.sqrt(min(1.0, rest - a)) if rest - a > 1e-6 else 0.0
        for b in range(width):
            out[rows + a, b] = (
                chis[a] * (1.0 * (share > 0)) if a == b else out[rows + a, b] * (share * (b > a))
            )
    return state


@subroutine
def log_prior_of_variance(numbers: Numbers, variance: Real) -> Real:
    """Of its logarithm: flat from the floor to the ceiling, a power beyond, and cut off at the wall."""
    as_written()
    below, above = 1.0 + numbers.floor / variance, 1.0 + variance * (1 / numbers.ceiling)
    return -numbers.wall / variance - numbers.low_power * log(below) - numbers.high_power * log(above)


@inline
def size_gain(numbers: Numbers, centre: float, log_size: Real, step: Real) -> Real:
    """What a step in a log size adds to its log prior."""
    return step * (centre - log_size - 0.5 * step) * (1 / numbers.size_spread**2)
