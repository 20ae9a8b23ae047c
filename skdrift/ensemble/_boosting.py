"""Boosted trees on a table's columns, its calendar and its series' history.

    link(E y) = offset + scale · trees(x) + size · correction

Trees that see time learn the target itself, so they hold the last level that they saw.
Those that do not take the offset and scale of a GI model's encoder: the common level,
which may have a trend, and the series' usual value. The correction is the level and
gain that the filters have learnt since the fit.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from .._gi.encoder import Encoded, Encoder
from .._gi.model import Labelled
from .._gi.prepare import sample
from .._neural import Data
from .._online.filters import FilterBank
from .._online.kalman import Observations
from .._table import Reading
from .._table.calendar import DAY, WEEK, YEAR, field

N_BINS = 127
MAX_CATEGORIES = 253  # Rarer ones share a code, and unseen ones have another.
SMALL_TABLE = 3000  # Rows, under which the trees are small too,
FEW_EVENTS = 500  # as they are with so few rows outside the commonest class.
TOTAL_RATE, TOTAL_CLASS_RATE = 10.0, 7.0  # The learning rate times the rounds.
MAX_RATE = 0.25
MIN_ROUNDS = 15
WIDE_TABLE = 24  # Features, over which there are fewer rounds.
MAX_NOISE_ROWS = 2048
MAX_LOGIT = 20.0


class Budget(NamedTuple):
    """The size of a fit, for a narrow table with one output."""

    rounds: int
    rows: int
    cells: int


FINAL = Budget(130, 150_000, 3_000_000)
FORWARD = Budget(50, 10_000, 300_000)


class Inputs(NamedTuple):
    """Some rows as they were read, and as a GI model's encoder has them."""

    reading: Reading
    rows: Encoded

    def where(self, which: np.ndarray) -> "Inputs":
        reading = Reading._make(p if p is None else p[which] for p in self.reading)
        return Inputs(reading, Encoded(*(part[which] for part in self.rows)))


@dataclass(frozen=True)
class TreeEnsemble:
    """One booster for the classes, or one for each target."""

    with_time: bool
    has_classes: bool
    n_outputs: int
    encoded: np.ndarray  # The columns to take from the encoder's x.
    edges: tuple[np.ndarray, ...]  # Of each numeric feature's bins.
    boosters: tuple[Any, ...]
    max_categories: int = MAX_CATEGORIES

    @classmethod
    def fit(
        cls,
        encoder: Encoder,
        inputs: Inputs,
        labelled: Labelled,
        known: np.ndarray,
        with_time: bool,
        budget: Budget,
        seed: int,
    ) -> "TreeEnsemble":
        """To the rows at the positions ``known``, which are in time order."""
        has_classes, k = encoder.likelihood.link == "logit", labelled.y.shape[1]
        trees = cls(with_time, has_classes, k, _useful_columns(encoder), (), ())
        width = (
            len(trees._numbers(inputs.where(known[:1]))) + inputs.reading.codes.shape[1]
        )
        size = min(budget.rows, max(budget.cells // width, SMALL_TABLE))
        some = known[sample(len(known), size)]
        inputs, y, weight = inputs.where(some), labelled.y[some], labelled.weight[some]
        trees = replace(trees, edges=tuple(map(_edges, trees._numbers(inputs))))
        x, (offset, scale) = trees._matrix(inputs), trees._base(inputs.rows)

        rounds = max(
            int(budget.rounds / max(k / 2, 1) / max(width / WIDE_TABLE, 1) ** 0.75),
            MIN_ROUNDS,
        )
        rate = (TOTAL_CLASS_RATE if has_classes else TOTAL_RATE) / rounds
        is_small = len(known) < SMALL_TABLE
        settings = {
            "max_iter": rounds,
            "learning_rate": min(rate, MAX_RATE),
            "max_leaf_nodes": 8 if is_small else 31,
            "min_samples_leaf": 5 if is_small else 20,
            "max_features": 0.35,
            "l2_regularization": 2.0 if is_small else 10.0,
            "categorical_features": np.arange(x.shape[1]) >= len(trees.edges),
            "early_stopping": not (is_small or has_classes),
            "n_iter_no_change": 8,
            "random_state": seed,
        }
        if has_classes:
            codes = y.argmax(1) if k > 1 else y[:, 0].astype(int)
            events = (len(codes) - np.bincount(codes).max() + 1) / FEW_EVENTS
            if events < 1 and not is_small:  # Or they would learn each one by heart.
                rate = min(rate, MAX_RATE) * events**0.5
                settings |= {"max_leaf_nodes": 8, "learning_rate": rate}
            booster = HistGradientBoostingClassifier(**settings)
            return replace(trees, boosters=(booster.fit(x, codes, _uneven(weight)),))
        # Squared error would weigh a row by scale². Go halfway to equal weights.
        pairs = zip(((y - offset) / scale).T, scale.T * weight, strict=True)
        boosters = [
            HistGradientBoostingRegressor(**settings).fit(x, target, _uneven(w))
            for target, w in pairs
        ]
        return replace(trees, boosters=tuple(boosters))

    def outputs(self, inputs: Inputs) -> np.ndarray:
        """The encoded prediction before its link, (n, k)."""
        x = self._matrix(inputs)
        if not self.has_classes:
            offset, scale = self._base(inputs.rows)
            return offset + scale * np.array([b.predict(x) for b in self.boosters]).T
        (booster,), p = self.boosters, np.zeros((len(x), max(self.n_outputs, 2)))
        p[:, booster.classes_] = booster.predict_proba(x)[:, : len(booster.classes_)]
        logits = np.log(p + np.exp(-MAX_LOGIT))
        return logits if self.n_outputs > 1 else np.diff(logits)

    def gain(self, rows: Encoded, u: np.ndarray) -> np.ndarray:
        """What the filters' gain multiplies: how far u is from the usual value."""
        return 0 * u if self.has_classes else (u - rows.offset) / rows.scale

    def _base(self, rows: Encoded) -> tuple[np.ndarray, np.ndarray]:
        if self.with_time:
            return np.zeros_like(rows.offset), np.ones_like(rows.scale)
        return rows.offset, rows.scale

    def _numbers(self, inputs: Inputs) -> list[np.ndarray]:
        (numbers, _, t, local), rows = inputs
        columns = [*numbers.T, *rows.x[:, self.encoded].T]
        if local is not None:
            columns.append((local - local.astype("M8[D]")).astype(float))
            columns += [field(local, name) for name in ("weekday", "day", "date")]
        return [*columns, t if self.with_time else 0 * t]

    def _matrix(self, inputs: Inputs) -> np.ndarray:
        """Numbers go as bins, which scikit-learn is slow to find for weighted rows."""
        binned = [
            np.where(
                np.isnan(values) & (len(edges) > 0), np.nan, edges.searchsorted(values)
            )
            for values, edges in zip(self._numbers(inputs), self.edges, strict=True)
        ]
        codes = inputs.reading.codes.clip(-1, self.max_categories) + 1
        return np.column_stack([*binned, codes])


@dataclass(frozen=True)
class Model:
    """Everything that a prediction reads."""

    target: Any
    encoder: Encoder
    trees: TreeEnsemble
    filters: FilterBank
    mean_weight: float

    @classmethod
    def of(
        cls,
        data: Data,
        encoder: Encoder,
        trees: TreeEnsemble,
        newest: Inputs,
        y: np.ndarray,
    ) -> "Model":
        """The filters take the size of the noise from some of the training rows."""
        seen = _observe(trees, newest, y, np.ones(len(y)))
        filters = FilterBank.of(encoder.likelihood, seen, np.empty(0))
        filters = replace(filters, follows_jumps=not encoder.is_panel)
        return cls(data.target, encoder, trees, filters, float(data.weight.mean()))

    def outputs(self, X: Any) -> np.ndarray:
        rows = self.encoder.encode(self.encoder.read(X))
        u = self.trees.outputs(Inputs(self.encoder.table.reader_.read(X), rows))
        if not self.filters.has_learnt:
            return u
        none = np.zeros((*u.shape, len(self.filters.lags)))
        gain = self.trees.gain(rows, u)
        return u + rows.size * self.filters.correction(rows.t - 1, gain, none)

    def adapted(self, data: Data) -> "Model":
        """The model after new labels. Each is forecast from those before it."""
        columns, weight = self.encoder.read(data.X), data.weight / self.mean_weight
        self.encoder.time_.check_new(columns.t, 1 + self.filters.time)
        encoder = self.encoder.learn(columns, data.y, weight)
        inputs = Inputs(encoder.table.reader_.read(data.X), encoder.encode(columns))
        seen = _observe(self.trees, inputs, data.y, weight)
        filters, *_ = self.filters.learn(seen.where(np.argsort(seen.t, kind="stable")))
        target = self.target.widened(data.y)
        return replace(self, target=target, encoder=encoder.pruned(), filters=filters)


def _observe(
    trees: TreeEnsemble, inputs: Inputs, y: np.ndarray, weight: np.ndarray
) -> Observations:
    """Labelled rows in units of their size."""
    rows, u = inputs.rows, trees.outputs(inputs)
    weight, gain = weight / rows.widening[:, 0] ** 2, trees.gain(rows, u)[..., None]
    return Observations(rows.t - 1, u / rows.size, gain, y / rows.size, weight)


def _useful_columns(encoder: Encoder) -> np.ndarray:
    """Of x: the categories' statistics, seasons that no calendar has, and history."""
    table, columns = encoder.table, list[int]()
    stop = table.n_numeric_ + len(table.gaps_)
    for encoding in table.encodings_:
        start, stop = stop, stop + encoding.width
        columns += range(start + len(encoding.hot), stop)
    after_seasons = stop + len(encoder.seasons.names(encoder.time_))
    # A date's own fields replace the waves of the day, the week and the year.
    lengths = encoder.seasons.lengths * encoder.time_.span
    is_own = ~np.isclose(lengths[:, None], [DAY, WEEK, YEAR]).any(1) | (
        not encoder.time_.is_date
    )
    columns += (stop + np.flatnonzero(np.tile(is_own, 2))).tolist()
    columns += range(after_seasons - len(encoder.seasons.days), len(encoder.names_))
    return np.array(columns, np.intp)


def _edges(values: np.ndarray) -> np.ndarray:
    """Between distinct values if they are few, and else at quantiles."""
    values = np.sort(values[~np.isnan(values)]).astype(float)
    distinct = np.unique(values)
    if len(distinct) == 1:  # Only its gaps can tell rows apart.
        return distinct + np.inf
    if len(distinct) <= N_BINS:
        return distinct[:-1] / 2 + distinct[1:] / 2
    return np.unique(values[np.arange(1, N_BINS) * len(values) // N_BINS])


def _uneven(weight: np.ndarray) -> np.ndarray | None:
    """With mean 1. Boosting is faster without any."""
    return weight / weight.mean() if np.ptp(weight) else None
