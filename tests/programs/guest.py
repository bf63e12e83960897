"""Programs of a user's, each of which needs a new process. The argument names one; it asserts as it goes."""

import atexit
import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numba
import numpy as np
import scipy.linalg
import scipy.optimize  # noqa: F401 (and the warning filters that SciPy adds)
from threadpoolctl import threadpool_info, threadpool_limits

import fastcov as fc

PRIOR = fc.InverseWishart(5, [[4, 1.5], [1.5, 2]])
ROWS = np.random.default_rng(0).normal(size=(200_000, 2))


@numba.njit(parallel=True, nogil=True)
def users_sum(n):
    total = 0.0
    for i in numba.prange(n):
        total += np.sqrt(float(i) * i)
    return total


def ours():
    """Each is long enough to be spread over threads."""
    draws = PRIOR.rvs(300_000, rng=1)
    weighted, chains = fc.importance(ROWS, PRIOR, draws=300_000, rng=2), fc.gibbs(ROWS, draws=5000, rng=3)
    return [draws.sum(), PRIOR.logpdf(draws).sum(), weighted.mean().sum(), chains.ess.sum()]


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def holds_in_a_fork(check):
    if (child := os.fork()) == 0:
        try:
            signal.alarm(100)
            os._exit(0 if check() else 1)
        except BaseException:
            traceback.print_exc()
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@contextlib.contextmanager
def repeating(function):
    """In another thread."""
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            function()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
            future.result()


def share_of_other_threads(function):
    """Their processor time over that of this thread, once they have stopped spinning."""

    def others():
        return time.process_time() - time.thread_time()

    function()
    before = -1
    while others() - before > 1e-3:
        before = others()
        time.sleep(0.05)
    start = time.thread_time()
    function()
    return (others() - before) / (time.thread_time() - start)


def forks():
    """The child's own prange works, also if a thread forks, as when a Pool replaces a worker."""
    ours()
    assert in_thread(lambda: holds_in_a_fork(lambda: users_sum(10) == 45))
    ours()
    counts = []
    os.register_at_fork(after_in_parent=lambda: counts.append(len(os.listdir("/proc/self/task"))))
    assert holds_in_a_fork(lambda: users_sum(10) == 45)
    assert counts == [1]  # or else Python warns of the fork


def later_choices():
    def state():
        handlers = [signal.getsignal(number) for number in signal.valid_signals()]
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
        return handlers, mask, np.geterr(), list(warnings.filters), blas_threads(), threading.enumerate()

    before = state()
    ours(), fc.fit(ROWS[:50], fc.CustomPrior(lambda x: -np.trace(x, 0, 1, 2), vectorized=True), rng=0)
    assert state() == before
    multiprocessing.set_start_method("spawn")
    os.environ["NUMBA_NUM_THREADS"] = "3"
    numba.config.reload_config()
    numba.config.THREADING_LAYER = "workqueue"
    assert (users_sum(10), numba.threading_layer()) == (45, "workqueue")


def workqueue():
    expected = ours()
    users_sum(10)
    with repeating(lambda: users_sum(10**7)):
        assert all(ours() == expected for _ in range(10))
    numba.set_num_threads(1)
    assert share_of_other_threads(lambda: PRIOR.rvs(3 * 10**6)) < 0.05


def shutdown():
    expected = ours()

    def late():
        threading.main_thread().join()
        print("thread", ours() == expected)

    def endless():
        while True:
            PRIOR.rvs(300_000)

    atexit.register(lambda: print("atexit", ours() == expected))
    threading.Thread(target=late).start()
    threading.Thread(target=endless, daemon=True).start()


def forks_during_calls():
    """The other thread may be loading a kernel, holding BLAS or using the pool."""
    with repeating(ours):
        for _ in range(8):
            time.sleep(0.02)
            assert holds_in_a_fork(lambda: blas_threads() == {2} and in_thread(ours) == ours())


def overlapping_calls():
    """The first to start is the first to end."""
    inside, may_end, seen = (
        [threading.Event(), threading.Event()],
        [threading.Event(), threading.Event()],
        set(),
    )

    def fit(which):
        def logpdf(x):
            inside[which].set()
            may_end[which].wait()
            seen.update(blas_threads())
            return -np.trace(x, 0, 1, 2)

        fc.importance(ROWS[:50], fc.CustomPrior(logpdf, vectorized=True), draws=2000, rng=0, workers=1)

    with ThreadPoolExecutor(2) as pool:
        futures = []
        for which in 0, 1:
            futures.append(pool.submit(fit, which))
            inside[which].wait()
        for which in 0, 1:
            may_end[which].set()
            futures[which].result()
        assert (seen, blas_threads()) == ({1}, {2})
        with threadpool_limits(1):  # those threads live on, and have not kept control of it
            assert blas_threads() == {1}
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:  # it forks inside the call
        fc.importance(ROWS, PRIOR, executor=pool, rng=0, workers=1)
        assert pool.submit(blas_threads).result() == {2}


def one_worker():
    rng = np.random.default_rng(0)
    long, wide = rng.normal(size=(400_000, 60)), rng.normal(size=(3000, 300))
    gappy = np.where(rng.random((20_000, 40)) < 1e-4, np.nan, long[:20_000, :40])
    exact, weighted = fc.fit(wide, fc.Jeffreys(), workers=1), fc.importance(ROWS, PRIOR, rng=0, workers=1)
    calls = {
        "scatter": lambda: fc.fit(long, fc.Jeffreys(), workers=1),
        "wide scatter": lambda: fc.fit(wide, fc.Jeffreys(), workers=1),
        "importance": lambda: fc.importance(long, fc.HuangWand(), draws=5000, rng=0, workers=1),
        "missing cells": lambda: fc.gibbs(gappy, draws=8, warmup=8, rng=0, workers=1),
        "later draws": lambda: exact.predict(2000, rng=0) + exact.rvs(20, rng=0).sum(),
        "later summaries": lambda: weighted.expect(lambda x: x[:, 0, 0], vectorized=True),
    }
    with warnings.catch_warnings(action="ignore", category=fc.UnreliableRunWarning):
        shares = {name: share_of_other_threads(call) for name, call in calls.items()}
        assert max(shares.values()) < 0.05, shares
        assert (
            share_of_other_threads(lambda: [fc.fit(long, fc.Jeffreys(), workers=2) for _ in range(20)]) > 0.05
        )

        # At this size BLAS rounds differently on one thread and on two.
        results = {
            fc.gibbs(wide, draws=4, warmup=2, rng=0, workers=workers).mean("precision").tobytes()
            + fc.fit(wide, fc.Jeffreys(), workers=workers).mean("precision").tobytes()
            for workers in (None, 1, 2, 3)
        }
    assert len(results) == 1


globals()[sys.argv[1]]()
