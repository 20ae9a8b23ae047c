"""Dates, however they are stored or spelt, as microseconds since 1970 in UTC."""

import datetime as dt
import functools
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .frame import Column, distinct
from .numbers import MARKERS, tidy

DATE_TYPES = (dt.date, np.datetime64, pd.Period)
EPOCH = dt.datetime(1970, 1, 1)

# A day's format, by the shape of its fields: Y is four digits, n is one or two, b is a
# month's name, q a quarter and w a week. Two formats are for day first and month first.
FORMATS = {
    "nnY": ("%d %m %Y", "%m %d %Y"),
    "nnn": ("%d %m %y", "%m %d %y"),
    **dict.fromkeys(["Ynn", "Ybn"], ("%Y %m %d",)),
    **dict.fromkeys(["Yn", "Yb", "Yq"], ("%Y %m",)),
    **dict.fromkeys(["nY", "bY", "qY"], ("%m %Y",)),
    **dict.fromkeys(["bn", "qn"], ("%m %y",)),
    **{"nbY": ("%d %m %Y",), "nbn": ("%d %m %y",), "nb": ("%y %m",)},
    **{"bnY": ("%m %d %Y",), "bnn": ("%m %d %y",)},
    **{"Yw": ("%G %V %u",), "Ywn": ("%G %V %u",)},
}
MONTHS = "january february march april may june july august september october "
MONTHS += "november december"
NAMES = {m[:n]: k for k, m in enumerate(MONTHS.split(), 1) for n in (3, 4, 9)}
FIELD = re.compile(r"[qw]?\d+|[qw](?=[qw]\d)|[^\W\d_]+|[^-/.,' \w]")
FILLER = re.compile(
    r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|[mqw]|[年月日]"
)
COMPACT = re.compile(
    r"((?:19|20)\d\d)(\d\d)(?:(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?)?(?:\.0)?"
)
CLOCK = re.compile(
    r"(?:^|,? (?:at )?|(?<=\d)[t_]|(?<=\d{4}):)(\d\d?)(?=:| ?[ap]\.?m\b)(?::(\d\d))?"
    r"(?::(\d\d)(?:[.,](\d+))?)?(?: ?([ap])\.?m\.?)?"
    r" ?(z|utc|gmt)?(?:([-+])(\d\d?):?(\d\d)?(?: ?[(\[].*)?)?"
)


class AmbiguousDate(ValueError):
    """Day, month and year could be in more than one order."""


@dataclass(frozen=True)
class DateFormat:
    """How a column writes its dates.

    Attributes
    ----------
    day_first : bool or None
        Whether 01/02/2024 is in February, if the training rows showed it.
    compact : bool
        Whether integers such as 20240131 stand for dates.
    weeks : bool
        Whether 2024-05 is an ISO week, and not a month.
    first_year : int
        The first of the hundred years that two digits can stand for.
    """

    day_first: bool | None = None
    compact: bool = False
    weeks: bool = False
    first_year: int = 1969

    @classmethod
    def learn(cls, values: list, name: Any, compact: bool = False) -> "DateFormat":
        """Settle what one date cannot show, from a column's distinct values."""
        shapes: dict[str, dict[tuple, str]] = defaultdict(dict)
        for text in (str(value) for value in values if value is not None):
            if not (text[4:5] == text[7:8] == "-"):
                shape, fields = _fields(_split(text)[0])
                shapes[shape][fields] = text
        years = set()
        for shape in sorted(shapes.keys() & {"nnn", "nbn", "bnn", "bn", "nb", "qn"}):
            days = sorted(shapes[shape])
            years |= {day[0 if shape == "nb" else -1] for day in days}
            if _year_may_be_day(shape, days):
                raise _error(name, shapes[shape][days[-1]], "with no clear year")
        pairs = shapes["Yn"]
        # Many weeks go past 12, unlike typos, and several share a year, unlike 2019-20.
        weeks = sum(n > 12 for _, n in pairs) > max(2, len(pairs) / 10)
        weeks = weeks and len({year for year, _ in pairs}) < len(pairs)
        day_first = _day_first(shapes["nnY"] | shapes["nnn"], name)
        return cls(day_first, compact, weeks, _first_year(years))

    def read(self, column: Column, name: Any) -> np.ndarray:
        """Return float64 microseconds, with NaN where a date is missing."""
        return self.read_zoned(column, name)[0]

    def read_zoned(self, column: Column, name: Any) -> tuple[np.ndarray, np.ndarray]:
        """Also return each date's offset from UTC: NaN if it has no zone."""
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            utc = self.read(column.tz_convert(None).to_numpy(), name)
            return utc, self.read(column.tz_localize(None).to_numpy(), name) - utc
        if column.dtype.kind == "M":
            instants = column.astype("M8[us]", copy=False)
            utc = np.where(np.isnat(instants), np.nan, instants.view(np.int64))
            return utc, np.full(len(utc), np.nan)
        values, rows = distinct(column, name)
        both = np.array([self._microseconds(v, name) for v in values], dtype=float)
        return both[:, 0][rows], both[:, 1][rows]

    def parse(self, text: str) -> dt.datetime:
        """Read one date, or raise ValueError."""
        if text[4:5] in "-W" or text[8:9] == "T":
            with suppress(ValueError):
                return dt.datetime.fromisoformat(text)
        day, clock = _split(text)
        if not clock:
            return _parse_day(day, self)
        hour, minute, second, fraction, half, utc, sign, *offset = clock
        hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "p")
        if hours > 24 or int(minute) > 59 or int(second) > 60:
            raise ValueError(text)
        seconds = 3600 * hours + 60 * int(minute) + int(second)
        elapsed = dt.timedelta(0, seconds, int(fraction[:6].ljust(6, "0")))
        if utc == sign == "0":
            return _parse_day(day, self) + elapsed
        ahead = dt.timedelta(hours=int(offset[0]), minutes=int(offset[1]))
        zone = dt.timezone(-ahead if sign == "-" else ahead)
        return (_parse_day(day, self) + elapsed).replace(tzinfo=zone)

    def _microseconds(self, value: Any, name: Any) -> tuple[float, float]:
        if value is not None and not isinstance(value, dt.datetime):
            value = self._convert(value, name)
        if value is None:
            return np.nan, np.nan
        offset, unit = value.utcoffset(), dt.timedelta.resolution
        wall = (dt.datetime.combine(value, value.time()) - EPOCH) // unit
        return (
            (wall, np.nan)
            if offset is None
            else (wall - offset // unit, offset // unit)
        )

    def _convert(self, value: Any, name: Any) -> dt.datetime | None:
        if isinstance(value, DATE_TYPES):
            return pd.Timestamp(getattr(value, "start_time", value))
        if not isinstance(value, str) and not self.compact:
            raise ValueError(
                f"Column {name!r} should hold dates, but holds the number {value!r}. "
                "Convert numbers to dates, for example with "
                f"pandas.to_datetime(X[{name!r}], unit='s')."
            )
        try:
            return self.parse(str(value))
        except AmbiguousDate:
            problem = "whose day and month (or year) could be either way round"
            raise _error(name, value, problem) from None
        except (ValueError, OverflowError):
            if tidy(str(value)) in MARKERS:
                return None
        order = {True: "day-first ", False: "month-first ", None: ""}[self.day_first]
        raise ValueError(
            f"Column {name!r} holds {value!r}, which is not a {order}date that can be "
            "read. Correct it, or write dates as 2024-01-31 or 2024-01-31T09:30+01:00."
        )


def is_date(value: Any) -> bool:
    """Whether a value is a date, or text that reads as one in some order."""
    try:
        return isinstance(value, DATE_TYPES) or bool(DateFormat().parse(str(value)))
    except (ValueError, OverflowError) as error:
        return isinstance(error, AmbiguousDate)


def _split(text: str) -> tuple[str, tuple[str, ...]]:
    """A date's day, and the groups of ``CLOCK`` if it has a time of day."""
    text = tidy(text).lstrip("'")
    if compact := COMPACT.fullmatch(text):
        parts = compact.groups("0")
        return " ".join(filter(None, compact.groups()[:3])), parts[3:] + ("0",) * 6
    if clock := CLOCK.search(text):
        day = f"{text[: clock.start()]} {text[clock.end() :]}".strip()
        return _split(day)[0] if day.isdecimal() else day, clock.groups("0")
    return text, ()


@functools.lru_cache(maxsize=4096)
def _fields(day: str) -> tuple[str, tuple[int, ...]]:
    """A day's shape, as in ``FORMATS``, and its fields. Quarters become months."""
    fields = []
    for word in FIELD.findall(day):
        if word.isdecimal():
            fields.append(({1: "n", 2: "n", 4: "Y"}.get(len(word), "?"), int(word)))
        elif word[1:].isdecimal():
            n = int(word[1:])
            fields.append((word[0], 3 * n - 2 if word[0] == "q" else n))
        elif not FILLER.fullmatch(word):
            fields.append(("b" if word in NAMES else "?", NAMES.get(word, 0)))
    return "".join(kind for kind, _ in fields), tuple(n for _, n in fields)


def _strptime(fields: tuple[int, ...], form: str) -> dt.datetime | None:
    codes = form.split()  # A week without a day is its Monday.
    text = " ".join(
        f"{n:0{1 + (c == '%y')}}" for n, c in zip([*fields, 1], codes, strict=False)
    )
    with suppress(ValueError):
        return dt.datetime.strptime(text, form)
    return None


@functools.lru_cache(maxsize=4096)
def _parse_day(day: str, learnt: DateFormat) -> dt.datetime:
    shape, fields = _fields(day)
    forms = FORMATS.get("Yw" if learnt.weeks and shape == "Yn" else shape, ())
    if len(forms) == 2 and learnt.day_first is not None:
        forms = (forms[not learnt.day_first],)
    readings = {date for form in forms if (date := _strptime(fields, form))}
    if not readings:
        raise ValueError(day)
    year_first = (
        shape == "nnn" and len(forms) == 2 and fields[0] > 12 and fields[2] <= 31
    )
    if len(readings) > 1 or year_first:
        raise AmbiguousDate(day)
    date, first = readings.pop(), learnt.first_year
    return date.replace(first + (date.year - first) % 100) if "%y" in forms[0] else date


def _day_first(days: dict[tuple, str], name: Any) -> bool | None:
    """The order that a day above 12 proves, or that alone spaces the dates evenly."""
    day_first, month_first = (any(day[k] > 12 for day in days) for k in (0, 1))
    if day_first and month_first:
        examples = [days[max(days, key=lambda day: day[k])] for k in (0, 1)]
        raise ValueError(
            f"Column {name!r} has dates with both day and month first, such as "
            f"{examples[0]!r} and {examples[1]!r}. Write them all in one order."
        )
    if day_first or month_first or len(days) < 4:
        return day_first if day_first or month_first else None
    # 01/MM/YYYY is the first of each month, and not twelve days of each January.
    first, second, year = np.array(list(days)).T
    year = year + 100 * (year < _first_year(set((year % 100).tolist())) % 100)
    unevenness = []
    for day, month in (first, second), (second, first):
        gaps = np.diff(np.unique(372 * year + 31 * month + day))
        unevenness.append(gaps.max() / np.median(gaps))
    if min(unevenness) <= 3 and max(unevenness) >= 20:
        return bool(unevenness[0] < unevenness[1])
    return None


def _year_may_be_day(shape: str, days: list[tuple]) -> bool:
    """Whether what passes for a year of two digits behaves like a day of the month."""
    others, years = (
        {day[k] for day in days} for k in ((1, 0) if shape == "nb" else (0, -1))
    )
    if max(years) > 31 or shape not in ("nnn", "bn", "nb"):
        return False
    if shape == "nnn":
        return max(others) > 12 and len(others) < len(years)
    return min(years) > 0 and (
        len(others) == 1 or (min(years) <= 7 and max(years) >= 28)
    )


def _first_year(years: set[int]) -> int:
    """1969, as in POSIX, unless that parts the years: then the widest gap's middle."""
    ordered = np.array(sorted(1969 + (year - 69) % 100 for year in years) or [1969])
    gaps = np.diff(ordered, append=ordered[0] + 100)
    k = gaps.argmax()
    return 1969 if gaps[k] == gaps[-1] else int(ordered[k] + gaps[k] // 2 + 1) - 100


def _error(name: Any, text: str, problem: str) -> ValueError:
    """The error for an ambiguous date, with each format that reads it."""
    shape = _fields(_split(text)[0])[0]
    forms = {"bn": ["%b %y"], "nb": ["%y %b"]}.get(shape, [*FORMATS[shape], "%y %m %d"])
    template = re.sub(r"(?i)[ap]m$", "%p", re.sub(r"(?<=:\d\d)[-+][\d:]+$", "%z", text))
    template = re.sub(r"\d+|[A-Za-z]{3,}", "{}", template)
    clock, cures = ["%I" if "%p" in template else "%H", "%M", "%S", "%f"], []
    for form in forms:
        with suppress(ValueError, IndexError):
            dt.datetime.strptime(text, spelt := template.format(*form.split(), *clock))
            cures.append(f"format={spelt!r}")
    cures = cures or [f"format='mixed', dayfirst={b}" for b in (True, False)]
    if shape in ("bn", "nb"):
        problem += " (if that is a day, add its year)"
    lines = " or ".join(f"pandas.to_datetime(X[{name!r}], {cure})" for cure in cures)
    return ValueError(f"Column {name!r} holds {text!r}, {problem}. Use {lines}.")
