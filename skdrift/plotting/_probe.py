"""Ask a fitted model about rows and times that are not in the table."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from .._compose import steps
from .._table import TimeAxis
from .._table.frame import Table


def time_axis(estimator: Any) -> TimeAxis:
    """The time axis of a fitted model, also inside a pipeline or a search."""
    check_is_fitted(estimator)
    estimator = steps(estimator)[-1]
    if not hasattr(estimator, "time_axis_"):
        raise TypeError(
            f"{type(estimator).__name__} knows no time column. Wrap it in "
            "skdrift.baselines.TimeAsFeature or TimeBlind, and fit that."
        )
    return estimator.time_axis_


class Probe:
    """A fitted model, and a table whose rows are the background of each question."""

    def __init__(self, estimator: Any, X: Any) -> None:
        self.estimator, self.axis = estimator, time_axis(estimator)
        self.table, self.t = Table(X), self.axis.read(X)
        self.frame = X if isinstance(X, pd.DataFrame) else self._as_frame()
        self.time_position = self.axis.position
        if self.axis.name in (self.table.names or []):
            self.time_position = self.position(self.axis.name)
        self.features = [
            j for j in range(self.table.n_columns) if j != self.time_position
        ]

    def position(self, column: Any) -> int:
        """Where a column is, given its name or its position."""
        names, n = self.table.names or [], self.table.n_columns
        if isinstance(column, Integral) and -n <= int(column) < n:
            return int(column) % n
        if column not in names:
            raise ValueError(f"X has no column {column!r}. It has {names or n}.")
        return names.index(column)

    def feature(self, column: Any) -> tuple[int, str, pd.Series]:
        """A feature's position, name and values."""
        if (j := self.position(column)) == self.time_position:
            raise ValueError(f"{column!r} is the time column. Choose a feature.")
        name = self.table.names[j] if self.table.names else f"x{j}"
        return j, name, self.frame.iloc[:, j].infer_objects()

    def read_times(self, times: Any) -> np.ndarray:
        """Times in any spelling, on the model's axis."""
        return self.axis.read(self._rows(np.zeros(len(times), int), times, {}))

    def average(self, t: np.ndarray, grid: Mapping[int, Any]) -> np.ndarray:
        """The mean response over the times ``t``, one row for each point of ``grid``.

        Each time takes the features outside the grid from another row of the table.
        """
        rows = np.random.default_rng(0).choice(
            len(self.t), len(t), len(t) > len(self.t)
        )
        n_points = len(next(iter(grid.values())))
        times = self.axis.column(t.repeat(n_points))
        columns = {j: np.tile(values, len(t)) for j, values in grid.items()}
        response = self._respond(self._rows(rows.repeat(n_points), times, columns))
        return response.reshape(len(t), n_points, -1).mean(0)

    def _respond(self, X: Any) -> np.ndarray:
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(X)
        predicted = np.asarray(self.estimator.predict(X))
        if is_classifier(self.estimator):
            return predicted[:, None] == self.estimator.classes_
        return predicted

    def _rows(self, rows: np.ndarray, times: Any, columns: dict[int, Any]) -> Any:
        frame, times = self.frame.iloc[rows].copy(), np.asarray(times)
        if self.time_position is None:
            index = pd.DatetimeIndex if self.axis.is_date else pd.Index
            frame.index = index(times, name=self.axis.name)
        else:
            frame.isetitem(self.time_position, times)
        for j, values in columns.items():
            frame.isetitem(j, values)
        return frame.to_numpy() if isinstance(self.table.native, np.ndarray) else frame

    def _as_frame(self) -> pd.DataFrame:
        table = self.table
        return pd.DataFrame(
            {table.label(j): table.column(j) for j in range(table.n_columns)}
        )
