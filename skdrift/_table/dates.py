"""Dates, however they are stored or spelt, as microseconds since 1970 in UTC."""

import datetime as dt
import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .frame import Column, distinct
from .numbers import MARKERS, tidy

DATE_TYPES = (dt.date, np.datetime64, pd.Period)
EPOCH = dt.datetime(1970, 1, 1)
UTC_EPOCH = EPOCH.replace(tzinfo=dt.UTC)
MICROSECOND = dt.timedelta(microseconds=1)

CLOCK = re.compile(
    r"(?:,? (?:at )?|(?<=\d)[t_])(\d\d?)(?=:| ?[ap]\.?m)(?::(\d\d))?"
    r"(?::(\d\d)(?:[.,](\d+))?)?(?: ?([ap])\.?m\.?)?"
    r" ?(z|utc|gmt)?(?:([-+])(\d\d?):?(\d\d)?(?: ?[(\[].*)?)?"
)
YEAR_LAST = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)\.?")
YEAR_FIRST = re.compile(r"(\d{4})[-/. 年m]+(\d\d?)(?:[-/. 月]+(\d\d?))?[.月日]?")
COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(?:(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?)?")
QUARTER = re.compile(r"(\d{4})[-/ ]?q([1-4])|q([1-4])[-/ ]?(\d{4})")
MONTH = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|^\d\d?[-/.]\d{4}$")
WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b[.,]?")


class AmbiguousDate(ValueError):
    """Day and month could be either way round."""


@dataclass(frozen=True)
class DateFormat:
    """How a column writes its dates. One without a time zone is taken as UTC.

    Attributes
    ----------
    day_first : bool or None
        Whether 01/02/2024 is in February, if the training rows showed it.
    compact : bool
        Whether integers such as 20240131 stand for dates.
    """

    day_first: bool | None = None
    compact: bool = False

    @classmethod
    def learn(cls, values: list, name: Any) -> "DateFormat":
        starts = {tidy(v[:32]).split(":")[0] for v in values if _may_end_in_year(v)}
        found = [YEAR_LAST.match(WEEKDAY.sub("", text).strip(" '")) for text in starts]
        fields = np.array([m.groups() for m in found if m], dtype=int).reshape(-1, 3)
        first, second, last = (set(field.tolist()) for field in fields.T)
        day_first, month_first = (max(f, default=0) > 12 for f in (first, second))
        could_be_days = max(last, default=0) <= 31 and len(first) < len(last)
        if day_first and (month_first or could_be_days):
            example = next(m.group() for m in sorted(filter(None, found), key=_first))
            problem = "both day and month first" if month_first else "no clear year"
            raise ValueError(
                f"Column {name!r} has dates with {problem}, such as {example!r}. "
                + _cure(name)
            )
        return cls(day_first if day_first or month_first else None)

    def read(self, column: Column, name: Any) -> np.ndarray:
        """Return float64 microseconds, with NaN where a date is missing."""
        return self.read_zoned(column, name)[0]

    def read_zoned(self, column: Column, name: Any) -> tuple[np.ndarray, np.ndarray]:
        """Also return each date's offset from UTC, with NaN where it has no zone."""
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            utc = self.read(column.tz_convert(None).to_numpy(), name)
            return utc, self.read(column.tz_localize(None).to_numpy(), name) - utc
        if column.dtype.kind == "M":
            instants = column.astype("M8[us]", copy=False)
            utc = np.where(np.isnat(instants), np.nan, instants.view(np.int64))
            return utc, np.full(len(utc), np.nan)
        values, rows = distinct(column, name)
        both = np.array([_microseconds(self._moment(v, name)) for v in values], float)
        return both[rows, 0], both[rows, 1]

    def _moment(self, value: Any, name: Any) -> dt.datetime | None:
        if value is None or isinstance(value, dt.datetime):
            return value
        if isinstance(value, pd.Period):
            return value.start_time
        if isinstance(value, dt.date | np.datetime64):
            return pd.Timestamp(value)
        if not isinstance(value, str) and not self.compact:
            raise ValueError(
                f"Column {name!r} should hold dates, but holds the number {value!r}. "
                "Convert numbers to dates, for example with "
                f"pandas.to_datetime(X[{name!r}], unit='s')."
            )
        try:
            return parse_date(str(value), self.day_first)
        except AmbiguousDate:
            problem = "whose day and month (or year) could be either way round"
        except (ValueError, OverflowError):
            if tidy(str(value)) in MARKERS:
                return None
            order = {True: "day-first ", False: "month-first ", None: ""}
            problem = f"which is not a {order[self.day_first]}date that can be read"
        raise ValueError(f"Column {name!r} holds {value!r}, {problem}. {_cure(name)}")


def parse_date(text: str, day_first: bool | None) -> dt.datetime:
    """Read one date, by itself, or raise ValueError."""
    if text[4:5] == "-":
        try:
            return dt.datetime.fromisoformat(text)
        except ValueError:
            pass
    text = tidy(text).lstrip("'")
    clock = CLOCK.search(text)
    if not clock:
        return _parse_day(text, day_first)
    day = _parse_day(text[: clock.start()] + " " + text[clock.end() :], day_first)
    hour, minute, second, fraction, half, utc, sign, *offset = clock.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "p")
    if hours > 24 or int(minute) > 59 or int(second) > 60:
        raise ValueError(text)
    ahead = (60 * int(offset[0]) + int(offset[1])) * (-1 if sign == "-" else 1)
    seconds = 3600 * hours + 60 * int(minute) + int(second)
    if utc != "0" or sign != "0":
        day = day.replace(tzinfo=dt.timezone(dt.timedelta(minutes=ahead)))
    return day + dt.timedelta(0, seconds, int(fraction[:6].ljust(6, "0")))


@functools.lru_cache(maxsize=4096)
def _parse_day(text: str, day_first: bool | None) -> dt.datetime:
    text = WEEKDAY.sub("", text).strip(" ,")
    if match := YEAR_LAST.fullmatch(text):
        first, second, year = map(int, match.groups())
        could_swap = first != second and max(first, second) <= 12
        if day_first is None and (could_swap or (first > 12 and year <= 31)):
            raise AmbiguousDate(text)
        if year < 100:
            year += 2000 if year < 69 else 1900
        if day_first or (day_first is None and first > 12):
            return dt.datetime(year, second, first)
        return dt.datetime(year, first, second)
    if match := YEAR_FIRST.fullmatch(text) or COMPACT.fullmatch(
        text.removesuffix(".0")
    ):
        fields: list = [int(field) for field in match.groups() if field]
        return (
            dt.datetime(*fields) if fields[2:] else dt.datetime(fields[0], fields[1], 1)
        )
    if match := QUARTER.fullmatch(text):
        quarter, year = sorted(int(field) for field in match.groups() if field)
        return dt.datetime(year, 3 * quarter - 2, 1)
    if MONTH.search(text) and (named := pd.Timestamp(text)).year > 1:  # 1: no year.
        return named.to_pydatetime()
    return dt.datetime.fromisoformat(text.upper())


def is_date(value: Any) -> bool:
    """Whether a value is a date, or text that reads as one in some order."""
    try:
        return isinstance(value, DATE_TYPES) or bool(parse_date(str(value), None))
    except (ValueError, OverflowError) as error:
        return isinstance(error, AmbiguousDate)


def date_format(column: Column, name: Any) -> DateFormat:
    """The format of a column that is known to hold dates."""
    if column.dtype.kind == "M":
        return DateFormat()
    return DateFormat.learn(distinct(column, name)[0], name)


def _microseconds(moment: dt.datetime | None) -> tuple[float, float]:
    if moment is None:
        return np.nan, np.nan
    if isinstance(moment, pd.Timestamp):
        moment = moment.to_pydatetime(warn=False)
    if (offset := moment.utcoffset()) is None:
        return (moment - EPOCH) // MICROSECOND, np.nan
    return (moment - UTC_EPOCH) // MICROSECOND, offset // MICROSECOND


def _may_end_in_year(value: Any) -> bool:
    return isinstance(value, str) and not value[:4].isdecimal()


def _first(match: re.Match) -> int:
    return -int(match[1])


def _cure(name: Any) -> str:
    return (
        "Write dates as 2024-01-31, or convert the column with the format that it "
        f"has, as in pandas.to_datetime(X[{name!r}], format='%d/%m/%Y')."
    )
