"""A model's recorded answers, of which any part can be scored afterwards."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if


@dataclass(eq=False)
class Forecast(BaseEstimator):
    """Answers for some rows, which stand in for the model before a scorer."""

    predicted: np.ndarray
    by_class: pd.DataFrame  # one column a class; none for a regressor
    source: str | None = None  # the method that filled ``by_class``

    @classmethod
    def record(cls, model: Any, X: Any) -> "Forecast":
        predicted, source = np.asarray(model.predict(X)), None
        classes = model.classes_ if is_classifier(model) else []
        values = np.zeros((len(predicted), len(classes)))
        if len(classes) and hasattr(model, "predict_proba"):
            source, values = "predict_proba", model.predict_proba(X)
        elif len(classes) and hasattr(model, "decision_function"):
            source, values = "decision_function", model.decision_function(X)
            values = np.c_[-values, values] if values.ndim == 1 else values
        return cls(predicted, pd.DataFrame(values, columns=classes), source)

    @classmethod
    def join(cls, parts: list["Forecast"]) -> "Forecast":
        """Stack forecasts. A class that one of them never saw is least likely there."""
        source = parts[0].source
        by_class = pd.concat([part.by_class for part in parts], ignore_index=True)
        least = 0.0 if source == "predict_proba" else np.finfo(np.float32).min
        predicted = np.concatenate([part.predicted for part in parts])
        return cls(predicted, by_class.sort_index(axis=1).fillna(least), source)

    def take(self, rows: np.ndarray) -> "Forecast":
        by_class = self.by_class.iloc[rows].reset_index(drop=True)
        return replace(self, predicted=self.predicted[rows], by_class=by_class)

    @property
    def classes_(self) -> np.ndarray:
        return self.by_class.columns.to_numpy()

    def predict(self, X: Any) -> np.ndarray:
        return self.predicted

    @available_if(lambda self: self.source == "predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.by_class.to_numpy()

    @available_if(lambda self: self.source == "decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        values = self.by_class.to_numpy()
        return values[:, 1] if values.shape[1] == 2 else values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if len(self.classes_) else "regressor"
        return tags
