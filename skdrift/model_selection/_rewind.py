"""Step back along a time axis."""

from typing import Any

import numpy as np
import pandas as pd

from .._table import TimeAxis
from .._table.durations import as_step, seconds_in

# Times closer than this share of the span are one instant: it absorbs the rounding of
# "time minus duration", which often lands exactly on another row's time.
TOLERANCE = 1e-10


def rewind(
    axis: TimeAxis, t: float, duration: Any, name: str, repeats: int = 1
) -> float:
    """The time ``repeats`` durations before ``t``. Months are the calendar's."""
    if duration is None or duration == 0:
        return t
    try:
        length = axis.length(duration)
    except ValueError as error:
        raise ValueError(f"Invalid {name}. {error}") from None
    if not 0 <= length < np.inf:
        raise ValueError(f"{name} must be finite and not negative, got {duration!r}.")
    if axis.is_date and not isinstance(as_step(duration), pd.Timedelta):
        months = seconds_in(duration) / seconds_in("1MS")
        if abs(months - round(months)) < 0.01:
            now = pd.Timestamp(axis.instants([t])[0])
            then = now - pd.DateOffset(months=repeats * round(months))
            then += pd.offsets.MonthEnd(0) if now.is_month_end else pd.Timedelta(0)
            return t - axis.length(now - then)
    return t - repeats * length
