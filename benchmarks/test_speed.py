"""Time every case with pytest-benchmark, and check each answer. See docs/benchmarks.md."""

import time
import tracemalloc

import limits
import numba
import pytest
from cases import CASES
from results import (
    LIMIT,
    MONTE_CARLO,
    NUMBA,
    ONE_THREAD,
    OURS,
    PRANGE,
    README_ERROR_ROWS,
    README_ROWS,
    threads_of,
)
from threadpoolctl import threadpool_limits


def peak_bytes(call):
    """It sees NumPy's and Numba's allocations, but not those inside BLAS or JAX."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def parameters(case):
    for name in OURS, ONE_THREAD, *case.peers, *([LIMIT] if limits.is_known(case) else []):
        marks = [pytest.mark.headline] if case.target and name not in (ONE_THREAD, LIMIT, "numpyro") else []
        is_in_readme = case.name in README_ROWS | README_ERROR_ROWS and name not in (LIMIT, "numpyro")
        marks += [pytest.mark.readme] if is_in_readme else []
        marks += [pytest.mark.monte_carlo] if case.work.startswith(MONTE_CARLO) and name != ONE_THREAD else []
        yield pytest.param(case, name, id=f"{case.name}: {name}", marks=marks)


# These start Numba's threading layer, which fastcov would then use. They go last, so that it is timed on
# the threads that an ordinary process gives it.
ON_NUMBAS_THREADS = NUMBA, PRANGE, LIMIT
PARAMETERS = [each for case in CASES for each in parameters(case)]
PARAMETERS.sort(key=lambda each: each.values[1] in ON_NUMBAS_THREADS)


@pytest.mark.parametrize(("case", "contender"), PARAMETERS)
@pytest.mark.benchmark(max_time=0.3, min_rounds=3)
def test_speed(benchmark, monkeypatch, case, contender):
    if contender in (ONE_THREAD, LIMIT) and benchmark.disabled:
        pytest.skip("it has no answer of its own to check")
    run = limits.run_of(case) if contender == LIMIT else case.runs().get(contender.replace(ONE_THREAD, OURS))
    if run is None:
        pytest.skip(f"{contender} is not installed")
    threads, blas_threads = threads_of(contender)
    monkeypatch.setattr("fastcov._runtime.workers.cores", lambda: threads)
    if contender in ON_NUMBAS_THREADS:
        numba.set_num_threads(threads)
    benchmark.group = case.name
    benchmark.extra_info.update(contender=contender, items=run.items, work=case.work, d=case.d)
    benchmark.extra_info.update(size=case.size, target=case.target, rival=case.rival)
    # With nothing to time, BLAS's threads would only spin against the other test process.
    with threadpool_limits(1 if benchmark.disabled else blas_threads, "blas"):
        if not benchmark.disabled:
            run.call()  # to compile
            benchmark.extra_info["peak_bytes"] = peak_bytes(run.call)
            time.sleep(0.15)  # for the last contender's idle threads to stop spinning
        result = benchmark(run.call)
    if contender != LIMIT:
        run.check(result)
