"""The `fit` command."""

import argparse
import contextlib
import dataclasses
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from .. import Posterior, TrendWarning, mle, plot
from .._extras import require
from ..posterior.quantities import Of
from . import model, reading, values
from .output import UsageError, in_command_terms, show, whole_file
from .report import as_json, summary_in_full, summary_of_estimate

_IN_JSON: list[Of] = ["covariance", "correlation", "partial_correlation"]
_IN_TEXT: list[Of] = ["sd", "correlation", "covariance"]
_EXAMPLES = """examples:
  python -m fastcov fit data.csv
  python -m fastcov fit data.xlsx --columns height,weight --plot result.png
  python -m fastcov fit data.parquet --prior lkj --eta 2 --prior-scale 10 --seed 1
  cat data.tsv | python -m fastcov fit - --prior jeffreys --na-values=-999 --json"""


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "fit",
        help="summarise the covariance of a table",
        description="Print standard deviations, correlations and covariances, with credible intervals.",
        epilog=_EXAMPLES,
    )
    parser.set_defaults(run=_run)
    reading.add_options(parser)
    model.add_options(parser)
    add = parser.add_argument_group("the result").add_argument
    add("--level", type=values.level, default=0.95, help="of the intervals (default: %(default)s)")
    add("--plot", type=Path, metavar="FILE", help="draw the correlations, to a .png, .pdf or .svg file")
    of_edges = "list the real partial correlations, at this false discovery rate (default: %(const)s)"
    add("--edges", type=values.level, nargs="?", const=0.05, metavar="FDR", help=of_edges)
    add("--json", action="store_true", help="print JSON in place of the tables")


def _run(arguments: argparse.Namespace) -> None:
    model.check_options(arguments)
    if arguments.edges and arguments.method == "mle":
        raise UsageError("--edges needs a posterior, and --method mle has none")
    of = _IN_JSON if arguments.json else _IN_TEXT
    with contextlib.ExitStack() as stack:
        if arguments.plot:  # first, so that a long run does not end in a failure to write
            figure, extension = _figure(arguments)
            image = stack.enter_context(whole_file(arguments.plot, arguments.file))
        data, _ = read = reading.read(arguments)
        if arguments.method == "mle":
            estimate = mle(data, assume_centered=arguments.assume_centered)
            summary = summary_of_estimate(estimate, data, arguments.level, of)
        else:
            with warnings.catch_warnings(action="ignore", category=TrendWarning):  # the summary says it
                posterior = model.posterior(read, arguments, np.random.default_rng(arguments.seed))
            level = arguments.level
            summary = (
                summary_in_full(posterior, level, of) if arguments.json else posterior.summary(level, of)
            )
        summary = dataclasses.replace(
            summary,
            problems=list(map(in_command_terms, summary.problems)),
            notes=list(map(in_command_terms, summary.notes)),
        )
        edges = posterior.edges(arguments.edges) if arguments.edges else None
        if arguments.json:
            text = as_json(summary, data, edges)
        elif edges is None:
            text = summary.to_string()
        else:  # they take the place of the tables
            text = f"{dataclasses.replace(summary, sections=[]).to_string()}\n\n{edges.to_string()}"
        if arguments.plot:
            _draw(figure, posterior, arguments.level, arguments.edges)
            figure.savefig(image, format=extension, dpi=150)
    show(text)


def _figure(arguments: argparse.Namespace) -> tuple[Any, str]:
    """A figure that needs no display, and the format to save it in."""
    if arguments.method == "mle":
        raise UsageError("--plot draws a posterior, and --method mle has none")
    figure = require("matplotlib.figure", "plot").Figure(layout="constrained")
    extension = arguments.plot.suffix.removeprefix(".").lower()
    if extension not in figure.canvas.get_supported_filetypes():
        raise UsageError(
            f"--plot must end in .png, .pdf, .svg or another image type, unlike {arguments.plot}"
        )
    return figure, extension


def _draw(figure: Any, posterior: Posterior, level: float, fdr: float | None) -> None:
    if posterior.dim == 1:
        plot.intervals(posterior, "sd", level=level, ax=figure.subplots())
        return
    height = min(4 + 0.35 * posterior.dim, 10)
    if fdr:
        figure.set_size_inches(1.25 * height, height)
        plot.network(posterior, fdr=fdr, ax=figure.subplots())
        return
    figure.set_size_inches(2.3 * height, height)
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    plot.correlations(posterior, level=level, ax=left)
    plot.intervals(posterior, level=level, ax=right)
