"""Checks of a parameter's value."""

import difflib
import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar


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


def check_share(value: Any, name: str) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(
            f"{name} must lie between 0 and 1, such as 0.9, not {value!r}."
        )
    return float(value)


def draw_seed(random_state: Any) -> int:
    if random_state is None:  # Fresh entropy: NumPy's own generator is the caller's.
        return int(np.random.default_rng().integers(2**31))
    return int(check_random_state(random_state).randint(2**31))


def unknown_name(name: str, owner: str, known: Collection[str]) -> ValueError:
    close = difflib.get_close_matches(name, known, n=1)
    cure = f"Did you mean {close[0]!r}?" if close else "Remove it."
    return ValueError(f"{name!r} is not a parameter of {owner}. {cure}")
