"""Numbers, as they are stored or as people type them."""

import datetime as dt
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .frame import Column, as_column, distinct, unreadable

BLANKS = {"", "nan", "nat", "null", "<na>", "n/a", "#n/a", "\\n"}
# These stand for a missing number or date too, but may be the name of a category.
MARKERS = BLANKS | {
    *("-", "--", "---", ".", "..", "...", "?", "na", "n.a.", "n/d", "none"),
    *("nil", "missing", "unknown", "tbd", "not available", "(blank)", "(null)"),
    *("#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"),
}
TRUTH = {"true": 1.0, "false": 0.0}
ANSWERS = {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
TYPOGRAPHY = str.maketrans("−–—‑‘’“”", "----''\"\"", "\u200b\u200e\u200f\ufeff")
TYPOGRAPHY |= {code + 0xFEE0: code for code in range(33, 127)}  # Full-width forms.

CURRENCY = r"[a-z]{0,2}[$€£¥₹₩₽₺₪]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud"
NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+]?) ?(?P<prefix>{CURRENCY})? ?(?P<inner>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?(?:e[-+]?\d+)?)"
    rf"(?P<suffix> ?(?:{CURRENCY}|%|°[cf]?)| [^\W\d]+(?:/\w+)?)?(?P<close>[-)]?)"
)
# Thousands, millions and billions. A small m or b is one only after a currency.
MAGNITUDE = re.compile(
    rf"(?<=\d)([kKMB]|bn)(?=\)?\s*$)|(?i:(?:{CURRENCY}) ?[\d.,]+([mb])\b)"
)
EXPONENTS = {"k": "e3", "m": "e6", "b": "e9", "bn": "e9"}
ACCOUNTING_ZERO = re.compile(rf"(?:{CURRENCY}) ?-(?:\?\?)?|- (?:{CURRENCY})")
DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?")
# Digits in groups of three (or of two, as in India), then decimals and an exponent.
DIGITS = {
    decimal: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?:,\d\d)*(?:[{group}' ]\d{{3}})+)"
        rf"(?:[{decimal}](\d*))?(e[-+]?\d+)?"
    )
    for decimal, group in (".,", ",.")
}


def tidy(text: str) -> str:
    """Drop stray spaces, letter case and typography."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(TYPOGRAPHY)
    return " ".join(text.split()).casefold()


class Spelling(NamedTuple):
    """A number in text: its value by each decimal mark that fits it, and its unit."""

    values: dict[str, float]
    digits: str
    unit: str


def _expand(text: str) -> str:
    """Write 66.71K as 66.71e3."""
    if not (match := MAGNITUDE.search(text)):
        return text
    start, end = match.span(1 if match[1] else 2)
    return text[:start] + EXPONENTS[text[start:end].lower()] + text[end:]


def spell(text: str) -> Spelling | None:
    """Take text apart, or return None if it is no number."""
    text = tidy(_expand(text))
    if ACCOUNTING_ZERO.fullmatch(text):
        text = text.replace("-", "0").rstrip("?")
    if match := DURATION.fullmatch(text):
        days, hours, minutes, seconds = map(float, match.groups("0"))
        seconds += 60 * (minutes + 60 * (hours + 24 * days))
        return Spelling(dict.fromkeys(".,", seconds), "", "")
    match = NUMBER.fullmatch(text.lstrip("'"))
    if not match:
        return None
    opening, sign, prefix, inner, digits, suffix, closing = match.groups("")
    signs = opening + sign + inner + closing
    if signs not in ("", "+", "-", "()"):
        return None
    unit = prefix + suffix.strip()
    divisor = (1 if signs in ("", "+") else -1) * (100 if unit == "%" else 1)
    values = {}
    for decimal, pattern in DIGITS.items():
        if parts := pattern.fullmatch(digits):
            whole, fraction, power = parts.groups("")
            whole = whole if whole.isdecimal() else re.sub(r"\D", "", whole)
            values[decimal] = float(f"{whole}.{fraction}{power}") / divisor
    return Spelling(values, digits, unit) if values else None


@dataclass(frozen=True)
class NumberFormat:
    """How a column writes its numbers. Durations are read as seconds.

    Attributes
    ----------
    decimal : {".", ",", None}
        The decimal mark, if the training rows showed it.
    unit : str
        The currency or unit that may stand beside a number.
    lenient : bool
        Whether a value that is no number counts as missing, and not as an error.
    """

    decimal: str | None = None
    unit: str = ""
    lenient: bool = False

    @classmethod
    def learn(cls, values: list) -> "NumberFormat":
        texts = [value for value in values if isinstance(value, str)]
        found = [number for text in texts if (number := spell(text))]
        units = Counter(number.unit for number in found if number.unit)
        unit = max(sorted(units), key=units.__getitem__, default="")
        marks = {mark for n in found if len(n.values) == 1 for mark in n.values}
        if not marks and any(n.digits.isdecimal() and int(n.digits) for n in found):
            # Whoever padded the decimals of 1,200 would have padded those of 999.
            padded = "".join(n.digits for n in found if n.digits.endswith("0"))
            marks = {decimal for decimal, group in (".,", ",.") if group in padded}
        return cls(marks.pop() if len(marks) == 1 else None, unit)

    def read(self, column: Column, name: Any) -> np.ndarray:
        """Return float64, with NaN where a value is missing."""
        if column.dtype.kind in "biuf":
            return np.asarray(column, dtype=np.float64)
        if column.dtype.kind == "m":
            return column / np.timedelta64(1, "s")
        values, rows = distinct(column, name)
        numbers = np.full(len(values), np.nan)
        for i, value in enumerate(values):
            try:
                numbers[i] = self._number(value, name)
            except ValueError:
                if not self.lenient:
                    raise
        return numbers[rows]

    def _number(self, value: Any, name: Any) -> float:
        if value is None:
            return np.nan
        if isinstance(value, str):
            return self._parse(value, name)
        if isinstance(value, dt.timedelta | np.timedelta64):
            return pd.Timedelta(value) / pd.Timedelta(seconds=1)
        if isinstance(value, dt.time):
            minutes = 60 * value.hour + value.minute
            return 60 * minutes + value.second + value.microsecond / 1e6
        if isinstance(value, dt.date | np.datetime64 | pd.Period):
            raise ValueError(
                f"Column {name!r} should hold numbers, but holds the date {value}. "
                "Use numbers throughout, or dates throughout, at fit and after it."
            )
        try:
            return float(value)
        except (TypeError, ValueError):
            raise unreadable(value, name) from None

    def _parse(self, value: str, name: Any) -> float:
        if self.decimal != ",":
            with suppress(ValueError):
                return float(_expand(value) if value[-1:].isalpha() else value)
        text = tidy(value)
        if text in MARKERS:
            return np.nan
        if text in TRUTH or text in ANSWERS:
            return (TRUTH | ANSWERS)[text]
        number = spell(value)
        if number is None or not self._allows(number.unit):
            unit = f" in {self.unit!r}" if self.unit else ""
            raise ValueError(
                f"Column {name!r} holds numbers{unit}, but also {value!r}. Correct or "
                "blank that value. If the column is a feature that holds codes, fit "
                "with it as a category, using .astype('category')."
            )
        if self.decimal in number.values:
            return number.values[self.decimal]
        first, *others = sorted(set(number.values.values()))
        if others:
            raise ValueError(
                f"Column {name!r} holds {value!r}, which could be {first:g} or "
                f"{others[0]:g}. Convert the column to numbers, for example with "
                "pandas.read_csv(..., thousands=',') or (..., decimal=',')."
            )
        return first

    def _allows(self, unit: str) -> bool:
        """Bare numbers may gain a currency. With %, 12 might have been 12 or 0.12."""
        return unit in ("", self.unit) or (not self.unit and is_currency(unit))


def is_currency(unit: str) -> bool:
    return re.fullmatch(CURRENCY, unit) is not None


def read_numbers(values: Any, name: Any) -> np.ndarray:
    """Read one column of numbers, which may be text, as float64; NaN is missing.

    Examples
    --------
    >>> read_numbers(["$1,200.50", " 7 ", "n/a"], "price").tolist()
    [1200.5, 7.0, nan]
    """
    column = as_column(values)
    flat = column.ravel() if column.ndim > 1 else column
    texts = [] if flat.dtype.kind in "biufm" else distinct(flat, name)[0]
    return NumberFormat.learn(texts).read(flat, name).reshape(column.shape)
