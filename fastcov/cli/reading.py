"""The options that say how to read a file."""

import argparse
from collections.abc import Iterable, Iterator

import numpy as np

from .._data.files import open_table
from .._data.files.source import Options
from .._data.incomplete import Incomplete, summarise_blocks
from .._data.moments import CELLS_IN_SMALL_TABLE
from .._data.scatter import Scatter
from .._runtime.workers import with_workers
from . import values
from .output import say

Summarised = Scatter | Incomplete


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


def read(arguments: argparse.Namespace) -> Summarised:
    """In one pass, which keeps no rows."""
    options = Options(**{name: getattr(arguments, name) for name in Options._fields})
    try:
        with open_table(arguments.file, options, say) as table:
            blocks = _regrouped(table.blocks)  # and summed on one core, since the parser needs the others
            return with_workers(1, summarise_blocks, blocks, table.names, arguments.assume_centered)
    except ValueError as error:
        raise ValueError(
            f"{'standard input' if arguments.file == '-' else arguments.file}: {error}"
        ) from None


def _regrouped(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Complete rows, in pieces that NumPy sums before a kernel could load, and the others apart."""
    for block in blocks:
        if (is_gappy := np.isnan(block).any(1)).any():
            yield block[is_gappy]
            block = block.T.compress(~is_gappy, 1).T
        step = max(CELLS_IN_SMALL_TABLE // block.shape[1], 8 * block.shape[1])
        yield from (block[start : start + step] for start in range(0, len(block), step))
