"""The command line: ``python -m fastcov``."""

import argparse
import csv
import sys
from collections.abc import Sequence
from pathlib import Path

from . import FactorShrinkage, HuangWand, IndependenceJeffreys, Jeffreys, Scatter, __version__, fit, study
from ._csv import read_table

_PRIORS = {
    "factor-shrinkage": FactorShrinkage,
    "huang-wand": HuangWand,
    "independence-jeffreys": IndependenceJeffreys,
    "jeffreys": Jeffreys,
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.command(arguments)
    except BrokenPipeError:  # as when piped into `head`
        sys.stdout = None
    except (ValueError, OSError, ImportError, RuntimeError, csv.Error) as error:
        print(f"fastcov: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m fastcov", description="Bayesian estimation of a covariance matrix."
    )
    parser.add_argument("--version", action="version", version=f"fastcov {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    fitting = commands.add_parser(
        "fit",
        help="summarise the covariance of a CSV file",
        description="Print standard deviations, correlations and covariances, with credible intervals.",
        epilog="example: python -m fastcov fit data.csv --columns height,weight --seed 1",
    )
    fitting.set_defaults(command=_fit)
    fitting.add_argument("file", type=Path, help="a UTF-8 table separated by commas, semicolons or tabs")
    fitting.add_argument(
        "--columns", metavar="A,B,...", help="the columns to use (default: all numeric ones)"
    )
    fitting.add_argument("--prior", choices=_PRIORS, help="(default: that of fastcov.fit)")
    fitting.add_argument("--assume-centered", action="store_true", help="take the mean to be zero")
    fitting.add_argument("--level", type=float, default=0.95, help="of the intervals (default: %(default)s)")
    fitting.add_argument("--seed", type=int, help="for a repeatable result")

    studying = commands.add_parser(
        "study",
        help="compare the six methods by simulation",
        description="Print the tables of the study, and write them to a report with figures.",
    )
    studying.set_defaults(command=_study)
    studying.add_argument(
        "--out", type=Path, default=Path("study"), metavar="DIR", help="(default: %(default)s)"
    )
    studying.add_argument(
        "--seed", type=int, default=study.DEFAULT_SEED, metavar="N", help="(default: %(default)s)"
    )
    studying.add_argument(
        "--replicates", type=int, default=study.DEFAULT_REPLICATES, metavar="N", help="(default: %(default)s)"
    )
    return parser


def _fit(arguments: argparse.Namespace) -> None:
    wanted = arguments.columns and [name.strip() for name in next(csv.reader([arguments.columns]))]
    try:
        table = read_table(arguments.file, wanted)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{arguments.file}: {error}") from None
    for note in table.notes:
        print(f"fastcov: {note}", file=sys.stderr)
    scatter = Scatter.from_data(table.values, assume_centered=arguments.assume_centered, names=table.names)
    posterior = fit(scatter, arguments.prior and _PRIORS[arguments.prior](), rng=arguments.seed)
    print(posterior.summary(arguments.level).to_string(), flush=True)


def _study(arguments: argparse.Namespace) -> None:
    study.run(arguments.out, arguments.seed, replicates=arguments.replicates)
