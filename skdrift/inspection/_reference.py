"""Compare new rows with a reference table. Whatever is wrong in them is a finding."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from .._online.outliers import tail_bound
from .._table import Reading, TableReader, TimeAxis
from .._table.calendar import YEAR
from .._table.categories import UNSEEN, Categories
from .._table.dates import DateFormat
from .._table.frame import Table
from .._table.strays import find_new_strays
from ._changes import MIN_ROWS, MIN_TIMES, Timeline, n_bins
from ._columns import UNJUDGED, Column, Finding, examine, formats
from ._words import counted, listed, moment, number, percent

MIN_NEW_ROWS = 20  # Fewer are checked value by value, but not as a distribution.
MAX_NEW_BINS = 20
MAX_CHANCE = 0.01  # Of so many unseen categories or gaps, in rows like the reference.
MAX_SPANS, MAX_YEARS = 5, 5  # New rows further off than both have the wrong time.


class Fault(NamedTuple):
    """Values that are wrong in themselves, and the rows of each table with them."""

    kind: str
    description: str
    old: np.ndarray
    new: np.ndarray


def compare(
    reader: TableReader,
    old: Reading,
    columns: list[Column],
    table: Table,
    random: np.random.Generator,
) -> tuple[list[Finding], Timeline | None, float]:
    """Each column's finding, the bins if rows are enough, and the first new time."""
    t, local, findings = _times(reader.time_, table, old)
    timeline = None
    if table.n_rows >= MIN_NEW_ROWS and len(old.t) >= MIN_ROWS:
        timeline = _timeline(reader.time_, old, t, local, random)
    names = _names(table, reader)
    for column, form in zip(columns, formats(reader).values(), strict=True):
        if column.name in names:
            cells = table.column(names.index(column.name))
            findings.append(_compare(column, form, cells, timeline))
        else:
            findings.append(
                _fault(column.name, "missing column", "not in the new rows")
            )
    known = {column.name for column in columns} | {_time_name(reader.time_)}
    for name in names:
        if name not in known:
            findings.append(_fault(name, "new column", "not in the reference", 0.0))
    return findings, timeline, float(t.min())


def _names(table: Table, reader: TableReader) -> list:
    """The new columns' names. Where either table has none, positions decide."""
    if table.names and reader.columns_:
        return table.names
    if reader.time_.labels and isinstance(table.native, pd.DataFrame):
        return list(table.native.columns)
    if table.n_columns != reader.n_columns_:
        raise ValueError(
            f"X has {table.n_columns} columns and reference has {reader.n_columns_}, "
            "with no names to match them by. Pass data frames, or the same columns."
        )
    return list(reader.columns_ or range(table.n_columns))


def _time_name(axis: TimeAxis) -> Any:
    if axis.position is None:
        return axis.name or "index"
    return axis.name or (axis.labels[axis.position] if axis.labels else axis.position)


def _fault(name: Any, kind: str, description: str, share: float = 1.0) -> Finding:
    """A finding that needs no test. Its size is Cohen's h for the share of rows hit."""
    size = 2 * np.arcsin(np.sqrt(share))
    return Finding(name, kind, description, True, size=size, evidence=np.inf)


def _times(
    axis: TimeAxis, table: Table, old: Reading
) -> tuple[np.ndarray, np.ndarray | None, list[Finding]]:
    """The new rows' times, with stand-ins for those that are wrong."""
    try:
        t, local = axis.read_local(table)
    except (TypeError, ValueError) as error:
        t = np.ones(table.n_rows)
        local = None if old.local is None else axis.local(t)
        return t, local, [_fault(_time_name(axis), "unreadable", str(error))]
    reach = max(MAX_SPANS, axis.is_date * MAX_YEARS * YEAR / axis.span)
    strays = (abs(t - 0.5) > reach + 0.5) & (axis.is_date or axis.step < np.inf)
    if len(t) > 1:
        strays[find_new_strays(t, 1.0, axis.step, 0.0)] = True
    if not strays.any():
        return t, local, []
    description = (
        f"{counted(strays.sum(), 'row')} far from the reference's {moment(axis, 0)} to "
        f"{moment(axis, 1)}, such as {moment(axis, t[strays][0])}"
    )
    finding = _fault(_time_name(axis), "out of range", description, strays.mean())
    usual = 1.0 if strays.all() else np.median(t[~strays])
    return np.where(strays, usual, t), local, [finding]


def _timeline(
    axis: TimeAxis,
    old: Reading,
    t: np.ndarray,
    local: np.ndarray | None,
    random: np.random.Generator,
) -> Timeline:
    """The reference's bins and then the new rows', even if their times overlap."""
    before, clock = old.t, None if local is None else np.r_[old.local, local]
    if len(np.unique(before)) < MIN_TIMES:  # Too few to show how a column wanders.
        before, clock = random.random(len(before)), None
        t = 1 + random.random(len(t)) * len(t) / len(before)
    t = t + max(0, 1 + 1 / len(np.unique(before)) - t.min())
    first = axis.periods(before, n_bins(len(before)))
    share = int(np.clip(len(t) * (first.max() + 1) / len(first), 1, MAX_NEW_BINS))
    split = first.max() + 1
    index = np.r_[first, split + axis.periods(t, share)]
    return Timeline(np.r_[before, t], clock, index, split)


def _compare(old: Column, form: Any, cells: Any, timeline: Timeline | None) -> Finding:
    try:
        values = form.read(cells, old.name)
    except (TypeError, ValueError) as error:
        return _fault(old.name, "unreadable", str(error).split(". ")[0])
    if isinstance(form, DateFormat):
        values = values / 1e6
    new = replace(old, values=values)
    fault = _new_gaps(old, new, cells)
    if isinstance(form, Categories):
        fault = _unseen(old, new, cells) or fault
    else:
        fault = _out_of_range(old, new) or fault
        values = np.where(np.isinf(values), np.nan, values)
    finding = Finding(old.name, UNJUDGED)
    if timeline:
        finding = examine(replace(old, values=np.r_[old.values, values]), timeline)
    if fault:
        sure = _fault(old.name, fault.kind, fault.description, fault.new.mean())
        if timeline:
            means = timeline.means(1.0 * np.r_[fault.old, fault.new])
            sure = replace(sure, label="share of such rows", means=means)
        if finding.drifted and finding.size > 2 * sure.size:
            description = f"{finding.description}, and {sure.description}"
            sure = replace(finding, description=description)
        finding = sure
    if finding.kind in ("step", "spread", "out of range") and (
        factor := _factor(old.values[~old.missing], values[~np.isnan(values)])
    ):
        text = f"values are about {number(factor)} times the reference's: other units?"
        return replace(finding, kind="scale", description=text)
    return finding


def _is_surprising(rows: np.ndarray, n_expected: float, n_reference: int) -> bool:
    rate = min((n_expected + MAX_CHANCE / 10) / n_reference, 1)
    return stats.binom.sf(rows.sum() - 1, len(rows), rate) < MAX_CHANCE


def _new_gaps(old: Column, new: Column, cells: Any) -> Fault | None:
    """An empty column, gaps where there were none, or values where there were none."""
    was, now = old.missing, new.missing
    if was.all():
        filled = ~np.asarray(pd.isna(cells))
        return Fault("gaps", "no longer empty", ~was, filled) if filled.any() else None
    if (now.all() or not was.any()) and _is_surprising(now, was.sum(), len(was)):
        text = f"share missing from {percent(was.mean())} to {percent(now.mean())}"
        return Fault("gaps", text + ", so now empty" * bool(now.all()), was, now)
    return None


def _unseen(old: Column, new: Column, cells: Any) -> Fault | None:
    """More unseen categories than the reference's rare ones predict (Good, 1953)."""
    counts, unseen = np.bincount(old.values[old.values >= 0]), new.values == UNSEEN
    n_rare = (
        old.values == UNSEEN
    ).sum()  # Among many, the reader drops those seen once.
    n_rare += 2 * (counts == 2).sum() if n_rare else (counts == 1).sum()
    if not _is_surprising(unseen, n_rare + 2 * np.sqrt(n_rare), len(old.values)):
        return None
    names = listed(pd.Series(cells[unseen]).astype(str).value_counts().index)
    text = f"{percent(unseen.mean())} of rows hold unseen categories: {names}"
    return Fault("new categories", text, old.values == UNSEEN, unseen)


def _out_of_range(old: Column, new: Column) -> Fault | None:
    """Values beyond what the reference's tails lead to, on a plain or a log scale."""
    known, values = old.values[~old.missing], new.values
    if not len(known):
        return None
    scales = [(known, values)]
    if known.min() > 0:
        scales.append((np.log(known), np.log(np.where(values > 0, values, np.nan))))
    is_constant = len(known) >= MIN_ROWS and not np.ptp(known)
    wild = np.isinf(values) | is_constant
    for before, now in scales:
        centre = np.median(before)
        wild |= abs(now - centre) > tail_bound((before - centre)[:, None])[0]
    wild &= (values < known.min()) | (values > known.max())
    if not wild.any():
        return None
    example = np.sort(values[wild])[wild.sum() // 2]
    text = (
        f"{counted(wild.sum(), 'value')} far outside the reference's "
        f"{old.text(known.min())} to {old.text(known.max())}, "
        f"such as {old.text(example)}"
    )
    return Fault("out of range", text, np.zeros(len(old.values), bool), wild)


def _factor(old: np.ndarray, new: np.ndarray) -> float | None:
    """The factor, far from 1, by which the quantiles have all grown, if any."""
    if min(len(old), len(new)) >= MIN_NEW_ROWS:
        before, after = (np.quantile(v, [0.1, 0.5, 0.9]) for v in (old, new))
        factor = abs(after).sum() / (abs(before).sum() or np.nan)
        misfit = abs(after - factor * before).max()
        if not 0.67 < factor < 1.5 and misfit < 0.25 * factor * np.ptp(before):
            return float(f"{factor:.3g}")
    return None
