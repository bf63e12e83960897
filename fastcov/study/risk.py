"""Risk and coverage over many simulated data sets."""

import numpy as np

from .design import Row, Scenario, mean_and_error, stream
from .methods import MLE, Estimates, methods_for

LOSSES = ("stein", "frobenius")
# Every method works through the same slices of data, which bounds the memory for any number of replicates.
_REPLICATES_IN_SLICE = 2000


def stein_loss(estimates: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """tr(E Sigma^-1) - log|E Sigma^-1| - d."""
    ratios = estimates @ np.linalg.inv(truth)
    return np.trace(ratios, axis1=-2, axis2=-1) - np.linalg.slogdet(ratios)[1] - len(truth)


def frobenius_loss(estimates: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The sum of the squared errors of all entries."""
    return ((estimates - truth) ** 2).sum((-2, -1))


def scores(estimates: Estimates, truth: np.ndarray) -> dict[str, np.ndarray]:
    """What is averaged over the replicates. A data set that got no interval counts as a miss."""
    values = {
        "stein": stein_loss(estimates.matrices, truth),
        "frobenius": frobenius_loss(estimates.matrices, truth),
        "mean_11": estimates.matrices[:, 0, 0].copy(),
    }
    if estimates.ends is not None:
        low, high = estimates.ends.swapaxes(0, 1)
        values["coverage_11"], values["coverage_12"] = ((low <= truth[0, :2]) & (truth[0, :2] <= high)).T
        values["no_interval"] = np.isnan(low[:, 0])
    return values


def risk_rows(scenario: Scenario, seed: int, replicates: int) -> list[Row]:
    """A row for each method. All see the same data sets, so the gaps between them are paired."""
    methods, rng = methods_for(scenario), stream(seed, "replicates", *scenario)
    parts: dict[str, list[dict[str, np.ndarray]]] = {name: [] for name in methods}
    unreliable = dict.fromkeys(methods, False)
    for start in range(0, replicates, _REPLICATES_IN_SLICE):
        data = scenario.simulate(min(_REPLICATES_IN_SLICE, replicates - start), rng)
        for name, method in methods.items():
            estimates = method(data, stream(seed, name, start, *scenario))
            parts[name].append(scores(estimates, scenario.truth))
            unreliable[name] |= estimates.unreliable
    values = {
        name: {score: np.concatenate([part[score] for part in slices]) for score in slices[0]}
        for name, slices in parts.items()
    }
    if scenario.n < scenario.d:
        del values[MLE]["stein"]  # it is infinite, and what was computed is rounding error
    for loss in LOSSES:
        scored = [own for own in values.values() if loss in own]
        best = min((own[loss] for own in scored), key=np.mean)
        for own in scored:
            own[f"{loss}_gap"] = own[loss] - best
    return [_row(scenario, name, own, unreliable[name]) for name, own in values.items()]


def _row(scenario: Scenario, method: str, values: dict[str, np.ndarray], unreliable: bool) -> Row:
    row = scenario._asdict() | {"method": method, "unreliable": unreliable}
    gaps = (f"{loss}_gap" for loss in LOSSES)
    for name in (*LOSSES, *gaps, "mean_11", "coverage_11", "coverage_12", "no_interval"):
        row |= mean_and_error(name, values[name]) if name in values else {name: None, f"{name}_se": None}
    return row
