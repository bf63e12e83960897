"""Print each case's ratios to its peers, beside its target."""

import pytest
from results import results_of, speed_table


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    timed = (run.as_dict(include_data=False) for run in config._benchmarksession.benchmarks if run.stats.data)
    if results := results_of(timed):
        terminalreporter.section("best time for each item, and how many times longer each peer takes")
        terminalreporter.line(speed_table(results.values()))
