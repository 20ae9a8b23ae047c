"""The first stage: a raw table to clean numbers, category codes and time."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .categories import MISSING, Levels
from .dates import DateFormat
from .frame import Table
from .kinds import learn_formats
from .numbers import NumberFormat
from .time import TimeAxis

MAX_CELLS = 2_000_000_000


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
    n_levels_ : list of int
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
        self.categories_: list[tuple[int, Levels]] = []
        for j in range(table.n_columns):
            if j == self.time_.position:
                continue
            column = table.column(j)
            categorical = j in self.categorical or table.is_categorical(j)
            for form in learn_formats(column, table.label(j), categorical=categorical):
                if isinstance(form, Levels):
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
        """Like ``transform``, but an unseen level has a code of its own, UNSEEN."""
        table = Table.of(X)
        t, local = self.time_.read_local(table)
        check_size(table.n_rows, table.n_columns)
        where = self._positions(table)
        codes = np.empty((len(t), len(self.categories_)), dtype=np.int32, order="F")
        for k, (j, levels) in enumerate(self.categories_):
            codes[:, k] = levels.read(table.column(where[j]), table.label(where[j]))
        return Reading(self._numbers(table, where), codes, t, local)

    @property
    def numeric_names_(self) -> list[str]:
        return [self._name(j) for j, _ in self.numeric_]

    @property
    def category_names_(self) -> list[str]:
        return [self._name(j) for j, _ in self.categories_]

    @property
    def n_levels_(self) -> list[int]:
        return [len(levels.codes) for _, levels in self.categories_]

    def _name(self, position: int) -> str:
        return self.columns_[position] if self.columns_ else f"x{position}"

    def _numbers(self, table: Table, where: Any) -> np.ndarray:
        positions = np.array([where[j] for j, _ in self.numeric_], dtype=np.intp)
        numbers = np.empty((table.n_rows, len(positions)), order="F")
        unread: Any = range(len(positions))
        block = table.block(positions[self.bare_])
        if block is not None and block.dtype.kind in "biufO":
            with suppress(TypeError, ValueError):  # Some cell needs a closer look.
                numbers[:, self.bare_] = block
                unread = np.flatnonzero(~self.bare_)
        for k in unread:
            j, form = int(positions[k]), self.numeric_[k][1]
            numbers[:, k] = form.read(table.column(j), table.label(j))
            if isinstance(form, DateFormat):
                numbers[:, k] /= 1e6
        if (infinite := np.isinf(numbers)).any():
            row, k = np.argwhere(infinite)[0]
            raise ValueError(
                f"Column {table.label(int(positions[k]))!r} is infinite at position "
                f"{row}. Replace inf with NaN, which counts as missing, or a number."
            )
        return numbers

    def _positions(self, table: Table) -> Any:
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
