"""From a table to the network's inputs, and to the offset and scale of its output."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._history import Keys
from .._online.level import Level
from .._online.likelihood import Likelihood
from .._online.seasons import Seasons
from .._table import TableEncoder, TimeAxis
from .._table.frame import Table
from .memory import Memory

BLOCK_ROWS = 8192  # Encoded at a time, which bounds the memory.


class Columns(NamedTuple):
    """What a table's rows say without any label."""

    x: np.ndarray  # The encoded columns,
    seasons: np.ndarray  # and those of the time.
    t: np.ndarray
    keys: Keys | None

    def where(self, rows: Any) -> "Columns":
        keys = self.keys and self.keys.where(rows)
        return Columns(self.x[rows], self.seasons[rows], self.t[rows], keys)


class Encoded(NamedTuple):
    """Rows whose encoded target is ``link⁻¹(offset + scale · F(x, t))``."""

    x: np.ndarray
    t: np.ndarray
    offset: np.ndarray  # (n, k)
    scale: np.ndarray
    widening: np.ndarray  # (n, 1), the part of the scale that is due to a thin history

    @property
    def size(self) -> np.ndarray:
        """The rest of the scale. What all rows share moves each in proportion to it."""
        return self.scale / self.widening


@dataclass(frozen=True)
class Encoder:
    """The table's columns and seasons, the common level, and each series' history."""

    table: TableEncoder
    seasons: Seasons
    likelihood: Likelihood
    zero: np.ndarray  # (k,), the encoded value of 0
    level: Level
    unit: np.ndarray  # (k,), the size of what is left for the network
    memory: Memory | None = None

    @property
    def time_(self) -> TimeAxis:
        return self.table.time_

    @property
    def names_(self) -> list[str]:
        """The names of the columns of ``x``."""
        history = self.memory.names if self.memory else []
        return [*self.table.names_, *self.seasons.names(self.time_), *history]

    @property
    def durations(self) -> list:
        return self.seasons.durations(self.time_)

    @property
    def entity_columns(self) -> list:
        positions = self.memory.history.entities if self.memory else ()
        names = self.table.reader_.columns_
        return [names[j] if names and isinstance(j, int) else j for j in positions]

    @property
    def is_panel(self) -> bool:
        """Whether there are several series, each of which gets labels often."""
        if not (self.memory and self.memory.history.entities):
            return False
        return self.memory.history.step <= max(3 * self.time_.step, 0.02)

    def transform(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The network's ``x``, and each row's time."""
        return self.encode(self.read(X))[:2]

    def read(self, X: Any) -> Columns:
        table = Table.of(X, self.time_.labels)
        reading = self.table.reader_.read(table)
        t, local = reading.t, reading.local
        where = self.table.reader_.positions(table)
        keys = self.memory.history.keys(table, t, local, where) if self.memory else None
        return Columns(
            self.table.encode(reading),
            self.seasons.columns(self.time_, t, local),
            t,
            keys,
        )

    def encode(self, rows: Columns, cutoff: np.ndarray | None = None) -> Encoded:
        """Each row sees the labels before its cutoff, which is by default its time."""
        n, cutoff = len(rows.t), rows.t if cutoff is None else cutoff
        if n <= BLOCK_ROWS:
            return self._encode(rows, cutoff)
        first = self._encode(rows.where(slice(1)), cutoff[:1])
        whole = Encoded(*(np.empty((n, *a.shape[1:]), a.dtype) for a in first))
        for start in range(0, n, BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            for part, values in zip(
                whole, self._encode(rows.where(block), cutoff[block]), strict=True
            ):
                part[block] = values
        return whole

    def _encode(self, rows: Columns, cutoff: np.ndarray) -> Encoded:
        (offset, scale), parts = self._level(rows), [rows.x, rows.seasons]
        widening = np.ones((len(rows.t), 1))
        if self.memory and rows.keys:
            start = self.memory.start(rows.keys, cutoff)
            offset, scale = offset + scale * start.offset, scale * start.scale
            parts, widening = [*parts, start.features], start.widening
        x = np.concatenate(parts, axis=1, dtype=np.float32)
        return Encoded(x, rows.t, offset, scale * self.unit, widening)

    def detrended(self, rows: Columns, y: np.ndarray) -> np.ndarray:
        """Encoded labels without the common level: what the history remembers."""
        offset, scale = self._level(rows)
        if self.likelihood.link == "identity":
            return (y - offset) / scale + self.level.origin - self.zero
        mean = self.likelihood.mean(offset)
        return y / mean if self.likelihood.link == "log" else y - mean

    def learn(self, rows: Columns, y: np.ndarray, weight: np.ndarray) -> "Encoder":
        """With new labels in the history, each of them still on record."""
        if not (self.memory and rows.keys):
            return self
        hampel = self.memory.hampel
        if self.likelihood.link != "logit":
            hampel, y = hampel.learn(rows.keys.series, rows.t, y - self.zero)
            y = y + self.zero
        history = self.memory.history.learn(rows.keys, self.detrended(rows, y), weight)
        return replace(
            self, memory=replace(self.memory, history=history, hampel=hampel)
        )

    def pruned(self) -> "Encoder":
        if not self.memory:
            return self
        return replace(
            self, memory=replace(self.memory, history=self.memory.history.pruned())
        )

    def _level(self, rows: Columns) -> tuple[np.ndarray, np.ndarray]:
        days = rows.seasons[:, rows.seasons.shape[1] - len(self.level.days) :]
        return self.level.at(rows.t, days)
