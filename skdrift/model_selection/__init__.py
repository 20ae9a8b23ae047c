"""Judge models on the future: forward splits and backtests."""

from skdrift.model_selection._backtest import backtest
from skdrift.model_selection._result import BacktestResult
from skdrift.model_selection._split import ForwardSplit

__all__ = ["BacktestResult", "ForwardSplit", "backtest"]
