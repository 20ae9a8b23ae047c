"""Lets skorch's scoring callbacks see predictions in the user's own units."""

from typing import Any

import numpy as np
from sklearn.utils import Tags
from skorch.callbacks.scoring import ScoringBase
from skorch.dataset import Dataset
from torch import Tensor

from ..nn._protocol import evaluating
from .net import Net
from .runtime import forecast
from .targets import Labels, Target, place


class ScoredNet(Net):
    """A net that scikit-learn's scorers take for a regressor or a classifier."""

    def __init__(self, *args: Any, target: Target, **kwargs: Any) -> None:
        super().__init__(*args, use_caching=False, **kwargs)
        self.target = target

    @property
    def classes_(self) -> np.ndarray | None:
        return getattr(self.target, "classes", None)

    def initialize_callbacks(self) -> "ScoredNet":
        super().initialize_callbacks()
        self.scorers_ = [c for _, c in self.callbacks_ if isinstance(c, ScoringBase)]
        for scorer in self.scorers_:
            scorer.target_extractor = self._decode
        return self

    def notify(self, method_name: str, **kwargs: Any) -> None:
        if method_name == "on_epoch_end" and self.scorers_:
            kwargs = {name: rows and Dataset(*rows[:]) for name, rows in kwargs.items()}
        super().notify(method_name, **kwargs)

    def predict(self, X: dict[str, Tensor]) -> np.ndarray:
        if isinstance(self.target, Labels):
            return self.target.classes[self.predict_proba(X).argmax(1)]
        return self.target.decode(self.target.likelihood.mean(self._outputs(X).numpy()))

    def predict_proba(self, X: dict[str, Tensor]) -> np.ndarray:
        assert isinstance(self.target, Labels), "A regressor has no probabilities."
        return self.target.probabilities(self._outputs(X)).numpy()

    def _outputs(self, X: dict[str, Tensor]) -> Tensor:
        with evaluating(self.module_):
            output = forecast(self.module_, X["x"], X["t"])
        return place(output, X["offset"].cpu(), X["scale"].cpu())

    def _decode(self, y: Tensor) -> np.ndarray:
        return self.target.decode(y.cpu().numpy())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_classifier = isinstance(self.target, Labels)
        tags.estimator_type = "classifier" if is_classifier else "regressor"
        return tags
