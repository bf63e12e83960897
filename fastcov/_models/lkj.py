"""The LKJ prior on the correlations, with independent standard deviations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._kernels.weights.separable import Terms
from .._likelihoods.degeneracy import refuse_constant_columns, require_proper_posterior
from .._likelihoods.gaussian import Likelihood
from .._linalg import diagonal, log_multigamma, outer, standardise
from .._runtime.seeds import Seed, generator
from ..distributions import Wishart
from ..distributions.density import log_det_power
from .density import DensityPrior, SeparableDensity, log_of_terms
from .target import Tails, Target


def _half_t(df: Any, scale: Any) -> Terms:
    return Terms(bend_power=(df + 1) / 2, bend=scale**-2 / df)


# By SciPy's name, from the shape parameters and the scale.
_FAMILIES: dict[str, Callable[..., Terms]] = {
    "lognorm": lambda s, scale: Terms(power=np.log(scale) / s**2 - 1, log_square=0.5 / s**2),
    "halfnorm": lambda scale: Terms(square=0.5 / scale**2),
    "norm": lambda scale: Terms(square=0.5 / scale**2),
    "t": _half_t,
    "halfcauchy": lambda scale: _half_t(1, scale),
    "cauchy": lambda scale: _half_t(1, scale),
    "expon": lambda scale: Terms(linear=1 / scale),
    "gamma": lambda a, scale: Terms(power=a - 1, linear=1 / scale),
    "invgamma": lambda a, scale: Terms(power=-a - 1, reciprocal=scale),
}
_FOLDED = ("norm", "t", "cauchy")


class LKJ(DensityPrior):
    """Correlations with density proportional to ``|R|^(eta - 1)``, and independent standard deviations.

    Parameters
    ----------
    eta : float
        Positive. At 1 the correlation matrix is uniform; larger values favour the identity.
    sd : frozen scipy.stats distribution, optional
        Of each standard deviation, in the units of the data; ``lognorm(1)`` by default. One of `lognorm`,
        `halfnorm`, `halfcauchy`, `expon`, `gamma` and `invgamma`; or `t`, `norm` or `cauchy`, which stand for
        their positive half. `loc` must be 0. Parameters may be arrays, with one value for each column.
    """

    is_normalised = is_unimodal = True

    def __init__(self, eta: float = 1, sd: Any = None) -> None:
        self.eta = checks.number_above(eta, "eta", 0)
        self.sd = scipy.stats.lognorm(1) if sd is None else sd
        self._family = getattr(getattr(self.sd, "dist", None), "name", "")
        if self._family not in _FAMILIES:
            raise TypeError(
                "sd must be a frozen scipy.stats distribution, such as lognorm(1), from "
                f"{', '.join(_FAMILIES)}; not {self._family or repr(sd)}. For any other, use CustomPrior"
            )
        names = [*filter(None, (self.sd.dist.shapes or "").split(", ")), "loc", "scale"]
        given = {"loc": 0, "scale": 1} | dict(zip(names, self.sd.args, strict=False)) | self.sd.kwds
        if np.any(np.asarray(given["loc"]) != 0):
            raise ValueError(
                f"the loc of sd must be 0, not {given['loc']}; did you mean scale={given['loc']}?"
            )
        self._parameters = {
            name: checks.above(given[name], f"the {name} of sd", 0) for name in names if name != "loc"
        }
        self.labels = checks.shared_labels(
            {f"the {name} of sd": checks.labels_of(given[name]) for name in self._parameters}
        )
        self._forms: dict[int, SeparableDensity] = {}

    def __repr__(self) -> str:
        parameters = ", ".join(f"{name}={value.tolist()}" for name, value in self._parameters.items())
        return f"LKJ(eta={self.eta:g}, sd={self._family}({parameters}))"

    def logpdf(self, x: ArrayLike) -> Any:
        """The log density over the distinct entries of covariance matrices (..., d, d)."""
        x = checks.square_matrices(x, "x", self.labels)
        d, of_det = x.shape[-1], log_det_power(x, self.eta - 1)
        _, terms, squared_scales, constant = self._form(d)
        variances = np.divide(diagonal(x), squared_scales, order="F")  # NumPy is slow along a short axis
        if (is_outside := of_det == -np.inf).any():
            variances[is_outside] = 1.0
        with np.errstate(over="ignore"):
            return checks.plain(constant + of_det + log_of_terms(terms, variances))

    def _form(self, d: int) -> SeparableDensity:
        """In units of the scale of `sd`, where no term overflows."""
        if d in self._forms:
            return self._forms[d]
        scales, df = checks.per_column(self._parameters["scale"], "the scale of sd", d), self._wishart_df(d)
        terms = self._terms(d, scales)
        at_scales = self.sd.logpdf(scales) - (d + 2 * self.eta - 2) * np.log(scales)
        of_sds = (
            at_scales.sum()
            - log_of_terms(terms, np.ones(d))
            - (self._family not in _FOLDED) * d * math.log(2)
        )
        constant = float(of_sds + d * math.lgamma(df / 2) - log_multigamma(df, d))
        return self._forms.setdefault(d, SeparableDensity(self.eta - 1, terms, scales**2, constant))

    def rvs(self, size: int | tuple[int, ...] | None = None, *, dim: int, rng: Seed = None) -> np.ndarray:
        """Covariance matrices, of shape ``(*size, dim, dim)``."""
        self._terms(checks.count(dim, "dim", 1))
        rng = generator(rng)
        correlations = standardise(Wishart(self._wishart_df(dim), np.eye(dim)).rvs(size, rng=rng))[1]
        return correlations * outer(np.abs(self.sd.rvs(correlations.shape[:-1], random_state=rng)))

    def separable_form(self, units: np.ndarray) -> tuple[float, Terms]:
        return self.eta - 1, self._terms(len(units), units)

    def separable_density(self, units: np.ndarray) -> SeparableDensity:
        return self._form(len(units))

    def check(self, likelihood: Likelihood) -> None:
        refuse_constant_columns(likelihood, "the LKJ prior")
        require_proper_posterior(likelihood, likelihood.dim + 2 * self.eta - 1, "the LKJ prior")

    def tails(self, likelihood: Likelihood, target: Target) -> Tails:
        d, n = likelihood.dim, likelihood.fewest_rows()
        return Tails(np.asarray(n + self._tail_index(d) + d - 1), np.where(n < d, self.eta, np.inf))

    def _wishart_df(self, d: int) -> float:
        """The correlations of Wishart(df, I) have this LKJ distribution."""
        return 2 * self.eta + d - 1

    def _terms(self, d: int, units: np.ndarray | float = 1.0) -> Terms:
        """What multiplies |x|^(eta - 1), for each standard deviation in `units`."""
        values = {
            name: checks.per_column(value, f"the {name} of sd", d) for name, value in self._parameters.items()
        }
        values["scale"] = values["scale"] / units
        terms = _FAMILIES[self._family](*values.values())
        # |R| = |x| / prod sd^2, and the Jacobian from (sd, R) to x is prod 2 sd^d.
        return Terms(
            *(np.full(d, term) for term in terms._replace(power=terms.power - (d + 2 * self.eta - 2)))
        )

    def _tail_index(self, d: int) -> float:
        """The order below which the standard deviations have moments."""
        terms = self._terms(d, self._parameters["scale"])
        is_light = terms.linear + terms.square + terms.log_square > 0
        return float(
            np.where(is_light, np.inf, 2 * terms.bend_power - terms.power - (d + 2 * self.eta - 1)).min()
        )
