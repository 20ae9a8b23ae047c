"""Cross-validation that trains on the past and tests on what follows."""

import copy
from collections.abc import Iterator
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import check_scalar

from .._table import TimeAxis
from .rewind import TOLERANCE, rewind


class ForwardSplit(BaseCrossValidator):
    """Folds that train on the past and test on the window that follows it.

    The folds come from the time column, not from the order of the rows, and rows of
    the same time are never parted. If the column holds dates, a duration is a
    timedelta or a string such as ``"30D"`` or ``"3 months"``; otherwise it is a number
    in the column's unit.

    Parameters
    ----------
    n_splits : int, default=5
        Number of folds. Their test windows adjoin, and the last ends with the data.
    time_column : str, int or None, default=None
        Name or position of the time column. ``None`` means the frame's only datetime
        column, or its ``DatetimeIndex``.
    horizon : duration or None, default=None
        Length of each test window. ``None`` cuts the rows into ``n_splits + 1`` blocks
        of about equal size, and tests on each but the first.
    gap : duration or None, default=None
        Time left out at the end of training, just before each test window.
    max_window : duration or None, default=None
        Longest stretch of time to train on. ``None`` uses the whole past.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"year": [2023, 2021, 2022, 2021, 2023]})
    >>> for train, test in ForwardSplit(2, time_column="year").split(X):
    ...     print(train, test)
    [1 3] [2]
    [1 2 3] [0 4]
    """

    __module__ = "skdrift.model_selection"

    def __init__(
        self,
        n_splits: int = 5,
        *,
        time_column: str | int | None = None,
        horizon: Any = None,
        gap: Any = None,
        max_window: Any = None,
    ) -> None:
        self.n_splits = n_splits
        self.time_column = time_column
        self.horizon = horizon
        self.gap = gap
        self.max_window = max_window

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds. The arguments are ignored."""
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each fold's training and test positions in ``X``, earliest fold first.

        ``y`` and ``groups`` are ignored.
        """
        check_scalar(self.n_splits, "n_splits", Integral, min_val=1)
        axis = TimeAxis.fit(X, self.time_column)
        t = axis.read(X)
        # Every fold is checked before the first is used, so an error comes at once.
        windows = [
            self._windows(axis, t, *bounds) for bounds in pairwise(self._edges(axis, t))
        ]
        for train, test in windows:
            yield np.flatnonzero(train), np.flatnonzero(test)

    def _edges(self, axis: TimeAxis, t: np.ndarray) -> list[float]:
        """Bounds of the test windows: fold i tests ``edges[i] < t <= edges[i + 1]``."""
        times, counts = np.unique(t, return_counts=True)
        n_blocks = self.n_splits + 1
        if len(times) < n_blocks:
            raise ValueError(
                f"n_splits={self.n_splits} needs {n_blocks} distinct times, but X has "
                f"{len(times)}. Lower n_splits, or add later rows."
            )
        if self.horizon is not None:
            steps = reversed(range(n_blocks))
            return [
                rewind(axis, times[-1], self.horizon, "horizon", k, times=times)
                for k in steps
            ]

        # End each block at the time whose rank is nearest its share of the rows ...
        seen, blocks = np.cumsum(counts), np.arange(n_blocks)
        shares = len(t) * (blocks + 1) / n_blocks
        ideal = np.searchsorted((seen[:-1] + seen[1:]) / 2, shares)
        # ... but leave every block at least one time of its own.
        spare = np.maximum.accumulate(ideal - blocks).clip(0, len(times) - n_blocks)
        return times[spare + blocks].tolist()

    def _windows(
        self, axis: TimeAxis, t: np.ndarray, cut: float, last: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Masks of one fold's training and test rows."""
        times = pd.unique(t)
        end, start = rewind(axis, cut, self.gap, "gap", times=times), -np.inf
        if self.max_window is not None:
            start = rewind(axis, end, self.max_window, "max_window", times=times)
        t = t - TOLERANCE
        train, test = (start < t) & (t <= end), (cut < t) & (t <= last)
        window = "test window from {} to {}".format(*axis.instants([cut, last]))
        if not train.any():
            raise ValueError(
                f"No rows are left to train on before the {window}. Lower n_splits, "
                "horizon or gap, or raise max_window."
            )
        if not test.any():
            raise ValueError(
                f"The {window} has no rows. Raise horizon, or leave it as None to cut "
                "by the number of rows."
            )
        return train, test


def splitter_of(cv: Any, time_column: Any) -> Any:
    """A splitter from a ``cv`` parameter. A number means so many forward folds."""
    if isinstance(cv, Integral):
        cv = ForwardSplit(int(cv))
    if isinstance(cv, ForwardSplit) and cv.time_column is None:
        cv = copy.copy(cv)
        cv.time_column = time_column
    return check_cv(cv)
