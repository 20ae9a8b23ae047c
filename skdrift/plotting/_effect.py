"""How one feature's effect changes over time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib import colormaps
from sklearn.base import is_classifier

from ._probe import Probe
from ._style import (
    GREY,
    colour,
    legend_above,
    mark_future,
    panels,
    tidy,
)

_TIMES, _BACKGROUND_ROWS, _VALUES = 100, 100, 5


@dataclass(eq=False, repr=False)
class FeatureEffectDisplay:
    """How a feature's effect on the prediction changes over time.

    Each line is the partial dependence for one value of the feature, less the mean of
    the lines at that time, smoothed over 4% of the training span. Level lines mean a
    steady effect. Make one with :meth:`from_estimator`.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
    values : ndarray of shape (n_values,)
    effects : ndarray of shape (n_times, n_values)
    train_end : number or datetime64
    feature_name, time_name, response_name : str
    ax_, figure_
        The axes and their figure, once drawn.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skdrift.baselines import TimeAsFeature
    >>> from skdrift.datasets import make_drifting_trend
    >>> X, y = make_drifting_trend(200, random_state=0)
    >>> model = TimeAsFeature(Ridge(), time_column="time").fit(X, y)
    >>> FeatureEffectDisplay.from_estimator(model, X, "x1").effects.shape
    (100, 5)
    """

    times: np.ndarray
    values: np.ndarray
    effects: np.ndarray
    train_end: Any
    feature_name: str
    time_name: str
    response_name: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        feature: str | int,
        *,
        values: Any = None,
        target: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw the effect through training, and on to the end of X or a fifth beyond.

        Parameters
        ----------
        estimator : fitted classifier or regressor
            One of skdrift's, alone or at the end of a pipeline.
        X : DataFrame or array
            The other features are averaged over 100 of its rows.
        feature : str or int
            The feature's name or position.
        values : list or None, default=None
            Its values to compare. ``None`` means five quantiles, or the five commonest
            categories.
        target : class label, int or None, default=None
            The class whose probability to follow, or the position of a regression
            target. ``None`` means the last.
        ax : Axes or None, default=None
            ``None`` makes a figure.
        """
        probe = Probe(estimator, X)
        position, name, column = probe.feature(feature)
        values = _typical(column.dropna()) if values is None else np.asarray(values)
        output, response = -1 if target is None else target, "the prediction"
        if is_classifier(estimator):
            classes = estimator.classes_.tolist()
            if target is not None and target not in classes:
                raise ValueError(f"target must be one of {classes}, got {target!r}.")
            output = -1 if target is None else classes.index(target)
            response = f"P({classes[output]})"

        t = np.linspace(0, probe.t.max() if probe.t.max() > 1 else 1.2, _TIMES)
        # Each point averages a short window, or a daily cycle would show as noise.
        window = np.linspace(-0.02, 0.02, _BACKGROUND_ROWS)
        answers = [probe.average(now + window, {position: values}) for now in t]
        means = np.array(answers)[..., output]
        effects, axis = means - means.mean(1, keepdims=True), probe.axis
        names = name, axis.name or "time", response
        return cls(axis.instants(t), values, effects, axis.instants(1), *names).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw again, on ``ax`` or on a new figure."""
        (ax,) = panels(ax, 1, (7.5, 3.8))
        self.ax_, self.figure_ = ax, ax.figure
        ordered = self.values.dtype.kind in "iuf"
        ramp = colormaps["viridis"](np.linspace(0.05, 0.85, len(self.values)))
        for i, value in enumerate(self.values):
            label = f"{value:.6g}" if ordered else str(value)
            shade = ramp[i] if ordered else colour(i)
            ax.plot(self.times, self.effects[:, i], color=shade, lw=2, label=label)
        ax.axhline(0, color=GREY, linewidth=0.6, zorder=1)
        ax.margins(y=0.12)
        tidy(ax, self.times, self.time_name, f"effect on {self.response_name}")
        mark_future(ax, self.times, self.train_end)
        legend_above(ax, title=self.feature_name)
        return self


def _typical(column: pd.Series) -> np.ndarray:
    if column.empty:
        raise ValueError("The feature is missing in every row. Pass values.")
    if column.dtype.kind not in "iuf":
        return np.asarray(column.value_counts().loc[lambda n: n > 0].index[:_VALUES])
    numbers = column.to_numpy(float)
    if len(np.unique(numbers)) <= _VALUES:
        return np.unique(numbers)
    values = np.quantile(numbers, np.linspace(0.1, 0.9, _VALUES), method="lower")
    if not np.ptp(values):  # Nearly constant: spread over its other values.
        values = np.quantile(np.unique(numbers), [0, 0.5, 1], method="lower")
    return np.unique(values.round(max(0, 2 - int(np.log10(np.ptp(values))))))
