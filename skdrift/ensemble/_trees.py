"""BoostedTreesRegressor and BoostedTreesClassifier: the default stack's trees."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_scalar

from .._base import atomic
from .._checks import draw_seed
from .._gi import GIRegressor
from .._gi.encoder import Encoder
from .._gi.fit import Workings, encode, prepare
from .._gi.model import Labelled
from .._gi.prepare import sample
from .._gi.settings import Settings
from .._neural import Classification, Data, Regression, TableEstimator, fitted
from .._table import Reading, check_table
from .._training import on_cpu
from ._boosting import FINAL, FORWARD, MAX_NOISE_ROWS, Inputs, Model, TreeEnsemble


class BoostedTrees(TableEstimator):
    """What the regressor and the classifier share."""

    entity_columns_ = fitted("encoder.entity_columns")

    _fit_target: Any

    def __init__(
        self,
        *,
        time_column: str | int | None = None,
        with_time: bool = True,
        entity_columns: Any = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.time_column = time_column
        self.with_time = with_time
        self.entity_columns = entity_columns
        self.random_state = random_state

    @atomic
    @on_cpu()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a table with a time column. Rows of weight 0 are ignored."""
        check_scalar(self.with_time, "with_time", (bool, np.bool_))
        X, y, weight = self._read(X, y, sample_weight, reset=True)
        data = Data.of(X, y, weight, self._fit_target(y, weight))
        network = GIRegressor(
            time_column=self.time_column, entity_columns=self.entity_columns
        )
        settings = Settings.of(network)
        seed = draw_seed(self.random_state)
        table, level = prepare(settings, data, seed)
        encoder, labelled, _ = encode(table, len(table.order), level, seed)
        reading = encoder.table.reader_.read(data.X)
        whole = encoder, labelled, reading, table.order
        self.state_ = _fit_model(data, *whole, self.with_time, seed)
        return self

    def adapt(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Update each series' history and the level. The trees stay as they are."""
        return self._adapt(X, y, sample_weight)


class BoostedTreesRegressor(Regression, BoostedTrees):
    """scikit-learn's boosted trees, given the calendar and each series' history.

    They read tables and find series as :class:`~skdrift.GIRegressor` does.

    Parameters
    ----------
    time_column : str, int or None, default=None
        The name or position of the time column. None means the frame's only datetime
        column, or its ``DatetimeIndex``.
    with_time : bool, default=True
        Whether time is a feature. If not, a regressor learns each target relative to
        the table's level and its series' usual value, and so follows a trend.
    entity_columns : "auto" or list, default="auto"
        The names or positions of the columns that name a series.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    entity_columns_ : list
        The columns whose series have a history.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X has column names.
    """

    __module__ = "skdrift.ensemble"

    loss = "squared_error"


class BoostedTreesClassifier(Classification, BoostedTrees):
    """The same as :class:`BoostedTreesRegressor`, for classes.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of ``predict_proba``.
    """

    __module__ = "skdrift.ensemble"

    class_weight = None


def fit_from(workings: Workings, trees: BoostedTrees) -> tuple[Any, np.ndarray | None]:
    """Trees fitted from the workings of a default GI fit, and their holdout outputs."""
    data, order, trees = workings.data, workings.table.order, clone(trees)
    check_table(trees, data.X, reset=True)
    (encoder, labelled), seed = workings.older, draw_seed(trees.random_state)
    reading = encoder.table.reader_.read(data.X)
    trees.state_ = _fit_model(
        data, *workings.whole, reading, order, trees.with_time, seed
    )
    if workings.n_older == len(order):
        return trees, None
    inputs, older = Inputs(reading, labelled.rows), order[: workings.n_older]
    forward = TreeEnsemble.fit(
        encoder, inputs, labelled, older, trees.with_time, FORWARD, seed
    )
    return trees, forward.outputs(inputs.where(workings.holdout))


def _fit_model(
    data: Data,
    encoder: Encoder,
    labelled: Labelled,
    reading: Reading,
    order: np.ndarray,
    with_time: bool,
    seed: int,
) -> Model:
    inputs = Inputs(reading, labelled.rows)
    some = order[sample(len(order), MAX_NOISE_ROWS)]
    trees = TreeEnsemble.fit(encoder, inputs, labelled, order, with_time, FINAL, seed)
    return Model.of(data, encoder, trees, inputs.where(some), labelled.y[some])
