"""Reading the numeric columns of a file. Nothing is dropped or guessed at in silence."""

from .source import Options
from .table import Table, read_table

__all__ = ["Options", "Table", "read_table"]
