"""Time cases on request, for scripts/compare_revisions.py. It uses whichever fastcov is first on the path.

A request is a line with a case's name, or an empty line for the list of names. Each reply is a line of JSON.
"""

import json
import sys
import time
import warnings

from cases import CASES

_SECONDS_IN_SLICE = 0.03
_FEWEST_CALLS = 2


def best_time(run):
    best, calls, end = float("inf"), 0, time.perf_counter() + _SECONDS_IN_SLICE
    while calls < _FEWEST_CALLS or time.perf_counter() < end:
        start = time.perf_counter()
        run.call()
        best, calls = min(best, time.perf_counter() - start), calls + 1
    return best / run.items


def serve():
    by_name, checked = {case.name: case for case in CASES}, set()
    for line in sys.stdin:
        if not (name := line.strip()):
            yield list(by_name)
            continue
        try:
            run = by_name[name].runs()["fastcov"]
            if name not in checked:
                run.check(run.call())
                checked.add(name)
            yield best_time(run)
        except Exception as error:
            yield f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for reply in serve():
        print(json.dumps(reply), flush=True)
