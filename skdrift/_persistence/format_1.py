"""What the classes and attributes of format 1 (skdrift 0.1) have become.

Every number here is one that format 1 left in the code. It must never change.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base import FORMAT_VERSION, Versioned
from .._forward.split import ForwardSplit
from .._gi.estimators import GIClassifier, GIEstimator, GIRegressor
from .._gi.noise import Noise
from .._neural import ROUTES, NetworkEstimator
from .._online.likelihood import Likelihood
from .._table import TableReader, TimeAxis
from .._table.categories import Categories
from .._table.dates import DateFormat
from .._table.encodings import CategoryEncoding
from .._table.zones import Zone
from .._training import Labels, Numbers
from .._transfer import JacobianKernel, LinearizedClassifier, solvers
from .._transfer.classifier import LogitPrior
from .._transfer.gaussian import Gaussian
from .._transfer.network import LinearizedNetwork
from .._transfer.priors import AdaptivePrior
from ..baselines import _simple
from ..baselines._features import DenseFeatures, RawFeatures, TreeFeatures
from ..baselines._neural import NetworkState
from ..baselines._wrapper import Wrapper
from ..nn import Hints, TimeMLP, _baselines
from ..nn._images import Warp
from ..nn._inputs import Flow
from .format_1_gi import gi_model

State = dict[str, Any]


class Record:
    """The attributes of an object whose class is gone. Its owner converts it."""


class Skipped(tuple):
    """A named tuple that today's state has no use for."""

    def __new__(cls, *items: Any) -> "Skipped":
        return super().__new__(cls)


def _records(*names: str) -> dict[str, type]:
    return {name: type(name, (Record,), {}) for name in names}


def _from(module: Any, *names: str) -> dict[str, type]:
    return {name: getattr(module, name) for name in names}


_CLASSES: dict[str, dict[str, Any]] = {
    "_base": {"check_format": int},
    "_gi.tasks": {"GIClassifier": GIClassifier, "GIRegressor": GIRegressor},
    "_linearization.network": {"Network": LinearizedNetwork},
    "_linearization.posterior": {"Gaussian": Gaussian},
    "_linearization.solvers": _from(
        solvers, "FunctionSpace", "Iterative", "WeightSpace"
    ),
    "_network.targets": _records("Labels", "Numbers"),
    "_table.categories": {"Levels": Categories},
    "_table.levels": {"LevelEncoding": CategoryEncoding},
    "_tracking.basis": _records("Basis"),
    "_tracking.calibration": _records("Bands", "Temperature"),
    "_tracking.catchup": _records("CatchUp"),
    "_tracking.noise": {"Noise": Noise},
    "_tracking.tracker": {
        **_records("Tracker"),
        "Opening": Skipped,
        "Pending": Skipped,
    },
    "baselines._features": _records(
        "DenseFeatures", "Features", "TimelessFeatures", "TreeFeatures"
    ),
    "baselines._finetune": _from(_simple, "IncrementalFinetune"),
    "baselines._pooled": _from(_simple, "TimeAsFeature", "TimeBlind"),
    "baselines._recent": _from(_simple, "LastDomain", "RecencyWeighted"),
    "model_selection._split": {"ForwardSplit": ForwardSplit},
    "nn._adversarial": _from(_baselines, "CIDANet", "TimeShift"),
    "nn._graph": _from(_baselines, "AdaGraphNet", "PeriodNorm"),
    "nn._hints": {"Hints": Hints},
    "nn._trunk": _from(_baselines, "BinnedCodes", "Trunk"),
}
RENAMED = {
    f"skdrift.{module}:{name}": cls
    for module, classes in _CLASSES.items()
    for name, cls in classes.items()
}

# The attributes that format 1 lacks.
ADDED: dict[type, State] = {
    # It took times with a zone or without, and never refused a new time as a stray.
    TimeAxis: {"zone": Zone(optional=True), "step": np.inf, "labels": ()},
    DateFormat: {"weeks": False, "first_year": 1969},
    TableReader: {"categorical": ()},
    Hints: {"small": False, "time_features": False, "head": None},
    Flow: {"rate": 3.0, "order": 10},
    TimeMLP: {"varying_rate": 0.05},
    Warp: {"rate": 3.0},
    _baselines.TimeShift: {"rate": 3.0},
    _baselines.CIDANet: {"reach": 0.5},
    _baselines.PeriodNorm: {"momentum": 0.2, "eps": 0.01},
    LinearizedNetwork: {"integers": False, "probed": None},
}


def upgraded(instance: Any, state: Any) -> Any:
    """The state that an object needs today, from the one that a file has for it."""
    if not isinstance(state, dict):
        return state
    if isinstance(instance, Versioned):
        if state.get("_format") != 1:
            return state
        state = _defaults(type(instance)) | state | {"_format": FORMAT_VERSION}
    for cls in type(instance).__mro__:
        if cls in ADDED:
            state = ADDED[cls] | state
        if cls in CHANGED:
            state = CHANGED[cls](state)
    return state


def _defaults(cls: type) -> State:
    """Those of our constructor, for the parameters that are new."""
    ours = next(c for c in cls.__mro__ if c.__module__.split(".")[0] == "skdrift")
    parameters = inspect.signature(ours).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _gi_estimator(state: State) -> State:
    if "module_" in state:
        state["state_"] = gi_model(state, _target(state))
    return state


def _network_estimator(state: State) -> State:
    routed = state.pop("_routed")
    if unknown := [name for name in routed if not name.startswith(ROUTES)]:
        state["_unknown"] = unknown
    if "module_" in state and "state_" not in state:
        parts = state["encoder_"], _target(state), state["module_"], state["history_"]
        state["state_"] = NetworkState(*parts)
    return {k: v for k, v in state.items() if k not in _NOW_IN_STATE} | routed


_NOW_IN_STATE = {
    *("encoder_", "target_", "module_", "history_", "classes_", "class_weight_"),
    *("drift_", "extrapolation_", "gi_weight_", "max_delta_", "periods_", "end_"),
    *("basis_", "tracker_", "catch_up_", "noise_", "bands_", "temperature_"),
    "period_starts_",
}


def _target(state: State) -> Labels | Numbers:
    old = state["target_"]
    if "classes_" in state:
        return Labels(classes=old.classes, class_weight=state["class_weight_"])
    return Numbers(
        centre=old.centre,
        scale=old.scale,
        least=np.full(len(old.centre), -np.inf),
        floor=old.floor,
        likelihood=Likelihood(old.loss_name, quantile=0.5, bend=1.0),
        flat=old.flat,
    )


def _wrapper(state: State) -> State:
    if "features_" in state:
        state["features_"] = _features(state["features_"])
    return state


def _features(old: Any) -> RawFeatures | DenseFeatures | TreeFeatures:
    """Format 1 put the numbers first, then the categories, and time last."""
    kind = type(old).__name__
    if kind == "Features":
        return RawFeatures(old.time_)
    if kind == "TreeFeatures":
        reader, numeric = old.reader_, old.reader_.numeric_names_
        names = [n + " as a category" * (n in numeric) for n in reader.category_names_]
        names = numeric + names
        columns = {name: i for i, name in enumerate(names)}
        if old.with_time or not names:
            columns[old.time_.name or "(time)"] = len(names) + (not old.with_time)
        counts = tuple(min(n, old.max_levels) for n in reader.n_categories_)
        return TreeFeatures(reader, tuple(columns.items()), counts)
    n, is_timeless = old.encoder_.width_, kind == "TimelessFeatures"
    time_position = n if old.with_time and not is_timeless else None
    width = max(n + (old.with_time or is_timeless), 1)
    return DenseFeatures(old.encoder_, np.arange(n), time_position, width)


def _baseline_network(state: State) -> State:
    images = isinstance(state["_modules"]["trunk"].front, Warp)
    return {"hints": _baselines.baseline_hints(images)} | state


def _function_space(state: State) -> State:
    return state | {"seen": (*state["seen"], None)[:3]}


def _adaptive_prior(state: State) -> State:
    names = {"smooth": "rbf_variance", "length": "squared_length"}
    return {names.get(name, name): value for name, value in state.items()}


def _linearized_classifier(state: State) -> State:
    if "size_" in state:
        state["kernel_scale_"] = state.pop("size_")
        state["anchors_"] = state["network_"], state["anchors_"], None
        state["prior_"] = LogitPrior(state["variance_"], gain_std=0.2, level_std=0.5)
    return state


def _kernel(state: State) -> State:
    """A tied weight answered to its first name alone, and now answers to each."""
    module, chosen = state["_source"].module, state["parameters"]
    names = [name for name, _ in module.named_parameters()]
    has_ties = len(names) < len(list(module.named_parameters(remove_duplicate=False)))
    if chosen is not None and has_ties:
        starts = tuple(f"{p}." for p in np.atleast_1d(chosen))
        state["parameters"] = [n for n in names if f"{n}.".startswith(starts)]
    return state


CHANGED: dict[type, Callable[[State], State]] = {
    GIEstimator: _gi_estimator,
    NetworkEstimator: _network_estimator,
    Wrapper: _wrapper,
    _baselines.AdaGraphNet: _baseline_network,
    _baselines.CIDANet: _baseline_network,
    solvers.FunctionSpace: _function_space,
    AdaptivePrior: _adaptive_prior,
    LinearizedClassifier: _linearized_classifier,
    JacobianKernel: _kernel,
}
