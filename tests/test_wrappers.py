import numpy as np
import ot
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdrift.baselines import (
    CDOTClassifier,
    IncrementalFinetune,
    LastDomain,
    RecencyWeighted,
    TimeAsFeature,
    TimeBlind,
)
from skdrift.baselines._cdot import _hop
from skdrift.datasets import make_rotating_moons

BRIEF = {"max_epochs": 2, "finetune_epochs": 1, "periods": 2}


@parametrize_with_checks(
    [
        TimeBlind(LogisticRegression(), time_column=0),
        TimeAsFeature(HistGradientBoostingRegressor(max_iter=2), time_column=0),
        LastDomain(LogisticRegression(), time_column=0),
        LastDomain(Ridge(), time_column=0),
        RecencyWeighted(Ridge(), time_column=0),
        IncrementalFinetune(
            SGDClassifier(alpha=1, random_state=0), time_column=0, **BRIEF
        ),
        CDOTClassifier(LogisticRegression(), time_column=0, periods=2),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture
def shop():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=600),
            "price": np.where(random.random(600) < 0.1, np.nan, random.random(600)),
            "colour": random.choice(["red", "green", "blue", None], 600),
            "item": [f"item {i % 290}" for i in range(600)],
            "empty": np.nan,
        }
    ).sample(frac=1, random_state=0)
    return X, np.where(X["colour"] == "green", "sold", "kept")


class Recorder(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self.partial_fit(X, y)

    def partial_fit(self, X, y):
        self.calls_ = [*getattr(self, "calls_", []), (X, y)]
        return self


class TimeAwareRecorder(Recorder):
    def __init__(self, time_column=None, history=True, entity_columns=("size",)):
        self.time_column = time_column
        self.history = history
        self.entity_columns = entity_columns


@pytest.mark.parametrize(
    "model",
    [
        TimeBlind(HistGradientBoostingClassifier(max_iter=10)),
        TimeAsFeature(LogisticRegression()),
        LastDomain(LogisticRegression(), periods="1QS", n_last=2),
        RecencyWeighted(make_pipeline(LogisticRegression()), half_life="90D"),
        IncrementalFinetune(SGDClassifier(random_state=0), **BRIEF),
        CDOTClassifier(periods=3, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_raw_tables(model, shop):
    X, y = shop
    new = X.assign(day=X["day"] + pd.Timedelta(days=30), item="unseen")
    predicted = clone(model).fit(X, y).predict(new)
    assert (predicted == y).mean() > 0.95
    again = clone(model).fit(pl.from_pandas(X), y).predict(pl.from_pandas(new))
    np.testing.assert_array_equal(again, predicted)
    assert len(clone(model).fit(X[["day"]], y).predict(X[["day"]][:1])) == 1


def test_boosted_trees_are_as_good_as_on_a_prepared_table(shop):
    X = shop[0].drop(columns=["item", "empty"])
    y = (shop[1] == "sold") * X["price"].fillna(3) + X.index / 100
    prepared = X.astype({"colour": "category", "day": "int64"})
    trees = HistGradientBoostingRegressor(max_iter=20)
    expected = clone(trees).fit(prepared, y).predict(prepared)
    np.testing.assert_allclose(TimeAsFeature(trees).fit(X, y).predict(X), expected)


@pytest.mark.parametrize("wrapper", [TimeBlind, LastDomain, RecencyWeighted])
def test_blind_models_ignore_the_time_of_a_row(wrapper, shop):
    X = shop[0]
    model = wrapper(Ridge()).fit(X, X.index)
    later = X.assign(day=pd.Timestamp("2040"))
    np.testing.assert_array_equal(model.predict(X), model.predict(later))


def test_trees_take_a_column_that_has_gone_empty():
    X = pd.DataFrame({"year": [1, 1, 2, 2], "retired": [1, 2, np.nan, np.nan]})
    model = LastDomain(HistGradientBoostingRegressor(max_iter=2), time_column="year")
    assert (model.fit(X, [0, 0, 4, 6]).predict(X) == 5).all()


def test_weights_follow_their_rows():
    X, y, weights = [[2], [1], [2]], [10, 99, 20], [3, 5, 1]
    last = LastDomain(DummyRegressor(), time_column=0)
    assert last.fit(X, y, sample_weight=weights).predict([[3]]) == 12.5
    for mean in DummyRegressor(), make_pipeline(DummyRegressor()):
        model = RecencyWeighted(mean, time_column=0, half_life=1)
        predicted = model.fit(X, y, sample_weight=weights).predict([[3]])
        assert predicted == pytest.approx(np.average(y, weights=[3, 2.5, 1]))


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def searched(model):
    return GridSearchCV(model, {}, cv=2, scoring="neg_mean_absolute_error")


def swapped(model):
    return GridSearchCV(Pipeline([("step", Ridge())]), {"step": [model]}, cv=2)


def voted(model):
    return VotingRegressor([("only", model)])


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("inner", [clone, scaled])
@pytest.mark.parametrize(
    "outer", [scaled, searched, swapped, voted, TransformedTargetRegressor]
)
def test_weights_reach_a_model_inside_others(outer, inner, routing):
    t, y, weights = np.arange(6.0), np.arange(6.0) ** 2, np.array([3, 1, 2, 1, 1, 4])
    X, nested = np.c_[t, t % 2], outer(inner(DummyRegressor()))
    with config_context(enable_metadata_routing=routing):
        model = RecencyWeighted(nested, time_column=0, half_life=1).fit(X, y)
    assert model.predict(X)[0] == pytest.approx(np.average(y, weights=2**t))
    model = TimeBlind(nested, time_column=0).fit(X, y, sample_weight=weights)
    assert model.predict(X)[0] == pytest.approx(np.average(y, weights=weights))


@pytest.mark.parametrize(
    "model",
    [
        scaled(AdaBoostRegressor(n_estimators=1)),  # It refuses metadata routing.
        StackingRegressor([("only", scaled(Ridge()))], Ridge(), cv=2),
        TransformedTargetRegressor(),
    ],
)
def test_no_row_is_dropped_where_weights_can_go(model, monkeypatch):
    sizes, fit = [], type(model).fit

    def counting_fit(self, X, y, **params):
        sizes.append(len(y))
        return fit(self, X, y, **params)

    monkeypatch.setattr(type(model), "fit", counting_fit)
    t = np.arange(20.0)
    RecencyWeighted(model, time_column=0).fit(np.c_[t, t], t)
    assert sizes == [20]


@pytest.mark.parametrize("wrapper", [TimeBlind, LastDomain, RecencyWeighted])
def test_wrappers_route_what_was_requested(wrapper):
    X, y, weights = np.random.default_rng(0).random((3, 40))
    X, rows = np.c_[X.round(), y], np.arange(40)
    plain = wrapper(Ridge(), time_column=0).fit(X, y, sample_weight=weights)
    with config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            clone(plain).fit(X, y, sample_weight=weights)
        model = wrapper(Ridge().set_fit_request(sample_weight="w"), time_column=0)
        model.set_score_request(sample_weight="w")
        found = cross_validate(model, X, y, cv=[(rows, rows)], params={"w": weights})
    assert found["test_score"] == pytest.approx(plain.score(X, y, weights))


class Booster(Recorder):
    """Declares that it reads categories and gaps, as LightGBM does."""

    def fit(self, X, y, categorical_feature="auto"):
        return super().fit(X, y)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def seen(wrapper, estimator, X):
    return wrapper(estimator).fit(X, np.arange(len(X))).estimator_.calls_[0][0]


def test_columns_keep_their_positions():
    day = pd.date_range("2024", periods=4)
    X = pd.DataFrame(
        {"size": [*"SSSL"], "day": day, "same": "a", "kg": [1, 3, np.nan, 2], "n": 0}
    )
    assert list(seen(TimeAsFeature, Booster(), X)) == list(X)
    assert list(seen(TimeBlind, Booster(), X)) == ["size", "same", "kg", "n"]
    assert list(seen(TimeAsFeature, Booster(), X.set_index("day")))[-1] == "day"
    matrix = seen(TimeAsFeature, Recorder(), X)
    # The table's five columns, then the flag of kg's gap and the second size.
    assert np.sign(matrix).T.tolist() == [
        *([1, 1, 1, 0], [-1, -1, 1, 1], [0, 0, 0, 0], [-1, 1, 0, 0], [0, 0, 0, 0]),
        *([0, 0, 1, 0], [0, 0, 0, 1]),
    ]
    assert (seen(TimeBlind, Recorder(), X) == np.delete(matrix, 1, axis=1)).all()


@pytest.mark.parametrize("wrap", [clone, searched, voted])
def test_a_positional_constraint_lands_on_its_column(wrap, shop):
    X = shop[0][["colour", "day", "price"]].fillna({"price": 0.5})
    trees = HistGradientBoostingRegressor(max_iter=3, monotonic_cst=[0, 0, 1])
    model = TimeAsFeature(wrap(trees)).fit(X, np.sin(6 * X["price"]))
    low, middle, high = (model.predict(X.assign(price=p)) for p in (0, 0.3, 0.8))
    assert (low <= middle).all() and (middle <= high).all()


def test_a_search_may_try_fewer_bins_than_there_are_categories(shop):
    trees = HistGradientBoostingClassifier(max_iter=10)
    search = GridSearchCV(trees, {"max_bins": [2]}, cv=2)
    X, y = shop[0][["day", "colour"]], shop[1]
    assert TimeBlind(search).fit(X, y).score(X, y) == 1


def test_other_boosters_get_categories_gaps_and_names_that_they_accept(shop):
    names = {"price": "price [$]", "colour": "price__$_", "item": 'a "b": c'}
    frame = seen(TimeBlind, Booster(), shop[0].rename(columns=names))
    assert list(frame) == ["price _$_", "price__$__", "a _b__ c", "empty"]
    assert frame.iloc[:, 0].isna().sum() == shop[0]["price"].isna().sum()
    assert len(frame.iloc[:, 2].cat.categories) == 290


def test_rows_are_subsampled_for_an_estimator_without_weights():
    t = np.arange(3).repeat(40)
    model = RecencyWeighted(Recorder(), time_column=0, half_life=1).fit(t[:, None], t)
    assert np.unique(model.estimator_.calls_[0][1], return_counts=True)[1].tolist() == [
        10,
        20,
        40,
    ]


@pytest.mark.parametrize("late", ["bc", "c"])
def test_classes_missing_from_the_last_period(late):
    y = np.array([*"abc" * 10, *"bc" * 10, *late * 10])
    X = np.c_[[0] * 30 + [1] * 20 + [2] * 10 * len(late), y.view(np.int32)]
    model = LastDomain(LogisticRegression(), time_column=0).fit(X, y)
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert not model.predict_proba(X)[:, 0].any()
    for scores in model.predict_proba(X), model.decision_function(X):
        assert (model.classes_[scores.argmax(1)][30:] == y[30:]).all()
    for other in IncrementalFinetune(SGDClassifier(), **BRIEF), CDOTClassifier(SVC()):
        other.set_params(time_column=0).fit(X * [-1, 1], y)
        assert other.fit(X, y).decision_function(X).shape == (len(y), 3)


def test_finetuning_visits_the_periods_in_order():
    X = pd.DataFrame({"year": [2022, 2020, 2021, 2020], "size": [*"SMLS"]})
    blind = IncrementalFinetune(
        Recorder(), time_column="year", **BRIEF | {"periods": 3}
    )
    calls = blind.fit(X, X["year"]).estimator_.calls_
    assert [(x.shape[1], y[0]) for x, y in calls] == [
        (3, 2020),
        (3, 2020),
        (3, 2021),
        (3, 2022),
    ]


def test_a_time_aware_estimator_can_be_blinded():
    X = pd.DataFrame({"year": [2020, 2021], "size": [1, 2]})
    inner = TimeBlind(TimeAwareRecorder(), time_column="year").fit(X, [0, 1]).estimator_
    assert (inner.time_column, inner.history, inner.entity_columns) == (
        -1,
        False,
        "auto",
    )
    assert inner.calls_[0][0].tolist() == [[-1, 0], [1, 0]]


def test_a_hop_solves_the_transport_problem():
    random = np.random.default_rng(0)
    z, x = random.normal(size=(30, 2)), random.normal(1, size=(40, 2))
    cost = cdist(z, x, "sqeuclidean")
    coupling = ot.sinkhorn([], [], cost / np.median(cost), 0.1)
    plain = _hop(z, x, 0.1, 0)
    np.testing.assert_allclose(plain, 30 * coupling @ x, atol=0.02)
    assert ((_hop(z, x, 0.1, 0.5) - z) ** 2).sum() < ((plain - z) ** 2).sum()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("wrapper", "published"),
    [(LastDomain, 0.149), (IncrementalFinetune, 0.167), (CDOTClassifier, 0.093)],
)
def test_moons_within_five_points_of_the_paper(wrapper, published):
    X, y = make_rotating_moons(random_state=0)
    network = MLPClassifier((50, 50), learning_rate_init=5e-3, random_state=0)
    model = wrapper(network, time_column="time")
    model.set_params(**{"random_state": 0} if wrapper is CDOTClassifier else {})
    past, future = X["time"] <= 8, X["time"] == 9
    assert (
        1 - model.fit(X[past], y[past]).score(X[future], y[future]) < published + 0.05
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (IncrementalFinetune(KNeighborsRegressor()), "has no partial_fit"),
        (IncrementalFinetune(SGDRegressor(), max_epochs=0), "max_epochs"),
        (LastDomain(Ridge(), n_last=0), "n_last"),
        (RecencyWeighted(Ridge(), half_life="0D"), "half_life"),
        (CDOTClassifier(Ridge()), "must be a classifier"),
        (CDOTClassifier(entropy=0), "entropy"),
    ],
)
def test_mistakes_are_explained_and_leave_no_model(model, message, shop):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(shop[0], shop[1] == "sold")
    assert not hasattr(model, "estimator_")
