"""Stacking on forward folds, and the default stack's trees."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdrift.baselines import TimeBlind
from skdrift.datasets import make_rotating_moons
from skdrift.ensemble import (
    BoostedTreesClassifier,
    BoostedTreesRegressor,
    ForwardStackingClassifier,
    ForwardStackingRegressor,
)
from skdrift.ensemble._weights import solve
from skdrift.model_selection import ForwardSplit, backtest


class Column(RegressorMixin, BaseEstimator):
    """Predicts one of the columns."""

    def __init__(self, name="a"):
        self.name = name

    def fit(self, X, y, sample_weight=None):
        self.n_rows_ = len(y)
        return self

    def predict(self, X):
        return X[self.name].to_numpy()


class Offset(Column):
    """Adds its mean error on the last rows that it learnt."""

    offset_ = 0.0

    def adapt(self, X, y):
        self.offset_ = np.mean(y - super().predict(X))

    def predict(self, X):
        return super().predict(X) + self.offset_


def guesses(n=400, start=0, errors=(1, 1)):
    """Columns a and b are the target with errors of some size."""
    random = np.random.default_rng(start)
    y = random.normal(0, 5, n)
    a, b = (y + random.normal(0, size, n) for size in errors)
    return pd.DataFrame({"time": start + np.arange(n), "a": a, "b": b}), y


def stack_of(*members, **params):
    members = members or (Column("a"), Column("b"))
    named = list(zip("abc", members, strict=False))
    return ForwardStackingRegressor(named, time_column="time", **params)


def shops():
    """Counts of 12 shops with integer codes, which grow and peak on Saturdays."""
    random = np.random.default_rng(0)
    shop, day = np.tile(np.arange(12), 130), np.arange(130).repeat(12)
    dates = pd.date_range("2024-01-01", periods=130)[day]
    size = random.permutation(np.geomspace(0.3, 200, 12))[shop]
    mean = size * (1 + day / 50) * np.where(dates.day_of_week == 5, 2, 1)
    X = pd.DataFrame({"date": dates, "shop": shop})
    return X, random.poisson(mean).astype(float), mean, day


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@pytest.fixture(scope="module")
def default():
    X, y, _, day = shops()
    y[700] = 1e6
    return ForwardStackingRegressor(random_state=0).fit(X[day < 100], y[day < 100])


@parametrize_with_checks(
    [
        ForwardStackingRegressor(
            [("a", Ridge()), ("b", DecisionTreeRegressor(random_state=0))],
            time_column=0,
        ),
        ForwardStackingClassifier(
            [("a", LogisticRegression()), ("b", DecisionTreeClassifier())],
            time_column=0,
        ),
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Folds are cut by rows."
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_solver_agrees_with_a_general_one():
    random = np.random.default_rng(0)
    errors = random.normal(size=(4, 30)) * [[1], [2], [0.5], [3]]
    errors[3] += 4 * errors[2]
    gram, prior = errors @ errors.T / 30, np.array([0.4, 0.3, 0.3, 0])
    expected = optimize.minimize(
        lambda w: w @ gram @ w + 0.2 * ((w - prior) ** 2).sum(),
        prior,
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    ).x
    np.testing.assert_allclose(solve(gram, prior, 0.2), expected, atol=1e-5)


def test_the_newest_fifth_sets_the_weights_and_all_rows_the_members():
    X, y = guesses(errors=(1, 20))
    X.loc[:319, "a"] += 100
    order = np.random.default_rng(0).permutation(400)
    stack = stack_of().fit(X.iloc[order], y[order])
    expected = [-rmse(X[name][320:], y[320:]) for name in "ab"]
    np.testing.assert_allclose(stack.forward_scores_, expected)
    assert stack.weights_[0] > 0.98 and stack.weights_.sum() == pytest.approx(1)
    assert [member.n_rows_ for member in stack.estimators_] == [400, 400]
    np.testing.assert_allclose(stack.predict(X), X[["a", "b"]] @ stack.weights_)
    assert stack_of(cv=3).fit(X, y).weights_[0] < 0.1


def test_neither_a_wild_label_nor_rows_of_no_weight_move_the_weights():
    X, y = guesses(errors=(1, 5))
    expected = stack_of().fit(X, y).weights_
    y[350] = 1e7
    np.testing.assert_allclose(stack_of().fit(X, y).weights_, expected, atol=0.01)
    y[390:] = X.loc[390:, "b"] = 50
    weighted = stack_of().fit(X, y, sample_weight=7.0 * (X.time < 390))
    np.testing.assert_allclose(weighted.weights_, expected, atol=0.02)


@pytest.mark.parametrize("few", [lambda X: X[:12], lambda X: X.assign(time=1)])
def test_without_a_forward_fold_the_prior_stands(few):
    X, y = guesses(errors=(1, 20))
    stack = stack_of(prior=[1, 3]).fit(few(X), y[: len(few(X))])
    assert stack.weights_.tolist() == [0.25, 0.75]
    assert np.isnan(stack.forward_scores_).all()


def test_adapt_moves_the_weights_to_the_member_that_is_now_better():
    stack = stack_of().fit(*guesses(errors=(1, 4)))
    assert stack.weights_[0] > 0.8
    assert stack.adapt(*guesses(100, 400, errors=(4, 1))).weights_[1] > 0.8


def test_after_a_jump_a_member_that_cannot_learn_loses_its_say():
    stack, (X, y) = stack_of(Offset("a"), Column("b")), guesses(100, 400)
    stack.fit(*guesses()).adapt(X, y + 100)
    assert rmse(stack.predict(X), y + 100) < 1.5


def test_a_failed_adapt_changes_nothing():
    stack, (X, y) = stack_of(Offset("a"), Column("b")), guesses(100, 400)
    before = stack.fit(*guesses()).predict(X)
    with pytest.raises(ValueError, match="Member 'b' failed.*NaN"):
        stack.adapt(X.assign(b=X.b.where(X.time < 490)), y + 9)
    np.testing.assert_array_equal(stack.predict(X), before)


def test_members_without_bands_get_a_conformal_one():
    stack, (X, y) = stack_of().fit(*guesses(2000)), guesses(2000, 2000)
    low, high = stack.predict_interval(X, coverage=0.8)
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimators": []}, "pairs"),
        ({"estimators": [Ridge()]}, "pairs"),
        ({"estimators": [("a", Ridge()), ("a", Ridge())]}, "unique"),
        ({"estimators": [("cv", Ridge())]}, "'cv'"),
        ({"a": LogisticRegression()}, "'a'.*no regressor"),
        ({"a": "drop", "b": "drop"}, "No member"),
        ({"b": Ridge(alpha=-1)}, "Member 'b' failed.*alpha"),
        ({"prior": [1, -1]}, "prior"),
        ({"prior": [1]}, "prior"),
        ({"cv": 0}, "cv"),
        ({"cv": [(np.arange(200, 400), np.arange(200))]}, "no earlier"),
    ],
)
def test_bad_parameters_are_named(params, message):
    stack = stack_of().set_params(**params)
    with pytest.raises(ValueError, match=message):
        stack.fit(*guesses())
    assert not hasattr(stack, "weights_")


def test_a_member_that_cannot_read_the_table_is_told_how():
    X, y = guesses()
    with pytest.raises(ValueError, match="Member 'a' failed.*TimeAsFeature"):
        stack_of(Ridge()).fit(X.assign(text="x"), y)


def test_it_works_in_searches_and_backtests_and_in_parallel(capsys):
    X, y = guesses(errors=(1, 5))
    stack = stack_of(TimeBlind(Ridge()), DummyRegressor())
    grid, cv = {"a__estimator__alpha": [1e6, 1]}, ForwardSplit(2, time_column="time")
    search = GridSearchCV(stack, grid, cv=cv).fit(X, y)
    assert search.best_params_ == {"a__estimator__alpha": 1}
    result = backtest({"s": stack}, X, y, cv=cv, blocks=2, sample_weight=1 + X.time)
    assert result.summary()["mean"]["s"] > -1.3
    with joblib.parallel_config("threading"):
        weights = stack.set_params(n_jobs=2, verbose=1).fit(X, y).weights_
    np.testing.assert_array_equal(weights, search.best_estimator_.weights_)
    assert "stacking" in capsys.readouterr().err


def test_several_targets():
    X, y = guesses()
    Y = np.c_[y, 1e6 * X.b]
    stack = stack_of(LinearRegression(), DummyRegressor()).fit(X, Y)
    assert stack.score(X, Y) > 0.95
    assert stack.predict_interval(X)[0].shape == (400, 2)


def test_a_class_may_come_late_and_a_member_may_only_vote():
    X, y = guesses()
    labels = np.where((X.time > 330) & (y > 3), "a", np.where(y > 0, "b", "c"))
    members = [("svm", LinearSVC()), ("tree", DecisionTreeClassifier(max_depth=3))]
    stack = ForwardStackingClassifier(members, time_column="time").fit(X, labels)
    np.testing.assert_allclose(stack.predict_proba(X).sum(1), 1)
    assert stack.score(X, labels) > 0.85
    with pytest.raises(ValueError, match="'d', which was not a class"):
        stack.adapt(X[:1], ["d"])


def test_the_default_stack_follows_each_series_and_the_trend(default):
    X, y, mean, day = shops()
    X, y, mean = X[day >= 100], y[day >= 100], mean[day >= 100]
    assert rmse(default.predict(X), mean) < 0.1 * mean.std()
    low, high = default.predict_interval(X)
    assert low.min() == 0 and np.mean((low <= y) & (y <= high)) > 0.8
    assert all(member.entity_columns_ == ["shop"] for member in default.estimators_)


def test_the_default_trees_are_those_of_a_fit_of_their_own(default):
    X, y, _, day = shops()
    y[700] = 1e6
    trees = BoostedTreesRegressor(with_time=False, random_state=0)
    trees.fit(X[day < 100], y[day < 100])
    member = default.named_estimators_["time_blind_trees"]
    np.testing.assert_allclose(trees.predict(X), member.predict(X))


def test_every_default_member_adapts_and_is_saved(default):
    X, y, mean, day = shops()
    new, last = (day >= 100) & (day < 123), day >= 123
    stack = copy.deepcopy(default).adapt(X[new], 2 * y[new])
    for model in stack, *stack.estimators_:
        assert model.predict(X[last]).sum() / mean[last].sum() > 1.4
    loaded = pickle.loads(pickle.dumps(stack))
    np.testing.assert_array_equal(loaded.predict(X[last]), stack.predict(X[last]))


def test_on_smooth_drift_the_trees_get_no_say():
    X, y = make_rotating_moons(random_state=0)
    past, future = X["time"] <= 8, X["time"] == 9
    stack = ForwardStackingClassifier(time_column="time", random_state=0)
    assert stack.fit(X[past], y[past]).score(X[future], y[future]) >= 0.99
    assert stack.weights_[0] > 0.9


def test_the_trees_read_the_calendar_and_shrug_off_empty_columns():
    dates = pd.date_range("2023-01-01", periods=400)
    X = pd.DataFrame({"date": dates, "empty": np.nan, "one": 1.0})
    y = np.select([dates.day_of_week == 2, dates.day == 9], ["x", "y"], "z")
    trees = BoostedTreesClassifier(random_state=0).fit(X[:300], y[:300])
    assert trees.adapt(X[300:310], y[300:310]).score(X[310:], y[310:]) > 0.95


def test_the_trees_give_rare_events_their_true_rate():
    random = np.random.default_rng(0)
    X = random.normal(size=(24_000, 7))
    y = random.random(len(X)) < special.expit(-6.5 + 1.5 * X[:, 1])
    trees = BoostedTreesClassifier(time_column=0, random_state=0)
    chance = trees.fit(X[:16_000], y[:16_000]).predict_proba(X[16_000:])[:, 1]
    assert chance.mean() == pytest.approx(y[:16_000].mean(), rel=0.2)
