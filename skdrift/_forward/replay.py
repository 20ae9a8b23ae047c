"""Take one model through one fold: predict each block, then learn its labels."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array

from .._compose import adapt, can_adapt, fit_weighted, walk
from .._table import TimeAxis, take_rows
from .forecast import Forecast
from .rewind import TOLERANCE, rewind


@dataclass
class Fold:
    """Positions of rows: ``arrivals[i]`` is learnt, then ``blocks[i]`` predicted."""

    arrivals: list[np.ndarray]
    blocks: list[np.ndarray]

    @classmethod
    def plan(
        cls, axis: TimeAxis, t: np.ndarray, split: Any, periods: Any, delay: Any
    ) -> "Fold":
        """A block knows the labels of rows more than ``delay`` before its first."""
        train, test = map(np.asarray, split)
        if t[train].max() >= t[test].min():
            raise ValueError(
                "A fold of cv trains on rows that are no earlier than its test rows, "
                "so its score says nothing of the future. Use cv=ForwardSplit(...)."
            )
        try:
            labels = axis.periods(t[test], 1 if periods is None else periods)
        except ValueError as error:
            raise ValueError(f"Invalid blocks: {error}") from None
        blocks = [test[labels == label] for label in np.unique(labels)]
        waiting, arrivals = train, []
        times = np.unique(t) if delay else None
        for block in blocks:
            known_until = rewind(axis, t[block].min(), delay, "delay", times=times)
            arrived = t[waiting] < known_until - (TOLERANCE if delay else 0)
            arrivals.append(waiting[arrived])
            waiting = np.concatenate([waiting[~arrived], block])
        if not len(arrivals[0]):
            raise ValueError("No label arrives before the first test row. Lower delay.")
        return cls(arrivals, blocks)

    @property
    def train(self) -> np.ndarray:
        return self.arrivals[0]

    @property
    def test(self) -> np.ndarray:
        return np.concatenate(self.blocks)


def replay(
    model: Any, X: Any, y: np.ndarray, sample_weight: np.ndarray | None, fold: Fold
) -> tuple[Forecast, dict[str, float]]:
    """Return the answers for ``fold.test``, and the seconds that each stage took."""

    def labelled(rows: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray | None]:
        weights = None if sample_weight is None else sample_weight[rows]
        return take_rows(X, rows), y[rows], weights

    seconds = {"fit_time": 0.0, "update_time": 0.0, "predict_time": 0.0}
    answers, fitted = [], None
    for i, (new, block) in enumerate(zip(fold.arrivals, fold.blocks, strict=True)):
        start = perf_counter()
        if i and len(new) and can_adapt(fitted, y[new]):
            adapt(fitted, *labelled(new))
        elif len(new):
            known = np.concatenate(fold.arrivals[: i + 1])
            fitted = fit_weighted(clone(model), *labelled(known))
        learnt = perf_counter()
        answers.append(Forecast.record(fitted, take_rows(X, block)))
        seconds["update_time" if i else "fit_time"] += learnt - start
        seconds["predict_time"] += perf_counter() - learnt
    return Forecast.join(answers), seconds


def wrapping_advice(model: Any, X: Any, time_column: Any) -> str:
    """For a model that has failed: how to wrap it, if it may not read a raw table."""
    predictors = [part for part in walk(model) if hasattr(part, "predict")]
    if any(hasattr(part, "time_column") for part in predictors) or _is_numeric(X):
        return ""
    return (
        " on a table with dates, text or gaps. If it cannot read those, wrap it: "
        f"TimeAsFeature(model, time_column={time_column!r}), or TimeBlind to hide "
        "time, from skdrift.baselines"
    )


def _is_numeric(X: Any) -> bool:
    try:
        return check_array(X).dtype.kind in "biuf"
    except (TypeError, ValueError):
        return False
