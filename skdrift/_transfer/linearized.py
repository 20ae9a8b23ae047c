"""What the linearized regressor and classifier share."""

from typing import Any, Self

from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import Estimator
from .._linearization import Inputs
from .source import Source


class LinearizedEstimator(Estimator):
    """An estimator whose parameter ``model`` is trained, and stays so."""

    model: Any

    def __sklearn_clone__(self) -> Self:
        settings = self.get_params(deep=False)
        model = settings.pop("model")
        return type(self)(model=model, **clone(settings, safe=False))

    def _start(self, X: Any, y: Any) -> Inputs:
        """Take the snapshot, and note the columns of X."""
        self.source_ = Source(self.model)
        inputs = self.source_.inputs(X)
        validate_data(self, X, y, skip_check_array=True)
        return inputs

    def _read(self, X: Any) -> Inputs:
        check_is_fitted(self)
        if self.source_.estimator is None:  # a GI estimator checks its own tables
            X = validate_data(self, X, reset=False, allow_nd=True)
        return self.source_.inputs(X)
