"""The options that say how to read a file."""

import argparse
import itertools
from typing import NamedTuple

import numpy as np

from .._data import Table, table_of
from .._data.cells import refuse_covariance
from .._data.design import Design
from .._data.files import FileTable, open_table
from .._data.files.source import Options
from .._data.incomplete import summarise_blocks
from .._data.scatter import Scatter
from .._data.sketch import FULL
from .._likelihoods.gaussian import Statistics, summarise
from .._likelihoods.student import within_limit
from .._runtime.workers import with_workers
from . import values
from .output import UsageError, say


class Data(NamedTuple):
    summary: Statistics
    rows: Table | Design | None  # for Student's likelihood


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
    add(
        "--covariance-of",
        type=values.count,
        metavar="N",
        help="FILE is the covariance or correlation matrix of N rows",
    )
    add = parser.add_argument_group("columns that are no measurements").add_argument
    add("--groups", metavar="NAME", help="labels; each group gets its own mean")
    add("--covariates", type=values.words, default=[], metavar="A,B,...", help="numbers to regress on first")
    add("--weights", metavar="NAME", help="how many times each row counts")


def read(arguments: argparse.Namespace) -> Data:
    """In one pass, which keeps only a sketch of the rows unless Student's likelihood needs them all."""
    options = Options(**{name: getattr(arguments, name) for name in Options._fields})
    if arguments.assume_centered and (options.groups or options.covariates):
        raise UsageError("--assume-centered takes the mean to be zero, unlike --groups and --covariates")
    if arguments.covariance_of is not None and (options.groups or options.covariates or options.weights):
        raise UsageError("--covariance-of has no rows for --groups, --covariates or --weights")
    if arguments.covariance_of is not None:  # the rows are chosen with the columns
        options = options._replace(columns=None)
    try:
        with open_table(arguments.file, options, say) as table:
            return with_workers(1, _read, table, arguments)  # on one core, since the parser needs the others
    except ValueError as error:
        raise ValueError(
            f"{'standard input' if arguments.file == '-' else arguments.file}: {error}"
        ) from None


def _read(table: FileTable, arguments: argparse.Namespace) -> Data:
    budget, centered = 0 if arguments.method == "mle" else FULL, arguments.assume_centered
    names, blocks, keeps_rows = table.names, table.blocks, arguments.likelihood == "student"
    if design := table.design:
        if keeps_rows:
            design = design._replace(blocks=list(within_limit(design.blocks())).__iter__)
        return Data(summarise(design, centered, budget), design if keeps_rows else None)
    first = [np.zeros((0, len(names)))]
    while sum(map(len, first)) <= len(names) and (block := next(blocks, None)) is not None:
        first.append(block)
    is_square = sum(map(len, first)) == len(names)
    if (n := arguments.covariance_of) is not None:
        if not is_square or (n := n - (not centered)) < 1:
            raise ValueError(
                "--covariance-of takes a square matrix, and the number of rows behind it, 2 or more"
            )
        for name in set(wanted := arguments.columns or names) - set(names):
            raise ValueError(f"no column is named {name!r}; the names are {names}")
        places = list(map(names.index, wanted))
        return Data(Scatter(n * np.concatenate(first)[np.ix_(places, places)], n, names=wanted), None)
    if is_square:
        refuse_covariance(np.concatenate(first))
    blocks = itertools.chain(first[1:], blocks)
    kept = list(within_limit(blocks)) if keeps_rows else []
    summary = summarise_blocks(kept or blocks, names, centered, budget, False)
    return Data(summary, table_of(np.concatenate(kept))._replace(names=names) if kept else None)
