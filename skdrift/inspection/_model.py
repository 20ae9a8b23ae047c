"""A quick model for the report's own use, and the matrices that it learns from."""

from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import HistGradientBoostingRegressor

from .._online.structural import Average, Bins, Means
from .._table.calendar import YEAR, field
from ._columns import MAX_CATEGORIES, MIN_COUNT, Column, winsorised

MAX_ROWS, MIN_ROWS, MAX_CELLS = 20_000, 4_000, 600_000  # For the sample of rows.
MAX_CLOCK_CORRELATION = 0.999
MIN_YEARS = 1.5
HALF_LIFE = 0.25  # Of a row's weight, in training spans.
MEMORY = 0.7  # The weight that each update leaves to the earlier ones.


class Inputs(NamedTuple):
    """Standardised features of a sample of the rows."""

    rows: np.ndarray
    x: np.ndarray
    owners: list  # The table's column behind each of x's. None is the calendar.
    year: np.ndarray  # Its sine and cosine, if the table shows them repeat.

    @classmethod
    def of(
        cls,
        columns: list[Column],
        t: np.ndarray,
        local: np.ndarray | None,
        random: np.random.Generator,
    ) -> "Inputs":
        width = sum(min(len(c.categories or ()), MAX_CATEGORIES) or 1 for c in columns)
        n = np.clip(MAX_CELLS // max(width, 1), MIN_ROWS, MAX_ROWS)
        rows = np.arange(len(t)) if len(t) <= n else random.choice(len(t), n, False)
        pairs: list = [
            (c.name, v) for c in columns for v in _features(c, rows, t[rows])
        ]
        year = np.empty((len(rows), 0))
        if local is not None:
            years = local[rows].view(np.int64) / 1e6 / YEAR
            if np.ptp(years) > MIN_YEARS:
                year = np.c_[np.sin(2 * np.pi * years), np.cos(2 * np.pi * years)]
            pairs += [(None, field(local[rows], name)) for name in ("hour", "weekday")]
        pairs = [
            (name, (v - v.mean()) / v.std()) for name, v in pairs if np.ptp(v * 1.0)
        ]
        owners, features = zip(*pairs or [(None, np.zeros(len(rows)))], strict=True)
        return cls(rows, np.column_stack(features), list(owners), year)


def _features(column: Column, rows: np.ndarray, t: np.ndarray) -> list[np.ndarray]:
    values, missing = column.values[rows], column.missing[rows]
    if column.categories is not None:
        codes = range(min(len(column.categories), MAX_CATEGORIES))
        indicators = [missing, *(values == code for code in codes)]
        return [rows for rows in indicators if rows.sum() >= MIN_COUNT]
    if missing.all():
        return []
    values = winsorised(values)
    values /= np.nanmax(abs(values)) or 1
    values = np.where(missing, np.nanmean(values), values)
    # A row number or a second date is a clock, and would explain any change away.
    if np.ptp(values) and abs(np.corrcoef(values, t)[0, 1]) > MAX_CLOCK_CORRELATION:
        return []
    return [values, missing]


class Regression:
    """Ridge regression, then boosted trees on its residuals, for each column of y."""

    def __init__(
        self,
        x: np.ndarray,
        y: np.ndarray,
        n_trees: int,
        weights: np.ndarray | None = None,
    ) -> None:
        self.centre = np.average(y, 0, weights)
        z = _with_constant(x)
        weighted = z.T if weights is None else z.T * weights
        self.coef = _ridge(weighted @ z, weighted @ (y - self.centre), 10)
        self.trees = [
            HistGradientBoostingRegressor(
                max_iter=n_trees,
                learning_rate=0.25,
                max_leaf_nodes=int(np.clip(len(x) // 150, 3, 16)),
                early_stopping=False,
                random_state=0,
            ).fit(_rounded(x), residual, weights)
            for residual in (y - self.centre - z @ self.coef).T
        ]

    def predict(self, x: np.ndarray) -> np.ndarray:
        trees = np.column_stack([tree.predict(_rounded(x)) for tree in self.trees])
        return self.centre + _with_constant(x) @ self.coef + trees


class QuickModel(RegressorMixin, BaseEstimator):
    """A regression on mostly recent rows, plus the latest level of its residuals.

    The last column of X is the time. ``adapt`` fits a linear correction to the latest
    residuals, by least squares with forgetting.
    """

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        x, y = X[:, :-1], y.reshape(len(X), -1)
        t = (X[:, -1] - X[:, -1].min()) / np.ptp(X[:, -1])
        self.bounds_ = (0, 1) if np.isin(y, (0, 1)).all() else (-np.inf, np.inf)
        self.regression_ = Regression(x, y, 30, 0.5 ** ((1 - t) / HALF_LIFE))
        residuals, bins = y - self.regression_.predict(x), Bins.of(t, None)
        self.level_ = np.array([_level(bins, residual) for residual in residuals.T])
        self.gram_ = np.zeros((X.shape[1], X.shape[1]))
        self.moments_ = self.correction_ = np.zeros((X.shape[1], y.shape[1]))
        return self

    def adapt(self, X: np.ndarray, y: np.ndarray) -> Self:
        x, z = X[:, :-1], _with_constant(X[:, :-1])
        residuals = y.reshape(len(X), -1) - self.regression_.predict(x) - self.level_
        self.gram_ = MEMORY * self.gram_ + z.T @ z
        self.moments_ = MEMORY * self.moments_ + z.T @ residuals
        self.correction_ = _ridge(self.gram_, self.moments_, 20 * z.shape[1])
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        x = X[:, :-1]
        y = self.regression_.predict(x) + self.level_
        y = (y + _with_constant(x) @ self.correction_).clip(*self.bounds_)
        return y[:, 0] if y.shape[1] == 1 else y


def _level(bins: Bins, residual: np.ndarray) -> float:
    """Where the structural model puts the residuals, once a passing shock is over."""
    if not residual.std() > 0:
        return 0.0
    counts = np.bincount(bins.index)
    means = np.bincount(bins.index, residual) / counts
    noise, columns = residual.var() / counts, np.empty((len(counts), 0))
    model = Average.fit(Means(bins, means, noise, columns), trends=False)
    return float(model.predict(np.array([1.1]))[0][0])


def _rounded(x: np.ndarray) -> np.ndarray:
    """Few distinct values spare the trees their slow search for weighted quantiles."""
    return np.rint(12 * np.arcsinh(x))


def _with_constant(x: np.ndarray) -> np.ndarray:
    """The constant is large, so that its weight is hardly shrunk."""
    return np.c_[x, np.full(len(x), 10.0)]


def _ridge(gram: np.ndarray, moments: np.ndarray, penalty: float) -> np.ndarray:
    return np.linalg.solve(gram + penalty * np.eye(len(gram)), moments)
