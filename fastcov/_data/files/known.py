"""The columns that are known beforehand, and no measurements: covariates, weights and groups."""

import itertools
import re
from collections.abc import Callable, Iterator

import numpy as np

from ..._checks import first_index
from .. import design
from .source import Block, Options, Say
from .spelling import Spelling

_ZERO_DECIMALS = re.compile(r"^(-?\d+)[.,]0{1,2}$")  # 1 and 1.0 are one label


def design_in(
    read: Callable[[], Iterator[Block]],
    names: list[str],
    options: Options,
    row_word: str,
    spelling: Spelling,
    say: Say,
) -> design.Design:
    """`read` gives the measurements, then the covariates, then any weights."""
    d, width, labels = len(names), len(names) + len(options.covariates), dict[str, int]()
    known = [*options.covariates, options.weights, options.groups]

    def blocks() -> Iterator[design.Block]:
        for lines, values, _, texts in read():
            weights = values[:, width] if options.weights else None
            codes, is_bad = np.zeros(len(values), np.intp), np.zeros((len(values), len(known)), bool)
            is_bad[:, : values.shape[1] - d] = np.isnan(values[:, d:])
            counts = ~np.isnan(values[:, :d]).all(1) & (True if weights is None else weights != 0)
            if options.groups:
                texts = list(itertools.compress(texts, counts))
                places = {
                    text: labels.setdefault(_ZERO_DECIMALS.sub(r"\1", text.strip()), len(labels))
                    for text in dict.fromkeys(texts)
                }
                codes[counts] = list(map(places.__getitem__, texts))
                is_bad[:, -1] = codes == labels.get("", -1)
            if weights is not None:
                is_bad[:, -2] |= weights < 0
            if (is_bad := is_bad & counts[:, None]).any():
                row, at = first_index(is_bad)
                raise ValueError(
                    f"{row_word} {lines[row]} has no usable value in column {known[at]!r}; only measurements "
                    "may be missing, and no weight may be negative, so fill it in or remove the row"
                )
            if not counts.all():
                weights = np.where(counts, 1.0 if weights is None else weights, 0.0)
            yield design.Block(values[:, :width], codes, weights)
        for label in sorted(spelling.missing & set(labels)):
            say(f"took {label!r} in column {options.groups!r} as a group of its own")

    return design.Design(names, d, list(options.covariates), labels, blocks)
