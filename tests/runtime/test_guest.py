"""What a call leaves the user's process free to do, and how much of the machine it takes."""

import os
import pickle
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from helpers import P, random_rows

import fastcov as fc
from fastcov._kernels.base.blocks import BlockKernel
from fastcov._runtime.threads import run_blocks, thread_count

PROGRAM = Path(__file__).parents[1] / "programs" / "guest.py"


def output_of(name, **settings):
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs Linux and two cores")
    environment = os.environ | {"NUMBA_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2", **settings}
    command = [sys.executable, "-W", "ignore:This process:DeprecationWarning", PROGRAM, name]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240, env=environment)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_a_forked_child_can_run_its_own_prange():
    output_of("forks")


def test_the_process_is_left_as_found_and_can_still_choose_its_layer_threads_and_start_method():
    output_of("later_choices")


def test_the_users_workqueue_runs_beside_us_and_its_thread_count_binds_us():
    output_of("workqueue", NUMBA_THREADING_LAYER="workqueue")


def test_calls_work_after_the_main_thread_has_ended_and_do_not_hinder_the_exit():
    assert output_of("shutdown").split() == ["thread", "True", "atexit", "True"]


def test_a_child_works_whatever_another_thread_was_doing_at_the_fork():
    output_of("forks_during_calls")


def test_blas_is_held_until_the_last_of_overlapping_calls_ends():
    output_of("overlapping_calls")


def test_one_worker_means_one_core_at_every_step_and_the_same_bits():
    output_of("one_worker")


def test_calls_that_overlap_leave_the_warning_filters_as_found():
    """The first to silence its function's warnings is the first to end."""
    inside, may_end = ([threading.Event(), threading.Event()] for _ in range(2))

    def grid(which):
        def log_density(x):
            if warnings.filters[0][:3] == ("ignore", None, Warning):
                inside[which].set()
                may_end[which].wait(60)
            return -(x**2)

        return fc.lowdim.grid(log_density, (-9, 9))

    fc.lowdim.grid(lambda x: -(x**2), (-9, 9))  # its imports add filters
    before, futures = list(warnings.filters), []
    with ThreadPoolExecutor(2) as pool:
        for which in 0, 1:
            futures.append(pool.submit(grid, which))
            assert inside[which].wait(60)
        for event, future in zip(may_end, futures, strict=True):
            event.set()
            future.result()
    assert warnings.filters == before


def test_a_posterior_keeps_its_workers_and_leaves_the_default_alone():
    default = thread_count(None)
    for workers, expected in (None, default), (-1, default), (1, 1), (np.int64(7), 7):
        post = pickle.loads(pickle.dumps(fc.fit(random_rows(9, 2), fc.InverseWishart(5, P), workers=workers)))
        assert post.expect(lambda x: thread_count(None), draws=4) == expected
        with pytest.raises(ZeroDivisionError):
            post.expect(lambda x: 1 / 0)
        assert thread_count(None) == default


@pytest.mark.parametrize(("n", "d"), [(1001, 289), (700, 384)])
def test_the_scatter_of_a_wide_table_is_right_on_our_threads(n, d):
    rows = random_rows(n, d)
    mode = fc.fit(rows, fc.Jeffreys(), workers=2).mode()
    np.testing.assert_allclose(mode, np.cov(rows.T) * (n - 1) / (n + d + 1), rtol=0, atol=1e-11)


def _visit(first, last, visits, bad):
    for block in range(first, last):
        if block == bad:
            raise MemoryError
        visits[block] += 1


def test_callers_that_share_the_pool_each_have_every_block_run_once(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))  # its key does not cover this file
    kernel = BlockKernel(_visit, grain=1)

    def call(seed):
        rng = np.random.default_rng(seed)
        for size, threads in rng.integers(2, (3000, 6), (300, 2)).tolist():
            visits = np.zeros(size)
            run_blocks(kernel, range(1, size), (visits, -1), threads, 1e6)
            assert (visits == (np.arange(size) > 0)).all()
        with pytest.raises(MemoryError):
            run_blocks(kernel, range(100), (np.zeros(100), 70), 3, 1e6)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(call, range(3)))
