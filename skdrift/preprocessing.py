"""skdrift's reading of time and of numbers, for other estimators."""

from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._base import Estimator, atomic
from ._table import TimeAxis, check_table, read_numbers
from ._table.frame import Table

__all__ = ["TimeEncoder", "read_numbers"]


class TimeEncoder(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Replace a table's time column with a number, as skdrift's estimators do.

    The number is 0 at the first training time and 1 at the last. The other columns
    pass through, and a data frame stays one. Time in the index becomes a last column.

    Parameters
    ----------
    time_column : str, int or None, default=None
        The time column's name or position. None means the table's only datetime
        column, or its ``DatetimeIndex``.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> import pandas as pd
    >>> past = pd.DataFrame({"day": ["1/3/2024", "21/3/2024"], "price": [4, 5]})
    >>> future = pd.DataFrame({"day": ["31 March 2024"], "price": [6]})
    >>> TimeEncoder("day").fit(past).transform(future)
       day  price
    0  1.5      6
    """

    def __init__(self, time_column: str | int | None = None) -> None:
        self.time_column = time_column

    @atomic
    def fit(self, X: Any, y: Any = None) -> "TimeEncoder":
        """Learn how time is written in X, and its range. ``y`` is ignored."""
        self.time_ = TimeAxis.fit(check_table(self, X, reset=True), self.time_column)
        return self

    def transform(self, X: Any) -> Any:
        """Return a copy of X with time as float64."""
        check_is_fitted(self)
        X = check_table(self, X, reset=False)
        X = Table.of(X, self.time_.labels).native
        t, position = self.time_.read(X), self.time_.position
        if isinstance(X, np.ndarray):
            X = X.astype(float if X.dtype.kind in "biuf" else object)
            X[:, position] = t
            return X
        if position is None:
            return X.assign(**{self.get_feature_names_out()[-1]: t})
        frame = nw.from_native(X, eager_only=True)
        time = nw.new_series(frame.columns[position], t, backend=frame.implementation)
        return frame.with_columns(time).to_native()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The input's names, and then that of the index if it holds time."""
        names = super().get_feature_names_out(input_features)
        if self.time_.position is None:
            name = self.time_.name or "time"
            while name in names:
                name += "_"
            return np.append(names, name)
        return names

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags
