"""What a group of eight chains works on, and the draw that most models end with."""

from typing import NamedTuple

from ..bartlett import Noise, bartlett_matrix, draw_round
from ..bits import State
from ..compilation import as_written, inline, subroutine
from ..memory import Grid, part
from ..simd import Real
from ..triangular import cholesky, solve
from ..variates import set_chi_df


class Chains(NamedTuple):
    """Everything is in units in which each variance is near 1.

    The columns form *levels*. Each level's regression on the columns before it has its own rows, and so its
    own scatter. Complete data have one level.
    """

    counts: Grid  # the rows of each column's level
    numbers: Grid  # the model's, as floats
    position: Grid
    curvature: Grid  # the running mean of the squared gradient, and in a last element the log step size
    fault: Grid  # a matrix at which the user's prior failed
    d: int
    bounds: Grid  # level g is the columns from bounds[g] to bounds[g + 1]
    callback: int  # the address of the user's prior
    constants: tuple[Grid, Grid, Grid, Grid]  # the model's matrices
    scatters: Grid  # a stack, for `of_level`; both triangles, and zero beyond the level's end
    whitened: Grid  # another such stack, for the model
    gradient: Grid  # at the position, and in a last element the log density there
    trajectory: Grid  # the rest is scratch
    identity: Grid
    # A diverging trajectory leaves NaN in the padding of what it computes. So 1 and 3, which are filled
    # entry by entry, are never the output of `triangular`, and 2 is never that of `cholesky`.
    work: tuple[Grid, Grid, Grid, Grid, Grid]
    full: tuple[Grid, Grid]
    tall: tuple[Grid, Grid, Grid]  # (d, rank)
    wide: Grid  # (rank, d)
    vectors: Grid  # (2, d + 1)
    noise: Noise
    stack: Grid  # eight matrices, as floats


@inline
def level_count(chains: Chains) -> int:
    return chains.bounds.size - 1


@inline
def of_level(chains: Chains, stack: Grid, level: int) -> Grid:
    return part(stack, level * chains.identity.size, chains.identity.rows, chains.identity.columns)


@subroutine
def inverse_wishart_factor(state: State, chains: Chains, df: Real) -> State:
    """A posterior draw as `factor` leaves it, under the prior with this df and the scale in work[1].

    Column k of the inverse factor is the regression of column k on those before it, so each level takes its
    columns from an inverse Wishart of its own.
    """
    as_written()
    d, (factor, prior_scale, inverse, bartlett, root) = chains.d, chains.work
    for k in range(d):
        set_chi_df(chains.noise.table, k, df + (chains.counts[k] - (d - 1 - k)))
    state = draw_round(state, chains.noise)
    bartlett_matrix(chains.noise, 0, d, bartlett)
    for level in range(level_count(chains) - 1, -1, -1):
        start, end = chains.bounds[level], chains.bounds[level + 1]
        scatter, scale = of_level(chains, chains.scatters, level), chains.full[0]
        for i in range(scale.rows):
            for j in range(scale.rows):  # what lies beyond the level is padding
                scale[i, j] = prior_scale[i, j] + scatter[i, j] if max(i, j) < end else chains.identity[i, j]
        cholesky(scale, end, root)
        solve(root, bartlett, end, inverse if end == d else factor)
        for i in range(end if end < d else 0):
            for k in range(max(i, start), end):
                inverse[i, k] = factor[i, k]
    solve(inverse, chains.identity, d, factor)
    return state


@inline
def keep_state(state: State, chains: Chains) -> State:
    """The `adopt` of a model whose position does not hold the covariance."""
    return state
