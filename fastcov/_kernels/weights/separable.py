"""The weight of a prior that is a product of functions of the standard deviations."""

from typing import Any, NamedTuple

from ..base.compilation import as_written
from ..base.elementary import log, log1p
from ..base.memory import Grid, seen_as
from ..base.simd import fma, sqrt
from .rounds import Place, Round


class Terms(NamedTuple):
    """A density of s, up to a constant: s^power (1 + bend s^2)^-bend_power times exp of minus the others."""

    power: Any = 0.0
    linear: Any = 0.0
    square: Any = 0.0
    reciprocal: Any = 0.0
    bend_power: Any = 0.0
    bend: Any = 0.0
    log_square: Any = 0.0


def weigh_sds(this: Round, place: Place, out: Grid) -> None:
    as_written()
    terms, entries, diagonal = this.problem.terms, this.entries, 0
    log_weights = seen_as(this.log_weights, entries[0])
    for i in range(terms.rows):
        power, linear, square, reciprocal = terms[i, 0], terms[i, 1], terms[i, 2], terms[i, 3]
        bend_power, bend, log_square, to_units = terms[i, 4], terms[i, 5], terms[i, 6], 1 / terms[i, 7]
        for group in range(entries.rows):
            variance = entries[group, diagonal] * to_units
            log_sd = 0.5 * log(variance)
            total = fma(fma(log_sd, -log_square, power), log_sd, fma(variance, -square, log_weights[group]))
            if linear or reciprocal:
                total -= fma(variance, linear, reciprocal) / sqrt(variance)
            if bend_power:
                total -= bend_power * log1p(bend * variance)
            log_weights[group] = total
        diagonal += terms.rows - i
