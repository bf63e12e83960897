"""Messages on standard error, and files that appear whole or not at all."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_IN_COMMAND_TERMS = {
    r'fit\(data, likelihood="(\w+)"\)': r"--method auto --likelihood \1",
    r'likelihood="(\w+)"': r"--likelihood \1",
    r"fit\(data(, prior)?\)": "--method auto",
    r"(fit|conjugate)\(data, InverseWishart\(df, scale\)\)": "--prior inverse-wishart",
    r"mle\(data\)": "--method mle",
    "groups=": "--groups",
    r"Scatter\(\(n - 1\).*": "--covariance-of with that n",
    "ordered=True": "--ordered",
    "ordered=False": "--no-ordered",
    "mean and interval give them all": "--json gives them all",
    r"ask post\.reduced, the posterior of the other columns": "choose the other --columns",
    r"\(counted from 0\)": "(counted from 0, among the rows used)",
}


class UsageError(ValueError):
    """The options are wrong, whatever the data."""


def in_command_terms(message: str) -> str:
    """The library's advice names its functions; here it should name the options."""
    for advice, options in _IN_COMMAND_TERMS.items():
        message = re.sub(advice, options, message)
    return message


def say(message: str) -> None:
    print("fastcov:", *in_command_terms(message).splitlines(), file=sys.stderr)


def show(text: str) -> None:
    """Print, with escapes for the characters that the terminal lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


@contextlib.contextmanager
def whole_file(path: Path, source: str | None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block succeeds. `source` is the command's input."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    if source and target == Path(source).resolve():
        raise ValueError(f"cannot write {path}: it is the input")
    draft = target.with_name(f".fastcov-{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
