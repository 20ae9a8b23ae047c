"""What a report shows, before it becomes text, HTML or a figure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

GREY, BLUE, ORANGE = "#6b7280", "#0072b2", "#e66100"
COLOURS = {"observed": GREY, "change": ORANGE}
COLOURS |= {"frozen": GREY, "retrained": BLUE, "adapted": ORANGE}


class Picture(NamedTuple):
    label: str
    x: np.ndarray
    lines: dict[str, np.ndarray]  # By their names in COLOURS. NaN is left out.
    ends: tuple[str, ...]  # The captions of the first and last x.


class Entry(NamedTuple):
    title: str
    text: str
    picture: Picture | None


class Section(NamedTuple):
    title: str
    entries: list[Entry]
    names: Sequence[str] = ()  # Columns of which there is no more to say.
