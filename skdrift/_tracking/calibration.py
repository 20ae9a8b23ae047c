"""Scale a model's confidence to the errors that it made on the holdout's future."""

from dataclasses import dataclass

import numpy as np
from scipy import interpolate, optimize, special

from .noise import SCORES

COVERAGE = 0.9  # Where the bands are made exact.
LEAST_GROWTH = 0.05  # The least share of the forward variance put down to staleness.
MOST_HEAT = 4.0


@dataclass(frozen=True)
class Bands:
    """Stretches the noise's quantiles from their median by √(base + growth·doubt)."""

    base: np.ndarray  # (k,)
    growth: np.ndarray

    @classmethod
    def fit(
        cls,
        noise: np.ndarray,
        frozen: np.ndarray,
        tracked: np.ndarray,
        doubt: np.ndarray,
    ) -> "Bands":
        """From quantiles (n, k, scores), and errors (n, k) without and with updates."""
        median, z = _at(noise, 0.0), special.ndtri((1 + COVERAGE) / 2)
        down, up = _at(noise, -z) - median, _at(noise, z) - median
        level = min(COVERAGE * (1 + 1 / len(noise)), 1)  # As in conformal prediction.
        stale, fresh = (
            np.quantile(np.maximum((e - median) / down, (e - median) / up), level, 0)
            ** 2
            for e in (frozen, tracked)
        )
        base = np.minimum(fresh, (1 - LEAST_GROWTH) * stale)
        return cls(base, (stale - base) / doubt.mean())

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
        return np.sqrt(self.base + self.growth * doubt[:, None])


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
            cooled = np.c_[0 * cooled, cooled] if is_binary else cooled
            return -(weight * y * special.log_softmax(cooled, axis=1)).sum()

        options = {"xatol": 0.01}
        heat = optimize.minimize_scalar(loss, bounds=(0, MOST_HEAT), options=options).x
        return cls(centre, float(heat / 2 / doubt.mean()))

    def apply(self, logits: np.ndarray, doubt: np.ndarray) -> np.ndarray:
        heat = np.sqrt(1 + self.growth * doubt[:, None])
        return self.centre + (logits - self.centre) / heat


def _at(noise: np.ndarray, z: np.ndarray | float) -> np.ndarray:
    """Quantiles at any normal score: linear between those known, and beyond them."""
    return noise @ interpolate.make_interp_spline(SCORES, np.eye(len(SCORES)), 1)(z).T
