"""The peers that a Numba user would write: plain loops, on one thread or with `prange`.

They get what helps and costs no skill: `fastmath`, NumPy's fastest generator, closed forms at d = 2 and BLAS
beyond. They check no input and make no diagnostics. Each `*_loop` is serial; its driver takes one generator
for each thread.
"""

import math

import numba
import numpy as np
from results import NUMBA, PRANGE, THREADS

from .base import Run

_SHORT_ROW = 24  # another order of the loops is faster beyond this

compiled = numba.njit(fastmath=True, error_model="numpy", cache=True)
parallel = numba.njit(parallel=True, cache=True)


def peers(function, arguments, items, check):
    def on(threads):
        seeds = np.random.SeedSequence(0).spawn(16 * threads)
        made = numba.typed.List([np.random.Generator(np.random.SFC64(seed)) for seed in seeds])
        generators = made[::16]  # neighbours in memory could share a cache line
        return Run(lambda: function(generators, *arguments), items, check)

    return {NUMBA: on(1), PRANGE: on(THREADS)}


@compiled
def _chi(rng, df):
    return math.sqrt(2 * rng.standard_gamma(df / 2))


@compiled
def _draws_loop(rng, df, upper, out):
    """Each draw is X'X, where U X is the scale's upper factor and U is Bartlett's."""
    d = len(upper)
    if d == 2:
        for m in range(len(out)):
            reciprocal, last = 1 / _chi(rng, df - 1), upper[1, 1] / _chi(rng, df)
            top, below = upper[0, 0] * reciprocal, (upper[0, 1] - last * rng.standard_normal()) * reciprocal
            out[m, 0, 0], out[m, 1, 1] = top * top, below * below + last * last
            out[m, 0, 1] = out[m, 1, 0] = top * below
        return
    x, z, row = np.zeros((d, d)), np.empty(d), np.empty(d)
    for m in range(len(out)):
        for i in range(d - 1, -1, -1):
            for k in range(i + 1, d):
                z[k] = rng.standard_normal()
            reciprocal = 1 / _chi(rng, df - d + 1 + i)
            if d <= _SHORT_ROW:
                for j in range(d):
                    row[j] = upper[i, j]
                for k in range(i + 1, d):
                    for j in range(k, d):
                        row[j] -= z[k] * x[k, j]
                for j in range(d):
                    x[i, j] = row[j] * reciprocal
            else:  # x holds X'
                for j in range(i, d):
                    rest = upper[i, j]
                    for k in range(np.uint64(i + 1), np.uint64(j + 1)):  # unsigned, so that it vectorises
                        rest -= z[k] * x[j, k]
                    x[j, i] = rest * reciprocal
        if d <= _SHORT_ROW:
            np.dot(x.T, x, out[m])
        else:
            np.dot(x, x.T, out[m])


@parallel
def _draws(generators, df, upper, out):
    step = -(-len(out) // len(generators))
    for task in numba.prange(len(generators)):
        _draws_loop(generators[np.int64(task)], df, upper, out[task * step : (task + 1) * step])


def invwishart_rvs(generators, df, scale, size):
    _draws(generators, df, np.linalg.cholesky(scale).T.copy(), out := np.empty((size, *scale.shape)))
    return out


@compiled
def _weighted_loop(rng, n, df, upper, whitened, shift, count):
    """Sums of w (1, x), w^2 (1, x) and w^2 x^2 over the distinct entries x of 2 x 2 draws from the prior."""
    sums = np.zeros((3, 4))
    for _ in range(count):
        a, b, c = _chi(rng, df - 1), rng.standard_normal(), _chi(rng, df)
        trace = whitened[0, 0] * (a * a + b * b) + c * (2 * whitened[0, 1] * b + whitened[1, 1] * c)
        weight = math.exp(n * math.log(a * c) - trace / 2 - shift)
        last = upper[1, 1] / c
        top, below = upper[0, 0] / a, (upper[0, 1] - last * b) / a
        entries = 1.0, top * top, top * below, below * below + last * last
        for k in range(4):
            term = weight * entries[k]
            sums[0, k] += term
            sums[1, k] += term * weight
            sums[2, k] += term * term
    return sums


@parallel
def _weighted(generators, n, df, upper, whitened, shift, count, sums):
    for task in numba.prange(len(generators)):
        sums[task] = _weighted_loop(generators[np.int64(task)], n, df, upper, whitened, shift, count)


def importance(generators, scatter, n, df, scale, size):
    """The posterior mean under a 2 x 2 inverse-Wishart prior, and its Monte Carlo error."""
    lower, sums = np.linalg.cholesky(scale), np.empty((len(generators), 3, 4))
    whitened = np.linalg.inv(lower) @ scatter @ np.linalg.inv(lower).T
    highest = -n / 2 * np.linalg.slogdet(whitened / n)[1] - n  # the log weight at the MLE
    _weighted(generators, n, df, lower.T.copy(), whitened, highest, size // len(generators), sums)
    first, cross, second = sums.sum(0)
    mean, entries = first / first[0], np.array([[1, 2], [2, 3]])
    return mean[entries], np.sqrt((second - 2 * mean * cross + mean**2 * cross[0])[entries]) / first[0]


@compiled
def _gibbs_loop(rng, scatter, n, df, scale, out):
    """One 2 x 2 chain under the Huang-Wand prior."""
    first = second = 2 * df * scale**2  # 2 df / a
    for m in range(len(out)):
        r00 = math.sqrt(scatter[0, 0] + first)
        r01 = scatter[0, 1] / r00
        r11 = math.sqrt(scatter[1, 1] + second - r01 * r01)
        a, b, c = _chi(rng, df + n), rng.standard_normal(), _chi(rng, df + n + 1)
        last = r11 / c
        top, below = r00 / a, (r01 - last * b) / a
        x00, x01, x11 = top * top, top * below, below * below + last * last
        out[m, 0, 0], out[m, 0, 1], out[m, 1, 0], out[m, 1, 1] = x00, x01, x01, x11
        per_det = df / (top * last) ** 2
        first = 2 * df * rng.standard_gamma(df / 2 + 1) / (x11 * per_det + 1 / scale**2)
        second = 2 * df * rng.standard_gamma(df / 2 + 1) / (x00 * per_det + 1 / scale**2)


@parallel
def _gibbs(generators, scatter, n, df, scale, out):
    for task in numba.prange(len(generators)):
        for chain in range(task, len(out), len(generators)):
            _gibbs_loop(generators[np.int64(task)], scatter, n, df, scale, out[chain])


def gibbs(generators, scatter, n, df, scale, draws, chains, warmup):
    _gibbs(generators, scatter, n, df, scale, out := np.empty((chains, warmup + draws, 2, 2)))
    return out[:, warmup:]
