"""The options that say how to read a file."""

import argparse

from .._files import Options, Table, read_table
from . import values
from .output import say


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="CSV, TSV, a whitespace table, xlsx, Parquet or .npy; - for standard input",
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
    add("--delimiter", type=values.delimiter, metavar="CHAR", help="a character, tab or space")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , and the other one marks thousands")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the table's first row holds names")
    add("--skip", type=values.count, default=0, metavar="N", help="lines to pass over at the top")
    add("--sheet", metavar="NAME", help="of an xlsx workbook (default: the first)")


def read(arguments: argparse.Namespace) -> Table:
    options = Options(**{name: getattr(arguments, name) for name in Options._fields})
    try:
        return read_table(arguments.file, options, arguments.assume_centered, say)
    except ValueError as error:
        raise ValueError(
            f"{'standard input' if arguments.file == '-' else arguments.file}: {error}"
        ) from None
