"""The options that say how to read a file."""

import argparse
from typing import NamedTuple

import numpy as np

from .._data import Table, table_of
from .._data.files import open_table
from .._data.files.source import Options
from .._data.incomplete import Incomplete, summarise_blocks
from .._data.scatter import Scatter
from .._data.sketch import FULL
from .._likelihoods.student import within_limit
from .._runtime.workers import with_workers
from . import values
from .output import say

Summarised = Scatter | Incomplete


class Data(NamedTuple):
    summary: Summarised
    rows: Table | None


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="CSV, TSV, a whitespace table, xlsx, .npy, or a Parquet file or folder; - for standard input",
    )
    add = parser.add_argument_group("reading the file").add_argument
    add(
        "--columns",
        type=values.words,
        metavar="A,B,...",
        help="the columns to use (default: all but text, dates and row numbers)",
    )
    add(
        "--na-values",
        type=values.words,
        action="extend",
        default=[],
        metavar="A,B,...",
        help="more spellings of a missing cell, as in --na-values=-999,lost",
    )
    add(
        "--data-values",
        type=values.number_list,
        action="extend",
        default=[],
        metavar="A,B,...",
        help="numbers that are data although they look like codes for a missing cell",
    )
    add("--delimiter", type=values.delimiter, metavar="CHAR", help="a character, tab or space")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , and the other one marks thousands")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the table's first row holds names")
    add("--skip", type=values.count, default=0, metavar="N", help="lines to pass over at the top")
    add("--sheet", metavar="NAME", help="of an xlsx workbook (default: the first)")


def read(arguments: argparse.Namespace) -> Data:
    """In one pass, which keeps only a sketch of the rows unless Student's likelihood needs them all."""
    budget, kept = 0 if arguments.method == "mle" else FULL, []
    options = Options(**{name: getattr(arguments, name) for name in Options._fields})
    try:
        with open_table(arguments.file, options, say) as table:
            blocks = table.blocks
            if arguments.likelihood == "student":
                blocks = iter(kept := list(within_limit(blocks)))
            # On one core, since the parser needs the others.
            summary = with_workers(
                1, summarise_blocks, blocks, table.names, arguments.assume_centered, budget, False
            )
    except ValueError as error:
        raise ValueError(
            f"{'standard input' if arguments.file == '-' else arguments.file}: {error}"
        ) from None
    return Data(summary, table_of(np.concatenate(kept))._replace(names=table.names) if kept else None)
