"""What repeats in a table: seasons and special days. Lengths are in training spans."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import fft, optimize, special, stats

from .._table import TimeAxis
from .._table.calendar import DAY, WEEK, YEAR, field

MIN_CYCLES = 2
MAX_FOUND = 2  # Beside the calendar's.
MAX_COLUMNS = 12
MAX_BINS = 16_384  # Of time, for a periodogram.
MIN_YEARS = 1.5  # A year must earn its place by evidence, so it needs fewer cycles.
SURE_YEARS = 6  # With so many, no step or episode can pass for a yearly season.
MAX_DAYS = 12
FALSE_ALARMS = 0.02  # The chance of finding a special day in noise.

FIELDS = {"hour": (DAY, 24), "weekday": (WEEK, 7)}  # A season, and its values.


@dataclass(frozen=True)
class Seasons:
    """The columns that a time gives: waves, calendar fields and special days."""

    lengths: np.ndarray
    fields: tuple[str, ...] = ()
    days: tuple[tuple[str, int], ...] = ()  # A field, and its value on that day.

    def columns(
        self, axis: TimeAxis, t: np.ndarray, local: np.ndarray | None
    ) -> np.ndarray:
        """All of them, by the local clock. The special days come last."""
        if local is not None:
            t = (local.view(np.int64) - axis.origin) / axis.extent
        counts = (FIELDS[name][1] for name in self.fields)
        fields = [
            field(local, f) * 3.4 / n - 1.7
            for f, n in zip(self.fields, counts, strict=True)
        ]
        values = {name: field(local, name) for name in dict(self.days)}
        days = [values[name] == value for name, value in self.days]
        return np.column_stack([waves(t, self.lengths), *fields, *days])

    def durations(self, axis: TimeAxis) -> list:
        lengths = (self.lengths * axis.span).tolist()
        return [
            pd.Timedelta(seconds=s).round("ms") if axis.is_date else s for s in lengths
        ]

    def names(self, axis: TimeAxis) -> list[str]:
        waves = [f"{f}({d})" for f in ("sin", "cos") for d in self.durations(axis)]
        return [*waves, *self.fields, *(f"{name}={value}" for name, value in self.days)]


def waves(t: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A sine and a cosine of each length, with variance 1."""
    angle = 2 * np.pi * (t[:, None] / lengths % 1)
    return np.sqrt(2) * np.hstack([np.sin(angle), np.cos(angle)])


def calendar_seasons(axis: TimeAxis, t: np.ndarray) -> dict[float, float]:
    """The day, week and year that the times resolve and repeat: seconds to lengths."""
    times = np.unique(t)
    if len(times) < 8 or not axis.is_date:
        return {}
    step = np.median(np.diff(times))
    cycles = {DAY: MIN_CYCLES, WEEK: MIN_CYCLES, YEAR: MIN_YEARS}
    lengths = {seconds: seconds / axis.span for seconds in cycles}
    return {s: n for s, n in lengths.items() if 3 * step < n <= 1 / cycles[s]}


def find_seasons(
    x: np.ndarray, t: np.ndarray, y: np.ndarray, calendar: dict[float, float]
) -> list[float]:
    """The lengths of the seasons that the data shows, beside the calendar's."""
    times, lengths = np.unique(t), [*calendar.values()]
    if len(times) < 12:
        return []
    # Anything faster than two days is a part of the daily pattern.
    shortest = 2 * calendar[DAY] if DAY in calendar else 3 * np.median(np.diff(times))
    y = y[:, :3].astype(float)
    z = _strongest_columns(x, y)
    for _ in range(MAX_FOUND):
        residual = _residual(z, t, y, lengths)
        length = _season_in(z, t, residual, shortest, lengths)
        if length is None:
            break
        lengths.append(length)
    return lengths[len(calendar) :]


def shows_year(
    x: np.ndarray, t: np.ndarray, y: np.ndarray, calendar: dict[float, float]
) -> bool:
    """Whether there are many years, or a search that knows no year finds one."""
    year, y = calendar[YEAR], y[:, :3].astype(float)
    if year * SURE_YEARS < 1:
        return True
    others, z = [n for n in calendar.values() if n != year], _strongest_columns(x, y)
    found = _season_in(z, t, _residual(z, t, y, others), year / 1.5, others)
    return found is not None and abs(found / year - 1) < 0.1


def find_days(local: np.ndarray, y: np.ndarray) -> tuple[tuple[str, int], ...]:
    """Days of the month or of the year that stand out, time after time.

    If j of a day's n occurrences are among the share q of most extreme days, chance
    gives that with the probability P(Binomial(n, q) ≥ j).
    """
    dates, rows = np.unique(local.astype("M8[D]"), return_inverse=True)
    if len(dates) < 80 or np.median(np.diff(dates).view(np.int64)) > 1:
        return ()
    daily = pd.Series(np.bincount(rows, y) / np.bincount(rows))[-4000:]
    dates = dates[-4000:]
    for _ in range(2):
        daily -= daily.rolling(15, min_periods=1, center=True).median()
        daily -= daily.groupby(field(dates, "weekday")).transform("median")
    excess = daily.to_numpy(copy=True)
    fields = {name: field(dates, name) for name in ("day", "day from end", "date")}
    found: list[tuple[str, int]] = []
    while len(found) < MAX_DAYS:
        tests = [
            (*_most_repeated(values, sign * excess), name)
            for name, values in fields.items()
            for sign in (1, -1)
        ]
        chance, value, name = min(tests)
        if len(tests) * chance > FALSE_ALARMS or (name, value) in found:
            break
        found.append((name, value))
        excess[fields[name] == value] -= np.median(excess[fields[name] == value])
    return tuple(found)


def _most_repeated(values: np.ndarray, excess: np.ndarray) -> tuple[float, int]:
    """The least chance, with Bonferroni's correction, and the value that has it."""
    share = stats.rankdata(-excess, "max") / len(excess)
    order = np.lexsort((share, values))
    values, share = values[order], share[order]
    first, stop = (values.searchsorted(values, side=side) for side in ("left", "right"))
    j, n = np.arange(len(values)) - first + 1, stop - first
    chance = np.where((j > 1) & (2 * j > n), special.bdtrc(j - 1, n, share), 1)
    best = chance.argmin()
    n_tests = len(np.unique(values)) * np.clip(n[best] - 1, 1, 3)
    return chance[best] * n_tests, int(values[best])


def _strongest_columns(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A constant and standardised columns: a season may move a level or a slope.

    A slope that swings round zero shows in the absolute values, so they count too.
    """
    x = x[:, np.ptp(x, axis=0) > 0]
    x, y = (x - x.mean(0)) / x.std(0), y - y.mean(0)
    size = stats.zscore(abs(y).sum(1) + 1e-9 * y[:, 0])  # Balanced classes would tie.
    strength = abs(x.T @ y).sum(1) + abs(size @ abs(x))
    return np.c_[np.ones(len(x)), x[:, np.argsort(-strength)[:MAX_COLUMNS]]]


def _residual(z: np.ndarray, t: np.ndarray, y: np.ndarray, lengths: list) -> np.ndarray:
    """What is left of y by a linear model whose weights have a trend and seasons."""
    basis = np.c_[np.ones(len(t)), 2 * t - 1, waves(t, np.array(lengths))]
    design = (z[:, :, None] * basis[:, None, :]).reshape(len(t), -1)
    gram = design.T @ design + 1e-3 * np.eye(design.shape[1])
    return y - design @ np.linalg.solve(gram, design.T @ y)


def _season_in(
    z: np.ndarray, t: np.ndarray, residual: np.ndarray, shortest: float, known: list
) -> float | None:
    """The length of the highest peak in the periodograms of z·residual, if real."""
    series = (z[:, :, None] * residual[:, None, :]).reshape(len(t), -1)
    series = series / np.sqrt((series**2).sum(0) + 1e-30)
    n_bins = min(MAX_BINS, 2 ** int(np.log2(4 / shortest) + 1))
    bins = np.minimum(t * n_bins, n_bins - 1).astype(int)
    binned = np.array([np.bincount(bins, column, n_bins) for column in series.T])
    power = abs(fft.rfft(binned.astype(np.float32), 4 * n_bins)) ** 2
    cycles = np.arange(power.shape[1]) / 4
    allowed = (cycles >= MIN_CYCLES) & (cycles < min(1 / shortest, n_bins / 4))
    for length in known:  # The network makes a known season's harmonics itself.
        allowed &= abs(cycles - np.rint(cycles * length).clip(1, 8) / length) > 1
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
    return 1 / frequency if is_real and frequency >= MIN_CYCLES else None


def _jump_power(series: np.ndarray, t: np.ndarray) -> float:
    """The χ² of the best single jump: once its trend is out, it looks like a wave."""
    u = np.arange(1, len(t)) / len(t)
    variance = u * (1 - u) * (1 - 3 * u * (1 - u))
    return float((series[np.argsort(t)].cumsum()[:-1] ** 2 / variance).max())


def _keeps_phase(series: np.ndarray, t: np.ndarray, frequency: float) -> bool:
    """A season is alike in every stretch of whole cycles; a wandering level is not."""
    n_cycles = max(int(frequency), MIN_CYCLES)
    n = min(n_cycles, 16)
    stretch = np.minimum(t * frequency, n_cycles - 1).astype(int) * n // n_cycles
    turned = series * np.exp(2j * np.pi * frequency * t)
    amplitude = np.array([turned[stretch == k].mean() for k in np.unique(stretch)])
    n = len(amplitude)
    if n < 2:
        return False
    ratio = n * abs(amplitude.mean()) ** 2 / (amplitude.var(ddof=1) + 1e-30)
    return stats.f.sf(ratio, 2, 2 * n - 2) < 0.003 / frequency
