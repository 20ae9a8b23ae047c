"""What can move in a column, and how to say that it did."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from .._table import Reading, TableReader
from .._table.categories import MISSING, UNSEEN
from .._table.dates import DateFormat
from .._table.frame import Table
from ._changes import Change, Timeline
from ._words import number, percent, quoted

MAX_CATEGORIES = 30  # Of a column, that are followed one by one.
MIN_COUNT = 10  # Rows that differ from the rest, for a mean to be about normal.
MIN_SPREAD = 0.2  # The size of a change of about 15% in a normal column's spread.
MIN_WANDER = 1.0  # In standard deviations. So large a move is shown, drift or not.
WANDERING, UNJUDGED = "wandering", "too short to judge"
EARLY = 0.2  # A category is new if this share of the bins, the first, lacks it.


@dataclass(frozen=True)
class Column:
    """One column as read: numbers with NaN for gaps, or codes of ``categories``."""

    name: str | int
    values: np.ndarray
    categories: list[str] | None = None
    is_date: bool = False

    @property
    def missing(self) -> np.ndarray:
        is_numeric = self.categories is None
        return np.isnan(self.values) if is_numeric else self.values == MISSING

    def text(self, value: float) -> str:
        if self.is_date and abs(value) < 1e12:
            return str(np.datetime64(int(value), "s").astype("M8[D]"))
        return number(value)


class Signal(NamedTuple):
    """Something about each row, whose mean moves if the column drifts."""

    aspect: str  # "level", "spread", "gaps", "mix" or "new categories"
    label: str
    values: np.ndarray  # What is tested,
    shown: np.ndarray  # and its counterpart in the column's own unit.
    is_share: bool = True  # The values are mostly 0 or 1.


@dataclass(frozen=True)
class Finding:
    """The verdict on one column. ``means`` and ``fitted`` are by bin, for a picture."""

    name: str | int
    kind: str = ""
    description: str = ""
    drifted: bool = False
    since: float = np.nan
    size: float = np.nan
    evidence: float = np.nan
    label: str = ""
    means: np.ndarray | None = None
    fitted: np.ndarray | None = None


def formats(reader: TableReader) -> dict[int, Any]:
    """How each feature is read, by position. Digits that may be codes are codes."""
    return dict(sorted((dict(reader.numeric_) | dict(reader.categories_)).items()))


def columns_of(reader: TableReader, table: Table, reading: Reading) -> list[Column]:
    found: dict[int, tuple] = {}
    for (j, form), values in zip(reader.numeric_, reading.numbers.T, strict=True):
        found[j] = values, None, isinstance(form, DateFormat)
    for (j, categories), codes in zip(reader.categories_, reading.codes.T, strict=True):
        # The commonest are spelt as in the table, not as the reader folds them.
        names, cells = list(categories.codes), table.column(j)
        for code in range(min(len(names), MAX_CATEGORIES)):
            names[code] = str(cells[np.argmax(codes == code)])
        found[j] = codes, names, False
    labels = reader.columns_ or reader.time_.labels or range(reader.n_columns_)
    return [Column(labels[j], *found[j]) for j in sorted(found)]


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Van der Waerden's scores, which no skew or wild value can stretch."""
    present = ~np.isnan(values)
    _, rows, counts = np.unique(
        values[present], return_inverse=True, return_counts=True
    )
    scores = np.full(len(values), np.nan)
    scores[present] = special.ndtri((counts.cumsum() - counts / 2) / len(rows))[rows]
    return scores


def winsorised(values: np.ndarray) -> np.ndarray:
    return values.clip(*np.nanquantile(values, [0.001, 0.999]))


def tamed(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Values about their median; or their normal scores, if skewed or heavy-tailed."""
    centred, present = values - np.nanmedian(values), ~np.isnan(values)
    centred /= np.nanmax(abs(centred)) or 1
    z, weights = centred[present], weights[present] / weights[present].sum()
    z -= weights @ z
    z /= np.sqrt(weights @ z**2) or 1
    is_tame = abs(weights @ (z * z * z)) < 1.5 and weights @ (z * z) ** 2 < 5
    return centred if is_tame else normal_scores(values)


def examine(column: Column, timeline: Timeline) -> Finding:
    """Test each signal of a column, and report the largest sure change."""
    tested: list[tuple[Signal, Change]] = []
    for group in _signals(column, timeline):
        if varied := [signal for signal in group if _varies(signal.values, timeline)]:
            values = np.array([signal.values for signal in varied], float).T
            changes = timeline.scan(values, varied[0].is_share)
            tested += zip(varied, changes, strict=False)
    kind = "" if timeline.covers(~column.missing) else UNJUDGED
    if not tested:
        return Finding(column.name, kind)
    # The column's Bayes factor is the mean of its signals', so each has a share of it.
    counts = Counter(signal.aspect for signal, _ in tested)
    tested = [
        (s, replace(c, evidence=c.evidence - np.log(len(counts) * counts[s.aspect])))
        for s, c in tested
    ]
    drifts = [
        (signal, change)
        for signal, change in tested
        if change.is_drift
        and (signal.aspect != "spread" or abs(change.size) > MIN_SPREAD)
    ]
    if drifts:
        signal, change = max(drifts, key=_importance)
        if any(timeline.repeats(signal.shown, name) for name in ("date", "week")):
            return Finding(column.name)
        return _describe(column, timeline, signal, change)
    signal, change = max(tested, key=lambda p: (p[0].aspect != "spread", p[1].evidence))
    evidence = max(change.evidence for _, change in tested)
    finding = Finding(column.name, kind, size=abs(change.size), evidence=evidence)
    size = finding.size
    if timeline.split is not None and not kind:  # Seasons and all.
        new = timeline.index >= timeline.split
        before, after = pd.Series(signal.values[~new]), pd.Series(signal.values[new])
        size = abs(after.mean() - before.mean()) / np.nanstd(signal.values)
    if kind or not size > MIN_WANDER:
        return finding
    means, text = timeline.means(signal.shown), _writer(column, signal)
    low, high = map(text, (np.nanmin(means), np.nanmax(means)))
    description = f"{signal.label} between {low} and {high}"
    picture: Any = {"label": signal.label, "means": means}
    return replace(finding, kind=WANDERING, description=description, **picture)


def _writer(column: Column, signal: Signal) -> Callable[[float], str]:
    return {"level": column.text, "spread": number}.get(signal.aspect, percent)


def _importance(pair: tuple[Signal, Change]) -> tuple[bool, float]:
    """A level that moves takes the distance from the median along: it comes first."""
    signal, change = pair
    return signal.aspect != "spread", abs(change.size)


def _signals(column: Column, timeline: Timeline) -> list[list[Signal]]:
    """In groups that have their gaps in the same rows."""
    values, missing = column.values, column.missing

    def share(aspect: str, label: str, rows: np.ndarray, unknown: Any) -> Signal:
        indicator = np.where(unknown, np.float32("nan"), rows)
        return Signal(aspect, label, indicator, indicator)

    gaps = [share("gaps", "share missing", missing, False)]
    if missing.all():
        return [gaps]
    if column.categories is None:
        shown = winsorised(values)
        scores = tamed(shown, 1 / timeline.n_rows[timeline.index])
        if not _has_spread(scores[~missing]):
            ranks = special.ndtr(normal_scores(values))
            ranks -= np.nanmin(ranks)
            return [
                gaps,
                [Signal("level", "mean", ranks / (np.nanmax(ranks) or 1), shown)],
            ]
        deviation = abs(shown - np.nanmedian(shown))
        level = Signal("level", "mean", scores, shown, False)
        spread = Signal("spread", "mean deviation", abs(scores), deviation, False)
        return [gaps, [level, spread]]
    names = list(enumerate(column.categories[:MAX_CATEGORIES]))
    mix = [
        share("mix", f"share of {quoted(name)}", values == code, missing)
        for code, name in names[len(names) == 2 :]  # Of two, the rarer will do.
    ]
    if timeline.split is not None or len(column.categories) <= MAX_CATEGORIES:
        return [gaps, mix]
    early = timeline.index < EARLY * len(timeline.t)
    is_new = (values == UNSEEN) | ~np.isin(values, values[early])
    label = "share of categories not seen at first"
    return [gaps, mix, [share("new categories", label, is_new, missing | early)]]


def _has_spread(values: np.ndarray) -> bool:
    """If the median is an extreme, as in mostly zeros, the level says it all."""
    return bool(values.min() < np.median(values) < values.max())


def _varies(values: np.ndarray, timeline: Timeline) -> bool:
    """Whether enough rows differ from the usual value, or would, after a split."""
    present = values[~np.isnan(values)]
    if not len(present):
        return False
    sample = np.sort(present[:: 1 + len(present) // 500])
    differs = abs(values - sample[len(sample) // 2]) > 0
    if timeline.split is None:
        return differs.sum() >= MIN_COUNT
    new = timeline.index >= timeline.split
    return max(differs[new].sum(), differs.mean() * new.sum()) >= MIN_COUNT


def _describe(
    column: Column, timeline: Timeline, signal: Signal, change: Change
) -> Finding:
    means = timeline.means(signal.shown)
    known = ~np.isnan(means)
    shape, weights = change.shape[known], timeline.n_rows[known]
    ends = shape <= shape.min() + 0.1, shape >= shape.max() - 0.1
    before, after = (np.average(means[known][e], weights=weights[e]) for e in ends)
    kind, text = signal.aspect, _writer(column, signal)
    if kind == "level":
        kind = "step" if change.is_step else "trend"
    elif kind == "mix" and before < after / 20 and not np.median(means[known][ends[0]]):
        kind = "new categories"
    description = f"{signal.label} from {text(before)} to {text(after)}"
    verdict = True, change.since, abs(change.size), change.evidence
    fitted = np.where(known, before + (after - before) * change.shape, np.nan)
    return Finding(
        column.name, kind, description, *verdict, signal.label, means, fitted
    )
