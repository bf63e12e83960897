"""Compiling every kernel ahead of its first use, by small calls of the public functions."""

import functools
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np

import fastcov as fc

from .._integration.sobol import Points
from .._kernels.base.blocks import prange_driver
from .._kernels.base.pool import pool_driver
from .._kernels.linalg.unrolled import LARGEST_UNROLLED
from .._methods.wide import MOST_STORED_COLUMNS
from .._runtime.pool import LONG_SPIN, SHORT_SPIN
from .._runtime.workers import with_workers
from .output import say

_DIMENSIONS = (2, LARGEST_UNROLLED + 2, 65)  # pairs, matrices side by side in vectors, and one at a time
_FLOATS_FOR_THREADS = 2**19  # enough work that it is spread over threads


def compile_everything() -> None:
    for name, call in calls():
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=fc.UnreliableRunWarning):  # the runs are short
            for workers in 1, 2:  # 2 even on one core, since the cache may be used on more
                with_workers(workers, call, workers=workers)
        say(f"{name}: ready in {time.perf_counter() - start:.1f} s")
    pool_driver(LONG_SPIN), pool_driver(SHORT_SPIN), prange_driver()


def calls() -> Iterator[tuple[str, Callable[..., Any]]]:
    """Named functions of `workers`."""
    rng = np.random.default_rng(0)
    run: Callable[..., fc.Posterior]
    for d in sorted({*_DIMENSIONS, *range(2, LARGEST_UNROLLED + 1)}):
        rows, size = rng.standard_normal((20 * d, d)), _FLOATS_FOR_THREADS // d**2
        prior = fc.InverseWishart(d + 2, np.eye(d))
        yield f"draws and densities, d = {d}", functools.partial(_draw_and_evaluate, prior, size)
        proposal = fc.conjugate(rows, prior).distribution
        yield f"expect, d = {d}", functools.partial(_expect, proposal)
        yield (
            f"importance, d = {d}",
            functools.partial(fc.importance, rows, prior, draws=size, proposal=proposal, rng=0),
        )
        for chains in 4, 16:  # a few chains have a kernel of their own
            run = functools.partial(fc.gibbs, rows, chains=chains, draws=min(2000, size // 8), rng=0)
            yield f"gibbs, d = {d}, {chains} chains", functools.partial(_summarised, run)
        if d in _DIMENSIONS:  # these have no kernel for each small d
            yield f"closed forms, d = {d}", functools.partial(_closed_forms, rows, prior)

    yield (
        "the scatter of a wide table",
        functools.partial(fc.fit, rng.standard_normal((999, 300)), fc.Jeffreys()),
    )

    # The other samplers have one kernel for every d.
    rows = rng.standard_normal((60, 3))
    custom = fc.CustomPrior(numba.njit(_exponential_variances))
    yield "importance, CustomPrior", functools.partial(fc.importance, rows, custom, draws=20_000, rng=0)
    tables = {
        "complete rows": rows,
        "a batch": rows.reshape(2, -1, 3),
        "missing cells": np.where(np.eye(*rows.shape), np.nan, rows),
    }
    for each in fc.FactorShrinkage(), fc.LKJ(), fc.HuangWand(), fc.Jeffreys():
        for kind, table in tables.items():
            run = functools.partial(fc.fit, table, each, rng=0)
            yield f"fit, {type(each).__name__}, {kind}", functools.partial(_summarised, run)
        run = functools.partial(fc.fit, rows, each, likelihood="student", rng=0)
        yield f"fit, {type(each).__name__}, Student's t", functools.partial(_summarised, run)
    wide = rng.standard_normal((3, MOST_STORED_COLUMNS + 1))
    yield "fit, a wide table", functools.partial(fc.fit, wide, rng=0)
    yield "log_predictive", lambda workers: fc.fit(rows, rng=0, workers=workers).log_predictive(rows)


def _exponential_variances(covariance: np.ndarray) -> float:
    return -np.trace(covariance)


def _draw_and_evaluate(distribution: fc.InverseWishart, size: int, workers: int) -> None:
    distribution.logpdf(distribution.rvs(1 if workers == 1 else size, rng=0, workers=workers))


def _expect(distribution: fc.InverseWishart, workers: int) -> None:
    kinds: tuple[Points, ...] = None, "random"
    for points in kinds:
        distribution.expect(lambda x: x[:, 0, 0], draws=4096, points=points, vectorized=True, rng=0)


def _closed_forms(rows: np.ndarray, prior: fc.InverseWishart, workers: int) -> None:
    cells = _FLOATS_FOR_THREADS // 16 if workers == 1 else 4 * _FLOATS_FOR_THREADS
    fc.mle(np.tile(rows, (cells // rows.size + 1, 1)))  # only long tables go through a kernel
    fc.empirical_bayes(rows if workers == 1 else np.tile(rows, (64, 1, 1))).mean()
    fc.conjugate(rows, prior).predict(cells // rows.shape[1], rng=0)


def _summarised(run: Callable[..., fc.Posterior], workers: int) -> None:
    run(workers=workers).summary(0.5, ["sd", "precision"])
