"""The classes that are saved as plain data, by the names that files know them by.

A file can ask for these and no others. When a class moves or is renamed, its path
changes here and its name stays. When its fields change, the format's version goes up.
"""

from functools import cache
from pkgutil import resolve_name
from typing import Any

TAG = "__skdrift__"  # The key under which a dict holds such a name.

STATE = {
    "categories": "skdrift._table.categories:Categories",
    "category encoding": "skdrift._table.encodings:CategoryEncoding",
    "date format": "skdrift._table.dates:DateFormat",
    "number format": "skdrift._table.numbers:NumberFormat",
    "table encoder": "skdrift._table.encoder:TableEncoder",
    "table reader": "skdrift._table.reader:TableReader",
    "time axis": "skdrift._table.time:TimeAxis",
    "zone": "skdrift._table.zones:Zone",
    "history": "skdrift._history.history:History",
    "records": "skdrift._history.records:Records",
    "bands": "skdrift._online.calibration:Bands",
    "belief": "skdrift._online.filters:Belief",
    "filter bank": "skdrift._online.filters:FilterBank",
    "gaussian": "skdrift._transfer.gaussian:Gaussian",
    "hampel filter": "skdrift._online.outliers:Hampel",
    "leap": "skdrift._online.filters:Leap",
    "level": "skdrift._online.level:Level",
    "likelihood": "skdrift._online.likelihood:Likelihood",
    "observations": "skdrift._online.kalman:Observations",
    "seasons": "skdrift._online.seasons:Seasons",
    "temperature": "skdrift._online.calibration:Temperature",
    "hints": "skdrift.nn:Hints",
    "labels": "skdrift._training.targets:Labels",
    "numbers": "skdrift._training.targets:Numbers",
    "basis": "skdrift._gi.basis:Basis",
    "clock": "skdrift._gi.model:Clock",
    "forecaster": "skdrift._gi.model:Forecaster",
    "gi encoder": "skdrift._gi.encoder:Encoder",
    "gi model": "skdrift._gi.model:Model",
    "hyperparameters": "skdrift._gi.settings:Hyperparameters",
    "memory": "skdrift._gi.memory:Memory",
    "combination": "skdrift.ensemble._weights:Combination",
    "tree ensemble": "skdrift.ensemble._boosting:TreeEnsemble",
    "trees model": "skdrift.ensemble._boosting:Model",
    "adaptive prior": "skdrift._transfer.priors:AdaptivePrior",
    "factor block": "skdrift._transfer.factors:Block",
    "factors": "skdrift._transfer.factors:Factors",
    "function space": "skdrift._transfer.solvers:FunctionSpace",
    "iterative solver": "skdrift._transfer.solvers:Iterative",
    "jacobian sizes": "skdrift._transfer.jacobian:Sizes",
    "linearization": "skdrift._transfer.factors:Linearization",
    "linearized network": "skdrift._transfer.network:LinearizedNetwork",
    "logit prior": "skdrift._transfer.classifier:LogitPrior",
    "plain prior": "skdrift._transfer.priors:PlainPrior",
    "source": "skdrift._transfer.source:Source",
    "weight space": "skdrift._transfer.solvers:WeightSpace",
    "dense features": "skdrift.baselines._features:DenseFeatures",
    "network state": "skdrift.baselines._neural:NetworkState",
    "raw features": "skdrift.baselines._features:RawFeatures",
    "tree features": "skdrift.baselines._features:TreeFeatures",
}

# The built-in networks, and the layers that they are made of.
MODULES = {
    "AdaGraphNet": "skdrift.nn._baselines:AdaGraphNet",
    "BinnedCodes": "skdrift.nn._baselines:BinnedCodes",
    "CIDANet": "skdrift.nn._baselines:CIDANet",
    "Flow": "skdrift.nn._inputs:Flow",
    "Noise": "skdrift._gi.noise:Noise",
    "PackedLinear": "skdrift.nn._layers:PackedLinear",
    "PeriodNorm": "skdrift.nn._baselines:PeriodNorm",
    "PiecewiseLinear": "skdrift.nn._inputs:PiecewiseLinear",
    "Ramps": "skdrift.nn._layers:Ramps",
    "TReLU": "skdrift.nn:TReLU",
    "Time2Vec": "skdrift.nn:Time2Vec",
    "TimeConvNet": "skdrift.nn:TimeConvNet",
    "TimeMLP": "skdrift.nn:TimeMLP",
    "TimeShift": "skdrift.nn._baselines:TimeShift",
    "Trunk": "skdrift.nn._baselines:Trunk",
    "Warp": "skdrift.nn._images:Warp",
    "AdaptiveAvgPool2d": "torch.nn.modules.pooling:AdaptiveAvgPool2d",
    "BatchNorm2d": "torch.nn.modules.batchnorm:BatchNorm2d",
    "Conv2d": "torch.nn.modules.conv:Conv2d",
    "Flatten": "torch.nn.modules.flatten:Flatten",
    "GroupNorm": "torch.nn.modules.normalization:GroupNorm",
    "Hardswish": "torch.nn.modules.activation:Hardswish",
    "Identity": "torch.nn.modules.linear:Identity",
    "Linear": "torch.nn.modules.linear:Linear",
    "ModuleList": "torch.nn.modules.container:ModuleList",
    "ReLU": "torch.nn.modules.activation:ReLU",
    "Sequential": "torch.nn.modules.container:Sequential",
}

_PATHS = STATE | MODULES
_NAMES = {path: name for name, path in _PATHS.items()}


def name_of(value: object) -> str | None:
    """The name of a value's own class. A subclass has none."""
    return _NAMES.get(f"{type(value).__module__}:{type(value).__qualname__}")


@cache
def class_of(name: str) -> Any:
    if name not in _PATHS:
        raise ValueError(
            f"This model holds a {name!r}, which this skdrift does not know. Upgrade "
            "skdrift; if it is up to date, the file is damaged."
        )
    return resolve_name(_PATHS[name])
