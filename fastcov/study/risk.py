"""Risk and coverage over many simulated data sets."""

import math
from collections import defaultdict

import numpy as np

from .design import Row, Scenario, mean_and_error, stream
from .methods import LEDOIT_WOLF, MLE, Estimates, methods_for, replicates_for, table_entries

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
    """What is averaged over the replicates."""
    values = {
        "stein": stein_loss(estimates.matrices, truth),
        "frobenius": frobenius_loss(estimates.matrices, truth),
        "mean_11": estimates.matrices[:, 0, 0].copy(),
    }
    if estimates.ends is not None:
        low, high = estimates.ends.swapaxes(0, 1)
        values["coverage_11"], values["coverage_12"] = ((low <= truth[0, :2]) & (truth[0, :2] <= high)).T
    return values


def risk_rows(scenario: Scenario, seed: int, replicates: int) -> list[Row]:
    """A row for each method. Gaps and ratios between two are paired, on the data sets that both saw."""
    values, unreliable = _simulate(scenario, seed, replicates)
    if scenario.n < scenario.d:
        del values[MLE]["stein"]  # it is infinite, and what was computed is rounding error
    rows = {name: _row(scenario, name, own, name in unreliable) for name, own in values.items()}
    for loss in LOSSES:
        losses = {name: own[loss] for name, own in values.items() if loss in own}
        for name, own in losses.items():
            rows[name] |= ratio_and_error(f"{loss}_ratio", *_paired(own, losses[LEDOIT_WOLF]))
        best = lowest_risk(list(rows.values()), loss)["method"]
        for name, own in losses.items():
            rows[name] |= mean_and_error(f"{loss}_gap", np.subtract(*_paired(own, losses[best])))
    return list(rows.values())


def lowest_risk(rows: list[Row], loss: str) -> Row:
    """By the ratio to Ledoit-Wolf's, so that a method gains little if its share of the data sets is easy."""
    return min((row for row in rows if row[loss] is not None), key=lambda row: row[f"{loss}_ratio"])


def ratio_and_error(name: str, top: np.ndarray, bottom: np.ndarray) -> Row:
    """The ratio of the means of paired values, with its standard error by the delta method."""
    ratio = float(top.mean() / bottom.mean())
    return mean_and_error(name, (top - ratio * bottom) / bottom.mean()) | {name: ratio}


def share_and_error(name: str, hits: np.ndarray) -> Row:
    """The share of hits. Its standard error adds two hits and two misses, so a clean sweep has one too."""
    padded = (hits.sum() + 2) / (hits.size + 4)
    return {name: float(hits.mean()), f"{name}_se": math.sqrt(padded * (1 - padded) / (hits.size + 4))}


def _paired(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return first[: second.size], second[: first.size]


def _simulate(
    scenario: Scenario, seed: int, replicates: int
) -> tuple[dict[str, dict[str, np.ndarray]], set[str]]:
    """Each method's scores on its data sets, and the methods of which a run failed its diagnostics."""
    methods, rng = methods_for(scenario), stream(seed, "replicates", *scenario)
    parts, unreliable = defaultdict(list), set()
    for start in range(0, replicates, _REPLICATES_IN_SLICE):
        data = scenario.simulate(min(_REPLICATES_IN_SLICE, replicates - start), rng)
        for name, method in methods.items():
            if (remaining := replicates_for(name, scenario.d, replicates) - start) <= 0:
                continue
            answers = method(data[:remaining], stream(seed, name, start, *scenario))
            for entry, estimates in table_entries(name, answers).items():
                parts[entry].append(scores(estimates, scenario.truth))
                if estimates.unreliable:
                    unreliable.add(entry)
    values = {
        name: {score: np.concatenate([part[score] for part in slices]) for score in slices[0]}
        for name, slices in parts.items()
    }
    return values, unreliable


def _row(scenario: Scenario, method: str, values: dict[str, np.ndarray], unreliable: bool) -> Row:
    row = scenario._asdict() | {
        "method": method,
        "replicates": values["frobenius"].size,
        "unreliable": unreliable,
    }
    comparisons = (f"{loss}_{kind}" for loss in LOSSES for kind in ("ratio", "gap"))
    for name in (*LOSSES, *comparisons, "mean_11", "coverage_11", "coverage_12"):
        row |= {name: None, f"{name}_se": None}
    for name, own in values.items():
        row |= (share_and_error if own.dtype == bool else mean_and_error)(name, own)
    return row
