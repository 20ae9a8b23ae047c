"""Baselines that differ only in which rows they train on, and how much."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_scalar

from .._compose import takes_weights
from .._table import check_weights
from ._wrapper import Wrapper, params_for


class TimeBlind(Wrapper):
    """Train on all rows, and ignore their time: the GI paper's ERM.

    Like every wrapper here it takes a raw table, with text, categories and gaps, and
    is a classifier or a regressor as ``estimator`` is. Histogram gradient boosting and
    LightGBM get the numbers, gaps and categories as they are. Any other estimator gets
    a matrix: numbers standardised and softly clipped beyond three deviations, gaps
    filled and flagged, and categories one-hot or target encoded.

    Columns keep their order, so a setting such as ``monotonic_cst`` counts the table's
    columns without the time column. Any further inputs come after those.

    Parameters
    ----------
    estimator : classifier or regressor
        Any scikit-learn estimator. It is cloned.
    time_column : str, int or None, default=None
        Name or position of the time column. ``None`` means the frame's only datetime
        column, or its ``DatetimeIndex``.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone.
    classes_ : ndarray
        For a classifier, every class of the training rows.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skdrift.datasets import make_drifting_trend
    >>> X, y = make_drifting_trend(random_state=0)
    >>> TimeBlind(Ridge(), time_column="time").fit(X, y).estimator_.coef_.shape
    (5,)
    """

    __module__ = "skdrift.baselines"


class TimeAsFeature(Wrapper):
    """Train on all rows, with time as one more number.

    Trees then treat all the future as they do the last training rows, and a linear
    model continues a trend. Time keeps its position among the columns, or comes last
    if it is the index.

    Parameters
    ----------
    estimator, time_column
        As in :class:`TimeBlind`.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LinearRegression
    >>> X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=4)})
    >>> model = TimeAsFeature(LinearRegression()).fit(X[:3], [10, 20, 30])
    >>> model.predict(X[3:]).round()
    array([40.])
    """

    __module__ = "skdrift.baselines"

    _shows_time = True


class LastDomain(Wrapper):
    """Train a time-blind model on the last period alone, or on the last few.

    If those hold a single class, earlier periods are added until there are two.

    Parameters
    ----------
    estimator, time_column
        As in :class:`TimeBlind`.
    periods : "auto", int, float or duration, default="auto"
        How to group time. ``"auto"`` makes each distinct time a period if there are at
        most 32, and otherwise 10 periods. An int asks for that many, of about equal
        size. A frequency such as ``"1MS"``, or a float if time is a plain number, is
        the length of one.
    n_last : int, default=1
        Number of periods to train on.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.dummy import DummyRegressor
    >>> X = pd.DataFrame({"day": ["2024-01-31", "2024-02-01", "2024-02-02"]})
    >>> model = LastDomain(DummyRegressor(), time_column="day", periods="1MS")
    >>> model.fit(X, [0, 4, 6]).predict(X[:1])
    array([5.])
    """

    __module__ = "skdrift.baselines"

    def __init__(
        self,
        estimator: Any,
        *,
        time_column: str | int | None = None,
        periods: Any = "auto",
        n_last: int = 1,
    ) -> None:
        super().__init__(estimator, time_column=time_column)
        self.periods = periods
        self.n_last = n_last

    def _train(self, x: Any, y: np.ndarray, t: np.ndarray, params: dict) -> None:
        check_scalar(self.n_last, "n_last", Integral, min_val=1)
        period = self.time_axis_.periods(t, self.periods)
        first = period.max() + 1 - self.n_last
        if is_classifier(self):
            first = min(first, period[y != y[period.argmax()]].max(initial=0))
        self._fit_rows(x, y, params, np.flatnonzero(period >= first))


class RecencyWeighted(Wrapper):
    """Train a time-blind model on all rows, weighted by ``2 ** (-age / half_life)``.

    The weights are scaled to a mean of one, and reach the model inside a pipeline, a
    search or an ensemble too. An estimator that takes no ``sample_weight``, or that has
    such a member, is given a subsample of the rows, drawn in that proportion.

    Parameters
    ----------
    estimator, time_column
        As in :class:`TimeBlind`.
    half_life : duration or None, default=None
        The age at which a row counts half as much as the last: a duration such as
        ``"90D"``, or a number in the unit of a numeric time column. ``None`` means a
        fifth of the training span.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> model = RecencyWeighted(DummyRegressor(), time_column=0, half_life=1)
    >>> model.fit([[2023], [2024]], [0, 3]).predict([[2025]]).round(3)
    array([2.])
    """

    __module__ = "skdrift.baselines"

    def __init__(
        self,
        estimator: Any,
        *,
        time_column: str | int | None = None,
        half_life: Any = None,
    ) -> None:
        super().__init__(estimator, time_column=time_column)
        self.half_life = half_life

    def _train(self, x: Any, y: np.ndarray, t: np.ndarray, params: dict) -> None:
        half = 0.2 if self.half_life is None else self.time_axis_.length(self.half_life)
        if not half > 0:
            raise ValueError(f"half_life must be positive, got {self.half_life!r}.")
        recency = 2 ** ((t - t.max()) / half)
        if takes_weights(self.estimator_):
            given = check_weights(params.get("sample_weight"), len(y))
            params["sample_weight"] = given * recency / recency.mean()
            rows = np.arange(len(y))
        else:
            # From the latest row back, keep one each time the weights add up to one.
            order = np.argsort(-t, kind="stable")
            kept = np.diff(np.floor(recency[order].cumsum()), prepend=0) > 0
            rows = np.sort(order[kept])
        self._fit_rows(x, y, params, rows)


class IncrementalFinetune(Wrapper):
    """Train on the first period, then go on through the others in order, more gently.

    The estimator is time-blind, and each ``partial_fit`` is one pass over a period. Its
    learning rate follows its own schedule, so later periods count for less by getting
    fewer passes. The GI estimators train this way with ``incremental=True``.

    Parameters
    ----------
    estimator : classifier or regressor
        Any estimator with ``partial_fit``. It is cloned.
    time_column, periods
        As in :class:`LastDomain`.
    max_epochs : int, default=100
        Passes over the first period.
    finetune_epochs : int, default=25
        Passes over each later period.

    Examples
    --------
    >>> from sklearn.linear_model import SGDClassifier
    >>> from skdrift.datasets import make_rotating_hyperplane
    >>> X, y = make_rotating_hyperplane(random_state=0)
    >>> past = X["time"] < 10
    >>> model = IncrementalFinetune(SGDClassifier(random_state=0), time_column="time")
    >>> model.fit(X[past], y[past]).score(X[~past], y[~past]) > 0.85
    True
    """

    __module__ = "skdrift.baselines"

    _trains_by = "partial_fit"

    def __init__(
        self,
        estimator: Any,
        *,
        time_column: str | int | None = None,
        periods: Any = "auto",
        max_epochs: int = 100,
        finetune_epochs: int = 25,
    ) -> None:
        super().__init__(estimator, time_column=time_column)
        self.periods = periods
        self.max_epochs = max_epochs
        self.finetune_epochs = finetune_epochs

    def _train(self, x: Any, y: np.ndarray, t: np.ndarray, params: dict) -> None:
        check_scalar(self.max_epochs, "max_epochs", Integral, min_val=1)
        check_scalar(self.finetune_epochs, "finetune_epochs", Integral, min_val=1)
        if not hasattr(self.estimator_, "partial_fit"):
            raise TypeError(
                f"{type(self.estimator_).__name__} has no partial_fit. Use an "
                "estimator with one, such as an MLP, or LastDomain or RecencyWeighted."
            )
        classes = {"classes": self.classes_} if is_classifier(self) else {}
        periods = self.time_axis_.periods(t, self.periods)
        for period in np.unique(periods):
            rows = np.flatnonzero(periods == period)
            batch = self.features_.take(x, rows)
            options = params_for(params, rows, len(y))
            for _ in range(self.finetune_epochs if period else self.max_epochs):
                self.estimator_.partial_fit(batch, y[rows], **classes, **options)
