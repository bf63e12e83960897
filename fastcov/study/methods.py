"""The methods under comparison, each as a function from a batch of data sets to estimates and intervals."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sklearn
from sklearn.covariance import ledoit_wolf_shrinkage

import fastcov as fc

from .design import HALF_T_DFS, HALF_T_SCALE, LEVEL, PRIORS, SWEEPS, Scenario

DRAWS_IN_REPLICATES = 10_000
_WARMUP = 200
_FLOATS_IN_SLICE = 2**23
# Of 199 draws, the 5th and the 195th enclose exactly 95% on average.
_DRAWS_FOR_INTERVAL = 199
# fit reruns a whole batch if one item mixes slowly, so it gets only about so many columns at a time.
_COLUMNS_IN_FIT = 16


class Estimates(NamedTuple):
    """A method's answers for k data sets."""

    matrices: np.ndarray  # (k, d, d)
    # (k, 2, 2): the (low, high) ends for (Sigma_11, Sigma_12), perhaps of the first data sets only.
    ends: np.ndarray | None = None
    unreliable: bool = False  # whether any run failed its diagnostics
    stein_matrices: np.ndarray | None = None  # the Bayes estimates under Stein loss, where they are shown


Method: TypeAlias = Callable[[np.ndarray, np.random.Generator], Estimates]

MLE, LEDOIT_WOLF = "MLE", "Ledoit-Wolf"
JEFFREYS, INDEPENDENCE_JEFFREYS = "Jeffreys", "Independence Jeffreys"
HUANG_WAND, FIXED_PRIOR = "Gibbs, HuangWand()", "Conjugate IW(d+2, I)"
FACTOR, FACTOR_STEIN = "FactorShrinkage (default of fit)", "FactorShrinkage, Stein estimate"

# At each d, a slow method is run on one replicate in so many.
_ONE_IN = {FACTOR: {2: 16, 5: 25, 10: 40, 20: 66}, HUANG_WAND: {5: 2, 10: 4, 20: 8}}


def replicates_for(method: str, d: int, replicates: int) -> int:
    """How many of a scenario's data sets the method is run on. They are the first ones."""
    return max(2, replicates // _ONE_IN.get(method, {}).get(d, 1))


def table_entries(method: str, estimates: Estimates) -> dict[str, Estimates]:
    """The method's answers under its name and, from the same posteriors, any Stein estimates under theirs."""
    if estimates.stein_matrices is None:
        return {method: estimates}
    return {method: estimates, FACTOR_STEIN: Estimates(estimates.stein_matrices, None, estimates.unreliable)}


def classroom_methods(monte_carlo: dict[str, int]) -> dict[str, Method]:
    """The six methods at d = 2, with so many Monte Carlo draws from each named prior, and their rivals."""
    return {
        MLE: _mle,
        **{f"Conjugate ({name})": partial(_conjugate, prior) for name, prior in PRIORS.items()},
        "Conjugate (a), MAP": partial(_map, PRIORS["a"]),
        **_JEFFREYS_METHODS,
        **{
            f"Monte Carlo ({name}), m={draws}": partial(_monte_carlo, PRIORS[name], draws)
            for name, draws in monte_carlo.items()
        },
        **{
            f"Gibbs, nu={df}, A={HALF_T_SCALE}": partial(_gibbs, fc.HuangWand(df, HALF_T_SCALE), 1)
            for df in HALF_T_DFS
        },
        HUANG_WAND: partial(_gibbs, fc.HuangWand(), 1),
        "EB sample, best nu": partial(_empirical_bayes, "sample", None),
        "EB sample, nu=5": partial(_empirical_bayes, "sample", 5),
        "EB diagonal": partial(_empirical_bayes, "diagonal", None),
        FACTOR: _factor_shrinkage,
        LEDOIT_WOLF: _ledoit_wolf,
    }


def methods_for(scenario: Scenario) -> dict[str, Method]:
    """The methods that are run on every replicate of a scenario."""
    if scenario.family == "classroom":
        return classroom_methods({"a": DRAWS_IN_REPLICATES})
    d = scenario.d
    return {
        MLE: _mle,
        FIXED_PRIOR: partial(_conjugate, fc.InverseWishart(d + 2, np.eye(d))),
        # The posterior means under these priors need n > d + 1.
        **(_JEFFREYS_METHODS if scenario.n > d + 1 else {}),
        # The chains mix more slowly as d grows.
        HUANG_WAND: partial(_gibbs, fc.HuangWand(), 2 + d // 10),
        **{
            f"EB {target.replace('_', ' ')}": partial(_empirical_bayes, target, None)
            for target in ("identity", "diagonal", "constant_correlation")
        },
        FACTOR: _factor_shrinkage,
        LEDOIT_WOLF: _ledoit_wolf,
    }


def _mle(data: np.ndarray, rng: np.random.Generator) -> Estimates:
    return Estimates(fc.mle(data, assume_centered=True))


def _ledoit_wolf(data: np.ndarray, rng: np.random.Generator) -> Estimates:
    """scikit-learn's weight, applied here to the whole batch: its own checks take most of its time."""
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        weights = np.reshape([ledoit_wolf_shrinkage(rows, assume_centered=True) for rows in data], (-1, 1, 1))
    sample = fc.mle(data, assume_centered=True)
    target = sample.diagonal(0, 1, 2).mean(1)[:, None, None] * np.eye(data.shape[2])
    return Estimates(sample + weights * (target - sample))


def _conjugate(prior: Any, data: np.ndarray, rng: np.random.Generator) -> Estimates:
    return _summarised(fc.conjugate(data, prior, assume_centered=True))


def _map(prior: Any, data: np.ndarray, rng: np.random.Generator) -> Estimates:
    return Estimates(fc.conjugate(data, prior, assume_centered=True).mode())


def _monte_carlo(prior: Any, draws: int, data: np.ndarray, rng: np.random.Generator) -> Estimates:
    options: dict[str, Any] = {
        "draws": draws,
        "proposal": "prior",
        "assume_centered": True,
        "progress": False,
    }
    return _joined([_summarised(fc.importance(rows, prior, rng=rng, **options)) for rows in data])


def _gibbs(prior: fc.HuangWand, thin: int, data: np.ndarray, rng: np.random.Generator) -> Estimates:
    step, parts = max(1, _FLOATS_IN_SLICE // (SWEEPS * data.shape[-1] ** 2)), []
    for start in range(0, len(data), step):
        scatter = fc.Scatter.from_data(data[start : start + step], assume_centered=True)
        post = fc.gibbs(
            scatter, prior, draws=SWEEPS, chains=1, thin=thin, warmup=_WARMUP, rng=rng, progress=False
        )
        # post.interval() would sort the draws of every entry, for the sake of two.
        parts.append(Estimates(post.mean(), _ends_of_draws(post.draws[:, 0]), bool(post.problems)))
    return _joined(parts)


def _factor_shrinkage(data: np.ndarray, rng: np.random.Generator) -> Estimates:
    step, parts, precisions = max(1, _COLUMNS_IN_FIT // data.shape[-1]), [], []
    for start in range(0, len(data), step):
        batch = data[start : start + step]
        post = fc.fit(batch, fc.FactorShrinkage(), assume_centered=True, rng=rng, progress=False)
        assert isinstance(post, fc.ChainPosterior)
        pooled = post.draws.reshape(len(batch), -1, post.dim, post.dim)
        parts.append(Estimates(post.mean(), _ends_of_draws(pooled), bool(post.problems)))
        precisions.append(post.mean("precision"))
    return _joined(parts)._replace(stein_matrices=np.linalg.inv(np.concatenate(precisions)))


def _empirical_bayes(target: Any, df: float | None, data: np.ndarray, rng: np.random.Generator) -> Estimates:
    method = partial(fc.empirical_bayes, target=target, df=df, assume_centered=True)
    if len(data) == 1:
        return _summarised(method(data))
    # interval() makes thousands of draws for each data set. Take fewer, and at large d for fewer data sets.
    post = method(data[: max(2, len(data) // (1 + data.shape[-1] ** 2 // 50))])
    ends, mean = _ends_of_draws(post.rvs(_DRAWS_FOR_INTERVAL, rng=rng).swapaxes(0, 1)), post.mean()[:, 0, :2]
    return Estimates(method(data).mean(), np.stack([ends[:, 0].clip(None, mean), ends[:, 1].clip(mean)], 1))


def _summarised(post: fc.Posterior) -> Estimates:
    ends = np.stack([end[..., 0, :2] for end in post.interval(LEVEL)], axis=-2)
    return Estimates(post.mean().reshape(-1, post.dim, post.dim), ends.reshape(-1, 2, 2), bool(post.problems))


def _ends_of_draws(draws: np.ndarray) -> np.ndarray:
    """From draws of shape (k, m, d, d)."""
    tails = (1 - LEVEL) / 2, (1 + LEVEL) / 2
    return np.quantile(draws[..., 0, :2], tails, axis=1, method="weibull").swapaxes(0, 1)


def _joined(parts: list[Estimates]) -> Estimates:
    matrices, ends, verdicts, _ = zip(*parts, strict=True)
    return Estimates(np.concatenate(matrices), np.concatenate(ends), any(verdicts))


_JEFFREYS_METHODS: dict[str, Method] = {
    JEFFREYS: partial(_conjugate, fc.Jeffreys()),
    INDEPENDENCE_JEFFREYS: partial(_conjugate, fc.IndependenceJeffreys()),
}
