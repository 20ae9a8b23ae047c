"""The regressor's priors for one output: y = mean(x) + features(x) · w + noise.

In both, w is standard normal, so that one set of solvers serves. Their ``rows`` are
the module's arguments, followed by the source's prediction f.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from .evidence import choose_hyperparameters
from .factors import Factors, Linearization
from .gaussian import whitener
from .jacobian import Inputs, Jacobian, Sizes, sample, take

MAX_EVIDENCE_ROWS = 300  # they choose the variances and anchor the RBF term


@dataclass(frozen=True)
class PlainPrior:
    """Maddox et al. (2021): the mean is zero, and the features are the Jacobian."""

    network: Any  # a LinearizedNetwork with one output
    noise: float

    @classmethod
    def fit(
        cls, jacobian: Jacobian, f: np.ndarray, y: np.ndarray, noise: float | None
    ) -> "PlainPrior":
        return cls(jacobian.network, noise or 0.01)

    def mean(self, f: np.ndarray) -> np.ndarray:
        return np.zeros_like(f)

    def features(self, jacobian: Jacobian, f: np.ndarray) -> Jacobian:
        """The feature matrix, from the network's Jacobian and the predictions f."""
        rows = *jacobian.inputs, f[:, None]
        return Jacobian(self, rows, lambda i: self._from(jacobian.at(i), take(rows, i)))

    def remainder(self, features: Jacobian, full: bool) -> np.ndarray:
        """The covariance of y that the features leave out, or else its diagonal."""
        noise = np.full(len(features), self.noise)
        return np.diag(noise) if full else noise

    @property
    def is_partly_frozen(self) -> bool:
        return self.network.is_partly_frozen

    def linearize(self, rows: Inputs) -> Linearization:
        return self._from(self.network.linearize(rows[:-1]), rows)

    def probe(self, rows: Inputs) -> Sizes:
        return self.network.probe(rows[:-1])

    def _from(self, network: Linearization, rows: Inputs) -> Linearization:
        return Linearization(self.mean(rows[-1]), self._extend(network.factors, rows))

    def _extend(self, jacobian: Factors, rows: Inputs) -> Factors:
        return jacobian


@dataclass(frozen=True)
class AdaptivePrior(PlainPrior):
    """y = a·f(x) + b + j(x)ᵀw + g(x) + noise, where g has an RBF kernel.

    g enters through Nyström features on anchor rows (Williams and Seeger, 2001). That
    is exact while every row is an anchor: the remainder is independent of those rows.
    """

    centre: float  # of f
    level: float  # the mean of y where f is at its centre
    level_std: float
    gain: float  # the mean of a
    gain_std: float
    weight_std: float
    rbf_variance: float
    squared_length: float
    anchors: np.ndarray
    whitener: np.ndarray

    @classmethod
    def fit(
        cls, jacobian: Jacobian, f: np.ndarray, y: np.ndarray, noise: float | None
    ) -> "AdaptivePrior":
        n, few = len(y), sample(len(y), MAX_EVIDENCE_ROWS)
        jacobian, f, y = jacobian.subsample(MAX_EVIDENCE_ROWS), f[few], y[few]
        anchors, gram = _flattened(jacobian.inputs), jacobian.gram()
        distances = cdist(anchors, anchors, "sqeuclidean")

        # What is typical of these rows sets the units in which the evidence works.
        f_scale = _prediction_scale(jacobian, f) or _std(y, np.float64) or 1.0
        diagonal = gram.diagonal().mean()
        kernel_scale = max(diagonal - gram.mean(), 1e-6 * diagonal) or 1.0
        distance_scale = distances.mean() or 1.0
        chosen = choose_hyperparameters(
            (y - y.mean()) / f_scale,
            (f - f.mean()) / f_scale,
            gram / kernel_scale,
            distances / distance_scale,
            int(np.count_nonzero(np.ptp(anchors, axis=0))),
            noise and noise / f_scale**2,
        )

        # The variances are estimates. Widen them as Student's t would, for few rows.
        inflation = 1 if noise else (len(y) + 1) / max(len(y) - 1, 1)
        variance = inflation * (chosen.unit * f_scale) ** 2
        weight_std = np.sqrt(variance * chosen.network / kernel_scale)
        rbf_variance, noise = variance * chosen.rbf, noise or variance * chosen.noise
        squared_length = distance_scale * chosen.squared_length
        total = weight_std**2 * diagonal + rbf_variance + noise + variance * chosen.gain
        return cls(
            jacobian.network,
            noise=max(noise, 1e-11 * n * total),  # or Cholesky may fail
            centre=f.mean(),
            level=y.mean(),
            level_std=np.sqrt(100 * total),  # all but free
            gain=chosen.unit,
            gain_std=chosen.unit * np.sqrt(inflation * chosen.gain),
            weight_std=weight_std,
            rbf_variance=rbf_variance,
            squared_length=squared_length,
            anchors=anchors,
            whitener=whitener(rbf_variance * np.exp(-distances / (2 * squared_length))),
        )

    def mean(self, f: np.ndarray) -> np.ndarray:
        return self.level + self.gain * (f - self.centre)

    def remainder(self, features: Jacobian, full: bool) -> np.ndarray:
        # The first block holds the level, the gain, and then the Nyström features.
        chunks = (factors.blocks[0].right[:, 0, 2:] for _, factors in features.chunks())
        if full:
            points, nystroem = _flattened(features.inputs[:-1]), np.vstack(list(chunks))
            rest = self._rbf(points, points) - nystroem @ nystroem.T
        else:
            squares = [np.square(nystroem).sum(axis=1) for nystroem in chunks]
            rest = self.rbf_variance - np.concatenate(squares)
        return rest + super().remainder(features, full)

    def probe(self, rows: Inputs) -> Sizes:
        sizes = super().probe(rows)
        return sizes._replace(factors=sizes.factors + len(self.anchors))

    def _extend(self, jacobian: Factors, rows: Inputs) -> Factors:
        level = np.full_like(rows[-1], self.level_std)
        gain = self.gain_std * (rows[-1] - self.centre)
        nystroem = self._rbf(_flattened(rows[:-1]), self.anchors) @ self.whitener
        return jacobian.extend(np.hstack([level, gain, nystroem]), self.weight_std)

    def _rbf(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        distances = cdist(a, b, "sqeuclidean")
        return self.rbf_variance * np.exp(-distances / (2 * self.squared_length))


PRIORS: dict[str, type[PlainPrior]] = {"adaptive": AdaptivePrior, "plain": PlainPrior}


def _flattened(inputs: Inputs) -> np.ndarray:
    return np.hstack([each.reshape(len(each), -1) for each in inputs], dtype=float)


def _prediction_scale(jacobian: Jacobian, f: np.ndarray) -> float:
    """The spread of f, enlarged because two or three rows may show it tiny by chance.

    Weights of the same sizes but random signs would not repeat that chance.
    """
    network: Any = jacobian.network
    tensors = network.weights.values()
    weights = np.concatenate([w.numpy(force=True) for w in tensors], axis=None)
    spread, seen = (_std(each, weights.dtype.type) for each in (f, jacobian.outputs()))
    if not seen:
        return spread
    random = np.random.default_rng(0)
    flips = (weights * random.choice([-1, 1], len(weights)) for _ in range(8))
    typical = np.mean([jacobian.dot(flip).var(ddof=1) for flip in flips])
    return spread * np.sqrt(1 + typical / (2 * seen * (len(jacobian) - 1)) ** 2)


def _std(values: np.ndarray, precision: type) -> float:
    """The standard deviation, or 0 if the values differ by rounding alone."""
    rounding = 1e-6 if precision is np.float32 else 1e-12
    differ = np.ptp(values) > rounding * np.abs(values).max()
    return values.std(ddof=1) if differ else 0.0
