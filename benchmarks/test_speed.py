"""Time every case with pytest-benchmark, and check each answer. See docs/performance.md."""

import functools
import time

import pytest
from cases import CASES


@functools.lru_cache(maxsize=1)
def runs_of(case):
    return case.build()


@pytest.mark.parametrize(
    ("case", "contender"),
    [
        pytest.param(case, name, id=f"{case.name}: {name}")
        for case in CASES
        for name in ("fastcov", *case.peers)
    ],
)
def test_speed(benchmark, case, contender):
    run = runs_of(case)[contender]
    benchmark.group = case.name
    benchmark.extra_info.update(contender=contender, items=run.items, target=case.target, rival=case.rival)
    if not benchmark.disabled:
        run.call()  # to compile
        time.sleep(0.3)  # for the last contender's idle threads to stop spinning
    run.check(benchmark(run.call))
