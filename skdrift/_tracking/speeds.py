"""The speeds of drift that a tracker considers, from calm to very fast."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .wander import Wander


class Speed(NamedTuple):
    """Variances, in units of the noise's."""

    level: float  # That each level gains in a training span.
    shape: float  # That the last layer gains in one.
    swing: float  # Of a level's passing swing.


SPEEDS = (
    Speed(level=0.1, shape=0.1, swing=0.003),
    Speed(level=0.1, shape=0.1, swing=0.1),
    Speed(level=1, shape=2, swing=0.1),
    Speed(level=10, shape=30, swing=0.1),
    Speed(level=300, shape=1000, swing=0.1),
)
SWING_LIFE = 0.01  # How long a swing of the level or gain lasts, in training spans.
HEAD_START = 0.05  # The weights start as if they had walked for this many spans,
LEAST_START = 0.03  # with this much variance on top.


@lru_cache(8)
def wanders_of(k: int, shares: tuple[float, ...]) -> list[Wander]:
    """One for each speed, of [k levels, gain, components, k + 1 swings]."""
    plain = np.r_[np.ones(k), 1 / 3]  # The levels, and the gain.
    least = LEAST_START * np.r_[plain, shares]
    decay = np.r_[np.zeros(len(least)), np.full(k + 1, 1 / SWING_LIFE)]
    wanders = []
    for level, shape, swing in SPEEDS:
        walk = np.r_[level * plain, shape * np.array(shares)]
        start = np.r_[HEAD_START * walk + least, swing * plain]
        rate = np.r_[walk, 2 * swing * plain / SWING_LIFE]
        wanders.append(Wander(start, rate, decay))
    return wanders


def aged(weight: np.ndarray, age: np.ndarray) -> list[np.ndarray]:
    """The rows' weights at each speed. What has wandered since a late row is noise."""
    return [weight / (1 + age[:, None] * (level + shape)) for level, shape, _ in SPEEDS]
