"""What the linearized regressor and classifier share."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import Estimator
from .._table import check_table, check_targets
from .jacobian import Inputs, Jacobian, take
from .network import LinearizedNetwork
from .source import Source


class LinearizedEstimator(Estimator):
    """An estimator whose parameter ``model`` is trained, and stays as it is."""

    model: Any
    parameters: str | Sequence[str] | None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters. Those of ``model`` are not among them."""
        return super().get_params(deep=False)

    def set_params(self, **params: Any) -> Self:
        """Set the parameters. Those of ``model`` are not among them."""
        if nested := [name for name in params if name.startswith("model__")]:
            raise ValueError(
                f"Cannot set {nested[0]}: `model` is already trained. Train another "
                "model with that setting, and pass it as `model`."
            )
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        settings = self.get_params()
        model = settings.pop("model")
        return type(self)(model=model, **clone(settings, safe=False))

    def _start(self, X: Any, y: np.ndarray) -> Jacobian:
        """Copy the model, note the columns of X, and return the Jacobian on X."""
        # Frozen layers are most of the work, so they keep their own precision.
        self.source_ = Source(self.model, double=self.parameters is None)
        inputs = self._read(X, reset=True)
        check_targets(y, len(inputs[0]))
        self.network_ = LinearizedNetwork.of(self.source_.module, self.parameters)
        return Jacobian(self.network_, inputs)

    def _jacobian(self, X: Any) -> Jacobian:
        inputs = self._read(X)
        return Jacobian(self.network_, inputs)

    def _batches(
        self, X: Any, jacobian: Jacobian, size: int
    ) -> Iterator[tuple[Jacobian, np.ndarray]]:
        """The Jacobian and the model's predictions f, ``size`` rows of X at a time."""
        f = self.source_.predictions(X)
        for start in range(0, jacobian.n_inputs, size):
            rows, batch = slice(start, start + size), jacobian
            if size < jacobian.n_inputs:
                batch = Jacobian(self.network_, take(jacobian.inputs, rows))
            yield batch, batch.outputs() if f is None else f[rows]

    def _read(self, X: Any, reset: bool = False) -> Inputs:
        """The module's arguments for the rows of X."""
        check_is_fitted(self)
        if self.source_.estimator is None:
            X = validate_data(self, X, reset=reset, allow_nd=True)
            return self.source_.inputs(X)
        return self.source_.inputs(check_table(self, X, reset=reset))
