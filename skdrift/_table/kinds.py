"""What a column holds, when its dtype does not say: numbers, dates or categories."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from .categories import Levels
from .dates import DATE_TYPES, DateFormat, is_date
from .frame import Column, distinct
from .numbers import MARKERS, TRUTH, NumberFormat, is_currency, spell, tidy

SAMPLE = 500  # The distinct values that decide a column's kind.

PADDED = re.compile(r"0\d+")
HAS_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)|\d[-/]\w+[-/]\d\d")

Format = NumberFormat | DateFormat | Levels


def learn_formats(column: Column, name: Any, *, categorical: bool) -> list[Format]:
    """The ways to read a feature: one, or two where it may be a number or a code."""
    if not categorical and pd.isna(column[:1]).all() and pd.isna(column).all():
        return [NumberFormat(lenient=True)]  # Empty now, and anything later.
    if not categorical and column.dtype.kind in "biufm":
        return [NumberFormat()]
    if not categorical and column.dtype.kind == "M":
        return [DateFormat()]
    values, rows = distinct(column, name)
    kind = "category" if categorical else _kind(values, rows)
    if kind == "date":
        return [DateFormat.learn(values, name)]
    if kind == "category":
        return [Levels.learn(values, rows, name)]
    if _may_be_codes(values, len(rows)):
        return [NumberFormat(lenient=True), Levels.learn(values, rows, name)]
    return [NumberFormat.learn(values)]


def _kind(values: list, rows: np.ndarray) -> str:
    """A column that is nearly all numbers or dates is one: its strays are errors."""
    counts = np.bincount(rows, minlength=len(values))
    step = 1 + len(values) // SAMPLE
    sample = [
        (kind, count)
        for value, count in zip(values[::step], counts[::step], strict=True)
        if (kind := _kind_of_value(value))
    ]
    n_values, n_rows = Counter(kind for kind, _ in sample), Counter[str]()
    for kind, count in sample:
        n_rows[kind] += count
    if n_values["code"] or not sample:
        return "category"
    units = [kind for kind, _ in n_values.most_common() if kind.startswith("in ")]
    for kind, members in ("number", ["number", *units[:1]]), ("date", ["date"]):
        found = sum(n_values[member] for member in members)
        strays = n_rows.total() - sum(n_rows[member] for member in members)
        most_values = found >= max(10, 0.8 * len(sample))
        most_rows = 2 * found > len(sample) and strays <= max(1, n_rows.total() / 100)
        if most_values or most_rows:
            return kind
    return "category"


def _kind_of_value(value: Any) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        if isinstance(value, DATE_TYPES):
            return "date"
        return "category" if isinstance(value, bytes) else "number"
    text = tidy(value)
    if text in MARKERS:
        return None
    if PADDED.fullmatch(text):
        return "code"
    if text in TRUTH or text.lstrip("+-") in ("inf", "infinity"):
        return "number"
    number = spell(text)
    if number and (number.unit in ("", "%") or is_currency(number.unit)):
        return "number"
    if HAS_YEAR.search(text) and is_date(text):
        return "date"
    return f"in {number.unit}" if number else "category"


def _may_be_codes(values: list, n_rows: int) -> bool:
    """Text that is all four or more digits, of one width, that repeat: '2607'."""
    if not all(
        v is None or isinstance(v, str) and v.strip().isdecimal() for v in values
    ):
        return False
    present = {value.strip() for value in values if value is not None}
    widths = {len(value) for value in present}
    return len(widths) == 1 and min(widths) >= 4 and 2 * len(present) <= n_rows
