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
def _loop_on_a_stream(state, size):
    factor, draw, total = np.eye(2), np.empty((2, 2)), 0.0
    for i in range(size):
        df, factor[0, 0], factor[1, 0] = 9.0 + i / size, 1.0 + i / size, 0.5 * i / size
        if jit.invwishart(state, df, factor, draw) != jit.OK:
            return np.nan
        total += (draw[0, 0] + draw[0, 1] + draw[1, 1]) * (df - 3)
    return total / size


@numba.njit(error_model="numpy")
def _loop_on_a_generator(rng, size):
    total = 0.0
    for i in range(size):
        df, top, below = 9.0 + i / size, 1.0 + i / size, 0.5 * i / size
        reciprocal = 1 / math.sqrt(2 * rng.standard_gamma((df - 1) / 2))
        last = 1 / math.sqrt(2 * rng.standard_gamma(df / 2))
        top, below = top * reciprocal, (below - last * rng.standard_normal()) * reciprocal
        total += (top * top + top * below + below * below + last * last) * (df - 3)
    return total / size


def in_a_loop(d, size):
    state = jit.stream(0, 0)

    def check(mean):
        assert_within_error(mean, 7 / 3 + 5 / 12 + 13 / 12, 4 / math.sqrt(size))

    return {
        "fastcov": Run(lambda: _loop_on_a_stream(state, size), size, check),
        "generator": Run(lambda: _loop_on_a_generator(RNG, size), size, check),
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
