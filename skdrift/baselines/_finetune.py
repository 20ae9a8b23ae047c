"""Train on the first period, and fine-tune on each later one."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_scalar

from ._wrapper import Wrapper, params_for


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
