"""ForwardStackingRegressor and ForwardStackingClassifier."""

import threading
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import (
    ClassifierMixin,
    MetaEstimatorMixin,
    RegressorMixin,
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.utils import Bunch, Tags, get_tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._base import Estimator, atomic
from .._checks import check_number, check_share, draw_seed
from .._compose import can_adapt, has_interval, predict_interval, walk
from .._gi import GIClassifier, GIRegressor
from .._table import TimeAxis, check_table, check_targets, check_weights
from .._table.targets import read_labels, read_quantities
from .._training import Labels
from ._members import (
    Jobs,
    Labelled,
    adapted,
    answers,
    fit_default_members,
    fit_members,
    naming,
    plan_folds,
)
from ._trees import BoostedTreesClassifier, BoostedTreesRegressor
from ._weights import Combination

DEFAULT_PRIOR = (0.5, 0.25, 0.25)
# Towards the prior. The default members' is known to be good, and one fold is one draw.
DEFAULT_PENALTY, PENALTY = 1.0, 0.1
N_BLOCKS = 4  # Of a batch, in which members that learn can show it.
CLEAR_GAIN = 0.85  # A band narrows only as far as the error falls below this share.

_ADAPTING = threading.RLock()  # The members take the package's own lock within it.


class ForwardStacking(MetaEstimatorMixin, Estimator):
    """What the regressor and the classifier share."""

    _network: Any
    _trees: Any

    def __init__(
        self,
        estimators: list[tuple[str, Any]] | None = None,
        *,
        time_column: str | int | None = None,
        cv: Any = None,
        prior: Any = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.time_column = time_column
        self.cv = cv
        self.prior = prior
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def default_estimators(cls) -> list[tuple[str, Any]]:
        """The named members that ``estimators=None`` stands for, to add others to."""
        return [
            ("gi", cls._network()),
            ("trees", cls._trees()),
            ("time_blind_trees", cls._trees(with_time=False)),
        ]

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Weigh the members by their forward predictions, and fit them to all the rows.

        Parameters
        ----------
        X : pandas or polars frame, or array
            The rows, in any order.
        y : array-like
        sample_weight : array-like of shape (n,), optional
            For the members and for their errors. Rows of weight 0 are ignored.
        """
        members, prior = self._members()
        if isinstance(self.cv, Integral):
            check_number(self.cv, "cv", 1)
        rows = self._read(X, y, sample_weight, reset=True)
        truth = self._fit_target(rows)[rows.weight > 0]
        jobs = Jobs(self.n_jobs, self.verbose, self.time_column)
        if self.estimators is None and self.cv is None:
            members["gi"].set_params(verbose=self.verbose)
            fitted = fit_default_members(members, rows, jobs)
        else:
            plan = self.cv, rows, self.time_axis_, self.time_column
            folds = plan_folds(*plan, has_classes=is_classifier(self))
            fitted = fit_members(members, rows, folds, self._classes, jobs)
        self.members_, rows = fitted.members, rows.weighty()
        self.mean_weight_ = float(rows.weight.mean())
        penalty = DEFAULT_PENALTY if self.estimators is None else PENALTY
        self.combination_ = Combination.of(
            prior, penalty, truth.shape[1], is_classifier(self)
        )
        self.forward_scores_ = np.full(len(members), np.nan)
        if len(fitted.rows):
            errors = truth[fitted.rows] - np.array(fitted.forecasts)
            weight = rows.weight[fitted.rows] / self.mean_weight_
            order = np.argsort(rows.t[fitted.rows], kind="stable")
            self.combination_ = self.combination_.fit(errors[:, order], weight[order])
            squares = np.average(errors**2, axis=1, weights=weight)
            self.forward_scores_ = self._scores(squares)
        return self

    def adapt(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from newly labelled rows, without training again.

        Each member forecasts the rows, and the weights move towards those that have
        lately done best. Then the members that have ``adapt`` learn the rows.

        Parameters
        ----------
        X : pandas or polars frame, or array
            The rows, in any order. Give each row once.
        y : array-like
        sample_weight : array-like of shape (n,), optional
            On the same scale as the weights of ``fit``.
        """
        check_is_fitted(self)
        rows = self._read(X, y, sample_weight, reset=False).weighty()
        with _ADAPTING:
            truth = self._encode(rows.y)
            members, combination = dict(self.members_), self.combination_
            self.time_axis_.check_new(rows.t, combination.time)
            learners = {can_adapt(member, rows.y) for member in members.values()}
            for block in _blocks(rows.t, N_BLOCKS if len(learners) > 1 else 1):
                new, forecasts = rows.where(block), []
                for name, member in members.items():
                    with naming(name):
                        forecasts.append(answers(member, new.X, self._classes))
                        members[name] = adapted(member, new)
                errors = truth[block] - forecasts
                weight = new.weight / self.mean_weight_
                combination = combination.learn(errors, new.t, weight)
            self._widen(truth)
            self.members_, self.combination_ = members, combination
        return self

    @property
    def weights_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.combination_.weights.copy()

    @property
    def estimators_(self) -> list[Any]:
        return list(self.named_estimators_.values())

    @property
    def named_estimators_(self) -> Bunch:
        check_is_fitted(self)
        return Bunch(**self.members_)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters; if ``deep``, also each member and its own, by name."""
        params = super().get_params(deep)
        for name, member in self._listed().items() if deep else ():
            own = member.get_params() if hasattr(member, "get_params") else {}
            params |= {name: member} | {f"{name}__{k}": v for k, v in own.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the parameters. A member's name replaces it, or with "drop" drops it."""
        self.estimators = params.pop("estimators", self.estimators)
        if (listed := self._listed()).keys() & params.keys():
            self.estimators = [(k, params.pop(k, v)) for k, v in listed.items()]
        return super().set_params(**params)

    def _listed(self) -> dict[str, Any]:
        """The members as given, or none if they are malformed: ``fit`` says how."""
        pairs = self.estimators if isinstance(self.estimators, list | tuple) else ()
        is_named = all(
            isinstance(pair, list | tuple)
            and len(pair) == 2
            and isinstance(pair[0], str)
            for pair in pairs
        )
        return dict(pairs) if is_named else {}

    def _members(self) -> tuple[dict[str, Any], np.ndarray]:
        """Checked clones with the time column and a seed, and their prior."""
        listed, prior = dict(self.default_estimators()), np.array(DEFAULT_PRIOR)
        if self.estimators is not None:
            listed = self._listed()
            _check_names(listed, self.estimators, self._get_param_names())
            prior = np.ones(len(listed))
        if self.prior is not None:
            prior = _check_prior(self.prior, len(listed))
        kept = [not (isinstance(m, str) and m == "drop") for m in listed.values()]
        if not prior[kept].any():
            raise ValueError("No member with a positive prior is left. Drop fewer.")
        is_alike = is_classifier if is_classifier(self) else is_regressor
        shared: dict[str, Any] = {"time_column": self.time_column}
        members = {}
        if self.random_state is not None or self.estimators is None:
            is_seed = isinstance(self.random_state, Integral)
            seed = self.random_state if is_seed else draw_seed(self.random_state)
            shared["random_state"] = seed
        for name in np.array(list(listed))[kept].tolist():
            with naming(name):
                members[name] = clone(listed[name])
                if not is_alike(members[name]):
                    raise ValueError(f"it is no {get_tags(self).estimator_type}.")
            for part in walk(members[name]):
                own = part.get_params(deep=False)
                unset = [key for key in shared if own.get(key, "absent") is None]
                part.set_params(**{key: shared[key] for key in unset})
        return members, prior[kept] / prior[kept].sum()

    def _read(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> Labelled:
        X, y = check_table(self, X, reset=reset), self._read_target(y)
        check_targets(y, X.shape[0])
        if sample_weight is not None:
            sample_weight = check_weights(sample_weight, len(y))
        if reset:
            self.time_axis_ = TimeAxis.fit(X, self.time_column)
        return Labelled(X, y, sample_weight, self.time_axis_.read(X))

    def _answers(self, X: Any) -> np.ndarray:
        """The members' answers, (members, n, k). One of weight 0 is not asked."""
        found = {}
        for (name, member), w in zip(self.members_.items(), self.weights_, strict=True):
            if w:
                with naming(name):
                    found[name] = answers(member, X, self._classes)
        unasked = np.zeros_like(next(iter(found.values())))
        return np.array([found.get(name, unasked) for name in self.members_])

    def _average(self, X: Any) -> np.ndarray:
        weights, X = self.weights_, check_table(self, X, reset=False)
        return np.tensordot(weights, self._answers(X), 1)

    @property
    def _classes(self) -> np.ndarray | None:
        return getattr(self, "classes_", None)

    def _read_target(self, y: Any) -> np.ndarray:
        raise NotImplementedError

    def _fit_target(self, rows: Labelled) -> np.ndarray:
        """Learn the targets' form, and return them as ``_encode`` does."""
        raise NotImplementedError

    def _encode(self, y: np.ndarray) -> np.ndarray:
        """The targets in the form of the members' answers."""
        raise NotImplementedError

    def _scores(self, squares: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _widen(self, truth: np.ndarray) -> None:
        """Let go of any limit that new targets have crossed."""

    def __sklearn_is_fitted__(self) -> bool:
        return "combination_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        members = [m for m in self._listed().values() if hasattr(m, "__sklearn_tags__")]
        inner = [get_tags(member) for member in members]
        tags.input_tags.string = all(own.input_tags.string for own in inner)
        return tags


class ForwardStackingRegressor(RegressorMixin, ForwardStacking):
    """Averages regressors, weighted by how well they forecast the newest rows.

    It is stacked regression (Breiman, 1996) on forward folds. The weights are not
    negative, sum to 1, and are shrunk towards a prior. The members are then fitted to
    all the rows.

    Parameters
    ----------
    estimators : list of (str, estimator), optional
        The members. By default :class:`~skdrift.GIRegressor` and two sets of boosted
        trees, as :meth:`default_estimators` lists them. Each gets the table as it is,
        so wrap one that cannot read dates or text in
        :class:`~skdrift.baselines.TimeAsFeature`. A member's ``time_column`` and
        ``random_state``, if None, become the stack's.
    time_column : str, int or None, default=None
        The name or position of the time column. None means the frame's only datetime
        column, or its ``DatetimeIndex``.
    cv : int, splitter, iterable of (train, test) or None, default=None
        The forward folds. None means one, on the newest fifth of the rows, and a number
        that many of :class:`~skdrift.model_selection.ForwardSplit`.
    prior : array-like of shape (members,), optional
        The weights to shrink towards, and to use if there are too few rows for a fold.
        By default they are equal, except that the default network has half.
    n_jobs : int or None, default=None
        The number of fits to run at once, on joblib's current backend.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    weights_ : ndarray of shape (members,)
        In the order of ``named_estimators_``. ``adapt`` moves them.
    forward_scores_ : ndarray of shape (members,)
        Each member's negative root mean squared error on the forward folds, or NaN.
    estimators_ : list
        The fitted members, without any that were dropped.
    named_estimators_ : Bunch
        The same, by name.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X has column names.

    Examples
    --------
    >>> from skdrift.datasets import make_drifting_trend
    >>> X, y = make_drifting_trend(random_state=0)
    >>> past = X["time"] < 9
    >>> stack = ForwardStackingRegressor(time_column="time", random_state=0)
    >>> stack.fit(X[past], y[past]).score(X[~past], y[~past]) > 0.95
    True
    >>> list(stack.named_estimators_)
    ['gi', 'trees', 'time_blind_trees']
    """

    __module__ = "skdrift.ensemble"

    _network, _trees = GIRegressor, BoostedTreesRegressor

    def predict(self, X: Any) -> np.ndarray:
        """The weighted mean of the members' predictions."""
        return self._shaped(self._average(X))

    def predict_interval(
        self, X: Any, coverage: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper bounds that should hold a share of the targets.

        The members' own bands are averaged, moved to the stack's prediction, and scaled
        to its error. If no member has one, the band is the split conformal one of the
        stack's forward errors, which is equally wide for all rows.

        Parameters
        ----------
        X : pandas or polars frame, or array
        coverage : float, default=0.9
            The share, between 0 and 1.
        """
        check_share(coverage, "coverage")
        weights, X = self.weights_, check_table(self, X, reset=False)
        found = self._answers(X)
        mean = np.tensordot(weights, found, 1)
        shares = (weights + 1e-9) * [has_interval(m) for m in self.estimators_]
        if shares.any():
            shares /= shares.sum()
            low, high, centre = self._mean_band(X, coverage, shares, found)
            ratio = self.combination_.relative_error(shares)
            stretch = np.clip(1, ratio, ratio / CLEAR_GAIN)
            # A band that starts at the least target, such as no sales, stays there.
            below = np.where(low <= self.least_ + 1e-9 * (high - low), low, np.inf)
            low, high = (mean + stretch * (bound - centre) for bound in (low, high))
            low = np.minimum(low, below if ratio > CLEAR_GAIN / 2 else np.inf)
        else:
            low, high = (
                mean + bound for bound in self.combination_.conformal(coverage)
            )
        low = np.maximum(low, np.where(self.least_ >= 0, 0, -np.inf))
        return self._shaped(np.minimum(low, mean)), self._shaped(np.maximum(high, mean))

    def _mean_band(
        self, X: Any, coverage: float, shares: np.ndarray, found: np.ndarray
    ) -> np.ndarray:
        """The weighted mean of the members' bounds and predictions, (3, n, k)."""
        band = np.zeros((3, *found.shape[1:]))
        for i, (name, member) in enumerate(self.members_.items()):
            if shares[i]:
                with naming(name):
                    centre = found[i] if self.weights_[i] else answers(member, X, None)
                    bounds = predict_interval(member, X, coverage)
                band += shares[i] * np.r_[np.reshape(bounds, band[:2].shape), [centre]]
        return band

    def _shaped(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if self.is_flat_ else values

    def _read_target(self, y: Any) -> np.ndarray:
        y = read_quantities(y)
        takes_several = get_tags(self).target_tags.multi_output
        return y if takes_several else column_or_1d(y, warn=True)

    def _fit_target(self, rows: Labelled) -> np.ndarray:
        truth = rows.y.reshape(len(rows.y), -1)
        self.least_, self.is_flat_ = truth[rows.weight > 0].min(0), rows.y.ndim == 1
        return truth

    def _encode(self, y: np.ndarray) -> np.ndarray:
        truth, k = y.reshape(len(y), -1), len(self.least_)
        if truth.shape[1] != k:
            raise ValueError(f"y has {truth.shape[1]} column(s), but had {k} at fit.")
        return truth

    def _scores(self, squares: np.ndarray) -> np.ndarray:
        return -np.sqrt(squares).mean(1)

    def _widen(self, truth: np.ndarray) -> None:
        self.least_ = np.minimum(self.least_, truth.min(0))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        members = [m for m in self._listed().values() if hasattr(m, "__sklearn_tags__")]
        inner = [get_tags(member).target_tags for member in members]
        tags.target_tags.multi_output = all(own.multi_output for own in inner)
        return tags


class ForwardStackingClassifier(ClassifierMixin, ForwardStacking):
    """Averages classifiers' probabilities, weighted by how well they forecast.

    The weights minimise the Brier score. A member without ``predict_proba`` gives all
    its probability to the class that it predicts. The parameters and the other
    attributes are those of :class:`ForwardStackingRegressor`.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of ``predict_proba``.
    forward_scores_ : ndarray of shape (members,)
        Each member's negative Brier score on the forward folds, or NaN.

    Examples
    --------
    >>> from skdrift.datasets import make_rotating_moons
    >>> X, y = make_rotating_moons(random_state=0)
    >>> past = X["time"] <= 8
    >>> stack = ForwardStackingClassifier(time_column="time", random_state=0)
    >>> stack.fit(X[past], y[past]).score(X[~past], y[~past]) > 0.95
    True
    """

    __module__ = "skdrift.ensemble"

    _network, _trees = GIClassifier, BoostedTreesClassifier

    def predict_proba(self, X: Any) -> np.ndarray:
        """The weighted mean of the members' probabilities of each class."""
        return self._average(X).clip(0, 1)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        codes = self.predict_proba(X).argmax(1)
        return self.classes_[codes]

    def _read_target(self, y: Any) -> np.ndarray:
        return read_labels(y)

    def _fit_target(self, rows: Labelled) -> np.ndarray:
        self.classes_ = Labels.fit(rows.y, rows.weight, None).classes
        return self._encode(rows.y)

    def _encode(self, y: np.ndarray) -> np.ndarray:
        found = Labels(self.classes_, np.ones(len(self.classes_))).encode(y)
        return np.c_[~found, found] if found.shape[1] == 1 else found

    def _scores(self, squares: np.ndarray) -> np.ndarray:
        return -squares.sum(1) / (2 if len(self.classes_) == 2 else 1)


def _check_names(listed: dict[str, Any], given: Any, parameters: list[str]) -> None:
    if not listed:
        raise ValueError(
            "estimators must be a list of (name, estimator) pairs, or None for the "
            f"default ones, not {given!r}."
        )
    names = [name for name, _ in given]
    for name in names:
        if names.count(name) > 1 or "__" in name or name in parameters:
            raise ValueError(
                f"estimators has the name {name!r}. Names must be unique, hold no "
                "'__', and differ from the stack's parameters. Rename it."
            )


def _check_prior(prior: Any, m: int) -> np.ndarray:
    values = np.asarray(prior)
    is_numeric = values.shape == (m,) and values.dtype.kind in "biuf"
    if not (
        is_numeric and np.isfinite(values).all() and values.min() >= 0 < values.max()
    ):
        raise ValueError(
            f"prior must hold {m} weights, one for each member, that are not negative "
            f"and not all 0, not {prior!r}."
        )
    return values.astype(float)


def _blocks(t: np.ndarray, n: int) -> list[np.ndarray]:
    """Positions in time order, in at most n blocks. Rows of one time stay together."""
    order = np.argsort(t, kind="stable")
    starts = t[order].searchsorted(t[order[np.arange(n) * len(t) // n]])
    return np.split(order, np.unique(starts)[1:])
