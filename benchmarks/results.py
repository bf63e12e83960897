"""From pytest-benchmark's records to ratios and tables."""

from typing import NamedTuple

OURS, ONE_THREAD, LIMIT = "fastcov", "one thread", "limit"


class Result(NamedTuple):
    """Of one case. Times are the best, in seconds for each item."""

    name: str
    info: dict
    times: dict[str, float]

    @property
    def seconds(self):
        return self.times[OURS]

    @property
    def ratios(self):
        """How many times longer each peer takes."""
        peers = (name for name in self.times if name not in (OURS, ONE_THREAD, LIMIT))
        return {peer: self.times[peer] / self.seconds for peer in peers}

    @property
    def peer(self):
        """The one that the target names, or else the fastest."""
        ratios = self.ratios
        return (
            self.info["rival"] if self.info["rival"] in ratios else min(ratios, key=ratios.get, default=None)
        )

    @property
    def ratio(self):
        return self.ratios.get(self.peer)


def results_of(records):
    """By name, from the "benchmarks" of a saved run, or of several passes over the same cases."""
    results = {}
    for record in records:
        if "contender" in (info := record["extra_info"]):
            best = results.setdefault(record["group"], Result(record["group"], info, {})).times
            seconds = record["stats"]["min"] / info["items"]
            best[info["contender"]] = min(seconds, best.get(info["contender"], seconds))
    return {name: result for name, result in results.items() if OURS in result.times}


def duration(seconds):
    units = ("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)
    unit, size = next((pair for pair in units if seconds >= 0.9995 * pair[1]), units[-1])
    return f"{seconds / size:.3g} {unit}"


def times(ratio):
    return "" if ratio is None else f"{ratio:,.{(ratio < 100) + (ratio < 1)}f}×"


def table(header, rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def speed_table(results):
    def row(result):
        target, alone, limit = result.info["target"], result.times.get(ONE_THREAD), result.times.get(LIMIT)
        is_missed = target and result.ratio and result.ratio < target
        return (
            result.name,
            duration(result.seconds),
            ", ".join(f"{peer} {times(ratio)}" for peer, ratio in result.ratios.items()),
            f"{target:,}× {result.info['rival'] or ''}".strip() + ", missed" * bool(is_missed)
            if target
            else "",
            times(alone and alone / result.seconds),
            times(limit and result.seconds / limit),
        )

    return table(("Work", "fastcov", "Peers", "Target", "Second thread", "Over limit"), map(row, results))
