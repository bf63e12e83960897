"""Importing an optional library, with the command that installs it if it is missing."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'this needs {module.partition(".")[0]}, from the {extra} extra: run pip install ".[{extra}]" '
            "in a clone of fastcov"
        ) from error
