"""Find the seasons of a table. Periods are in units of t, where the span is 1."""

import numpy as np
from scipy import fft, optimize, stats

from .._table import TimeAxis

CALENDAR = 86_400 * np.array([1, 7, 365.2425])  # A day, a week and a year.
FEWEST_CYCLES = 2
MOST_FOUND = 2  # Beside the calendar's.
MOST_ROWS = 10_000
MOST_COLUMNS = 12
MOST_BINS = 16_384  # Of time, for a periodogram.


def waves(t: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """A sine and a cosine of each period, with variance 1."""
    angle = 2 * np.pi * (t[:, None] / periods % 1)
    return np.sqrt(2) * np.hstack([np.sin(angle), np.cos(angle)])


def find_seasons(
    axis: TimeAxis, x: np.ndarray, t: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """The calendar's periods that the times resolve, then those that the data shows."""
    times = np.unique(t)
    if len(times) < 12:
        return np.empty(0)
    shortest = 3 * np.median(np.diff(times))
    periods = list(CALENDAR / axis.span) if axis.is_date else []
    periods = [p for p in periods if shortest < p <= 1 / FEWEST_CYCLES]
    if periods and periods[0] == CALENDAR[0] / axis.span:
        shortest = 2 * periods[0]  # Anything faster is a part of the daily pattern.
    rows = np.argsort(t, kind="stable")
    if len(rows) > MOST_ROWS:
        rows = np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False)
    t, y = t[rows], y[rows, :3].astype(float)
    z = _strongest_columns(x[rows], y)
    for _ in range(MOST_FOUND):
        residual = _residual(z, t, y, periods)
        period = _season_in(z, t, residual, shortest, periods)
        if period is None:
            break
        periods.append(period)
    return np.array(periods)


def _strongest_columns(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A constant and standardised columns: a season may move a level or a slope.

    A slope that swings round zero shows in the absolute values, so they count too.
    """
    x = x[:, np.ptp(x, axis=0) > 0]
    x, y = (x - x.mean(0)) / x.std(0), y - y.mean(0)
    size = stats.zscore(abs(y).sum(1) + 1e-9 * y[:, 0])  # Balanced classes would tie.
    strength = abs(x.T @ y).sum(1) + abs(size @ abs(x))
    return np.c_[np.ones(len(x)), x[:, np.argsort(-strength)[:MOST_COLUMNS]]]


def _residual(z: np.ndarray, t: np.ndarray, y: np.ndarray, periods: list) -> np.ndarray:
    """What is left of y by a linear model whose weights have a trend and seasons."""
    basis = np.c_[np.ones(len(t)), 2 * t - 1, waves(t, np.array(periods))]
    design = (z[:, :, None] * basis[:, None, :]).reshape(len(t), -1)
    gram = design.T @ design + 1e-3 * np.eye(design.shape[1])
    return y - design @ np.linalg.solve(gram, design.T @ y)


def _season_in(
    z: np.ndarray, t: np.ndarray, residual: np.ndarray, shortest: float, known: list
) -> float | None:
    """The period of the highest peak in the periodograms of z·residual, if real."""
    series = (z[:, :, None] * residual[:, None, :]).reshape(len(t), -1)
    series = series / np.sqrt((series**2).sum(0) + 1e-30)
    n_bins = min(MOST_BINS, 2 ** int(np.log2(4 / shortest) + 1))
    bins = np.minimum(t * n_bins, n_bins - 1).astype(int)
    binned = np.array([np.bincount(bins, column, n_bins) for column in series.T])
    power = abs(fft.rfft(binned.astype(np.float32), 4 * n_bins)) ** 2
    cycles = np.arange(power.shape[1]) / 4
    allowed = (cycles >= FEWEST_CYCLES) & (cycles < min(1 / shortest, n_bins / 4))
    for period in known:  # The network makes a known season's harmonics itself.
        allowed &= abs(cycles - np.rint(cycles * period).clip(1, 8) / period) > 1
    power *= allowed
    best, peak = np.unravel_index(power.argmax(), power.shape)
    # Under white noise each power is exponential, with mean 1.
    if power[best, peak] < np.log(1e3 * max(allowed.sum(), 1) * len(power)):
        return None
    column, output = divmod(int(best), residual.shape[1])

    def misfit(frequency: float) -> float:
        left = _residual(z[:, [column]], t, residual[:, output], [1 / frequency])
        return (left**2).sum()

    bounds = cycles[peak] - 0.4, cycles[peak] + 0.4
    frequency = optimize.minimize_scalar(misfit, bounds=bounds).x
    is_real = _keeps_phase(series[:, best], t, frequency)
    is_real = is_real and 2 * power[best, peak] > _jump_power(series[:, best], t)
    return 1 / frequency if is_real and frequency >= FEWEST_CYCLES else None


def _jump_power(series: np.ndarray, t: np.ndarray) -> float:
    """The χ² of the best single jump: once its trend is out, it looks like a wave."""
    u = np.arange(1, len(t)) / len(t)
    variance = u * (1 - u) * (1 - 3 * u * (1 - u))
    return float((series[np.argsort(t)].cumsum()[:-1] ** 2 / variance).max())


def _keeps_phase(series: np.ndarray, t: np.ndarray, frequency: float) -> bool:
    """A season is alike in every stretch of whole cycles; a wandering level is not."""
    n_cycles = max(int(frequency), FEWEST_CYCLES)
    n = min(n_cycles, 16)
    stretch = np.minimum(t * frequency, n_cycles - 1).astype(int) * n // n_cycles
    turned = series * np.exp(2j * np.pi * frequency * t)
    amplitude = np.array([turned[stretch == k].mean() for k in np.unique(stretch)])
    n = len(amplitude)
    if n < 2:
        return False
    ratio = n * abs(amplitude.mean()) ** 2 / (amplitude.var(ddof=1) + 1e-30)
    return stats.f.sf(ratio, 2, 2 * n - 2) < 0.003 / frequency
