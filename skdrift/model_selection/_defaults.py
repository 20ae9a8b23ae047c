"""What a backtest compares, and by which score, when it is not told."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.metrics import get_scorer

import skdrift

from ..baselines import LastDomain, RecencyWeighted, TimeAsFeature, TimeBlind

_MOST_CLASSES = 20  # more distinct whole numbers than this are a quantity


def default_models(y: np.ndarray, scoring: Any, time_column: Any) -> dict[str, Any]:
    """The GI estimator for this target, and boosted trees that treat time four ways."""
    network: Any
    if _holds_classes(y, scoring):
        network, trees = skdrift.GIClassifier, HistGradientBoostingClassifier
    else:
        network, trees = skdrift.GIRegressor, HistGradientBoostingRegressor
    return {"GI": network(time_column=time_column, random_state=0)} | {
        wrapper.__name__: wrapper(trees(random_state=0), time_column=time_column)
        for wrapper in (TimeBlind, TimeAsFeature, LastDomain, RecencyWeighted)
    }


def default_scoring(models: Mapping[str, Any]) -> str:
    """Accuracy or RMSE. R² would rescale each stretch of time by its own variance."""
    kinds = {is_classifier(model) for model in models.values()}
    if len(kinds) > 1:
        raise ValueError("models mixes classifiers and regressors. Pass scoring.")
    return "accuracy" if kinds.pop() else "neg_root_mean_squared_error"


def _holds_classes(y: np.ndarray, scoring: Any) -> bool:
    values = pd.Series(pd.unique(y.ravel())).infer_objects()
    if values.dtype.kind not in "iuf":
        return True
    if (values % 1).any():
        return False
    if scoring is not None:
        return not _scores_quantities(scoring)
    if 2 < len(values) <= _MOST_CLASSES:
        raise ValueError(
            f"y holds {len(values)} distinct whole numbers, which could be classes or "
            "quantities. Say which with scoring='accuracy' or "
            "scoring='neg_root_mean_squared_error', or pass models."
        )
    return len(values) <= 2


def _scores_quantities(scoring: Any) -> bool:
    """Whether the scorer accepts fractions as targets, which no class score does."""
    scorer, X, y = get_scorer(scoring), np.zeros((3, 1)), np.array([0.5, 1.25, 2.5])
    try:
        scorer(DummyRegressor().fit(X, y), X, y)
    except (ValueError, AttributeError):
        return False
    return True
