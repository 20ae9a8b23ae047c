"""What each series of a table has done lately, from earlier labels alone.

``entities`` finds the columns that name a series, ``records`` keeps decayed sums for
groups of rows, and ``history`` says which groups, and what a row may see of them.
"""

from .entities import find_entities
from .history import MAX_OUTPUTS, USUAL, History, Keys, Recalled

__all__ = ["MAX_OUTPUTS", "USUAL", "History", "Keys", "Recalled", "find_entities"]
