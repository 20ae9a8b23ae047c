"""The groups of rows whose labels are remembered, and what a row may see of them."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._table import TimeAxis
from .._table.calendar import DAY, WEEK, YEAR, field
from .._table.categories import category_of
from .._table.frame import Column, Table, as_column, distinct
from .records import Records

MAX_OUTPUTS = 16
MAX_SERIES = 5_000_000
MAX_NUMBERS = 1_000_000_000  # In the records of one fit: 8 GB.
MAX_GAP = 0.25  # Between a training row and the labels that it sees, in spans.
FOREVER = 1e9  # A half-life without decay.
SEASON_HALF_LIVES = (0.06, 0.5)
USUAL = 3  # The half-life that stands for a series' usual value.


class Keys(NamedTuple):
    """Each row's groups, as hashes, and its time."""

    series: np.ndarray
    seasons: list[np.ndarray]  # The series at this hour, on this weekday...
    t: np.ndarray

    def where(self, rows: Any) -> "Keys":
        return Keys(
            self.series[rows], [key[rows] for key in self.seasons], self.t[rows]
        )


class Recalled(NamedTuple):
    """What some rows see of earlier labels. With none, the rest is 0 too."""

    n_labels: np.ndarray  # (n,), of the series
    gap: np.ndarray  # (n,), since the last of them
    means: np.ndarray  # (n, half-lives, k)
    size: np.ndarray  # (n, k), the usual absolute value
    # (n, fields · 2, 1 + k): fast and slow counts, and sums above the usual value
    seasons: np.ndarray


@dataclass(frozen=True)
class History:
    """Decayed means of earlier labels, for each series and for each of its seasons."""

    entities: tuple[int | str, ...]  # Columns' positions, or an index's levels.
    fields: tuple[str, ...]  # Of the calendar.
    step: float  # The usual time between a series' labels.
    series: Records
    by_season: tuple[Records, ...]

    @classmethod
    def empty(
        cls,
        table: Table,
        axis: TimeAxis,
        t: np.ndarray,
        entities: tuple[int | str, ...],
        k: int,
    ) -> "History":
        """Suit the seasons and the half-lives to a table, for k values a row."""
        places = np.unique(_key(_hash(table, entities)) + 1j * t)
        steps = np.diff(places.imag)[np.diff(places.real) == 0]
        step = float(np.median(steps)) if len(steps) else 1.0
        fields = []
        if axis.is_date:
            seconds = step * axis.span
            in_year = "week" if seconds < 4 * WEEK else "month"
            seasons = {"hour": DAY, "weekday": WEEK, in_year: YEAR}
            fields = [
                f for f, s in seasons.items() if 2 * seconds < s < axis.span / 1.1
            ]
        slow = max(MAX_GAP, step)
        half_lives = np.r_[np.geomspace(0.3 * step, slow, USUAL + 1), FOREVER]
        if len(t) * k * (10 + 4 * len(fields)) > MAX_NUMBERS:
            raise ValueError(
                f"The history of {len(t):,} rows with {k} output(s) needs more than "
                f"{MAX_NUMBERS:,} numbers. Use fewer rows, or set history=False."
            )
        by_season = (Records.empty(np.array(SEASON_HALF_LIVES), k),) * len(fields)
        return cls(
            entities, tuple(fields), step, Records.empty(half_lives, 2 * k), by_season
        )

    @property
    def n_values(self) -> int:
        return self.series.sums.shape[2] // 2

    @property
    def names(self) -> list[str]:
        """Of the series' means, and then of its seasons'."""
        speeds = "last", "fast", "medium", "slow", "all"
        by_season = [f"{f}_{speed}" for f in self.fields for speed in ("fast", "slow")]
        return [*speeds, *by_season]

    def keys(
        self, table: Table, t: np.ndarray, local: np.ndarray | None, where: Any = None
    ) -> Keys:
        """``where`` has the position of each training column, if any has moved."""
        series = _hash(
            table,
            tuple(
                where[j] if where and isinstance(j, int) else j for j in self.entities
            ),
        )
        slots = [field(local, name).astype(np.uint64) for name in self.fields]
        return Keys(_key(series), [_key(_mix(series + slot)) for slot in slots], t)

    def learn(self, keys: Keys, values: np.ndarray, weight: np.ndarray) -> "History":
        """With every new label on record. Prune the result before keeping it."""
        if not weight.all():
            return self.learn(
                keys.where(weight > 0), values[weight > 0], weight[weight > 0]
            )
        series = self.series.without_strays(
            keys.series, keys.t, max(0.1, 10 * self.step)
        )
        series = series.add(keys.series, keys.t, np.c_[values, abs(values)], weight)
        if np.count_nonzero(np.diff(series.places.real)) > MAX_SERIES:
            raise ValueError(
                f"The history would hold more than {MAX_SERIES:,} series. Name coarser "
                "entity_columns, or split the table."
            )
        now = series.before(keys.series, np.nextafter(keys.t, np.inf))
        # A late row has joined its series' last record.
        now = np.where(now, now, series.before(keys.series, keys.t + np.inf))
        usual = _means(series.sums[now, USUAL])[:, : values.shape[1]]
        return replace(
            self,
            series=series,
            by_season=tuple(
                records.add(key, keys.t, values - usual, weight)
                for records, key in zip(self.by_season, keys.seasons, strict=True)
            ),
        )

    def pruned(self) -> "History":
        return replace(
            self,
            series=self.series.pruned(8),
            by_season=tuple(records.pruned(2) for records in self.by_season),
        )

    def recall(self, keys: Keys, cutoff: np.ndarray) -> Recalled:
        """From the labels strictly before each row's cutoff."""
        found = self.series.before(keys.series, cutoff)
        sums = self.series.sums[found]
        means, k = _means(sums), self.n_values

        by_season = [
            records.sums[records.before(key, cutoff)]
            for records, key in zip(self.by_season, keys.seasons, strict=True)
        ]
        return Recalled(
            sums[:, -1, 0],
            (keys.t - self.series.places[found].imag) * (found > 0),
            means[..., :k],
            means[:, USUAL, k:],
            np.concatenate([sums[:, :0, : 1 + k], *by_season], axis=1),
        )

    def random_cutoffs(self, keys: Keys, seed: int) -> np.ndarray:
        """For training rows: a random gap back, so that one model serves any horizon.

        Half of the gaps are uniform, and half log-uniform. None reaches back past its
        series' first label. They depend on a row's series and time alone.
        """
        bits = _mix(keys.series.astype(np.uint64) + np.uint64(seed))
        u = (
            _key(_mix(bits ^ keys.t.astype(np.float32).view(np.uint32))) / 2**52
        )  # 0 to 2
        first = self.series.places.searchsorted(keys.series + -1j * FOREVER)
        start = self.series.places.imag.take(first, mode="clip")
        longest = np.maximum(np.minimum(keys.t - start, MAX_GAP) / self.step, 1)
        steps = np.where(u < 1, u * longest, (1 + longest) ** (u - 1) - 1)
        cutoff = np.maximum(keys.t - steps * self.step, np.nextafter(start, np.inf))
        return np.minimum(cutoff, keys.t)


def _means(sums: np.ndarray) -> np.ndarray:
    return sums[..., 1:] / (sums[..., :1] + 1e-300)


def _hash(table: Table, entities: tuple[int | str, ...]) -> np.ndarray:
    """64 bits for each row's values in some columns, however they are spelt."""
    bits = np.zeros(table.n_rows, np.uint64)
    for j in entities:
        values, rows = distinct(_column(table, j), j)
        texts = (category_of(value, j).encode() for value in values)
        digests = b"".join(hashlib.blake2b(t, digest_size=8).digest() for t in texts)
        bits = _mix(bits + np.frombuffer(digests, "<u8")[rows])
    return bits


def _column(table: Table, entity: int | str) -> Column:
    if isinstance(entity, int):
        return table.column(entity)
    index = getattr(table.native, "index", None)
    if entity not in getattr(index, "names", ()):
        raise ValueError(f"X's index had the level {entity!r} at fit. Give it one.")
    return as_column(table.native.index.get_level_values(entity))


def _mix(bits: np.ndarray) -> np.ndarray:
    """A multiply-and-shift hash, so that sums of hashes do not collide."""
    bits = (bits ^ bits >> 31) * np.uint64(0x9E3779B97F4A7C15)
    return (bits ^ bits >> 29) * np.uint64(0xBF58476D1CE4E5B9)


def _key(bits: np.ndarray) -> np.ndarray:
    """The 53 bits that a float holds exactly."""
    return (bits >> 11).astype(float)
