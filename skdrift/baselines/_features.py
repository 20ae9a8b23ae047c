"""A raw table, in the form that a wrapped estimator learns best from."""

from typing import Any

import numpy as np
import pandas as pd

from .._table import TableEncoder, TableReader, TimeAxis, take_rows


class Features:
    """The table as it came, for an estimator that reads one itself."""

    time_: TimeAxis

    def __init__(self, time_column: Any, with_time: bool) -> None:
        self.time_column = time_column
        self.with_time = with_time

    def fit_transform(self, X: Any, targets: np.ndarray) -> tuple[Any, np.ndarray]:
        """Return the training rows' features and times."""
        self.time_ = TimeAxis.fit(X, self.time_column)
        return X, self.time_.read(X)

    def transform(self, X: Any) -> Any:
        return X

    def take(self, x: Any, rows: np.ndarray) -> Any:
        """The features of ``rows``, to train on."""
        return take_rows(x, rows)


class DenseFeatures(Features):
    """A finite, scaled matrix, which any estimator takes."""

    def fit_transform(self, X: Any, targets: np.ndarray) -> tuple[Any, np.ndarray]:
        self.encoder_ = TableEncoder(self.time_column, random_state=0)
        x, t = self.encoder_.fit_transform(X, targets)
        self.time_ = self.encoder_.time_
        return self._matrix(x, t), t

    def transform(self, X: Any) -> np.ndarray:
        return self._matrix(*self.encoder_.transform(X))

    def _matrix(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        if self.with_time:
            return np.c_[x, (t - 0.5) * np.sqrt(12)]  # Mean 0, variance 1 if uniform.
        return x.astype(float) if x.size else np.zeros((len(t), 1))


class TimelessFeatures(DenseFeatures):
    """The matrix and then a constant time, which blinds a time-aware estimator."""

    def _matrix(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.c_[x, np.zeros(len(t))]


class TreeFeatures(Features):
    """A frame of unscaled numbers, gaps and categories, for histogram boosting."""

    def __init__(self, time_column: Any, with_time: bool, max_levels: int) -> None:
        super().__init__(time_column, with_time)
        self.max_levels = max_levels

    def fit_transform(self, X: Any, targets: np.ndarray) -> tuple[Any, np.ndarray]:
        self.reader_ = TableReader(self.time_column)
        reading = self.reader_.fit_transform(X)
        self.time_ = self.reader_.time_
        return self._frame(*reading[:3]), reading.t

    def transform(self, X: Any) -> pd.DataFrame:
        return self._frame(*self.reader_.transform(X)[:3])

    def take(self, x: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
        x = x.iloc[rows]
        empty = x.select_dtypes(float).isna().all()  # Boosting cannot bin only gaps.
        return x.fillna(dict.fromkeys(empty.index[empty], 0.0))

    def _frame(
        self, numbers: np.ndarray, codes: np.ndarray, t: np.ndarray
    ) -> pd.DataFrame:
        reader = self.reader_
        columns = dict(zip(reader.numeric_names_, numbers.T, strict=True))
        for k, name in enumerate(reader.category_names_):
            # Codes run from the most frequent level, so the rarest share the last.
            levels = range(min(reader.n_levels_[k], self.max_levels))
            kept = codes[:, k].clip(max=len(levels) - 1)
            name += " as a category" * (name in columns)
            columns[name] = pd.Categorical.from_codes(kept, levels)
        if self.with_time or not columns:
            columns[self.time_.name or "(time)"] = t * self.with_time
        return pd.DataFrame(columns, copy=False)
