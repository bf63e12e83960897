"""The least time that a kernel's job could take on this machine: that of its memory, or of its arithmetic."""

import functools
import timeit

import numba
import numpy as np
from cases.base import Run

# Vector instructions, counted from the kernels' source.
_NORMAL, _CHI, _LOG_OR_EXP = 15, 35, 22


def _triangle(d):
    """The multiply-adds in a product, a solve or a factoring of triangular matrices."""
    return d * (d + 1) * (d + 2) // 6


def _draw(d):
    return _CHI * d + _NORMAL * d * (d - 1) // 2 + 2 * _triangle(d)


# work: for one item, the floats that it writes, the floats that it reads, and its operations
_NEEDS = {
    "draws": lambda d: (d * d, 0, _draw(d)),
    "weighted Monte Carlo": lambda d: (0, 0, _draw(d) + _triangle(d) + 4 * d * (d + 1) + 2 * _LOG_OR_EXP),
    "Gibbs sweeps": lambda d: (d * d + d, 0, _draw(d) + _CHI * d + 2 * _triangle(d)),
    "logpdf": lambda d: (1, d * d, 3 * _triangle(d) + _LOG_OR_EXP),
    "scatter": lambda d: (0, d, d * (d + 5) // 2),
}


def is_known(case):
    """Small jobs are all overhead."""
    return case.work in _NEEDS and case.size * case.d**2 > 200_000


@numba.njit(parallel=True, fastmath=True)
def _fill(out):
    for i in numba.prange(out.size):
        out[i] = i


@numba.njit(parallel=True, fastmath=True)
def _total(source):
    return source.sum()


def _through_memory(writes, source):
    _fill(out := np.empty(writes))
    return out, _total(source)


def run_of(case):
    """The slower of moving the job's floats, and doing its operations at the rate of a large BLAS product."""
    writes, reads, operations = _NEEDS[case.work](case.d)
    items, order = case.runs()["fastcov"].items, 1024
    left, right, product = np.ones((3, order, order))
    runs = [
        Run(functools.partial(_through_memory, items * writes, np.ones(items * reads)), items, None),
        Run(lambda: np.matmul(left, right, out=product), order**3 / operations, None),
    ]
    return max(runs, key=lambda run: min(timeit.repeat(run.call, number=1, repeat=7)) / run.items)
