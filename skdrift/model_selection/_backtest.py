"""Compare models on the future, in one call."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.metrics import get_scorer
from sklearn.utils import check_consistent_length
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._compose import takes_weights
from .._forward.replay import Fold, replay, wrapping_advice
from .._forward.split import splitter_of
from .._table import TimeAxis, check_weights
from ..baselines import LastDomain, RecencyWeighted, TimeAsFeature, TimeBlind
from ._result import RESERVED_NAMES, BacktestResult, Scoreboard

_MAX_CLASSES = 20  # More distinct whole numbers than this are a quantity.


def backtest(
    models: Mapping[str, Any] | None,
    X: Any,
    y: Any,
    *,
    time_column: str | int | None = None,
    cv: Any = None,
    scoring: Any = None,
    sample_weight: Any = None,
    blocks: int | str | None = None,
    delay: Any = None,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> BacktestResult:
    """Train each model on the past and score it on what follows, fold by fold.

    Parameters
    ----------
    models : dict of estimators, or None
        The models to compare, by name. They are cloned, never changed, and a
        ``FrozenEstimator`` learns nothing. ``None`` compares the default stack
        of :mod:`skdrift.ensemble`, its GI estimator, its trees with the calendar and
        the history, and plain boosted trees in ``TimeBlind``, ``TimeAsFeature``,
        ``LastDomain`` and ``RecencyWeighted``.
    X : DataFrame or array
        The table, with its time column. Rows may be in any order.
    y : array-like
        The target.
    time_column : str, int or None, default=None
        Name or position of the time column. ``None`` means that of ``cv``, or else
        the frame's only datetime column or its ``DatetimeIndex``.
    cv : int, splitter, iterable of (train, test) or None, default=None
        The folds: a number means that many of :class:`ForwardSplit`, and ``None`` five.
        A fold whose training rows are not all earlier than its test rows is refused.
    scoring : str, scorer, list of str, dict or None, default=None
        A scikit-learn scorer or its name. ``None`` means ``"accuracy"`` for
        classifiers and ``"neg_root_mean_squared_error"`` for regressors. Of several,
        in a list of names or a dict of scorers, the first ranks the models and fills
        ``score``, and each has a column of its own.
    sample_weight : array-like or None, default=None
        A weight for each row, for ``fit``, ``adapt`` and the scorers alike.
    blocks : int, str or None, default=None
        Replay each test window in this many blocks, or in calendar blocks such as
        ``"1MS"``: predict a block, then learn its labels. A model learns by its
        ``adapt`` method, a search by its best estimator's, and a pipeline by that of
        each step that has one, the others staying as they are. A model with none, or
        that meets a new class, is refitted on the fold's training rows and every label
        that has arrived since. ``None`` fits each model once a fold.
    delay : duration or None, default=None
        How long after its row's time a label arrives. No model sees it sooner, even
        among the training rows.
    n_jobs : int or None, default=None
        Number of folds and models to run at once, on joblib's current backend.
    verbose : bool, default=True
        Show a progress bar.

    Returns
    -------
    BacktestResult
        Scores by fold, period and horizon, and the predictions.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from skdrift.baselines import LastDomain, TimeBlind
    >>> from skdrift.datasets import make_rotating_moons
    >>> X, y = make_rotating_moons(random_state=0)
    >>> models = {
    ...     "all": TimeBlind(SVC(), time_column="time"),
    ...     "last": LastDomain(SVC(), time_column="time"),
    ... }
    >>> result = backtest(models, X, y, time_column="time", verbose=False)
    >>> list(result.summary().index)
    ['last', 'all']
    """
    if not (models is None or (isinstance(models, Mapping) and models)):
        raise TypeError("models must be a dict such as {'name': estimator}, or None.")
    scorers = _named_scorers(scoring)
    check_consistent_length(X, y)
    y = np.asarray(y)
    y = y.ravel() if y.shape[1:] == (1,) else y
    weights = None if sample_weight is None else check_weights(sample_weight, len(y))
    if time_column is None:
        time_column = getattr(cv, "time_column", None)
    axis = TimeAxis.fit(X, time_column)
    t = axis.read(X)
    splits = splitter_of(5 if cv is None else cv, time_column).split(X, y)
    folds = [Fold.plan(axis, t, split, blocks, delay) for split in splits]

    if models is None:
        models = _default_models(y, next(iter(scorers.values()), None), time_column)
    if scoring is None:
        scoring = _default_scoring(models)
        scorers = _named_scorers(scoring)
    for name, model in models.items():
        if weights is not None and not takes_weights(model):
            raise TypeError(
                f"Model {name!r} takes no sample_weight. Use an estimator that does, "
                "or leave the weights out."
            )
    board = Scoreboard(X, y, weights, axis, t, folds, scorers)

    # Fold by fold, so that a model that cannot run fails on the first and smallest.
    jobs = [(name, i) for i in range(len(folds)) for name in models]
    runs = Parallel(n_jobs, return_as="generator")(
        delayed(_run)(name, models[name], X, y, weights, folds[i], time_column)
        for name, i in jobs
    )
    progress = tqdm(runs, "backtest", len(jobs), leave=False, disable=not verbose)
    for run, job in zip(progress, jobs, strict=True):
        board.enter(*job, *run)
    return board.result(scoring if isinstance(scoring, str) else next(iter(scorers)))


def _run(
    name: str, model: Any, X: Any, y: Any, weights: Any, fold: Fold, time_column: Any
) -> tuple:
    """Replay a fold, and say how to wrap a model that fails on a raw table."""
    try:
        return replay(model, X, y, weights, fold)
    except (TypeError, ValueError) as error:
        if not (advice := wrapping_advice(model, X, time_column)):
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"Model {name!r} failed{advice}. It said: {error}") from error


def _named_scorers(scoring: Any) -> dict[str, Any]:
    """Each scorer, by the name of its column."""
    if scoring is None:
        return {}
    if isinstance(scoring, str) or callable(scoring):
        return {"score": get_scorer(scoring)}
    is_ordered = isinstance(scoring, Mapping | list | tuple)
    if not (is_ordered and scoring and all(isinstance(name, str) for name in scoring)):
        raise TypeError(
            "scoring must be a scorer, its name, a list of names, or a dict such as "
            f"{{'name': scorer}}, got {scoring!r}."
        )
    if taken := sorted(RESERVED_NAMES.intersection(scoring)):
        raise ValueError(
            f"scoring uses {taken}, which name other columns. Rename them."
        )
    named = scoring if isinstance(scoring, Mapping) else {s: s for s in scoring}
    return {name: get_scorer(scorer) for name, scorer in named.items()}


def _default_models(y: np.ndarray, scoring: Any, time_column: Any) -> dict[str, Any]:
    """The stack, two of its members, and plain trees that treat time four ways."""
    from .. import ensemble  # It loads torch.

    stack: Any = ensemble.ForwardStackingRegressor
    trees = HistGradientBoostingRegressor
    if _holds_classes(y, scoring):
        stack = ensemble.ForwardStackingClassifier
        trees = HistGradientBoostingClassifier
    members = dict(stack.default_estimators())
    ours = {"Stack": stack(), "GI": members["gi"], "Trees": members["trees"]}
    for model in ours.values():
        model.set_params(time_column=time_column, random_state=0)
    return ours | {
        wrapper.__name__: wrapper(trees(random_state=0), time_column=time_column)
        for wrapper in (TimeBlind, TimeAsFeature, LastDomain, RecencyWeighted)
    }


def _default_scoring(models: Mapping[str, Any]) -> str:
    """Accuracy or RMSE. R² would rescale each stretch of time by its own variance."""
    kinds = {is_classifier(model) for model in models.values()}
    if len(kinds) > 1:
        raise ValueError("models mixes classifiers and regressors. Pass scoring.")
    return "accuracy" if kinds.pop() else "neg_root_mean_squared_error"


def _holds_classes(y: np.ndarray, scoring: Any) -> bool:
    values = pd.Series(pd.unique(y.ravel())).infer_objects()
    if values.dtype.kind not in "iuf":
        return True
    if (values % 1).any():
        return False
    if scoring is not None:
        return not _scores_quantities(scoring)
    if 2 < len(values) <= _MAX_CLASSES:
        raise ValueError(
            f"y holds {len(values)} distinct whole numbers, which could be classes or "
            "quantities. Say which with scoring='accuracy' or "
            "scoring='neg_root_mean_squared_error', or pass models."
        )
    return len(values) <= 2


def _scores_quantities(scoring: Any) -> bool:
    """Whether the scorer accepts fractions as targets, which no class score does."""
    scorer, X, y = get_scorer(scoring), np.zeros((3, 1)), np.array([0.5, 1.25, 2.5])
    try:
        scorer(DummyRegressor().fit(X, y), X, y)
    except (ValueError, AttributeError):
        return False
    return True
