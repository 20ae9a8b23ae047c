"""A bank of Kalman filters that follow a correction to a frozen model's output.

    correction(x, t) = unit · (level(t) + Φ(x)·w(t))

Every weight takes a random walk. The levels and the first weight, a gain, also have an
Ornstein-Uhlenbeck term, which dies away. The filters differ in their process noise, and
are averaged by how well each has lately forecast at the horizon in question (dynamic
model averaging: Raftery et al., 2010). For a loss other than squared error, an update
is Laplace's approximation.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from .kalman import Measurement, Observations
from .likelihood import Likelihood
from .outliers import is_wild, tail_bound

# Each filter's variances, in units of the noise's: what a level and what the other
# weights gain in a training span, and the size of the Ornstein-Uhlenbeck term.
PROCESS_NOISE = np.array(
    [
        (0.1, 0.1, 0.003),
        (0.1, 0.1, 0.3),
        (1, 2, 0.1),
        (10, 30, 0.1),
        (300, 1000, 0.1),
        (0, 0, 0),  # Not adapting at all is a candidate too.
    ]
)
HEAD_START = 0.05  # The weights start as if they had walked for this many spans,
MIN_START = 0.005  # with this much variance on top.
LAGS = (1, 5, 25)  # The horizons that the filters are scored at, in bins.
MAX_OUTPUTS = 16  # With more, the bins are eight times as long.
MAX_BIN_ROWS = 8192  # A bin learns from a sample of so many rows,
MAX_BIN_OUTPUTS = 2**17  # or fewer, if they would have more outputs than this.
LONG_GAP = 0.1  # In training spans.
RECENT_ROWS = 16  # Among which three can confirm a large residual.


class Belief(NamedTuple):
    """What every filter holds, on [levels, weights, Ornstein-Uhlenbeck terms]."""

    mean: np.ndarray  # (filters, d)
    covariance: np.ndarray  # (filters, d, d)
    errors: np.ndarray  # (lags, filters), discounted sums
    recent: np.ndarray  # (rows, k), the sizes of the last residuals


class Leap(NamedTuple):
    """The state before a long gap, until a few rows confirm that time has moved on."""

    belief: Belief
    bin: int
    n_rows: int  # Since the gap.


@dataclass(frozen=True)
class FilterBank:
    """Time is cut into bins. A bin's rows are solved as one, however they arrive."""

    likelihood: Likelihood
    unit: np.ndarray  # (k,), the size of the noise in each output
    dispersion: np.ndarray  # (k,), which turns the loss into a log-likelihood
    bound: np.ndarray  # (k,), past which a residual is wild or a jump
    start: np.ndarray  # (filters, d), variances
    rate: np.ndarray  # (filters, d), of the process noise
    variance_weights: np.ndarray  # The moving filters' weights at the end of the fit.
    belief: Belief
    n_bins: int  # In a training span.
    life: float = 0.01  # Of the Ornstein-Uhlenbeck terms, in spans.
    memory: float = 0.2  # How long an error counts against a filter.
    sharpness: float = 20.0  # A filter with 5% more error gets 1/e of the weight.
    follows_jumps: bool = True  # Or else the series' own histories do.
    lags: tuple[int, ...] = LAGS
    bin: int = 0  # The newest that has had labels,
    prior: Belief | None = None  # the belief before them,
    rows: Observations | None = None  # and those labels,
    n_seen: int = 0  # or a sample of so many.
    past: tuple[tuple[int, np.ndarray], ...] = ()  # Earlier bins, and their means.
    leap: Leap | None = None

    @classmethod
    def of(
        cls, likelihood: Likelihood, holdout: Observations, shares: np.ndarray
    ) -> "FilterBank":
        """Take the size of the noise from a holdout, by the sandwich formula."""
        k, weight = holdout.y.shape[1], holdout.weight[:, None]
        slope, curvature = likelihood.derivatives(holdout.output, holdout.y)
        information = np.maximum((weight * curvature).mean(0), 1e-12)
        if likelihood.link == "logit":
            unit = np.full(k, max(information.mean(), 1 / 16) ** (-0.5))
            dispersion = np.ones(k)
            bound = np.full(k, np.inf)
        else:
            residual = _pearson(likelihood, holdout.output, holdout.y)
            pull = np.where(is_wild(residual), 0, weight * slope)
            dispersion = np.maximum((pull**2).mean(0) / information, 1e-6 * information)
            unit, bound = np.sqrt(dispersion / information), tail_bound(residual)
            bound = np.maximum(bound, 6 * np.median(abs(residual), axis=0) / 0.6745)
        calm = np.eye(len(PROCESS_NOISE))[0]
        errors = np.tile(1e-9 * (1 - calm), (len(LAGS), 1))
        none = np.empty((0, k))
        belief = Belief(none, none, errors, none)
        n_bins = 200 if k <= MAX_OUTPUTS else 25
        bank = cls(
            likelihood, unit, dispersion, bound, none, none, calm, belief, n_bins
        )
        return bank.restarted(shares)

    def restarted(self, shares: np.ndarray) -> "FilterBank":
        """For other features: forget the weights, but not which filters did well."""
        plain = np.r_[np.ones(len(self.unit)), 1 / 3]  # The levels, and the gain.
        level, shape, passing = PROCESS_NOISE.T[..., None]
        walk = np.hstack([level * plain, shape * shares])
        start = HEAD_START * walk + MIN_START * np.r_[plain, shares] * (level > 0)
        start = np.hstack([start, passing * plain])
        covariance = start[..., None] * np.eye(start.shape[1])
        belief = Belief(
            0 * start, covariance, self.belief.errors, self.belief.recent[:0]
        )
        moving = (self._weights(belief)[0] + 1e-9) * (level[:, 0] > 0)
        return replace(
            self,
            start=start,
            rate=np.hstack([walk, 2 * passing * plain / self.life]),
            variance_weights=moving / moving.sum(),
            belief=belief,
            bin=0,
            prior=None,
            rows=None,
            n_seen=0,
            past=(),
            leap=None,
        )

    @property
    def time(self) -> float:
        """The start of the newest bin that has had labels."""
        return self.bin / self.n_bins

    @cached_property
    def has_learnt(self) -> bool:
        return bool(self.belief.mean.any())

    @cached_property
    def means(self) -> np.ndarray:
        """The filters' weighted mean for each lag, (lags, d)."""
        return self._weights(self.belief) @ self.belief.mean

    def correction(
        self, t: np.ndarray, gain: np.ndarray, rest: np.ndarray
    ) -> np.ndarray:
        """What to add to the output, (n, k). Earlier times get the newest weights.

        ``gain`` is the first feature, (n, k), and ``rest`` is Φ·w over all the others,
        for each lag's w: (n, k, lags).
        """
        k, means, each = len(self.unit), self.means, np.arange(len(self.lags))
        ahead = np.maximum(self._bin(t) - self.bin, 0)
        lag = np.interp(np.log(np.maximum(ahead, 1)), np.log(self.lags), each)
        mix = np.maximum(1 - abs(lag[:, None] - each), 0)
        kept = np.exp(-ahead / (self.n_bins * self.life))[:, None]
        plain = mix @ means[:, : k + 1] + kept * (mix @ means[:, -k - 1 :])
        change = plain[:, :k] + plain[:, k:] * gain + (rest * mix[:, None]).sum(-1)
        return change * self.unit

    def variance(self, t: np.ndarray) -> np.ndarray:
        """That of the correction for a typical row, in units of the noise's."""
        k, d = len(self.unit), self.start.shape[1]
        passing = np.arange(d) >= d - k - 1
        size = np.ones(d)
        size[:k] = size[-k - 1 : -1] = 1 / k  # Each level serves one output in k.
        now = self.belief.covariance.diagonal(axis1=1, axis2=2)
        start, now, rate = size * (
            self.variance_weights @ np.array([self.start, now, self.rate])
        )
        elapsed = self.horizon(t)
        forgotten = -np.expm1(-2 * elapsed / self.life) * (start - now)[passing].sum()
        return now.sum() + elapsed * rate[~passing].sum() + forgotten

    def horizon(self, t: np.ndarray) -> np.ndarray:
        """The time since the bin of the last label."""
        return np.maximum(t - self.time, 0)

    def learn(self, rows: Observations) -> tuple["FilterBank", np.ndarray, np.ndarray]:
        """The bank after some rows, and its one-step forecasts with their variances."""
        bank = self._without_stray(rows.t[0])
        forecast, variance = np.empty(rows.y.shape), np.empty(len(rows.y))
        bins = np.maximum(self._bin(rows.t), bank.bin)
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        for start, stop in pairwise([*starts, len(bins)]):
            part = rows.where(slice(start, stop))
            bank = bank._opened(int(bins[start]))
            assert bank.prior is not None
            forecast[start:stop] = bank._expected(bank.prior, part)
            variance[start:stop] = replace(bank, belief=bank.prior).variance(
                np.zeros(1)
            )
            bank = bank._with(part)._solved()
        return bank, forecast, variance

    def _without_stray(self, t: float) -> "FilterBank":
        """Undo a leap if the labels go on from before it: a date was mistyped."""
        if not (
            self.leap
            and self.leap.bin <= self._bin(t) < self.bin - LONG_GAP * self.n_bins
        ):
            return self
        belief, bin, _ = self.leap
        past = tuple(pair for pair in self.past if pair[0] < bin)
        return replace(
            self,
            belief=belief,
            bin=bin,
            prior=None,
            rows=None,
            n_seen=0,
            past=past,
            leap=None,
        )

    def _opened(self, bin: int) -> "FilterBank":
        """The prediction step: move on to a bin, and let the old errors fade."""
        if bin == self.bin:
            return replace(self, prior=self.prior or self.belief)
        elapsed = (bin - self.bin) / self.n_bins
        (mean, covariance, errors, recent) = self.belief
        decay = self._decay()
        kept = np.exp(-elapsed * decay)
        added = elapsed * self.rate * special.exprel(-2 * elapsed * decay)
        covariance = kept * covariance * kept[:, None] + added[..., None] * np.eye(
            len(kept)
        )
        errors = errors * np.exp(-min(elapsed / self.memory, 5))
        prior = Belief(kept * mean, covariance, errors, recent)
        past = (*self.past, (self.bin, mean))[-self.lags[-1] :]
        leap = self.leap or (
            Leap(self.belief, self.bin, 0) if elapsed > LONG_GAP else None
        )
        return replace(
            self, bin=bin, prior=prior, rows=None, n_seen=0, past=past, leap=leap
        )

    def _with(self, new: Observations) -> "FilterBank":
        """Add rows to the open bin. A crowded one keeps a reservoir sample."""
        size = min(MAX_BIN_ROWS, MAX_BIN_OUTPUTS // len(self.unit))
        n_seen, rows = self.n_seen + len(new.t), new
        if self.rows is not None:
            rows = Observations(*map(np.concatenate, zip(self.rows, new, strict=True)))
        if n_seen > size:
            # Algorithm R, with each arrival's draw fixed by its number.
            arrival = np.arange(max(self.n_seen, size), n_seen)
            slot = (arrival * 0.6180339887498949 % 1 * (arrival + 1)).astype(int)
            kept = np.arange(size)
            np.maximum.at(kept, slot[slot < size], size + np.flatnonzero(slot < size))
            rows = rows.where(kept)
        leap = self.leap and self.leap._replace(n_rows=self.leap.n_rows + len(new.t))
        return replace(
            self,
            rows=rows,
            n_seen=n_seen,
            leap=leap if leap and leap.n_rows < 3 else None,
        )

    def _solved(self) -> "FilterBank":
        """The update step, from the open bin's prior and all its rows."""
        assert self.prior is not None and self.rows is not None
        (mean, covariance, errors, recent), rows = self.prior, self.rows
        k, weight = len(self.unit), rows.weight[:, None] / self.dispersion
        if self.likelihood.link != "logit":
            wild, jump, recent = self._screen(self.prior, rows)
            # A confirmed jump is the level's, whatever the process noise allows.
            extra = np.r_[(jump / self.unit) ** 2, np.zeros(mean.shape[1] - k)]
            weight, covariance = weight * ~wild, covariance + np.diag(extra)
        errors = errors + self._scores(rows, weight)
        # What has wandered since a late row is noise to it.
        age = (self.bin - self._bin(rows.t)) / self.n_bins
        wandering = self.rate[:, k - 1 : -k - 1].sum(1)
        weights = weight / (1 + np.outer(wandering, age))[..., None]
        mean, covariance = self._measurement.condition(mean, covariance, rows, weights)
        return replace(self, belief=Belief(mean, covariance, errors, recent))

    def _screen(self, prior: Belief, rows: Observations) -> tuple[np.ndarray, ...]:
        """The wild labels, any jump, and the new ``recent``.

        A residual past the bound is wild, unless three recent ones are about as large.
        """
        residual = _pearson(self.likelihood, self._expected(prior, rows), rows.y)
        if not self.follows_jumps:
            return abs(residual) > self.bound, 0 * self.unit, prior.recent
        largest = np.sort(abs(residual), axis=0)[-3:]
        sizes = np.concatenate([np.zeros((3, len(self.unit))), prior.recent, largest])
        wild = abs(residual) > np.maximum(self.bound, 3 * np.sort(sizes, axis=0)[-3])
        jump = np.zeros(len(self.unit))
        if (largest > self.bound).any() and self.likelihood.link == "identity":
            jump = np.median(residual * ~wild, axis=0)
        return wild, jump * (abs(jump) > self.bound), sizes[3:][-RECENT_ROWS:]

    def _scores(self, rows: Observations, weight: np.ndarray) -> np.ndarray:
        """The errors of what each filter said at each lag, (lags, filters)."""
        said, decay = [], self._decay() / self.n_bins
        for lag in self.lags:
            earlier = (pair for pair in self.past[::-1] if pair[0] <= self.bin - lag)
            then, mean = next(earlier, (0, 0 * self.start))
            said.append(mean * np.exp((then - self.bin) * decay))
        outputs = self._measurement.forecasts(rows, np.concatenate(said))
        scores = (weight * self.likelihood.error(outputs, rows.y)).sum((1, 2))
        return scores.reshape(len(self.lags), -1)

    def _expected(self, prior: Belief, rows: Observations) -> np.ndarray:
        """The one-step forecast."""
        mean = self._weights(prior)[:1] @ prior.mean
        return self._measurement.forecasts(rows, mean)[0]

    @property
    def _measurement(self) -> Measurement:
        return Measurement(self.likelihood, self.unit)

    def _weights(self, belief: Belief) -> np.ndarray:
        relative = belief.errors / (belief.errors.min(1, keepdims=True) + 1e-12)
        weights = np.exp(-self.sharpness * (relative - relative.min(1, keepdims=True)))
        return weights / weights.sum(1, keepdims=True)

    def _decay(self) -> np.ndarray:
        d = self.start.shape[1]
        return (np.arange(d) >= d - len(self.unit) - 1) / self.life

    def _bin(self, t: np.ndarray | float) -> np.ndarray:
        return np.floor(t * self.n_bins + 1e-6)


def _pearson(likelihood: Likelihood, output: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Residuals of even variance."""
    if likelihood.link == "identity":
        return y - output
    slope, curvature = likelihood.derivatives(output, y)
    return -slope / np.sqrt(curvature)
