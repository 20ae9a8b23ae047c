"""From a user's table to numbers.

``frame`` and ``targets`` deal with containers; ``numbers``, ``dates`` and
``categories`` each read one kind of column; ``reader`` applies them to a table, and
``encoder`` turns what was read into a network's input. ``time`` is the time axis, which
draws on ``locate``, ``zones``, ``durations`` and ``strays``.
"""

from .encoder import TableEncoder
from .frame import check_table, row_digest, take_rows
from .numbers import read_numbers
from .reader import Reading, TableReader
from .targets import check_targets, check_weights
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
