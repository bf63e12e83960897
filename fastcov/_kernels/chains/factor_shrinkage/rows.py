"""The df, and rows that are Gaussian with covariance T.

With Sigma integrated out, the rows Y are matrix t. With K = Y T^-1 Y', the log evidence is

    log G_d((df + n)/2) - log G_d(df/2) - (n/2) log|c T| - ((df + n)/2) log|I + K/c|.

That law is also a mixture over a covariance *between the rows* (Dickey 1967): if A'A is drawn from
Wishart(df + n, (c I + K)^-1), the rows A Y are independent N(0, T). Given those and their factor scores, all
of T is a set of regressions. Y may be any root of the scatter, so it has min(n, d) rows.
"""

from typing import NamedTuple

from ...base.compilation import as_written, inline, subroutine
from ...base.elementary import exp, log, log_gamma
from ...base.memory import Arena, Grid, part, zeros
from ...base.simd import LANES, Real, fma, lane_of, sqrt, where, zero_lanes
from ...linalg.triangular import (
    FULL_TRANSPOSED,
    UPPER,
    UPPER_TRANSPOSED,
    add_gram,
    cholesky,
    product,
    rectangle,
    solve,
    square,
)
from ...random.bits import State, next_uniform
from ...random.variates import ChiTable, chi_table
from ...random.ziggurat import fill_normal
from .model import (
    DF,
    LOG_UNIT,
    Numbers,
    Position,
    apply_links,
    draw_chis,
    draw_noise_rows,
    log_prior_of_variance,
)

_DF_STEP = 6.0  # over d, in log(1 + n / df)
_LOG_DF_STEP = 1.5


class Rows(NamedTuple):
    given: Grid  # Y
    scores: Grid  # F, with a row more than Y for each factor
    squares: Grid  # F'F
    residuals: Grid  # see `regress_on_scores`
    by_column: Grid  # the transpose of Y or of those, times L
    table: ChiTable
    chis: Grid  # the rest is scratch
    noise: Grid
    coefficients: Grid
    products: Grid
    identity: Grid
    matrix: Grid
    root: Grid
    trial_root: Grid
    bartlett: Grid
    small: Grid  # these three are like the last, for the factors
    small_root: Grid
    small_inverse: Grid


@subroutine
def new_rows(arena: Arena, m: int, d: int, rank: int) -> Rows:
    as_written()
    zero = zero_lanes(LANES)
    return Rows(
        rectangle(arena, m, d + 1, zero),
        rectangle(arena, m + rank, rank, zero),
        rectangle(arena, rank, rank, zero),
        rectangle(arena, m + 2 * rank + 4, d + 1, zero),
        rectangle(arena, d + 1, m + 2 * rank, zero),
        chi_table(arena, d + 1),
        zeros(arena, 1, d, zero),
        zeros(arena, m + rank, rank, zero),
        rectangle(arena, rank, d + 1, zero),
        rectangle(arena, m + rank, m + rank, zero),
        square(arena, max(m, rank), zero),
        square(arena, m, zero),
        square(arena, m, zero),
        square(arena, m, zero),
        square(arena, m, zero),
        square(arena, rank, zero),
        square(arena, rank, zero),
        square(arena, rank, zero),
    )


@subroutine
def fill_gram(rows: Grid, count: int, width: int, out: Grid) -> None:
    as_written()
    for k in range(out.size):
        out[k] = zero_lanes(LANES)
    add_gram(rows, count, width, out)


@subroutine
def fill_by_column(source: Grid, count: int, graphs: Grid, d: int, out: Grid) -> None:
    """L times the transpose of so many rows, and their column d as it is."""
    as_written()
    for j in range(d + 1):
        for i in range(count):
            out[j, i] = source[i, j]
    apply_links(graphs, d, out, count, d < 0)


@subroutine
def whiten(rows: Rows, position: Position, m: int) -> None:
    """K in the corner of `products`, by Woodbury's identity, and beside it the scores' means times R'.

    R'R = I + B'B is the precision of a row's scores, and `small_inverse` is R^-1.
    """
    as_written()
    whitened, products, inverse = rows.by_column, rows.products, rows.small_inverse
    rank, d = position.loadings.rows, position.loadings.columns
    fill_by_column(rows.given, m, position.graphs, d, whitened)
    for j in range(d):
        reciprocal = 1.0 / sqrt(position.variances[j])
        for i in range(m):
            whitened[j, i] *= reciprocal
        for a in range(rank):
            whitened[j, m + a] = position.loadings[a, j]
    fill_gram(whitened, d, m + rank, products)
    for a in range(rank):
        for b in range(a, rank):
            rows.small[a, b] = products[m + a, m + b] + 1.0 * (a == b)
    cholesky(rows.small, rank, rows.small_root)
    solve(rows.small_root, rows.identity, rank, inverse)
    for i in range(m - 1, -1, -1):
        for b in range(rank - 1, -1, -1):
            total = zero_lanes(LANES)
            for a in range(b + 1):
                total = fma(products[i, m + a], inverse[a, b], total)
            products[i, m + b] = total
        for k in range(i, m):
            total = products[i, k]
            for a in range(rank):
                total = fma(-products[i, m + a], products[k, m + a], total)
            products[i, k] = total


@inline
def _log_posterior(rows: Rows, position: Position, numbers: Numbers, df: Real, log_size: Real) -> Real:
    """Of log df and of the log of a factor on T. Fills `trial_root`."""
    d, m, n = position.variances.size, numbers.rows, numbers.n
    excess, size = df - (d + 1.0), exp(log_size)
    weight = (df - max(0.0, d - n)) * exp(log_size + position.scalars[LOG_UNIT])
    for i in range(m):
        for k in range(i, m):
            rows.matrix[i, k] = rows.products[i, k]
        rows.matrix[i, i] += weight
    cholesky(rows.matrix, m, rows.trial_root)
    value = log(df / ((excess + numbers.typical_excess) * (excess + numbers.typical_excess)))
    value += 0.0 * rows.trial_root[m - 1, m - 1] - 0.5 * n * d * log(weight)  # `log` does not pass on NaN
    for i in range(m):
        value -= 0.5 * (df + n) * log(rows.trial_root[i, i] * rows.trial_root[i, i] / weight)
    for j in range(d):
        half = 0.5 * (df - float(j))
        value += log_gamma(half + 0.5 * n) - log_gamma(half)
        value += log_prior_of_variance(numbers, size * position.variances[j])
    return value


@subroutine
def move_df(state: State, rows: Rows, position: Position, numbers: Numbers, moves: int) -> tuple[State, Real]:
    """Metropolis moves of the df and of the size of T. The data fix log(1 + n / df) to about 2 / d.

    Returns the log of the factor on T, which is still to be applied, and leaves the root of c I + K.
    """
    as_written()
    d, m, n = position.variances.size, numbers.rows, numbers.n
    df, log_size = position.scalars[DF], zero_lanes(LANES)
    value = zero_lanes(LANES)
    for move in range(-1, moves):  # the first only finds the value
        state, uniform = next_uniform(state)
        step, new_df, new_log_size, jacobian = 2.0 * uniform - 1.0, df, log_size, zero_lanes(LANES)
        state, uniform = next_uniform(state)
        if move >= 0:
            kind, sized = lane_of(uniform, 0), step * sqrt((df + n) / (df * (n * d / 24)))
            if kind < 0.4:
                new_df = n / ((1.0 + n / df) * exp(step * (_DF_STEP / d) * (1 + moves // 4)) - 1.0)
                jacobian = log((new_df + n) / (df + n))
            elif kind < 0.75:
                new_df = df * exp(_LOG_DF_STEP * step)
            else:
                new_log_size = log_size + sized
            is_inside = (new_df > d + 1.0) & (new_df < d + 1.0 + numbers.largest_excess)
            new_df, jacobian = where(is_inside, new_df, df), where(is_inside, jacobian, 0.0)
        new_value = _log_posterior(rows, position, numbers, new_df, new_log_size)
        state, uniform = next_uniform(state)
        is_accepted = (log(uniform) < new_value - value + jacobian) if move >= 0 else (uniform > 0.0)
        df, log_size = where(is_accepted, new_df, df), where(is_accepted, new_log_size, log_size)
        value = where(is_accepted, new_value, value)
        for i in range(m):
            for k in range(i, m):
                rows.root[i, k] = where(is_accepted, rows.trial_root[i, k], rows.root[i, k])
    position.scalars[DF] = df
    return state, log_size


@subroutine
def draw_rows(state: State, rows: Rows, position: Position, numbers: Numbers, log_size: Real) -> State:
    """A Y in `residuals`, and `scores`, for T times the size that `move_df` chose."""
    as_written()
    rank, d, m = position.loadings.rows, position.loadings.columns, numbers.rows
    bartlett, mixer, scores, stretch = rows.bartlett, rows.trial_root, rows.scores, exp(0.5 * log_size)
    for i in range(m):
        rows.chis[i] = position.scalars[DF] + (numbers.n - (m - 1 - i))
    state = draw_chis(state, rows.table, part(rows.chis, 0, 1, m))
    for i in range(m):
        state = fill_normal(state, part(bartlett, i * bartlett.columns + i + 1, 1, m - 1 - i))
        bartlett[i, i] = rows.chis[i]
    solve(rows.root, bartlett, m, mixer)
    product(mixer, UPPER_TRANSPOSED, rows.given, False, (m, m, d), rows.residuals)
    means = part(rows.products, m, m, rows.products.columns)
    product(mixer, UPPER_TRANSPOSED, means, False, (m, m, rank), scores)
    state = draw_noise_rows(state, rows.table, rows.chis, numbers.n, m, rows.noise)
    for i in range(m + rank):
        for j in range(d):
            rows.residuals[i, j] = stretch * rows.residuals[i, j] if i < m else zero_lanes(LANES)
        for a in range(rank if i < m else 0):
            rows.noise[i, a] += scores[i, a]
        for a in range(rank):
            total = zero_lanes(LANES)
            for b in range(a, rank):
                total = fma(rows.small_inverse[a, b], rows.noise[i, b], total)
            scores[i, a] = total
        rows.residuals[i, d] = scores[i, 0] if rank else zero_lanes(LANES)
    for j in range(d):
        position.variances[j] *= stretch * stretch
    return state


@subroutine
def regress_on_scores(rows: Rows, position: Position, m: int) -> None:
    """Ridge regressions of each column of A Y, and of the first scores in column d, on all the scores.

    Below the residuals stand the coefficients over their prior spreads, so the columns' products are sums of
    squares with the loadings integrated out. `small_inverse` becomes a root of the loadings' variance.
    """
    as_written()
    rank, d, count = position.loadings.rows, position.loadings.columns, m + position.loadings.rows
    residuals, scores, inverse = rows.residuals, rows.scores, rows.small_inverse
    coefficients = part(residuals, count * residuals.columns, rank, residuals.columns)
    product(scores, FULL_TRANSPOSED, scores, False, (rank, count, rank), rows.squares)
    for a in range(rank):
        for b in range(a, rank):
            rows.small[a, b] = rows.squares[a, b]
        rows.small[a, a] += exp(-2.0 * position.log_sizes[a])
    cholesky(rows.small, rank, rows.small_root)
    solve(rows.small_root, rows.identity, rank, inverse)
    product(scores, FULL_TRANSPOSED, residuals, False, (rank, count, d + 1), coefficients)
    product(inverse, UPPER_TRANSPOSED, coefficients, False, (rank, rank, d + 1), rows.coefficients)
    product(inverse, UPPER, rows.coefficients, False, (rank, rank, d + 1), coefficients)
    for i in range(count):
        for j in range(d + 1):
            total = residuals[i, j]
            for a in range(rank):
                total = fma(-scores[i, a], coefficients[a, j], total)
            residuals[i, j] = total
    for a in range(rank):
        reciprocal = exp(-position.log_sizes[a])
        for j in range(d + 1):
            coefficients[a, j] *= reciprocal
