"""What a group of eight chains works on."""

from typing import NamedTuple

from ..bartlett import Noise, bartlett_matrix, draw_round, set_df
from ..bits import State
from ..compilation import as_written, subroutine
from ..memory import Grid
from ..simd import Real
from ..triangular import cholesky, solve


class Chains(NamedTuple):
    """Everything is in units in which each variance is near 1."""

    n: float
    numbers: Grid  # the model's, as floats
    position: Grid
    curvature: Grid  # the running mean of the squared gradient, and in a last element the log step size
    fault: Grid  # a matrix at which the user's prior failed
    d: int
    callback: int  # the address of the user's prior
    constants: tuple[Grid, Grid, Grid, Grid]  # the model's matrices
    scatter: Grid  # both triangles
    gradient: Grid  # at the position, and in a last element the log density there
    trajectory: Grid  # the rest is scratch
    identity: Grid
    # A diverging trajectory leaves NaN in the padding of what it computes. So 1 and 3, which are filled
    # entry by entry, are never the output of `triangular`.
    work: tuple[Grid, Grid, Grid, Grid, Grid]
    full: tuple[Grid, Grid, Grid]
    tall: tuple[Grid, Grid, Grid]  # (d, rank)
    wide: Grid  # (rank, d)
    vectors: Grid  # (2, d + 1)
    noise: Noise
    stack: Grid  # eight matrices, as floats


@subroutine
def inverse_wishart_factor(state: State, chains: Chains, df: Real) -> State:
    """From the scale in work[1], to a draw's factor in work[0]."""
    as_written()
    factor, scale, root, bartlett, _ = chains.work
    set_df(chains.noise, 0, chains.d, df, True)
    state = draw_round(state, chains.noise)
    cholesky(scale, chains.d, root)
    bartlett_matrix(chains.noise, 0, chains.d, bartlett)
    solve(bartlett, root, chains.d, factor)
    return state
