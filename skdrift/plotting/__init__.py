"""Pictures of drift. They need matplotlib, which the ``plot`` extra installs."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "skdrift.plotting needs matplotlib. Run: pip install matplotlib",
        name=error.name,
    ) from error

from ._backtest import BacktestDisplay
from ._band import PredictionBandDisplay
from ._boundary import BoundaryDisplay
from ._effect import FeatureEffectDisplay

__all__ = [
    "BacktestDisplay",
    "BoundaryDisplay",
    "FeatureEffectDisplay",
    "PredictionBandDisplay",
]
