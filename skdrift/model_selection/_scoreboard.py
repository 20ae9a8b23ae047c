"""Score the forecasts of a backtest, and lay them out as tables."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._table import TimeAxis, take_rows
from ._forecast import Forecast
from ._replay import Fold
from ._result import BacktestResult

_PERIODS, _HORIZONS = 20, 10


@dataclass
class Scoreboard:
    """Takes each model's forecasts in the order of ``folds``."""

    X: Any
    y: np.ndarray
    axis: TimeAxis
    t: np.ndarray
    folds: list[Fold]
    scorer: Callable[..., float]
    scores: dict[str, list[dict]] = field(default_factory=lambda: defaultdict(list))
    forecasts: dict[str, list] = field(default_factory=lambda: defaultdict(list))

    def enter(self, model: str, i: int, forecast: Forecast, seconds: dict) -> None:
        train, test = self.folds[i].lessons[0], self.folds[i].test
        times = [self.t[train].max(), self.t[test].min(), self.t[test].max()]
        train_end, test_start, test_end = self.axis.instants(np.array(times))
        self.forecasts[model].append(forecast)
        self.scores[model].append(
            {"model": model, "fold": i, "score": self._score(forecast, test)}
            | {"train_end": train_end, "test_start": test_start, "test_end": test_end}
            | {"n_train": len(train), "n_test": len(test), **seconds}
        )

    def result(self, scoring: str) -> BacktestResult:
        tested = pd.concat(map(self._tested, range(len(self.folds))), ignore_index=True)
        forecasts = {name: Forecast.join(f) for name, f in self.forecasts.items()}
        predictions = [_predictions(*item, tested) for item in forecasts.items()]
        return BacktestResult(
            scores=pd.DataFrame(sum(self.scores.values(), [])),
            by_period=self._score_by(forecasts, tested, "time", _PERIODS),
            by_horizon=self._score_by(forecasts, tested, "horizon", _HORIZONS),
            predictions=pd.concat(predictions, ignore_index=True),
            scoring=scoring,
        )

    def _score(self, forecast: Forecast, rows: np.ndarray) -> float:
        return float(self.scorer(forecast, take_rows(self.X, rows), self.y[rows]))

    def _tested(self, i: int) -> pd.DataFrame:
        train, rows = self.folds[i].lessons[0], self.folds[i].test
        time = self.axis.instants(self.t[rows])
        horizon = time - self.axis.instants(self.t[train].max())
        if not self.axis.is_date:  # Or 0.3 - 0.2 and 0.2 - 0.1 would be two horizons.
            horizon = horizon.round(10 - int(np.log10(self.axis.span)))
        columns = {"fold": i, "row": rows, "time": time, "horizon": horizon}
        return pd.DataFrame(columns | _columns("y_true", self.y[rows]))

    def _score_by(
        self, forecasts: dict[str, Forecast], tested: pd.DataFrame, key: str, most: int
    ) -> pd.DataFrame:
        """Score groups of about equal size along ``key``, keeping ties together."""
        values = tested[key]
        if values.nunique() > most:
            values = (values.rank(method="min") - 1) * most // len(values)
        groups, table = [group for _, group in tested.groupby(values)], []
        for name, forecast in forecasts.items():
            for group in groups:
                part = forecast.take(group.index.to_numpy())
                score = self._score_or_nan(part, group["row"].to_numpy())
                table.append((name, group[key].median(), score, len(group)))
        return pd.DataFrame(table, columns=["model", key, "score", "n_test"])

    def _score_or_nan(self, forecast: Forecast, rows: np.ndarray) -> float:
        """A score that works on whole folds may be undefined on a few of their rows."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._score(forecast, rows)
        except ValueError:
            return np.nan


def _predictions(model: str, forecast: Forecast, tested: pd.DataFrame) -> pd.DataFrame:
    table = tested.assign(**_columns("y_pred", forecast.predicted))
    table.insert(0, "model", model)
    if forecast.source == "predict_proba":
        return table.join(forecast.by_class.add_prefix("proba_"))
    return table


def _columns(name: str, values: np.ndarray) -> dict[str, Any]:
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{i}": column for i, column in enumerate(values.T)}
