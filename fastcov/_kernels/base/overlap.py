"""Whether two arrays share memory. The test is exact, so interleaved views of one buffer count as apart."""

from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .compilation import as_written, inline, subroutine


class Footprint(NamedTuple):
    """The bytes of a matrix or of a vector, which has one row."""

    low: int
    high: int
    is_contiguous: int
    itemsize: int
    rows: int
    row_stride: int
    columns: int
    column_stride: int


@intrinsic
def footprint(typing: Any, value: Any) -> Any:
    """Of an array's last two axes. Anything else, such as a tuple or a Generator, has an empty one."""
    kind = types.NamedUniTuple(types.intp, len(Footprint._fields), Footprint)
    zero, one = cgutils.intp_t(0), cgutils.intp_t(1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not isinstance(value, types.Array):
            return context.make_tuple(builder, kind, [zero, zero, one] + [zero] * (kind.count - 3))
        array = context.make_array(value)(context, builder, values[0])
        shape, strides = (cgutils.unpack_tuple(builder, part) for part in (array.shape, array.strides))
        axes = [(one, zero), (one, zero), *zip(shape, strides, strict=True)][-2:]
        low = builder.ptrtoint(array.data, cgutils.intp_t)
        itemsize = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(value.dtype)))
        if value.is_contig:
            high = builder.add(low, builder.mul(array.nitems, itemsize))
        else:
            high = builder.add(low, itemsize)
            for count, stride in axes:
                reach = builder.mul(builder.sub(count, one), stride)
                is_backward = builder.icmp_signed("<", reach, zero)
                low = builder.add(low, builder.select(is_backward, reach, zero))
                high = builder.add(high, builder.select(is_backward, zero, reach))
        fields = low, high, cgutils.intp_t(int(value.is_contig)), itemsize, *axes[0], *axes[1]
        return context.make_tuple(builder, kind, fields)

    return kind(value), generate


@subroutine
def _strided_collision(out: Footprint, other: Footprint, is_suspect: bool) -> bool:
    as_written()
    # An axis of one element has no stride to speak of, and is taken as the inner one.
    first = (abs(out.row_stride) if out.rows > 1 else 0), out.rows
    second = (abs(out.column_stride) if out.columns > 1 else 0), out.columns
    (inner, inner_count), (outer, outer_count) = (first, second) if first[0] < second[0] else (second, first)
    if inner_count > 1 and inner < out.itemsize:
        return True
    if outer_count > 1 and outer < inner * (inner_count - 1) + out.itemsize:
        return True  # in every slice or transpose, one line ends before the next starts
    for i in range(other.rows if is_suspect else 0):
        for j in range(other.columns):
            start = other.low - out.low + i * abs(other.row_stride) + j * abs(other.column_stride)
            last = start + other.itemsize - 1
            if last >= 0:
                # The last element of `out` that starts before this one ends.
                nearest = min(last // max(outer, 1), outer_count - 1) * outer
                nearest += min((last - nearest) // max(inner, 1), inner_count - 1) * inner
                if nearest + out.itemsize > start:
                    return True
    return False


@inline
def collides(out: Footprint, other: Footprint, may_be_same: bool) -> bool:
    """Whether an element of `out` shares a byte with another of its own, or with one of `other`.

    With `may_be_same`, each element may be the one at the same index in `other`, which has the same shape.
    """
    is_same = (out.low == other.low) & (out.high == other.high)
    is_same &= (out.rows == 1) | (out.row_stride == other.row_stride)
    is_same &= (out.columns == 1) | (out.column_stride == other.column_stride)
    is_suspect = (other.low < out.high) & (out.low < other.high) & (not (may_be_same & is_same))
    if out.is_contiguous & other.is_contiguous:  # known from the types, so the usual case has no branch
        return is_suspect
    return _strided_collision(out, other, is_suspect)
