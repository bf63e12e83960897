"""Times that are not throughput: the first call, default fits, and the wait after Ctrl-C."""

import _thread
import functools
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from results import table
from scipy import stats

import fastcov as fc

FIRST_CALLS = {
    "import alone": "",
    "a million 2 x 2 draws": "fc.InverseWishart(5, np.eye(2)).rvs(10**6)",
    "importance": "fc.importance(X, fc.Jeffreys())",
    "gibbs": "fc.gibbs(X)",
    "fit": "fc.fit(X)",
}
_PREAMBLE = "import numpy as np, fastcov as fc; X = np.random.default_rng(0).normal(size=(50, 3))\n"
_TRIVIAL = "import numba\n@numba.njit(cache=True)\ndef add_one(x): return x + 1\nadd_one(1.0)"


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def first_calls():
    """The warm runs take turns, so that their ratios hold on a busy machine."""
    programs = {"a trivial Numba function": _TRIVIAL} | {
        name: _PREAMBLE + x for name, x in FIRST_CALLS.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        runs = []
        for number, code in enumerate(programs.values()):
            (script := Path(folder, f"program_{number}.py")).write_text(code)
            environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, str(number)))}
            runs.append(functools.partial(subprocess.check_call, [sys.executable, script], env=environment))
        cold, *warm = [[seconds(run) for run in runs] for _ in range(10)]
    warm = np.min(warm, 0)
    rows = zip(programs, cold, warm, warm / warm[0], strict=True)
    return table(
        ("New process", "Nothing cached", "Cached", "Over the trivial function"),
        ((name, f"{first:.1f} s", f"{later:.2f} s", f"{ratio:.2f}×") for name, first, later, ratio in rows),
    )


def default_fits():
    rng, rows = np.random.default_rng(0), []
    for d in 10, 100:
        roots = {
            "independent": np.eye(d),
            "banded": np.linalg.cholesky(0.7 ** np.abs(np.subtract.outer(np.arange(d), np.arange(d)))),
            "three factors": np.hstack([np.eye(d), rng.normal(size=(d, 3))]),
            "dense, ill-conditioned": rng.normal(size=(d, d + 3)) + 0.7 * rng.normal(size=d + 3),
        }
        for name, root in roots.items():
            sets = (rng.normal(size=(int(ratio * d), root.shape[1])) @ root.T for ratio in (0.7, 2, 10))
            times = (min(seconds(fc.fit, X, rng=0) for _ in range(3 if d == 10 else 1)) for X in sets)
            rows.append((name, d, *(f"{value:.2g} s" for value in times)))
    return table(("fit(X)", "d", "n = 0.7 d", "n = 2 d", "n = 10 d"), rows)


def wide_fit(d):
    """250 rows of three factors, beside 1,000 of SciPy's draws, which are timed on 100."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(250, d)) + rng.normal(size=(250, 3)) @ rng.normal(0, 0.6, (3, d))
    fc.fit(X[:9, :101], rng=0).interval(of="correlation")  # to compile
    start = time.perf_counter()
    post = fc.fit(X, rng=0)
    of_fit = time.perf_counter() - start
    of_answers = seconds(post.mean) + seconds(post.interval, of="correlation")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    peer = stats.invwishart(d + 250, np.cov(X.T) + np.eye(d))
    of_peer = 10 * sum(seconds(peer.rvs, 10, rng) for _ in range(10))
    ratio = (of_fit + of_answers) / of_peer
    return d, f"{of_fit:.0f} s", f"{of_answers:.0f} s", f"{ratio:.1f}×", f"{peak:.1f} GB"


def wide_fits():
    """Each in a new process, whose peak memory is its own."""
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = pool.map(wide_fit, (500, 1000), 1)
    header = "d, with n = 250", "fit", "All correlation intervals", "Over 1,000 of SciPy's draws", "Memory"
    return table(header, rows)


def wait_after_interrupt(call):
    sent = []
    threading.Timer(0.5, lambda: (sent.append(time.perf_counter()), _thread.interrupt_main())).start()
    try:
        while True:
            call()
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]


def interrupts():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    rows = []
    for d in 2, 30, 200:
        X, prior = np.random.default_rng(0).normal(size=(5 * d, d)), fc.InverseWishart(d + 2, np.eye(d))
        calls = [
            lambda size, prior=prior, d=d: prior.rvs(size * 10**6 // d**2),
            lambda size, X=X, prior=prior, d=d: fc.importance(X, prior, draws=size**4 * 10**6 // d**2),
            lambda size, X=X: fc.gibbs(X, thin=size**2, draws=300),
            lambda size, X=X: fc.fit(X if size > 3 else X[:, :9]),
        ]
        for call in calls:
            call(3)  # to compile, threads included
        waits = (max(wait_after_interrupt(lambda call=call: call(200)) for _ in range(3)) for call in calls)
        rows.append((f"d = {d}", *(f"{1e3 * wait:.0f} ms" for wait in waits)))
    return table(("Wait after Ctrl-C", "rvs", "importance", "gibbs", "fit"), rows)


if __name__ == "__main__":
    print(first_calls(), default_fits(), wide_fits(), interrupts(), sep="\n\n")
