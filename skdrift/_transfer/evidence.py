"""Choose the regressor's variances by marginal likelihood, under a weak prior.

With y and the source's predictions f in units of the spread of f, the model is

    y = level + unit · (f + gain · f + network(x) + smooth(x) + noise).

The level is free. The last four terms are Gaussian, each with a variance to choose.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize


class Settings(NamedTuple):
    """The unit, four variances, and the RBF kernel's squared length."""

    unit: float
    gain: float
    network: float
    smooth: float
    noise: float
    length: float


# The logarithms of the settings have a Student's t prior round one of two centres.
# Its heavy tails let a few rows prove that the units changed, or the source is wrong.
NOISY = np.log(Settings(1, 0.1, 0.1, 0.4, 0.25, 2))
EXACT = np.log(Settings(1, 1, 1e-5, 3, 1e-4, 0.3))
WIDTH = np.array(Settings(1, 0.7, 0.7, 0.7, 0.7, 0.5))
FREEDOM = np.array(Settings(1, 3, 3, 3, 3, 3))
DOUBT = 1.0  # the log odds against a nearly exact, smooth target, for each input column
BOUNDS = [(-60, 60), *[(-18, 12)] * 4, (-8, 6)]


def choose_settings(
    y: np.ndarray,
    f: np.ndarray,
    gram: np.ndarray,
    distances: np.ndarray,
    n_columns: int,
    noise: float | None,
) -> Settings:
    """The most probable settings.

    Parameters
    ----------
    y, f : ndarray of shape (n,)
    gram, distances : ndarray of shape (n, n)
        The network's kernel and the rows' squared distances, each of typical size 1.
    n_columns : int
        How many input columns vary.
    noise : float or None
        The variance of the noise on y, if it is known.
    """
    if len(y) == 1:
        return Settings(*np.exp(NOISY))
    own = y.std(ddof=1) or 1.0
    y, f = np.diff(y), np.diff(f)  # differences are blind to the level
    eye, white = np.eye(len(y)), _of_differences(np.eye(len(gram)))
    fixed = np.outer(f, f), _of_differences(gram)

    def loss(logs: np.ndarray, centre: np.ndarray) -> tuple[float, np.ndarray]:
        """-log posterior, and its gradient: tr((K⁻¹ - ααᵀ) dK) / 2, with α = K⁻¹r."""
        unit, *variances, length = np.exp(logs)
        rbf = np.exp(-distances / (2 * length))
        kernels = *fixed, _of_differences(rbf), white * (noise is None)
        terms = [unit**2 * v * k for v, k in zip(variances, kernels, strict=True)]
        total = np.sum(terms, axis=0)
        jitter = (noise or 0) + 1e-12 * total.trace()
        root = linalg.cho_factor(total + jitter * white, check_finite=False)
        inverse = linalg.cho_solve(root, eye, check_finite=False)
        residual = y - unit * f
        alpha = inverse @ residual
        slope = (inverse - np.outer(alpha, alpha)) / 2
        by_variance = [np.vdot(slope, term) for term in terms]
        by_unit = 2 * sum(by_variance) - unit * alpha @ f
        stretch = unit**2 * variances[2] * _of_differences(rbf * distances) / length / 2
        gradient = np.array([by_unit, *by_variance, np.vdot(slope, stretch)])
        misfit = residual @ alpha / 2 + np.log(root[0].diagonal()).sum()
        z = (logs - centre) / WIDTH
        penalty = (FREEDOM + 1) / 2 @ np.log1p(z**2 / FREEDOM)
        return misfit + penalty, gradient + (FREEDOM + 1) * z / (FREEDOM + z**2) / WIDTH

    def climb(centre: np.ndarray, unit: float) -> optimize.OptimizeResult:
        start = [np.log(unit), *centre[1:]]
        return optimize.minimize(loss, start, centre, jac=True, bounds=BOUNDS, tol=1e-6)

    # The evidence has several peaks: start in the source's units, and in those of y.
    peaks = climb(NOISY, 1), climb(NOISY, own), climb(EXACT, own)
    best = np.argmin([peak.fun for peak in peaks] + np.array([0, 0, DOUBT * n_columns]))
    return Settings(*np.exp(peaks[best].x))


def _of_differences(covariance: np.ndarray) -> np.ndarray:
    return np.diff(np.diff(covariance, axis=0), axis=1)
