"""Times against the number of threads, on the pool and on Numba's layer. Prints a Markdown table.

Each cell is the median of a process of its own; the best of a few such processes is shown.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

import numba
import numpy as np

import fastcov as fc

_SECONDS_FOR_JOB = 0.15
_PATHS = "pool", "prange"


def jobs():
    rng = np.random.default_rng(0)
    pair, ten = fc.InverseWishart(5, [[4, 1.5], [1.5, 2]]), fc.InverseWishart(15, np.eye(10) + 1)
    shapes = (50, 2), (53, 10), (151, 31), (200_000, 60), (8000, 500)
    two_columns, ten_columns, more_columns, long, wide = (rng.normal(size=shape) for shape in shapes)
    few, many, large = np.empty((50_000, 2, 2)), np.empty((10**6, 2, 2)), np.empty((500_000, 10, 10))
    return {
        "50,000 draws, d=2": lambda: pair.rvs(out=few, rng=0),
        "1e6 draws, d=2": lambda: pair.rvs(out=many, rng=0),
        "500,000 draws, d=10": lambda: ten.rvs(out=large, rng=0),
        "importance, 1e6 draws, d=2": lambda: fc.importance(two_columns, pair, draws=10**6, rng=0),
        "importance, 3e7 draws, d=2": lambda: fc.importance(two_columns, pair, draws=3 * 10**7, rng=0),
        "gibbs, 4 chains, d=2": lambda: fc.gibbs(two_columns, draws=5000, rng=0),
        "gibbs, 128 chains, d=10": lambda: fc.gibbs(ten_columns, chains=128, draws=200, thin=25, rng=0),
        "fit, d=10": lambda: fc.fit(ten_columns, rng=0),
        "fit, d=31": lambda: fc.fit(more_columns, rng=0),
        "scatter, 200,000 × 60": lambda: fc.Scatter.from_data(long),
        "exact fit, 8,000 × 500": lambda: fc.fit(wide, fc.Jeffreys()),
    }


def median_seconds(job):
    job()
    time.sleep(0.12)  # for BLAS's idle threads to stop spinning
    times = []
    while len(times) < 3 or sum(times) < _SECONDS_FOR_JOB:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(path, threads):
    counts = dict.fromkeys(["NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    return json.loads(
        subprocess.check_output([sys.executable, __file__, "--here", path], env=os.environ | counts)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passes", type=int, default=2)
    parser.add_argument("--here", choices=_PATHS, help="only time the jobs in this process, and print JSON")
    arguments = parser.parse_args()
    if arguments.here:
        if arguments.here == "prange":
            numba.get_num_threads()  # starts the layer
        print(json.dumps({name: median_seconds(job) for name, job in jobs().items()}))
        return
    counts = [2**k for k in range(1, numba.config.NUMBA_NUM_THREADS.bit_length())]
    runs = {("pool", 1): [], **{(path, threads): [] for threads in counts for path in _PATHS}}
    for _ in range(arguments.passes):
        for setting, results in runs.items():
            results.append(measure(*setting))
    print("| Work | 1 thread |", *(f"{threads} |" for threads in counts))
    print("|---" * (2 + len(counts)) + "|")
    for name in runs["pool", 1][0]:
        best = {setting: 1e3 * min(each[name] for each in results) for setting, results in runs.items()}
        cells = (" / ".join(f"{best[path, threads]:.3g}" for path in _PATHS) for threads in counts)
        print(f"| {name} | {best['pool', 1]:.3g} |", *(f"{cell} |" for cell in cells))


if __name__ == "__main__":
    main()
