"""Each loss as a function of an output u: its mean, value and two derivatives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

POWERS = {"poisson": 1.0, "gamma": 2.0, "tweedie": 1.5}
ROBUST = ("absolute_error", "huber", "quantile")
LOSSES = ("squared_error", *ROBUST, *POWERS)


@dataclass(frozen=True)
class Likelihood:
    """A loss, named as in scikit-learn. Arrays have the outputs on their last axis."""

    name: str  # One of LOSSES, or "log_loss".
    quantile: float = 0.5
    bend: float = 1.0  # Where a robust loss turns from squared to linear.

    @property
    def link(self) -> str:
        if self.name == "log_loss":
            return "logit"
        return "log" if self.name in POWERS else "identity"

    def mean(self, u: np.ndarray) -> np.ndarray:
        """The inverse of the link."""
        if self.link == "logit":
            return special.expit(u) if u.shape[-1] == 1 else special.softmax(u, -1)
        return np.exp(u.clip(-40, 40)) if self.link == "log" else u

    def constant(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The link of the mean of y."""
        mean = np.average(y, axis=0, weights=weight)
        if self.link == "identity":
            return mean
        mean = np.maximum(mean, 1e-9)
        is_binary = self.link == "logit" and len(mean) == 1
        return np.log(mean / np.maximum(1 - mean, 1e-9) if is_binary else mean)

    def loss(self, u: Any, y: Any, xp: Any = np) -> Any:
        """Each output's loss, which is 0 at a perfect fit. ``xp`` is NumPy or torch."""
        if self.name == "squared_error":
            return (u - y) ** 2
        if self.name == "log_loss":
            if u.shape[-1] == 1:
                return xp.logaddexp(u, xp.zeros_like(u)) - y * u
            u = u - xp.amax(u, -1)[..., None]
            return y * (xp.log(xp.exp(u).sum(-1))[..., None] - u)
        if self.name == "huber":
            size = abs(u - y)
            return size.clip(0, self.bend) * (2 * size - size.clip(0, self.bend))
        if self.name in ROBUST:  # Twice the pinball loss.
            return abs(y - u) + (2 * self.quantile - 1) * (y - u)
        u, p = u.clip(-40, 40), POWERS[self.name]  # Tweedie's deviance.
        if p == 1:
            return 2 * (y * (xp.log(y + 1e-30) - u - 1) + xp.exp(u))
        if p == 2:
            return 2 * (u - xp.log(y) + y * xp.exp(-u) - 1)
        return 4 * (y * xp.exp(-u / 2) + xp.exp(u / 2) - 2 * y**0.5)

    def derivatives(
        self, u: np.ndarray, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The loss's slope, and its weight in iteratively reweighted least squares.

        That weight is Fisher's information. For a robust loss it is slope / residual.
        """
        mean = self.mean(u)
        if self.link == "logit":
            return mean - y, mean * (1 - mean)
        if self.link == "log":
            weight = 2 * mean ** (2 - POWERS[self.name])
            return weight * (1 - y / mean), weight
        if self.name == "squared_error":
            return 2 * (u - y), np.full(np.broadcast_shapes(u.shape, y.shape), 2.0)
        side = (
            2 * abs(self.quantile - (u > y)) if self.name != "huber" else 2 * self.bend
        )
        weight = side / np.maximum(abs(u - y), self.bend)
        return weight * (u - y), weight

    def error(self, u: Any, y: Any) -> np.ndarray:
        """What forecasts are compared by: the loss, or for classes Brier's score."""
        return (self.mean(u) - y) ** 2 if self.link == "logit" else self.loss(u, y)


def all_logits(logits: np.ndarray) -> np.ndarray:
    """A single logit is the second class's, against a zero for the first."""
    return np.hstack([0 * logits, logits]) if logits.shape[1] == 1 else logits
