"""Numbers of any size, wild values included, to inputs that a network trains on."""

import math

import numpy as np


def centre_and_scale(values: np.ndarray) -> tuple[float, float]:
    """The median, and the standard deviation within the 1st and 99th percentiles."""
    values = np.sort(values[~np.isnan(values)])
    if not len(values):
        return 0.0, 1.0
    last = len(values) - 1
    median = values[last // 2] / 2 + values[-1 - last // 2] / 2
    cut = min(math.ceil(last / 100), last // 2)  # Rounded up, for small tables.
    low, high = values[cut], values[last - cut]
    for kept in values.clip(low, high), values:
        if extent := np.ptp(kept):  # Dividing first keeps the squares in range.
            return median, extent * np.std((kept - median) / extent)
    return median, 1.0


def squash(z: np.ndarray) -> None:
    """In place: z within ±3, and ±min(3 + log(|z| - 2), 8) beyond."""
    wild = np.abs(z) > 3
    if wild.any():
        tail = z[wild]
        z[wild] = np.copysign(np.minimum(3 + np.log(np.abs(tail) - 2), 8), tail)
