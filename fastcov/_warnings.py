"""Warnings that point at the user's line."""

import itertools
import os
import sys
import traceback
import warnings
from pathlib import Path


def warn_caller(message: str, category: type[Warning]) -> None:
    """Blame the first frame outside the library, however deep this is."""
    package = f"{Path(__file__).parent}{os.sep}"
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    inside = itertools.takewhile(lambda file: file.startswith(package), files)
    warnings.warn(message, category, stacklevel=1 + len(list(inside)))
