"""Baselines that trust recent rows more than old ones."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import check_scalar
from sklearn.utils.validation import has_fit_parameter

from .._table import check_weights
from ._wrapper import Wrapper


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

    The weights are scaled to a mean of one. An estimator that takes no
    ``sample_weight`` is given a sample of the rows, thinned in that proportion.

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
        if name := _weight_parameter(self.estimator_):
            given = check_weights(params.pop("sample_weight", params.get(name)), len(y))
            params[name] = given * recency / recency.mean()
            rows = np.arange(len(y))
        else:
            # From the latest row back, keep one each time the weights add up to one.
            order = np.argsort(-t, kind="stable")
            kept = np.diff(np.floor(recency[order].cumsum()), prepend=0) > 0
            rows = np.sort(order[kept])
        self._fit_rows(x, y, params, rows)


def _weight_parameter(estimator: Any) -> str | None:
    """The name under which ``fit`` takes the rows' weights, if it does."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return (name := _weight_parameter(last)) and f"{step}__{name}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
