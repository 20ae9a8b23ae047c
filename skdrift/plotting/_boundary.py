"""A classifier's decision boundary at several times."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba_array
from sklearn.base import is_classifier
from sklearn.utils import check_consistent_length

from ._probe import Probe
from ._style import GREY, INK, captions, colour, panels

_GRID, _BACKGROUND_ROWS, _POINTS = 80, 10, 200


@dataclass(eq=False, repr=False)
class BoundaryDisplay:
    """A classifier's decision boundary at several times, past and future.

    Make one with :meth:`from_estimator`.

    Attributes
    ----------
    grid : pair of ndarray
        The values of the two features.
    probabilities : ndarray of shape (n_times, len(grid[1]), len(grid[0]), n_classes)
    times, is_future : ndarray of shape (n_times,)
    points : list of ndarray of shape (n, 3)
        For each time, the rows near it: both features, and the class's position.
    names : list of str
        The names of the two features, and then of time.
    classes : ndarray
    ax_, figure_
        The array of axes and their figure, once drawn.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from skdrift.baselines import TimeAsFeature
    >>> from skdrift.datasets import make_rotating_moons
    >>> X, y = make_rotating_moons(220, random_state=0)
    >>> model = TimeAsFeature(SVC(), time_column="time").fit(X[:180], y[:180])
    >>> BoundaryDisplay.from_estimator(model, X, y, times=[8, 9]).is_future
    array([False,  True])
    """

    grid: list[np.ndarray]
    probabilities: np.ndarray
    times: np.ndarray
    is_future: np.ndarray
    points: list[np.ndarray]
    names: list[str]
    classes: np.ndarray

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        features: Any = None,
        times: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw a panel for each time, over the range of two numeric features.

        Parameters
        ----------
        estimator : fitted classifier
            One of skdrift's, alone or at the end of a pipeline.
        X : DataFrame or array
            Rows of the past, the future or both.
        y : array-like or None, default=None
            If given, each panel also shows up to 200 rows from about its time.
        features : pair of str or int, or None, default=None
            The two features; others are averaged over. ``None`` if X has just two.
        times : list or None, default=None
            The times to show. ``None`` means three of the past and two of the future.
        ax : list of Axes or None, default=None
            One for each time. ``None`` makes a figure.
        """
        probe = Probe(estimator, X)
        if not is_classifier(estimator):
            raise TypeError("A decision boundary needs a classifier.")
        chosen = [
            probe.feature(j) for j in (probe.features if features is None else features)
        ]
        if len(chosen) != 2 or any(v.dtype.kind not in "iuf" for *_, v in chosen):
            raise ValueError("Name two numeric columns, as in features=('a', 'b').")
        positions, names, columns = zip(*chosen, strict=True)
        xy = pd.concat(columns, axis=1).to_numpy(float, na_value=np.nan)
        low, high = np.nanquantile(xy, [0.002, 0.998], axis=0)
        margin = 0.06 * np.where(high > low, high - low, 1)
        grid = list(np.linspace(low - margin, high + margin, _GRID).T)
        mesh = dict(zip(positions, map(np.ravel, np.meshgrid(*grid)), strict=True))

        t = _past_and_future(probe.t) if times is None else probe.read_times(times)
        n_rows = _BACKGROUND_ROWS if len(probe.features) > 2 else 1
        answers = np.array([probe.average(np.full(n_rows, now), mesh) for now in t])
        points = [np.empty((0, 3))] * len(t)
        if y is not None:
            check_consistent_length(xy, y)
            rows = np.c_[xy, pd.Index(estimator.classes_).get_indexer(np.ravel(y))]
            points = [rows[_near(probe.t, now)] for now in t]
        return cls(
            grid,
            answers.reshape(len(t), _GRID, _GRID, -1),
            probe.axis.instants(t),
            t > 1,
            points,
            [*names, probe.axis.name or "time"],
            estimator.classes_,
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw again, on one axes for each time or on a new figure."""
        n = len(self.times)
        self.ax_ = panels(ax, n, (2.3 * n + 1, 2.9), sharex=True, sharey=True)
        self.figure_ = self.ax_[0].figure
        prefix = "" if self.times.dtype.kind == "M" else f"{self.names[2]} "
        for i, caption in enumerate(captions(self.times)):
            self._draw(self.ax_[i], self.probabilities[i], self.points[i])
            future = self.is_future[i]
            style = {"color": INK, "weight": "bold"} if future else {"color": GREY}
            title = prefix + caption + " · future" * bool(future)
            self.ax_[i].set_title(title, fontsize="medium", **style)
            self.ax_[i].spines[:].set(color=style["color"], linewidth=0.5 + future)
        self.ax_[0].set_ylabel(self.names[1])
        self.ax_[-1].legend(
            title="class", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5)
        )
        return self

    def _draw(self, ax: Any, probabilities: np.ndarray, points: np.ndarray) -> None:
        # The winning class's colour, which fades to white as its lead vanishes.
        ranked = np.sort(probabilities)
        image = to_rgba_array([colour(k) for k in probabilities.argmax(-1).ravel()])
        image[:, 3] = 0.28 * (ranked[..., -1] - ranked[..., -2]).ravel().clip(0, 1)
        extent = np.concatenate([values[[0, -1]] for values in self.grid])
        image = image.reshape(*ranked.shape[:2], 4)
        ax.imshow(image, extent=extent, origin="lower", interpolation="bilinear")
        for k, label in enumerate(self.classes):
            lead = probabilities[..., k] - np.delete(probabilities, k, -1).max(-1)
            if lead.min() < 0 < lead.max():
                ax.contour(*self.grid, lead, [0], colors=INK, linewidths=0.9)
            rows = points[points[:, 2] == k]
            dots = {"color": colour(k), "edgecolor": "white", "linewidth": 0.3}
            ax.scatter(rows[:, 0], rows[:, 1], s=16, label=str(label), **dots)
        ax.set(xlabel=self.names[0], xlim=extent[:2], ylim=extent[2:], aspect="auto")
        ax.tick_params(color=GREY, labelcolor=GREY, labelsize="small")


def _past_and_future(t: np.ndarray) -> np.ndarray:
    """Times that the table has, where it has any on that side of training's end."""
    past = t[t <= 1] if t.min() <= 1 else np.array([0, 0.5, 1])
    future = t[t > 1] if t.max() > 1 else np.array([1.1, 1.25])
    return np.r_[
        np.unique(np.quantile(past, [0, 0.5, 1], method="lower")),
        np.unique(np.quantile(future, [0.4, 1], method="lower")),
    ]


def _near(t: np.ndarray, now: float) -> np.ndarray:
    """The rows nearest to a time, within a twentieth of the training span."""
    distance = abs(t - now)
    ties = np.random.default_rng(0).random(len(t))
    nearest = np.lexsort([ties, distance])[:_POINTS]
    return nearest[distance[nearest] <= 0.05]
