"""Averages of several models, weighted by how well they forecast."""

from ._stacking import ForwardStackingClassifier, ForwardStackingRegressor
from ._trees import BoostedTreesClassifier, BoostedTreesRegressor

__all__ = [
    "BoostedTreesClassifier",
    "BoostedTreesRegressor",
    "ForwardStackingClassifier",
    "ForwardStackingRegressor",
]
