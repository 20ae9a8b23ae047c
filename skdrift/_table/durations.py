"""Lengths of time as users give them: "90D", "6 months", a timedelta."""

import datetime as dt
import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset
from pandas.tseries.offsets import BaseOffset

CALENDAR = re.compile(r"(\d*) ?(?:(M|mo|months?)|(Q|quarters?)|(Y|y|years?))")


def as_step(duration: Any) -> pd.Timedelta | BaseOffset:
    """A fixed length, or a step of the calendar such as a month."""
    if isinstance(duration, dt.timedelta | np.timedelta64):
        return pd.Timedelta(duration)
    if isinstance(duration, str) and (
        bare := re.fullmatch(r"([\d.]*) ?m", duration.strip())
    ):
        raise ValueError(
            f"{duration!r} could be minutes or months. Write '{bare[1]}min' or "
            f"'{bare[1]} months'."
        )
    if isinstance(duration, str) and (match := CALENDAR.fullmatch(duration.strip())):
        return to_offset(match[1] + ("MS" if match[2] else "QS" if match[3] else "YS"))
    if isinstance(duration, BaseOffset) or re.search("[a-zA-Z]", str(duration)):
        # Frequencies come first: to Timedelta, "1MS" is a millisecond.
        for parse in to_offset, pd.Timedelta:
            try:
                step = parse(duration)
            except (TypeError, ValueError):
                continue
            if isinstance(step, pd.offsets.Tick | pd.offsets.Day):
                return pd.Timedelta(step.nanos)
            if not pd.isna(step):
                return step
    raise ValueError(
        f"{duration!r} is not a duration. Write one like '90D', '12h' or '6 months', "
        "or pass a timedelta."
    )


def seconds_in(duration: Any) -> float:
    """The length of a duration; that of a calendar step is its average."""
    step = as_step(duration)
    if isinstance(step, BaseOffset):
        start = step.rollforward(pd.Timestamp("2001-01-01").as_unit("s"))
        return ((start + 48 * step) - start).total_seconds() / 48
    return step / pd.Timedelta(seconds=1)


def calendar_edges(first: Any, last: Any, step: BaseOffset) -> np.ndarray:
    """The instants between two dates at which a new calendar period starts."""
    day = pd.Timedelta(days=1)
    # "ME", "QE", "YE" and "W" are named after the last day of their periods.
    ends = type(step).__name__.endswith("End") or isinstance(step, pd.offsets.Week)
    shift = day if ends else 0 * day
    start = step.rollback(pd.Timestamp(first).normalize() - shift)
    return (pd.date_range(start, last, freq=step) + shift).to_numpy()
