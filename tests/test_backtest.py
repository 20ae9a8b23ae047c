import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_info

from skdrift._forward.replay import Fold
from skdrift._table import TimeAxis
from skdrift.baselines import LastDomain, TimeBlind
from skdrift.datasets import make_drifting_trend, make_rotating_moons
from skdrift.model_selection import ForwardSplit, backtest
from skdrift.model_selection._backtest import _holds_classes

CV = ForwardSplit(3, time_column="time")
MODELS = {
    "blind": TimeBlind(Ridge(), time_column="time"),
    "last": LastDomain(Ridge(), time_column="time"),
}


@pytest.fixture
def trend():
    X, y = make_drifting_trend(400, random_state=0)
    order = np.random.default_rng(0).permutation(len(y))
    return X.iloc[order], y[order]


class Witness(RegressorMixin, BaseEstimator):
    """Predicts how many labels it has seen, their sum, and how often it adapted."""

    def fit(self, X, y):
        self.seen_ = np.array([len(y), y[:, 0].sum(), 0])
        return self

    def predict(self, X):
        return np.tile(self.seen_, (len(X), 1))


class AdaptingWitness(Witness):
    def adapt(self, X, y):
        assert "added" in X
        self.seen_ += [len(y), y[:, 0].sum(), 1]
        return self


@pytest.mark.parametrize(
    ("estimator", "scoring"),
    [
        (Ridge(), "neg_mean_absolute_error"),
        (LogisticRegression(), "neg_log_loss"),
        (LogisticRegression(), "f1_macro"),
        (RidgeClassifier(), "roc_auc"),
    ],
)
def test_scores_equal_scikit_learns(trend, estimator, scoring):
    X, y = trend
    y = y if isinstance(estimator, Ridge) else np.where(y > 2, "up", "down")
    model = TimeBlind(estimator, time_column="time")
    result = backtest({"m": model}, X, y, cv=CV, scoring=scoring)
    expected = cross_val_score(model, X, y, cv=CV, scoring=scoring)
    np.testing.assert_allclose(result.scores["score"], expected)
    assert not hasattr(model, "estimator_")


def test_tables_agree_with_a_plain_loop(trend):
    X, y = trend
    X = X.assign(time=pd.Timestamp("2024") + pd.to_timedelta(X["time"].round(), "D"))
    result = backtest(MODELS, X, y, cv=3, scoring="neg_mean_absolute_error")
    table = result.predictions
    for fold, (train, test) in enumerate(CV.split(X)):
        rows = table.query(f"model == 'last' and fold == {fold}")
        model = clone(MODELS["last"]).fit(X.iloc[train], y[train])
        times = X["time"].iloc[test].to_numpy()
        assert (rows["row"] == test).all() and (rows["time"] == times).all()
        assert (rows["horizon"] == times - X["time"].to_numpy()[train].max()).all()
        np.testing.assert_allclose(rows["y_pred"], model.predict(X.iloc[test]))

    table["score"] = -abs(table["y_pred"] - table["y_true"])
    for key, found in ("time", result.by_period), ("horizon", result.by_horizon):
        expected = table.groupby(["model", key])["score"].mean()
        np.testing.assert_allclose(found["score"], expected)
    summary = result.summary()
    assert summary["rank"].to_dict() == {"last": 1, "blind": 2}
    assert summary["std"]["last"] == pytest.approx(result.scores["score"][3:].std())
    assert summary["wins"].sum() == 3 and "last" in repr(result)


def test_polars_and_arrays_give_the_same_scores(trend):
    X, y = trend
    models = {"last": LastDomain(Ridge(), time_column=-1)}
    scores = [
        backtest(models, table, y, time_column=-1).scores["score"]
        for table in (X, pl.from_pandas(X), X.to_numpy())
    ]
    np.testing.assert_allclose(scores[1:], [scores[0]] * 2)


@pytest.mark.parametrize("delay", [0, 1, 3])
def test_replay_gives_every_model_the_labels_that_have_arrived_and_no_more(delay):
    day = np.random.default_rng(0).permutation(np.arange(14.0).repeat(2))
    X = pd.DataFrame({"time": pd.Timestamp("2024") + pd.to_timedelta(day, "D")})
    add_column = FunctionTransformer(lambda X: X.assign(added=1))
    models = {"refit": Witness(), "adapt": make_pipeline(add_column, AdaptingWitness())}
    cv = ForwardSplit(1, horizon="8D")
    y = np.c_[day, day, day]
    table = backtest(models, X, y, cv=cv, blocks="2D", delay=f"{delay}D").predictions
    block_start = table["y_true_0"] // 2 * 2
    known = day < (block_start.to_numpy() - delay)[:, None]
    assert (table["y_pred_0"] == known.sum(1)).all()
    assert (table["y_pred_1"] == known @ day).all()
    updates = (table["model"] == "adapt") * (block_start - 6) / 2
    assert (table["y_pred_2"] == updates).all()


class Total(TransformerMixin, RegressorMixin, BaseEstimator):
    """Predicts the weighted sum of the labels that it has seen, and keeps its input."""

    def fit(self, X, y, sample_weight=None):
        self.total_ = 0.0
        return self.adapt(X, y, sample_weight)

    def adapt(self, X, y, sample_weight=None):
        self.total_ += y @ (np.ones(len(y)) if sample_weight is None else sample_weight)
        return self

    def predict(self, X):
        return np.full(len(X), self.total_)

    def transform(self, X):
        return self.predict(X)[:, None]


class Echo(RegressorMixin, BaseEstimator):
    """Predicts its first feature, and cannot adapt."""

    def fit(self, X, y, sample_weight=None):
        self.n_rows_ = len(y)
        return self

    def predict(self, X):
        return X[:, 0] + 1000 * self.n_rows_


class LastInput(Echo):
    def adapt(self, X, y):
        self.input_ = X[0, 0]

    def predict(self, X):
        return np.full(len(X), getattr(self, "input_", -1))


DAYS, LABELS = np.arange(8.0)[:, None], np.arange(1.0, 9)


def replayed(model, **options):
    """The predictions for days 4 to 7, one day at a time."""
    result = backtest(
        {"m": model}, DAYS, LABELS, time_column=0, cv=1, blocks=4, **options
    )
    return result.predictions["y_pred"].tolist()


def searched(model):
    return GridSearchCV(model, {}, cv=2, scoring="neg_mean_absolute_error")


@pytest.mark.parametrize("weights", [None, 2])
@pytest.mark.parametrize(
    "freeze",
    [
        FrozenEstimator,
        lambda model: FrozenEstimator(make_pipeline(model)),
        lambda model: make_pipeline("passthrough", FrozenEstimator(model)),
        lambda model: searched(make_pipeline(FrozenEstimator(model))),
    ],
)
def test_a_frozen_model_learns_nothing(freeze, weights):
    model = Total().fit(DAYS[:2], LABELS[:2])
    assert replayed(freeze(model), sample_weight=weights) == [3] * 4
    assert vars(model) == {"total_": 3}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("wrap", [clone, make_pipeline, searched])
def test_weights_reach_fit_and_adapt(wrap, routing):
    weights = np.array([1, 2, 3, 4, 5, 0, 7, 8])
    with config_context(enable_metadata_routing=routing):
        found = replayed(wrap(Total()), sample_weight=weights)
        lagged = replayed(make_pipeline(wrap(Total()), Echo()), sample_weight=weights)
    np.testing.assert_array_equal(found, (weights * LABELS).cumsum()[3:7])
    np.testing.assert_array_equal(lagged, np.add(found, 4000))  # Fitted on four rows.


def test_later_steps_get_rows_as_they_were_before_their_labels():
    assert replayed(make_pipeline(Total(), LastInput())) == [-1, 10, 15, 21]
    frozen = FrozenEstimator(Total().fit(DAYS[:2], LABELS[:2]))
    assert replayed(make_pipeline(frozen, LastInput())) == [-1, 3, 3, 3]


def test_each_scorer_has_a_column_and_the_weights(trend):
    X, y = trend
    weights, names = np.random.default_rng(0).random(len(y)), ["r2", "mae"]
    scoring = {"r2": "r2", "mae": "neg_mean_absolute_error"}
    result = backtest(MODELS, X, y, cv=CV, scoring=scoring, sample_weight=weights)
    expected = [
        [
            sign
            * metric(rows["y_true"], rows["y_pred"], sample_weight=weights[rows["row"]])
            for sign, metric in [(1, r2_score), (-1, mean_absolute_error)]
        ]
        for _, rows in result.predictions.groupby(["model", "fold"])
    ]
    np.testing.assert_allclose(result.scores[names], expected)
    for table in result.scores, result.by_period, result.by_horizon:
        assert table["score"].equals(table["r2"]) and (table["mae"] < 0).all()
    assert result.scoring == "r2"
    assert result.summary("mae")["mean"].equals(result.summary("mae")["mae"])


@pytest.mark.parametrize("value", ["text", np.nan, pd.Timestamp("2024")])
def test_a_bare_estimator_is_told_how_to_read_the_table(trend, value):
    with pytest.raises((TypeError, ValueError), match="'bare'.*TimeAsFeature"):
        backtest({"bare": Ridge()}, trend[0].assign(new=value), trend[1], cv=CV)


def test_a_class_that_appears_late_has_no_probability_before():
    X, y = make_rotating_moons(330, random_state=0)
    y = np.where((X["time"] > 8) & (X["x0"] > 0), "a", np.array(["b", "c"])[y])
    models = {"m": TimeBlind(LogisticRegression(), time_column="time")}
    table = backtest(models, X, y, cv=CV, blocks=5).predictions
    assert ((table["proba_a"] > 0) == (table["time"] == 10)).all()
    np.testing.assert_allclose(table.filter(like="proba").sum(axis=1), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": KFold(2)}, "Use cv=ForwardSplit"),
        ({"blocks": 0}, "Invalid blocks"),
        ({"delay": 100}, "Lower delay"),
        ({"scoring": []}, "a list of names"),
        ({"scoring": {"r2", "max_error"}}, "a list of names"),
        ({"scoring": {"fold": "r2"}}, "name other columns"),
        ({"sample_weight": [1, 2]}, "one weight for each row"),
        ({"sample_weight": 2, "models": {"m": Witness()}}, "'m' takes no sample_w"),
        ({"sample_weight": 2, "scoring": "neg_max_error"}, "must take sample_weight"),
        ({"models": Ridge()}, "must be a dict"),
        ({"y": [1.0]}, "inconsistent numbers"),
        ({"models": None, "y": np.arange(400) % 4}, "classes or quantities"),
    ],
)
def test_mistakes_are_explained(trend, options, message):
    arguments = {"models": MODELS, "X": trend[0], "y": trend[1], "time_column": "time"}
    with pytest.raises((TypeError, ValueError), match=message):
        backtest(**arguments | options)


@pytest.mark.parametrize(
    ("y", "scoring", "expected"),
    [
        (["a", "b", "c"], None, True),
        ([True, False], None, True),
        ([0.0, 1.0], None, True),
        ([0.5, 1.0], None, False),
        (range(50), None, False),
        (range(50), "f1_macro", True),
        (range(4), "neg_log_loss", True),
        (range(4), "neg_mean_absolute_error", False),
    ],
)
def test_the_task_is_read_from_the_target_and_the_score(y, scoring, expected):
    assert _holds_classes(np.array(y), scoring) == expected


def test_without_models_gi_meets_the_trees():
    X, y = make_rotating_moons(220, random_state=0)
    cv = ForwardSplit(1, time_column="time", horizon=1)
    scores = backtest(None, X, y, cv=cv).summary()["mean"]
    assert len(scores) == 7
    assert scores[["Stack", "GI", "Trees"]].min() > scores["TimeBlind"]


def test_two_jobs_share_the_cores(trend, monkeypatch):
    class Threads(Ridge):
        def predict(self, X):
            import torch

            pools = [pool["num_threads"] for pool in threadpool_info()]
            return np.full(len(X), max(torch.get_num_threads(), *pools))

    for library in "OMP", "OPENBLAS", "MKL":
        monkeypatch.delenv(f"{library}_NUM_THREADS", raising=False)
    result = backtest({"threads": Threads()}, *trend, cv=CV, n_jobs=2)
    assert result.predictions["y_pred"].max() <= max(joblib.cpu_count() // 2, 1)


def test_dask_gives_equal_results(trend):
    def run():
        search = GridSearchCV(MODELS["last"], {"n_last": [1, 3]}, cv=CV).fit(*trend)
        result = backtest(MODELS, *trend, cv=CV, blocks=2)
        return search.cv_results_["mean_test_score"], result.predictions

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            scores, predictions = run()
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(executed.values()) > 0
    expected_scores, expected = run()
    np.testing.assert_allclose(scores, expected_scores)
    pd.testing.assert_frame_equal(predictions, expected)


def test_a_delay_of_months_lands_on_business_days():
    X = pd.DataFrame({"time": pd.date_range("2021-01-01", periods=40, freq="BME")})
    axis = TimeAxis.fit(X, "time")
    split = np.arange(10), np.arange(10, 40)
    fold = Fold.plan(axis, axis.read(X), split, 30, "1 month")
    assert [len(rows) for rows in fold.arrivals] == [9] + [1] * 29
