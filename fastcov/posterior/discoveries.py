"""False discovery rates for many tests, with more of the allowance spent where true effects are likely.

Each test counts as two, one for each sign. A logistic model learns from all the other tests how likely each
is to be true, given its sign and a *hint* that is independent of its score if it is null. Those chances weigh
the p-values in Benjamini and Hochberg's procedure.
"""

import numpy as np
import scipy

_EFFECTS = np.array([2.5, 4.0, 6.0])  # the means of true effects' scores
_PRIOR_MEANS = np.array([-2.5, 0, 0, 0])  # of the log odds: level, sign, hint's size, hint's agreement
_PRIOR_PRECISIONS = np.array([0.5, 1, 1, 1])
_EVEN_SHARE = 0.2  # of the allowance, that is spread evenly whatever the model says
_MARGIN = 1.15  # on the weight that falls on null tests, since that is only an estimate
_ROUNDS = 30


def q_values(scores: np.ndarray, hints: np.ndarray) -> np.ndarray:
    """The least false discovery rate at which each is listed. Both are standard normal without an effect."""
    if not scores.size:
        return scores
    chances = _chances(scores, hints)
    weights = (1 - _EVEN_SHARE) * chances / chances.mean() + _EVEN_SHARE
    of_nulls = min(_MARGIN * (weights * (1 - chances.sum(0))).sum(), weights.sum())
    tails = scipy.special.ndtr(-np.abs(scores))
    ratios = tails / np.where(scores > 0, *weights)
    order = ratios.argsort()
    rates = of_nulls * ratios[order] / np.arange(1, scores.size + 1)
    # Many sure effects would otherwise carry along one that fails its own two-sided test.
    return np.minimum.accumulate(rates[::-1])[::-1][order.argsort()].clip(2 * tails, 1)


def _chances(scores: np.ndarray, hints: np.ndarray) -> np.ndarray:
    """Of a positive and of a negative effect, (2, test), each from a fit without that test."""
    signs, hints = np.array([[1.0], [-1.0]]), np.arcsinh(hints)
    sizes = np.abs(hints) - np.abs(hints).mean()
    features = np.stack(np.broadcast_arrays(1.0, signs, sizes, signs * hints), -1)
    signed = (signs * scores.clip(-8, 8))[..., None]
    log_ratios = np.log(np.exp(_EFFECTS * (signed - _EFFECTS / 2)).mean(-1))

    def moments(log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each test's expected features, and the sum of their covariances."""
        weighted = _probabilities(log_odds)[..., None] * features
        means = weighted.sum(0)
        return means, np.tensordot(weighted, features, ((0, 1), (0, 1))) - means.T @ means

    coefficients = _PRIOR_MEANS
    for _ in range(_ROUNDS):  # EM, with one Newton step for each M
        log_odds = features @ coefficients
        before, information = moments(log_odds)
        after, missing = moments(log_odds + log_ratios)
        slope = (after - before).sum(0) - _PRIOR_PRECISIONS * (coefficients - _PRIOR_MEANS)
        step = np.linalg.solve(information + np.diag(_PRIOR_PRECISIONS), slope)
        coefficients = coefficients + step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-3:
            break
    values, axes = np.linalg.eigh(information - missing)
    observed = axes * values.clip(0) @ axes.T + np.diag(_PRIOR_PRECISIONS)
    without = coefficients - np.linalg.solve(observed, (after - before).T).T
    return _probabilities((features * without).sum(-1))


def _probabilities(log_odds: np.ndarray) -> np.ndarray:
    odds = np.exp(log_odds.clip(-100, 100))
    return odds / (1 + odds.sum(0))
