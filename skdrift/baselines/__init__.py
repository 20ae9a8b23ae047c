"""The usual answers to drift, to compare a model with. All take raw tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._cdot import CDOTClassifier
from ._simple import (
    IncrementalFinetune,
    LastDomain,
    RecencyWeighted,
    TimeAsFeature,
    TimeBlind,
)

if TYPE_CHECKING:
    from ._adagraph import AdaGraphClassifier, AdaGraphRegressor
    from ._cida import CIDAClassifier, CIDARegressor

__all__ = [
    "AdaGraphClassifier",
    "AdaGraphRegressor",
    "CDOTClassifier",
    "CIDAClassifier",
    "CIDARegressor",
    "IncrementalFinetune",
    "LastDomain",
    "RecencyWeighted",
    "TimeAsFeature",
    "TimeBlind",
]


def __getattr__(name: str) -> Any:
    """Import the networks on first use: the wrappers do not need torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "._cida" if name.startswith("CIDA") else "._adagraph"
    return getattr(import_module(module, __name__), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
