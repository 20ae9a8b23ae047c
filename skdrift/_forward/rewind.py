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
    axis: TimeAxis,
    t: float,
    duration: Any,
    name: str,
    repeats: int = 1,
    *,
    times: np.ndarray | None = None,
) -> float:
    """The time ``repeats`` durations before ``t``. Days and months are local.

    If the table's distinct ``times`` are monthly, as last business days are, a step of
    months lands on that month's time, whichever day it is.
    """
    if duration is None or duration == 0:
        return t
    try:
        length = axis.length(duration)
    except ValueError as error:
        raise ValueError(f"Invalid {name}. {error}") from None
    if not 0 <= length < np.inf:
        raise ValueError(f"{name} must be finite and not negative, got {duration!r}.")
    if not axis.is_date:
        return t - repeats * length
    step, now = as_step(duration), pd.Timestamp(axis.local([t])[0])
    months, days = (seconds_in(step) / seconds_in(unit) for unit in ("1MS", "1D"))
    if not isinstance(step, pd.Timedelta) and abs(months - round(months)) < 0.01:
        then = now - pd.DateOffset(months=repeats * round(months))
        then += pd.offsets.MonthEnd(0) if now.is_month_end else pd.Timedelta(0)
        if times is not None and axis.step >= axis.length("27D"):
            same_month = axis.local(times).astype("M8[M]") == np.datetime64(then, "M")
            if np.count_nonzero(same_month) == 1:
                return float(times[same_month][0])
    elif days.is_integer():
        then = now - pd.Timedelta(days=repeats * days)
    else:
        return t - repeats * length
    return t if then == now else float(axis.from_local([then.to_datetime64()])[0])
