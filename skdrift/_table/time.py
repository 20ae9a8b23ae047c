"""The time column, as a number that runs from 0 to 1 over the training rows."""

import datetime as dt
import re
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from .dates import COMPACT, DateFormat, is_date
from .durations import as_step, calendar_edges, seconds_in
from .frame import Column, Table, distinct, integer_labels
from .locate import fetch, locate
from .numbers import NumberFormat, spell
from .strays import find_new_strays, find_strays
from .zones import Zone, as_datetimes

YEAR_DOT_MONTH = re.compile(r"(?:18|19|20)\d\d\.(?:0[1-9]|1[0-2]?)")
PACKED = re.compile(rf"{COMPACT.pattern}|\d{{4}}\.0[1-9]")

FEW_TIMES = 32  # Up to this many distinct times, each is a period of its own.
AUTO_PERIODS = 10
MAX_PAUSE = dt.timedelta(300)  # Always plausible; a mistyped year jumps further.


@dataclass(frozen=True)
class TimeAxis:
    """Where a table keeps its time, how it is written, and the training range.

    ``t = (time - origin) / extent``, with dates in microseconds. A single training
    time has t = 0, and an extent of one day or one unit. ``step`` is the mean
    distance in t between distinct training times, and ``labels`` are the columns'
    names if those are integers.

    Examples
    --------
    >>> X = pd.DataFrame({"day": ["2024-01-01", "2024-01-11"]})
    >>> axis = TimeAxis.fit(X, "day")
    >>> axis.read(pd.DataFrame({"day": ["16 Jan 2024"]})), axis.length("2D")
    (array([1.5]), 0.2)
    """

    name: str | None
    position: int | None
    format: DateFormat | NumberFormat
    origin: float
    extent: float
    is_duration: bool = False
    zone: Zone = Zone()
    step: float = 0.0
    labels: tuple[int, ...] = ()

    @classmethod
    def fit(cls, X: Any, time_column: Any) -> "TimeAxis":
        table = X if isinstance(X, Table) else Table(X)
        name, position = locate(table, time_column)
        column, label = fetch(table, name, position), _label(name, position)
        form = _time_format(column, label)
        times, written = _read(form, column, label)
        zone = Zone()
        if written is not None:
            zone = Zone.fit(column, times, written)
            zone.check(written, label)
        one = 86_400e6 if isinstance(form, DateFormat) else 1.0
        origin, extent = float(times.min()), float(np.ptp(times)) or one
        n_steps = len(pd.unique(times)) - 1
        step, is_duration = 1 / n_steps if n_steps else np.inf, column.dtype.kind == "m"
        rest = is_duration, zone, step, integer_labels(table.native)
        axis = cls(name, position, form, origin, extent, *rest)
        if len(strays := find_strays(times)):
            t = (times - origin) / extent
            axis._refuse(t, strays, np.delete(t, strays))
        return axis

    @property
    def is_date(self) -> bool:
        return isinstance(self.format, DateFormat)

    @property
    def span(self) -> float:
        """The training range: in seconds for dates, else in the column's own unit."""
        return self.extent / 1e6 if self.is_date else self.extent

    def read(self, X: Any) -> np.ndarray:
        """Each row's elapsed time, as float64."""
        return (self._times(X)[0] - self.origin) / self.extent

    def read_local(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """Elapsed time, and the wall clock in the zone of fit (None for numbers)."""
        times, written = self._times(X)
        t = (times - self.origin) / self.extent
        if written is None:
            return t, None
        return t, as_datetimes(times + self.zone.offset(times, written))

    def check_new(self, t: np.ndarray, newest: float) -> None:
        """Refuse stray times among new labels. ``newest`` is the latest so far."""
        newest = max(newest, 1.0)
        pause = self.length(MAX_PAUSE) if self.is_date and len(t) == 1 else 0.0
        if len(strays := find_new_strays(t, newest, self.step, pause)):
            rest = np.append(np.delete(t, strays), [0, newest])
            advice = " If it is right, pass it along with more rows of its time."
            self._refuse(t, strays, rest, advice)

    def local(self, t: Any) -> np.ndarray:
        """The wall clock at times on an axis of dates, as datetime64."""
        utc = self.instants(t).view(np.int64)
        return as_datetimes(utc + self.zone.offset(utc))

    def from_local(self, local: Any) -> np.ndarray:
        """The inverse of ``local``."""
        utc = self.zone.to_utc(np.asarray(local, dtype="M8[us]").view(np.int64))
        return (utc - self.origin) / self.extent

    def column(self, t: Any) -> Any:
        """Values for a time column that ``read`` takes back to t, zone and all."""
        if not self.zone.is_aware:
            return self.instants(t)
        utc = pd.DatetimeIndex(self.instants(t), tz="UTC")
        if self.zone.name:
            return utc.tz_convert(self.zone.name)
        offsets = self.zone.offset(utc.asi8) / 1e6
        zones = (dt.timezone(dt.timedelta(seconds=seconds)) for seconds in offsets)
        return pd.Index(map(pd.Timestamp.tz_convert, utc, zones), dtype=object)

    def _times(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        column = fetch(Table.of(X, self.labels), self.name, self.position)
        label = _label(self.name, self.position)
        times, written = _read(self.format, column, label)
        if written is not None:
            self.zone.check(written, label)
        return times, written

    def _refuse(
        self, t: np.ndarray, strays: np.ndarray, rest: np.ndarray, more: str = ""
    ) -> None:
        shown = np.r_[rest.min(), rest.max(), t[strays[:5]]]
        if self.is_date:
            texts = np.datetime_as_string(self.local(shown), "auto").tolist()
        else:
            texts = [f"{number:.12g}" for number in self.instants(shown)]
        named = map("{} at position {}".format, texts[2:], strays)
        raise ValueError(
            f"The time column {_label(self.name, self.position)!r} has {len(strays)} "
            f"stray time(s), far from the rest, which run from {texts[0]} to "
            f"{texts[1]}: {', '.join(named)}. Correct or drop each such row.{more}"
        )

    def length(self, duration: Any) -> float:
        """A duration, or a number in a numeric column's own unit, in units of t."""
        label = _label(self.name, self.position)
        if isinstance(duration, Real) and not isinstance(duration, np.timedelta64):
            if self.is_date:
                raise ValueError(
                    f"The time column {label!r} holds dates, so {duration!r} needs a "
                    f"unit. Give a duration such as '{duration}D'."
                )
            return float(duration) / self.span
        if not (self.is_date or self.is_duration):
            raise ValueError(
                f"The time column {label!r} holds plain numbers, so {duration!r} has "
                "no meaning. Give a number in the column's unit, or make it dates."
            )
        return seconds_in(duration) / self.span

    def instants(self, t: Any) -> np.ndarray:
        """The inverse of ``read``: datetime64 in UTC, or numbers."""
        elapsed = np.asarray(t, dtype=np.float64) * self.extent
        if self.is_date:
            return (self.origin + np.rint(elapsed)).astype(np.int64).astype("M8[us]")
        # Undo the rounding of the division, so that whole numbers come back whole.
        whole = np.rint(times := self.origin + elapsed)
        return np.where(abs(times - whole) < 1e-14 * self.extent, whole, times)

    def periods(self, t: Any, periods: Any = "auto") -> np.ndarray:
        """Label each time with its period, from 0 in time order. Ties stay together.

        Parameters
        ----------
        t : array of shape (n,)
            Times, from ``read``.
        periods : "auto", int, float or duration
            An int asks for at most that many periods, with about equal numbers of rows.
            A duration or calendar frequency, or a float for numeric time, is the
            length of one. Periods without rows get no label.
        """
        times, rows, counts = np.unique(t, return_inverse=True, return_counts=True)
        if isinstance(periods, str) and periods == "auto":
            periods = len(times) if len(times) <= FEW_TIMES else AUTO_PERIODS
        is_count = isinstance(periods, Integral | np.integer)
        is_count = is_count and not isinstance(periods, np.timedelta64)
        if not (periods if is_count else self.length(periods)) > 0:
            raise ValueError(f"periods must be positive, not {periods!r}.")
        if not is_count:
            bins = self._bins(times, periods)
        elif len(times) <= periods:
            return rows
        else:
            bins = (counts.cumsum() - counts / 2) * periods // len(rows)
        bins = np.maximum.accumulate(bins)  # Even when the clocks go back.
        return np.unique(bins, return_inverse=True)[1][rows]

    def _bins(self, times: np.ndarray, length: Any) -> np.ndarray:
        """Fixed lengths count from the first training time, or its midnight."""
        if not self.is_date:
            return np.floor(times / self.length(length) + 1e-9)
        instants, step = self.local(times), as_step(length)
        if isinstance(step, pd.Timedelta):
            midnight = self.local([0]).astype("M8[D]")
            return (instants - midnight) // step.to_timedelta64()
        edges = calendar_edges(instants.min(), instants.max(), step)
        return np.searchsorted(edges, instants, side="right")


def _time_format(column: Column, label: Any) -> DateFormat | NumberFormat:
    """Numbers are plain numbers, unless they spell dates, as 20240131 does."""
    if column.dtype.kind in "mM":
        return DateFormat() if column.dtype.kind == "M" else NumberFormat()
    sample = [value for value in distinct(column[:200], label)[0] if value]
    is_numeric = 2 * sum(map(_is_number, sample)) >= len(sample)
    is_packed = any(PACKED.fullmatch(str(value).strip()) for value in sample)
    if is_numeric and not is_packed and column.dtype.kind in "biuf":
        return NumberFormat()
    values = [value for value in distinct(column, label)[0] if value is not None]
    if not is_numeric:
        return DateFormat.learn(values, label)
    if is_packed:
        texts = [str(value).strip() for value in values]
        if (
            all(map(YEAR_DOT_MONTH.fullmatch, texts))
            and len({t[:4] for t in texts}) > 1
        ):
            raise ValueError(
                f"The time column {label!r} seems to hold years and months, such as "
                f"{texts[0]}, and not fractions of a year. Use pandas.to_datetime("
                f"X[{label!r}].astype(float).map('{{:.2f}}'.format), format='%Y.%m')."
            )
        sample = texts[:: 1 + len(texts) // 500]
        if _mostly(sample, COMPACT.fullmatch):
            form = DateFormat.learn(sample, label, compact=True)
            weeks = form.weeks and _mostly(sample, lambda t: "01" <= t[4:6] <= "53")
            if weeks or _mostly(sample, is_date):  # The others are typos, to be named.
                return DateFormat(compact=True, weeks=weeks)
    return NumberFormat.learn(values)


def _mostly(texts: list[str], test: Any) -> bool:
    return sum(not test(text) for text in texts) <= len(texts) // 20


def _is_number(value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, Real) or not is_date(value)
    number = spell(value)  # "2019 Jan" looks like a number with a unit.
    return number is not None and not (number.unit and is_date(value))


def _read(
    form: DateFormat | NumberFormat, column: Column, label: Any
) -> tuple[np.ndarray, np.ndarray | None]:
    """The times, and for dates their offsets from UTC."""
    if isinstance(form, NumberFormat):
        return _complete(form.read(column, label), label), None
    times, written = form.read_zoned(column, label)
    return _complete(times, label), written


def _complete(times: np.ndarray, label: Any) -> np.ndarray:
    finite = np.isfinite(times)
    if np.count_nonzero(finite) < len(times):
        rows = np.flatnonzero(~finite)
        problem = "missing (NaN or NaT)" if np.isnan(times[rows[0]]) else "infinite"
        raise ValueError(
            f"The time column {label!r} is {problem} in {len(rows)} row(s), first at "
            f"position {rows[0]}. Fill in those times, or drop the rows."
        )
    return times


def _label(name: str | None, position: int | None) -> str | int:
    return name or ("index" if position is None else position)
