"""Judge models on the future: forward splits and backtests."""

from ._backtest import backtest
from ._result import BacktestResult
from ._split import ForwardSplit

__all__ = ["BacktestResult", "ForwardSplit", "backtest"]
