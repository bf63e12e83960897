"""The binomial likelihood, accurate for any number of trials."""

import numpy as np
from scipy.special import gammaln, xlogy

STIRLING_FROM = 100


def log_likelihood(successes: float, failures: float, p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """``log[C(successes + failures, successes) p^successes q^failures]``, where ``q = 1 - p``.

    It is expanded about the maximum, because the plain sum loses a digit for every tenfold increase in
    trials. `q` is an argument because it holds more digits than ``1 - p`` when `p` is near 1.
    """
    trials = successes + failures
    if successes > failures:
        return log_likelihood(failures, successes, q, p)
    if trials == 0:
        return np.zeros_like(p)
    total = _stirling_rest(trials) - _stirling_rest(failures) - _stirling_rest(successes) + np.zeros_like(p)
    excess = p - successes / trials
    for events, probability, change in ((successes, p, excess), (failures, q, -excess)):
        if events > 0:
            share = events / trials
            with np.errstate(all="ignore"):
                near = np.abs(change) < share / 2
                total = total + events * np.where(near, np.log1p(change / share), np.log(probability / share))
    return total


def log_beta_evidence(successes: float, failures: float, a: float, b: float) -> float:
    """Log evidence under Beta(a, b), as likelihood x prior / posterior at the posterior mean."""
    total = a + b + successes + failures
    p, q = np.array((a + successes) / total), np.array((b + failures) / total)

    def log_beta_times_pq(a: float, b: float) -> np.ndarray:
        return log_likelihood(a, b, p, q) + np.log(a) + np.log(b) - np.log(a + b)

    ratio = log_beta_times_pq(a, b) - log_beta_times_pq(a + successes, b + failures)
    return float(log_likelihood(successes, failures, p, q) + ratio)


def _stirling_rest(x: float) -> float:
    """``log(x!) - (x log x - x)``."""
    if x < STIRLING_FROM:
        return gammaln(x + 1) - xlogy(x, x) + x
    return np.log(2 * np.pi * x) / 2 + np.polyval([1 / 1260, -1 / 360, 1 / 12], x**-2.0) / x
