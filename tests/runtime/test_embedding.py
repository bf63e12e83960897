"""Threads, forks, Dask, interrupts and progress, each in a process of its own."""

import json
import os
import pty
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from helpers import P, random_rows, run_python

import fastcov as fc

PROGRAMS = Path(__file__).parents[1] / "programs"


def with_layer(layer):
    if layer == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    return {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "2"}


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_threads_forks_and_joblib_give_the_same_bits(layer):
    pytest.importorskip("joblib")
    report = json.loads(run_python(PROGRAMS / "concurrent_use.py", **with_layer(layer)))
    assert (report["layer"], report["used prange"]) == (layer, layer != "workqueue")
    assert len(report["digests"]) == 9
    for name, digests in report["digests"].items():
        assert set(digests) == set(report["digests"]["main"]), name


def test_dask_gives_the_same_bits_even_if_a_worker_dies():
    layer = "omp"
    pytest.importorskip("distributed")
    report = json.loads(run_python(PROGRAMS / "dask_use.py", **with_layer(layer)))
    assert report["layer"] == layer
    assert report["checks"] == {"killed": 1, "draws": True, "scatter": True}
    assert report["results"]["local"] == report["results"]["cluster"] == report["results"]["killed"]


ENDLESS = {
    "importance": "fc.importance(X, fc.Jeffreys(), draws=10**6 * scale)",
    "gibbs": "fc.gibbs(X, thin=10 * scale)",
}


@pytest.mark.parametrize("call", ENDLESS.values(), ids=ENDLESS)
def test_a_long_run_shows_progress_on_a_terminal_and_stops_on_ctrl_c(call):
    code = textwrap.dedent(f"""
        import numpy as np, fastcov as fc
        X = np.random.rand(50, 2)
        for scale in 1, 10**6: {call}
    """)
    terminal, child_end = pty.openpty()
    with subprocess.Popen([sys.executable, "-c", code], stderr=child_end) as child:
        os.close(child_end)
        try:
            shown = b""
            while b"s left" not in shown:
                shown += os.read(terminal, 4096)
            child.send_signal(signal.SIGINT)
            sent = time.monotonic()
            while b"KeyboardInterrupt" not in shown:
                shown += os.read(terminal, 4096)
            waited = time.monotonic() - sent
        finally:
            child.kill()
            os.close(terminal)
    assert b"fastcov [" in shown
    assert waited < 5  # against hours if it waited for the run; benchmarks/ measures the real delay


def test_progress_can_be_asked_for_and_is_silent_otherwise(capsys):
    for progress in None, False, True:
        fc.importance(random_rows(9, 2), fc.InverseWishart(5, P), rng=0, progress=progress)
        fc.fit(random_rows(9, 2), rng=0, progress=progress)
        assert capsys.readouterr().err.count("\n") == (2 if progress else 0)
