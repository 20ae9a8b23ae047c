"""Find out what drifted in a table, since when, and whether it matters."""

from ._drift_report import drift_report
from ._report import DriftReport

__all__ = ["DriftReport", "drift_report"]
