"""Warnings that point at the user's line, and leave the user's filters alone."""

import contextlib
import itertools
import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any


class UnreliableRunWarning(UserWarning):
    """A Monte Carlo run failed its diagnostics. The message says what to do."""


def warn_caller(message: str, category: type[Warning]) -> None:
    """Blame the first frame outside the library, however deep this is."""
    package = f"{Path(__file__).parent}{os.sep}"
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    inside = itertools.takewhile(lambda file: file.startswith(package), files)
    warnings.warn(message, category, stacklevel=1 + len(list(inside)))


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Ignore all warnings. If two threads overlap in `catch_warnings`, its filter can stay for good."""
    filters: Any = warnings.filters
    filters.insert(0, entry := ("ignore", None, Warning, None, 0))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # the filters may have been reset
            filters.remove(entry)
