"""One view of whatever a user brings as a trained network."""

import copy
from typing import Any

import numpy as np
import pandas as pd
import skorch
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array
from torch import nn

from .jacobian import Jacobian
from .network import Inputs, snapshot


class Source:
    """A snapshot of a torch module, a fitted skorch net or a fitted GI estimator.

    It is never changed, so kernels and their clones share it.

    Attributes
    ----------
    module : torch.nn.Module
        The private copy.
    estimator : estimator or None
        The copy of a GI estimator, which reads the user's tables.
    classes : ndarray or None
        The labels, if the model knows them.
    """

    def __init__(self, model: Any) -> None:
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        self.name = type(model).__name__
        reads_tables = hasattr(model, "_inputs")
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
        self.module = snapshot(module)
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
            x = check_array(X, dtype=float, allow_nd=True, copy=True, input_name="X")
            return (x,)
        tensors = self.estimator._inputs(self._table(X))
        return tuple(np.array(values.numpy(), dtype=float) for values in tensors)

    def outputs(self, X: Any, jacobian: Jacobian) -> np.ndarray:
        """The model's own predictions or logits, (n, k), given its Jacobian on X."""
        if self.estimator is None:
            return jacobian.outputs()
        if self.classes is None:
            return self.estimator.predict(self._table(X)).reshape(jacobian.n_inputs, -1)
        return self.estimator._outputs(self._table(X)).numpy()

    def _table(self, X: Any) -> Any:
        """scikit-learn's kernel methods strip a frame of its names and types."""
        names = getattr(self.estimator, "feature_names_in_", None)
        if names is None or not isinstance(X, np.ndarray) or X.shape[1:] != names.shape:
            return X
        return pd.DataFrame(X, columns=names).infer_objects()
