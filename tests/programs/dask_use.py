"""Run one job locally, on a Dask cluster, and there again while a worker is killed. Print the results."""

import json
import logging
import os
import signal
import threading
import time

import dask.array as da
import numba
import numpy as np
from distributed import Client, LocalCluster

import fastcov as fc
from fastcov._integration import accumulation

accumulation._CHUNKS_IN_TASK = 8  # so that the job is six tasks
ROWS = np.random.default_rng(0).normal(size=(4000, 2))


def job(executor=None):
    post = fc.importance(ROWS, fc.HuangWand(), draws=100_000_000, rng=2, executor=executor)
    return [*post.mean().flat, *post.mcse.flat, post.ess, post.pareto_k, post.log_evidence]


def kill_a_busy_worker(client, processes, killed):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        for address, tasks in client.processing().items():
            if tasks:
                os.kill(processes[address], signal.SIGKILL)
                killed.append(address)
                return
        time.sleep(0.01)


if __name__ == "__main__":
    numba.get_num_threads()  # starts the layer
    results, killed = {"local": job()}, []
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
        results["cluster"] = job(client.get_executor())
        prior = fc.InverseWishart(5, np.eye(2))
        draws_agree = (client.submit(prior.rvs, 300_000, rng=1).result() == prior.rvs(300_000, rng=1)).all()
        scatter_agrees = np.allclose(fc.mle(da.from_array(ROWS, chunks=(500, 2))), fc.mle(ROWS), rtol=1e-12)
        killer = threading.Thread(target=kill_a_busy_worker, args=(client, client.run(os.getpid), killed))
        killer.start()
        results["killed"] = job(client.get_executor())
        killed_in_time = len(killed)
        killer.join()
    checks = {"killed": killed_in_time, "draws": bool(draws_agree), "scatter": bool(scatter_agrees)}
    print(json.dumps({"layer": numba.threading_layer(), "results": results, "checks": checks}))
