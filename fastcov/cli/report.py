"""A result as JSON, and the maximum-likelihood estimate in the form of a posterior's summary."""

import dataclasses
import json
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.incomplete import Incomplete
from .._likelihoods.gaussian import Statistics
from ..posterior import Edges, Posterior, SingularPosterior, WidePosterior
from ..posterior.quantities import QUANTITIES, Of
from ..posterior.streamed import ABRIDGED
from ..posterior.summary import Section, Summary

_SMALLEST_EIGENVALUE = 1e-12  # of a correlation matrix that can be inverted


def summary_of_estimate(covariance: np.ndarray, data: Statistics, level: float, of: Sequence[str]) -> Summary:
    d, names, sections = len(covariance), data.names or [], []
    if (is_constant := covariance.diagonal() == 0).any():
        raise ValueError(f"column {names[is_constant.argmax()]!r} is constant; choose other --columns")
    is_singular = (
        np.linalg.eigvalsh(QUANTITIES["correlation"].of_covariance(covariance))[0] < _SMALLEST_EIGENVALUE
    )
    for name in of:
        entries = QUANTITIES[name].distinct(d)
        values = np.full((entries[0].size, 4), np.nan)
        if not (is_singular and name == "partial_correlation"):
            values[:, 0] = QUANTITIES[name].of_covariance(covariance)[entries]
        sections.append(Section(name, entries, values))
    notes = ["The estimate stands under mean. It has no intervals; for those use --method auto."]
    return Summary(f"Maximum likelihood; n = {data.n}, d = {d}", names, level, sections, {}, [], notes)


def summary_in_full(posterior: Posterior, level: float, of: Sequence[Of]) -> Summary:
    """With every entry, which that of a wide table lacks, and NaN for what a singular one refuses."""
    if not isinstance(posterior, WidePosterior | SingularPosterior):
        return posterior.summary(level, of)
    sections = []
    for name in of:
        entries = QUANTITIES[name].distinct(posterior.dim)
        values = np.full((entries[0].size, 4), np.nan)
        if not (isinstance(posterior, SingularPosterior) and name == "partial_correlation"):
            matrices = posterior.mean(name), *posterior.interval(level, name)
            values[:, [0, 2, 3]] = np.transpose([matrix[entries] for matrix in matrices])
        sections.append(Section(name, entries, values))
    summary = posterior.summary(level, [])
    notes = [note for note in summary.notes if note != ABRIDGED]
    return dataclasses.replace(summary, sections=sections, notes=notes)


def as_json(summary: Summary, data: Statistics, edges: Edges | None) -> str:
    result: dict[str, Any] = {"names": summary.names, "n": data.n}
    for quantity, entries, values in summary.sections:
        result[quantity] = {}
        for key, column in ("mean", 0), ("low", 2), ("high", 3):
            exists = not entries[0].size or not np.isnan(values[:, column]).all()
            fixed = 1.0 if exists else math.nan
            matrix = QUANTITIES[quantity].assemble(values[:, column], len(summary.names), fixed)
            result[quantity][key] = [list(map(_finite_or_none, row)) for row in matrix.tolist()]
    if edges is not None:
        result["edges"] = [
            {"source": edges.names[i], "target": edges.names[j], "q_value": rate}
            for (i, j), rate in zip(edges.pairs.tolist(), edges.q_values.tolist(), strict=True)
        ]
    result["diagnostics"] = {
        "method": summary.title.partition(";")[0],
        "level": summary.level,
        "n_missing": data.n_missing if isinstance(data, Incomplete) else 0,
        **{re.sub(r"\W", "_", name.lower()): _finite_or_none(x) for name, x in summary.diagnostics.items()},
        "problems": summary.problems,
        "notes": summary.notes,
    }
    return json.dumps(result, allow_nan=False)


def _finite_or_none(value: float) -> float | None:
    return np.asarray(value).item() if math.isfinite(value) else None
