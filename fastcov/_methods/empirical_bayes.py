"""Empirical Bayes: an inverse-Wishart prior whose strength is chosen by the marginal likelihood."""

import functools
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._data.scatter import Data, as_scatter
from .._kernels.weights.evidence import best_weight_kernel
from .._likelihoods.degeneracy import (
    collinear_error,
    deficiencies,
    refuse_constant_columns,
    require_full_rank,
    require_rows,
)
from .._likelihoods.gaussian import Likelihood, likelihood_of
from .._linalg import diagonal, diagonal_matrix, log_det, outer, per_matrix, standardise
from .._models.conjugate import InverseWishartPrior, log_evidence
from .._runtime.threads import run_in_batches, thread_count
from ..distributions import InverseWishart
from ..distributions.base import unchecked
from ..posterior.empirical import EmpiricalBayesPosterior, FittedPrior

_TARGETS = ("diagonal", "identity", "constant_correlation", "sample")


def empirical_bayes(
    data: Data,
    *,
    target: Literal["diagonal", "identity", "constant_correlation", "sample"] | ArrayLike = "diagonal",
    df: float | None = None,
    assume_centered: bool = False,
) -> EmpiricalBayesPosterior:
    """Shrink the sample covariance toward a target, by as much as the marginal likelihood favours.

    Parameters
    ----------
    target : str or array_like of shape (d, d)
        The prior mean. "diagonal" has the sample variances, "identity" their average in every column, and
        "constant_correlation" the sample variances and the average sample correlation. "sample" is the
        classroom prior InverseWishart(df, df S / n), whose optimum is always at the boundary.
    df : float, optional
        Fix the prior's degrees of freedom: above d + 1, or above d - 1 for "sample".
    data, assume_centered
        See `fastcov`.

    Returns
    -------
    EmpiricalBayesPosterior
        Its `mean` is the estimate. Its intervals and draws, which are made only when asked for, carry the
        uncertainty of the strength and of the target.

    Raises
    ------
    ValueError
        If cells are missing, or constant or collinear columns leave the evidence with no maximum.
    """
    likelihood = likelihood_of(as_scatter(data, assume_centered))
    name = target if isinstance(target, str) else "given"
    matrix = _target_matrix(likelihood, target)
    factor = checks.upper_cholesky(matrix, f"the {name} target")
    whitener = np.linalg.inv(factor)
    whitened = whitener.mT @ likelihood.scatter @ whitener
    d, n = likelihood.dim, likelihood.n
    # The prior is InverseWishart(weight + gap, weight * matrix).
    gap = 0 if name == "sample" else d + 1
    if df is not None:
        bound = (d - 1, "d - 1 = ") if name == "sample" else (d + 1, "d + 1 = ")
        weight = np.full(n.shape, checks.number_above(df, "df", *bound) - gap)
    else:
        weight = np.full(n.shape, np.inf) if name == "sample" else _best_weight(likelihood, whitened)
    is_point = np.isinf(weight)
    finite = np.where(is_point, d + 4.0, weight)
    prior = unchecked(InverseWishart, finite + gap, per_matrix(finite) * matrix)
    at_target = -(n * (d * np.log(2 * np.pi) + log_det(factor)) + diagonal(whitened).sum(-1)) / 2
    return EmpiricalBayesPosterior(
        likelihood,
        FittedPrior(name, matrix, weight, weight + gap, df is not None),
        InverseWishartPrior(prior).posterior(likelihood),
        functools.partial(_log_evidence, likelihood, prior, is_point, at_target),
    )


def _log_evidence(
    likelihood: Likelihood, prior: InverseWishart, is_point: np.ndarray, limit: np.ndarray
) -> np.ndarray:
    return np.where(is_point, limit, log_evidence(likelihood, prior))


def _target_matrix(likelihood: Likelihood, target: str | ArrayLike) -> np.ndarray:
    d = likelihood.dim
    require_rows(likelihood, 0, "empirical_bayes", "use conjugate(data, InverseWishart(df, scale))")
    if not isinstance(target, str):
        checks.refuse_other_order(checks.labels_of(target), likelihood.observed.names, "target")
        matrix = checks.symmetric_matrices(target, "target")
        if matrix.shape not in ((d, d), likelihood.scatter.shape):
            raise ValueError(f"target must have shape ({d}, {d}) to match the data, not {matrix.shape}")
        return np.broadcast_to(matrix, likelihood.scatter.shape)
    if target not in _TARGETS:
        raise ValueError(
            f"target must be a matrix or one of {', '.join(map(repr, _TARGETS))}, not {target!r}"
        )
    sample = likelihood.scatter / per_matrix(likelihood.n)
    method = f"empirical_bayes with the {target} target"
    if target == "sample":
        require_full_rank(likelihood, method)
        return sample
    if target == "identity" and diagonal(sample).any(-1).all():
        return per_matrix(diagonal(sample).mean(-1)) * np.eye(d)
    refuse_constant_columns(likelihood, method)
    if target == "diagonal" or d == 1:
        return diagonal_matrix(diagonal(sample))
    roots, correlation = standardise(sample)
    average = (correlation.sum((-2, -1)) - d) / (d * (d - 1))
    if (is_singular := np.minimum(1 - average, 1 + (d - 1) * average) < 1e-12).any():
        raise collinear_error(likelihood, checks.first_index(is_singular), np.arange(d), "so is the target")
    return np.where(np.eye(d, dtype=bool), sample, per_matrix(average) * outer(roots))


def _best_weight(likelihood: Likelihood, whitened: np.ndarray) -> np.ndarray:
    d, eigenvalues = likelihood.dim, np.linalg.eigvalsh(whitened).clip(0)
    for item, nullity, columns, _ in deficiencies(likelihood):
        # Near zero the evidence goes as the weight to the power ((n + d + 1) rank - n d) / 2.
        if (likelihood.n[item] + d + 1) * (d - nullity) <= likelihood.n[item] * d:
            refuse_constant_columns(likelihood, "empirical_bayes without a given df")
            raise collinear_error(likelihood, item, columns, "the evidence has no maximum unless df is given")
        eigenvalues[item][:nullity] = 0
    weight = np.empty(likelihood.n.shape)
    arguments = likelihood.n.flatten(), eigenvalues.reshape(-1, d), weight.reshape(-1)
    run_in_batches(best_weight_kernel, range(weight.size), arguments, thread_count(None), 4000 * d)
    return weight
