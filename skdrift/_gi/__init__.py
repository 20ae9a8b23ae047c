"""The gradient interpolation estimators."""

from .tasks import GIClassifier, GIRegressor

__all__ = ["GIClassifier", "GIRegressor"]
