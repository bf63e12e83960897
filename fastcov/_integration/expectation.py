"""The mean of a user's function, with its Monte Carlo error."""

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from .. import _checks as checks
from .._runtime.progress import Progress
from .._runtime.seeds import Seed, generator, new_key
from .._warnings import UnreliableRunWarning, warn_caller
from .accumulation import WeightedSums, run
from .functions import TYPICAL_DRAWS, Function, check_function, evaluate, is_thread_safe
from .fused import FusedSampler, Source
from .sampler import Entries, Sampler
from .sobol import Points, check_points, uses_sobol

_NEGLIGIBLE_LOG_WEIGHT = -30.0  # beside the mean weight
_FEWEST_TO_JUDGE = 100  # effective draws, for their spread to decide `rtol`
_DRAWS_WORTH_COMPILING = 10_000  # a loop around a compiled function, in one block
_USUAL_DRAWS, _MOST_DRAWS_FOR_RTOL = 100_000, 10**7  # of `independent_mean`


class Request(NamedTuple):
    """The arguments of `expect`."""

    func: Callable[[np.ndarray], Any]
    draws: int | None
    rtol: float | None
    points: Points
    vectorized: bool
    return_mcse: bool
    executor: Executor | None
    rng: Seed
    workers: int | None
    progress: bool | None

    def checked(self) -> "Request":
        check_function(self.func)
        check_points(self.points)
        Progress(0, self.progress)
        checks.flag(self.vectorized, "vectorized")
        checks.flag(self.return_mcse, "return_mcse")
        return self._replace(
            draws=None if self.draws is None else checks.count(self.draws, "draws", 1),
            rtol=None if self.rtol is None else checks.number_above(self.rtol, "rtol", 0),
            rng=None if self.rng is None else generator(self.rng),
        )

    @property
    def wants_mcse(self) -> bool:
        return self.return_mcse or self.rtol is not None

    def answer(self, estimate: "Estimate") -> Any:
        if estimate.shortfall:
            warn_caller(
                f"expect did not reach rtol={self.rtol:g} in {estimate.shortfall}", UnreliableRunWarning
            )
        mean = checks.plain(estimate.mean)
        return (mean, checks.plain(estimate.mcse)) if self.return_mcse else mean


class Estimate(NamedTuple):
    mean: np.ndarray
    mcse: np.ndarray
    shortfall: str = ""  # if rtol was not reached: in what, and the remedy


def is_accurate(mean: np.ndarray, mcse: np.ndarray, ess: float, rtol: float) -> bool:
    """A function that has been constant so far may yet differ at one draw in `ess`."""
    size, error = np.abs(mean).max(initial=0), mcse.max(initial=0)
    return bool(error <= rtol * size if error else size > 0 and rtol * ess >= 1)


def are_accurate(means: np.ndarray, mcses: np.ndarray, ess: float, rtol: float, batch_axes: int) -> bool:
    items = np.ndindex(np.shape(means)[:batch_axes])
    return all(is_accurate(np.asarray(means)[item], mcses[item], ess, rtol) for item in items)


def _estimate(function: Function, sums: WeightedSums) -> Estimate:
    scales, offsets = function.scaling
    mean, mcse = (sums.mean - offsets) / scales, np.where(np.isfinite(sums.mcse), sums.mcse, np.inf) / scales
    return Estimate(mean.reshape(function.shape), mcse.reshape(function.shape))


def _is_enough(function: Function, rtol: float, sums: WeightedSums) -> bool:
    mean, mcse, _ = _estimate(function, sums)
    if not np.isfinite(mean).all():
        return True
    return sums.ess >= _FEWEST_TO_JUDGE and is_accurate(mean, mcse, sums.ess, rtol)


def _typical(sampler: Sampler, draws: int, floor: float) -> np.ndarray:
    """A few of the first draws that have any weight."""
    for block in sampler.layout.blocks(draws):
        fewer = min(draws, 64 * sampler.layout.sequences)
        for count in (fewer, draws) if block == 0 else (draws,):
            matrices, log_weights = sampler.draws_of(range(block, block + 1), count, 1)
            if (is_heavy := log_weights >= floor).any():
                return matrices[is_heavy][:TYPICAL_DRAWS]
    raise ValueError(f"none of the {draws:,} draws has any weight; allow more")


def weighted_mean(
    request: Request, sampler: Sampler, log_mean_weight: float, usual_draws: int | None
) -> Estimate:
    """Over a sampler's draws, whose weights have about this mean."""
    floor, rtol = log_mean_weight + _NEGLIGIBLE_LOG_WEIGHT, request.rtol
    typical = _typical(sampler, request.draws or usual_draws or sampler.default_draws(None), floor)
    sampler = sampler.of(function := Function(request.func, request.vectorized, typical, floor))
    draws = request.draws or (usual_draws if usual_draws and rtol is None else sampler.default_draws(rtol))
    is_enough = None if rtol is None else functools.partial(_is_enough, function, rtol)
    sums, _ = run(sampler, draws, is_enough, request.workers, request.executor, request.progress)
    shortfall = f"{draws:,} draws. Allow more." if is_enough and not is_enough(sums) else ""
    return _estimate(function, sums)._replace(shortfall=shortfall)


def distribution_mean(request: Request, source: Source) -> Estimate:
    d = len(source.factor)
    is_sobol = uses_sobol(request.points, d, source.df, request.draws)
    sampler = FusedSampler(source, None, Entries(np.ones(d), np.eye(d)), is_sobol, new_key(request.rng))
    return weighted_mean(request, sampler, 0.0, None)


def stream_values(request: Request, matrices: np.ndarray) -> np.ndarray:
    """At draws (count, *batch, d, d)."""
    stack = matrices.reshape(-1, *matrices.shape[-2:])
    if len(stack) >= _DRAWS_WORTH_COMPILING and is_thread_safe(request.func) and not request.vectorized:
        function = Function(request.func, False, stack[:1], 0.0)
        return function(stack).reshape(matrices.shape[:-2] + function.shape)
    values = evaluate(request.func, request.vectorized, stack)
    return values.reshape(matrices.shape[:-2] + values.shape[1:])


def stream_mean(request: Request, blocks: Iterable[tuple[np.ndarray, np.ndarray | None]]) -> np.ndarray:
    """Over blocks of draws, and their weights unless those are equal."""
    total, total_weight = np.zeros(()), 0.0
    for matrices, weights in blocks:
        weights = np.ones(len(matrices)) if weights is None else weights
        total = total + np.einsum("m,m...", weights, stream_values(request, matrices))
        total_weight += weights.sum()
    return total / total_weight


def independent_mean(request: Request, draw: Callable[[int, Seed], Iterable[np.ndarray]]) -> Estimate:
    """Over the blocks (count, *batch, d, d) of so many independent draws, which no kernel can make."""
    if request.points == "sobol" or request.executor is not None:
        raise ValueError('this posterior is a mixture, which takes neither points="sobol" nor an executor')
    rtol = request.rtol
    draws = request.draws or (_USUAL_DRAWS if rtol is None else _MOST_DRAWS_FOR_RTOL)
    count, centre, total, squares = 0, None, 0.0, 0.0
    for matrices in draw(draws, request.rng):
        values = stream_values(request, matrices)
        centre = np.where(np.isfinite(values[0]), values[0], 0.0) if centre is None else centre
        with np.errstate(invalid="ignore", over="ignore"):  # a function may be infinite
            values, count = values - centre, count + len(values)
            total, squares = total + values.sum(0), squares + (values**2).sum(0)
            mean, spread = centre + total / count, np.sqrt(np.maximum(squares - total**2 / count, 0))
        mcse = np.where(np.isfinite(spread), spread / count, np.inf)
        if rtol and count >= _FEWEST_TO_JUDGE and are_accurate(mean, mcse, count, rtol, matrices.ndim - 3):
            return Estimate(mean, mcse)
    return Estimate(mean, mcse, f"{draws:,} draws. Allow more." if rtol else "")
