"""The regressor's priors for one output: y = mean(x) + features(x) · w + noise.

In both, w is standard normal, so that one set of solvers serves. Their ``rows`` are
the module's arguments, followed by the source's prediction f.
"""

import numpy as np
from scipy.spatial.distance import cdist

from .._online.gaussian import whitener
from .evidence import choose_settings
from .factors import Factors
from .jacobian import Jacobian, sample
from .network import Inputs, Network

EVIDENCE_ROWS = 300  # the most rows that choose the variances and anchor the RBF term


class PlainPrior:
    """The paper's model: the mean is zero, and the features are the Jacobian."""

    def __init__(
        self, network: Network, rows: Inputs, y: np.ndarray, noise: float | None
    ) -> None:
        self.network, self.noise = network, noise or 0.01

    def __call__(self, rows: Inputs) -> np.ndarray:
        return np.zeros_like(rows[-1])

    def factors(self, rows: Inputs) -> Factors:
        return self.network.factors(rows[:-1])

    def probe(self, rows: Inputs) -> tuple[int, int]:
        return self.network.probe(rows[:-1])

    def remainder(self, rows: Inputs, full: bool) -> np.ndarray:
        """The covariance of y that the features leave out, or else its diagonal."""
        noise = np.full(len(rows[0]), self.noise)
        return np.diag(noise) if full else noise


class AdaptivePrior(PlainPrior):
    """y = a·f(x) + b + j(x)ᵀw + g(x) + noise, where g has an RBF kernel.

    g enters through Nyström's features on anchor rows. That is exact while every row
    is an anchor, since what the features miss is independent of those rows.
    """

    def __init__(
        self, network: Network, rows: Inputs, y: np.ndarray, noise: float | None
    ) -> None:
        n, few = len(y), sample(len(y), EVIDENCE_ROWS)
        rows, y = tuple(values[few] for values in rows), y[few]
        self.network, self.anchors, f = network, _points(rows), rows[-1][:, 0]
        jacobian = Jacobian(network, rows[:-1])
        gram = jacobian.gram()
        distances = cdist(self.anchors, self.anchors, "sqeuclidean")

        # What is typical of these rows sets the units in which the evidence works.
        spread = _spread(f) * _widening(network, jacobian) or _spread(y) or 1.0
        size = gram.diagonal().mean()
        size = max(size - gram.mean(), 1e-6 * size) or 1.0
        reach = distances.mean() or 1.0
        self.centre, self.level = f.mean(), y.mean()
        chosen = choose_settings(
            (y - self.level) / spread,
            (f - self.centre) / spread,
            gram / size,
            distances / reach,
            int(np.count_nonzero(np.ptp(self.anchors, axis=0))),
            noise and noise / spread**2,
        )

        # The variances are estimates. Widen them as Student's t would, for few rows.
        doubt = 1 if noise else (len(y) + 1) / max(len(y) - 1, 1)
        variance = doubt * (chosen.unit * spread) ** 2
        self.gain = chosen.unit
        self.gain_std = chosen.unit * np.sqrt(doubt * chosen.gain)
        self.weight_std = np.sqrt(variance * chosen.network / size)
        self.smooth, self.length = variance * chosen.smooth, reach * chosen.length
        self.noise = noise or variance * chosen.noise
        total = self.weight_std**2 * gram.diagonal().mean() + self.smooth + self.noise
        total += variance * chosen.gain
        self.level_std = np.sqrt(100 * total)  # all but free
        self.noise = max(self.noise, 1e-11 * n * total)  # or Cholesky may fail
        self.whitener = whitener(self._rbf(self.anchors, self.anchors))

    def __call__(self, rows: Inputs) -> np.ndarray:
        return self.level + self.gain * (rows[-1] - self.centre)

    def factors(self, rows: Inputs) -> Factors:
        level = np.full_like(rows[-1], self.level_std)
        gain = self.gain_std * (rows[-1] - self.centre)
        columns = np.hstack([level, gain, self._smooth_features(rows)])
        return super().factors(rows).extend(columns, self.weight_std)

    def probe(self, rows: Inputs) -> tuple[int, int]:
        k, floats = super().probe(rows)
        return k, floats + len(self.anchors)

    def remainder(self, rows: Inputs, full: bool) -> np.ndarray:
        features = self._smooth_features(rows)
        if full:
            missed = self._rbf(_points(rows), _points(rows)) - features @ features.T
        else:
            missed = self.smooth - np.square(features).sum(axis=1)
        return missed + super().remainder(rows, full)

    def _smooth_features(self, rows: Inputs) -> np.ndarray:
        return self._rbf(_points(rows), self.anchors) @ self.whitener

    def _rbf(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self.smooth * np.exp(-cdist(a, b, "sqeuclidean") / (2 * self.length))


PRIORS = {"adaptive": AdaptivePrior, "plain": PlainPrior}


def _points(rows: Inputs) -> np.ndarray:
    return np.hstack([values.reshape(len(values), -1) for values in rows[:-1]])


def _widening(network: Network, jacobian: Jacobian) -> float:
    """A factor on the spread of f, which two or three rows may show as tiny by chance.

    Weights of the same sizes but random signs would not repeat that chance.
    """
    if not (seen := _spread(jacobian.outputs())):
        return 1.0
    weights = np.concatenate([w.detach() for w in network.weights.values()], axis=None)
    random = np.random.default_rng(0)
    flips = (weights * random.choice([-1, 1], len(weights)) for _ in range(8))
    typical = np.mean([jacobian.dot(flip).var(ddof=1) for flip in flips])
    return np.sqrt(1 + typical / (2 * seen * (len(jacobian) - 1)) ** 2)


def _spread(values: np.ndarray) -> float:
    """The standard deviation, or 0 if the values differ by rounding alone."""
    differ = np.ptp(values) > 1e-12 * np.abs(values).max()
    return values.std(ddof=1) if differ else 0.0
