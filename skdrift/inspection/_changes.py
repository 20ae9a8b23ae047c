"""Tell a lasting change from seasons and ordinary wandering, by a Bayes factor.

A signal is averaged in time bins. Without drift, the means are a Gaussian process:

    mean(t) = constant + seasons + Ornstein-Uhlenbeck term + sampling noise

With drift, a step or a ramp is added, whose size has Zellner's (1986) g-prior. The
constant, the overall scale and that size are integrated out exactly. The variances,
the autocorrelation time and the date of the change are summed over a grid.
"""

from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special

from .._online.structural import N_HARMONICS, harmonics
from .._table.calendar import DAY, WEEK, YEAR, field

MIN_ROWS, MIN_TIMES = 50, 6  # A shorter table is too short to judge.
MAX_BINS, MIN_BIN_ROWS = 100, 2
MIN_EVIDENCE = np.log(12)  # Jeffreys (1961) calls a factor past 10 "strong".
MIN_SIZE = 0.1  # In standard deviations. A smaller change is not worth an alarm.
RESOLUTION = 0.005  # In standard deviations. No bin's mean is taken as more exact.
G = 100.0  # The prior variance of a change's size, over that of its estimate.

# Autocorrelation times, in spans. With 0, only the rows of one time share a shock.
LIVES = (0.0, 0.01, 0.03, 0.1, 0.3)
RATIOS = np.r_[0, np.logspace(-0.5, 4.5, 11)]  # Of wandering to sampling variance.
RATIO_PRIOR = np.r_[0.25, np.full(11, 0.75 / 11)]


@dataclass(frozen=True)
class Change:
    """The likeliest lasting change of one signal."""

    evidence: float  # The log Bayes factor.
    size: float  # Signed, in standard deviations of the signal.
    is_step: bool
    since: float
    shape: np.ndarray  # In each bin, from 0 before the change to 1 after it.

    @property
    def is_drift(self) -> bool:
        return self.evidence > MIN_EVIDENCE and abs(self.size) >= MIN_SIZE


class Shapes(NamedTuple):
    """The changes that are sought."""

    values: np.ndarray  # (bins, shapes)
    since: np.ndarray
    is_step: np.ndarray
    prior: np.ndarray


class Timeline:
    """Time bins, and the covariances that their means may have without drift.

    ``index`` is each row's bin, in time order. If the bin ``split`` is given, the only
    change sought is a step there.
    """

    def __init__(
        self,
        t: np.ndarray,
        local: np.ndarray | None,
        index: np.ndarray,
        split: int | None = None,
    ) -> None:
        self.index, self.split, self._local = index, split, local
        self.n_rows = np.bincount(index)
        self._sum = sparse.csr_array((np.ones(len(t)), (index, np.arange(len(t)))))
        times, rows = np.unique(t, return_index=True)
        self.n_times = np.bincount(index[rows])
        ends = self.n_times.cumsum()
        self.first, self.last = times[ends - self.n_times], times[ends - 1]
        self.t = self.means(t)
        self._waves = np.empty((len(self.t), 0))  # The year's first two harmonics.
        self._cycles, self._seasons = self._calendar(local)
        self._tests: dict[tuple, _Test] = {}

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each bin's mean, without the missing values."""
        present = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return self._sum @ np.where(present, values, 0) / (self._sum @ present)

    def covers(self, present: np.ndarray) -> bool:
        """Whether these rows are enough to judge by."""
        kept = np.flatnonzero(self._sum @ present)
        if present.sum() < MIN_ROWS or len(kept) < MIN_TIMES:
            return False
        return self.split is None or kept[0] < self.split <= kept[-1]

    def repeats(self, values: np.ndarray, name: str) -> bool:
        """Whether a calendar field all but fixes the value, year after year."""
        if self._local is None:
            return False
        rows = pd.DataFrame({"value": values, "year": self._local.astype("M8[Y]")})
        by_date = rows.groupby(field(self._local, name))
        again = (by_date["year"].transform("nunique") > 1) & (
            self.index >= (self.split or 0)
        )
        misfit = (rows["value"] - by_date["value"].transform("mean"))[again]
        return again.mean() > 0.02 and (misfit**2).mean() < 1e-3 * rows["value"].var()

    def scan(
        self, signals: np.ndarray, are_shares: bool = False, lives: tuple = LIVES
    ) -> list[Change]:
        """The change in each column; none if too few rows are present.

        The columns have their gaps in the same rows, and none is constant.
        """
        present = ~np.isnan(signals[:, 0])
        if not self.covers(present):
            return []
        counts = self._sum @ present
        if (counts > present.mean() * self.n_rows / 3).all():
            counts = self.n_rows  # Even gaps only rescale the noise.
        kept = np.flatnonzero(counts)
        if (key := (counts.tobytes(), lives)) not in self._tests:
            self._tests = dict(list(self._tests.items())[:3])  # Each takes megabytes.
            self._tests[key] = self._test(kept, counts[kept], lives)
        means, scale = self.means(signals)[kept], signals[present].std(0)
        if self.split is None:  # A bin or two alone are no lasting change.
            ordered, k = np.sort(means, axis=0), len(kept) // 40
            means = means.clip(ordered[k], ordered[-1 - k])
        # The arcsine gives every share the variance 1 / count.
        stable = 2 * np.arcsin(np.sqrt(means)) if are_shares else means / scale
        changes = list(map(self._tests[key].change, stable.T, (means / scale).T))
        for k, change in enumerate(changes):
            if are_shares and change.evidence > MIN_EVIDENCE:
                shape, waves = change.shape[kept], self._waves[kept]
                bound = _quasi_evidence(means, k, shape, waves, counts[kept])
                changes[k] = replace(change, evidence=min(change.evidence, bound))
        return changes

    def _calendar(self, local: np.ndarray | None) -> tuple[np.ndarray, list]:
        """The covariance of the day and the week, and options for longer seasons."""
        none = np.zeros((len(self.t), len(self.t)))
        if local is None:
            return none, [none]

        def alike(name: str) -> np.ndarray:
            cells = np.ones(len(local)), (self.index, field(local, name))
            shares = sparse.coo_array(cells).toarray() / self.n_rows[:, None]
            return shares @ shares.T

        seconds = local.view(np.int64) / 1e6
        span, noise = np.ptp(seconds), np.mean(1 / self.n_rows)
        lengths = {"hour": DAY, "weekday": WEEK}
        cycles = sum((alike(f) for f, n in lengths.items() if span > n), none)
        seasons = [none, 100 * alike("day")] if span > YEAR / 6 else [none]
        if span > YEAR / 2:
            waves = self.means(harmonics(seconds, YEAR))
            order = 1 + np.arange(waves.shape[1]) % N_HARMONICS
            if span > YEAR and len(waves) > 20:
                self._waves = waves[:, order <= 2]
            smooth = waves * (order <= 2) / order**4 @ waves.T
            sharp = waves @ waves.T / 3 + alike("month")
            seasons += [noise * ratio * smooth for ratio in (3, 100, 1e4)]
            seasons += [noise * ratio * sharp for ratio in (1, 30, 1e3)]
        return cycles, seasons

    def _wandering(self, life: float) -> np.ndarray:
        """The covariance of an Ornstein-Uhlenbeck process's averages over the bins."""
        if not life:
            return np.diag(1 / self.n_times)
        width = np.maximum((self.last - self.first) / life, 1e-4)
        edge = special.exprel(-width)  # Between a bin's average and its end.
        gap = self.first - self.last[:, None]
        covariance = np.outer(edge, edge) * np.exp(
            -np.maximum(gap, gap.T).clip(0) / life
        )
        np.fill_diagonal(covariance, 2 * (1 - edge) / width)
        return covariance

    def _shapes(self, kept: np.ndarray) -> Shapes:
        """A step at any bin, a line, and ramps between any two eighths of the span."""
        bins, margin = np.arange(len(self.t))[:, None], 1 + max(1, len(kept) // 40)
        if self.split is not None:
            one = np.ones(1)
            return Shapes(
                one * (bins >= self.split), self.first[[self.split]], one > 0, one
            )
        steps = kept[margin : 1 - margin]
        knots = np.linspace(self.first[kept[0]], self.last[kept[-1]], 9)
        start, stop = np.array(list(combinations(knots, 2))).T
        ramps = ((self.t[:, None] - start) / (stop - start)).clip(0, 1)
        is_line = (start == knots[0]) & (stop == knots[-1])
        return Shapes(
            np.c_[bins >= steps, ramps],
            np.r_[self.first[steps], self.first[self.last.searchsorted(start)]],
            np.arange(len(steps) + len(start)) < len(steps),
            np.r_[np.full(len(steps), 2 / len(steps)), is_line + 1 / len(start)] / 4,
        )

    def _test(self, kept: np.ndarray, counts: np.ndarray, lives: tuple) -> "_Test":
        contrasts = linalg.helmert(len(kept))  # These remove the constant.
        onto = contrasts @ np.eye(len(self.t))[kept]
        noise = contrasts / counts @ contrasts.T
        wanders = [onto @ self._wandering(life) @ onto.T for life in lives]
        seasons = [onto @ (self._cycles + s) @ onto.T for s in self._seasons]
        rotations, spectra, logs = [], [], []
        for season, wander in product(seasons, wanders):
            # With Vᵀ·B·V = I and Vᵀ·W·V = diag(λ), (B + rW)⁻¹ = V·diag(1/(1 + rλ))·Vᵀ.
            values, vectors = linalg.eigh(wander, noise + season)
            ratios = RATIOS * noise.trace() / wander.trace()
            spectrum = 1 / (1 + np.outer(ratios, values.clip(0)))
            odds = max(len(seasons) - 1, 1) if season is seasons[0] else 1
            log_det = np.linalg.slogdet(vectors)[1] + np.log(spectrum).sum(1) / 2
            rotations.append(vectors.T @ contrasts)
            spectra.append(spectrum)
            logs.append(log_det + np.log(odds * RATIO_PRIOR))
        shapes, rotation, spectrum = (
            self._shapes(kept),
            *map(np.array, (rotations, spectra)),
        )
        rotated = rotation @ shapes.values[kept]
        floor = RESOLUTION**2 * (spectrum @ (rotation**2).sum(2, keepdims=True))[..., 0]
        information = spectrum @ rotated**2 + 1e-12
        return _Test(
            shapes, rotation, spectrum, np.array(logs), floor, rotated, information
        )


class _Test(NamedTuple):
    """Every covariance K on the grid, diagonalised once for all signals."""

    shapes: Shapes
    rotation: np.ndarray  # (seasons·lives, bins - 1, bins)
    spectrum: np.ndarray  # (seasons·lives, ratios, bins - 1): K⁻¹, once rotated
    log_weight: np.ndarray  # (seasons·lives, ratios): log(prior / √det K)
    floor: np.ndarray  # What RESOLUTION adds to yᵀK⁻¹y.
    rotated: np.ndarray  # Each shape d, rotated,
    information: np.ndarray  # and dᵀK⁻¹d.

    def change(self, stable: np.ndarray, means: np.ndarray) -> Change:
        """p(y | K, d) / p(y | K) = (1 + g)^(-1/2) · (1 - R²·g / (1 + g))^(-n/2)."""
        y, n = (self.rotation @ stable)[:, None], len(means) - 1
        squares = (self.spectrum * y**2).sum(2) + self.floor
        null = special.log_softmax(self.log_weight - n / 2 * np.log(squares))
        r2 = ((self.spectrum * y) @ self.rotated) ** 2 / self.information
        r2 /= squares[..., None]
        joint = null[..., None] - n / 2 * np.log(1 - r2 * (G / (1 + G)))
        posterior = np.exp((joint - joint.max()).clip(-50)) * self.shapes.prior
        evidence = joint.max() + np.log(posterior.sum()) - np.log1p(G) / 2
        by_shape, steps = posterior.sum((0, 1)), self.shapes.is_step
        is_step = bool(2 * by_shape[steps].sum() > by_shape.sum())
        best = np.argmax(by_shape * (steps == is_step))
        cross = (self.rotation @ means * self.rotated[..., best])[:, None]
        sizes = (self.spectrum * cross).sum(2) / self.information[..., best]
        size = np.average(sizes, weights=posterior[..., best])
        since, shape = self.shapes.since[best], self.shapes.values[:, best]
        return Change(float(evidence), float(size), is_step, since, shape)


def _quasi_evidence(
    shares: np.ndarray, k: int, shape: np.ndarray, waves: np.ndarray, counts: np.ndarray
) -> float:
    """The quasi-binomial log likelihood ratio of a change in column k of the shares.

    A category that comes in long runs jumps without drifting, which no Gaussian process
    does. So the ratio is divided by the dispersion of all the column's categories
    (Rao and Scott, 1981), times (1 + ρ) / (1 - ρ) for their autocorrelation.
    """
    root = np.sqrt(counts)[:, None]

    def fitted(*terms: np.ndarray) -> np.ndarray:
        design = np.column_stack([np.ones(len(shape)), waves, *terms])
        return (design @ np.linalg.lstsq(root * design, root * shares)[0]).clip(
            1e-4, 1 - 1e-4
        )

    null, changed = fitted(), fitted(shape)
    p, q = changed[:, k], null[:, k]
    ratio = counts @ (special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q))
    residuals = root * (shares - changed)
    squares = (residuals**2).sum() + 1e-12
    rho = (residuals[1:] * residuals[:-1]).sum() / squares
    rho = np.clip(rho + (2 + 4 * rho) / len(shape), 0, 0.95)  # Less its bias.
    dispersion = squares / (changed * (1 - changed)).sum() * (1 + rho) / (1 - rho)
    return ratio / max(dispersion, 1) - np.log1p(G) / 2  # Less the Occam factor.


def n_bins(n_rows: int) -> int:
    return int(np.clip(n_rows // MIN_BIN_ROWS, 1, MAX_BINS))
