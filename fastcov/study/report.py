"""The text of the report, for a Markdown file and for the terminal."""

import textwrap
from typing import NamedTuple

from . import findings, tables
from .design import (
    CLASSROOM,
    HALF_T_SCALE,
    HIGHER_D,
    NEIGHBOUR_CORRELATIONS,
    ROWS_AT_HIGHER_D,
    SAMPLE_SIZES,
    SWEEPS,
    Results,
    Scenario,
)
from .examples import LONG_RUN_SWEEPS
from .misprints import HALF_T_DF
from .monte_carlo import COLLAPSE_DRAWS

_WIDTH = 110


class Section(NamedTuple):
    """A heading and what stands under it, in this order. `figure` is the stem of an image file."""

    heading: str
    text: str = ""
    points: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    figure: str = ""


def markdown(parts: list[Section]) -> str:
    """The report with its figures."""
    return "\n".join(
        _text(part) + (f"\n![{part.heading.lstrip('# ')}]({part.figure}.png)\n" if part.figure else "")
        for part in parts
    )


def terminal_text(parts: list[Section]) -> str:
    """The report without its figures."""
    return "\n".join(map(_text, parts))


def _text(part: Section) -> str:
    points = "\n".join(
        textwrap.fill(f"- {point}", _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        for point in part.points
    )
    blocks = part.heading, textwrap.fill(part.text, _WIDTH, break_on_hyphens=False), points, *part.tables
    return "\n\n".join(filter(None, blocks)) + "\n"


def sections(results: Results, seed: int, replicates: int) -> list[Section]:
    """The whole report. Its fixed text describes the design; what was found comes from `results`."""
    introduction = Section(
        "# Six ways to estimate a covariance matrix",
        f"Made by `python -m fastcov study --seed {seed} --replicates {replicates}`. The numbers are also in "
        "results.json.",
        (
            "Rows are normal with a known zero mean. Unless stated, d = 2 and the truth is Sigma = diag(1, "
            "2). S is the scatter matrix, and the typical data are those with S = n Sigma exactly.",
            "Prior (a) is the inverse Wishart IW(5, diag(4, 5)), and (b) is IW(5, diag(2, 4)). Gibbs uses "
            "Huang and Wand's prior, with half-t(nu, A) standard deviations; HuangWand(), the default of "
            "`gibbs`, has nu = 2 and the sample standard deviation as A. EB is empirical Bayes with the "
            "named target. Ledoit-Wolf (LW) is scikit-learn's.",
            "FactorShrinkage, the default prior of `fit`, learns factors and links to shrink to. Its Stein "
            "estimate is the inverse of the posterior mean of the precision, which minimises the posterior "
            "Stein loss. It comes from the same posterior, so its intervals are not repeated.",
            "Other Bayesian estimates are posterior means, except the MAP. A matrix is listed as Sigma11, "
            "Sigma12, Sigma22. Brackets hold standard errors.",
            f'A "{tables.UNRELIABLE}" marks a run that failed its diagnostics or, among replicates, that at '
            "least one did. Such runs are kept.",
        ),
    )
    return [
        introduction,
        *_one_data_set(results),
        *_risks(results, replicates),
        *_asides(results),
        *_answers(results),
    ]


def _one_data_set(results: Results) -> list[Section]:
    return [
        Section(
            "## One data set for each n",
            "Each data set starts with the rows of the smaller ones. The MLE, the MAP and Ledoit-Wolf have "
            "no interval. The best nu for the sample target is always infinite, so its estimate is the MLE.",
            tables=tuple(tables.estimates(results, n) for n in SAMPLE_SIZES),
            figure="ellipses",
        ),
        Section(
            "## Monte Carlo from the prior",
            "Each row is a new run that weights m draws of the prior by their likelihood, on the data sets "
            "above. The exact answer is the conjugate posterior mean, and the error is the relative "
            "distance from it in Frobenius norm. ESS is the effective sample size.",
            tables=(tables.monte_carlo(results),),
            figure="weights",
        ),
        Section(
            "### Error over repeated runs",
            "On the typical data. RMSE is the root-mean-square error relative to the exact answer. The "
            "second table is in closed form.",
            tables=(tables.monte_carlo_error(results), tables.priors(results)),
            figure="monte-carlo-error",
        ),
        Section(
            "### The collapse of the effective sample size",
            f"ESS / m on the typical data, from m = {COLLAPSE_DRAWS:,} draws. The truth is diagonal with "
            "variances from 1 to 2, and the prior is IW(d + 3, D), with D diagonal from 4 to 5. A measured "
            "ESS is at least 1, so it overstates a limit below 1 / m. The adaptive proposal is the default "
            "of `importance`; under a conjugate prior, as here, it starts from the exact posterior.",
            tables=(tables.ess_collapse(results),),
            figure="ess-collapse",
        ),
        Section(
            f"## Gibbs after {SWEEPS} sweeps",
            f"One chain after its warm-up, with A = {HALF_T_SCALE}, beside a run of {LONG_RUN_SWEEPS:,} "
            "sweeps. The estimate averages the conditional mean of Sigma and not its draws, and MCSE is "
            "its largest Monte Carlo standard error. ESS and R-hat are the worst among the entries of the "
            "draws.",
            tables=(tables.gibbs(results),),
            figure="gibbs-traces",
        ),
    ]


def _risks(results: Results, replicates: int) -> list[Section]:
    def risk_tables(scenarios: list[Scenario]) -> tuple[str, ...]:
        return tuple(tables.risk(results, *scenario) for scenario in scenarios)

    return [
        Section(
            "## Risk and coverage at d = 2",
            f"All methods share {replicates:,} data sets, but the slowest are run on the first ones only, as "
            "the second column says. Compare those by the ratio to Ledoit-Wolf's risk, which is taken on "
            "the same data sets. For an estimate E, the Stein "
            "loss is `tr(E Sigma^-1) - log|E Sigma^-1| - d` and the Frobenius loss is the sum of its "
            "squared errors. Coverage is the percentage of data sets whose 95% interval holds the truth. "
            "For empirical Bayes those come from 199 draws and, from d = 10, from the first data sets only.",
            tables=risk_tables(list(CLASSROOM.values())),
        ),
        Section(
            "## Risk and coverage at higher d",
            f"There are n = {ROWS_AT_HIGHER_D} rows. The variances run evenly from 1 to 2, so Sigma11 is "
            "the smallest, and columns i and j have correlation `rho^|i - j|`. With n < d the MLE is "
            "singular, so its Stein loss is infinite, and the Jeffreys priors have no posterior. Monte "
            "Carlo from the prior is left out: see the collapse of its ESS.",
            figure="risk",
        ),
        *(
            Section(
                f"### {family.capitalize()} columns, rho = {rho:g}",
                tables=risk_tables([scenario for scenario in HIGHER_D if scenario.family == family]),
            )
            for family, rho in NEIGHBOUR_CORRELATIONS.items()
        ),
    ]


def _asides(results: Results) -> list[Section]:
    return [
        Section(
            "## Two misprints",
            "The exercise that these methods come from circulates with two errors. The first puts n for d "
            "in the shape of the inverse gamma that Gibbs draws `a_k` from. These are the estimates of "
            f"Sigma11 on the typical data, with nu = {HALF_T_DF}; the truth is 1.",
            tables=(tables.misprinted_shape(results),),
        ),
        Section(
            "### The sign of the evidence",
            "The second has empirical Bayes, with the sample target, maximise minus the log evidence over "
            "nu > 1.",
            tables=(tables.misprinted_objective(results),),
        ),
        Section(
            "## One parameter",
            "The probability of success, after one success in five trials.",
            tables=(tables.one_parameter(results),),
            figure="one-parameter",
        ),
    ]


def _answers(results: Results) -> list[Section]:
    questions = [
        (
            "How do non-informative priors change the inference?",
            "They add intervals to the MLE and inflate it: by n / (n - d) under Jeffreys, and by n / (n - d "
            "- 1) under independence Jeffreys. That matters only while n is a small multiple of d.",
            findings.non_informative,
        ),
        (
            "Which of priors (a) and (b) does better, and why?",
            "Prior (b) has the truth as its mean, so its estimate is unbiased. But with five degrees of "
            "freedom it is so skewed that most of it lies well below its mean. It is the density at the "
            "truth that decides the evidence, and how many prior draws land where the likelihood is. A "
            "prior's effect on the exact estimate fades as n grows; its effect on sampling from it does not.",
            findings.two_priors,
        ),
        (
            "Which method is best at d = 2?",
            "Monte Carlo only approximates the conjugate posterior of the same prior. A half-t scale of "
            f"{HALF_T_SCALE} is far below the true standard deviations, which a smaller nu forgives more. "
            "The diagonal target gains because this truth is diagonal.",
            findings.best_at_two_columns,
        ),
        (
            "Which method is best at higher d?",
            "The identity target and Ledoit-Wolf gain from variances that are nearly equal. The mean of "
            "IW(d + 2, I) equals the true Sigma11, and a fixed prior has no such luck in other units.",
            findings.best_at_higher_d,
        ),
    ]
    return [
        Section(
            "## The four questions",
            "Risks are ranked by their ratio to Ledoit-Wolf's. Two are tied if their difference, on the "
            f"data sets that both saw, is within {findings.TIE} standard errors. A "
            "winner is the winner for these truths only: a prior or a target gains by lying near the truth.",
        ),
        *(Section(f"### {question}", why, tuple(answer(results))) for question, why, answer in questions),
    ]
