"""Time every case with pytest-benchmark, and check each answer. See docs/performance.md."""

import time
import tracemalloc

import limits
import numba
import pytest
from cases import CASES
from results import LIMIT, ONE_THREAD, OURS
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
        is_headline = case.target and name not in (ONE_THREAD, LIMIT, "numpyro")
        yield pytest.param(
            case, name, id=f"{case.name}: {name}", marks=[pytest.mark.headline] * bool(is_headline)
        )


@pytest.mark.parametrize(("case", "contender"), [each for case in CASES for each in parameters(case)])
@pytest.mark.benchmark(max_time=0.3, min_rounds=3)
def test_speed(benchmark, case, contender):
    if contender in (ONE_THREAD, LIMIT) and benchmark.disabled:
        pytest.skip("it has no answer of its own to check")
    run = limits.run_of(case) if contender == LIMIT else case.runs().get(contender.replace(ONE_THREAD, OURS))
    if run is None:
        pytest.skip(f"{contender} is not installed")
    threads = min(1 if contender == ONE_THREAD else 2, numba.config.NUMBA_NUM_THREADS)
    numba.set_num_threads(threads)
    benchmark.group = case.name
    benchmark.extra_info.update(contender=contender, items=run.items, work=case.work, d=case.d)
    benchmark.extra_info.update(size=case.size, target=case.target, rival=case.rival)
    with threadpool_limits(threads, "blas"):
        if not benchmark.disabled:
            run.call()  # to compile
            benchmark.extra_info["peak_bytes"] = peak_bytes(run.call)
            time.sleep(0.15)  # for the last contender's idle threads to stop spinning
        result = benchmark(run.call)
    if contender != LIMIT:
        run.check(result)
