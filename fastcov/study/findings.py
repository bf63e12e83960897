"""Answers to the study's four questions. Every number and every winner comes from the run's own results."""

import math

from .design import (
    CLASSROOM,
    HIGHER_D,
    LEVEL,
    MONTE_CARLO_DRAWS,
    SAMPLE_SIZES,
    Results,
    Row,
    Scenario,
    select,
)
from .methods import INDEPENDENCE_JEFFREYS, JEFFREYS, LEDOIT_WOLF, MLE
from .risk import LOSSES, lowest_risk
from .tables import with_error

# A gap in risk of fewer standard errors than this is called a tie.
TIE = 2
_NAMED_TIES = 3


def _each_n(values: list[float], form: str) -> str:
    return ", ".join(format(value, form) for value in values)


_AT_EACH_N = f"At n = {', '.join(map(str, SAMPLE_SIZES))}"


def non_informative(results: Results) -> list[str]:
    """How the two Jeffreys priors differ from maximum likelihood."""
    lines = []
    for method in JEFFREYS, INDEPENDENCE_JEFFREYS:
        estimates, mles = (select(results["estimates"], method=name) for name in (method, MLE))
        risks, mle_risks = (
            select(results["risk"], family="classroom", method=name) for name in (method, MLE)
        )
        sizes = [own["estimate"][0] / mle["estimate"][0] for own, mle in zip(estimates, mles, strict=True)]
        costs = [own["stein"] / mle["stein"] for own, mle in zip(risks, mle_risks, strict=True)]
        lines.append(
            f"{method}. {_AT_EACH_N}, the posterior mean is {_each_n(sizes, '.3f')} times the MLE and has "
            f"{_each_n(costs, '.3f')} times its Stein risk. The 95% interval covers Sigma11 in "
            f"{_each_n([row['coverage_11'] for row in risks], '.1%')} of data sets."
        )
    return lines


def two_priors(results: Results) -> list[str]:
    """Priors (a) and (b), as models and as proposals."""
    a, b = (select(results["priors"], prior=name) for name in "ab")
    ess = [ours["ess_fraction"] / theirs["ess_fraction"] for ours, theirs in zip(a, b, strict=True)]
    evidence = [
        math.exp(ours["log_evidence"] - theirs["log_evidence"]) for ours, theirs in zip(a, b, strict=True)
    ]
    draws = max(MONTE_CARLO_DRAWS)
    lines = [
        f"Prior (a) has {a[0]['density_at_truth'] / b[0]['density_at_truth']:.2f} times the density of (b) "
        f"at the truth, although the truth is the mean of (b). {_AT_EACH_N}, (a) has "
        f"{_each_n(evidence, '.2f')} times the evidence of (b) and {_each_n(ess, '.2f')} times its limiting "
        "ESS, on the typical data."
    ]
    for name, rows in ("a", a), ("b", b):
        errors = [row["rmse"] for row in select(results["monte_carlo_error"], prior=name, m=draws)]
        risks = select(results["risk"], family="classroom", method=f"Conjugate ({name})")
        lines.append(
            f"Under ({name}), the exact estimate of Sigma11 has bias "
            f"{_each_n([row['bias_11'] for row in rows], 'z.3f')}, the Stein risk is "
            f"{_each_n([row['stein'] for row in risks], '.3g')}, and {draws:,} draws have a Monte Carlo "
            f"error of {_each_n(errors, '.2%')}."
        )
    return lines


def best_at_two_columns(results: Results) -> list[str]:
    """The lowest risks at each n."""
    return [f"n = {n}. {_winners(results, scenario)}" for n, scenario in CLASSROOM.items()]


def best_at_higher_d(results: Results) -> list[str]:
    """The lowest risks and the most accurate intervals for each truth and d."""
    lines = []
    for scenario in HIGHER_D:
        rows = select(results["risk"], **scenario._asdict())
        honest = min((row for row in rows if row["coverage_11"] is not None), key=_miscalibration)
        lines.append(
            f"{scenario.family.capitalize()} columns, d = {scenario.d}. {_winners(results, scenario)} "
            f"{LEDOIT_WOLF} has "
            f"{1 / lowest_risk(rows, 'stein')['stein_ratio']:.2f} times the "
            f"lowest Stein risk. Coverage nearest to 95%: {honest['method']}, {honest['coverage_11']:.1%} "
            f"and {honest['coverage_12']:.1%} of {honest['replicates']:,} data sets."
        )
    return lines


def _miscalibration(row: Row) -> float:
    return max(abs(row[key] - LEVEL) for key in ("coverage_11", "coverage_12"))


def _winners(results: Results, scenario: Scenario) -> str:
    rows, sentences = select(results["risk"], **scenario._asdict()), []
    for loss in LOSSES:
        best = lowest_risk(rows, loss)
        ties = [
            row["method"]
            for row in rows
            if row is not best and row[loss] is not None and row[f"{loss}_gap"] <= TIE * row[f"{loss}_gap_se"]
        ]
        rivals = "; ".join(ties) if len(ties) <= _NAMED_TIES else f"{len(ties)} others"
        sentences.append(
            f"Lowest {loss.capitalize()} risk: {best['method']}, {with_error(best[loss], best[f'{loss}_se'])}"
            + (f", tied with {rivals}." if ties else ".")
        )
    return " ".join(sentences)
