"""From pytest-benchmark's records to ratios and tables."""

from typing import NamedTuple

import numba

OURS, ONE_THREAD, LIMIT = "fastcov", "one thread", "limit"
NUMBA, PRANGE = "numba loop", "numba prange"
THREADS = min(2, numba.config.NUMBA_NUM_THREADS)
THREADS_NOTE = (
    f"Threads: fastcov, also as a peer, and `{PRANGE}` had {THREADS}; `{NUMBA}` and a user's loop had 1; "
    f"`numpyro` had all the cores; the other peers had 1, and {THREADS} inside BLAS."
)
# The works in the Monte Carlo table of docs/performance.md begin so.
MONTE_CARLO = "weighted draw", "time to", "expect, @njit", "draw in a user's loop"
README_ROWS = {
    "draws, d=2, m=2,000,003": "Inverse-Wishart draw, 2 × 2",
    "draws, d=11, m=70,001": "Inverse-Wishart draw, 11 × 11",
    "draws, d=101, m=801": "Inverse-Wishart draw, 101 × 101",
    "weighted Monte Carlo, d=2, m=100,000,007": "Weighted Monte Carlo draw, 2 × 2, inverse-Wishart prior",
    "Gibbs sweeps, d=2, m=100,003": "Gibbs sweep, 2 × 2, Huang-Wand prior",
}
README_ERROR_ROWS = {
    "time to rtol=1e-5, d=2, m=11": "2 columns, 11 rows",
    "time to rtol=1e-5, d=2, m=1,009": "2 columns, 1,009 rows",
    "time to rtol=1e-5, d=5, m=101": "5 columns, 101 rows",
    "time to rtol=1e-5, d=10, m=1,009": "10 columns, 1,009 rows",
}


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
        """The one that the target names, or else the fastest library."""
        ratios = {peer: ratio for peer, ratio in self.ratios.items() if peer not in (NUMBA, PRANGE)}
        return (
            self.info["rival"] if self.info["rival"] in ratios else min(ratios, key=ratios.get, default=None)
        )

    @property
    def ratio(self):
        return self.ratios.get(self.peer)


def threads_of(contender):
    """How many threads Numba and BLAS get. NumPy and SciPy use more than one only inside BLAS."""
    return {ONE_THREAD: (1, 1), NUMBA: (1, 1), PRANGE: (THREADS, 1)}.get(contender, (THREADS, THREADS))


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


def target_text(result):
    if not (target := result.info["target"]):
        return ""
    is_missed = bool(result.ratio and result.ratio < target)
    return f"{target:,}× {result.info['rival'] or ''}".strip() + ", missed" * is_missed


def speed_table(results):
    def row(result):
        alone, limit = result.times.get(ONE_THREAD), result.times.get(LIMIT)
        return (
            result.name,
            duration(result.seconds),
            ", ".join(f"{peer} {times(ratio)}" for peer, ratio in result.ratios.items()),
            target_text(result),
            times(alone and alone / result.seconds),
            times(limit and result.seconds / limit),
        )

    header = "Work", "fastcov", "Peers", "Target", "Second thread", "Over limit"
    return f"{table(header, map(row, results))}\n\n{THREADS_NOTE}"
