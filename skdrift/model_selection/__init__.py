"""Judge models on the future: forward splits and backtests."""

from .._forward.split import ForwardSplit
from ._backtest import backtest
from ._result import BacktestResult

__all__ = ["BacktestResult", "ForwardSplit", "backtest"]
