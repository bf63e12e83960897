"""fastcov inside other things: a user's compiled loop, scikit-learn and the command line."""

import atexit
import contextlib
import functools
import io
import json
import math
import shutil
import tempfile

import numba
import numpy as np
from helpers import assert_within_error, random_rows, random_scale
from numpy.testing import assert_allclose

from fastcov import jit
from fastcov.cli import main

from .base import RNG, Run


@numba.njit
def _loop_on_a_stream(state, factor, size):
    """The df and the scale change at each step. The mean of the last variance is then known."""
    d, draw, total = len(factor), np.empty_like(factor), 0.0
    for i in range(size):
        df, factor[d - 1, d - 1] = d + 7.0 + i / size, 1.0 + i / size
        if jit.invwishart(state, df, factor, draw) != jit.OK:
            return np.nan
        total += draw[d - 1, d - 1] * (df - d - 1)
    return total / size


@numba.njit(error_model="numpy", fastmath=True)
def _loop_on_a_generator(rng, factor, size):
    """The same by hand, with a closed form at d = 2. It checks nothing."""
    d, draw, x, total = len(factor), np.empty_like(factor), np.zeros_like(factor), 0.0
    for step in range(size):
        df, factor[d - 1, d - 1] = d + 7.0 + step / size, 1.0 + step / size
        if d == 2:
            reciprocal = 1 / math.sqrt(2 * rng.standard_gamma((df - 1) / 2))
            last = factor[1, 1] / math.sqrt(2 * rng.standard_gamma(df / 2))
            top, below = factor[0, 0] * reciprocal, (factor[1, 0] - last * rng.standard_normal()) * reciprocal
            draw[0, 0], draw[1, 1] = top * top, below * below + last * last
            draw[0, 1] = draw[1, 0] = top * below
        else:
            for i in range(d - 1, -1, -1):
                for j in range(i, d):
                    x[i, j] = factor[j, i]
                for k in range(i + 1, d):
                    z = rng.standard_normal()
                    for j in range(k, d):
                        x[i, j] -= z * x[k, j]
                reciprocal = 1 / math.sqrt(2 * rng.standard_gamma((df - d + 1 + i) / 2))
                for j in range(i, d):
                    x[i, j] *= reciprocal
            for i in range(d):
                for j in range(i, d):
                    entry = 0.0
                    for k in range(i + 1):
                        entry += x[k, i] * x[k, j]
                    draw[i, j] = draw[j, i] = entry
        total += draw[d - 1, d - 1] * (df - d - 1)
    return total / size


def in_a_loop(d, size):
    state, factor = jit.stream(0, 0), np.linalg.cholesky(random_scale(d))
    truth = (factor[-1, :-1] ** 2).sum() + 7 / 3

    def check(mean):
        assert_within_error(mean, truth, truth / math.sqrt(size))

    return {
        "fastcov": Run(lambda: _loop_on_a_stream(state, factor, size), size, check),
        "generator": Run(lambda: _loop_on_a_generator(RNG, factor, size), size, check),
    }


def estimator(d, size):
    from fastcov.sklearn import BayesianCovariance

    rows, truth = random_rows(size, d), random_scale(d).diagonal()

    def check(fitted):
        assert_within_error(fitted.covariance_.diagonal(), truth, truth * math.sqrt(2 / size))

    return {"fastcov": Run(lambda: BayesianCovariance(random_state=0).fit(rows), 1, check)}


def command_line(d, size):
    """`fit` on a CSV file, with its intervals, beside reading it with pandas for a point estimate."""
    import pandas as pd

    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp())
    table, path = pd.DataFrame(random_rows(size, d).round(6)).add_prefix("x"), f"{folder}/table.csv"
    table.to_csv(path, index=False)

    def ours():
        with contextlib.redirect_stdout(io.StringIO()) as output:
            main(["fit", path, "--prior", "jeffreys", "--json"])
        return json.loads(output.getvalue())["covariance"]["mean"]

    check = functools.partial(assert_allclose, desired=table.cov(), rtol=2 * d / size)
    return {"fastcov": Run(ours, size, check), "pandas": Run(lambda: pd.read_csv(path).cov(), size, check)}
