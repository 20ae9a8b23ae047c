"""Predictions over time, with their bands."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import check_consistent_length, column_or_1d

from .._compose import has_interval, predict_interval, unwrap
from ._probe import time_axis
from ._style import INK, colour, legend_above, mark_future, panels, tidy


@dataclass(eq=False, repr=False)
class PredictionBandDisplay:
    """A regressor's predictions over time, with their band and what was observed.

    Make one with :meth:`from_estimator`.

    Attributes
    ----------
    times, y_pred, low, high : ndarray of shape (n,)
        In time order.
    y_true : ndarray of shape (n,) or None
    coverage : float
    train_end : number or datetime64
    time_name, target_name : str
    ax_, figure_
        The axes and their figure, once drawn.
    """

    times: np.ndarray
    y_pred: np.ndarray
    low: np.ndarray
    high: np.ndarray
    y_true: np.ndarray | None
    coverage: float
    train_end: Any
    time_name: str
    target_name: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        coverage: float = 0.9,
        ax: Any = None,
    ) -> Self:
        """Draw every row of X: as a line, or as bars if rows share their times.

        Parameters
        ----------
        estimator : fitted regressor
            One of a single target with ``predict_interval``, such as ``GIRegressor``,
            alone or at the end of a pipeline.
        X : DataFrame or array
            The rows to predict. A few hundred of one series read best.
        y : array-like or None, default=None
            If given, the observed values are drawn, and those outside the band marked.
        coverage : float, default=0.9
            The share of values that the band should hold.
        ax : Axes or None, default=None
            ``None`` makes a figure.
        """
        axis = time_axis(estimator)
        check_consistent_length(X, y)
        model, X = unwrap(estimator, X)
        if not has_interval(model):
            raise TypeError(
                f"{type(model).__name__} has no predict_interval, so it has no band. "
                "Use GIRegressor."
            )
        answers = model.predict(X), *predict_interval(model, X, coverage)
        t = axis.read(X)
        order = np.argsort(t, kind="stable")
        y_pred, low, high = (column_or_1d(values)[order] for values in answers)
        y_true = None if y is None else column_or_1d(y, dtype=float)[order]
        times, end = axis.instants(t[order]), axis.instants(1)
        names = axis.name or "time", getattr(y, "name", None) or "target"
        return cls(times, y_pred, low, high, y_true, coverage, end, *names).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw again, on ``ax`` or on a new figure."""
        (ax,) = panels(ax, 1, (8.5, 3.8))
        self.ax_, self.figure_ = ax, ax.figure
        times, tied = self.times, (self.times[1:] == self.times[:-1]).any()
        line = "_" if tied else "-"
        ax.plot(times, self.y_pred, line, color=colour(0), lw=1.5, label="predicted")
        band = {
            "color": colour(0),
            "alpha": 0.2,
            "label": f"{100 * self.coverage:g}% band",
        }
        if tied:
            ax.vlines(times, self.low, self.high, linewidth=4, **band)
        else:
            ax.fill_between(times, self.low, self.high, linewidth=0, **band)
        if (y := self.y_true) is not None:
            out = (y < self.low) | (y > self.high)
            label = f"outside the band ({out.sum() / np.isfinite(y).sum():.0%})"
            ax.plot(times[~out], y[~out], ".", color=INK, ms=3, label="observed")
            ax.plot(times[out], y[out], ".", color=colour(1), ms=5, label=label)
        ax.margins(y=0.1)
        tidy(ax, times, self.time_name, self.target_name)
        mark_future(ax, times, self.train_end)
        ax.margins(x=0.02 if tied else 0.005)  # Room for the first and last dots.
        legend_above(ax)
        return self
