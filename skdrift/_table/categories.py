"""Categories: a column's values, known by a spelling that ignores dtype and case."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .frame import Column, distinct, unreadable
from .numbers import BLANKS, tidy

MISSING, UNSEEN = -1, -2
FEW_CATEGORIES = 48
MAX_CATEGORIES = 20_000

WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")


def category_of(value: Any, name: Any) -> str:
    """One name for 'Red' and 'red. ', and for 800, 800.0 and '0800'; '' is missing."""
    if not isinstance(value, str):
        if value is None:
            return ""
        if pd.api.types.is_list_like(value):
            raise unreadable(value, name)
        value = value.item() if isinstance(value, np.floating) else value
        if isinstance(value, float) and value.is_integer():
            value = int(value)
    text = tidy(str(value))
    if text[:1].isdecimal() and (whole := WHOLE_NUMBER.fullmatch(text)):
        return whole[1]
    return "" if text in BLANKS else text.rstrip(".") or text


@dataclass(frozen=True)
class Categories:
    """A column's categories and their codes, from 0 for the most frequent."""

    codes: dict[str, int]

    @classmethod
    def learn(cls, values: list, rows: np.ndarray, name: Any) -> "Categories":
        counts: Counter[str] = Counter()
        for value, count in zip(values, np.bincount(rows).tolist(), strict=False):
            counts[category_of(value, name)] += count
        counts.pop("", None)
        # Among many categories, one seen once is an identifier, with nothing to learn.
        least = 1 if len(counts) <= FEW_CATEGORIES else 2
        kept = sorted((-n, key) for key, n in counts.items() if n >= least)
        return cls({key: code for code, (_, key) in enumerate(kept[:MAX_CATEGORIES])})

    def read(self, column: Column, name: Any) -> np.ndarray:
        """Return each row's code, MISSING or UNSEEN."""
        values, rows = distinct(column, name)
        keys = (category_of(value, name) for value in values)
        codes = [self.codes.get(key, UNSEEN) if key else MISSING for key in keys]
        return np.array(codes, dtype=np.int32)[rows]
