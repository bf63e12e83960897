"""The study's numbers as Markdown tables, padded so that they also read well in a terminal."""

import math
from collections.abc import Callable
from typing import TypeAlias

from .design import Results, Row, select
from .methods import LEDOIT_WOLF

UNRELIABLE = "!"
Columns: TypeAlias = dict[str, Callable[[Row], object]]
_ENTRIES = ("Sigma11", "Sigma12", "Sigma22")


def _table(rows: list[Row], columns: Columns) -> str:
    cells = [[str(cell(row)) for cell in columns.values()] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(columns, *cells, strict=True)]
    lines = [list(columns), ["-" * width for width in widths], *cells]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def with_error(value: float, error: float) -> str:
    """The value and, in brackets, its standard error to two digits or at most eight decimals."""
    decimals = min(8, max(0, 1 - math.floor(math.log10(error)))) if error else 3
    return f"{value:z.{decimals}f} ({error:.{decimals}f})"


def _plain(key: str, form: str = "") -> Callable[[Row], str]:
    return lambda row: format(row[key], form)


def _marked(key: str, form: str = "", flag: str = "unreliable") -> Callable[[Row], str]:
    return lambda row: format(row[key], form) + (f" {UNRELIABLE}" if row[flag] else "")


def _measured(key: str, absent: str = "-") -> Callable[[Row], str]:
    return lambda row: absent if row[key] is None else with_error(row[key], row[f"{key}_se"])


def _percent(key: str, decimals: int = 1) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        if row[key] is None:
            return "-"
        return f"{100 * row[key]:.{decimals}f} ({100 * row[f'{key}_se']:.{decimals}f})"

    return cell


def _listed(key: str) -> Callable[[Row], str]:
    return lambda row: "-" if row[key] is None else ", ".join(f"{value:z.3f}" for value in row[key])


def _entry_columns(text: Callable[[Row, int], str]) -> Columns:
    def column(index: int) -> Callable[[Row], str]:
        return lambda row: text(row, index)

    return {name: column(index) for index, name in enumerate(_ENTRIES)}


def estimates(results: Results, n: int) -> str:
    """Every method on the one data set of n rows."""
    columns = _entry_columns(lambda row, index: f"{row['estimate'][index]:z.4f}")
    return _table(
        select(results["estimates"], n=n),
        {f"n = {n}": _marked("method"), **columns, "95% interval of Sigma11": _listed("interval_11")},
    )


def monte_carlo(results: Results) -> str:
    """The whole n x m x prior table."""
    return _table(
        results["monte_carlo"],
        {
            "n": _plain("n"),
            "prior": _plain("prior"),
            "m": _marked("m"),
            "estimate": _listed("estimate"),
            "exact": _listed("exact"),
            "ESS": _plain("ess", ".1f"),
            "error": _plain("relative_error", ".2%"),
        },
    )


def monte_carlo_error(results: Results) -> str:
    """The error over repeated runs."""
    return _table(
        results["monte_carlo_error"],
        {
            "n": _plain("n"),
            "prior": _plain("prior"),
            "m": _plain("m"),
            "RMSE of Sigma11, %": _percent("rmse", 2),
            "ESS / m": _measured("ess_fraction"),
            "failed diagnostics": lambda row: f"{row['unreliable_runs']} of {row['repeats']}",
        },
    )


def priors(results: Results) -> str:
    """The two priors in closed form."""
    return _table(
        results["priors"],
        {
            "n": _plain("n"),
            "prior": _plain("prior"),
            "density at the truth": _plain("density_at_truth", ".4f"),
            "log evidence": _plain("log_evidence", ".3f"),
            "limit of ESS / m": _plain("ess_fraction", ".3g"),
            "bias of Sigma11": _plain("bias_11", "z.4f"),
        },
    )


def ess_collapse(results: Results) -> str:
    """ESS / m against d and n."""
    return _table(
        results["ess_collapse"],
        {
            "d": _plain("d"),
            "n": _plain("n"),
            "prior, limit": _plain("limit", ".2g"),
            "prior, measured": _marked("prior", ".2g", "prior_unreliable"),
            "adaptive, measured": _marked("adaptive", ".2g", "adaptive_unreliable"),
        },
    )


def gibbs(results: Results) -> str:
    """A short chain beside a long run."""
    return _table(
        results["gibbs"],
        {
            "n": _plain("n"),
            "nu": _marked("nu"),
            "estimate": _listed("estimate"),
            "plain mean of draws": _listed("mean_of_draws"),
            "long run": _listed("long_run"),
            "MCSE": lambda row: f"{max(row['mcse']):.0e}",
            "ESS": _plain("ess", ".0f"),
            "R-hat": _plain("rhat", ".3f"),
        },
    )


def risk(results: Results, family: str, d: int, n: int) -> str:
    """Risk and coverage in one scenario."""
    return _table(
        select(results["risk"], family=family, d=d, n=n),
        {
            f"d = {d}, n = {n}": _marked("method"),
            "data sets": _plain("replicates"),
            "Stein risk": _measured("stein", "infinite"),
            "Stein / LW's": lambda row: (
                "1" if row["method"] == LEDOIT_WOLF else _measured("stein_ratio")(row)
            ),
            "Frobenius risk": _measured("frobenius"),
            "covers Sigma11": _percent("coverage_11"),
            "covers Sigma12": _percent("coverage_12"),
        },
    )


def misprinted_shape(results: Results) -> str:
    """The Gibbs sampler under both shapes."""
    return _table(
        results["misprinted_shape"],
        {
            "A": _plain("A"),
            "n": _marked("n"),
            "printed: (nu + n)/2": _measured("printed"),
            "right: (nu + d)/2": _measured("right"),
        },
    )


def misprinted_objective(results: Results) -> str:
    """Empirical Bayes under both signs."""
    return _table(
        results["misprinted_objective"],
        {
            "n": _plain("n"),
            "printed: nu": _plain("printed_nu", ".4f"),
            "printed: estimate / MLE": _plain("printed_ratio", ".4f"),
            "right: nu": lambda row: row["right_nu"] or "infinite",
            "right: estimate / MLE": _plain("right_ratio", ".4f"),
        },
    )


def one_parameter(results: Results) -> str:
    """One success in five trials."""
    numbers = {"MLE": _plain("mle", ".3f")} | {
        key: _plain(key, ".4f") for key in ("mode", "mean", "sd", "evidence")
    }
    return _table(
        results["one_parameter"], {"prior": _plain("prior"), **numbers, "95% interval": _listed("interval")}
    )
