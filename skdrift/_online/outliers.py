"""Tell an isolated wild label from a heavy tail, and from a real jump."""

from dataclasses import dataclass, replace

import numpy as np

MIN_TIMES = 30  # To call the last of them odd.
WINDOW = 5  # Labels. Three of them confirm a jump.


def tail_bound(residuals: np.ndarray) -> np.ndarray:
    """For each column, a size that the rest of its tail does not lead one to expect.

    A Pareto tail is laid through the r-th and the 10r-th largest sizes, and followed to
    a thousand times rarer than the r-th. Fewer than r wild values cannot move it.
    """
    n = len(residuals)
    rank = min(int(np.clip(n // 200, 3, 10)), n // 4)
    lower = min(10 * rank, n // 2)
    if rank < 2:
        return np.full(residuals.shape[1], np.inf)
    high, low = -np.partition(-abs(residuals), (rank - 1, lower - 1), 0)[
        [rank - 1, lower - 1]
    ]
    ratio = np.maximum(high / np.maximum(low, 1e-3 * high + 1e-300), 1)
    bound = high * np.maximum(ratio ** min(np.log(1000) / np.log(lower / rank), 4), 2)
    return np.where(high > 1e-9 * abs(residuals).max(0, initial=1e-3), bound, np.inf)


def is_wild(residuals: np.ndarray) -> np.ndarray:
    """Which of some residuals, in time order, are far from their neighbours too."""
    n = len(residuals)
    beyond = abs(residuals) > tail_bound(residuals)
    if not beyond.any():
        return beyond
    deviation = residuals - _rolling_median(np.zeros(n), residuals, centred=True)
    return beyond & (abs(deviation) > tail_bound(deviation))


@dataclass(frozen=True)
class Hampel:
    """Hampel's filter: a label too far from its series' rolling median becomes it."""

    bound: np.ndarray  # (k,), relative to the median's size
    floor: np.ndarray  # (k,), added to that size
    series: np.ndarray  # The last few labels of each series, in order.
    values: np.ndarray

    @classmethod
    def fit(
        cls, series: np.ndarray, t: np.ndarray, y: np.ndarray, in_time: np.ndarray
    ) -> tuple["Hampel", np.ndarray]:
        """The filter, and the labels without wild ones. ``in_time`` sorts them."""
        order = in_time[np.argsort(series[in_time], kind="stable")]
        series, values = series[order], y[order]
        median = _rolling_median(series, values, centred=True)
        # Series differ in size, so each is judged by its own.
        floor = np.quantile(abs(median), 0.9, axis=0) * (0.1 if np.ptp(series) else 1e6)
        floor = np.where(floor > 0, floor, 1e6)
        deviations = (values - median) / (abs(median) + floor)
        hampel = cls(tail_bound(deviations), floor, series, values)
        return hampel._cleaned(median, order, _odd_last_time(t[order], deviations))

    def learn(
        self, series: np.ndarray, t: np.ndarray, y: np.ndarray
    ) -> tuple["Hampel", np.ndarray]:
        """The same for new labels, each judged by those before it."""
        n = len(self.series)
        series, values = np.r_[self.series, series], np.r_[self.values, y]
        order = np.lexsort((np.r_[np.full(n, -np.inf), t], series))
        whole = replace(self, series=series[order], values=values[order])
        median = _rolling_median(whole.series, whole.values, centred=False)
        hampel, cleaned = whole._cleaned(median, order)
        return hampel, cleaned[n:]

    def _cleaned(
        self, median: np.ndarray, order: np.ndarray, odd: np.ndarray | bool = False
    ) -> tuple["Hampel", np.ndarray]:
        wild = abs(self.values - median) > self.bound * (abs(median) + self.floor)
        cleaned = np.empty_like(self.values)
        cleaned[order] = np.where(wild | odd, median, self.values)
        ends = self.series.searchsorted(self.series, side="right")
        last = ends - np.arange(len(ends)) < WINDOW
        return replace(
            self, series=self.series[last], values=self.values[last]
        ), cleaned


def _odd_last_time(t: np.ndarray, deviations: np.ndarray) -> np.ndarray | bool:
    """The rows of a last time unlike any other, as when a day is only partly loaded."""
    times, index, counts = np.unique(t, return_inverse=True, return_counts=True)
    if len(times) < MIN_TIMES:
        return False
    means = abs(np.array([np.bincount(index, d) / counts for d in deviations.T]))
    return (t == times[-1])[:, None] & (means[:, -1] > 3 * means[:, :-1].max(1))


def _rolling_median(
    series: np.ndarray, values: np.ndarray, centred: bool
) -> np.ndarray:
    """Over a window within each sorted series. Under three labels give their own."""
    start, stop = (series.searchsorted(series, side=side) for side in ("left", "right"))
    i = np.arange(len(series))
    first = np.minimum(i - WINDOW // 2, stop - WINDOW) if centred else i + 1 - WINDOW
    first = np.maximum(first, start)
    window = first[:, None] + np.arange(WINDOW)
    is_inside = window < (stop if centred else i + 1)[:, None]
    windows = np.where(
        is_inside[..., None], values.take(window, 0, mode="clip"), np.inf
    )
    size = is_inside.sum(1)
    return np.where(
        size[:, None] > 2, np.sort(windows, axis=1)[i, (size - 1) // 2], values
    )
