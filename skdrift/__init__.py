"""scikit-learn estimators for tables that drift over time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._gi import GIClassifier, GIRegressor
    from ._persistence.reader import load
    from ._transfer import JacobianKernel, LinearizedClassifier, LinearizedRegressor

__version__ = "0.2.0"
__all__ = [
    "GIClassifier",
    "GIRegressor",
    "JacobianKernel",
    "LinearizedClassifier",
    "LinearizedRegressor",
    "load",
]


def __getattr__(name: str) -> Any:
    """Import on first use: torch is slow to load, and the splitter does not need it."""
    if name not in __all__:
        raise AttributeError(f"module 'skdrift' has no attribute {name!r}")
    if name == "load":
        package = "._persistence.reader"
    else:
        package = "._gi" if name.startswith("GI") else "._transfer"
    return getattr(import_module(package, __name__), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
