"""The members' weights, from their forward errors.

    w = argmin  wᵀGw + λ·|w - prior|²   with w ≥ 0 and Σw = 1

G holds the mean products of the members' errors, so wᵀGw is the stack's squared error
(Bates and Granger, 1969; Breiman, "Stacked Regressions", 1996). Its unit is the best
member's error. So members that forecast about equally well stay near the prior, and one
that is many times worse gets next to nothing, whatever the prior.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from .._online.outliers import is_wild

MAX_ERRORS = 1024  # Rows whose errors are kept, for a conformal band.
FORWARD_SHARE = 0.25  # What a forward row counts for, beside one from adapt.
MAX_RATIO = 1e8  # Between two members' squared errors, which keeps G well conditioned.


@dataclass(frozen=True)
class Combination:
    """What is known of some members' errors, and the weights that follow."""

    prior: np.ndarray  # (members,)
    weights: np.ndarray
    gram: np.ndarray  # G, a discounted mean
    count: float  # over this many rows
    time: float  # up to this time.
    noise: np.ndarray  # (k,), the best member's mean squared error at fit
    errors: np.ndarray  # (members, rows, k), the newest; for classes, none
    has_classes: bool
    penalty: float  # λ = penalty + prior_count / count
    prior_count: float = 2.0
    memory: float = 0.1  # How long an error counts, in training spans.

    @classmethod
    def of(
        cls, prior: np.ndarray, penalty: float, k: int, has_classes: bool
    ) -> "Combination":
        """Before any evidence, for k targets or classes."""
        m = len(prior)
        gram, errors = np.ones((m, m)), np.empty((m, 0, k))
        return cls(
            prior, prior, gram, 0.0, 1.0, np.zeros(k), errors, has_classes, penalty
        )

    def fit(self, errors: np.ndarray, weight: np.ndarray) -> "Combination":
        """From forward errors, (members, rows, k), with the rows in time order."""
        noise = self._least_error(errors, self._tame(errors, weight))
        now = np.full(len(weight), self.time)
        return replace(self, noise=noise).learn(errors, now, FORWARD_SHARE * weight)

    def learn(
        self, errors: np.ndarray, t: np.ndarray, weight: np.ndarray
    ) -> "Combination":
        """With more errors. A batch that all members miss says little about any."""
        time = max(self.time, float(t.max()))
        old = self.count * np.exp((self.time - time) / self.memory)
        new = self._tame(errors, weight) * np.exp((t - time) / self.memory)
        if not new.any():
            return self
        unit = np.maximum(self._least_error(errors, new), self.noise) * errors.shape[2]
        scaled = (errors * np.sqrt(new[:, None] / unit)).reshape(len(errors), -1)
        count = float(old + new.sum())
        gram = (old * self.gram + scaled @ scaled.T) / count
        penalty = self.penalty + self.prior_count / max(count, 1e-6)
        return replace(
            self,
            weights=solve(gram, self.prior, penalty),
            gram=gram,
            count=count,
            time=time,
            errors=self.errors if self.has_classes else self._with(errors),
        )

    def conformal(self, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        """The split conformal bounds on y minus the stack's prediction, each (k,)."""
        n = self.errors.shape[1]
        if not n:
            raise ValueError(
                "No member has predict_interval, and there were too few rows for a "
                "forward fold. Fit on more rows, call adapt, or add GIRegressor."
            )
        errors = np.sort(np.tensordot(self.weights, self.errors, 1), axis=0)
        rank = max(int((n + 1) * (1 - coverage) / 2), 1)
        return np.minimum(errors[rank - 1], 0), np.maximum(errors[-rank], 0)

    def relative_error(self, shares: np.ndarray) -> float:
        """The stack's root mean squared error, over a weighted mean of the members'."""
        own = max(self.weights @ self.gram @ self.weights, 0) + 1e-30
        return float(np.sqrt(own) / (shares @ np.sqrt(self.gram.diagonal() + 1e-30)))

    def _tame(self, errors: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The rows' weights, with 0 for a wild label: one that no member comes near."""
        if self.has_classes:
            return weight
        return weight * ~np.all([is_wild(own) for own in errors], axis=0).any(1)

    def _least_error(self, errors: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The best member's mean squared error for each target. Classes are pooled."""
        squares = np.average(errors**2, axis=1, weights=weight)
        if self.has_classes:
            squares[:] = squares.mean(1, keepdims=True)
        return np.maximum(squares.min(0), squares.max(0) / MAX_RATIO) + 1e-300

    def _with(self, errors: np.ndarray) -> np.ndarray:
        n = errors.shape[1]
        some = np.sort(np.random.default_rng(0).permutation(n)[:MAX_ERRORS])
        return np.hstack([self.errors, errors[:, some]])[:, -MAX_ERRORS:].copy()


def solve(gram: np.ndarray, prior: np.ndarray, penalty: float) -> np.ndarray:
    """The weights, by non-negative least squares.

    Where Σw = 1 the objective is a quadratic form |Rw|². Its minimum there lies in the
    direction of that of |Rw|² + (Σw - 1)² over all w ≥ 0.
    """
    deviation = np.eye(len(prior)) - prior[:, None]
    values, vectors = np.linalg.eigh(gram + penalty * deviation.T @ deviation)
    root = np.sqrt(values.clip(0))[:, None] * vectors.T
    weights = nnls(np.vstack([root, np.ones(len(prior))]), np.r_[0 * prior, 1])[0]
    return weights / weights.sum()
