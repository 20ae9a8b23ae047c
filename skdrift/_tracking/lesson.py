"""What a tracker is taught, and what it had guessed."""

from typing import NamedTuple

import numpy as np


class Lesson(NamedTuple):
    """Labelled rows, in time order."""

    t: np.ndarray  # (n,), since the end of training
    output: np.ndarray  # (n, k), of the frozen network
    y: np.ndarray  # (n, k), encoded
    weight: np.ndarray  # (n, k)

    def where(self, rows: slice) -> "Lesson":
        return Lesson(*(part[rows] for part in self))


class Guess(NamedTuple):
    """What a tracker expected of some rows, before it saw their labels."""

    output: np.ndarray  # (n, k)
    doubt: np.ndarray  # (n,)

    @classmethod
    def join(cls, guesses: list["Guess"]) -> "Guess":
        return cls(*map(np.concatenate, zip(*guesses, strict=True)))
