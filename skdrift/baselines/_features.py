"""A raw table, in the form that a wrapped estimator learns best from.

The table's columns keep their positions, so that a setting such as ``monotonic_cst``
lands on the right one. Hidden time leaves no gap. Where a column needs several inputs,
the first takes its position and the others follow the table's last column.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from .._compose import FORWARDERS, members
from .._table import Reading, TableEncoder, TableReader, TimeAxis, take_rows

_RESERVED = re.compile(r'[\[\]{}<",:\n\r]')  # LightGBM or XGBoost refuses such names.


class Features:
    """How a wrapper turns a table into its estimator's input."""

    def transform(self, X: Any) -> Any:
        raise NotImplementedError

    def take(self, x: Any, rows: np.ndarray) -> Any:
        """The features of ``rows``, to train on."""
        return take_rows(x, rows)


@dataclass(frozen=True)
class RawFeatures(Features):
    """The table as it came, for an estimator that reads one itself."""

    time_axis: TimeAxis

    def transform(self, X: Any) -> Any:
        return X


@dataclass(frozen=True, eq=False)
class DenseFeatures(Features):
    """A finite, scaled matrix, which any estimator takes. Unused columns are zero."""

    encoder: TableEncoder
    positions: np.ndarray  # Where each of the encoder's columns goes.
    time_position: int | None
    width: int

    @classmethod
    def fit_transform(
        cls, X: Any, targets: np.ndarray, time_column: Any, time: str
    ) -> tuple["DenseFeatures", np.ndarray, np.ndarray]:
        """Return the features, and the training rows' matrix and times.

        ``time`` is "shown", "hidden", or "constant" for a last column of zeros.
        """
        encoder = TableEncoder(time_column, random_state=0)
        x, t = encoder.fit_transform(X, targets)
        reader = encoder.reader_
        numeric = [j for j, _ in reader.numeric_]
        sources = numeric + [numeric[k] for k in encoder.gaps_]
        for (j, _), encoding in zip(
            reader.categories_, encoder.encodings_, strict=True
        ):
            sources += [j] * encoding.width
        positions, time_position, width = _layout(reader, sources, time == "shown")
        width = max(width + (time == "constant"), 1)
        features = cls(encoder, positions, time_position, width)
        return features, features._matrix(x, t), t

    @property
    def time_axis(self) -> TimeAxis:
        return self.encoder.time_

    def transform(self, X: Any) -> np.ndarray:
        return self._matrix(*self.encoder.transform(X))

    def _matrix(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        matrix = np.zeros((len(t), self.width))
        matrix[:, self.positions] = x
        if self.time_position is not None:  # Mean 0 and variance 1, if it is uniform.
            matrix[:, self.time_position] = (t - 0.5) * np.sqrt(12)
        return matrix


@dataclass(frozen=True, eq=False)
class TreeFeatures(Features):
    """A frame of unscaled numbers, gaps and categories, for boosted trees."""

    reader: TableReader
    # Each column's name, and its index in [*numbers, *categories, time, zeros].
    columns: tuple[tuple[str, int], ...]
    n_categories: tuple[int, ...]

    @classmethod
    def fit_transform(
        cls, X: Any, time_column: Any, with_time: bool, boosters: list[Any]
    ) -> tuple["TreeFeatures", pd.DataFrame, np.ndarray]:
        """Return the features, and the training rows' frame and times."""
        reader = TableReader(time_column)
        reading = reader.fit_transform(X)
        sources = [j for j, _ in [*reader.numeric_, *reader.categories_]]
        positions, time_position, _ = _layout(reader, sources, with_time)
        places = np.r_[positions, time_position] if with_time else positions
        order = np.argsort(places).tolist() or [
            1
        ]  # No features at all: a column of zeros.

        numeric, time = reader.numeric_names_, reader.time_.name or "(time)"
        categories = [
            name + " as a category" * (name in numeric)
            for name in reader.category_names_
        ]
        labels = [*numeric, *categories, time, time]
        # Only scikit-learn's boosters take any name, and limit the categories.
        limits = [booster.max_bins for booster in boosters if _is_histogram(booster)]
        names = _unique([labels[i] for i in order], plain=len(limits) < len(boosters))
        n_categories = tuple(min([n, *limits]) for n in reader.n_categories_)
        features = cls(reader, tuple(zip(names, order, strict=True)), n_categories)
        return features, features._frame(reading), reading.t

    @property
    def time_axis(self) -> TimeAxis:
        return self.reader.time_

    def transform(self, X: Any) -> pd.DataFrame:
        return self._frame(self.reader.transform(X))

    def take(self, x: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
        x = x.iloc[rows]
        empty = x.select_dtypes(float).isna().all()  # Boosting cannot bin only gaps.
        return x.fillna(dict.fromkeys(empty.index[empty], 0.0))

    def _frame(self, reading: Reading) -> pd.DataFrame:
        # Codes run from the most frequent category, so the rarest share the last.
        categories = [
            pd.Categorical.from_codes(codes.clip(max=n - 1), range(n))
            for codes, n in zip(reading.codes.T, self.n_categories, strict=True)
        ]
        values = [*reading.numbers.T, *categories, reading.t, np.zeros_like(reading.t)]
        return pd.DataFrame({name: values[i] for name, i in self.columns}, copy=False)


def find_boosters(estimator: Any) -> list[Any]:
    """The estimators that would get X, if each of them reads gaps and categories.

    No tag stands for pandas categories, but whatever reads them has a setting for them.
    """
    if isinstance(estimator, FORWARDERS):
        found = [find_boosters(member) for member in members(estimator)]
        return sum(found, []) if all(found) and not _tunes_bins(estimator) else []
    reads_categories = (
        _is_histogram(estimator)
        or has_fit_parameter(estimator, "categorical_feature")  # LightGBM
        or vars(estimator).get("enable_categorical")  # XGBoost
    )
    reads_both = reads_categories and get_tags(estimator).input_tags.allow_nan
    return [estimator] if reads_both else []


def _tunes_bins(search: Any) -> bool:
    """A candidate's ``max_bins`` might be below a column's number of categories."""
    grids = getattr(search, "param_grid", getattr(search, "param_distributions", []))
    grids = grids if isinstance(grids, list | tuple) else [grids]
    return any(name.endswith("max_bins") for grid in grids for name in grid)


def _is_histogram(estimator: Any) -> bool:
    return {"categorical_features", "max_bins"} <= vars(estimator).keys()


def _layout(
    reader: TableReader, sources: list[int], with_time: bool
) -> tuple[np.ndarray, int | None, int]:
    """Place inputs that come from the table's columns at positions ``sources``.

    Returns each input's position, that of time if it is shown, and the width.
    """
    n, time = reader.n_columns_, reader.time_.position
    if time is None:  # Time in the index counts as a last column.
        n, time = n + 1, n
    positions = np.array(sources, dtype=np.intp)
    is_extra = pd.Index(sources).duplicated()
    positions[is_extra] = n + np.arange(is_extra.sum())
    width = n + int(is_extra.sum())
    if with_time:
        return positions, time, width
    return positions - (positions > time), None, width - 1


def _unique(names: list[str], *, plain: bool) -> list[str]:
    """Distinct names; if ``plain``, also to LightGBM, which reads a space as "_"."""
    found: dict[str, str] = {}
    for name in names:
        name = _RESERVED.sub("_", name) or "_" if plain else name
        while (key := name.replace(" ", "_") if plain else name) in found:
            name += "_"
        found[key] = name
    return list(found.values())
