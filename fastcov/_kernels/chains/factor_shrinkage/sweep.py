"""One update of the df and of all of T, given a root of the scatter."""

from typing import NamedTuple

from ...base.compilation import glue
from ...base.memory import Arena, Grid, grid_of, part
from ...base.simd import LANES, lane_of, zero_lanes
from ...random.bits import State
from ..workspace import row_of
from .factors import Factors, draw_loadings, draw_sizes, draw_variances, new_factors, turn_factors
from .links import Links, draw_links, new_links
from .model import AGE, DF, Numbers, Parameters, Position, numbers_of, position_of
from .rows import Rows, draw_rows, fill_by_column, fill_gram, move_df, new_rows, regress_on_scores, whiten

# Under a small df, T learns too slowly to earn a larger one. So a new chain first fits T to the rows.
_FITTING_SWEEPS = 12
_SETTLING_SWEEPS = 30
_FITTING_DF = 1e3  # times the rows and columns


class Sweeper(NamedTuple):
    numbers: Numbers
    centres: Grid
    position: Position
    rows: Rows
    factors: Factors
    links: Links


@glue
def new_sweeper(arena: Arena, given: Parameters, item: int, vector: Grid, d: int) -> Sweeper:
    numbers = numbers_of(row_of(grid_of(given.numbers), item))
    centres = row_of(grid_of(given.size_centres), item)
    rank, most = centres.size - 1, numbers.most_parents
    return Sweeper(
        numbers,
        centres,
        position_of(vector, d, rank, most),
        new_rows(arena, numbers.rows, d, rank),
        new_factors(arena, d, rank),
        new_links(arena, d, most),
    )


@glue
def sweep(state: State, sweeper: Sweeper) -> State:
    """The links, which cost the most and take no lanes, move in only the last of several sweeps."""
    numbers, centres, position, rows, factors, links = sweeper
    scalars, d, m, rank = position.scalars, position.variances.size, numbers.rows, position.loadings.rows
    age, df, width = lane_of(scalars[AGE], 0), scalars[DF], m + 2 * rank
    moves = 0 if age < _FITTING_SWEEPS else 8 if age < _SETTLING_SWEEPS else 1
    if not moves:
        scalars[DF] = zero_lanes(LANES) + _FITTING_DF * (numbers.n + d)
    for left in range(numbers.sweeps, 0, -1):
        whiten(rows, position, m)
        state, log_size = move_df(state, rows, position, numbers, moves)
        state = draw_rows(state, rows, position, numbers, log_size)
        if left == 1 and position.relay.size:
            fill_gram(rows.residuals, m, d, links.products)
            for i in range(d):
                for j in range(i, d):
                    position.relay[i, j] = links.products[i, j] / numbers.n
        regress_on_scores(rows, position, m)
        if left == 1 and numbers.most_parents:
            fill_gram(rows.residuals, width, d + 1, links.products)
            state = draw_links(state, links, position, numbers)
        fill_by_column(rows.residuals, width, position.graphs, d, rows.by_column)
        state = draw_variances(state, factors, rows.table, rows.by_column, width, position, numbers, centres)
        coefficients = part(rows.by_column, m + rank, d, rows.by_column.columns)
        state = draw_loadings(state, factors, coefficients, rows.squares, rows.small_inverse, position)
        state = draw_sizes(state, factors, rows.squares, position, numbers, centres)
        state = turn_factors(state, factors, rows.table, rows.squares, position, numbers, centres)
    if not moves:
        scalars[DF] = df
    scalars[AGE] += 1.0
    return state
