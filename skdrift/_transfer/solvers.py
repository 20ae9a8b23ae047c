"""Three ways to one posterior: that of w ~ N(0, I), given y = J w + noise.

The weight-space and function-space views are those of Rasmussen and Williams, "Gaussian
processes for machine learning" (2006), chapter 2.
"""

import warnings
from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from .gaussian import Gaussian, cholesky, whitener
from .jacobian import CHUNK_FLOATS, Jacobian, check_size, sample

MAX_DIRECT = 8_000  # the side of the largest matrix that "auto" factors: 512 MB
MAX_LANDMARKS = 2_000  # rows behind the iterative solver's error bars
_CURE = 'Leave solver="auto".'


class Posterior(Protocol):
    """The mean of w, and the covariance of J* w at new rows."""

    mean: np.ndarray

    def covariance(self, new: Jacobian, full: bool) -> np.ndarray:
        """The whole matrix, or else its diagonal."""


class FunctionSpace:
    """w = Jᵀ(J Jᵀ + σ²I)⁻¹y, in time n³."""

    def __init__(self, jacobian: Jacobian, y: np.ndarray, noise: float) -> None:
        check_size(len(y), len(y), _CURE)
        gram = jacobian.gram()
        gram[np.diag_indices_from(gram)] += noise
        self.dual = Gaussian.natural(gram, y)
        self.mean = jacobian.transpose_dot(self.dual.mean)
        self.seen = jacobian.save()

    def covariance(self, new: Jacobian, full: bool) -> np.ndarray:
        """J*J*ᵀ - J*Jᵀ(J Jᵀ + σ²I)⁻¹J J*ᵀ."""
        seen = Jacobian.restore(self.seen)
        if full:
            spread = self.dual.spread(new.gram(seen))
            return new.gram() - spread @ spread.T
        return np.concatenate(
            [
                part.diagonal().ravel() - _squares(self.dual.spread(part.gram(seen)))
                for part in new.split()
            ]
        )


class WeightSpace:
    """w = (JᵀJ + σ²I)⁻¹Jᵀy, in time np² + p³."""

    def __init__(self, jacobian: Jacobian, y: np.ndarray, noise: float) -> None:
        check_size(jacobian.width, jacobian.width, _CURE)
        precision, shift = np.eye(jacobian.width), np.zeros(jacobian.width)
        for rows, factors in jacobian.chunks():
            features = factors.dense()
            precision += features.T @ features / noise
            shift += features.T @ y[rows] / noise
        self.weights = Gaussian.natural(precision, shift)
        self.mean = self.weights.mean

    def covariance(self, new: Jacobian, full: bool) -> np.ndarray:
        """σ² J*(JᵀJ + σ²I)⁻¹J*ᵀ."""
        spreads = (self.weights.spread(factors.dense()) for _, factors in new.chunks())
        if full:
            spread = np.vstack(list(spreads))
            return spread @ spread.T
        return np.concatenate([_squares(spread) for spread in spreads])


class Iterative:
    """The function-space mean by conjugate gradients, from products J(Jᵀv) alone.

    The covariance is that given ``MAX_LANDMARKS`` of the rows: never too small.
    """

    def __init__(self, jacobian: Jacobian, y: np.ndarray, noise: float) -> None:
        n = len(y)
        # Precondition with (Z Zᵀ + σ²I)⁻¹, where Z Zᵀ is Nyström's sketch of J Jᵀ
        # (Cutajar et al., "Preconditioning kernel matrices", 2016).
        few = jacobian.subsample(max(1, min(MAX_LANDMARKS // 2, CHUNK_FLOATS // n)))
        sketch = jacobian.gram(few) @ whitener(few.gram())
        inner = cholesky(sketch.T @ sketch + noise * np.eye(sketch.shape[1])), True

        def precondition(v: np.ndarray) -> np.ndarray:
            return (v - sketch @ linalg.cho_solve(inner, sketch.T @ v)) / noise

        def multiply(v: np.ndarray) -> np.ndarray:
            return jacobian.dot(jacobian.transpose_dot(v)) + noise * v

        system, preconditioner = (
            LinearOperator((n, n), f, dtype=float) for f in (multiply, precondition)
        )
        dual, unfinished = cg(system, y, M=preconditioner, rtol=1e-6, maxiter=1000)
        if unfinished:
            warnings.warn(
                "Conjugate gradients did not converge. Set a larger `noise`, or choose "
                "fewer `parameters`.",
                stacklevel=2,
            )
        self.mean = jacobian.transpose_dot(dual)
        some = jacobian.subsample(MAX_LANDMARKS)
        self.bound = FunctionSpace(some, y[sample(n, MAX_LANDMARKS)], noise)

    def covariance(self, new: Jacobian, full: bool) -> np.ndarray:
        return self.bound.covariance(new, full)


SOLVERS: dict[str, Callable[[Jacobian, np.ndarray, float], Posterior]] = {
    "function": FunctionSpace,
    "weight": WeightSpace,
    "iterative": Iterative,
}


def choose_solver(jacobian: Jacobian) -> str:
    """The smaller of the two spaces, unless both are large."""
    if min(len(jacobian), jacobian.width) > MAX_DIRECT:
        return "iterative"
    return "function" if len(jacobian) <= jacobian.width else "weight"


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)
