"""The `study` command."""

import argparse
from pathlib import Path
from typing import Any

from .. import study


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "study",
        help="compare the six methods by simulation",
        description="Print the tables of the study, and write them to a report with figures.",
        epilog="example:\n  python -m fastcov study --out study --replicates 200",
    )
    parser.set_defaults(run=_run)
    default = "(default: %(default)s)"
    parser.add_argument("--out", type=Path, default=Path("study"), metavar="DIR", help=default)
    parser.add_argument("--seed", type=int, default=study.DEFAULT_SEED, metavar="N", help=default)
    parser.add_argument("--replicates", type=int, default=study.DEFAULT_REPLICATES, metavar="N", help=default)


def _run(arguments: argparse.Namespace) -> None:
    study.run(arguments.out, arguments.seed, replicates=arguments.replicates)
