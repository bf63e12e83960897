"""The options that choose a prior and a method, and the posterior that they give."""

import argparse
from typing import Any

import numpy as np
import scipy

import fastcov as fc

from .._likelihoods.gaussian import Statistics
from .._methods.fit import LIKELIHOODS, likelihood_name
from . import values
from .output import UsageError, say
from .reading import Data

_PARAMETERS_OF_PRIOR = {
    "factor-shrinkage": {"factors"},
    "huang-wand": {"prior_df", "prior_scale"},
    "lkj": {"eta", "prior_scale"},
    "inverse-wishart": {"prior_df", "prior_scale"},
    "independence-jeffreys": set(),
    "jeffreys": set(),
}
_CONJUGATE = ["independence-jeffreys", "jeffreys", "inverse-wishart"]
_PRIORS_OF_METHOD = {  # the first is the default
    "auto": list(_PARAMETERS_OF_PRIOR),
    "mle": [],
    "conjugate": _CONJUGATE,
    "importance": ["huang-wand", "lkj", *_CONJUGATE],
    "gibbs": ["huang-wand"],
    "empirical-bayes": [],
}
_PARAMETERS_OF_METHOD = {
    "auto": {"likelihood", "ordered"},
    "importance": {"draws"},
    "gibbs": {"draws"},
    "empirical-bayes": {"target", "prior_df"},
}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument
    add("--method", choices=_PRIORS_OF_METHOD, default="auto", metavar="NAME", help="%(choices)s")
    add(
        "--prior",
        choices=_PARAMETERS_OF_PRIOR,
        metavar="NAME",
        help="%(choices)s (default: the first; independence-jeffreys for conjugate, and huang-wand for "
        "importance and gibbs)",
    )
    add(
        "--likelihood",
        choices=LIKELIHOODS,
        metavar="NAME",
        help="%(choices)s (default: robust, or gaussian if a --prior is named)",
    )
    add(
        "--ordered",
        action=argparse.BooleanOptionalAction,
        help="whether the rows follow each other in time (default: judged from the data)",
    )
    add("--prior-df", type=float, metavar="DF", help="of huang-wand, inverse-wishart or empirical-bayes")
    add(
        "--prior-scale",
        type=values.numbers,
        metavar="S",
        help="one number or one for each column: the scale of the standard deviations for huang-wand and "
        "lkj, and the diagonal for inverse-wishart, which also takes a matrix such as '4,1.5;1.5,2'",
    )
    add("--eta", type=float, help="of lkj (default: 1)")
    add("--factors", type=values.count, metavar="N", help="the most for factor-shrinkage (default: 8)")
    add(
        "--target",
        choices=["diagonal", "identity", "constant_correlation", "sample"],
        metavar="NAME",
        help="of empirical-bayes: %(choices)s",
    )
    add("--draws", type=values.count, metavar="N", help="for importance, or for each chain of gibbs")
    add("--assume-centered", action="store_true", help="take the mean to be zero")
    add("--seed", type=values.count, metavar="N", help="for a repeatable result")


def check_options(arguments: argparse.Namespace) -> None:
    """Refuse, before a long read, the options that would have no effect."""
    method, prior = arguments.method, _prior_name(arguments)
    if prior not in (None, *_PRIORS_OF_METHOD[method]):
        allowed = " or ".join(_PRIORS_OF_METHOD[method])
        raise UsageError(f"--method {method} takes {f'--prior {allowed}' if allowed else 'no --prior'}")
    used = _PARAMETERS_OF_METHOD.get(method, set()) | _PARAMETERS_OF_PRIOR.get(prior or "", set())
    for name in sorted(set().union(*_PARAMETERS_OF_METHOD.values(), *_PARAMETERS_OF_PRIOR.values()) - used):
        if getattr(arguments, name) is not None:
            model = f"--method {method}" + (f" with --prior {prior}" if prior else "")
            raise UsageError(f"--{name.replace('_', '-')} does not apply to {model}")
    if arguments.ordered and likelihood_name(arguments.likelihood, _names_a_prior(arguments)) != "robust":
        raise UsageError("--ordered needs --likelihood robust")


def posterior(read: Data, arguments: argparse.Namespace, rng: np.random.Generator) -> fc.Posterior:
    data, method, common = read.summary, arguments.method, {"assume_centered": arguments.assume_centered}
    if method not in ("auto", "gibbs") and not isinstance(data, fc.Scatter):
        gaps = [name for name, count in zip(data.names or [], data.counts, strict=True) if count < data.n]
        raise ValueError(
            f"--method {method} needs complete rows, but cells are missing in {gaps}; use --method auto, "
            "gibbs or mle, or choose other --columns"
        )
    if method == "empirical-bayes":
        return fc.empirical_bayes(data, **_given(target=arguments.target, df=arguments.prior_df), **common)
    prior: Any = _prior(data, arguments) if method != "auto" or _names_a_prior(arguments) else None
    if method == "conjugate":
        return fc.conjugate(data, prior, **common)
    if method == "auto":
        options = {"likelihood": arguments.likelihood, "ordered": arguments.ordered}
        return fc.fit(read.rows or data, prior, rng=rng, **options, **common)
    methods: dict[str, Any] = {"importance": fc.importance, "gibbs": fc.gibbs}
    return methods[method](data, prior, rng=rng, **_given(draws=arguments.draws), **common)


def _names_a_prior(arguments: argparse.Namespace) -> bool:
    return bool(arguments.prior) or arguments.factors is not None


def _prior_name(arguments: argparse.Namespace) -> str | None:
    return arguments.prior or next(iter(_PRIORS_OF_METHOD[arguments.method]), None)


def _given(**options: Any) -> dict[str, Any]:
    """Leaves the others to the library's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def _prior(data: Statistics, arguments: argparse.Namespace) -> Any:
    df, scale, d = arguments.prior_df, arguments.prior_scale, data.dim
    match _prior_name(arguments):
        case "factor-shrinkage":
            return fc.FactorShrinkage(**_given(factors=arguments.factors))
        case "huang-wand":
            return fc.HuangWand(**_given(df=df, scale=scale))
        case "lkj":
            if scale is None:
                say("the lkj prior takes each standard deviation to be near 1; see --prior-scale")
            return fc.LKJ(sd=scipy.stats.lognorm(1, **_given(scale=scale)), **_given(eta=arguments.eta))
        case "inverse-wishart":
            if scale is None:
                say("the inverse-wishart scale is the columns' variances; see --prior-scale")
                scale = fc.mle(data, assume_centered=arguments.assume_centered).diagonal()
            return fc.InverseWishart(d + 2 if df is None else df, values.as_matrix(scale, d, "--prior-scale"))
        case "jeffreys":
            return fc.Jeffreys()
        case _:
            return fc.IndependenceJeffreys()
