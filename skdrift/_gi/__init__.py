"""The gradient interpolation estimators."""

from .estimators import GIClassifier, GIRegressor

__all__ = ["GIClassifier", "GIRegressor"]
