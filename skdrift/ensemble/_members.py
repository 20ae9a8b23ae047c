"""Fit a stack's members, and have them forecast rows that they have not seen."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import clone, is_classifier
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._compose import adapt, can_adapt, fit_weighted
from .._forward.replay import Fold, replay, wrapping_advice
from .._forward.split import splitter_of
from .._gi.estimators import GIEstimator
from .._gi.fit import recording
from .._online.likelihood import all_logits
from .._table import TimeAxis, take_rows
from ._trees import BoostedTrees, fit_from

N_SPLITS = 4  # The last of which tests on the newest fifth of the rows.
MIN_TRAIN_ROWS, MIN_TEST_ROWS = 20, 5


class Labelled(NamedTuple):
    """A checked table, and what goes with its rows."""

    X: Any
    y: np.ndarray
    sample_weight: np.ndarray | None
    t: np.ndarray

    @property
    def weight(self) -> np.ndarray:
        return (
            np.ones(len(self.t)) if self.sample_weight is None else self.sample_weight
        )

    def where(self, rows: np.ndarray) -> "Labelled":
        return Labelled._make(p if p is None else take_rows(p, rows) for p in self)

    def weighty(self) -> "Labelled":
        """Without the rows of weight 0."""
        return self if self.weight.all() else self.where(self.weight > 0)


class Fitted(NamedTuple):
    members: dict[str, Any]  # Fitted to all the rows.
    rows: np.ndarray  # Those with a forward forecast, among the weighty ones,
    forecasts: list[np.ndarray]  # and each member's, (rows, targets or classes).


@dataclass(frozen=True)
class Jobs:
    """Runs the members' fits, and names one that fails."""

    n_jobs: int | None
    verbose: int
    time_column: Any

    def run(
        self, jobs: list[tuple[str, Any, Callable]], X: Any, prefer: str | None = None
    ) -> list:
        """Call each job's function with its member."""
        results = Parallel(self.n_jobs, return_as="generator", prefer=prefer)(
            delayed(self.call)(*job, X) for job in jobs
        )
        quiet = not self.verbose
        return list(tqdm(results, "stacking", len(jobs), leave=False, disable=quiet))

    def call(self, name: str, member: Any, function: Callable, X: Any) -> Any:
        with naming(name, lambda: wrapping_advice(member, X, self.time_column)):
            return function(member)


@contextmanager
def naming(name: str, advice: Callable[[], str] = str) -> Iterator[None]:
    """Put a member's name in the message of any error."""
    try:
        yield
    except Exception as error:
        kinds = ValueError, TypeError, MemoryError, Warning
        kind = next((k for k in kinds if isinstance(error, k)), RuntimeError)
        raise kind(f"Member {name!r} failed{advice()}. It said: {error}") from error


def answers(model: Any, X: Any, classes: np.ndarray | None) -> np.ndarray:
    """Predictions (n, k), or the probabilities of the classes. A bare vote counts 1."""
    if classes is None:
        values = np.asarray(model.predict(X), float)
        values = values.reshape(len(values), -1)
    elif hasattr(model, "predict_proba"):
        own = np.asarray(model.predict_proba(X), float)
        values = np.zeros((len(own), len(classes)))
        values[:, classes.searchsorted(model.classes_)] = own
    else:
        values = (np.asarray(model.predict(X))[:, None] == classes).astype(float)
    if not np.isfinite(values).all():
        raise ValueError("its predictions hold NaN or infinity.")
    return values


def plan_folds(
    cv: Any, rows: Labelled, axis: TimeAxis, time_column: Any, has_classes: bool
) -> list[Fold]:
    """The forward folds, bar those that are too small to learn from."""
    is_automatic = cv is None or isinstance(cv, Integral)
    if is_automatic:
        n_splits = min(cv or N_SPLITS, len(np.unique(rows.t)) - 1)
        if not n_splits:
            return []
    splitter = splitter_of(n_splits if is_automatic else cv, time_column)
    splits = list(splitter.split(rows.X, rows.y))
    folds = []
    for split in splits[-1:] if cv is None else splits:
        train, test = (part[rows.weight[part] > 0] for part in map(np.asarray, split))
        least = (MIN_TRAIN_ROWS, MIN_TEST_ROWS) if is_automatic else (1, 1)
        if len(train) < least[0] or len(test) < least[1]:
            continue
        fold = Fold.plan(axis, rows.t, (train, test), None, None)
        if not has_classes or len(pd.unique(rows.y[train])) > 1:
            folds.append(fold)
    return folds


def fit_members(
    members: dict[str, Any],
    rows: Labelled,
    folds: list[Fold],
    classes: np.ndarray | None,
    jobs: Jobs,
) -> Fitted:
    """Fit each member for every fold, and then to all the rows."""
    tasks = [partial(_forecast, rows, fold, classes) for fold in folds]
    tasks.append(partial(_fit, rows))
    results = jobs.run([(*m, task) for task in tasks for m in members.items()], rows.X)
    m, position = len(members), np.cumsum(rows.weight > 0) - 1
    fitted = dict(zip(members, results[-m:], strict=True))
    if not folds:
        return Fitted(fitted, position[:0], [])
    tested = position[np.concatenate([fold.test for fold in folds])]
    return Fitted(fitted, tested, [np.vstack(results[i:-m:m]) for i in range(m)])


def fit_default_members(members: dict[str, Any], rows: Labelled, jobs: Jobs) -> Fitted:
    """The same for the network and its trees, at about half the cost.

    A GI fit has a forward fold of its own, and encodes the rows as the trees need them.
    """
    (name, network), *trees = members.items()
    with recording() as record:
        network = jobs.call(name, network, partial(_fit, rows), rows.X)
    (workings,), target = record, network.state_.target
    task = partial(fit_from, workings)
    results = jobs.run([(*pair, task) for pair in trees], rows.X, prefer="threads")
    fitted, held = members | {name: network}, workings.holdout
    fitted |= {pair[0]: model for pair, (model, _) in zip(trees, results, strict=True)}
    if any(forecast is None for _, forecast in results):
        return Fitted(fitted, held[:0], [])
    outputs = [workings.forecast, *(forecast for _, forecast in results)]
    if is_classifier(network):
        return Fitted(
            fitted, held, [special.softmax(all_logits(u), 1) for u in outputs]
        )
    return Fitted(fitted, held, [target.decode(u).reshape(u.shape) for u in outputs])


def adapted(member: Any, rows: Labelled) -> Any:
    """A copy of a member that has learnt some rows, or the member if it cannot."""
    if not can_adapt(member, rows.y):
        return member
    has_frozen_state = isinstance(member, GIEstimator | BoostedTrees)
    member = copy.copy(member) if has_frozen_state else copy.deepcopy(member)
    adapt(member, rows.X, rows.y, rows.sample_weight)
    return member


def _fit(rows: Labelled, member: Any) -> Any:
    return fit_weighted(clone(member), rows.X, rows.y, rows.sample_weight)


def _forecast(
    rows: Labelled, fold: Fold, classes: np.ndarray | None, member: Any
) -> np.ndarray:
    forecast, _ = replay(member, rows.X, rows.y, rows.sample_weight, fold)
    return answers(forecast, None, classes)
