"""Products, solves and Cholesky factors of upper triangular matrices.

An element is either a float or a vector that holds the same entry of eight matrices. Either way the work
is done in tiles of four rows by one strip of columns, which stay in registers. Matrices come from
`square`, padded with the identity to whole tiles, and are zero below the diagonal.
"""

from ..base.compilation import as_written, inline, subroutine
from ..base.memory import STRIP, Arena, Grid, lanes_in, load_strip, store_strip, zeros
from ..base.simd import LANES, Real, fma, sqrt, zero_lanes

_ROWS = 4


@subroutine
def square(arena: Arena, d: int, zero: Real) -> Grid:
    """A padded identity matrix whose elements are like `zero`."""
    as_written()
    step = max(_ROWS, STRIP // lanes_in(zero))
    size = (d + step - 1) // step * step
    # Rows of an odd number of cache lines, so that a column spreads over all the sets of the cache.
    in_line = LANES // lanes_in(zero)
    matrix = zeros(arena, size, (size // in_line | 1) * in_line, zero)
    for i in range(size):
        matrix[i, i] = zero + 1.0
    return matrix


@subroutine
def rectangle(arena: Arena, rows: int, columns: int, zero: Real) -> Grid:
    """Zeros, padded for `product`. The lanes must hold different matrices."""
    return zeros(arena, (rows + _ROWS - 1) // _ROWS * _ROWS, (columns + _ROWS - 1) // _ROWS * _ROWS + 1, zero)


@inline
def _tile(
    left: Grid, right: Grid, i: int, j: int, start: int, stop: int, transpose: bool
) -> tuple[Real, ...]:
    """left[i:i+4, start:stop] @ right[start:stop, the strip at j], as four strips; left may be transposed."""
    down, across = (1, left.columns) if transpose else (left.columns, 1)
    s0 = s1 = s2 = s3 = zero_lanes(STRIP)
    for k in range(start, stop):
        strip = load_strip(right, k, j)
        s0 = fma(left[i * down + k * across], strip, s0)
        s1 = fma(left[(i + 1) * down + k * across], strip, s1)
        s2 = fma(left[(i + 2) * down + k * across], strip, s2)
        s3 = fma(left[(i + 3) * down + k * across], strip, s3)
    return s0, s1, s2, s3


@inline
def _store_tile(out: Grid, i: int, j: int, tile: tuple[Real, ...]) -> None:
    store_strip(out, i, j, tile[0])
    store_strip(out, i + 1, j, tile[1])
    store_strip(out, i + 2, j, tile[2])
    store_strip(out, i + 3, j, tile[3])


@inline
def _remainder(matrix: Grid, i: int, j: int, tile: tuple[Real, ...]) -> tuple[Real, ...]:
    return (
        load_strip(matrix, i, j) - tile[0],
        load_strip(matrix, i + 1, j) - tile[1],
        load_strip(matrix, i + 2, j) - tile[2],
        load_strip(matrix, i + 3, j) - tile[3],
    )


@inline
def _strip_ends(d: int, out: Grid) -> range:
    """Where the strips of a triangle end. The first is the narrow one, since its columns are the shortest."""
    columns, in_line = STRIP // lanes_in(out), LANES // lanes_in(out)
    last = (d + in_line - 1) // in_line * in_line
    return range((last - 1) % columns + 1, last + 1, columns)


@inline
def _strip(end: int, d: int, out: Grid) -> tuple[int, int]:
    """Its first column, and the rows that it needs. What a narrow strip spoils, the next one overwrites."""
    return max(0, end - STRIP // lanes_in(out)), min(end, d)


@subroutine
def multiply(left: Grid, right: Grid, d: int, out: Grid) -> None:
    """out = left @ right."""
    as_written()
    for end in _strip_ends(d, out):
        j, stop = _strip(end, d, out)
        for i in range(0, stop, _ROWS):
            _store_tile(out, i, j, _tile(left, right, i, j, i, max(stop, i + _ROWS), False))


@subroutine
def solve(left: Grid, right: Grid, d: int, out: Grid) -> None:
    """out = inverse(left) @ right, by back substitution."""
    as_written()
    for end in _strip_ends(d, out):
        j, stop = _strip(end, d, out)
        for i in range((stop - 1) // _ROWS * _ROWS, -1, -_ROWS):
            x0, x1, x2, x3 = _remainder(right, i, j, _tile(left, out, i, j, i + _ROWS, stop, False))
            x3 *= 1.0 / left[i + 3, i + 3]
            x2 = fma(-left[i + 2, i + 3], x3, x2)
            x1 = fma(-left[i + 1, i + 3], x3, x1)
            x0 = fma(-left[i, i + 3], x3, x0)
            x2 *= 1.0 / left[i + 2, i + 2]
            x1 = fma(-left[i + 1, i + 2], x2, x1)
            x0 = fma(-left[i, i + 2], x2, x0)
            x1 *= 1.0 / left[i + 1, i + 1]
            x0 = fma(-left[i, i + 1], x1, x0)
            x0 *= 1.0 / left[i, i]
            _store_tile(out, i, j, (x0, x1, x2, x3))


@subroutine
def gram(factor: Grid, d: int, out: Grid) -> None:
    """The upper triangle of out = factor' @ factor."""
    as_written()
    for end in _strip_ends(d, out):
        j, stop = _strip(end, d, out)
        for i in range(0, stop, _ROWS):
            _store_tile(out, i, j, _tile(factor, factor, i, j, 0, min(i + _ROWS, stop), True))


@subroutine
def add_cross_products(
    left: Grid, right: Grid, shape: tuple[int, int, int], is_upper: bool, out: Grid
) -> None:
    """Add left' @ right, of shape (rows, inner) times (inner, columns), to `out` or its upper triangle."""
    as_written()
    (rows, inner, columns), step = shape, STRIP // lanes_in(out)
    for j in range(0, columns, step):
        for i in range(0, min(j + step, rows) if is_upper else rows, _ROWS):
            s0, s1, s2, s3 = _tile(left, right, i, j, 0, inner, True)
            _store_tile(out, i, j, _remainder(out, i, j, (-s0, -s1, -s2, -s3)))


@inline
def add_gram(rows: Grid, count: int, d: int, out: Grid) -> None:
    """Add rows[:count]' @ rows[:count] to the upper triangle of `out`."""
    add_cross_products(rows, rows, (d, count, d), True, out)


# What `product` may assume about an operand.
FULL, UPPER, FULL_TRANSPOSED, UPPER_TRANSPOSED = range(4)


@subroutine
def product(
    left: Grid, kind: int, right: Grid, is_upper: bool, shape: tuple[int, int, int], out: Grid
) -> None:
    """out = left @ right in full, of shape (rows, inner) times (inner, columns).

    `kind` describes the left operand as it is stored, and whether to transpose it. `is_upper` if the
    right one is upper triangular.
    """
    as_written()
    rows, inner, columns = shape
    step = STRIP // lanes_in(out)
    for j in range(0, columns, step):
        reach = min(j + step, inner) if is_upper else inner
        for i in range(0, rows, _ROWS):
            start = i if kind == UPPER else 0
            stop = min(i + _ROWS, reach) if kind == UPPER_TRANSPOSED else reach
            _store_tile(out, i, j, _tile(left, right, i, j, start, stop, kind >= FULL_TRANSPOSED))


# Which terms k `upper_product` sums for an entry (i, j). The others must be zero.
UP_TO_COLUMN, FROM_COLUMN, UP_TO_ROW = range(3)


@subroutine
def upper_product(left: Grid, right: Grid, terms: int, d: int, out: Grid) -> None:
    """The upper triangle of out = left @ right, or with UP_TO_ROW of left' @ right."""
    as_written()
    step = STRIP // lanes_in(out)
    for j in range(0, d, step):
        for i in range(0, min(j + step, d), _ROWS):
            start = j if terms == FROM_COLUMN else 0
            stop = min(d, j + step if terms == UP_TO_COLUMN else i + _ROWS if terms == UP_TO_ROW else d)
            _store_tile(out, i, j, _tile(left, right, i, j, start, stop, terms == UP_TO_ROW))


@subroutine
def cholesky(matrix: Grid, d: int, out: Grid) -> None:
    """out' @ out = matrix, from its upper triangle. The last pivot is NaN unless it is positive definite."""
    as_written()
    columns = STRIP // lanes_in(out)
    for i in range(0, d, _ROWS):
        first = i // columns * columns
        for j in range(first, d, columns):
            _store_tile(out, i, j, _remainder(matrix, i, j, _tile(out, out, i, j, 0, i, True)))
        for row in range(i, min(i + _ROWS, d)):
            pivot = out[row, row]
            for k in range(i, row):
                pivot = fma(-out[k, row], out[k, row], pivot)
            reciprocal = 1.0 / sqrt(pivot)
            for j in range(first, d, columns):
                strip = load_strip(out, row, j)
                for k in range(i, row):
                    strip = fma(-out[k, row], load_strip(out, k, j), strip)
                store_strip(out, row, j, strip * reciprocal)
            for j in range(first, row):
                out[row, j] = pivot - pivot


@subroutine
def invert(matrix: Grid, d: int) -> None:
    """Invert a small positive definite matrix in place, by Gauss-Jordan."""
    as_written()
    for k in range(d):
        reciprocal = 1.0 / matrix[k, k]
        for i in range(d):
            if i != k:
                ratio = matrix[i, k] * reciprocal
                for j in range(d):
                    matrix[i, j] = fma(-ratio, matrix[k, j], matrix[i, j])
                matrix[i, k] = -ratio
        for j in range(d):
            matrix[k, j] *= reciprocal
        matrix[k, k] = reciprocal


@inline
def row_norm_squared(matrix: Grid, i: int, d: int) -> Real:
    total = matrix[i, i] * matrix[i, i]
    for j in range(i + 1, d):
        total = fma(matrix[i, j], matrix[i, j], total)
    return total
