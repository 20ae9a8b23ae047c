"""Weights that wander in time: the two steps of a Kalman filter."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._online.gaussian import Gaussian


@dataclass(frozen=True)
class Wander:
    """Each weight starts as N(0, start), then follows dw = -decay·w dt + √rate dB.

    With no decay that is a random walk; with decay, a swing that dies away.
    """

    start: np.ndarray
    rate: np.ndarray
    decay: np.ndarray

    def prior(self) -> Gaussian:
        return Gaussian(np.zeros(len(self.start)), np.diag(self.start**-0.5))

    def kept(self, elapsed: np.ndarray | float) -> np.ndarray:
        """The share of each weight that is left after a time: exp(-decay·elapsed)."""
        return np.exp(-np.multiply.outer(elapsed, self.decay))

    def added(self, elapsed: float) -> np.ndarray:
        """The variance that it gains: rate·(1 - exp(-2·decay·elapsed)) / (2·decay)."""
        return elapsed * self.rate * special.exprel(-2 * elapsed * self.decay)

    def advance(self, belief: Gaussian, elapsed: float) -> Gaussian:
        """The belief after a time without data."""
        kept = self.kept(elapsed)
        covariance = kept * belief.covariance * kept[:, None]
        covariance[np.diag_indices(len(kept))] += self.added(elapsed)
        return Gaussian.of(kept * belief.mean, covariance)


def regress(
    prior: Gaussian, features: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> Gaussian:
    """Condition on y = Φw + noise of variance 1 / weights: P += ΦᵀWΦ, Pm += ΦᵀWy."""
    flat = features.reshape(y.size, -1)
    weighted, precision = flat.T * weights.ravel(), prior.precision
    shift = precision @ prior.mean + weighted @ y.ravel()
    return Gaussian.natural(precision + weighted @ flat, shift)
