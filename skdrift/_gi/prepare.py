"""Read a training table once: its columns, its series, and what repeats in it."""

from dataclasses import dataclass, replace

import numpy as np

from .._checks import is_auto
from .._history import MAX_OUTPUTS, History, find_entities
from .._neural import Data
from .._online.level import Level
from .._online.outliers import Hampel
from .._online.seasons import (
    FIELDS,
    Seasons,
    calendar_seasons,
    find_days,
    find_seasons,
    shows_year,
)
from .._table import Reading, TableEncoder, TableReader, row_digest
from .._table.calendar import YEAR, field
from .._table.frame import Table
from .._training import Numbers
from ..nn._protocol import hints_of
from .encoder import Columns, Encoder
from .settings import Settings


@dataclass(frozen=True)
class Prepared:
    """The training rows, before any level or history is taken from their labels."""

    encoder: Encoder
    columns: Columns
    local: np.ndarray | None
    y: np.ndarray  # Encoded, without wild labels.
    weight: np.ndarray  # With mean 1.
    order: np.ndarray  # In time. Ties go by a hash, so the table's order is no matter.
    history: History | None  # Empty as yet.
    hampel: Hampel
    is_positive: np.ndarray  # (k,), whether a target is never negative
    year: float | None  # Its length, if it may be a season,
    is_yearly: bool  # and whether the network keeps it whatever the level shows.

    @classmethod
    def of(cls, settings: Settings, data: Data, seed: int) -> "Prepared":
        table, target, y = Table(data.X), data.target, data.y
        zero, is_positive = np.zeros(y.shape[1]), np.zeros(y.shape[1], bool)
        if isinstance(target, Numbers):
            zero, is_positive = -target.centre / target.scale, target.least == 0
        reader, reading, history = _read(settings, table, y)
        axis, t, local = reader.time_, reading.t, reading.local
        keys = history.keys(table, t, local) if history else None
        series = keys.series if keys else 0 * t
        weight = data.weight / data.weight.mean()
        rest = np.c_[y, weight, series].astype(np.float32)
        order = np.lexsort((row_digest(reading.numbers, reading.codes, rest), t))

        # Set wild labels aside, unless a special day or a column's value explains them.
        lengths = settings.on_axis(axis).seasons
        seeks = is_auto(lengths) and settings.takes_time_features
        days = find_days(local, y[:, 0]) if seeks and local is not None else ()
        hampel, tame = Hampel.fit(series, t, y - zero, order)
        if isinstance(target, Numbers):
            is_kept = tame == y - zero
            for name, value in days:
                is_kept[field(local, name) == value] = True
            is_kept[_explained(~is_kept.all(1), reading)] = True
            y = np.where(is_kept, y, tame + zero)

        images = hints_of(settings.factory).images
        encoder = TableEncoder(
            settings.time_column, shared_scale=images, random_state=seed
        )
        x = encoder.fit_encode(reader, reading, y, history.entities if history else ())
        calendar = calendar_seasons(axis, t) if seeks else {}
        is_yearly = False
        if seeks:
            few = order[sample(len(order), 10_000)]
            lengths = [
                *calendar.values(),
                *find_seasons(x[few], t[few], y[few], calendar),
            ]
            is_yearly = YEAR in calendar and shows_year(
                x[few], t[few], y[few], calendar
            )
        fields = tuple(
            name for name, (season, _) in FIELDS.items() if season in calendar
        )
        seasons = Seasons(np.array([] if is_auto(lengths) else lengths), fields, days)
        level, unit = Level.constant(0 * zero), np.ones_like(zero)
        return cls(
            Encoder(encoder, seasons, target.likelihood, zero, level, unit),
            Columns(x, seasons.columns(axis, t, local), t, keys),
            local,
            y.astype(float),
            weight,
            order,
            history,
            hampel,
            is_positive,
            calendar.get(YEAR),
            is_yearly,
        )

    def without_year(self) -> "Prepared":
        """The same, once the year has shown no evidence that it repeats."""
        if not self.year or self.is_yearly:
            return self
        lengths = self.encoder.seasons.lengths
        seasons = replace(self.encoder.seasons, lengths=lengths[lengths != self.year])
        columns = seasons.columns(self.encoder.time_, self.columns.t, self.local)
        return replace(
            self,
            encoder=replace(self.encoder, seasons=seasons),
            columns=self.columns._replace(seasons=columns),
            year=None,
        )


def sample(n: int, size: int) -> np.ndarray:
    """At most so many sorted positions: the last few, and a random choice of others."""
    if n <= size:
        return np.arange(n)
    last = size // 8
    others = np.random.default_rng(0).choice(n - last, size - last, replace=False)
    return np.r_[np.sort(others), np.arange(n - last, n)]


def _explained(wild: np.ndarray, reading: Reading) -> np.ndarray:
    """The wild rows that are two or more, and most, of those with a column's value."""
    rows = np.flatnonzero(wild)
    explained = np.zeros(len(rows), bool)
    for column in (*reading.numbers.T, *reading.codes.T):
        values, counts = np.unique(column[rows], return_counts=True)
        for value, count in zip(values[counts > 1], counts[counts > 1], strict=True):
            if count <= np.count_nonzero(column == value) < 2 * count:
                explained |= column[rows] == value
    return rows[explained]


def _read(
    settings: Settings, table: Table, y: np.ndarray
) -> tuple[TableReader, Reading, History | None]:
    """Read the columns. Those that name a series are categories, whatever they hold."""
    reader = TableReader(settings.time_column).fit(table.native)
    reading, k = reader.read(table), y.shape[1]
    is_asked = not (is_auto(settings.history) and is_auto(settings.entity_columns))
    if settings.remembers and is_asked and k > MAX_OUTPUTS:
        raise ValueError(
            f"The history takes at most {MAX_OUTPUTS} classes or targets, and y has "
            f"{k}. Set history=False."
        )
    if not settings.remembers or k > MAX_OUTPUTS:
        return reader, reading, None
    entities = find_entities(settings.entity_columns, table, reader, reading, y)
    if is_auto(settings.history) and not entities:
        return reader, reading, None  # The level is a single series' history.
    positions = [j for j in entities if isinstance(j, int)]
    if not set(positions) <= dict(reader.categories_).keys():
        reader = TableReader(settings.time_column, positions).fit(table.native)
        reading = reader.read(table)
    return reader, reading, History.empty(table, reader.time_, reading.t, entities, k)
