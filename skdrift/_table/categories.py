"""Categories: a column's levels, known by a spelling that ignores dtype and case."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .frame import Column, distinct, unreadable
from .numbers import BLANKS, tidy

MISSING, UNSEEN = -1, -2
FEW_LEVELS = 48
MAX_LEVELS = 20_000

WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")


def level_of(value: Any, name: Any) -> str:
    """One name for 'Red' and 'red. ', and for 800, 800.0 and '0800'; '' is missing."""
    if not isinstance(value, str):
        if value is None:
            return ""
        if pd.api.types.is_list_like(value):
            raise unreadable(value, name)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
    text = tidy(str(value))
    if text[:1].isdecimal() and (whole := WHOLE_NUMBER.fullmatch(text)):
        return whole[1]
    return "" if text in BLANKS else text.rstrip(".") or text


@dataclass(frozen=True)
class Levels:
    """A column's levels and their codes, from 0 for the most frequent."""

    codes: dict[str, int]

    @classmethod
    def learn(cls, values: list, rows: np.ndarray, name: Any) -> "Levels":
        counts: Counter[str] = Counter()
        for value, count in zip(values, np.bincount(rows).tolist(), strict=False):
            counts[level_of(value, name)] += count
        counts.pop("", None)
        # Among many levels, one seen once is an identifier: nothing to learn or keep.
        least = 1 if len(counts) <= FEW_LEVELS else 2
        kept = sorted((-n, level) for level, n in counts.items() if n >= least)
        return cls({level: code for code, (_, level) in enumerate(kept[:MAX_LEVELS])})

    def read(self, column: Column, name: Any) -> np.ndarray:
        """Return each row's code, MISSING or UNSEEN."""
        values, rows = distinct(column, name)
        levels = (level_of(value, name) for value in values)
        codes = [
            self.codes.get(level, UNSEEN) if level else MISSING for level in levels
        ]
        return np.array(codes, dtype=np.int32)[rows]
