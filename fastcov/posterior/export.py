"""Draws in the form that ArviZ takes."""

from typing import Any

import numpy as np

from .._extras import require
from .quantities import QUANTITIES


def arviz_data(draws: np.ndarray, names: list[str]) -> Any:
    """From covariances (chain, draw, d, d), or (chain, draw, item, d, d) in a batch."""
    arviz = require("arviz", "arviz")
    batch = ["item"] * (draws.ndim - 4)
    variables = {name: QUANTITIES[name].of_covariance(draws) for name in ("covariance", "correlation", "sd")}
    dims = {
        name: batch + (["row", "column"] if QUANTITIES[name].is_matrix else ["column"]) for name in variables
    }
    labels = {"coords": {"row": names, "column": names}, "dims": dims}
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(posterior=variables, **labels)
    return arviz.from_dict({"posterior": variables}, **labels)
