"""The finite neural tangent kernel, as a scikit-learn kernel."""

import copy
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import joblib
import numpy as np
from sklearn.gaussian_process.kernels import Hyperparameter, Kernel
from sklearn.utils import check_scalar

from .._base import Versioned
from .jacobian import Inputs, Jacobian
from .network import LinearizedNetwork
from .source import Source

MAX_CACHED_ROWS = 4096  # 128 MB


class JacobianKernel(Versioned, Kernel):
    """The kernel k(x, x') = scale · j(x)ᵀj(x'), where j = ∂network/∂weights.

    This is the neural tangent kernel (Jacot, Gabriel and Hongler, 2018) of a finite
    network. It is neither stationary nor normalised, and is computed in float64.

    Parameters
    ----------
    model : torch.nn.Module, fitted skorch net or fitted GI estimator
        The network. The kernel copies it at once, in eval mode, and the attribute
        ``model`` holds that copy: training the original later changes nothing here.
        A GI estimator's kernel takes the tables that the estimator takes.
    scale : float, default=1.0
        The prior variance of each weight.
    scale_bounds : pair of floats or "fixed", default=(1e-8, 1e8)
        The range in which a Gaussian process may tune ``scale``.
    parameters : str or list of str, optional
        The parameters or submodules to differentiate, named as in
        ``named_parameters()``. By default all, whether frozen or not.
    output : int, optional
        The output to differentiate. By default, the sum of all outputs' kernels.

    Examples
    --------
    >>> from torch import nn
    >>> kernel = JacobianKernel(nn.Linear(2, 1))  # j(x) = (x, 1)
    >>> kernel([[1, 2], [3, 4]])
    array([[ 6., 12.],
           [12., 26.]])
    """

    __module__ = "skdrift"

    def __init__(
        self,
        model: Any,
        scale: float = 1.0,
        scale_bounds: tuple[float, float] | str = (1e-8, 1e8),
        parameters: str | Sequence[str] | None = None,
        output: int | None = None,
    ) -> None:
        self.model = model
        self.scale = scale
        self.scale_bounds = scale_bounds
        self.parameters = parameters
        self.output = output

    @property
    def model(self) -> Any:
        return self._source

    @model.setter
    def model(self, model: Any) -> None:
        if model is not vars(self).get("_source", self):  # setting theta sets it again
            self._source = model if isinstance(model, Source) else Source(model)
            self._cache: dict[str, np.ndarray] = {}

    @property
    def hyperparameter_scale(self) -> Hyperparameter:
        return Hyperparameter("scale", "numeric", self.scale_bounds)

    @property
    def requires_vector_input(self) -> bool:
        """False for a GI estimator, whose tables may hold dates and text."""
        return self._source.estimator is None

    def is_stationary(self) -> bool:
        return False

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        """Return k(X, Y), and with ``eval_gradient`` its derivative in log(scale)."""
        if Y is not None and eval_gradient:
            raise ValueError("The gradient can only be evaluated when Y is None.")
        inputs = self._source.inputs(X)
        if Y is None or Y is X:
            gram = self._own_gram(inputs) * self._scale()
        else:
            gram = self._gram(inputs, self._source.inputs(Y))
            gram *= self._scale()
        if not eval_gradient:
            return gram
        if self.hyperparameter_scale.fixed:
            return gram, np.empty((*gram.shape, 0))
        return gram, gram[..., None].copy()

    def diag(self, X: Any) -> np.ndarray:
        """Return k(x, x) for each row, in time and memory linear in the rows."""
        inputs = self._source.inputs(X)
        parts = [Jacobian(each, inputs).diagonal() for each in self._networks(inputs)]
        return self._scale() * np.sum(parts, axis=0).ravel()

    def _scale(self) -> float:
        if not 0 < self.scale < np.inf:
            raise ValueError(f"`scale` must be positive and finite, not {self.scale}.")
        return self.scale

    def _networks(self, inputs: Inputs) -> list[LinearizedNetwork]:
        """One network for each output that counts."""
        network = LinearizedNetwork.of(self._source.module, self.parameters)
        k = network.probe(inputs).outputs
        if self.output is not None:
            check_scalar(self.output, "output", Integral, min_val=-k, max_val=k - 1)
        outputs = range(k) if self.output is None else [self.output]
        return [network.for_output(output) for output in outputs]

    def _gram(self, inputs: Inputs, others: Inputs | None = None) -> np.ndarray:
        grams = (
            Jacobian(each, inputs).gram(Jacobian(each, others) if others else None)
            for each in self._networks(inputs)
        )
        total = next(grams)
        for gram in grams:
            total += gram
        return total

    def _own_gram(self, inputs: Inputs) -> np.ndarray:
        """k(X, X), remembered: a Gaussian process asks for it dozens of times."""
        key = joblib.hash((inputs, self.parameters, self.output))
        gram = self._cache.get(key)
        if gram is None:
            self._cache.clear()
            gram = self._gram(inputs)
            if len(gram) <= MAX_CACHED_ROWS:
                self._cache[key] = gram
        return gram

    def __sklearn_clone__(self) -> "JacobianKernel":
        clone = copy.copy(self)
        clone._cache = self._cache
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_cache": {}}

    def __repr__(self) -> str:
        chosen = {"parameters": self.parameters, "output": self.output}
        rest = "".join(f", {k}={v!r}" for k, v in chosen.items() if v is not None)
        return f"JacobianKernel({self._source}, scale={self.scale:.3g}{rest})"
