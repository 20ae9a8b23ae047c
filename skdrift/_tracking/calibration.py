"""Scale a model's confidence to the errors that it made on the holdout's future."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import interpolate, optimize, special

from .._online.gaussian import all_logits
from .lesson import Guess, Lesson
from .noise import SCORES

COVERAGE = 0.9  # Where the bands are made exact.
LEAST_GROWTH = 0.05  # The least share of the forward variance put down to staleness.
MEMORY = 0.1  # How long a surprise counts, in training spans.
FEW_ROWS = 30  # So many recent rows earn half of the trust.
MOST_SURPRISE = 5.0  # Of one row, in half-widths of the band.
MOST_HEAT = 4.0  # Of growth·doubt, for a typical row of the holdout.

_SPLINE = interpolate.make_interp_spline(SCORES, np.eye(len(SCORES)), k=1)


@dataclass(frozen=True)
class Bands:
    """Stretches the noise's quantiles from their median by √(base + growth·doubt).

    As labels arrive, the stretch also follows how surprising they have lately been.
    """

    base: np.ndarray  # (k,)
    growth: np.ndarray
    least: np.ndarray  # Of base + growth·doubt.
    usual: np.ndarray  # The mean surprise on the holdout,
    recent: np.ndarray  # and its discounted mean since,
    count: float  # over this many rows
    time: float = 0.0  # up to this time.

    @classmethod
    def fit(
        cls, noise: np.ndarray, lesson: Lesson, doubt: np.ndarray, guess: Guess
    ) -> "Bands":
        """Cover the errors of the frozen network, and those of its tracker."""
        misses = [_miss(noise, lesson.y - f) for f in (lesson.output, guess.output)]
        level = min(COVERAGE * (1 + 1 / len(noise)), 1)  # As in conformal prediction.
        stale = np.quantile(misses[0], level, axis=0).clip(1e-6) ** 2
        settled = slice(len(noise) // 3, None)  # The tracker must first catch up.
        fresh = np.quantile(misses[1][settled], level, axis=0) ** 2
        excess = np.maximum(stale - fresh, LEAST_GROWTH * stale)
        gap = max(doubt.mean() - guess.doubt.mean(), doubt.mean() / 2)
        growth = excess / gap
        bands = cls(
            base=stale - growth * doubt.mean(),
            growth=growth,
            least=(stale - excess) / 2,
            usual=np.ones_like(stale),
            recent=np.ones_like(stale),
            count=len(noise) / 4,
        )
        usual = bands._surprise(noise, lesson, guess)[settled].mean(0).clip(1e-6)
        return replace(bands, usual=usual, recent=usual)

    def learn(
        self, noise: np.ndarray, lesson: Lesson, guess: Guess, weight: np.ndarray
    ) -> "Bands":
        """Add a lesson's surprises to their discounted mean."""
        time = max(self.time, float(lesson.t.max()))
        old = self.count * np.exp((self.time - time) / MEMORY)
        new = weight * np.exp((lesson.t - time) / MEMORY)
        total = old * self.recent + new @ self._surprise(noise, lesson, guess)
        count = old + new.sum()
        return replace(self, recent=total / count, count=count, time=time)

    def quantiles(self, noise: np.ndarray, doubt: np.ndarray, z: float) -> np.ndarray:
        """The error's quantile at the normal score z, (n, k)."""
        median = _at(noise, 0.0)
        return median + self._stretch(doubt) * (_at(noise, z) - median)

    def deviation(self, noise: np.ndarray, doubt: np.ndarray) -> np.ndarray:
        """The error's standard deviation, √(E[q(z)²] - E[q(z)]²), by quadrature."""
        z, weights = np.polynomial.hermite_e.hermegauss(21)
        values, weights = _at(np.eye(len(SCORES)), z), weights / weights.sum()
        values -= (values @ weights)[:, None]
        variance = (noise @ (values * weights @ values.T) * noise).sum(-1)
        return self._stretch(doubt) * np.sqrt(variance.clip(0))

    def _stretch(self, doubt: np.ndarray) -> np.ndarray:
        trust = self.count / (self.count + FEW_ROWS)
        return self._expected(doubt) * (1 + trust * (self.recent / self.usual - 1))

    def _expected(self, doubt: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(self.base + self.growth * doubt[:, None], self.least))

    def _surprise(self, noise: np.ndarray, lesson: Lesson, guess: Guess) -> np.ndarray:
        """Each error, in half-widths of the band that was expected."""
        miss = _miss(noise, lesson.y - guess.output) / self._expected(guess.doubt)
        return miss.clip(0, MOST_SURPRISE)


@dataclass(frozen=True)
class Temperature:
    """Shrinks logits towards the class shares by √(1 + growth·doubt)."""

    centre: np.ndarray  # (k,), the logits of the newest rows' class shares
    growth: float

    @classmethod
    def fit(
        cls, logits: np.ndarray, y: np.ndarray, weight: np.ndarray, doubt: np.ndarray
    ) -> "Temperature":
        """Half the growth with the least log loss: the holdout is a single draw."""
        is_binary = logits.shape[1] == 1
        y = np.c_[1 - y, y] if is_binary else y
        centre = np.log((weight * y).sum(0) + 1)
        centre = np.diff(centre) if is_binary else centre - centre.mean()

        def loss(heat: float) -> float:
            cooled = cls(centre, heat / doubt.mean()).apply(logits, doubt)
            return -(weight * y * special.log_softmax(all_logits(cooled), axis=1)).sum()

        options = {"xatol": 0.01}
        heat = optimize.minimize_scalar(loss, bounds=(0, MOST_HEAT), options=options).x
        return cls(centre, float(heat / 2 / doubt.mean()))

    def apply(self, logits: np.ndarray, doubt: np.ndarray) -> np.ndarray:
        heat = np.sqrt(1 + self.growth * doubt[:, None])
        return self.centre + (logits - self.centre) / heat


def _miss(noise: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The stretch at which the noise's band would just hold each error."""
    median, z = _at(noise, 0.0), special.ndtri((1 + COVERAGE) / 2)
    return np.maximum(*((error - median) / (_at(noise, s) - median) for s in (-z, z)))


def _at(noise: np.ndarray, z: np.ndarray | float) -> np.ndarray:
    """Quantiles at any normal score: linear between those known, and beyond them."""
    return noise @ _SPLINE(z).T
