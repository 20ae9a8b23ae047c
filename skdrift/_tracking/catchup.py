"""A network is smooth in time, so it lags behind a change just before its data ends."""

from dataclasses import dataclass, replace

import numpy as np

from .basis import plain_features, spread_of
from .lesson import Lesson
from .tracker import CELLS, Tracker

LOOK_BACK = 0.1  # The newest rows, in training spans.
FADE_IN = 0.02  # Times this long before the end are left as the network has them.


@dataclass(frozen=True)
class CatchUp:
    """The levels and the gain that a tracker finds on the newest training rows."""

    centre: np.ndarray  # (k,), of the outputs
    level: np.ndarray
    gain: np.ndarray

    @classmethod
    def none(cls, k: int) -> "CatchUp":
        return cls(*np.zeros((3, k)))

    @classmethod
    def fit(cls, tracker: Tracker, lesson: Lesson) -> "CatchUp":
        """From a tracker that has yet to learn, and rows with times up to 0."""
        centre, k = lesson.output.mean(0), lesson.output.shape[1]
        spread = spread_of(lesson.output)
        features = plain_features((lesson.output - centre) / spread)
        tracker = replace(tracker, shares=np.empty(0), cell=-round(LOOK_BACK * CELLS))
        tracker, _ = tracker.learn(lesson, [(slice(None), features)])
        walk = tracker.mean[: k + 1]  # The swings will pass.
        return cls(centre, tracker.unit * walk[:k], tracker.unit * walk[k] / spread)

    def apply(self, output: np.ndarray, t: np.ndarray) -> np.ndarray:
        """F + level + gain·(F - centre), for times since the end of training."""
        share = (1 + t / FADE_IN).clip(0, 1)[:, None]
        return output + share * (self.level + self.gain * (output - self.centre))
