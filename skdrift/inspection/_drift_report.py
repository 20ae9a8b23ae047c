"""From a raw table to its report."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import is_classifier

from .._table import Reading, TableReader, check_targets
from .._table.frame import Table
from .._table.targets import read_labels, read_quantities
from ._changes import MIN_ROWS, MIN_TIMES, Timeline, n_bins
from ._columns import UNJUDGED, Column, Finding, columns_of, examine, tamed
from ._cost import Cost
from ._model import Inputs, QuickModel
from ._reference import compare
from ._relation import examine_relation
from ._report import DriftReport

MAX_CLASSES = 10  # More distinct whole numbers than this are a quantity.
MAX_OUTPUTS = 4  # Classes or targets that the quick model learns.
MIN_LABELS = 100


def drift_report(
    X: Any,
    y: Any = None,
    *,
    time_column: str | int | None = None,
    reference: Any = None,
    model: Any = None,
    random_state: Any = None,
) -> DriftReport:
    """Say what drifted in a table, since when, and what it costs a model.

    Seasons, and the wandering of an autocorrelated column, do not count as drift.

    Parameters
    ----------
    X : DataFrame or array
        The raw table, with its time column. Rows may be in any order.
    y : array-like or None, default=None
        The target. With it, the report also says whether its dependence on ``X`` moved,
        and how often to retrain. Text, booleans and up to ten distinct whole numbers
        are classes, unless ``model`` is a regressor.
    time_column : str, int or None, default=None
        Name or position of the time column. ``None`` means the frame's only datetime
        column, or its ``DatetimeIndex``.
    reference : DataFrame, array or None, default=None
        Earlier rows, such as the training table, to compare ``X`` with. A column of
        ``X`` that is missing or unreadable is then a finding, not an error.
    model : estimator or None, default=None
        The model whose ageing is measured. It must read ``X`` as it is, and clones of
        it are fitted up to seven times. ``None`` means a quick one.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the sample of a long table's rows, and the bootstrap.

    Returns
    -------
    DriftReport

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 2)))
    >>> X.columns, X["day"] = ["price", "weight"], np.arange(900)
    >>> X.loc[603:, "price"] += 2
    >>> drift_report(X, time_column="day").columns[["drifted", "kind", "since"]]
            drifted  kind  since
    column...
    price      True  step  603.0
    weight    False          NaN
    """
    if model is not None and y is None:
        raise ValueError("model needs y, to measure its error. Pass y, or drop model.")
    if reference is not None and y is not None:
        raise ValueError(
            "reference compares rows without labels. Drop y, or join the two tables "
            "and their targets, and pass those as X and y."
        )
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    random = np.random.default_rng(random_state)
    if reference is not None:
        return _against(reference, X, time_column, random)

    reader = TableReader(time_column).fit(X)
    axis, reading = reader.time_, reader.read(X)
    columns, t = columns_of(reader, Table(X), reading), reading.t
    targets = [] if y is None else _targets(y, model, len(t))
    if (timeline := _timeline(reader, reading, slice(None))) is None:
        findings = [Finding(column.name, UNJUDGED) for column in columns]
        return DriftReport(axis, len(t), findings)
    findings = [examine(column, timeline) for column in columns]
    report = DriftReport(axis, len(t), findings, timeline.t)
    if not targets:
        return report

    report = replace(report, _targets=[examine(target, timeline) for target in targets])
    inputs = Inputs.of(columns, t, reading.local, random)
    rows, sample = inputs.rows, _timeline(reader, reading, inputs.rows)
    outputs = np.column_stack([_outputs(target) for target in targets])
    outputs = outputs[rows, :MAX_OUTPUTS]
    varied = outputs[:, np.ptp(outputs, axis=0) > 0]
    if sample is None or len(rows) < MIN_LABELS or not varied.size:
        return report
    scores = stats.zscore(np.apply_along_axis(tamed, 0, varied, np.ones(len(rows))))
    relation = examine_relation(inputs, scores, sample)
    of_classes = targets[0].categories is not None
    if model is not None:
        labels = read_labels(y) if of_classes else read_quantities(y)
        cost = Cost.measure(model, X, labels, t, time_column, of_classes)
    else:
        x = np.c_[inputs.x, t[rows]]
        cost = Cost.measure(QuickModel(), x, outputs, t[rows], -1, of_classes)
    advice = cost.advice(axis, random) if cost else ""
    return replace(report, _relation=relation, _cost=cost, advice=advice)


def _against(
    reference: Any, X: Any, time_column: Any, random: np.random.Generator
) -> DriftReport:
    reader = TableReader(time_column).fit(reference)
    table, old = Table(X), reader.read(reference)
    columns = columns_of(reader, Table(reference), old)
    findings, timeline, start = compare(reader, old, columns, table, random)
    findings = [replace(f, since=start) if f.drifted else f for f in findings]
    t = None if timeline is None else timeline.t
    return DriftReport(reader.time_, table.n_rows, findings, t, len(old.t))


def _timeline(reader: TableReader, reading: Reading, rows: Any) -> Timeline | None:
    t = reading.t[rows]
    index = reader.time_.periods(t, n_bins(len(t)))
    if len(t) < MIN_ROWS or index.max() + 1 < MIN_TIMES:
        return None
    return Timeline(t, None if reading.local is None else reading.local[rows], index)


def _targets(y: Any, model: Any, n_rows: int) -> list[Column]:
    """The target as columns: one of classes, or one for each quantity."""
    if _holds_classes(y, model):
        labels = pd.Series(read_labels(y))
        classes = labels.value_counts().index
        codes = classes.get_indexer(labels)
        targets = [Column("target", codes, list(map(str, classes)))]
    else:
        values = read_quantities(y)
        values = values.reshape(len(values), -1).T
        names = (
            [f"target {k}" for k in range(len(values))]
            if values[1:].size
            else ["target"]
        )
        targets = list(map(Column, names, values))
    check_targets(targets[0].values, n_rows)
    return targets


def _holds_classes(y: Any, model: Any) -> bool:
    if model is not None:
        return is_classifier(model)
    values = pd.DataFrame(np.asarray(y)).dropna()
    if values.shape[1] > 1:
        return False
    try:
        numbers = read_quantities(pd.unique(values[0]))
    except ValueError:
        return values[0].dtype.kind != "f"
    return len(numbers) <= MAX_CLASSES and not (numbers % 1).any()


def _outputs(target: Column) -> np.ndarray:
    """A quantity, or indicators of the commonest classes. Of two, the rarer will do."""
    if target.categories is None:
        return target.values
    n = len(target.categories)
    codes = np.arange(int(n == 2), min(n, MAX_OUTPUTS))
    return 1.0 * (target.values[:, None] == codes)
