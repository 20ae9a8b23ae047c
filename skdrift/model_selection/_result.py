"""The tables that a backtest returns, and the scoring of forecasts that fills them."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._forward.forecast import Forecast
from .._forward.replay import Fold
from .._table import TimeAxis, take_rows

_MAX_PERIODS, _MAX_HORIZONS = 20, 10
# The columns that stand beside those of the scorers.
RESERVED_NAMES = {
    *("model", "fold", "score", "time", "horizon", "n_train", "n_test"),
    *("train_end", "test_start", "test_end", "fit_time", "update_time", "predict_time"),
    *("rank", "mean", "std", "worst", "wins"),
}


@dataclass(repr=False, eq=False)
class BacktestResult:
    """Tidy tables from :func:`backtest`. As in scikit-learn, a higher score is better.

    Attributes
    ----------
    scores : DataFrame
        One row per ``model`` and ``fold``: the ``score``; ``train_end``,
        ``test_start`` and ``test_end``; ``n_train`` and ``n_test``; and ``fit_time``,
        ``update_time`` and ``predict_time`` in seconds.
    by_period : DataFrame
        Each ``model``'s ``score`` on up to 20 stretches of the tested rows, with their
        median ``time`` and their number, ``n_test``. It is NaN where the scorer is
        undefined, as ROC AUC is on a single class.
    by_horizon : DataFrame
        The same for up to 10 ranges of ``horizon``, the time since the end of the
        fold's training rows, with the folds pooled.
    predictions : DataFrame
        One row per ``model`` and tested row: ``fold``, ``row`` (its position in X),
        ``time``, ``horizon``, ``y_true``, ``y_pred``, and ``proba_<class>`` where the
        model gives probabilities. Several targets are numbered: ``y_true_0``, ...
    scoring : str
        The name of the score. Of several, it is the first.
    scorers : tuple of str
        If ``scoring`` was a list or a dict, its names. Each has a column of its own in
        ``scores``, ``by_period`` and ``by_horizon``.
    """

    __module__ = "skdrift.model_selection"

    scores: pd.DataFrame
    by_period: pd.DataFrame
    by_horizon: pd.DataFrame
    predictions: pd.DataFrame
    scoring: str
    scorers: tuple[str, ...] = ()

    def summary(self, scoring: str | None = None) -> pd.DataFrame:
        """Rank the models by their mean score, and show its spread over the folds.

        Parameters
        ----------
        scoring : str or None, default=None
            The one of ``scorers`` to rank by. ``None`` means the first.

        Returns
        -------
        DataFrame
            One row a model, best first: ``rank``; the ``mean``, ``std`` and ``worst``
            of its scores; ``wins``, the folds in which none did better; and its mean
            ``fit_time``. Then comes the mean of each of ``scorers``.
        """
        if scoring not in (None, self.scoring, *self.scorers):
            names = list(self.scorers or [self.scoring])
            raise ValueError(f"scoring must be one of {names}, got {scoring!r}.")
        score = self.scores[scoring if scoring in self.scorers else "score"]
        best = score.groupby(self.scores["fold"]).transform("max")
        scores = self.scores.assign(score=score, wins=score == best)
        table = scores.groupby("model", sort=False).agg(
            mean=("score", "mean"),
            std=("score", "std"),
            worst=("score", "min"),
            wins=("wins", "sum"),
            fit_time=("fit_time", "mean"),
            **{name: (name, "mean") for name in self.scorers},
        )
        rank = table["mean"].rank(method="min", ascending=False, na_option="bottom")
        table.insert(0, "rank", rank.astype(int))
        return table.sort_values("rank", kind="stable")

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.4g}".format)
        return f"{self.scoring} by fold (higher is better)\n{table}"


@dataclass
class Scoreboard:
    """Takes each model's forecasts in the order of ``folds``."""

    X: Any
    y: np.ndarray
    sample_weight: np.ndarray | None
    axis: TimeAxis
    t: np.ndarray
    folds: list[Fold]
    scorers: dict[str, Callable[..., float]]  # By column: a lone one is "score".
    scores: dict[str, list[dict]] = field(default_factory=lambda: defaultdict(list))
    forecasts: dict[str, list] = field(default_factory=lambda: defaultdict(list))

    def enter(self, model: str, i: int, forecast: Forecast, seconds: dict) -> None:
        train, test = self.folds[i].train, self.folds[i].test
        times = [self.t[train].max(), self.t[test].min(), self.t[test].max()]
        train_end, test_start, test_end = self.axis.instants(np.array(times))
        self.forecasts[model].append(forecast)
        self.scores[model].append(
            {"model": model, "fold": i, **self._scores(forecast, test, self._score)}
            | {"train_end": train_end, "test_start": test_start, "test_end": test_end}
            | {"n_train": len(train), "n_test": len(test), **seconds}
        )

    def result(self, scoring: str) -> BacktestResult:
        tested = pd.concat(map(self._tested, range(len(self.folds))), ignore_index=True)
        forecasts = {name: Forecast.join(f) for name, f in self.forecasts.items()}
        predictions = [_predictions(*item, tested) for item in forecasts.items()]
        return BacktestResult(
            scores=pd.DataFrame(sum(self.scores.values(), [])),
            by_period=self._score_by(forecasts, tested, "time", _MAX_PERIODS),
            by_horizon=self._score_by(forecasts, tested, "horizon", _MAX_HORIZONS),
            predictions=pd.concat(predictions, ignore_index=True),
            scoring=scoring,
            scorers=tuple(name for name in self.scorers if name != "score"),
        )

    def _scores(self, forecast: Forecast, rows: np.ndarray, score: Callable) -> dict:
        scores = {name: score(name, forecast, rows) for name in self.scorers}
        return {"score": next(iter(scores.values()))} | scores

    def _score(self, name: str, forecast: Forecast, rows: np.ndarray) -> float:
        scorer, X, y = self.scorers[name], take_rows(self.X, rows), self.y[rows]
        if self.sample_weight is None:
            return float(scorer(forecast, X, y))
        try:
            return float(scorer(forecast, X, y, sample_weight=self.sample_weight[rows]))
        except TypeError as error:
            error.add_note(
                f"With weights, the scorer {scorer} must take sample_weight."
            )
            raise

    def _tested(self, i: int) -> pd.DataFrame:
        train, rows = self.folds[i].train, self.folds[i].test
        time = self.axis.instants(self.t[rows])
        horizon = time - self.axis.instants(self.t[train].max())
        if not self.axis.is_date:  # Or 0.3 - 0.2 and 0.2 - 0.1 would be two horizons.
            horizon = horizon.round(10 - int(np.log10(self.axis.span)))
        columns = {"fold": i, "row": rows, "time": time, "horizon": horizon}
        return pd.DataFrame(columns | _columns("y_true", self.y[rows]))

    def _score_by(
        self, forecasts: dict[str, Forecast], tested: pd.DataFrame, key: str, limit: int
    ) -> pd.DataFrame:
        """Score groups of about equal size along ``key``, keeping ties together."""
        values = tested[key]
        if values.nunique() > limit:
            values = (values.rank(method="min") - 1) * limit // len(values)
        groups, table = [group for _, group in tested.groupby(values)], []
        for name, forecast in forecasts.items():
            for group in groups:
                part = forecast.take(group.index.to_numpy())
                scores = self._scores(part, group["row"].to_numpy(), self._score_or_nan)
                label = {"model": name, key: group[key].median()}
                table.append(label | scores | {"n_test": len(group)})
        return pd.DataFrame(table)

    def _score_or_nan(self, name: str, forecast: Forecast, rows: np.ndarray) -> float:
        """A score that works on whole folds may be undefined on a few of their rows."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._score(name, forecast, rows)
        except (ValueError, ZeroDivisionError):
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
