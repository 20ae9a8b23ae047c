"""Find the time column, or say why it is not there."""

import difflib
from itertools import takewhile
from numbers import Integral
from typing import Any

import pandas as pd

from .dates import DATE_TYPES, is_date
from .frame import Column, Table, as_column

Place = tuple[str | None, int | None]  # A name, and a position (None in the index).

SPLIT_TIMES = [  # The usual names of a time's parts, and how each is written.
    {"year": "{}", "month": "-{}", "day": "-{}", "hour": " {}:00"},
    {"year": "{}", "week": "-W{}"},
    {"year": "{}", "quarter": "-Q{}"},
    {"date": "{}", "time": " {}"},
    {"date": "{}", "hour": " {}:00"},
]
TRANSFORMER_CURE = (
    "ColumnTransformer(..., remainder='passthrough', verbose_feature_names_out=False)"
    ".set_output(transform='pandas')"
)


def locate(table: Table, time_column: Any) -> Place:
    """Where ``time_column`` is: a name, a position, or None for the only dates."""
    if time_column is None:
        return _only_dates(table)
    if isinstance(time_column, str):
        if table.names and time_column in table.names:
            return time_column, table.names.index(time_column)
        if time_column in _index_names(table):
            return time_column, None
        raise ValueError(_not_found(table, time_column))
    if isinstance(time_column, bool) or not isinstance(time_column, Integral):
        raise TypeError(
            f"time_column must be a column's name or position, not {time_column!r:.60}."
            + _joining_cure(table.names)
        )
    if not -table.n_columns <= int(time_column) < table.n_columns:
        raise ValueError(
            f"time_column={time_column} is out of range: X has {table.n_columns} "
            "feature(s), and positions count from 0."
        )
    position = int(time_column) % table.n_columns
    return table.names[position] if table.names else None, position


def fetch(table: Table, name: str | None, position: int | None) -> Column:
    """The time column of a table like the one in which it was located."""
    if name is not None and (table.names or position is None):
        position = locate(table, name)[1]
    elif position is not None:
        position = locate(table, position)[1]
    if position is not None:
        return table.column(position)
    index = getattr(table.native, "index", None)
    if name is not None:
        return as_column(table.native.index.get_level_values(name))
    if not _holds_dates(index):
        raise ValueError(
            "Time was in the index at fit, but X has no DatetimeIndex. Give it one, "
            "with X.set_index(...)."
        )
    return as_column(index)


def _only_dates(table: Table) -> Place:
    firsts = [_first_value(table.column(j)) for j in range(table.n_columns)]
    places: list[Place] = [
        locate(table, j) for j, v in enumerate(firsts) if isinstance(v, DATE_TYPES)
    ]
    if isinstance(table.native, pd.DataFrame):
        index = table.native.index
        for level in getattr(index, "levels", [index]):
            named = isinstance(level.name, str)
            if _holds_dates(level) and (named or level is index):
                places.append((level.name if named else None, None))
    if len(places) > 1 and places[-1][0] and places[-1][0] in dict(places[:-1]):
        places.pop()  # The index repeats a column.
    if len(places) == 1:
        return places[0]
    if places:
        labels = [name or ("the index" if j is None else j) for name, j in places]
        raise ValueError(
            f"X has several columns of dates: {labels}. Choose one with time_column=."
        )
    text = [j for j, v in enumerate(firsts) if isinstance(v, str) and is_date(v)]
    candidates = [table.label(j) for j in text or range(table.n_columns)]
    raise ValueError(
        "X has no datetime column and no DatetimeIndex. Give the time column's name or "
        f"position with time_column=. Candidates: {_some(candidates)}."
        + _joining_cure(table.names)
    )


def _not_found(table: Table, name: str) -> str:
    problem = f"The time column {name!r} is not in X"
    if not table.names:
        return (
            f"{problem}, whose columns have no names. Pass a data frame, or give "
            "time_column as a position. If a ColumnTransformer comes first, have it "
            f"keep the column and its name: {TRANSFORMER_CURE}."
        )
    if renamed := [other for other in table.names if other.endswith(f"__{name}")]:
        return (
            f"{problem}: a ColumnTransformer seems to have renamed it {renamed[0]!r}. "
            f"Use that name, or {TRANSFORMER_CURE}."
        )
    folded = {other.strip().casefold(): other for other in table.names}
    close = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.7)
    hint = f" Did you mean {folded[close[0]]!r}?" if close else ""
    return (
        f"{problem}, which has {_some(table.names)}.{hint} If a ColumnTransformer "
        f"dropped it, use {TRANSFORMER_CURE}."
    )


def _holds_dates(index: Any) -> bool:
    is_index = isinstance(index, pd.Index)
    return is_index and (index.dtype.kind == "M" or isinstance(index, pd.PeriodIndex))


def _joining_cure(names: Any) -> str:
    """A line that joins a time which is split over several columns, if it seems so."""
    found = {str(name).strip().casefold(): name for name in names or []}
    for parts in SPLIT_TIMES:
        present = list(takewhile(found.__contains__, parts))
        if len(present) > 1:
            columns = [found[part] for part in present]
            template = "".join(parts[part] for part in present)
            return (
                f" If time is split over {columns}, join them and use time_column="
                f"'when': X['when'] = X[{columns}].apply(lambda row: "
                f"{template!r}.format(*row), axis=1)"
            )
    return ""


def _index_names(table: Table) -> list:
    return table.native.index.names if isinstance(table.native, pd.DataFrame) else []


def _first_value(column: Column) -> Any:
    if column.dtype.kind in "biuf":
        return None
    return next((value for value in column if pd.isna(value) is not True), None)


def _some(labels: list) -> str:
    return ", ".join(map(repr, labels[:20])) + (", ..." if len(labels) > 20 else "")
