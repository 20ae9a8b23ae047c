"""Reach a model through the pipelines, searches and other estimators round it."""

from collections.abc import Iterator, Mapping
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn import config_context, ensemble, get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ._base import Estimator

# These hand X as it is, and sample_weight even without routing, to their members.
FORWARDERS = (
    GridSearchCV,
    RandomizedSearchCV,
    TransformedTargetRegressor,
    ensemble.StackingClassifier,
    ensemble.StackingRegressor,
    ensemble.VotingClassifier,
    ensemble.VotingRegressor,
)


def steps(model: Any) -> list[Any]:
    """The estimators that a row passes through, in order.

    Pipelines are flattened, a fitted search is its best estimator, and each step of a
    frozen model is frozen.
    """
    if isinstance(model, FrozenEstimator):
        return [FrozenEstimator(step) for step in steps(model.estimator)]
    if isinstance(model, Pipeline):
        return [step for _, part in model.steps for step in steps(part)]
    if hasattr(model, "best_estimator_"):
        return steps(model.best_estimator_)
    return [model]


def unwrap(model: Any, X: Any) -> tuple[Any, Any]:
    """The last step of a fitted model, and X as that step gets it."""
    *transformers, last = steps(model)
    for step in transformers:
        X = _transform(step, X)
    return last, X


def walk(model: Any) -> Iterator[Any]:
    """A model, and all the estimators among its parameters, except in frozen ones."""
    yield model
    for part in _parts(model):
        yield from walk(part)


def members(model: Any) -> list[Any]:
    """The predictors that a meta-estimator trains directly."""
    if isinstance(model, Pipeline):
        return [model[-1]]
    return [part for part in _parts(model) if hasattr(part, "predict")]


def has_interval(model: Any) -> bool:
    """Whether ``predict_interval`` works on this fitted model."""
    return hasattr(steps(model)[-1], "predict_interval")


def predict_interval(model: Any, X: Any, coverage: float) -> tuple[Any, Any]:
    """The last step's lower and upper bounds, which no pipeline or search passes on."""
    last, X = unwrap(model, X)
    return last.predict_interval(X, coverage=coverage)


def can_adapt(model: Any, y: np.ndarray) -> bool:
    """Whether a fitted model has a step with ``adapt``, and knows all classes of y."""
    if not any(map(_adapts, steps(model))):
        return False
    return not is_classifier(model) or set(y) <= set(model.classes_)


def adapt(model: Any, X: Any, y: np.ndarray, sample_weight: Any = None) -> None:
    """Update each step that has ``adapt``, in place. The others stay as they are."""
    if sample_weight is not None and not np.any(sample_weight):
        return
    waiting = steps(model)
    while any(map(_adapts, waiting)):
        step, rows = waiting.pop(0), X
        if any(map(_adapts, waiting)):
            X = _transform(step, rows)  # Before the step has seen these rows' labels.
        if not _adapts(step):
            continue
        weighted = sample_weight is not None and (
            not waiting or "sample_weight" in signature(step.adapt).parameters
        )
        step.adapt(rows, y, **{"sample_weight": sample_weight} if weighted else {})


def takes_weights(model: Any) -> bool:
    """Whether ``fit_weighted`` can bring row weights to every predictor of a model."""
    if isinstance(model, FrozenEstimator) or has_fit_parameter(model, "sample_weight"):
        return True
    if not hasattr(model, "fit"):  # "passthrough", or a step that a search fills in.
        return True
    kinds = {p.kind for p in signature(model.fit).parameters.values()}
    is_meta = bool(members(model)) or isinstance(model, (Estimator, *FORWARDERS))
    forwards = is_meta and Parameter.VAR_KEYWORD in kinds
    return forwards and all(map(takes_weights, members(model)))


def fit_weighted(model: Any, X: Any, y: Any, sample_weight: Any, **params: Any) -> Any:
    """Fit a model with row weights, or None, whether or not metadata routing is on.

    They go to the predictors, to the scorers of searches, and to the transformers that
    have ``adapt``. Requests for them may be set on ``model``, so pass a clone.
    """
    if sample_weight is None or isinstance(steps(model)[-1], FrozenEstimator):
        return model.fit(X, y, **params)
    if not takes_weights(model):
        raise TypeError(
            f"{model!r} takes no sample_weight. Use an estimator that does, or leave "
            "the weights out."
        )
    # Routing reaches everywhere, but some estimators, such as AdaBoost, refuse it.
    if not routing_enabled() and (names := _weight_names(model)):
        weights = {
            name: sample_weight * np.asarray(params.get(name, 1)) for name in names
        }
        return model.fit(X, y, **params | weights)
    with config_context(enable_metadata_routing=True):
        if not _requests_weights(model, "fit"):
            for part in walk(model):
                _request_weights(part)
        return model.fit(X, y, sample_weight=sample_weight, **params)


def routing_enabled() -> bool:
    return get_config()["enable_metadata_routing"]


def _parts(model: Any) -> list[Any]:
    if isinstance(model, FrozenEstimator) or not isinstance(model, BaseEstimator):
        return []
    return _estimators_in(model.get_params(deep=False))


def _estimators_in(value: Any) -> list[Any]:
    """Also those in a list of steps, or among a search's candidates."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [estimator for item in value for estimator in _estimators_in(item)]
    return [value] if isinstance(value, BaseEstimator) else []


def _transform(step: Any, X: Any) -> Any:
    return step.transform(X) if hasattr(step, "transform") else X  # "passthrough"


def _adapts(step: Any) -> bool:
    return not isinstance(step, FrozenEstimator) and hasattr(step, "adapt")


def _weight_names(model: Any) -> list[str]:
    """The keywords of ``fit`` that deliver weights; none if that needs routing."""
    if isinstance(model, Pipeline):
        *earlier, last = model.steps
        learners = [pair for pair in earlier if any(map(_adapts, walk(pair[1])))]
        return _weight_names(last[1]) and [
            f"{name}__{keyword}"
            for name, step in [*learners, last]
            for keyword in _weight_names(step)
        ]
    if not takes_weights(model):
        return []
    forwards = isinstance(model, FORWARDERS) or has_fit_parameter(
        model, "sample_weight"
    )
    arrives = all(_weight_names(part) == ["sample_weight"] for part in members(model))
    delivers = isinstance(model, Estimator | FrozenEstimator) or (forwards and arrives)
    return ["sample_weight"] if delivers else []


def _requests_weights(model: Any, method: str) -> bool:
    return bool(get_routing_for_object(model).consumes(method, ["sample_weight"]))


def _request_weights(part: Any) -> None:
    """Say whether one estimator wants the weights, which routing needs to be told."""
    if isinstance(part, FrozenEstimator):
        return
    wanted = hasattr(part, "predict") or _adapts(part)
    for method in "fit", "partial_fit", "score":
        request = getattr(part, f"set_{method}_request", None)
        if request and "sample_weight" in signature(request).parameters:
            request(sample_weight=wanted)
    if hasattr(part, "cv") and getattr(part, "scoring", None) is not None:
        part.set_params(scoring=_weighted_scoring(part.scoring))


def _weighted_scoring(scoring: Any) -> Any:
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, Mapping):
        return {name: _weighted_scoring(scorer) for name, scorer in scoring.items()}
    scorer = get_scorer(scoring)
    if hasattr(scorer, "set_score_request"):
        scorer.set_score_request(sample_weight=True)
    return scorer
