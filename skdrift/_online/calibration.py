"""Scale a model's confidence to the errors that it made on a holdout."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from .likelihood import all_logits

SCORES = np.array([-2.3, -1.645, -0.8, 0, 0.8, 1.645, 2.3])  # Normal scores z.
COVERAGE = 0.9  # Where the bands are made exact.
MIN_GROWTH = 0.05  # The least share of the forward variance put down to staleness.
USUAL_STRETCH = 1.3  # Of the in-sample noise, on new rows.
MEMORY = 0.1  # How long a nonconformity score counts, in training spans.
MAX_SCORE = 5.0  # Of one row, in half-widths of the band.
MAX_TEMPERATURE = 4.0  # Of growth·variance, for a typical row of the holdout.


class Spread(NamedTuple):
    """What is known of some forecasts' errors."""

    noise: np.ndarray  # (n, k, scores), the noise's quantiles
    variance: np.ndarray  # (n,), of the filters
    level: np.ndarray  # (n, k), the standard deviation of the level


@dataclass(frozen=True)
class Bands:
    """Stretches the noise's quantiles from their median by √(base + growth·variance).

    The level's own variance is added. As labels arrive, the stretch also follows their
    recent nonconformity scores: the errors, in half-widths of the band.
    """

    base: np.ndarray  # (k,)
    growth: np.ndarray
    least: np.ndarray  # Of base + growth·variance.
    usual: np.ndarray  # The mean score on the holdout,
    recent: np.ndarray  # and its discounted mean since,
    count: float  # over this many rows
    time: float  # up to this time.
    scores: np.ndarray  # The normal scores z of the noise's quantiles.
    power: float = 1.0  # The means are of the scores to this power.
    typical: np.ndarray | float = 0.0  # The noise's deviation on a typical row,
    narrowest: np.ndarray | float = 0.0  # and the least that any row is given.
    prior_count: float = 30.0  # So many recent rows earn half of the trust.
    snap: float = 0.25  # A band this share of its width from a floor starts at it.

    @classmethod
    def fit(
        cls,
        frozen: Spread,
        errors: np.ndarray,
        tracked: Spread,
        tracked_errors: np.ndarray,
    ) -> "Bands":
        """Cover the errors of the frozen model, and those of its one-step forecasts."""
        n = len(errors)
        level = min(COVERAGE * (1 + 1 / n), 1)  # As in conformal prediction.
        settled = slice(n // 3, None)  # The filters must first catch up.
        stale = np.quantile(_needed(frozen, errors), level, axis=0).clip(1e-12)
        fresh = np.quantile(
            _needed(tracked, tracked_errors)[settled], level, axis=0
        ).clip(1e-12)
        # A holdout is one draw, and its network a weaker one: lean to what is usual.
        stale, fresh = (_shrunk(v, np.sqrt(v * fresh)) for v in (stale, fresh))
        excess = np.maximum(stale - fresh, MIN_GROWTH * stale)
        mean = frozen.variance.mean()
        growth = excess / max(mean - tracked.variance.mean(), mean / 2)
        one = np.ones_like(stale)
        base, least = stale - growth * mean, (stale - excess) / 2
        typical = np.median(np.ptp(frozen.noise, axis=-1), axis=0) / np.ptp(SCORES)
        bands = cls(base, growth, least, one, one, n / 4, 0.0, SCORES, 2.0, typical)
        scores = bands._nonconformity(tracked, tracked_errors)
        usual = scores[settled].mean(0).clip(1e-6)
        return replace(bands, usual=usual, recent=usual)

    def learn(
        self,
        spread: Spread,
        errors: np.ndarray,
        t: np.ndarray,
        weight: np.ndarray,
        time: float,
    ) -> "Bands":
        """Add some rows' scores to their mean, discounted to the last label's time."""
        old = self.count * np.exp(min(self.time - time, 0) / MEMORY)
        new = weight * np.exp((t - time) / MEMORY)
        total = old * self.recent + new @ self._nonconformity(spread, errors)
        count = old + new.sum() + 1e-300
        return replace(self, recent=total / count, count=count, time=time)

    def without_floor(self, crossed: np.ndarray) -> "Bands":
        """Once labels cross a floor, the rows that used to lie on it are noisy too."""
        return replace(self, narrowest=np.where(crossed, self.typical, self.narrowest))

    def quantile(self, spread: Spread, z: float) -> np.ndarray:
        """The error's quantile at the normal score z, (n, k)."""
        median = _at(spread.noise, 0.0, self.scores)
        return median + np.sign(z) * self._inflation() * self._reach(spread, z)

    def deviation(self, spread: Spread) -> np.ndarray:
        """The error's standard deviation, √(E[q(z)²] - E[q(z)]²), by quadrature."""
        z, weights = np.polynomial.hermite_e.hermegauss(21)
        values = _at(np.eye(len(self.scores)), z, self.scores)
        weights = weights / weights.sum()
        values -= (values @ weights)[:, None]
        noise = (spread.noise @ (values * weights @ values.T) * spread.noise).sum(-1)
        total = (
            self._stretch(spread) * np.maximum(noise, self.narrowest**2)
            + spread.level**2
        )
        return self._inflation() * np.sqrt(total)

    def _reach(self, spread: Spread, z: float) -> np.ndarray:
        """From the median to a quantile, before any recent scores."""
        noise = _at(spread.noise, z, self.scores) - _at(spread.noise, 0.0, self.scores)
        noise = np.maximum(abs(noise), abs(z) * self.narrowest)
        return np.sqrt(self._stretch(spread) * noise**2 + (z * spread.level) ** 2)

    def _stretch(self, spread: Spread) -> np.ndarray:
        return np.maximum(
            self.base + self.growth * spread.variance[:, None], self.least
        )

    def _inflation(self) -> np.ndarray:
        trust = self.count / (self.count + self.prior_count)
        return 1 + trust * ((self.recent / self.usual) ** (1 / self.power) - 1)

    def _nonconformity(self, spread: Spread, errors: np.ndarray) -> np.ndarray:
        z = special.ndtri((1 + COVERAGE) / 2)
        errors = errors - _at(spread.noise, 0.0, self.scores)
        reach = np.where(errors > 0, self._reach(spread, z), self._reach(spread, -z))
        return np.minimum(abs(errors) / reach, MAX_SCORE) ** self.power


@dataclass(frozen=True)
class Temperature:
    """Temperature scaling (Guo et al., 2017) by √(1 + growth·variance)."""

    centre: np.ndarray  # (k,), the logits that all are shrunk towards
    growth: float

    @classmethod
    def fit(
        cls, logits: np.ndarray, y: np.ndarray, weight: np.ndarray, variance: np.ndarray
    ) -> "Temperature":
        """Half the growth with the least log loss: the holdout is a single draw."""
        centre = _pivot(logits, weight)
        y = weight[:, None] * (np.c_[1 - y, y] if y.shape[1] == 1 else y)

        def loss(growth: float) -> float:
            scaled = cls(centre, growth / variance.mean()).apply(logits, variance)
            return -(y * special.log_softmax(all_logits(scaled), axis=1)).sum()

        options = {"xatol": 0.01}
        best = optimize.minimize_scalar(
            loss, bounds=(0, MAX_TEMPERATURE), options=options
        ).x
        return cls(centre, float(best / 2 / variance.mean()))

    def apply(self, logits: np.ndarray, variance: np.ndarray) -> np.ndarray:
        temperature = np.sqrt(1 + self.growth * variance[:, None])
        return self.centre + (logits - self.centre) / temperature


def _shrunk(measured: np.ndarray, tempered: np.ndarray) -> np.ndarray:
    """A squared stretch nearer the usual one, but at least half the measured."""
    between = tempered**0.7 * USUAL_STRETCH**0.6
    return np.maximum(between, measured / 2).clip(0.5)


def _pivot(logits: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The logits to shrink towards, which keep each class's mean probability."""
    full = all_logits(logits)
    p = special.softmax(full, axis=1)
    root = np.sqrt(weight)[:, None] * p  # Σ w·(diag p - ppᵀ)·(z - centre) = 0
    curvature = np.diag(weight @ p) - root.T @ root
    moment = weight @ (p * (full - (p * full).sum(1, keepdims=True)))
    centre = np.linalg.lstsq(curvature, moment, rcond=1e-6)[0]
    return np.diff(centre) if logits.shape[1] == 1 else centre


def _needed(spread: Spread, errors: np.ndarray) -> np.ndarray:
    """The squared stretch at which the noise's band would just hold each error."""
    median, z = _at(spread.noise, 0.0, SCORES), special.ndtri((1 + COVERAGE) / 2)
    side = np.where(errors > median, *(_at(spread.noise, s, SCORES) for s in (z, -z)))
    return ((errors - median) ** 2 - (z * spread.level) ** 2).clip(0) / (
        side - median
    ) ** 2


def _at(noise: np.ndarray, z: np.ndarray | float, scores: np.ndarray) -> np.ndarray:
    """Quantiles at any normal score: linear between those known, and beyond them."""
    upper = np.clip(scores.searchsorted(z), 1, len(scores) - 1)
    share = (z - scores[upper - 1]) / (scores[upper] - scores[upper - 1])
    return noise[..., upper - 1] * (1 - share) + noise[..., upper] * share
