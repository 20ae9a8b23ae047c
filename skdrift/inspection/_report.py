"""The result: its frames, and its text."""

import textwrap
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._table import TimeAxis
from .._table.calendar import YEAR
from . import _html
from ._changes import MIN_ROWS, MIN_TIMES
from ._columns import UNJUDGED, WANDERING, Finding
from ._cost import Cost
from ._page import Entry, Picture, Section
from ._relation import Relation
from ._words import counted, duration, listed, moment, times

MAX_PRINTED = 10  # Findings in a section of the text.


@dataclass(frozen=True, repr=False, eq=False)
class DriftReport:
    """What :func:`drift_report` found. It prints as text, and shows in a notebook.

    Attributes
    ----------
    advice : str
        How often to retrain, and how sure that is. Empty if it was not measured.
    """

    __module__ = "skdrift.inspection"

    _axis: TimeAxis
    _n_rows: int
    _findings: list[Finding]
    _t: np.ndarray | None = None  # Of each bin. None if the table is too short.
    _n_reference: int = 0
    _targets: list[Finding] = field(default_factory=list)
    _relation: Relation | None = None
    _cost: Cost | None = None
    advice: str = ""

    @property
    def columns(self) -> pd.DataFrame:
        """One row for each column, worst first.

        ``drifted``; the ``kind`` of drift, or why the column was not judged; ``since``,
        a time; ``size``, in standard deviations; ``evidence``, the log Bayes factor;
        and a ``description``.
        """
        return self._frame(self._findings)

    @property
    def target(self) -> pd.DataFrame:
        """The same for the target itself, and for its ``relation`` to the inputs."""
        relation = [self._relation.finding] if self._relation else []
        return self._frame(self._targets + relation)

    @property
    def relation_drifted(self) -> bool | None:
        """Whether the target's dependence on the inputs moved. None if not judged."""
        return self._relation.finding.drifted if self._relation else None

    @property
    def effects(self) -> pd.DataFrame:
        """The columns whose effect changed, surest first: the ``change`` and its ``z``.

        The change is in standard deviations of the target, for one of the column.
        """
        effects = self._relation.effects if self._relation else {}
        index = pd.Index(list(effects), name="column")
        return pd.DataFrame(list(effects.values()), index, ["change", "z"], float)

    @property
    def cost(self) -> pd.DataFrame | None:
        """A model's error by ``age``: ``frozen``, ``retrained`` and ``adapted``."""
        return self._cost.frame(self._axis) if self._cost else None

    @property
    def verdict(self) -> str:
        """The findings in a sentence or two."""
        drifted = [f.name for f in _worst_first(self._findings) if f.drifted]
        n_open = sum(f.kind == UNJUDGED for f in self._findings)
        parts = []
        if drifted:
            verb = "differ from the reference" if self._n_reference else "drifted"
            among = f"{len(drifted)} of {counted(len(self._findings), 'column')}"
            parts.append(f"{among} {verb}: {listed(drifted)}.")
        if self._t is None:
            parts.append(self._too_short())
        elif not drifted and (n_judged := sum(not f.kind for f in self._findings)):
            parts.append(f"No drift found in {counted(n_judged, 'column')}.")
        if n_wide := sum(f.kind == WANDERING for f in self._findings):
            parts.append(
                f"{counted(n_wide, 'column')} moved, but may only be wandering."
            )
        if self._t is not None and n_open:
            parts.append(f"{counted(n_open, 'column')} had too few values to judge.")
        if self._relation:
            verb = "changed" if self.relation_drifted else "shows no change"
            if not self._relation.overlaps:
                verb += ", but the inputs moved so far that they could hide one"
            parts.append(f"The target's relation to the inputs {verb}.")
        elif self._targets:
            parts.append("The labels are too few, or too alike, to judge the relation.")
        return " ".join(parts) or "The table has no column but its time."

    def to_html(self, path: str | PathLike | None = None) -> str:
        """Return one self-contained HTML page, and write it to ``path`` if given."""
        page = _html.page(self._repr_html_())
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def plot(self, max_panels: int = 12) -> Any:
        """Draw the findings with matplotlib, and return the figure."""
        from ._figure import draw

        entries = [entry for section in self._sections() for entry in section.entries]
        return draw(self.verdict, [e for e in entries if e.picture][:max_panels])

    def _repr_html_(self) -> str:
        return _html.body(self.verdict, self._scope(), self._sections())

    def __repr__(self) -> str:
        lines = [*textwrap.wrap(self.verdict, 88), *textwrap.wrap(self._scope(), 88)]
        for title, entries, _ in self._sections():
            lines += ["", title] if entries else []
            for entry in entries[:MAX_PRINTED]:
                text = f"{entry.title}: {entry.text}"
                lines += textwrap.wrap(
                    text, 88, initial_indent="  ", subsequent_indent="    "
                )
            if len(entries) > MAX_PRINTED:
                lines.append(f"  and {len(entries) - MAX_PRINTED} more, in .columns")
        return "\n".join(lines)

    def _frame(self, findings: list[Finding]) -> pd.DataFrame:
        findings = _worst_first(findings)
        kinds = {"drifted": bool, "kind": object, "since": float, "size": float}
        kinds |= {"evidence": float, "description": object}
        values = {
            k: np.array([getattr(f, k) for f in findings], kinds[k]) for k in kinds
        }
        index = pd.Index([f.name for f in findings], name="column")
        return pd.DataFrame(
            values | {"since": times(self._axis, values["since"])}, index
        )

    def _too_short(self) -> str:
        if self._n_reference:
            return "A table is too short to judge, except value by value."
        return (
            f"The table is too short to judge: that takes {MIN_ROWS} rows at "
            f"{MIN_TIMES} distinct times."
        )

    def _scope(self) -> str:
        end = float(self._axis.step < np.inf)  # A single time has no span.
        span = f"from {moment(self._axis, 0)} to {moment(self._axis, end)}"
        against = f" against {self._n_reference:,}" if self._n_reference else ""
        text = f"{counted(self._n_rows, 'row')}{against} {span}."
        has_trend = any(f.kind == "trend" for f in self._findings + self._targets)
        if has_trend and self._axis.is_date and self._axis.span < YEAR:
            text += " In less than a year, a trend may be a yearly season."
        return text

    def _sections(self) -> list[Section]:
        findings = _worst_first(self._findings)
        moved = [self._entry(f, self._t) for f in findings if f.drifted]
        sections = [Section("Columns that drifted", moved)]
        wide = [self._entry(f, self._t) for f in findings if f.kind == WANDERING]
        sections.append(Section("Columns that moved, but may only be wandering", wide))
        target = [self._entry(f, self._t) for f in self._targets if f.description]
        if self._relation and self.relation_drifted:
            target.append(self._entry(self._relation.finding, self._relation.t))
        sections.append(Section("The target", target))
        if self._cost:
            frame, ages = self._cost.frame(self._axis), self._cost.ages
            ends = tuple(f"age {duration(self._axis, age)}" for age in ages[[0, -1]])
            lines = {name: frame[name].to_numpy() for name in frame}
            picture = Picture(self._cost.metric, ages, lines, ends)
            text = f"{self._cost.summary(self._axis)} {self.advice}"
            sections.append(
                Section("What it costs", [Entry("error by age", text, picture)])
            )
        for title, kind in ("No drift found in", ""), ("Too short to judge", UNJUDGED):
            names = [str(f.name) for f in self._findings if f.kind == kind]
            sections.append(Section(title, [], names))
        return sections

    def _entry(self, finding: Finding, t: np.ndarray | None) -> Entry:
        is_dated = finding.drifted and not self._n_reference
        since = f" since {moment(self._axis, finding.since)}" if is_dated else ""
        text, picture = f"{finding.kind}{since}; {finding.description}.", None
        if t is not None and finding.means is not None:
            lines = {"observed": finding.means}
            lines |= {} if finding.fitted is None else {"change": finding.fitted}
            ends = moment(self._axis, 0), moment(self._axis, 1)
            if self._n_reference:
                t, ends = np.arange(len(t)), ("reference", "new rows")
            picture = Picture(finding.label, t, lines, ends)
        return Entry(str(finding.name), text.replace("?.", "?"), picture)


def _worst_first(findings: list[Finding]) -> list[Finding]:
    def badness(finding: Finding) -> tuple[bool, float]:
        measure = finding.size if finding.drifted else finding.evidence
        return finding.drifted, np.nan_to_num(measure, nan=-np.inf)

    return sorted(findings, key=badness, reverse=True)
