"""The update step of several Kalman filters at once, for any likelihood.

The state is [levels, weights, Ornstein-Uhlenbeck terms]. The last are added to the
levels and the first weight, which gives z, and output = frozen + unit · (level + Φ·w).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .likelihood import Likelihood


class Observations(NamedTuple):
    """Labelled rows in time order."""

    t: np.ndarray  # (n,), since the end of training
    output: np.ndarray  # (n, k), of the frozen model
    features: np.ndarray  # (n, k, m)
    y: np.ndarray  # (n, k)
    weight: np.ndarray  # (n,)

    def where(self, rows: slice | np.ndarray) -> "Observations":
        return Observations(*(part[rows] for part in self))


@dataclass(frozen=True)
class Measurement:
    """How labels depend on the state. Arrays have the filters on their first axis."""

    likelihood: Likelihood
    unit: np.ndarray  # (k,)

    def condition(
        self,
        mean: np.ndarray,
        covariance: np.ndarray,
        rows: Observations,
        weights: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Newton's method on z = m + S·a, the observed part, with prior N(m, S)."""
        cross = self._observed(covariance)
        m, spread = self._observed(mean), self._observed(cross.mT)
        a, eye = np.zeros((*m.shape, 1)), np.eye(m.shape[1])

        def evaluate(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            move = (spread @ a)[..., 0]
            outputs = self._outputs(rows, m + move)
            loss = (weights * self.likelihood.loss(outputs, rows.y)).sum((1, 2))
            return outputs, loss + (a[..., 0] * move).sum(1) / 2

        outputs, loss = evaluate(a)
        for _ in range(30):
            gradient, hessian = self._derivatives(rows, outputs, weights)
            system = eye + hessian @ spread
            step = -np.linalg.solve(system, gradient[..., None] + a)
            if (
                self.likelihood.name == "squared_error"
                or abs(spread @ step).max() < 0.01
            ):
                a = a + step
                break
            before, (outputs, loss) = loss, evaluate(a + step)
            for _ in range(20):
                if not (worse := loss > before + 1e-9 * abs(before)).any():
                    break
                step[worse] /= 2
                outputs, loss = evaluate(a + step)
            a = a + step
            if (before - loss).max() < 1e-3:
                break
        covariance = covariance - cross @ np.linalg.solve(system, hessian) @ cross.mT
        return mean + (cross @ a)[..., 0], (covariance + covariance.mT) / 2

    def _derivatives(
        self, rows: Observations, outputs: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the Hessian in z, without ever expanding the levels."""
        slope, curvature = self.likelihood.derivatives(outputs, rows.y)
        n_filters, (n, k, m) = len(outputs), rows.features.shape
        is_softmax = self.likelihood.link == "logit" and k > 1
        if is_softmax:  # Its Hessian is diag(p) - ppᵀ.
            curvature = slope + rows.y
        slope, scaled = slope * weights * self.unit, curvature * weights * self.unit**2
        flat = rows.features.reshape(n * k, m)
        gradient = np.hstack([slope.sum(1), slope.reshape(n_filters, -1) @ flat])
        hessian, weighted = (
            np.zeros((n_filters, k + m, k + m)),
            scaled[..., None] * rows.features,
        )
        hessian[:, range(k), range(k)] = scaled.sum(1)
        hessian[:, :k, k:] = weighted.sum(1)
        hessian[:, k:, :k] = hessian[:, :k, k:].mT
        hessian[:, k:, k:] = flat.T @ weighted.reshape(n_filters, n * k, m)
        if is_softmax:
            p = curvature * np.sqrt(weights) * self.unit
            q = np.concatenate([p, (p[:, :, None] @ rows.features)[:, :, 0]], axis=2)
            hessian -= q.mT @ q
        return gradient, hessian

    def forecasts(self, rows: Observations, states: np.ndarray) -> np.ndarray:
        return self._outputs(rows, self._observed(states))

    def _outputs(self, rows: Observations, z: np.ndarray) -> np.ndarray:
        """The corrected outputs under each of several z, (len(z), n, k)."""
        n, k, m = rows.features.shape
        change = (z[:, k:] @ rows.features.reshape(n * k, m).T).reshape(len(z), n, k)
        return rows.output + self.unit * (z[:, None, :k] + change)

    def _observed(self, state: np.ndarray) -> np.ndarray:
        """Add the Ornstein-Uhlenbeck terms to their random walks, on the last axis."""
        n = len(self.unit) + 1
        z = state[..., :-n].copy()
        z[..., :n] += state[..., -n:]
        return z
