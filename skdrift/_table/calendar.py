"""The local calendar: fields of a wall-clock time, and special days."""

import numpy as np

DAY = 86_400.0  # Seconds.
WEEK, YEAR = 7 * DAY, 365.2425 * DAY


def field(local: np.ndarray | None, name: str) -> np.ndarray:
    """One field of each ``datetime64``, as whole numbers.

    "day" counts from 1 at a month's start, "day from end" from -1 at its end, and
    "date" is 100 · month + day.
    """
    assert local is not None, "Only dates have a calendar."
    if name == "hour":
        return local.astype("M8[h]").view(np.int64) % 24
    day = local.astype("M8[D]")
    if name == "weekday":
        return (day.view(np.int64) + 3) % 7
    if name == "week":
        return np.minimum((day - day.astype("M8[Y]")).view(np.int64) // 7, 51)
    month = day.astype("M8[M]")
    if name == "month":
        return month.view(np.int64) % 12 + 1
    if name == "day from end":
        return (day - (month + 1)).view(np.int64)
    in_month = (day - month).view(np.int64) + 1
    return in_month if name == "day" else 100 * field(local, "month") + in_month
