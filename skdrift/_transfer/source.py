"""One view of whatever a user brings as a trained network."""

import copy
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import skorch
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array
from torch import Tensor, nn

from .jacobian import Inputs
from .network import snapshot


@runtime_checkable
class TableModel(Protocol):
    """An estimator that encodes a table for the torch module in its ``module_``.

    Its ``predict``, or for a classifier its ``_logits``, may add terms to the module's
    output. That gives the linearization its mean, and the module gives the Jacobian.
    """

    def module_inputs(self, X: Any) -> tuple[Tensor, ...]:
        """The module's arguments for the rows of X."""


class Source:
    """A snapshot of a torch module, a fitted skorch net or a fitted GI estimator.

    It is never changed, so kernels and their clones share it. ``double`` is that of
    :func:`snapshot`.

    Attributes
    ----------
    module : torch.nn.Module
        The private copy.
    estimator : TableModel or None
        The copy of a GI estimator, which reads the user's tables.
    classes : ndarray or None
        The labels, if the model knows them.
    """

    def __init__(self, model: Any, double: bool = True) -> None:
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        self.name = type(model).__name__
        reads_tables = isinstance(model, TableModel)
        if isinstance(model, nn.Module):
            module = model
        elif not (reads_tables or isinstance(model, skorch.NeuralNet)):
            raise TypeError(
                "`model` must be a torch module, a fitted skorch net or a fitted GI "
                f"estimator, not {self.name}. For a Pipeline, pass its last step and "
                "transform X with the others."
            )
        elif not hasattr(model, "module_"):
            raise NotFittedError(
                f"`model` is a {self.name} that is not fitted. Fit it first. In a "
                "parameter grid, wrap it in FrozenEstimator to keep it fitted."
            )
        else:
            module = model.module_
        self.module = snapshot(module, double)
        self.classes = copy.copy(getattr(model, "classes_", None))
        self.estimator: Any = copy.deepcopy(model) if reads_tables else None

    def __repr__(self) -> str:
        size = sum(weight.numel() for weight in self.module.parameters())
        return f"<{self.name}, {size:,} weights>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Source):
            return NotImplemented
        mine, theirs = self.module.state_dict(), other.module.state_dict()
        return self is other or (
            (self.name, repr(self.module)) == (other.name, repr(other.module))
            and mine.keys() == theirs.keys()
            and all(mine[name].equal(theirs[name]) for name in mine)
        )

    def inputs(self, X: Any) -> Inputs:
        """The module's arguments for the rows of X, in memory of their own."""
        if self.estimator is None:
            options = {"allow_nd": True, "copy": True, "input_name": "X"}
            return (check_array(X, dtype=[np.float64, np.float32], **options),)
        tensors = self.estimator.module_inputs(self._table(X))
        return tuple(np.array(values.numpy(force=True), float) for values in tensors)

    def predictions(self, X: Any) -> np.ndarray | None:
        """A table model's predictions or logits, (n, k). Others' are the module's."""
        if self.estimator is None:
            return None
        if self.classes is not None:
            return self.estimator._logits(self._table(X))
        predictions = self.estimator.predict(self._table(X))
        return predictions.reshape(len(predictions), -1)

    def _table(self, X: Any) -> Any:
        """scikit-learn's kernel methods strip a frame of its names and types."""
        names = getattr(self.estimator, "feature_names_in_", None)
        if names is None or not isinstance(X, np.ndarray) or X.shape[1:] != names.shape:
            return X
        return pd.DataFrame(X, columns=names).infer_objects()
