"""All the numbers of the study, as named lists of rows."""

import sys
import time
import warnings
from collections.abc import Callable

import fastcov as fc

from . import examples, misprints, monte_carlo
from .design import CLASSROOM, HIGHER_D, Results
from .risk import risk_rows

_REPLICATES_FOR_EACH_REPEAT = 40


class Progress:
    """Writes each step to standard error, with the seconds since the start."""

    def __init__(self) -> None:
        self._start = time.monotonic()

    def __call__(self, step: str) -> None:
        print(f"[{time.monotonic() - self._start:5.1f} s] {step}", file=sys.stderr, flush=True)


def measure(seed: int, replicates: int, progress: Callable[[str], None]) -> Results:
    """Run every experiment. A value that does not exist, or is infinite, is None."""
    scenarios, repeats = [*CLASSROOM.values(), *HIGHER_D], max(2, replicates // _REPLICATES_FOR_EACH_REPEAT)
    with warnings.catch_warnings():
        # Some runs are meant to fail. Their rows say so, and the tables mark them.
        warnings.simplefilter("ignore", fc.UnreliableRunWarning)
        progress("one data set for each n (a first run also compiles the kernels)")
        results = {
            "estimates": examples.estimate_rows(seed),
            "gibbs": examples.gibbs_rows(seed),
            "one_parameter": examples.one_parameter_rows(),
        }
        progress("Monte Carlo from the prior")
        results |= {
            "monte_carlo": monte_carlo.table_rows(seed),
            "monte_carlo_error": monte_carlo.error_rows(seed, repeats),
            "priors": monte_carlo.prior_rows(),
            "ess_collapse": monte_carlo.collapse_rows(seed),
        }
        progress("the misprinted formulas")
        results |= {
            "misprinted_shape": misprints.shape_rows(seed),
            "misprinted_objective": misprints.objective_rows(),
            "risk": [],
        }
        for number, scenario in enumerate(scenarios, 1):
            progress(
                f"risk {number} of {len(scenarios)}: {scenario.family}, d = {scenario.d}, n = {scenario.n}"
            )
            results["risk"] += risk_rows(scenario, seed, replicates)
    return results
