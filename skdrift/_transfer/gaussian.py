"""Gaussian beliefs about the weights of a linear model, on plain feature matrices."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special, stats

from .._online.likelihood import all_logits


@dataclass(frozen=True)
class Gaussian:
    """w ~ N(mean, (L Lᵀ)⁻¹), where ``root`` is the lower triangular L."""

    mean: np.ndarray
    root: np.ndarray

    @classmethod
    def isotropic(cls, size: int, variance: float = 1.0) -> "Gaussian":
        return cls(np.zeros(size), np.eye(size) / np.sqrt(variance))

    @classmethod
    def natural(cls, precision: np.ndarray, shift: np.ndarray) -> "Gaussian":
        """From the precision P, which is overwritten, and from P · mean."""
        root = cholesky(precision)
        return cls(linalg.cho_solve((root, True), shift, check_finite=False), root)

    @classmethod
    def of(cls, mean: np.ndarray, covariance: np.ndarray) -> "Gaussian":
        return cls(mean, cholesky(_inverse(cholesky(covariance))))

    @property
    def covariance(self) -> np.ndarray:
        return _inverse(self.root)

    @property
    def precision(self) -> np.ndarray:
        return self.root @ self.root.T

    def spread(self, features: np.ndarray) -> np.ndarray:
        """S, shaped as the features Φ, such that Φw has the covariance S Sᵀ."""
        flat = features.reshape(-1, len(self.mean))
        solved = linalg.solve_triangular(
            self.root, flat.T, lower=True, check_finite=False
        )
        return solved.T.reshape(features.shape)


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """The lower Cholesky factor, in the memory of the symmetric matrix."""
    return linalg.cholesky(matrix.T, lower=True, overwrite_a=True)


def _inverse(root: np.ndarray) -> np.ndarray:
    """(L Lᵀ)⁻¹."""
    inverse = linalg.lapack.dtrtri(root, lower=True)[0]
    return inverse.T @ inverse


def whitener(gram: np.ndarray) -> np.ndarray:
    """W with Wᵀ K W = I on the range of K: k(x, Z) W are Nyström's features."""
    tolerance = 1e-12 * gram.diagonal().max()
    root, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=tolerance)
    result = np.zeros((len(gram), rank))
    result[pivots[:rank] - 1] = linalg.solve_triangular(
        root[:rank, :rank], np.eye(rank)
    )
    return result


def laplace(
    prior: Gaussian,
    features: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None = None,
    tolerance: float = 1e-10,
) -> tuple[Gaussian, float]:
    """Condition on class labels, where the logits are offsets + features · w.

    Newton's method finds the mode; the curvature there is the posterior's precision.

    Parameters
    ----------
    prior : Gaussian
        The belief about the d weights before these rows.
    features : ndarray of shape (n, k, d)
        With k = 1 for two classes, or one logit a class.
    offsets : ndarray of shape (n, k)
        The logits at w = 0.
    labels : ndarray of shape (n,)
        Class numbers, from 0.
    weights : ndarray of shape (n,), optional
        How many times each row counts.
    tolerance : float, default=1e-10
        The last step is one that promises to lower the loss by under this share.

    Returns
    -------
    posterior : Gaussian
    log_evidence : float
        The Laplace approximation of log p(labels).
    """
    n, k, d = features.shape
    flat, precision = features.reshape(-1, d), prior.precision
    targets = np.eye(max(k, 2))[labels][:, -k:]
    counts = np.ones(n) if weights is None else weights
    heavy = features * np.sqrt(counts)[:, None, None]

    def evaluate(w: np.ndarray) -> tuple[float, np.ndarray]:
        logits = all_logits(offsets + (flat @ w).reshape(n, k))
        log_p = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        penalty = (w - prior.mean) @ precision @ (w - prior.mean) / 2
        return penalty - counts @ log_p[np.arange(n), labels], np.exp(log_p[:, -k:])

    w = prior.mean
    loss, p = evaluate(w)
    for _ in range(100):
        misses = counts[:, None] * (targets - p)
        descent = flat.T @ misses.ravel() - precision @ (w - prior.mean)
        newton = Gaussian.natural(precision + _curvature(heavy, p), descent)
        step = newton.mean
        if descent @ step < tolerance * (1 + loss):
            break
        before, (loss, p) = loss, evaluate(w + step)
        while loss > before - descent @ step / 4 + 1e-12 * (1 + before):
            step = step / 2
            loss, p = evaluate(w + step)
        w = w + step
    occam = np.log(prior.root.diagonal() / newton.root.diagonal()).sum()
    return Gaussian(w + newton.mean, newton.root), occam - loss


def class_probabilities(logits: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The mean softmax of Gaussian logits, (n, k), with covariances (n, k, k).

    For two classes it is MacKay's probit approximation, σ(z / √(1 + π·variance/8)).
    For more, it is the mean over a fixed set of quasi-random draws.
    """
    k = logits.shape[1]
    if k <= 2:
        sign = np.array([-1, 1])[-k:]
        variance = (sign @ covariance @ sign).clip(0)
        gap = logits @ sign / np.sqrt(1 + np.pi / 8 * variance)
        return special.expit(np.c_[-gap, gap])
    centring = np.eye(k) - 1 / k
    values, vectors = np.linalg.eigh(centring @ covariance @ centring)
    roots = vectors * np.sqrt(values.clip(0))[:, None] @ vectors.mT
    draws = stats.qmc.MultivariateNormalQMC(np.zeros(k), seed=0).random(128)
    batches = np.split(np.vstack([draws, -draws]), 16)  # to bound the memory
    means = (special.softmax(logits[:, None] + z @ roots, 2).mean(1) for z in batches)
    return sum(means, start=np.zeros(1)) / len(batches)


def _curvature(features: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Σ Φᵀ(diag p - p pᵀ)Φ over the rows, as a product that stays positive."""
    if p.shape[1] == 1:
        scaled = features[:, 0] * np.sqrt(p * (1 - p))
    else:
        centred = features - p[:, None] @ features
        centred *= np.sqrt(p)[..., None]
        scaled = centred.reshape(-1, features.shape[2])
    return scaled.T @ scaled
