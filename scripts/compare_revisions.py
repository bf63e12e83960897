"""Compare the speed of two git revisions, or of the working tree and a revision, in one interleaved run.

Both sides run the working tree's benchmark cases, taking turns, so that a busy machine slows them alike.
A case that looks different is timed again in new processes, since each has its own luck with memory.
The exit status is 1 for a regression or a wrong answer, and 2 if the comparison could not be made.
"""

import argparse
import contextlib
import io
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "benchmarks"))
from results import duration, table  # noqa: E402

TURNS = 6  # of each side, in one pair of processes
TRIALS = 5  # pairs of processes that must agree on a change


class ComparisonError(Exception):
    pass


def git(*arguments):
    result = subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True)
    if result.returncode:
        raise ComparisonError(f"git {' '.join(arguments)}: {result.stderr.decode().strip()}")
    return result.stdout


def export(revision):
    """The folder that holds a revision's package. It is kept, so that its kernels compile only once."""
    if revision is None:
        return ROOT
    tree = git("rev-parse", "--verify", "--end-of-options", f"{revision}:fastcov").decode().strip()
    folder = ROOT / ".benchmarks" / "revisions" / tree
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        unfinished = Path(tempfile.mkdtemp(dir=folder.parent))
        zipfile.ZipFile(io.BytesIO(git("archive", "--format=zip", tree))).extractall(unfinished / "fastcov")
        unfinished.rename(folder)
    return folder


@contextlib.contextmanager
def worker(folder):
    """A function that sends one request to benchmarks/worker.py, running on the package in `folder`."""
    # BLAS's idle threads would spin through the other side's turn.
    settings = {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT / 'tests'}", "OPENBLAS_NUM_THREADS": "1"}
    command, pipe = [sys.executable, ROOT / "benchmarks" / "worker.py"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | settings) as process:

        def ask(request):
            print(request, file=process.stdin, flush=True)
            if not (reply := process.stdout.readline()):
                raise ComparisonError(f"the benchmarks stopped on the package in {folder}")
            return json.loads(reply)

        yield ask


class Comparison:
    """The trials of one case so far."""

    def __init__(self, threshold):
        self.threshold = threshold
        self.times, self.ratios, self.errors = ([], []), [], [None, None]

    def add_trial(self, time_old, time_new):
        """Each argument times one turn of its side, or returns the text of an error."""
        ratios = []
        for turn in range(TURNS):
            for side in (0, 1) if turn % 2 else (1, 0):
                reply = (time_old, time_new)[side]()
                if isinstance(reply, str):
                    self.errors[side] = reply
                else:
                    self.times[side].append(reply)
            if any(self.errors):
                return
            ratios.append(self.times[1][-1] / self.times[0][-1])
        self.ratios.append(statistics.median(ratios))

    @property
    def ratio(self):
        return statistics.median(self.ratios)

    @property
    def is_settled(self):
        """Anything beyond half the threshold gets every trial."""
        if any(self.errors) or len(self.ratios) == TRIALS:
            return True
        return bool(self.ratios) and max(self.ratio, 1 / self.ratio) < 1 + self.threshold / 2

    @property
    def verdict(self):
        if any(self.errors):
            return f"FAILS: {self.errors[1]}" if self.errors[1] else f"not compared: {self.errors[0]}"
        # Luck alone seldom puts all but one of the trials on the same side.
        if self.ratio > 1 + self.threshold and sorted(self.ratios)[1] > 1 + self.threshold / 2:
            return "SLOWER"
        if 1 / self.ratio > 1 + self.threshold and 1 / sorted(self.ratios)[-2] > 1 + self.threshold / 2:
            return "faster"
        return ""

    def row(self):
        best = (duration(min(times)) if times else "" for times in self.times)
        return *best, "" if any(self.errors) else f"{self.ratio - 1:+.0%}", self.verdict


def compare(folders, pattern, threshold):
    with worker(folders[1]) as ask:
        comparisons = {name: Comparison(threshold) for name in ask("") if pattern.search(name)}
    if not comparisons:
        raise ComparisonError(f"no case has a name that matches {pattern.pattern!r}")
    while pending := [name for name, comparison in comparisons.items() if not comparison.is_settled]:
        print(f"timing {len(pending)} of {len(comparisons)} cases", file=sys.stderr)
        with worker(folders[0]) as old, worker(folders[1]) as new:
            for name in pending:
                comparisons[name].add_trial(lambda name=name: old(name), lambda name=name: new(name))
    return comparisons


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("old", help="a git revision, such as HEAD or origin/main")
    parser.add_argument("new", nargs="?", help="another; by default the working tree")
    parser.add_argument("-k", default="", metavar="REGEX", help="only the cases whose names match")
    parser.add_argument("--threshold", type=float, default=10, metavar="PERCENT", help="by default 10")
    arguments = parser.parse_args()
    if not arguments.threshold > 0:
        parser.error(f"--threshold must be positive, not {arguments.threshold:g}")
    try:
        folders = export(arguments.old), export(arguments.new)
        comparisons = compare(folders, re.compile(arguments.k), arguments.threshold / 100)
    except (ComparisonError, OSError, re.error) as error:
        parser.exit(2, f"error: {error}\n")
    header = "Work", arguments.old, arguments.new or "working tree", "Change", "Verdict"
    print(table(header, ((name, *comparison.row()) for name, comparison in comparisons.items())))
    return int(any(each.verdict.startswith(("SLOWER", "FAILS")) for each in comparisons.values()))


if __name__ == "__main__":
    sys.exit(main())
