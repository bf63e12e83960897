"""`assembly` prints that of one kernel. `use` reports what many kinds of input make Numba compile."""

import gc
import json
import sys

import numba
import numpy as np
from numba.core import event

import fastcov as fc
from fastcov._kernels.base.cache import KernelCache
from fastcov._kernels.weights.importance import importance_kernel, stages_of

X = np.random.default_rng(0).normal(size=(9000, 2))


def forms(array):
    read_only = array.copy()
    read_only.flags.writeable = False
    return array, read_only, np.asfortranarray(array), array.astype(np.float32), np.rint(array).astype(int)


def use():
    for rows, scale in zip(forms(10 * X), forms(np.array([[4.0, 1], [1, 3]])), strict=True):
        for workers, df in (1, 5), (2, np.float32(5.5)):
            prior = fc.InverseWishart(df, scale)
            prior.logpdf(scale), fc.Wishart([df, 7], scale).rvs(np.int32(50_000), workers=workers)
            fc.importance(rows, prior, draws=1e5, rng=0, workers=workers).interval()
            fc.gibbs(rows, fc.HuangWand(df), draws=5000, thin=workers, rng=0, workers=workers)
            fc.empirical_bayes(rows), fc.fit(rows, rng=0, workers=workers)


if sys.argv[1] == "assembly":
    KernelCache.load_overload = lambda *_: None  # a kernel that is loaded has no assembly to show
    fc.importance(X[:990].reshape(-1, 15), fc.Jeffreys(), draws=2000, points="random", workers=1)
    for kernel in importance_kernel(15).serial, *stages_of(15, False, True, False, False):
        print(*kernel.inspect_asm().values())
else:
    with event.install_recorder("numba:compile") as compilations:
        use()
    dispatchers = (x for x in gc.get_objects() if issubclass(type(x), numba.core.dispatcher.Dispatcher))
    kernels = {x.py_func.__qualname__: len(x.signatures) for x in dispatchers if x.stats.cache_path}
    compiled = {str(record.data["dispatcher"]) for _, record in compilations.buffer}
    print(json.dumps({"compiled": sorted(compiled), "signatures": kernels}))
