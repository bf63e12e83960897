"""Plot fastcov's speed over the runs that `python -m pytest benchmarks --benchmark-autosave` has saved.

Each panel shows one case's time, and that of its peer. Where both move together, the machine changed.
"""

import argparse
import json
import math
import re
import sys
from pathlib import Path

from matplotlib.figure import Figure

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from results import duration, results_of

COLUMNS = 4


def read_run(path):
    """Its date, its label and its results."""
    try:
        run = json.loads(path.read_bytes())
        commit = run["commit_info"]
        return run["datetime"], commit["id"][:7] + "+" * commit["dirty"], results_of(run["benchmarks"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"error: {path} is not a run saved by pytest-benchmark: {error!r}")


def plot_case(axes, name, runs):
    places, results = zip(*((i, run[name]) for i, run in enumerate(runs) if name in run), strict=True)
    axes.plot(places, [result.seconds for result in results], "o-", label="fastcov")
    if peer := results[-1].peer:
        scale = results[-1].ratio
        times = [result.times.get(peer, math.nan) / scale for result in results]
        axes.plot(places, times, ".--", color="grey", label=f"{peer} ÷ {scale:,.1f}")
    axes.set_ylim(0, 1.2 * axes.get_ylim()[1])
    axes.yaxis.set_major_formatter(lambda seconds, _: duration(seconds) if seconds else "0")
    axes.set_title(name, fontsize="small")
    axes.legend(fontsize="small", frameon=False, loc="lower left")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, help="JSON files; by default those in .benchmarks")
    parser.add_argument("-k", metavar="REGEX", help="the cases to show; by default those with a target")
    parser.add_argument("--out", default="trend.png", help="by default trend.png")
    arguments = parser.parse_args()
    if not (paths := arguments.runs or list(Path(".benchmarks").glob("*/*.json"))):
        sys.exit("error: no saved runs; make one with python -m pytest benchmarks --benchmark-autosave")
    _, labels, runs = zip(*sorted(map(read_run, paths), key=lambda run: run[0]), strict=True)
    latest = {name: result for run in runs for name, result in run.items()}
    names = [
        name
        for name in latest
        if (re.search(arguments.k, name) if arguments.k else latest[name].info["target"])
    ]
    if not names:
        sys.exit(f"error: no case is chosen; -k can match any of: {'; '.join(latest)}")
    columns, rows = min(COLUMNS, len(names)), math.ceil(len(names) / COLUMNS)
    figure = Figure(figsize=(3.8 * columns, 0.5 + 2.6 * rows), layout="constrained")
    for place, name in enumerate(names, 1):
        plot_case(axes := figure.add_subplot(rows, columns, place), name, runs)
        ticks = range(0, len(runs), math.ceil(len(runs) / 10))
        axes.set_xticks(ticks, [labels[i] for i in ticks], rotation=45, ha="right", fontsize="small")
    figure.supylabel("Time for each item")
    figure.supxlabel("Commit (+ with uncommitted changes)")
    figure.savefig(arguments.out, dpi=110)
    print(f"wrote {arguments.out}")


if __name__ == "__main__":
    main()
