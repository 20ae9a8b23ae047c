"""The first stage: a raw table to clean numbers, category codes and time."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .categories import MISSING, Categories
from .dates import DATE_TYPES, DateFormat, is_date
from .frame import Column, Table, distinct
from .numbers import MARKERS, TRUTH, NumberFormat, is_currency, spell, tidy
from .time import TimeAxis

MAX_CELLS = 2_000_000_000
SAMPLE = 500  # The distinct values that decide a column's kind.

PADDED = re.compile(r"0\d+")
HAS_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)|\d[-/]\w+[-/]\d\d")

Format = NumberFormat | DateFormat | Categories


class Reading(NamedTuple):
    """A table without its spelling."""

    numbers: np.ndarray  # float64 (n, p); NaN is missing; dates are Unix seconds.
    codes: np.ndarray  # int32 (n, q); 0 is the most frequent, -1 missing or unseen.
    t: np.ndarray  # float64 (n,)
    local: np.ndarray | None = None  # datetime64[us] (n,): the wall clock, for dates.


class TableReader:
    """Learns what each column holds, and reads later tables in the same way.

    The columns at the positions ``categorical`` are categories, whatever their dtype.

    Attributes
    ----------
    time_ : TimeAxis
    numeric_names_, category_names_ : list of str
        The names of the columns of ``numbers`` and ``codes``.
    n_categories_ : list of int
        The number of codes in each column of ``codes``.
    """

    def __init__(self, time_column: Any, categorical: Iterable[int] = ()) -> None:
        self.time_column = time_column
        self.categorical = tuple(categorical)

    def fit(self, X: Any) -> "TableReader":
        table = Table(X)
        check_size(table.n_rows, table.n_columns)
        self.time_ = TimeAxis.fit(table, self.time_column)
        self.columns_, self.n_columns_ = table.names, table.n_columns
        # Each is a column's position and the way to read it.
        self.numeric_: list[tuple[int, NumberFormat | DateFormat]] = []
        self.categories_: list[tuple[int, Categories]] = []
        for j in range(table.n_columns):
            if j == self.time_.position:
                continue
            column = table.column(j)
            categorical = j in self.categorical or table.is_categorical(j)
            for form in _learn_formats(column, table.label(j), categorical=categorical):
                if isinstance(form, Categories):
                    self.categories_.append((j, form))
                else:
                    self.numeric_.append((j, form))
        bare = NumberFormat()
        self.bare_ = np.array([form == bare for _, form in self.numeric_], dtype=bool)
        return self

    def fit_transform(self, X: Any) -> Reading:
        return self.fit(X).transform(X)

    def transform(self, X: Any) -> Reading:
        reading = self.read(X)
        np.maximum(reading.codes, MISSING, out=reading.codes)
        return reading

    def read(self, X: Any) -> Reading:
        """Like ``transform``, but an unseen category has a code of its own, UNSEEN."""
        table = Table.of(X, self.time_.labels)
        t, local = self.time_.read_local(table)
        check_size(table.n_rows, table.n_columns)
        where = self.positions(table)
        codes = np.empty((len(t), len(self.categories_)), dtype=np.int32, order="F")
        for k, (j, form) in enumerate(self.categories_):
            codes[:, k] = form.read(table.column(where[j]), table.label(where[j]))
        return Reading(self._numbers(table, where), codes, t, local)

    @property
    def numeric_names_(self) -> list[str]:
        return [self._name(j) for j, _ in self.numeric_]

    @property
    def category_names_(self) -> list[str]:
        return [self._name(j) for j, _ in self.categories_]

    @property
    def n_categories_(self) -> list[int]:
        return [len(form.codes) for _, form in self.categories_]

    def _name(self, position: int) -> str:
        return self.columns_[position] if self.columns_ else f"x{position}"

    def _numbers(self, table: Table, where: Any) -> np.ndarray:
        positions = np.array([where[j] for j, _ in self.numeric_], dtype=np.intp)
        numbers = np.empty((table.n_rows, len(positions)), order="F")
        unread: Any = range(len(positions))
        bare = slice(None) if all(self.bare_.tolist()) else self.bare_
        block = table.block(positions[bare])
        if block is not None and block.dtype.kind in "biufO":
            with suppress(TypeError, ValueError):  # Some cell needs a closer look.
                numbers[:, bare] = block
                unread = () if isinstance(bare, slice) else np.flatnonzero(~bare)
        for k in unread:
            j, form = int(positions[k]), self.numeric_[k][1]
            numbers[:, k] = form.read(table.column(j), table.label(j))
            if isinstance(form, DateFormat):
                numbers[:, k] /= 1e6
        if np.count_nonzero(infinite := np.isinf(numbers)):
            row, k = np.argwhere(infinite)[0]
            raise ValueError(
                f"Column {table.label(int(positions[k]))!r} is infinite at position "
                f"{row}. Replace inf with NaN, which counts as missing, or a number."
            )
        return numbers

    def positions(self, table: Table) -> Any:
        """Where each column of the training table is in this one."""
        if table.names and self.columns_ and table.names != self.columns_:
            found = {name: j for j, name in enumerate(table.names)}
            absent = set(self.columns_) - set(found) - {self.time_.name}
            if absent:
                raise ValueError(
                    f"X lacks columns that it had at fit: {sorted(absent)}. Add them, "
                    "filled with NaN if their values are not known."
                )
            return [found.get(name) for name in self.columns_]
        if table.n_columns != self.n_columns_:
            raise ValueError(
                f"X has {table.n_columns} columns, but had {self.n_columns_} at fit."
            )
        return range(table.n_columns)


def check_size(n_rows: int, n_columns: int) -> None:
    """Refuse a matrix past the limit, before it is allocated."""
    if n_rows * n_columns > MAX_CELLS:
        raise ValueError(
            f"X needs {n_rows:,} rows of {n_columns:,} numbers, past the limit of "
            f"{MAX_CELLS:,} in all. Fit on fewer rows or columns, and predict in parts."
        )


def _learn_formats(column: Column, name: Any, *, categorical: bool) -> list[Format]:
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
        return [Categories.learn(values, rows, name)]
    if _may_be_codes(values, len(rows)):
        return [NumberFormat(lenient=True), Categories.learn(values, rows, name)]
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
    number = spell(value)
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
