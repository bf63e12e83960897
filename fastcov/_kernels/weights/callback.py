"""Calling a user's log prior through its address, which keeps the kernels that use it cacheable.

The function is `void(double *matrices, int64 count, int64 d, double *out)`, and gives NaN for a failure.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..base.blocks import BlockKernel
from ..base.memory import grid_of, part

SIGNATURE = types.void(types.CPointer(types.float64), types.int64, types.int64, types.CPointer(types.float64))


@intrinsic
def call_prior(typing: Any, address: Any, matrices: Any, d: Any, out: Any) -> Any:
    """Evaluate it at each row of the grid `matrices`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data, rows = (builder.extract_value(values[1], field) for field in (0, 1))
        arguments = [data, rows, values[2], builder.extract_value(values[3], 0)]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    return types.void(types.int64, matrices, types.int64, out), generate


def _evaluate(first: int, last: int, address: int, matrices: np.ndarray, out: np.ndarray) -> None:
    d, count = matrices.shape[1], last - first
    call_prior(
        address, part(grid_of(matrices), first * d * d, count, d * d), d, part(grid_of(out), first, count, 1)
    )


prior_kernel = BlockKernel(_evaluate)
