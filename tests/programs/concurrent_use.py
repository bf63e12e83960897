"""Print the digests of the same jobs before and after Numba's layer starts, and under each concurrency."""

import hashlib
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import joblib
import numba
import numpy as np

import fastcov as fc
from fastcov._kernels.base.blocks import prange_driver

PRIOR = fc.InverseWishart(5, [[4, 1.5], [1.5, 2]])
ROWS = np.random.default_rng(0).normal(size=(40, 2))


def digest(*arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def jobs(executor=None):
    """Each is long enough to be spread over threads."""
    return digest(
        PRIOR.rvs(300_000, rng=1, workers=2),
        fc.importance(ROWS, PRIOR, draws=500_000, rng=2, workers=2, executor=executor).mean(),
        fc.gibbs(ROWS, draws=5000, rng=3, workers=2).draws,
    )


def in_a_bare_fork():
    reader, writer = os.pipe()
    if os.fork() == 0:
        os.write(writer, jobs().encode())
        os._exit(0)
    os.close(writer)
    return os.read(reader, 100).decode()


if __name__ == "__main__":
    results = {"main": [jobs()]}
    numba.get_num_threads()  # starts the layer
    results["main"].append(jobs())
    layer, used_prange = numba.threading_layer(), prange_driver.cache_info().currsize > 0
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(jobs) for _ in range(8)]
        results["threads"] = [jobs()] + [future.result() for future in futures]
    results["os.fork"] = [in_a_bare_fork()]
    for method in "fork", "spawn":
        with multiprocessing.get_context(method).Pool(2) as pool:
            results[method] = pool.map(jobs, [None] * 3)
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        results["executor"] = [jobs(pool)]
    for backend in "loky", "threading", "multiprocessing":
        results[f"joblib {backend}"] = joblib.Parallel(2, backend=backend)(
            joblib.delayed(jobs)() for _ in range(3)
        )
    print(json.dumps({"layer": layer, "used prange": used_prange, "digests": results}))
