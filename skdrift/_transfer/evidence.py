"""Choose the regressor's variances by marginal likelihood, under a weak prior.

This is type II maximum a posteriori estimation (Rasmussen and Williams, 2006, section
5.4), on the restricted likelihood (Patterson and Thompson, 1971).

With y and the source's predictions f in units of the spread of f, the model is

    y = level + unit · (f + gain · f + network(x) + rbf(x) + noise).

The level is free. The last four terms are Gaussian, each with a variance to choose.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize


class Hyperparameters(NamedTuple):
    """The unit, four variances, and the RBF kernel's squared length."""

    unit: float
    gain: float
    network: float
    rbf: float
    noise: float
    squared_length: float


# Their logarithms have a Student's t prior, centred on a noisy target or an exact one.
# Its heavy tails let a few rows prove that the units changed, or the source is wrong.
NOISY = np.log(Hyperparameters(1, 0.1, 0.1, 0.4, 0.25, 2))
EXACT = np.log(Hyperparameters(1, 1, 1e-5, 3, 1e-4, 0.3))
SCALE = np.array(Hyperparameters(1, 0.7, 0.7, 0.7, 0.7, 0.5))
DF = np.array(Hyperparameters(1, 3, 3, 3, 3, 3))  # degrees of freedom
EXACT_PENALTY = 1.0  # the log odds against an exact target, for each input column
BOUNDS = [(-60, 60), *[(-18, 12)] * 4, (-8, 6)]


def choose_hyperparameters(
    y: np.ndarray,
    f: np.ndarray,
    gram: np.ndarray,
    distances: np.ndarray,
    n_columns: int,
    noise: float | None,
) -> Hyperparameters:
    """The most probable hyperparameters.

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
        return Hyperparameters(*np.exp(NOISY))
    y_std = y.std(ddof=1) or 1.0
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
        by_kernel = (inverse - np.outer(alpha, alpha)) / 2
        by_variance = [np.vdot(by_kernel, term) for term in terms]
        by_unit = 2 * sum(by_variance) - unit * alpha @ f
        by_length = (
            unit**2 * variances[2] * _of_differences(rbf * distances) / length / 2
        )
        gradient = np.array([by_unit, *by_variance, np.vdot(by_kernel, by_length)])
        nll = residual @ alpha / 2 + np.log(root[0].diagonal()).sum()
        z = (logs - centre) / SCALE
        penalty = (DF + 1) / 2 @ np.log1p(z**2 / DF)
        return nll + penalty, gradient + (DF + 1) * z / (DF + z**2) / SCALE

    def maximize(centre: np.ndarray, unit: float) -> optimize.OptimizeResult:
        start = [np.log(unit), *centre[1:]]
        return optimize.minimize(loss, start, centre, jac=True, bounds=BOUNDS, tol=1e-6)

    # The evidence has several modes: start in the source's units, and in those of y.
    modes = maximize(NOISY, 1), maximize(NOISY, y_std), maximize(EXACT, y_std)
    penalties = np.array([0, 0, EXACT_PENALTY * n_columns])
    best = np.argmin([mode.fun for mode in modes] + penalties)
    return Hyperparameters(*np.exp(modes[best].x))


def _of_differences(covariance: np.ndarray) -> np.ndarray:
    return np.diff(np.diff(covariance, axis=0), axis=1)
