"""Print each case's ratio to its fastest peer, beside its target, after pytest-benchmark's own tables."""

from collections import defaultdict


def _duration(seconds):
    unit, size = next(pair for pair in (("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if seconds >= pair[1])
    return f"{seconds / (size or 1e-9):.3g} {unit}"


def pytest_terminal_summary(terminalreporter, config):
    times, targets = defaultdict(dict), {}
    for result in config._benchmarksession.benchmarks:
        if result.stats.data and "contender" in (info := result.extra_info):
            times[result.group][info["contender"]] = result.stats.min / info["items"]
            targets[result.group] = info["target"]
    if not times:
        return
    terminalreporter.section("best time for each item")
    terminalreporter.line("| Work | fastcov | Peers | Ratio to the fastest | Target |\n|---|---|---|---|---|")
    for name, peers in times.items():
        if "fastcov" in peers and len(peers) > 1:
            ours, target = peers.pop("fastcov"), targets[name]
            ratio = min(peers.values()) / ours
            listed = ", ".join(f"{peer} {_duration(seconds)}" for peer, seconds in peers.items())
            verdict = "" if target is None else f"{target}x" + ("" if ratio >= target else " MISSED")
            terminalreporter.line(f"| {name} | {_duration(ours)} | {listed} | {ratio:.1f}x | {verdict} |")
