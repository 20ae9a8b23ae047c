"""Stray times: a few rows, such as one dated 1900, cut off from the rest by a gap.

A gap cuts rows off when it is longer than the whole span on its inner side, plus
``GRACE`` average steps between times. The steps spare tables with few distinct times.
"""

import numpy as np

MIN_ROWS = 20  # A shorter table is too short to tell.
MAX_SHARE = 0.02  # Of a table's rows, at each end. More are a period of their own.
MAX_SHARE_OF_UPDATE = 0.1
GRACE = 30


def find_strays(times: np.ndarray) -> np.ndarray:
    """The positions of a table's stray times.

    They are at most ``MAX_SHARE`` of the rows, and √m of the m distinct times.
    """
    values, counts = np.unique(times, return_counts=True)
    max_rows = np.ceil(MAX_SHARE * len(times)) * (len(times) >= MIN_ROWS)
    first, from_end = (
        min(np.searchsorted(c.cumsum(), max_rows, "right"), int(len(values) ** 0.5))
        for c in (counts, counts[::-1])
    )
    last = len(values) - 1 - from_end
    if last <= first:
        return np.empty(0, dtype=np.intp)
    grace = GRACE * (values[last] - values[first]) / (last - first)
    high = _reach(values[last:] - values[first], grace)
    low = _reach(values[last] - values[first::-1], grace)
    return np.flatnonzero((times < values[first - low]) | (times > values[last + high]))


def find_new_strays(
    t: np.ndarray, newest: float, step: float, pause: float
) -> np.ndarray:
    """The positions of an update's stray times, when those so far span 0 to ``newest``.

    A row that is alone has no others to show it up, so it may come twice as late, and
    ``pause`` later still.
    """
    grace = GRACE * step + (newest + pause) * (len(t) == 1)
    n_few = max(1, int(MAX_SHARE_OF_UPDATE * len(t)))
    strays = np.zeros(len(t), dtype=bool)
    for distance in t, newest - t:  # Ahead of the start, then behind the end.
        ordered = np.sort(np.append(distance, newest).clip(min=newest))[-n_few - 1 :]
        strays |= distance > ordered[_reach(ordered, grace)]
    return np.flatnonzero(strays)


def _reach(distances: np.ndarray, grace: float) -> int:
    """The last index before a gap that cuts off the rest of the sorted distances."""
    inner, outer = distances[:-1], distances[1:]
    # Times that are themselves spread out beyond a gap are a thin tail, up to a point.
    tail = np.minimum(distances[-1] - outer, 2 * inner)
    return int(np.append(outer - inner > inner + tail + grace, True).argmax())
