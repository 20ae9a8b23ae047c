"""Find the columns that name a series."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from .._checks import is_auto
from .._table import Reading, TableReader
from .._table.categories import category_of
from .._table.frame import Table, distinct

MAX_ROWS = 100_000  # The newest are examined.
MAX_CANDIDATES = 64
MAX_TURNOVER = 0.85  # Of a key's values from one time to the next; 1 is chance.
MIN_UNIQUE = 0.8  # The share of rows that a key and a time identify.
MIN_RETURNING = 20  # Distinct values of a column of events, such as customers.


def find_entities(
    named: Any, table: Table, reader: TableReader, reading: Reading, y: np.ndarray
) -> tuple[int | str, ...]:
    """The ``named`` or found columns' positions, or the names of an index's levels."""
    index = getattr(table.native, "index", None)
    names = getattr(index, "names", ())
    levels = [n for n in names if isinstance(n, str) and n != reader.time_.name]
    if not is_auto(named):
        return _positions(named, table, reader.time_.position, levels)
    if isinstance(index, pd.MultiIndex) and levels:
        n_series = index.to_frame(index=False)[levels].value_counts().size
        if 1 < n_series <= len(index) / 2:
            return tuple(levels)
    t = reading.t
    rows = np.flatnonzero(t >= np.sort(t)[-min(len(t), MAX_ROWS)])
    rows = rows[np.argsort(t[rows], kind="stable")]
    time = np.unique(t[rows], return_inverse=True)[1]
    codes = {j: _text_codes(table, j, rows) for j, _ in reader.categories_}
    text = set(codes)
    for (j, _), values in zip(reader.numeric_, reading.numbers.T, strict=True):
        if len(codes) < MAX_CANDIDATES and not (values[rows] % 1 > 0).any():
            codes.setdefault(j, np.unique(values[rows], return_inverse=True)[1])
    return _panel_key(codes, time) or _returning(codes, text, time, y[rows])


def _panel_key(codes: dict[int, np.ndarray], time: np.ndarray) -> tuple[int, ...]:
    """The few columns that recur time after time, and with it identify a row."""
    n, n_times = len(time), time[-1] + 1
    if n < 1.5 * n_times or n_times < 2:
        return ()
    steady = {j: c for j, c in codes.items() if _turnover(c, time) < MAX_TURNOVER}
    chosen: list[int] = []
    key, best = np.zeros(n, np.int64), n_times - 1
    while steady:
        keys = {j: pd.factorize(key * n + c)[0] for j, c in steady.items()}
        scores = {j: _recurrences(keys[j], time) for j in keys}
        j = max(scores, key=scores.__getitem__)
        if scores[j] <= 1.02 * best:
            break
        chosen, key, best = [*chosen, j], keys[j], scores[j]
        del steady[j]
    for j in chosen[:]:  # A later column may have made an earlier one redundant.
        rest = pd.MultiIndex.from_arrays(
            [time * 0, *(codes[i] for i in chosen if i != j)]
        )
        if rest.nunique() == key.max() + 1:
            chosen.remove(j)
    n_pairs = len(pd.unique(key * n_times + time))
    is_key = n_pairs >= max(MIN_UNIQUE * n, 1.5 * n_times)
    return (
        tuple(sorted(chosen)) if is_key and _turnover(key, time) < MAX_TURNOVER else ()
    )


def _counts(key: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each value at each time, and the products with the next time's."""
    pairs, counts = np.unique(key * (time[-1] + 2) + time, return_counts=True)
    return counts, (counts[1:] * counts[:-1])[np.diff(pairs) == 1]


def _recurrences(key: np.ndarray, time: np.ndarray) -> int:
    return len(_counts(key, time)[1])


def _turnover(key: np.ndarray, time: np.ndarray) -> float:
    """Σ(change in a value's count)² between times, over what random values give.

    The change in the number of rows itself is allowed for.
    """
    counts, products = _counts(key, time)
    sizes, shares = np.bincount(time), np.bincount(key) / len(key)
    ends = sum((np.bincount(key[time == end]) ** 2).sum() for end in (0, time[-1]))
    changes = 2 * (counts**2).sum() - ends - 2 * products.sum()
    same = shares @ shares
    chance = (sizes[1:] + sizes[:-1]).sum() * (1 - same)
    return (changes - same * (np.diff(sizes) ** 2).sum()) / chance if chance else 1.0


def _returning(
    codes: dict[int, np.ndarray], text: set[int], time: np.ndarray, y: np.ndarray
) -> tuple[int, ...]:
    """In a table of events, the column whose previous label says most of the next.

    It must say more than a label from beside it in time and, if the column holds
    numbers, more than a label of the next number: those would make it a quantity.
    """
    y = pd.DataFrame(y).rank().to_numpy()
    y = (y - y.mean(0)) / np.maximum(y.std(0), 1e-9)
    n, gains = len(y), {}
    for j, key in codes.items():
        order = np.lexsort((y[:, 0], time, key))
        returns = (np.diff(key[order]) == 0) & (np.diff(time[order]) > 0)
        now, previous = order[1:][returns], order[:-1][returns]
        if len(pd.unique(key[now])) < MIN_RETURNING:
            continue
        earlier = np.sort(np.arange(n) + key * n)  # The rows of each value, in time.
        random = np.random.default_rng(0).integers(len(now) + np.zeros(len(now), int))
        baselines = [np.where(previous > 0, previous - 1, random)]
        if j not in text:
            beside = earlier.searchsorted((key[now] + 1) * n + previous)
            baselines.append(earlier[beside.clip(0, n - 1)] % n)
        own, *others = ((y[now] * y[rows]).mean() for rows in (previous, *baselines))
        gain = own - max(0, *others)
        if gain > max(0.1, 5 / np.sqrt(len(now)), own / 3):
            gains[j] = gain * len(now)
    return (max(gains, key=gains.__getitem__),) if gains else ()


def _text_codes(table: Table, j: int, rows: np.ndarray) -> np.ndarray:
    values, codes = distinct(table.column(j)[rows], table.label(j))
    names = np.array([category_of(value, table.label(j)) for value in values], object)
    return pd.factorize(names, sort=True)[0][codes]


def _positions(
    named: Any, table: Table, time: int | None, levels: list[str]
) -> tuple[int | str, ...]:
    columns = [named] if isinstance(named, str | Integral) else named
    if not pd.api.types.is_list_like(columns):
        raise ValueError(
            f"entity_columns must be 'auto' or a list of columns, not {named!r}."
        )
    names, n = table.names or [], table.n_columns
    positions: list[int | str] = []
    for column in columns:
        if isinstance(column, Integral) and -n <= int(column) < n:
            positions.append(int(column) % n)
        elif column in names:
            positions.append(names.index(str(column)))
        elif column in levels:
            positions.append(str(column))
        else:
            raise ValueError(
                f"entity_columns has {column!r}, which is not a column of X. Choose "
                f"among {names[:20] or range(n)}."
            )
    if time in positions:
        raise ValueError("entity_columns has the time column. Leave it out.")
    return tuple(dict.fromkeys(positions))
