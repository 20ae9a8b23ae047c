"""Numbers, times and names, as a report writes them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from .._table import TimeAxis
from .._table.calendar import DAY, WEEK, YEAR

UNITS = {"year": YEAR, "month": YEAR / 12, "week": WEEK, "day": DAY}
UNITS |= {"hour": 3600.0, "minute": 60.0, "second": 1.0}
MAX_LISTED = 5


def number(value: float) -> str:
    return (
        f"{value:,.0f}"
        if 1e3 <= abs(value) < 1e12
        else f"{value:.{3 if abs(value) < 1 else 4}g}"
    )


def percent(share: float) -> str:
    return f"{share:.0%}" if abs(share) >= 0.095 else f"{100 * share:.2g}%"


def quoted(value: Any) -> str:
    text = str(value)
    return repr(text if len(text) <= 40 else text[:39] + "…")


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listed(values: Iterable) -> str:
    texts = list(map(quoted, values))
    more = len(texts) - MAX_LISTED
    return ", ".join(texts[:MAX_LISTED]) + f" and {more:,} more" * (more > 0)


def times(axis: TimeAxis, t: Any) -> pd.Index:
    """Values like those of the time column. NaN stays missing."""
    t = np.asarray(t, dtype=float)
    values = axis.column(np.nan_to_num(t))
    index = pd.to_timedelta(values, "s") if axis.is_duration else pd.Index(values)
    return index.where(~np.isnan(t))


def moment(axis: TimeAxis, t: float) -> str:
    if not axis.is_date:
        return f"{float(axis.instants(t)):.10g}"
    unit: Any = "D" if axis.span > 2 * WEEK else "m" if axis.span > 3600 else "s"
    return str(np.datetime_as_string(axis.local([t])[0], unit)).replace("T", " ")


def duration(axis: TimeAxis, length: float) -> str:
    """A length in spans, in the largest unit of which it has two."""
    length *= axis.span
    if not (axis.is_date or axis.is_duration):
        text = number(float(f"{length:.2g}"))
        return f"{text} time unit{'s' * (text != '1')}"
    for unit, seconds in UNITS.items():
        if length >= 2 * seconds:
            return counted(round(length / seconds), unit)
    return f"{length:.2g} seconds"
