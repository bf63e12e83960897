"""Reading the numeric columns of a file. Nothing is dropped or guessed at in silence."""

import contextlib
import functools
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..cells import refuse_covariance, unrounded
from ..design import Design
from .binary import npy_source, parquet_source, sheet_as_text
from .columns import choose_columns
from .known import design_in
from .screening import screened
from .source import Options, Say, Source
from .spelling import Spelling, is_number
from .splits import remark_on_splits
from .text import text_source


class FileTable(NamedTuple):
    names: list[str]
    set_aside: dict[str, str]  # the other columns, each with the reason
    blocks: Iterator[np.ndarray]  # some faults show only after the last
    design: Design | None  # the same rows, if the options name their groups, covariates or weights


@contextlib.contextmanager
def open_table(file: str, options: Options, say: Say) -> Iterator[FileTable]:
    """Of a path, or of standard input for "-"."""
    with contextlib.ExitStack() as stack:

        def scratch() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fastcov-")), "table")

        path, spelling = Path(file), Spelling(options)
        if file == "-" or not (path.is_file() or path.is_dir()):  # a pipe cannot be read twice
            pipe = sys.stdin.buffer if file == "-" else stack.enter_context(path.open("rb"))
            with (path := scratch()).open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        signature = b"" if path.is_dir() else stack.enter_context(path.open("rb")).read(5)
        if signature.startswith(b"PK\3\4"):
            sheet_as_text(path, text := scratch(), options.sheet, spelling, say)
            source = text_source(text, options._replace(delimiter="\t"), spelling, say, is_typed=True)
        elif options.sheet is not None:
            raise ValueError("--sheet is for xlsx files")
        elif path.is_dir() or signature == b"PAR1\x15":
            source = parquet_source(path, spelling, say)
        elif signature == b"\x93NUMP":
            source = npy_source(path, spelling)
        else:
            source = text_source(path, options, spelling, say)
        if options.columns:  # which would hide that the file is a matrix
            _refuse_matrix(source, spelling)
        known = [*options.covariates, *filter(None, [options.weights, options.groups])]
        places, set_aside = choose_columns(source, options.columns, known, spelling, say)
        names = [source.names[place] for place in places[: len(places) - len(known)]]
        if options.groups is None:
            remark_on_splits(source, places[: len(names)], spelling, say)
        labelled = places.pop() if options.groups else None
        say_once = functools.cache(say)  # the file may be read several times
        read = functools.partial(screened, source, places, labelled, options, spelling, say_once)
        blocks = unrounded((block.values[:, : len(names)] for block in read()), names)
        design = design_in(read, names, options, source.row_word, spelling, say_once) if known else None
        yield FileTable(names, set_aside, blocks, design)


def _refuse_matrix(source: Source, spelling: Spelling) -> None:
    short = (cells for cells in source.sample if 0 < len(cells) <= len(source.names))
    columns = [cells for cells in short if all(map(is_number, cells))]
    if len(columns) > 1 and all(len(cells) == len(columns) for cells in columns):
        refuse_covariance(np.array(list(map(spelling.values, columns))))
