"""Compare models on the future, in one call."""

import copy
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import check_consistent_length
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._table import TimeAxis
from ._defaults import default_models, default_scoring
from ._replay import Fold, replay
from ._result import BacktestResult
from ._scoreboard import Scoreboard
from ._split import ForwardSplit


def backtest(
    models: Mapping[str, Any] | None,
    X: Any,
    y: Any,
    *,
    time_column: str | int | None = None,
    cv: Any = None,
    scoring: Any = None,
    blocks: int | str | None = None,
    delay: Any = None,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> BacktestResult:
    """Train each model on the past and score it on what follows, fold by fold.

    Parameters
    ----------
    models : dict of estimators, or None
        The models to compare, by name. They are cloned, never changed. ``None``
        compares the GI estimator with boosted trees in ``TimeBlind``,
        ``TimeAsFeature``, ``LastDomain`` and ``RecencyWeighted``.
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
    scoring : str, scorer or None, default=None
        A scikit-learn scorer or its name. ``None`` means ``"accuracy"`` for
        classifiers and ``"neg_root_mean_squared_error"`` for regressors.
    blocks : int, str or None, default=None
        Replay each test window in this many blocks, or in calendar blocks such as
        ``"1MS"``: predict a block, then learn its labels. A model learns by its
        ``adapt`` method (a pipeline, by its last step's). One without it, or that
        meets a new class, is refitted on the fold's training rows and every label
        that has arrived since. ``None`` leaves the models frozen.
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
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be one scorer or its name, got {scoring!r}.")
    check_consistent_length(X, y)
    y = np.asarray(y)
    y = y.ravel() if y.shape[1:] == (1,) else y
    if time_column is None:
        time_column = getattr(cv, "time_column", None)
    axis = TimeAxis.fit(X, time_column)
    t = axis.read(X)
    if cv is None or isinstance(cv, Integral):
        cv = ForwardSplit(5 if cv is None else int(cv))
    if isinstance(cv, ForwardSplit) and cv.time_column is None:
        cv = copy.copy(cv)
        cv.time_column = time_column
    splits = check_cv(cv).split(X, y)
    folds = [Fold.plan(axis, t, split, blocks, delay) for split in splits]

    if models is None:
        models = default_models(y, scoring, time_column)
    if scoring is None:
        scoring = default_scoring(models)
    board = Scoreboard(X, y, axis, t, folds, get_scorer(scoring))

    # Fold by fold, so that a model that cannot run fails on the first and smallest.
    jobs = [(name, i) for i in range(len(folds)) for name in models]
    runs = Parallel(n_jobs, return_as="generator")(
        delayed(replay)(models[name], X, y, folds[i]) for name, i in jobs
    )
    progress = tqdm(runs, "backtest", len(jobs), leave=False, disable=not verbose)
    for run, job in zip(progress, jobs, strict=True):
        board.enter(*job, *run)
    return board.result(scoring if isinstance(scoring, str) else "score")
