"""Ten billion weighted draws on a Dask cluster: python examples/dask_run.py [DRAWS]

For a real cluster, give `Client` its scheduler's address. The result is the same wherever it runs,
as long as the workers have the same kind of processor and the same versions.
"""

import sys

from distributed import Client, LocalCluster

import fastcov as fc

if __name__ == "__main__":
    draws = int(float(sys.argv[1])) if len(sys.argv) > 1 else 10**10
    data, prior = fc.Scatter([[108.3, -11.6], [-11.6, 187.2]], 100), fc.InverseWishart(5, [[4, 0], [0, 5]])
    with (
        LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        post = fc.importance(
            data, prior, draws=draws, proposal="prior", executor=client.get_executor(), rng=1
        )
    print(f"{post.n_draws:,} draws, worth {post.ess:,.0f}")
    print(f"first variance {post.mean()[0, 0]:.6f} +- {post.mcse[0, 0]:.6f}")
    print(f"exact          {fc.conjugate(data, prior).mean()[0, 0]:.6f}")
