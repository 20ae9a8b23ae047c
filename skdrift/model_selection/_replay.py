"""Take one model through one fold: predict each block, then learn its labels."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from .._table import TimeAxis, take_rows
from ._forecast import Forecast
from ._rewind import TOLERANCE, rewind


@dataclass
class Fold:
    """Positions of rows: ``lessons[i]`` is learnt, then ``blocks[i]`` predicted."""

    lessons: list[np.ndarray]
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
        waiting, lessons = train, []
        for block in blocks:
            known_until = rewind(axis, t[block].min(), delay, "delay")
            arrived = t[waiting] < known_until - (TOLERANCE if delay else 0)
            lessons.append(waiting[arrived])
            waiting = np.concatenate([waiting[~arrived], block])
        if not len(lessons[0]):
            raise ValueError("No label arrives before the first test row. Lower delay.")
        return cls(lessons, blocks)

    @property
    def test(self) -> np.ndarray:
        return np.concatenate(self.blocks)


def replay(model: Any, X: Any, y: np.ndarray, fold: Fold) -> tuple[Forecast, dict]:
    """Return the answers for ``fold.test``, and the seconds that each stage took."""
    seconds = {"fit_time": 0.0, "update_time": 0.0, "predict_time": 0.0}
    answers = []
    for i, (new, block) in enumerate(zip(fold.lessons, fold.blocks, strict=True)):
        start = perf_counter()
        if i and len(new) and _can_adapt(model, y[new]):
            _adapt(model, take_rows(X, new), y[new])
        elif len(new):
            known = np.concatenate(fold.lessons[: i + 1])
            model = clone(model).fit(take_rows(X, known), y[known])
        learnt = perf_counter()
        answers.append(Forecast.record(model, take_rows(X, block)))
        seconds["update_time" if i else "fit_time"] += learnt - start
        seconds["predict_time"] += perf_counter() - learnt
    return Forecast.join(answers), seconds


def _can_adapt(model: Any, y: np.ndarray) -> bool:
    if isinstance(model, Pipeline):
        return _can_adapt(model[-1], y)
    knows_classes = not is_classifier(model) or set(y) <= set(model.classes_)
    return knows_classes and hasattr(model, "adapt")


def _adapt(model: Any, X: Any, y: np.ndarray) -> None:
    if isinstance(model, Pipeline):
        _adapt(model[-1], model[:-1].transform(X) if len(model) > 1 else X, y)
    else:
        model.adapt(X, y)
