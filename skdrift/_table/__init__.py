"""From a user's table to numbers.

``checks`` and ``frame`` deal with containers; ``numbers``, ``dates`` and ``categories``
each read one kind of column; ``time`` and ``reader`` apply them to a table; ``encoder``
turns what was read into a network's input.
"""

from .checks import check_table, check_targets, check_weights
from .encoder import TableEncoder
from .frame import row_digest, take_rows
from .numbers import read_numbers
from .reader import Reading, TableReader
from .time import TimeAxis

__all__ = [
    "Reading",
    "TableEncoder",
    "TableReader",
    "TimeAxis",
    "check_table",
    "check_targets",
    "check_weights",
    "read_numbers",
    "row_digest",
    "take_rows",
]
