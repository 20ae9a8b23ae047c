"""Pictures of drift. They need matplotlib, which the ``plot`` extra installs."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "skdrift.plotting needs matplotlib. Run: pip install matplotlib",
        name=error.name,
    ) from error

from skdrift.plotting._backtest import BacktestDisplay
from skdrift.plotting._band import PredictionBandDisplay
from skdrift.plotting._boundary import BoundaryDisplay
from skdrift.plotting._effect import FeatureEffectDisplay

__all__ = [
    "BacktestDisplay",
    "BoundaryDisplay",
    "FeatureEffectDisplay",
    "PredictionBandDisplay",
]
