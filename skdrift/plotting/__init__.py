"""Pictures of drift. They need matplotlib: ``pip install "skdrift[plot]"``."""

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
