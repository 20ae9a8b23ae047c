"""Checks of a parameter's value."""

import difflib
import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from sklearn.utils import check_scalar


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_option(value: Any, name: str, options: Collection[str]) -> None:
    if not (isinstance(value, str) and value in options):
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}.")


def check_number(
    value: Any, name: str, low: float, high: float | None = None, *, auto: bool = False
) -> None:
    """Between ``low`` and ``high``; whole if ``low`` is an int."""
    if auto and is_auto(value):
        return
    kind = Integral if isinstance(low, int) else Real
    if not isinstance(value, kind) or not math.isfinite(value):
        wanted = "a whole number" if kind is Integral else "a finite number"
        raise ValueError(f"{name} must be {wanted}{auto * ' or auto'}, not {value!r}.")
    check_scalar(value, name, kind, min_val=low, max_val=high)


def unknown_name(name: str, owner: str, known: Collection[str]) -> ValueError:
    close = difflib.get_close_matches(name, known, n=1)
    cure = f"Did you mean {close[0]!r}?" if close else "Remove it."
    return ValueError(f"{name!r} is not a parameter of {owner}. {cure}")
