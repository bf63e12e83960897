"""fit under LKJ(2) x LogNormal(0, 1), beside NumPyro's NUTS on the scatter matrix. It needs numpyro.

    python benchmarks/versus_nuts.py

Both run compiled, on two cores. fastcov's time is the whole call. NUTS's leaves out compilation and warm-up.
The rate is the worst entry's effective draws a second, and z is the largest gap between the two means.
"""

import time

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from arviz_stats.base import array_stats
from numpyro.infer import NUTS

import fastcov as fc

ROWS, CHAINS = 100, 2
numpyro.set_host_device_count(CHAINS)
numpyro.enable_x64()


def by_nuts(scatter, draws):
    d, root = len(scatter), np.linalg.cholesky(scatter)

    def model():
        sds = numpyro.sample("sds", dist.LogNormal(0, 1).expand([d]))
        factor = sds[:, None] * numpyro.sample("correlation", dist.LKJCholesky(d, 2))
        misfit = (jax.scipy.linalg.solve_triangular(factor, root, lower=True) ** 2).sum()
        numpyro.factor("data", -ROWS * jax.numpy.log(factor.diagonal()).sum() - misfit / 2)

    # Driven by hand, since MCMC.run compiles its loop again at each call.
    kernel = NUTS(model)
    starts = [kernel.init(key, 1000, None, (), {}) for key in jax.random.split(jax.random.key(0), CHAINS)]

    @jax.pmap
    def run(state):
        return jax.lax.scan(lambda old, _: (new := kernel.sample(old, (), {}), new.z), state, length=draws)

    state, _ = jax.block_until_ready(run(jax.tree.map(lambda *leaves: jax.numpy.stack(leaves), *starts)))
    state, _ = jax.block_until_ready(run(state))
    start = time.perf_counter()
    _, positions = jax.block_until_ready(run(state))
    seconds = time.perf_counter() - start
    sample = jax.vmap(jax.vmap(kernel.postprocess_fn((), {})))(positions)
    factors = np.asarray(sample["sds"][..., None] * sample["correlation"])
    matrices, axes = factors @ factors.mT, {"chain_axis": 0, "draw_axis": 1}
    return (
        matrices.mean((0, 1)),
        array_stats.mcse(matrices, **axes),
        array_stats.ess(matrices, **axes).min() / seconds,
    )


def by_fastcov(scatter):
    data, prior, times = fc.Scatter(scatter, ROWS), fc.LKJ(2), []
    for _ in range(4):
        start = time.perf_counter()
        post = fc.fit(data, prior, rng=0, workers=2)
        times.append(time.perf_counter() - start)
    worst = min(np.min(post.ess), ((post.std() / post.mcse) ** 2).min())
    return post.mean(), post.mcse, worst / min(times), type(post).__name__


if __name__ == "__main__":
    print("| d | fastcov | NUTS | Ratio | Largest z | Result |\n|---|---|---|---|---|---|")
    for d, draws in (2, 20_000), (10, 5000), (30, 2000):
        truth = 0.6 ** np.abs(np.subtract.outer(np.arange(d), np.arange(d)))
        X = np.random.default_rng(d).multivariate_normal(np.zeros(d), truth, ROWS) * np.linspace(0.5, 2, d)
        mean, error, rate, kind = by_fastcov(X.T @ X)
        their_mean, their_error, their_rate = by_nuts(X.T @ X, draws)
        z = np.abs((mean - their_mean) / np.hypot(error, their_error)).max()
        print(
            f"| {d} | {rate:,.0f} | {their_rate:,.0f} | {rate / their_rate:.0f}x | {z:.1f} | {kind} |",
            flush=True,
        )
