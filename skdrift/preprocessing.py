"""skdrift's reading of time, for other estimators."""

from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._base import Estimator, atomic
from ._table import TimeAxis, check_table

__all__ = ["TimeEncoder"]


class TimeEncoder(TransformerMixin, Estimator):
    """Turn a table's time column into one number, as skdrift's estimators do.

    The number is 0 at the first training time and 1 at the last. The output is that
    column alone: use a ``ColumnTransformer`` to set other features beside it.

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
    >>> encoder = TimeEncoder("day").fit(pd.DataFrame({"day": ["1/3/2024", "21/3/2024"]}))
    >>> encoder.transform(pd.DataFrame({"day": ["2024-03-11", "31 March 2024"]}))
    array([[0.5],
           [1.5]])
    """

    def __init__(self, time_column: str | int | None = None) -> None:
        self.time_column = time_column

    @atomic
    def fit(self, X: Any, y: Any = None) -> "TimeEncoder":
        """Learn how time is written in X, and its range. ``y`` is ignored."""
        self.time_ = TimeAxis.fit(check_table(self, X, reset=True), self.time_column)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return each row's time, as float64 of shape (n_samples, 1)."""
        check_is_fitted(self)
        return self.time_.read(check_table(self, X, reset=False))[:, None]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The output has the time column's name, or "time" if it has none."""
        check_is_fitted(self)
        name, position = self.time_.name, self.time_.position
        if name is None and position is not None and input_features is not None:
            name = input_features[position]
        return np.array([name or "time"], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags
