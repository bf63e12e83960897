"""Arrays, frames and files, as named blocks of floats. Only the command line imports `files`."""

from .cells import MissingCellError, column_label, column_list, refuse_cells
from .frames import is_instance
from .table import Table, table_of

__all__ = [
    "MissingCellError",
    "Table",
    "column_label",
    "column_list",
    "is_instance",
    "refuse_cells",
    "table_of",
]
