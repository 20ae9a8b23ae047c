"""A backtest's scores, by period and by horizon."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..model_selection import BacktestResult, backtest
from ._style import GREY, colour, panels, tidy


@dataclass(eq=False, repr=False)
class BacktestDisplay:
    """Each model's score by period, and by distance into the future.

    A score named ``neg_...`` is drawn as the error that it negates, and accuracy as
    the error rate. Make one with :meth:`from_result` or :meth:`from_estimator`.

    Attributes
    ----------
    result : BacktestResult
    scoring : str or None
        The one of ``result.scorers`` that is drawn. ``None`` means the first.
    ax_, figure_
        The array of two axes and their figure, once drawn.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skdrift.baselines import LastDomain
    >>> from skdrift.datasets import make_drifting_trend
    >>> X, y = make_drifting_trend(300, random_state=0)
    >>> model = LastDomain(Ridge(), time_column="time")
    >>> result = backtest({"ridge": model}, X, y, time_column="time", verbose=False)
    >>> BacktestDisplay.from_result(result).ax_[0].get_ylabel()
    'root mean squared error'
    """

    result: BacktestResult
    scoring: str | None = None

    @classmethod
    def from_result(
        cls, result: BacktestResult, *, scoring: str | None = None, ax: Any = None
    ) -> Self:
        """Draw what ``backtest`` returned, on a pair of axes or on a new figure.

        If it had several scorers, ``scoring`` names the one to draw.
        """
        return cls(result, scoring).plot(ax)

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, ax: Any = None, **options: Any
    ) -> Self:
        """Draw ``backtest(..., **options)`` of a model, or of a dict of them."""
        if not (estimator is None or isinstance(estimator, Mapping)):
            options.setdefault("time_column", getattr(estimator, "time_column", None))
            estimator = {type(estimator).__name__: estimator}
        return cls(backtest(estimator, X, y, **options)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw again, on a pair of axes or on a new figure."""
        result, scoring = self.result, self.scoring or self.result.scoring
        ranking = result.summary(scoring).index
        self.ax_ = left, right = panels(
            ax, 2, (11, 3.8), sharey=True, width_ratios=[3, 2]
        )
        self.figure_ = left.figure
        periods, label = _as_error(result.by_period, scoring)
        horizons, _ = _as_error(result.by_horizon, scoring)
        horizons["horizon"], unit = _in_units(horizons["horizon"])
        names = list(result.scores["model"].unique())
        for rank, name in enumerate(ranking):
            style = {"color": colour(names.index(name)), "label": str(name), "ms": 3.5}
            style |= {"lw": 1.3} if rank else {"lw": 2.4, "zorder": 3}
            for axes, table, x in (left, periods, "time"), (right, horizons, "horizon"):
                rows = table[table["model"] == name]
                axes.plot(rows[x].to_numpy(), rows["score"].to_numpy(), "o-", **style)
        for refit in result.scores["train_end"].unique():
            left.axvline(refit, color=GREY, lw=0.7, linestyle=(0, (4, 3)), zorder=1)

        tidy(left, periods["time"].to_numpy(), "time (dashed: end of training)", label)
        tidy(right, horizons["horizon"].to_numpy(), f"{unit} since training", "")
        for axes, title in (left, "By period"), (right, "By horizon"):
            axes.set_title(title, loc="left", fontsize="medium", weight="bold")
        right.legend(
            frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1)
        )
        return self


def _as_error(table: pd.DataFrame, scoring: str) -> tuple[pd.DataFrame, str]:
    score = table.get(scoring, table["score"])  # A lone scorer has only "score".
    if scoring == "accuracy":
        return table.assign(score=100 * (1 - score)), "error rate (%)"
    sign = -1 if scoring.startswith("neg_") else 1
    label = scoring.removeprefix("neg_").replace("_", " ")
    return table.assign(score=sign * score), label


def _in_units(horizons: pd.Series) -> tuple[pd.Series, str]:
    """Durations as numbers, in the largest unit of which the longest has three."""
    if horizons.dtype.kind != "m":
        return horizons, "time"
    for unit in "days", "hours", "minutes", "seconds":
        numbers = horizons / pd.Timedelta(1, unit)
        if np.max(numbers) >= 3:
            break
    return numbers, unit
