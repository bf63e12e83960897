"""One posterior less another, which is independent of it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import _checks as checks
from .._runtime.seeds import generator
from .._samplers.draws import Draws
from . import estimates
from .base import Posterior, quantity_and_draws, tail_probabilities
from .quantities import AnyOf, Quantity
from .streamed import StreamedPosterior, running_tails
from .summary import Summary

_PAIRING_SEED = 0x5EED  # so that a difference gives the same answers every time


class Difference:
    """What `difference` returns. `of` is as for a `Posterior`, and a function is applied to each matrix."""

    def __init__(self, a: Posterior, b: Posterior) -> None:
        self._a, self._b = a, b
        self._are_wide = isinstance(a, StreamedPosterior), isinstance(b, StreamedPosterior)

    def mean(self, of: AnyOf = "covariance") -> Any:
        """The posterior mean of the difference in each entry."""
        return self._a.mean(of) - self._b.mean(of)

    def std(self, of: AnyOf = "covariance") -> Any:
        """Its posterior standard deviation."""
        return checks.plain(np.hypot(self._a.std(of), self._b.std(of)))

    def interval(self, level: float = 0.95, of: AnyOf = "covariance") -> tuple[Any, Any]:
        """The ends (low, high) of its equal-tailed credible interval."""
        ends, assemble = self._ends(level, of)
        low, high = assemble(ends, self._a.dim, 0.0)
        return checks.plain(low), checks.plain(high)

    def summary(self, level: float = 0.95, of: AnyOf | Sequence[AnyOf] = ("sd", "correlation")) -> Summary:
        """A `Summary` of the differences, with a count of the intervals that exclude zero.

        Parameters
        ----------
        of : str, function, or a sequence of them
            The quantities to show.
        """
        quantities: Any = of if isinstance(of, list | tuple) else [of]
        if any(self._are_wide) and not all(callable(each) or each == "sd" for each in quantities):
            raise ValueError(
                "a difference of wide tables has too many entries to list; use mean and interval"
            )
        first, second = self._a.summary(level, of), self._b.summary(level, of)
        sections = []
        for quantity, a, b in zip(quantities, first.sections, second.sections, strict=True):
            mean, std = (a.values - b.values)[..., 0], np.hypot(a.values, b.values)[..., 1]
            sections.append(a._replace(values=np.stack([mean, std, *self._ends(level, quantity)[0]], -1)))
        count = sum(math.prod(section.values.shape[:-1]) for section in sections)
        clear = sum(((each.values[..., 2] > 0) | (each.values[..., 3] < 0)).sum() for each in sections)
        tally = (
            f"{clear:,} of {count:,} intervals exclude zero; about {count * (1 - level):,.1f} may by chance."
        )
        parts = ("a", first), ("b", second)
        return Summary(
            "The difference a - b",
            first.names if _has_names(self._a) else second.names,
            level,
            sections,
            {},
            [f"In {name}: {problem}" for name, part in parts for problem in part.problems],
            [f"{name}: {part.title}" for name, part in parts]
            + [tally] * (count > 1)
            + [f"In {name}: {note}" for name, part in parts for note in part.notes],
        )

    def __repr__(self) -> str:
        return f"<Difference: {self._a!r} less {self._b!r}>"

    def _ends(self, level: float, of: AnyOf) -> tuple[np.ndarray, Any]:
        """Of the distinct entries, and what assembles them.

        Fits with one seed have draws that move together, so the draws are paired at random.
        """
        probabilities, rng = tail_probabilities(level), generator(_PAIRING_SEED)
        quantity, first = quantity_and_draws(self._a, of, probabilities)
        other, second = quantity_and_draws(self._b, of, probabilities)
        if quantity.shape != other.shape:
            raise ValueError(f"func must always return one shape, not {quantity.shape} and {other.shape}")
        count, d = max(first.count, second.count), self._a.dim
        if all(self._are_wide) and not callable(of):
            return _streamed_ends(quantity, d, first, second, probabilities[0]), quantity.assemble
        picks = [rng.permutation(_evenly(draws, count)) for draws in (first, second)]
        units = [np.ones((*each.batch_shape, d)) for each in (self._a, self._b)]
        ends = []
        for indices in estimates.passes(quantity, d, 4 * count * max(map(np.size, units)) // d):
            a = estimates.entry_values(first, quantity, units[0], indices).take(picks[0], -1)
            b = estimates.entry_values(second, other, units[1], indices).take(picks[1], -1)
            ends.append(estimates.quantiles(probabilities, a - b, None))
        return np.concatenate(ends, -1), quantity.assemble


def difference(a: Posterior, b: Posterior) -> Difference:
    """Compare two groups: the posterior of any quantity of `a` less the same quantity of `b`.

    It is right whatever seeds the fits had, which subtracting their draws is not.

    Parameters
    ----------
    a, b : Posterior
        Of any kinds, fitted to separate rows of the same columns. Either may be a batch.
    """
    for name, each in ("a", a), ("b", b):
        if not isinstance(each, Posterior):
            raise TypeError(f"{name} must be a posterior, as fit returns, not {type(each).__name__}")
    if a.dim != b.dim:
        raise ValueError(f"a and b must have the same columns, but a has {a.dim} and b has {b.dim}")
    if _has_names(a) and _has_names(b):
        checks.refuse_other_order(b.names, a.names, "b", "the columns of a")
    if a.batch_shape and b.batch_shape and a.batch_shape != b.batch_shape:
        raise ValueError(f"a is a batch of {a.batch_shape[0]} data sets, but b is one of {b.batch_shape[0]}")
    return Difference(a, b)


def _streamed_ends(quantity: Quantity, d: int, first: Draws, second: Draws, probability: float) -> np.ndarray:
    """Each draw is made once, and meets one from the other end of the other's run."""
    count, indices = min(first.count, second.count), quantity.distinct(d)

    def differences(part: slice) -> Iterator[np.ndarray]:
        entries = tuple(each[part] for each in indices)
        for picks in np.arange(count).reshape(-1, 2):  # a wide posterior makes them in pairs
            a, b = first.take(picks), second.take(count - 1 - picks)
            yield from (quantity.of_covariance(a) - quantity.of_covariance(b))[:, *entries]

    return running_tails(differences, len(indices[0]), count, probability)


def _has_names(posterior: Posterior) -> bool:
    return posterior.names != [f"x{column}" for column in range(posterior.dim)]


def _evenly(draws: Draws, count: int) -> np.ndarray:
    """So many indices, each as often as its weight asks."""
    places = (np.arange(count) + 0.5) / count
    if draws.weights is None:
        return (places * draws.count).astype(np.intp)
    totals = draws.weights.cumsum()
    return totals.searchsorted(places * totals[-1])
