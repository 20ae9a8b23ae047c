"""What the linearized regressor and classifier share."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import Estimator
from .._table import check_table, check_targets
from .network import Inputs
from .source import Source


class LinearizedEstimator(Estimator):
    """An estimator whose parameter ``model`` is trained, and stays as it is."""

    model: Any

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

    def _start(self, X: Any, y: np.ndarray) -> Inputs:
        """Take the snapshot, and note the columns of X."""
        self.source_ = Source(self.model)
        inputs = self._read(X, reset=True)
        check_targets(y, len(inputs[0]))
        return inputs

    def _read(self, X: Any, reset: bool = False) -> Inputs:
        """The module's arguments for the rows of X."""
        check_is_fitted(self)
        if self.source_.estimator is None:
            X = validate_data(self, X, reset=reset, allow_nd=True)
            return self.source_.inputs(X)
        return self.source_.inputs(check_table(self, X, reset=reset))
