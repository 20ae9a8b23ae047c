"""Time zones: from instants in UTC to the wall clock, and back."""

import datetime as dt
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .frame import FEW_ROWS, Column

EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
HOUR = 3600e6  # Instants and offsets are in microseconds.
MAX_CHANGES = 400  # With more, rows come from many places, and share no clock.


@dataclass(frozen=True)
class Zone:
    """The clock by which a time column was kept at fit.

    Attributes
    ----------
    name : str or None
        A name that pandas knows, such as "Europe/Paris" or "UTC+01:00". None if the
        times had no zone, or only offsets.
    changes, offsets : tuple of float
        If they had only offsets, as text has: from when each one held.
    optional : bool
        Whether later times may come with a zone or without one, which means UTC.
    """

    name: str | None = None
    changes: tuple[float, ...] = ()
    offsets: tuple[float, ...] = ()
    optional: bool = False

    @classmethod
    def fit(cls, column: Column, utc: np.ndarray, written: np.ndarray) -> "Zone":
        """``written`` holds each row's offset from UTC, or NaN if it has none."""
        if np.isnan(written[0]):
            return cls()
        if column.dtype.kind == "M":
            names = {_name(column.tz)}
        else:
            names = {_name(getattr(v, "tzinfo", None)) for v in pd.unique(column)}
        if len(names) == 1 and None not in names:
            return cls(names.pop())
        order = np.lexsort((written, utc))
        starts = order[np.diff(written[order], prepend=np.inf) != 0]
        if len(starts) > MAX_CHANGES:
            starts = np.array([written.argmin(), written.argmax(), order[-1]])
            utc = np.full(len(utc), -np.inf)
        return cls(None, tuple(utc[starts].tolist()), tuple(written[starts].tolist()))

    @property
    def is_aware(self) -> bool:
        return bool(self.name or self.offsets)

    def check(self, written: np.ndarray, label: Any) -> None:
        """Refuse a mix of times with a zone and times without one."""
        wrong = np.isnan(written) == self.is_aware
        if self.optional or not np.count_nonzero(wrong):
            return
        has, had, cure = ("a", "none", "None")
        if self.is_aware:
            has, had, cure = ("no", "one", repr(self.name or "UTC"))
        raise ValueError(
            f"The time column {label!r} has {has} time zone at position "
            f"{wrong.argmax()}, but the first training row had {had}. Give every time "
            f"a zone or none, as with pandas.to_datetime(...).dt.tz_localize({cure})."
        )

    def offset(self, utc: np.ndarray, written: np.ndarray | None = None) -> Any:
        """The wall clock minus UTC, at each instant."""
        if self.name and len(utc) <= FEW_ROWS:
            times = (EPOCH + dt.timedelta(microseconds=u) for u in utc.tolist())
            ahead: Any = (t.astimezone(_tzinfo(self.name)).utcoffset() for t in times)
            return np.array([1e6 * offset.total_seconds() for offset in ahead])
        if self.name:
            times = pd.DatetimeIndex(as_datetimes(utc), tz="UTC").tz_convert(self.name)
            return times.tz_localize(None).asi8 - utc
        if not self.offsets:
            return 0.0
        known = np.take(self.offsets, np.searchsorted(self.changes[1:], utc, "right"))
        if written is None:
            return known
        # An offset stands as written, unless it is more than a change to or from summer
        # time, or a switch to UTC: then the rows were converted to another zone.
        low, high = min(self.offsets) - HOUR, max(self.offsets) + HOUR
        in_utc = (written == 0) & (0 not in self.offsets)
        return np.where((low <= written) & (written <= high) & ~in_utc, written, known)

    def to_utc(self, local: np.ndarray) -> np.ndarray:
        """The inverse of adding ``offset``."""
        return local - self.offset(local - self.offset(local))


def as_datetimes(microseconds: Any) -> np.ndarray:
    return np.asarray(microseconds).astype(np.int64).view("M8[us]")


@functools.cache
def _tzinfo(name: str) -> dt.tzinfo:
    return pd.DatetimeTZDtype(tz=name).tz


def _name(zone: Any) -> str | None:
    if zone is None:
        return None
    if (fixed := zone.utcoffset(None)) is not None:
        return str(dt.timezone(fixed))
    return getattr(zone, "key", None) or getattr(zone, "zone", None)  # zoneinfo, pytz
