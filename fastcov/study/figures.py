"""The figures. They are made without pyplot, so they need no display and leave no global state."""

import itertools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

import fastcov as fc
from fastcov import plot

from .design import (
    DIMENSIONS,
    HALF_T_DFS,
    HALF_T_SCALE,
    MONTE_CARLO_DRAWS,
    NEIGHBOUR_CORRELATIONS,
    PRIORS,
    ROWS_AT_HIGHER_D,
    SAMPLE_SIZES,
    SWEEPS,
    TRUTH,
    Results,
    Row,
    observed_data,
    observed_rows,
    select,
)
from .examples import classroom_gibbs, one_parameter_posteriors
from .methods import FACTOR, FACTOR_STEIN, LEDOIT_WOLF
from .monte_carlo import COLLAPSE_DIMENSIONS, COLLAPSE_DRAWS, COLLAPSE_SAMPLE_SIZES, table_run
from .risk import LOSSES

_DPI = 110
_CHAINS = 4
# Series differ in marker as well as in colour.
_MARKERS = "os^vDP<>X"
_COLOURS = ("black", *plot.COLOURS, "0.55", "#882255")
_FACTOR_STYLE = {"color": "#332288", "marker": "*", "markersize": 9, "linewidth": 2.2}
_FACTOR_STYLES: dict[str, dict[str, Any]] = {
    FACTOR: _FACTOR_STYLE,
    FACTOR_STEIN: _FACTOR_STYLE | {"linestyle": "--", "markerfacecolor": "white"},
}


def save_all(results: Results, seed: int, out: Path) -> None:
    """Write each figure to `out` as a PNG, whatever the user's matplotlib settings."""
    with matplotlib.style.context("default"), warnings.catch_warnings():
        warnings.simplefilter("ignore", fc.UnreliableRunWarning)  # the plots say so in their titles
        for name, draw in FIGURES.items():
            draw(results, seed).savefig(out / f"{name}.png", dpi=_DPI)


def _panels(
    title: str, shape: tuple[int, int], size: tuple[float, float], **sharing: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title, fontweight="bold")
    return figure, figure.subplots(*shape, **sharing)


def _lead_title(ax: Axes, text: str) -> None:
    ax.set_title(f"{text}\n{ax.get_title()}", fontsize="medium")


def _shared_legend(figure: Figure, columns: int) -> None:
    """One legend below the panels, in place of theirs."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, names = ax.get_legend_handles_labels()
        entries.update(zip(names, handles, strict=True))
        if legend := ax.get_legend():
            legend.remove()
    legend = figure.legend(
        entries.values(), list(entries), loc="outside lower center", ncols=columns, frameon=False
    )
    for line in legend.get_lines():
        line.set_linewidth(1.8)


def _plain_log_ticks(ax: Axes, unit: str = "") -> None:
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter("{x:g}" + unit)
    ax.yaxis.set_minor_locator(NullLocator())


def _column(rows: list[Row], key: str) -> np.ndarray:
    return np.array([row[key] for row in rows], float)


def _style(series: int) -> dict:
    return {"color": _COLOURS[series], "marker": _MARKERS[series], "markersize": 5}


def _ellipses(results: Results, seed: int) -> Figure:
    title = "The posterior of the ellipse that holds 95% of rows narrows as n grows"
    figure, axes = _panels(title, (1, 3), (9.6, 4.7), sharex=True, sharey=True)
    for ax, n in zip(axes, SAMPLE_SIZES, strict=True):
        ax.scatter(*observed_rows(seed, n).T, s=40 / n**0.4, color="0.45", linewidths=0, label="data")
        post = fc.conjugate(observed_data(seed, n), PRIORS["a"])
        plot.ellipse(post, truth=TRUTH, label="posterior median, prior IW(5, diag(4, 5))", ax=ax)
        ax.set_title(f"n = {n}")
        ax.label_outer()
    _shared_legend(figure, 4)
    return figure


def _weights(results: Results, seed: int) -> Figure:
    title = "Weights of draws from the prior IW(5, diag(4, 5)): the more rows, the fewer draws count"
    figure, axes = _panels(title, (1, 3), (11, 4.4), sharex=True, sharey=True)
    for ax, n in zip(axes, SAMPLE_SIZES, strict=True):
        plot.weights(table_run(seed, n, "a", max(MONTE_CARLO_DRAWS)), ax=ax)
        _lead_title(ax, f"n = {n}")
        ax.label_outer()
    _shared_legend(figure, 2)
    return figure


def _monte_carlo_error(results: Results, seed: int) -> Figure:
    title = "Monte Carlo from the prior: error against the number of draws (bars: 2 standard errors)"
    figure, axes = _panels(title, (1, 3), (9.6, 4), sharey=True)
    for ax, n in zip(axes, SAMPLE_SIZES, strict=True):
        for series, (name, prior) in enumerate(PRIORS.items(), 1):
            rows = select(results["monte_carlo_error"], n=n, prior=name)
            label = "prior ({}): IW({:g}, diag({:g}, {:g}))".format(name, prior.df, *prior.scale.diagonal())
            errors = 100 * _column(rows, "rmse"), 200 * _column(rows, "rmse_se")
            ax.errorbar(_column(rows, "m"), *errors, label=label, capsize=3, **_style(series))
        ax.set(title=f"n = {n}", xscale="log", yscale="log", xlabel="draws m")
        _plain_log_ticks(ax, "%")
        ax.grid(alpha=0.3)
    axes[0].set_ylabel(r"relative RMSE of the estimate of $\Sigma_{11}$")
    _shared_legend(figure, 2)
    return figure


def _ess_collapse(results: Results, seed: int) -> Figure:
    figure, ax = _panels("The effective sample size collapses as rows n and columns d grow", (1, 1), (8, 5.6))
    for series, d in enumerate(COLLAPSE_DIMENSIONS, 1):
        rows = select(results["ess_collapse"], d=d)
        ax.plot(COLLAPSE_SAMPLE_SIZES, _column(rows, "limit"), color=_COLOURS[series])
        label = f"draws from the prior, d = {d}"
        ax.plot(COLLAPSE_SAMPLE_SIZES, _column(rows, "prior"), linestyle="", label=label, **_style(series))
    lowest = [_column(select(results["ess_collapse"], n=n), "adaptive").min() for n in COLLAPSE_SAMPLE_SIZES]
    ax.plot(COLLAPSE_SAMPLE_SIZES, lowest, linestyle="", label="adaptive proposal, worst d", **_style(0))
    ax.axhline(1 / COLLAPSE_DRAWS, color="0.4", linestyle=":", label="one draw: a run's floor")
    ax.set_title(f"Markers: measured on {COLLAPSE_DRAWS:,} draws. Lines: the exact limit.", fontsize="medium")
    ax.set(
        xscale="log", yscale="log", xlabel="rows n", ylabel="effective sample size / draws", ylim=(1e-12, 5)
    )
    ax.set_xticks(COLLAPSE_SAMPLE_SIZES, map(str, COLLAPSE_SAMPLE_SIZES))
    ax.grid(alpha=0.3)
    _shared_legend(figure, 3)
    return figure


def _gibbs_traces(results: Results, seed: int) -> Figure:
    title = f"{SWEEPS} Gibbs sweeps under half-t(nu, {HALF_T_SCALE}) priors"
    figure, axes = _panels(title, (3, 2), (9.6, 7.6), sharex=True, sharey="row")
    for ax, (n, df) in zip(axes.flat, itertools.product(SAMPLE_SIZES, HALF_T_DFS), strict=True):
        plot.traces(classroom_gibbs(seed, n, df, SWEEPS, _CHAINS), (0, 0), ax=ax)
        ax.axhline(TRUTH[0, 0], color="black", linestyle="--", linewidth=1, label="truth")
        _lead_title(ax, f"n = {n}, nu = {df}")
        ax.set_xlabel("sweep" if n == SAMPLE_SIZES[-1] else "")
    _shared_legend(figure, _CHAINS + 1)
    return figure


def _risk(results: Results, seed: int) -> Figure:
    title = f"Risk relative to Ledoit-Wolf from n = {ROWS_AT_HIGHER_D} rows: lower is better"
    figure, axes = _panels(title, (2, 2), (9.6, 8), sharex=True)
    for panels, (family, rho) in zip(axes.T, NEIGHBOUR_CORRELATIONS.items(), strict=True):
        for ax, loss in zip(panels, LOSSES, strict=True):
            _relative_risks(ax, select(results["risk"], family=family), loss)
        panels[0].set_title(f"{family.capitalize()} columns" + f" (neighbours at {rho:g})" * bool(rho))
        panels[1].set_xlabel("columns d (bars: 2 standard errors)")
    _shared_legend(figure, 3)
    return figure


def _relative_risks(ax: Axes, rows: list[Row], loss: str) -> None:
    for series, method in enumerate(dict.fromkeys([LEDOIT_WOLF, *(row["method"] for row in rows)])):
        own = select(rows, method=method)
        d, ratios, errors = (_column(own, key) for key in ("d", f"{loss}_ratio", f"{loss}_ratio_se"))
        style = _FACTOR_STYLES.get(method) or _style(series) | {"linewidth": 1.2}
        label = method.replace("EB", "Empirical Bayes,")
        ax.plot(d, ratios, label=label, **style)
        # Two standard errors of the logarithm, which keeps a bar above zero.
        reach = np.exp(2 * errors / ratios)
        ax.vlines(d, ratios / reach, ratios * reach, color=style["color"], linewidth=1.2, zorder=3)
    left, right = DIMENSIONS[0] / 1.1, DIMENSIONS[-1] * 1.1
    ax.axvspan(ROWS_AT_HIGHER_D, right, color="0.92", label="n < d: some methods have no finite risk")
    ax.set(xscale="log", yscale="log", xlim=(left, right), ylabel=f"{loss.capitalize()} risk / Ledoit-Wolf's")
    ax.set_xticks(DIMENSIONS, list(map(str, DIMENSIONS)))
    ax.set_xticks([], minor=True)
    _plain_log_ticks(ax)
    ax.grid(alpha=0.3)


def _one_parameter(results: Results, seed: int) -> Figure:
    figure, axes = _panels(
        "Prior, likelihood and posterior of a probability", (1, 2), (9.6, 4.2), sharey=True
    )
    for ax, (name, post) in zip(axes, one_parameter_posteriors().items(), strict=True):
        plot.density(post, ax=ax)
        _lead_title(ax, f"Prior {name}")
        ax.label_outer()
    axes[0].set_ylim(0, 1.05 * max(line.get_ydata().max() for ax in axes for line in ax.lines))
    _shared_legend(figure, 4)
    return figure


FIGURES: dict[str, Callable[[Results, int], Figure]] = {
    "ellipses": _ellipses,
    "weights": _weights,
    "monte-carlo-error": _monte_carlo_error,
    "ess-collapse": _ess_collapse,
    "gibbs-traces": _gibbs_traces,
    "risk": _risk,
    "one-parameter": _one_parameter,
}
