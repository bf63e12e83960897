"""What the stages of the fused kernel share: a round of draws, and the problem that they are drawn for."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types

from ..base.memory import STRIP, Grid, grid_type
from ..base.simd import LANES
from ..base.stages import stage
from ..random.bartlett import Noise
from ..random.sobol import Points
from ..random.variates import ChiTable


class Numbers(NamedTuple):
    """The draws are from an inverse Wishart or a Wishart with this df, whose scale is R'R."""

    df: float
    is_inverse: bool
    is_weighed: bool  # toward a target, as `importance` describes
    df_gap: float
    power: float
    floor: float  # `function` is not asked about a draw whose log weight is lower
    prior: int  # this and the next are addresses, as `callback` describes, or 0
    function: int


class Problem(NamedTuple):
    offsets: Grid
    terms: Grid  # for each column, the fields of `separable.Terms` and then the square of its unit
    proposal: Grid  # R, in the units of the data
    target: Grid  # G'
    inverse: Grid  # R^-1, in the units of the target


class Round(NamedTuple):
    """Each stage adds to the `log_weights`, which are strips. Other grids have a row for each group."""

    numbers: Numbers
    problem: Problem
    state: Grid  # of the block's streams
    points: Points
    noise: Noise
    entries: Grid  # of the upper triangle, row by row
    log_weights: Grid
    values: Grid  # what is summed: the entries themselves, or else the function's results
    work: tuple[Grid, Grid, Grid]  # matrices
    scratch: Grid  # two rows of strips
    spare: Grid  # floats, for the stage that calls the user's functions


class Place(NamedTuple):
    first: int  # the number of the round's first draw, in its sequence
    start: int  # and in its block
    draws: int  # that are wanted


@functools.cache
def stage_kinds(width: int) -> tuple[Any, ...]:
    """Of a stage's arguments: a `Round`, a `Place`, and the rows for the round's matrices, if any."""
    floats, lanes, vectors, strips = map(grid_type, (1, width, LANES, STRIP))
    real, flag, whole = types.float64, types.boolean, types.intp

    def named(kind: type, *fields: Any) -> Any:
        return types.BaseTuple.from_types(fields, kind)

    numbers = named(Numbers, real, flag, flag, real, real, real, whole, whole)
    problem = named(Problem, floats, floats, lanes, lanes, lanes)
    points = named(Points, floats, floats, strips)
    noise = named(Noise, lanes, lanes, named(ChiTable, vectors, vectors), vectors)
    results, work = (lanes, strips, lanes), (types.UniTuple(lanes, 3), strips, floats)
    this = named(Round, numbers, problem, vectors, points, noise, *results, *work)
    return this, named(Place, whole, whole, whole), floats


def stage_of(function: Callable[..., None], width: int, **bound: Any) -> Any:
    return stage(function, stage_kinds(width), **bound)
