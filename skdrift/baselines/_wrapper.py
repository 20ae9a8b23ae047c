"""What the baselines that wrap another estimator share."""

from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import (
    ClassifierTags,
    RegressorTags,
    Tags,
    check_array,
    check_consistent_length,
    get_tags,
)
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._base import Estimator, atomic
from .._compose import fit_weighted, routing_enabled
from .._table import TimeAxis, check_table, check_weights, take_rows
from ._features import DenseFeatures, RawFeatures, TreeFeatures, find_boosters

_MAX_TARGET_CLASSES = 10  # Target encoding uses only the commonest classes.
# With a single time there are no earlier labels, and no series to follow.
_BLINDED = {"time_column": -1, "history": False, "entity_columns": "auto"}


class Wrapper(MetaEstimatorMixin, Estimator):
    """Reads a raw table for ``estimator``. A subclass says how to train on its rows."""

    _shows_time = False
    _trains_by = "fit"  # The estimator's method that gets the parameters of ``fit``.

    def __init__(self, estimator: Any, *, time_column: str | int | None = None) -> None:
        self.estimator = estimator
        self.time_column = time_column

    @atomic
    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Fit a clone of ``estimator``.

        Parameters
        ----------
        X : DataFrame or array
            The raw table, with its time column.
        y : array-like
            The target.
        **params
            Passed on to the estimator. Those with one value a row, such as
            ``sample_weight``, follow their rows. Weights reach the model inside a
            pipeline, a search or an ensemble too. Under metadata routing, the
            estimator gets what it has requested.
        """
        X, y = check_table(self, X, reset=True), self._check_target(y)
        check_consistent_length(X, y)
        if routing_enabled():
            params = dict(
                process_routing(self, "fit", **params).estimator[self._trains_by]
            )
        if params.get("sample_weight") is not None:
            params["sample_weight"] = check_weights(params["sample_weight"], len(y))
        self.estimator_ = clone(self._template())
        self.features_, x, t = self._fit_features(X, y)
        self.time_axis_ = self.features_.time_axis
        self._train(x, y, t, params)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target of each row of a raw table."""
        return self._call("predict", X)

    @available_if(lambda self: self._estimator_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of ``classes_``; 0 for one that the estimator never met."""
        return self._for_all_classes(self._call("predict_proba", X), 0.0)

    @available_if(lambda self: self._estimator_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """The estimator's scores, lowest for a class that it never met."""
        scores = self._call("decision_function", X)
        if scores.ndim == 1 and len(self.classes_) > 2:
            scores = np.c_[-scores, scores]
        return self._for_all_classes(scores, float(np.finfo(np.float32).min))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, R² for a regressor."""
        metric = accuracy_score if is_classifier(self) else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    def get_metadata_routing(self) -> MetadataRouter:
        """Route the metadata of ``fit`` to the estimator; ``score`` uses its own."""
        mapping = MethodMapping().add(caller="fit", callee=self._trains_by)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self._template(), method_mapping=mapping)

    def _train(self, x: Any, y: np.ndarray, t: np.ndarray, params: dict) -> None:
        self._fit_rows(x, y, params, np.arange(len(y)))

    def _fit_rows(self, x: Any, y: np.ndarray, params: dict, rows: np.ndarray) -> None:
        params = params_for(params, rows, len(y))
        x, weights = self.features_.take(x, rows), params.pop("sample_weight", None)
        fit_weighted(self.estimator_, x, y[rows], weights, **params)

    def _template(self) -> Any:
        return self.estimator

    def _estimator_has(self, method: str) -> bool:
        return hasattr(getattr(self, "estimator_", self._template()), method)

    def _fit_features(self, X: Any, y: np.ndarray) -> tuple[Any, Any, np.ndarray]:
        """Choose the form of the table, and tell ``estimator_`` where its time is."""
        estimator, column = self.estimator_, self.time_column
        time = "shown" if self._shows_time else "hidden"
        if hasattr(estimator, "time_column"):
            column = estimator.time_column if column is None else column
            if self._shows_time:
                estimator.set_params(time_column=column)
                axis = TimeAxis.fit(X, column)
                return RawFeatures(axis), X, axis.read(X)
            known = estimator.get_params(deep=False)
            estimator.set_params(**{k: v for k, v in _BLINDED.items() if k in known})
            time = "constant"
        elif boosters := self._boosters():
            return TreeFeatures.fit_transform(X, column, self._shows_time, boosters)
        return DenseFeatures.fit_transform(X, self._target_matrix(y), column, time)

    def _boosters(self) -> list[Any]:
        return find_boosters(self.estimator_)

    def _check_target(self, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        dtype = None if is_classifier(self) else float
        y = check_array(y, dtype=dtype, ensure_2d=False, input_name="y")
        if not get_tags(self).target_tags.multi_output:
            y = column_or_1d(y, warn=True)
        if is_classifier(self):
            check_classification_targets(y)
            self.classes_ = np.unique(y)
        return y

    def _target_matrix(self, y: np.ndarray) -> np.ndarray:
        if is_classifier(self):
            _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
            y = codes[:, None] == np.argsort(-counts)[:-1][:_MAX_TARGET_CLASSES]
        y = y.reshape(len(y), -1) if y.ndim == 1 else y
        return (y - y.mean(0)) / np.where(y.std(0) > 0, y.std(0), 1)

    def _call(self, method: str, X: Any) -> np.ndarray:
        check_is_fitted(self)
        x = self.features_.transform(check_table(self, X, reset=False))
        return getattr(self.estimator_, method)(x)

    def _for_all_classes(self, values: np.ndarray, absent: float) -> np.ndarray:
        met = np.isin(self.classes_, self.estimator_.classes_)
        if met.all():
            return values
        wide = np.full((len(values), len(met)), absent, dtype=float)
        wide[:, met] = values
        return wide

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self._template())
        tags.estimator_type = inner.estimator_type
        tags.target_tags.required = True  # allow_nan stays off: a time may not be NaN.
        if inner.classifier_tags:
            tags.classifier_tags = ClassifierTags(
                poor_score=True, multi_class=inner.classifier_tags.multi_class
            )
        else:
            tags.regressor_tags = RegressorTags(poor_score=True)
            tags.target_tags.multi_output = inner.target_tags.multi_output
        return tags


def params_for(params: dict, rows: np.ndarray, n: int) -> dict:
    """Cut the fit parameters that have a value for each of ``n`` rows to ``rows``."""
    return {
        name: take_rows(value, rows) if np.shape(value)[:1] == (n,) else value
        for name, value in params.items()
    }
