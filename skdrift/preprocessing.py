"""skdrift's reading of time, of numbers and of history, for other estimators."""

from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._base import ADAPTING, Estimator, atomic
from ._checks import check_option, draw_seed
from ._history import MAX_OUTPUTS, USUAL, History, Keys, Recalled, find_entities
from ._table import (
    TableReader,
    TimeAxis,
    check_table,
    check_targets,
    check_weights,
    read_numbers,
)
from ._table.frame import Table
from ._table.targets import read_labels, read_quantities

__all__ = ["HistoryEncoder", "TimeEncoder", "read_numbers"]


class TimeEncoder(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Replace a table's time column with a number, as skdrift's estimators do.

    The number is 0 at the first training time and 1 at the last. The other columns
    pass through, and a data frame stays one. Time in the index becomes a last column.

    Parameters
    ----------
    time_column : str, int or None, default=None
        The time column's name or position. None means the table's only datetime
        column, or its ``DatetimeIndex``.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> import pandas as pd
    >>> past = pd.DataFrame({"day": ["1/3/2024", "21/3/2024"], "price": [4, 5]})
    >>> future = pd.DataFrame({"day": ["31 March 2024"], "price": [6]})
    >>> TimeEncoder("day").fit(past).transform(future)
       day  price
    0  1.5      6
    """

    def __init__(self, time_column: str | int | None = None) -> None:
        self.time_column = time_column

    @atomic
    def fit(self, X: Any, y: Any = None) -> "TimeEncoder":
        """Learn how time is written in X, and its range. ``y`` is ignored."""
        self.time_ = TimeAxis.fit(check_table(self, X, reset=True), self.time_column)
        return self

    def transform(self, X: Any) -> Any:
        """Return a copy of X with time as float64."""
        check_is_fitted(self)
        X = check_table(self, X, reset=False)
        X = Table.of(X, self.time_.labels).native
        t, position = self.time_.read(X), self.time_.position
        if isinstance(X, np.ndarray):
            X = X.astype(float if X.dtype.kind in "biuf" else object)
            X[:, position] = t
            return X
        if position is None:
            return X.assign(**{self.get_feature_names_out()[-1]: t})
        frame = nw.from_native(X, eager_only=True)
        time = nw.new_series(frame.columns[position], t, backend=frame.implementation)
        return frame.with_columns(time).to_native()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The input's names, and then that of the index if it holds time."""
        names = super().get_feature_names_out(input_features)
        if self.time_.position is None:
            name = self.time_.name or "time"
            while name in names:
                name += "_"
            return np.append(names, name)
        return names

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags


class HistoryEncoder(TransformerMixin, Estimator):
    """Add columns that say what each row's series has done lately.

    They are the features that the GI estimators take from earlier labels: decayed means
    of the raw target, for the series and for its hour, weekday and week or month of the
    year. A row only ever sees labels from before its own time.

    ``fit_transform`` shows each training row the means as they stood a random gap
    earlier, and adds that gap. So one model serves every horizon, and
    ``fit(X, y).transform(X)`` is not the same. The other columns pass through.

    Parameters
    ----------
    time_column : str, int or None, default=None
        As in :class:`TimeEncoder`.
    entity_columns : "auto" or list, default="auto"
        The names or positions of the columns that name a series. With none, the whole
        table is one.
    target_type : {"auto", "numbers", "classes"}, default="auto"
        "auto" takes text for classes. Up to 16 of them get columns, commonest first.
    random_state : int, RandomState or None, default=0
        Seeds the gaps.

    Attributes
    ----------
    entity_columns_ : list
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X has column names.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"week": [1, 1, 2, 2], "shop": [7, 8, 7, 8]})
    >>> encoder = HistoryEncoder("week").fit(X, [10, 500, 20, 700])
    >>> later = encoder.transform(pd.DataFrame({"week": [3, 3], "shop": [7, 8]}))
    >>> encoder.entity_columns_, later["history_all"].round().tolist()
    (['shop'], [15.0, 600.0])
    """

    def __init__(
        self,
        time_column: str | int | None = None,
        entity_columns: Any = "auto",
        *,
        target_type: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.time_column = time_column
        self.entity_columns = entity_columns
        self.target_type = target_type
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the series, and remember their labels."""
        self.fit_transform(X, y, sample_weight)
        return self

    @atomic
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and give each training row its history from a random gap earlier."""
        check_option(self.target_type, "target_type", ["auto", "numbers", "classes"])
        X = check_table(self, X, reset=True)
        self.classes_ = _classes(y, self.target_type)
        values, weight = self._labels(X, y, sample_weight)
        table, reader = Table(X), TableReader(self.time_column).fit(X)
        reading, self.time_ = reader.read(table), reader.time_
        entities = find_entities(self.entity_columns, table, reader, reading, values)
        self.entity_columns_ = [
            table.label(j) if isinstance(j, int) else j for j in entities
        ]
        self.mean_weight_ = float(weight[weight > 0].mean())
        empty = History.empty(table, self.time_, reading.t, entities, values.shape[1])
        keys = empty.keys(table, reading.t, reading.local)
        history = empty.learn(keys, values, weight / self.mean_weight_)
        self.history_ = history.pruned()
        cutoff = history.random_cutoffs(keys, draw_seed(self.random_state))
        return self._joined(X, history.recall(keys, cutoff))

    def transform(self, X: Any) -> Any:
        """Return a copy of X with the history's columns, which are NaN without one."""
        check_is_fitted(self)
        X = check_table(self, X, reset=False)
        keys = self._keys(X)
        return self._joined(X, self.history_.recall(keys, keys.t))

    def adapt(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Remember newly labelled rows, of old series and of new ones."""
        check_is_fitted(self)
        X = check_table(self, X, reset=False)
        keys, (values, weight) = self._keys(X), self._labels(X, y, sample_weight)
        with ADAPTING:
            self.time_.check_new(keys.t, self.history_.series.places.imag.max())
            history = self.history_.learn(keys, values, weight / self.mean_weight_)
            self.history_ = history.pruned()
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The input's names, and then the history's."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.append(names, np.array(self._names(), object))

    def _keys(self, X: Any) -> Keys:
        table = Table.of(X, self.time_.labels)
        return self.history_.keys(table, *self.time_.read_local(table))

    def _labels(self, X: Any, y: Any, weight: Any) -> tuple[np.ndarray, np.ndarray]:
        if self.classes_ is None:
            values = read_quantities(y)
        else:
            values = read_labels(y).astype(object)[:, None] == self.classes_.astype(
                object
            )
        check_targets(values, X.shape[0])
        values = values.reshape(len(values), -1).astype(float)
        if "history_" in vars(self) and values.shape[1] != self.history_.n_values:
            raise ValueError(
                f"y has {values.shape[1]} column(s), but had "
                f"{self.history_.n_values} at fit."
            )
        return values, check_weights(weight, len(values))

    def _names(self) -> list[str]:
        k = self.history_.n_values
        outputs = range(k) if self.classes_ is None else self.classes_
        ends = [f"_{output}" for output in outputs] if k > 1 else [""]
        means = [name + end for name in self.history_.names for end in ends]
        return [f"history_{name}" for name in (*means, "count", "gap")]

    def _joined(self, X: Any, seen: Recalled) -> Any:
        """X with the means, their count, and the gap in the series' usual steps."""
        with np.errstate(invalid="ignore"):
            seasons = seen.seasons[..., 1:] / seen.seasons[..., :1]
        means = np.concatenate([seen.means, seen.means[:, [USUAL]] + seasons], axis=1)
        added = np.c_[
            means.reshape(len(means), -1), seen.n_labels, seen.gap / self.history_.step
        ]
        added[seen.n_labels == 0] = np.r_[
            np.full(added.shape[1] - 2, np.nan), 0, np.nan
        ]
        if isinstance(X, np.ndarray):
            return np.hstack(
                [X.astype(float if X.dtype.kind in "biuf" else object), added]
            )
        if taken := set(self._names()) & set(X.columns):
            raise ValueError(f"X already has a column named {min(taken)!r}. Rename it.")
        columns = dict(zip(self._names(), added.T, strict=True))
        if isinstance(X, pd.DataFrame):
            return pd.concat([X, pd.DataFrame(columns, X.index)], axis=1)
        frame = nw.from_native(X, eager_only=True)
        extra = nw.from_dict(columns, backend=frame.implementation)
        return nw.concat([frame, extra], how="horizontal").to_native()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.target_tags.required = True
        return tags


def _classes(y: Any, target_type: str) -> np.ndarray | None:
    """The classes that get columns, or None for numbers. Of two, only the second."""
    if target_type == "numbers" or y is None:
        return None
    if target_type == "auto":
        try:
            read_quantities(y)
            return None
        except ValueError:
            if np.asarray(y).dtype.kind in "biuf":
                raise
    classes, counts = np.unique(read_labels(y), return_counts=True)
    commonest = np.sort(np.argsort(-counts, kind="stable")[:MAX_OUTPUTS])
    return classes[-1:] if len(classes) == 2 else classes[commonest]
