"""Print each case's ratios to its peers, beside its target."""

from collections import defaultdict

import pytest


def _duration(seconds):
    unit, size = next(pair for pair in (("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if seconds >= pair[1])
    return f"{seconds / (size or 1e-9):.3g} {unit}"


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    times, goals = defaultdict(dict), {}
    for result in config._benchmarksession.benchmarks:
        if result.stats.data and "contender" in (info := result.extra_info):
            times[result.group][info["contender"]] = result.stats.min / info["items"]
            goals[result.group] = info["target"], info["rival"]
    if not times:
        return
    terminalreporter.section("best time for each item, and how many times longer each peer takes")
    terminalreporter.line("| Work | fastcov | Peers | Target |\n|---|---|---|---|")
    for name, peers in times.items():
        if "fastcov" in peers and len(peers) > 1:
            ours, (target, rival) = peers.pop("fastcov"), goals[name]
            ratios = {peer: seconds / ours for peer, seconds in peers.items()}
            listed = ", ".join(f"{peer} {ratio:,.{int(ratio < 100)}f}x" for peer, ratio in ratios.items())
            verdict = "" if target is None else f"{target:,}x {rival or ''}"
            if target and ratios.get(rival, min(ratios.values())) < target:
                verdict += " MISSED"
            terminalreporter.line(f"| {name} | {_duration(ours)} | {listed} | {verdict.strip()} |")
